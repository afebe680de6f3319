"""The encoders, in which stored observations become a network's floats."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from deeprl.interfaces import Tensors
from deeprl.networks.normalization import RunningMoments
from deeprl.spaces import Part, Spaces

CENTRING_FRAMES = 5_000  # a background shows in this many, and later ones would only move the network's inputs
CENTRED_GAIN = 8.0  # what is left without the background is faint


class ImageBytes(NamedTuple):
    """It stands for `gain * planes + offset`, for a first layer that works that out as it reads."""

    planes: Tensor
    gain: float
    offset: Tensor


class Image(nn.Module):
    """Pixels in any layout to floats [B, C, H, W]. The frames of a stack become channels."""

    count: Tensor
    offset: Tensor

    def __init__(self, part: Part, stack: int, centre: bool) -> None:
        super().__init__()
        self.name, self.centre = part.name, centre
        self.has_bytes, self.gives_bytes = part.dtype == "uint8", False
        self.gain = part.scale * (CENTRED_GAIN if centre else 1.0)
        frame = part.shape[1:] if stack > 1 or len(part.shape) == 4 else part.shape
        self.channels_last = part.channels_last
        size = frame[:2] if self.channels_last else frame[-2:]
        self.shape = (math.prod(part.shape) // math.prod(size), *size)
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("offset", torch.zeros(self.shape) if centre else None)

    def planes(self, observations: Tensors) -> Tensor:
        pixels = observations[self.name]
        return (pixels.movedim(-1, -3) if self.channels_last else pixels).reshape(-1, *self.shape)

    def floats(self, observations: Tensors) -> Tensor:
        return self.planes(observations).to(torch.float32, copy=True)

    def is_learning(self) -> bool:
        return self.centre and bool(self.count < CENTRING_FRAMES)

    def observe(self, observations: Tensors) -> None:
        pixels = self.floats(observations)
        self.count += len(pixels)
        self.offset.lerp_(-self.gain * pixels.mean(0), len(pixels) / self.count)

    def forward(self, observations: Tensors) -> Any:
        if self.gives_bytes:
            return ImageBytes(
                self.planes(observations), self.gain, self.offset if self.centre else torch.zeros(self.shape)
            )
        pixels = self.floats(observations)
        return torch.add(self.offset, pixels, alpha=self.gain, out=pixels) if self.centre else pixels.mul_(self.gain)


class Vector(nn.Module):
    """All other parts, side by side: the numbers, then each discrete value as a one-hot code."""

    offsets: Tensor

    def __init__(self, parts: list[Part], normalize: bool, own_shape: bool = False) -> None:
        super().__init__()
        self.own_shape = own_shape and parts[0].kind == "vector" and len(parts[0].shape) > 1
        self.numbers = [part for part in parts if part.kind == "vector"]
        self.discrete = [part for part in parts if part.kind == "discrete"]
        width = sum(math.prod(part.shape) for part in self.numbers)
        self.moments = RunningMoments(width) if normalize and width else None
        sizes = torch.tensor([size for part in self.discrete for size in part.sizes], dtype=torch.int64)
        starts = torch.tensor([start for part in self.discrete for start in part.starts], dtype=torch.int64)
        self.register_buffer("offsets", sizes.cumsum(0) - sizes - starts, persistent=False)
        self.codes = int(sizes.sum())
        self.shape = parts[0].shape if self.own_shape else (width + self.codes,)

    def is_learning(self) -> bool:
        return self.moments is not None

    def observe(self, observations: Tensors) -> None:
        assert self.moments is not None
        self.moments.observe(_side_by_side(self.numbers, observations))

    def forward(self, observations: Tensors) -> Tensor:
        columns = []
        if self.numbers:
            numbers, moments = _side_by_side(self.numbers, observations), self.moments
            columns.append(numbers if moments is None else moments.forward(numbers))
        if self.own_shape:
            return columns[0].reshape(-1, *self.shape)
        if self.discrete:
            hot = _side_by_side(self.discrete, observations) + self.offsets
            columns.append(torch.zeros(hot.shape[0], self.codes, device=hot.device).scatter_(1, hot, 1.0))
        return columns[0] if len(columns) == 1 else torch.cat(columns, 1)


def _side_by_side(parts: list[Part], observations: Tensors) -> Tensor:
    columns = []
    for part in parts:
        values = observations[part.name]
        values = values if len(part.shape) == 1 else values.reshape(-1, math.prod(part.shape))
        columns.append(values * part.scale if part.dtype == "uint8" else values)
    return columns[0] if len(columns) == 1 else torch.cat(columns, 1)


class Inputs(nn.Module):
    """Observations to one tensor for each image and one for all the rest, or with `apart` to one for each part.

    It also keeps the reward's scale and, where the critic sees something else, the critic's inputs.
    """

    def __init__(self, spaces: Spaces, normalize_observations: bool, apart: bool = False) -> None:
        super().__init__()
        images = [part for part in spaces.parts if part.kind == "image"]
        others = [part for part in spaces.parts if part.kind != "image"]
        self.encoders: list[Image | Vector] = [Image(part, spaces.stack, normalize_observations) for part in images]
        groups = [[part] for part in others] if apart else [others] * bool(others)
        self.encoders += [Vector(parts, normalize_observations, apart) for parts in groups]
        self.parts = nn.ModuleList(self.encoders)
        self.shapes = [encoder.shape for encoder in self.encoders]
        self.keys = [part.key for part in images + others] if apart else None
        self.returns = RunningMoments()  # rewards are divided by the deviation of the discounted return
        self.critic: Inputs | None = None

    def _learning(self) -> list[Image | Vector]:
        return [one for one in self.encoders + (self.critic.encoders if self.critic else []) if one.is_learning()]

    def is_learning(self) -> bool:
        """Whether `observe` still changes anything."""
        return bool(self._learning())

    def observe(self, observations: Tensors) -> None:
        for encoder in self._learning():
            encoder.observe(observations)

    def forward(self, observations: Tensors) -> list[Tensor]:
        return [encoder.forward(observations) for encoder in self.encoders]

    def of_critic(self, observations: Tensors, actors: list[Tensor] | None = None) -> list[Tensor]:
        """The actor's inputs, if they are at hand, serve a critic that sees the same."""
        return self.critic.forward(observations) if self.critic else actors or self.forward(observations)
