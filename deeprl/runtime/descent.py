"""The gradient step of every learner: backward, accumulate, clip, update."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from deeprl.interfaces import Batch, Loss, State, Tensors
from deeprl.ops.schedules import halving, linear
from deeprl.ranges import Count, NonNegative, Positive
from deeprl.runtime import optimizers

Objective = Callable[[Batch], Loss]


@dataclass(frozen=True)
class DescentSettings:
    lr: Positive
    lr_schedule: Literal["constant", "linear", "halving"]
    lr_end: NonNegative
    lr_half_life: Count
    optimizer: Literal["adam", "rmsprop", "centred_rmsprop"]
    optimizer_epsilon: Positive
    max_grad_norm: Positive | None


class Descent:
    def __init__(self, model: nn.Module, settings: DescentSettings, total_steps: int) -> None:
        self.settings, self.total_steps, self.lr = settings, total_steps, settings.lr
        self.rule = getattr(optimizers, settings.optimizer)
        self.modules = [vars(module) for module in model.eval().modules()]
        self.parameters = {name: one for name, one in model.named_parameters() if one.requires_grad}
        self.memory = {
            name: [torch.zeros_like(one), torch.zeros_like(one), torch.zeros((), device=one.device)]
            for name, one in self.parameters.items()
        }
        self.updates = 0
        self.recent: deque[Tensors] = deque(maxlen=16)  # metrics wait on the device until they are logged

    def schedule(self, step: int) -> None:
        settings = self.settings
        if settings.lr_schedule == "linear":
            self.lr = linear(step, settings.lr, settings.lr_end, self.total_steps)
        elif settings.lr_schedule == "halving":
            self.lr = halving(step, settings.lr, settings.lr_end, settings.lr_half_life)

    def step(self, objective: Objective, batches: Iterable[Batch], lr_factor: float = 1.0) -> Loss:
        """One update, on the summed gradients of the batches. Returns the last one's loss."""
        loss = self._backward(objective, batches)
        used = [(one, one.grad, *self.memory[name]) for name, one in self.parameters.items() if one.grad is not None]
        slots = optimizers.Slots(*map(list, zip(*used, strict=True)))
        with torch.no_grad():
            divisor = None
            if self.settings.max_grad_norm is not None:
                norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(slots.gradients)))
                loss.metrics["optimizer/gradient_norm"] = norm
                divisor = (norm / self.settings.max_grad_norm).clamp_(min=1)
            self.rule(slots, self.lr * lr_factor, self.settings.optimizer_epsilon, divisor)
        self.updates += 1
        self.recent.append(loss.metrics)
        return loss

    def gradient(self, objective: Objective, batches: Iterable[Batch]) -> Tensor:
        """The gradient as one vector, without a step."""
        self._backward(objective, batches)
        return torch.cat([one.grad.flatten() for one in self.parameters.values() if one.grad is not None])

    def _backward(self, objective: Objective, batches: Iterable[Batch]) -> Loss:
        for parameter in self.parameters.values():
            parameter.grad = None
        self._set_training(True)
        try:
            for batch in batches:
                loss = objective(batch)
                if loss.rows.shape != batch.actions.shape[:1]:
                    raise ValueError(f"a loss has one number for each row, not the shape {tuple(loss.rows.shape)}")
                (loss.rows.mean() if batch.weights is None else loss.rows @ batch.weights).backward()
        finally:
            self._set_training(False)
        return loss

    def _set_training(self, training: bool) -> None:
        """Dropout and batch normalisation train inside a loss, and nowhere else. `Module.train` is 30 times slower."""
        for module in self.modules:
            module["training"] = training

    def metrics(self) -> dict[str, float]:
        """Means over the last few updates."""
        by_tag: dict[str, list[Tensor]] = {}
        while self.recent:
            for tag, values in self.recent.popleft().items():
                by_tag.setdefault(tag, []).append(values.detach().flatten())
        return {tag: torch.cat(values).float().mean().item() for tag, values in by_tag.items()} | {
            "optimizer/lr": self.lr
        }

    def state_dict(self) -> State:
        return {"updates": self.updates, "lr": self.lr, "memory": self.memory}

    def load_state_dict(self, state: State) -> None:
        self.updates, self.lr = state["updates"], state["lr"]
        for name, tensors in self.memory.items():
            torch._foreach_copy_(tensors, [saved.to(tensors[0].device) for saved in state["memory"][name]])
