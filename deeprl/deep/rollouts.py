"""Learning on-policy: collect a rollout, take epochs of minibatches from it, and drop it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from deeprl.deep.job import DeepJob
from deeprl.errors import UserError
from deeprl.experience.rollout import StoredRollout
from deeprl.experience.shifts import Shifts
from deeprl.interfaces import Array, Batch, Critic, Ends, Rollout, State, Step, Targets, Tensors
from deeprl.ops.losses import explained_variance
from deeprl.ranges import Count, Natural, Positive
from deeprl.runtime import limits
from deeprl.runtime.streams import fastest_for
from deeprl.runtime.team import team
from deeprl.runtime.transfer import send, to_tensor


@dataclass(frozen=True)
class RolloutSettings:
    rollout_steps: Count
    epochs: Count
    batch_size: Count | None
    shift: Natural
    overlap: bool
    target_kl: Positive | None
    clone_warm_up: Natural
    clone_lr_share: Positive

    def length(self, num_envs: int, bytes_per_step: int) -> int:
        batch_bytes = limits.BATCH_FACTOR * bytes_per_step
        if self.batch_size is not None:
            limits.check_fits("algo.batch_size", min(self.batch_size, self.rollout_steps * num_envs), batch_bytes)
        held = 1 + self.overlap  # rollouts
        each = held * bytes_per_step + (batch_bytes if self.batch_size is None else 64)
        limits.check_fits("algo.rollout_steps", self.rollout_steps, num_envs * each)
        limits.check_fits("algo.epochs", self.epochs, 8 * self.rollout_steps * num_envs + 200)
        return held * self.rollout_steps

    def part(self) -> RolloutSettings:
        """That of one process."""
        return replace(self, batch_size=self.batch_size and team().part("algo.batch_size", self.batch_size))

    def describe(self, num_envs: int, bytes_per_step: int) -> str:
        size = min(self.batch_size or num_envs * self.rollout_steps, num_envs * self.rollout_steps)
        learning = f"{self.epochs} epoch(s) in batches of {size}" + "; overlapped" * self.overlap
        return f"rollouts of {num_envs} x {self.rollout_steps} steps; {learning}"

    def training(self, job: DeepJob) -> RolloutTraining:
        return RolloutTraining(job, self)


def take_rollout(job: DeepJob, once: bool = False) -> StoredRollout:
    """All that the store holds. Its rewards count towards their scale first."""
    rollout = StoredRollout(
        job.store, job.frames, job.store.time - job.store.oldest, job.chunk, once, not job.capture.users_code
    )
    job.normalizer.observe_rewards(job.store.oldest, rollout.rows)
    rollout.rewards /= job.normalizer.reward_scale
    for descent in job.descents:  # by the rollout's first step, so that the last update's rate is not 0
        descent.schedule(job.steps - rollout.real_steps)
    return rollout


def known_critic(job: DeepJob) -> Critic | None:
    """The one whose values are in the store. The user's code is asked again: it may have changed since it acted."""
    return job.learner.policy.value if job.collector.has_values and not job.capture.users_code else None


def drop_rollout(job: DeepJob, rollout: StoredRollout) -> None:
    """Only now do its states move the normalisation, so the policy that learned was the one that acted."""
    job.normalizer.observe_states(job.store.oldest, rollout.rows)
    job.store.forget(before=job.store.oldest + rollout.shape[0])
    job.latest_metrics.update(job.learner.schedule(job.steps))


@dataclass
class _ExplainedVariance:
    """Computed only if it is logged."""

    values: torch.Tensor
    returns: torch.Tensor

    def __float__(self) -> float:
        return explained_variance(self.values, self.returns).item()


@dataclass
class PendingUpdate:
    """A rollout that is being learned from."""

    rollout: StoredRollout
    targets: Targets
    minibatches: list[torch.Tensor]  # the rows of each or, with memory, its environments
    done: int = 0
    strayed: bool = False  # beyond `target_kl`


class RolloutTraining:
    """With overlap, a rollout's updates are spread evenly over the steps of the next one."""

    active: Array | None = None

    def __init__(self, job: DeepJob, settings: RolloutSettings) -> None:
        self.job, self.settings = job, settings
        self.overlap: bool | None = settings.overlap
        self.descent, self.small_targets = job.descent(job.learner.loss), job.capture(self._small_targets)
        self.shifts = Shifts(settings.shift, job.spaces, job.model, job.generator)
        self.pending: PendingUpdate | None = None
        self.warm_up = settings.clone_warm_up * job.from_a_clone  # rollouts left in which the actor waits
        self.descent.share = settings.clone_lr_share if job.from_a_clone else 1.0

    def observe(self, step: Step) -> None:
        if self.pending is None and self.job.store.time - self.job.store.oldest >= self.settings.rollout_steps:
            self.pending = self._prepare(take_rollout(self.job))

    def learn(self) -> None:
        if (pending := self.pending) is None:
            return
        store, length, gathered = self.job.store, self.settings.rollout_steps, None
        share = store.time - store.oldest - length + 1 if self.overlap else length  # steps of the next rollout
        until = math.ceil(len(pending.minibatches) * share / length)
        for rows in pending.minibatches[pending.done : until]:
            if pending.strayed:
                break
            if rows is not gathered:  # a whole rollout serves every epoch as it is
                gathered, batches = rows, self._batches(pending.rollout, pending.targets, rows)
            with self.shifts(batches) as moved:
                self.descent.step(moved)
            self.job.samples += sum(len(batch.actions) for batch in batches) * team().size
            pending.strayed = self._has_strayed()
        pending.done = until
        if until == len(pending.minibatches):
            drop_rollout(self.job, pending.rollout)
            self.pending = None

    def _has_strayed(self) -> bool:
        if self.settings.target_kl is None:
            return False
        if (kl := self.descent.recent[-1].get("policy/approximate_kl")) is None:
            raise UserError("algo.target_kl needs a learner that logs policy/approximate_kl, as ppo does.")
        team().average([kl := kl.mean()])
        return kl.item() > 1.5 * self.settings.target_kl

    def _prepare(self, rollout: StoredRollout) -> PendingUpdate:
        job, count = self.job, math.prod(rollout.shape)
        if 2 * count <= job.chunk and not job.collector.has_values and team().size == 1:
            now, later = job.frames.of(rollout.steps), job.frames.after(rollout.steps)
            columns = {
                "rewards": rollout.rewards,
                "actions": rollout.actions,
                "real": rollout.real,
                **rollout.ends._asdict(),
            }
            found = self.small_targets(columns | {name: torch.cat([now[name], later[name]]) for name in now})
        else:
            found = {
                name: rollout.own(one) for name, one in self._targets(rollout.for_learner(known_critic(job))).items()
            }
        targets = Targets(found["returns"], found.get("advantages"))
        if self.warm_up and targets.advantages is not None:  # an untrained critic would undo the clone
            self.warm_up, targets = self.warm_up - 1, Targets(targets.returns, torch.zeros_like(targets.advantages))
        if "values" in found:
            job.latest_metrics["value/explained_variance"] = _ExplainedVariance(found["values"], targets.returns)
        return PendingUpdate(rollout, targets, self._minibatches(rollout))

    def _minibatches(self, rollout: StoredRollout) -> list[torch.Tensor]:
        """Those of all epochs."""
        job, (length, num_envs), real = self.job, rollout.shape, len(rollout.rows)
        count, epochs = length * num_envs, range(self.settings.epochs)
        size = self.settings.batch_size or count

        def shuffled(number: int) -> torch.Tensor:
            generator = fastest_for(number, job.generator, job.device)
            return send(torch.randperm(number, generator=generator, device=generator.device), job.device)

        if job.collector.has_memory:
            groups = math.ceil(num_envs / max(1, size // length))
            return [envs for _ in epochs for envs in shuffled(num_envs).tensor_split(groups)]
        if size >= count == real:
            return [to_tensor(rollout.rows, job.device)] * len(epochs)
        orders = [shuffled(real) for _ in epochs]
        if real < count:  # rows drawn again take the place of a simulator's reset steps, so minibatches keep their size
            rows = to_tensor(rollout.rows, job.device)
            orders = [rows[order].repeat(math.ceil(count / real))[:count] for order in orders]
        return [rows for order in orders for rows in order.split(size)]

    def _small_targets(self, tensors: Tensors) -> Tensors:
        """Of a rollout that is tensors alone, so that this can be captured. It values most states twice."""
        rewards, states = tensors["rewards"], {name: tensors[name] for name in self.job.store.frames}

        def values_under(critic: Critic) -> tuple[torch.Tensor, torch.Tensor]:
            values, next_values = critic(states).view(2, *rewards.shape)
            return values if self.job.store.skipped is None else values * tensors["real"], next_values

        def half(which: int) -> Callable[[], Tensors]:
            return lambda: {name: both.chunk(2)[which] for name, both in states.items()}

        ends = Ends(tensors["terminated"], tensors["ended"])
        return self._targets(
            Rollout(rewards, ends, tensors["real"], values_under, tensors["actions"], half(0), half(1))
        )

    @torch.no_grad()
    def _targets(self, rollout: Rollout) -> Tensors:
        """The learner's targets and, for the logs, the values that it last asked for."""
        found: dict[str, torch.Tensor | None] = {}

        def values_under(critic: Critic) -> tuple[torch.Tensor, torch.Tensor]:
            found["values"], _ = both = rollout.values_under(critic)
            return both

        found |= self.job.learner.targets(replace(rollout, values_under=values_under))._asdict()
        return {name: tensor for name, tensor in found.items() if tensor is not None}

    def _batches(self, rollout: StoredRollout, targets: Targets, rows: torch.Tensor) -> list[Batch]:
        """One minibatch, in pieces that stay in a CPU's cache. The user's own code may need to see it whole."""
        if self.job.collector.has_memory:
            return [rollout.sequences(targets, rows)]
        pieces = len(rows) // self.job.chunk
        if pieces < 2 or self.job.device.type != "cpu" or self.job.capture.users_code:
            return [rollout.batch(targets, rows)]
        return [rollout.batch(targets, one, torch.full(one.shape, 1 / len(rows))) for one in rows.tensor_split(pieces)]

    def state_dict(self) -> State:
        if self.pending is None:
            return {"warm_up": self.warm_up}
        pending = self.pending
        return {
            "targets": pending.targets._asdict(),
            "minibatches": pending.minibatches[pending.done :],
            "done": pending.done,
            "strayed": pending.strayed,
            "warm_up": self.warm_up,
        }

    def load_state_dict(self, state: State) -> None:
        self.warm_up = state.get("warm_up", 0)
        if "targets" in state:
            targets = {name: one.to(self.job.device) for name, one in state["targets"].items() if one is not None}
            minibatches = [torch.empty(0)] * state["done"] + [rows.to(self.job.device) for rows in state["minibatches"]]
            rollout = StoredRollout(self.job.store, self.job.frames, self.settings.rollout_steps, self.job.chunk)
            self.pending = PendingUpdate(
                rollout, Targets(**targets), minibatches, state["done"], state.get("strayed", False)
            )
