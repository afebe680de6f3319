"""Learning from replay: a fixed number of updates for each agent step, however many environments take the steps."""

import functools
import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch

from deeprl.deep.job import DeepJob
from deeprl.experience import recorded
from deeprl.experience.frames import Frames
from deeprl.experience.priorities import Priorities
from deeprl.experience.replay import Replay
from deeprl.experience.shifts import Shifts
from deeprl.harness import terminal
from deeprl.interfaces import Array, Batch, ReplayLearner, State, Step, Tensors, Transitions
from deeprl.ops.schedules import halving
from deeprl.ranges import Count, Fraction, Natural
from deeprl.runtime import limits
from deeprl.runtime.team import team
from deeprl.runtime.transfer import to_tensor

NORMALIZER_PERIOD = 32  # steps of each environment between looks at the new experience


@dataclass(frozen=True)
class ReplaySettings:
    gamma: Fraction
    n_step: Count
    n_step_start: Count | None
    n_step_half_life: Count
    batch_size: Count
    replay_capacity: Count
    learning_starts: Natural
    train_every: Count
    train_every_doubles: list[Count]
    gradient_steps: Count
    replay: bool
    prioritized: bool
    priority_exponent: Fraction
    priority_correction: Fraction
    shift: Natural
    overlap: bool
    data_share: Fraction

    def length(self, num_envs: int, bytes_per_step: int) -> int:
        limits.check_fits("algo.replay_capacity", self.replay_capacity, bytes_per_step)
        limits.check_fits("algo.batch_size", self.batch_size, limits.BATCH_FACTOR * bytes_per_step)
        name = "algo.n_step" if self.n_step_at(0) == self.n_step else "algo.n_step_start"
        limits.check_fits(name, self.n_step_at(0), num_envs * bytes_per_step + 64 * self.batch_size)
        return max(math.ceil(self.replay_capacity / num_envs), self.n_step_at(0))

    def part(self) -> ReplaySettings:
        """That of one process."""
        sizes = {name: team().part(f"algo.{name}", getattr(self, name)) for name in ("batch_size", "replay_capacity")}
        return replace(self, **sizes)  # type: ignore[arg-type]

    def describe(self, num_envs: int, bytes_per_step: int) -> str:
        return (
            f"replay of {self.replay_capacity:,} steps ({limits.size(self.replay_capacity * bytes_per_step)}); "
            f"{self.gradient_steps} x batch {self.batch_size} every {self.train_every} steps, "
            f"from step {self.learning_starts:,}"
            + "".join(f", every {period} from {start:,}" for start, _, period in self.phases[1:])
            + "; overlapped" * self.overlap
        )

    def training(self, job: DeepJob) -> ReplayTraining:
        return ReplayTraining(job, self)

    def n_step_at(self, step: int) -> int:
        return round(halving(step, max(self.n_step, self.n_step_start or 1), self.n_step, self.n_step_half_life))

    @functools.cached_property
    def phases(self) -> list[tuple[int, int, int]]:
        """The step at which each begins, the rounds of updates before it, and its steps between rounds."""
        phases = [(self.learning_starts, 0, self.train_every)]
        for step in sorted(self.train_every_doubles):
            start, rounds, period = phases[-1]
            more = max(0, step - start) // period
            phases.append((start + more * period, rounds + more, 2 * period))
        return phases

    def updates_by(self, step: int) -> int:
        # The rate only falls, so every other phase's line lies above that of the one in force.
        rounds = min([before + (step - start) // period for start, before, period in self.phases])
        return max(0, rounds) * self.gradient_steps

    def step_of(self, update: int) -> int:
        rounds = update // self.gradient_steps + 1
        return max([start + (rounds - before) * period for start, before, period in self.phases])


class ReplayTraining:
    active: Array | None = None

    def __init__(self, job: DeepJob, settings: ReplaySettings) -> None:
        self.job, self.settings, self.learner = job, settings, cast(ReplayLearner, job.learner)
        self.overlap: bool | None = settings.overlap
        self.replay = Replay(job.store, job.frames, settings.n_step, settings.gamma)
        self.descent, self.targets = job.descent(self.learner.loss), job.capture(self._targets)
        self.shifts = Shifts(settings.shift, job.spaces, job.model, job.generator)
        self.recorded: Replay | None = None
        self.recorded_rows = round(settings.data_share * settings.batch_size) if job.data is not None else 0
        if self.recorded_rows:
            store = recorded.load(job.data, job.spaces)
            if job.evaluator.source.clips_rewards:
                np.sign(store.rewards, out=store.rewards)
            self.recorded = Replay(store, Frames(store, job.device), settings.n_step, settings.gamma)
        self.waived = 0  # updates that were due while a resumed run had no experience
        slots, prioritized = job.store.length * job.store.num_envs, settings.prioritized and settings.replay
        self.priorities = Priorities(slots, settings.priority_exponent) if prioritized else None
        # Priorities change with each update, and without replay there is only the newest batch. The user's learner
        # may change its targets at any time.
        together = settings.replay and not settings.prioritized and not (job.capture.users_code or self.recorded)
        self.most_at_once = job.chunk // settings.batch_size if together else 1

    def observe(self, step: Step) -> None:
        store, period = self.job.store, min(NORMALIZER_PERIOD, self.job.store.length)
        if store.time % period == 0:
            real = np.flatnonzero(store.real(store.steps(store.time - period, store.time)))
            self.job.normalizer.observe_rewards(store.time - period, real)
            self.job.normalizer.observe_states(store.time - period, real)

    def learn(self) -> None:
        job, settings = self.job, self.settings
        self.replay.n_step = settings.n_step_at(job.steps)
        if job.store.time * job.store.num_envs * team().size < settings.learning_starts:  # replay is filling again
            self.waived = settings.updates_by(job.steps) - self.descent.updates
        # Each update has its own agent step, so schedules fall between the same updates for any number of environments.
        while (
            owed := settings.updates_by(job.steps) - (done := self.descent.updates + self.waived)
        ) and self.replay.drawable():
            now = settings.step_of(done)
            job.schedule(now)
            same_targets = settings.updates_by(self.learner.targets_fixed_until(now) - 1) - done
            self._update(max(1, min(owed, same_targets, self.most_at_once)))
        if not owed:
            job.schedule(job.steps)

    def _update(self, count: int) -> None:
        """Makes `count` updates, whose targets are computed in one pass."""
        size = self.settings.batch_size
        steps, weights = self._draw(count * size)
        transitions = self.replay.transitions(steps, self.job.normalizer.reward_scale)
        if self.recorded:
            transitions, weights = self._with_recorded(self.recorded, transitions, weights)
        returns = self.targets(_as_tensors(transitions))["returns"]
        for start in range(0, count * size, size):
            rows = slice(start, start + size)
            observations = {name: part[rows] for name, part in transitions.observations.items()}
            with self.shifts([Batch(observations, transitions.actions[rows], returns[rows], weights=weights)]) as moved:
                errors = self.descent.step(moved)
            if self.priorities is not None and errors is not None:
                own = slice(self.recorded_rows, None)
                if len(steps[own]):
                    self.priorities.update(steps[own], errors.view(size, -1).mean(1).abs().numpy(force=True)[own])
            elif self.priorities is not None and self.descent.updates == 1:
                terminal.say("The loss gives no `errors`, so algo.prioritized has no effect: replay is uniform.")
        self.job.samples += count * size * team().size

    def _with_recorded(
        self, recorded: Replay, drawn: Transitions, weights: torch.Tensor | None
    ) -> tuple[Transitions, torch.Tensor | None]:
        """Recorded steps take the first rows of the batch (Ball et al. 2023)."""
        job, count, recorded.n_step = self.job, self.recorded_rows, min(self.replay.n_step, recorded.store.time)
        theirs = _as_tensors(recorded.transitions(recorded.uniform(count, job.generator), job.normalizer.reward_scale))
        if weights is not None:
            weights[:count] = weights.mean()
        return _of_tensors(
            {name: torch.cat([theirs[name], one[count:]]) for name, one in _as_tensors(drawn).items()}
        ), weights

    @torch.no_grad()
    def _targets(self, tensors: Tensors) -> Tensors:
        return {"returns": self.learner.targets(_of_tensors(tensors)).returns}

    def _draw(self, count: int) -> tuple[Array, torch.Tensor | None]:
        """Steps, and their weights in the loss."""
        if self.priorities is not None:
            self.priorities.follow(self.replay.drawable(), self.job.store.real)
            steps, weights = self.priorities.draw(count, self.settings.priority_correction, self.job.generator)
            return steps, to_tensor(weights / count, self.job.device)
        if self.settings.replay:
            return self.replay.uniform(count, self.job.generator), None
        return self.replay.newest(count), None

    def state_dict(self) -> State:
        return (self.priorities.state_dict() if self.priorities else {}) | {"waived": self.waived}

    def load_state_dict(self, state: State) -> None:
        self.waived = state.get("waived", 0)
        if self.priorities:
            self.priorities.load_state_dict(state)


def _as_tensors(transitions: Transitions) -> Tensors:
    later = {f"next {name}": part for name, part in transitions.next_observations.items()}
    numbers = {"actions": transitions.actions, "rewards": transitions.rewards, "discounts": transitions.discounts}
    return transitions.observations | later | numbers


def _of_tensors(tensors: Tensors) -> Transitions:
    later = {name.removeprefix("next "): part for name, part in tensors.items() if name.startswith("next ")}
    now = {name: tensors[name] for name in later}
    return Transitions(now, tensors["actions"], tensors["rewards"], tensors["discounts"], later)
