"""The `Job` of every deep learner that acts in an environment: step, then let its `Method` learn."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import cast

import torch

from deeprl.errors import DivergedError, UserError
from deeprl.interfaces import Episodes, Evaluation, State, Stateful
from deeprl.training.core import Core, Method
from deeprl.training.evaluation import Evaluator


class DeepJob:
    finished, has_episodes, logs_each_advance = False, True, False

    def __init__(self, core: Core, method: Method, evaluator: Evaluator, lines: dict[str, str]) -> None:
        self.core, self.method, self.evaluator, self.lines = core, method, evaluator, lines
        self.collector, self.archive = core.collector, core.store
        self.model = core.model
        self.parts: dict[str, Stateful] = {
            "learner": cast(Stateful, self.model),
            **{f"descent{index}": descent for index, descent in enumerate(core.descents)},
            "collector": core.collector,
            "normalizer": core.normalizer,
            "method": method,
        }
        self.restored, self.intact = False, True
        self.learning_seconds, self.measured_at = 0.0, perf_counter()

    @property
    def steps(self) -> int:
        return self.collector.steps

    @property
    def updates(self) -> int:
        return self.core.descents[0].updates

    @property
    def samples(self) -> int:
        return self.core.samples

    def describe(self) -> dict[str, str]:
        return self.lines

    def start(self) -> list[str]:
        note = self.collector.restore_envs() if self.restored else None
        if not self.restored:
            self.core.schedule(0)
        self.measured_at = perf_counter()
        return [note] if note else []

    def advance(self, until: int) -> Episodes | None:
        try:
            step, episodes = self.collector.step(self.method.active)
        except DivergedError:
            self.intact = False
            raise
        except UserError as error:
            raise UserError(f"{error}\nThis was at step {self.steps:,}.") from None
        except Exception as error:
            error.add_note(f"This was at step {self.steps:,}.")
            raise
        self.intact, started = False, perf_counter()
        self.method.learn(step)
        self.learning_seconds += perf_counter() - started
        self.intact = True
        return episodes

    def metrics(self) -> dict[str, float]:
        collector, now = self.collector, perf_counter()
        metrics = {tag: float(value) for tag, value in self.core.gauges.items()}
        for descent in reversed(self.core.descents):  # the main one's tags win
            metrics |= descent.metrics()
        for tag, value in metrics.items():
            if tag.startswith("loss/") and not abs(value) < float("inf"):
                self.intact = False
                raise DivergedError(tag, self.steps)
        spent = {
            "emulating": collector.env_seconds,
            "acting": collector.acting_seconds,
            "learning": self.learning_seconds,
        }
        metrics |= {f"time/{what}": seconds / (now - self.measured_at) for what, seconds in spent.items()}
        collector.env_seconds = collector.acting_seconds = self.learning_seconds = 0.0
        self.measured_at = now
        return metrics

    def evaluate(self, interrupted: Callable[[], bool]) -> Evaluation | None:
        self._check_finite()
        return self.evaluator(self.core.learner.policy, self.steps, interrupted)

    def _check_finite(self) -> None:
        if not all(tensor.isfinite().all() for tensor in self.model.parameters()):
            raise DivergedError("a weight", self.steps)

    def agent_state(self) -> State:
        spaces = self.collector.journal.env.spaces
        return {"spaces": dataclasses.asdict(spaces), "policy": self.core.learner.policy.state_dict()}

    def state_dict(self) -> State:
        self._check_finite()
        state = {name: part.state_dict() for name, part in self.parts.items()}
        generators = {"minibatches": self.core.generator.get_state(), "global": torch.get_rng_state()}
        return state | {"generators": generators, "samples": self.core.samples}

    def load_state_dict(self, state: State) -> None:
        for name, part in self.parts.items():
            part.load_state_dict(state[name])
        self.core.generator.set_state(state["generators"]["minibatches"])
        torch.set_rng_state(state["generators"]["global"])
        self.core.samples, self.restored = state["samples"], True

    def finish(self, folder: Path) -> list[str]:
        if self.updates:
            return []
        return ["No update was made, so the agent is untrained: the run ended before learning starts."]

    def close(self) -> None:
        self.collector.journal.env.close()
