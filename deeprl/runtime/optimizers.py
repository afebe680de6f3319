"""The update rules, each a few calls over all parameters at once.

`torch.optim`'s classes would double the cost of a small network's step, and add a second to the start.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Slots(NamedTuple):
    """For each parameter that has a gradient: it, the gradient, and the optimiser's memory of it."""

    parameters: list[Tensor]
    gradients: list[Tensor]
    means: list[Tensor]
    squares: list[Tensor]
    counts: list[Tensor]


def adam(slots: Slots, lr: float, epsilon: float, divisor: Tensor | None) -> None:
    """Kingma and Ba 2015, by the kernel of `torch.optim.Adam(fused=True)`. Gradients count divided by `divisor`."""
    parameters, gradients, means, squares, counts = slots
    torch._foreach_add_(counts, 1)
    torch._fused_adam_(
        parameters, gradients, means, squares, [], counts,
        lr=lr, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=epsilon, amsgrad=False, maximize=False, grad_scale=divisor,
    )  # fmt: skip


def rmsprop(slots: Slots, lr: float, epsilon: float, divisor: Tensor | None, centred: bool = False) -> None:
    """As in DeepMind's papers, with epsilon under the root: A3C's, or centred as DQN's."""
    parameters, gradients, means, squares, _ = slots
    decay = 0.95 if centred else 0.99
    if divisor is not None:
        torch._foreach_div_(gradients, divisor)
    torch._foreach_mul_(squares, decay)
    torch._foreach_addcmul_(squares, gradients, gradients, 1 - decay)
    roots = torch._foreach_add(squares, epsilon)
    if centred:
        torch._foreach_lerp_(means, gradients, 1 - decay)
        torch._foreach_addcmul_(roots, means, means, -1)
    torch._foreach_sqrt_(roots)
    torch._foreach_addcdiv_(parameters, gradients, roots, -lr)


def centred_rmsprop(slots: Slots, lr: float, epsilon: float, divisor: Tensor | None) -> None:
    rmsprop(slots, lr, epsilon, divisor, centred=True)
