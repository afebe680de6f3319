"""Learning on-policy: collect a rollout, take epochs of minibatches from it, and drop it."""

from dataclasses import dataclass

import numpy as np
import torch

from deeprl.experience.rollout import StoredRollout, WholeRollout
from deeprl.interfaces import Array, Batch, State, Step, Targets, Tensors
from deeprl.ops.losses import explained_variance
from deeprl.ranges import Count
from deeprl.runtime import guard, limits
from deeprl.runtime.capture import Captured
from deeprl.training.core import Core


@dataclass(frozen=True)
class RolloutSettings:
    rollout_steps: Count
    epochs: Count
    batch_size: Count | None

    def length(self, copies: int, bytes_per_step: int) -> int:
        batch_bytes = limits.BATCH_FACTOR * bytes_per_step
        if self.batch_size is not None:
            limits.check_fits("algo.batch_size", min(self.batch_size, self.rollout_steps * copies), batch_bytes)
        each = bytes_per_step + (batch_bytes if self.batch_size is None else 64)
        limits.check_fits("algo.rollout_steps", self.rollout_steps, copies * each)
        return self.rollout_steps

    def describe(self, copies: int, bytes_per_step: int) -> str:
        size = min(self.batch_size or copies * self.rollout_steps, copies * self.rollout_steps)
        return f"rollouts of {copies} x {self.rollout_steps} steps; {self.epochs} epoch(s) in batches of {size}"

    def method(self, core: Core) -> "FromRollouts":
        return FromRollouts(core, self)


@dataclass
class _ExplainedVariance:
    """Computed only if it is logged."""

    values: torch.Tensor
    returns: torch.Tensor

    def __float__(self) -> float:
        return explained_variance(self.values, self.returns).item()


class FromRollouts:
    active: Array | None = None

    def __init__(self, core: Core, settings: RolloutSettings) -> None:
        self.core, self.settings = core, settings
        self.descent = core.descent(core.learner.loss)
        self.in_pieces = core.device.type == "cpu" and not guard.own_modules(core.model)
        self.small_targets = Captured(lambda tensors: self._targets(WholeRollout(tensors)), core.model, core.capture)

    def learn(self, step: Step) -> None:
        core, settings = self.core, self.settings
        if core.store.time - core.store.oldest < settings.rollout_steps:
            return
        rollout = core.rollout()
        is_small = 2 * len(rollout.rows) <= core.chunk and not core.collector.has_values
        found = self.small_targets(rollout.tensors()) if is_small else self._targets(rollout)
        targets = Targets(found["returns"], found.get("advantages"))
        if "values" in found:
            core.gauges["value/explained_variance"] = _ExplainedVariance(found["values"], targets.returns)
        count = len(rollout.rows)
        size = settings.batch_size or count
        whole = self._batches(rollout, targets, rollout.rows) if size >= count else None
        for _ in range(settings.epochs):
            if whole:
                self.descent.step(whole)
                continue
            order = torch.randperm(count, generator=core.generator).numpy()
            for start in range(0, count, size):
                self.descent.step(self._batches(rollout, targets, order[start : start + size]))
        core.samples += settings.epochs * count
        core.finish(rollout)

    def _batches(self, rollout: StoredRollout, targets: Targets, rows: Array) -> list[Batch]:
        """One minibatch, in pieces that stay in a CPU's cache. The user's own code may need to see it whole."""
        pieces = len(rows) // self.core.chunk if self.in_pieces else 1
        if pieces < 2:
            return [rollout.batch(targets, rows)]
        return [
            rollout.batch(targets, one, torch.full(one.shape, 1 / len(rows))) for one in np.array_split(rows, pieces)
        ]

    @torch.no_grad()
    def _targets(self, rollout: StoredRollout | WholeRollout) -> Tensors:
        found = self.core.learner.targets(rollout)._asdict() | {"values": rollout.values}
        return {name: tensor for name, tensor in found.items() if tensor is not None}

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        pass
