"""The gradient step of every learner: backward, accumulate, clip, update."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from deeprl.interfaces import Batch, State, Tensors
from deeprl.ops.schedules import halving, linear
from deeprl.ranges import Count, NonNegative, Positive
from deeprl.runtime import optimizers
from deeprl.runtime.capture import Captured
from deeprl.runtime.gradient import Gradient, Objective, as_tensors


@dataclass(frozen=True)
class DescentSettings:
    lr: Positive
    lr_schedule: Literal["constant", "linear", "halving"]
    lr_end: NonNegative
    lr_half_life: Count
    optimizer: Literal["adam", "muon", "rmsprop", "centred_rmsprop"]
    optimizer_epsilon: Positive
    max_grad_norm: Positive | None
    weight_decay: NonNegative


class Descent:
    """Minimises one objective over some parameters of a model. No parameter may belong to two."""

    def __init__(
        self,
        objective: Objective,
        parameters: Tensors,
        model: nn.Module,
        settings: DescentSettings,
        total_steps: int,
        capture: bool,
    ) -> None:
        self.settings, self.total_steps, self.lr = settings, total_steps, settings.lr
        self.rule = getattr(optimizers, settings.optimizer)
        kernels = {one for one in parameters.values() if one.dim() > 2}
        self.gradient = Gradient(
            objective, parameters, model, capture, kernels if settings.optimizer == "muon" else set()
        )
        blocks = self.gradient.blocks
        means, squares = ([torch.zeros_like(block) for block in blocks] for _ in range(2))
        self.memory = optimizers.Memory(means, squares, blocks[0].new_zeros(()))
        self.updates = 0
        # A GPU's graph holds the optimiser's kernels too. It would freeze a number, so there the rate is a tensor.
        self.rate = None if blocks[0].is_cpu else blocks[0].new_zeros(())
        self.rate_holds, self.whole = 0.0, Captured(self._whole, model, capture)
        self.recent: deque[Tensors] = deque(maxlen=16)  # metrics wait on the device until they are logged

    def schedule(self, step: int) -> None:
        settings = self.settings
        if settings.lr_schedule == "linear":
            self.lr = linear(step, settings.lr, settings.lr_end, self.total_steps)
        elif settings.lr_schedule == "halving":
            self.lr = halving(step, settings.lr, settings.lr_end, settings.lr_half_life)

    def step(self, batches: Iterable[Batch]) -> Tensor | None:
        """One update, on the summed gradients of the batches. Returns the last one's `Loss.errors`."""
        if self.rate is not None and self.rate_holds != self.lr:
            self.rate.fill_(self.lr)
            self.rate_holds = self.lr
        if self.rate is not None and isinstance(batches, list) and len(batches) == 1:
            metrics = self.whole(as_tensors(batches[0]))
        else:
            metrics = self._apply(*self.accumulate(batches))
        self.updates += 1
        if self.updates % optimizers.FLUSH_PERIOD == 0:
            self.memory.flush()
        self.recent.append(metrics)
        return metrics.pop("errors", None)

    def _whole(self, batch: Tensors) -> Tensors:
        return self._apply(*self.gradient.split(self.gradient.of_tensors(batch)))

    def _apply(self, gradients: list[Tensor], metrics: Tensors) -> Tensors:
        if (limit := self.settings.max_grad_norm) is not None:
            metrics["optimizer/gradient_norm"] = norm = _norm(gradients)
            if not norm.is_cpu:
                torch._foreach_mul_(gradients, (limit / norm).clamp_(max=1))
            elif (length := norm.item()) > limit:  # only a CPU tells a value for free
                torch._foreach_mul_(gradients, limit / length)
        lr = self.lr if self.rate is None else self.rate
        if self.settings.weight_decay:  # apart from the gradient, as in AdamW (Loshchilov and Hutter 2019)
            torch._foreach_mul_(self.gradient.blocks, 1 - lr * self.settings.weight_decay)
        self.rule(self.gradient.blocks, gradients, self.memory, lr, self.settings.optimizer_epsilon)
        return metrics

    def accumulate(self, batches: Iterable[Batch]) -> tuple[list[Tensor], Tensors]:
        """The summed gradients, and the first batch's metrics."""
        remaining = iter(batches)
        total, metrics = self.gradient(next(remaining))
        for batch in remaining:
            torch._foreach_add_(total, self.gradient(batch)[0])
        return total, metrics

    def metrics(self) -> dict[str, float]:
        """Means over the last few updates."""
        recent = [self.recent.popleft() for _ in range(len(self.recent))]
        joined = {tag: torch.cat([one[tag].flatten() for one in recent]) for tag in (recent[0] if recent else ())}
        return {tag: values.float().mean().item() for tag, values in joined.items()} | {"optimizer/lr": self.lr}

    def state_dict(self) -> State:
        means, squares, count = self.memory
        by_name = self.gradient.by_name
        return {
            "updates": self.updates,
            "lr": self.lr,
            "count": count,
            "means": by_name(means),
            "squares": by_name(squares),
        }

    def load_state_dict(self, state: State) -> None:
        self.updates, self.lr = state["updates"], state["lr"]
        self.memory.steps.copy_(state["count"])
        for kind in ("means", "squares"):
            for name, view in self.gradient.by_name(getattr(self.memory, kind)).items():
                view.copy_(state[kind][name])


def _norm(blocks: list[Tensor]) -> Tensor:
    squared = blocks[0] @ blocks[0]
    for block in blocks[1:]:
        squared += block.view(-1) @ block.view(-1)
    return squared.sqrt_()
