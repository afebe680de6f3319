"""Random shifts (Kostrikov et al. 2021): some updates see the images moved by a few pixels.

A network then learns where things are relative to each other, and not single frames by heart. All rows of a
batch move alike, so they still share their background, which the CPU kernels skip.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import nn

from deeprl.errors import UserError
from deeprl.interfaces import Batch
from deeprl.networks.inputs import Image
from deeprl.spaces import Spaces

UNMOVED = 0.5  # the share of updates that see the images as the agent does, from which it learns exact positions


class Shifts:
    def __init__(self, most: int, spaces: Spaces, learner: nn.Module, generator: torch.Generator) -> None:
        self.most, self.generator = most, generator
        images = [part for part in spaces.parts if part.kind == "image"]
        self.axes = {part.name: (-3, -2) if part.channels_last else (-2, -1) for part in images}
        self.centred = [one for one in learner.modules() if isinstance(one, Image) and one.centre]
        side = min((part.shape[axis] for part in images for axis in self.axes[part.name]), default=0)
        if most and most >= side:
            cause = f"an image here is only {side} across" if images else "these observations hold no image"
            raise UserError(f"algo.shift={most} moves images by that many pixels, but {cause}.")

    @contextlib.contextmanager
    def __call__(self, batches: list[Batch]) -> Iterator[list[Batch]]:
        """The pieces of one update, moved or not. What leaves at one edge comes back at the other.

        Within the block, the mean background that the encoders subtract is moved with them.
        """
        if not self.most or torch.rand((), generator=self.generator) < UNMOVED:
            yield batches
            return
        by = torch.randint(-self.most, self.most + 1, (2,), generator=self.generator).tolist()
        backgrounds = [(image.offset, image.offset.clone()) for image in self.centred]
        try:
            for offset, usual in backgrounds:
                offset.copy_(usual.roll(by, (-2, -1)))  # in place, where a recording reads it
            yield [self._moved(batch, by) for batch in batches]
        finally:
            for offset, usual in backgrounds:
                offset.copy_(usual)

    def _moved(self, batch: Batch, by: list[int]) -> Batch:
        images = {name: batch.observations[name].roll(by, axes) for name, axes in self.axes.items()}
        return replace(batch, observations=batch.observations | images)
