"""How a target network trails the one that learns."""

import torch
from torch import Tensor, nn


class Trailing(nn.Module):
    """Every `period` agent steps the target's weights move the share `rate` of the way, and it takes the statistics."""

    moves: Tensor

    def __init__(self, target: nn.Module, source: nn.Module, period: int, rate: float) -> None:
        super().__init__()
        self.period, self.rate = period, rate
        # In lists, so that they stay their owner's: it saves them, and moves them between devices.
        self.weights = [list(network.parameters()) for network in (target, source)]
        self.layers = [[layer for layer in network.modules() if layer._buffers] for network in (target, source)]
        self.register_buffer("moves", torch.tensor(0))
        self.made = [0]  # `moves`, where reading it does not wait for a GPU
        self.register_load_state_dict_post_hook(_read_moves)

    def schedule(self, step: int) -> None:
        if step == 0:  # the first weights may have come from another run
            self._move(1)
        elif due := step // self.period - self.made[0]:
            self.made[0] += due
            self.moves += due
            self._move(1 - (1 - self.rate) ** due)

    @torch.no_grad()
    def _move(self, share: float) -> None:
        torch._foreach_lerp_(*self.weights, share)  # type: ignore[call-overload]
        for ours, theirs in zip(*self.layers, strict=True):
            for buffer, given in zip(ours.buffers(recurse=False), theirs.buffers(recurse=False), strict=True):
                buffer.copy_(given)


def _read_moves(trailing: Trailing, _: object) -> None:
    trailing.made[0] = int(trailing.moves)
