"""What the model is shown: the images as they are, or somewhere on a larger canvas, perhaps among clutter."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Le
from numpy.lib.stride_tricks import sliding_window_view

from deeprl.errors import UserError
from deeprl.interfaces import Array
from deeprl.ranges import Count, Natural

SCRAP = 8  # the side of a piece of clutter


@dataclass(frozen=True)
class Task:
    """The meanings and defaults are in conf/algo/glimpse.yaml."""

    task: Literal["centred", "translated", "cluttered"]
    canvas: Annotated[Count, Le(256)]
    clutter: Annotated[Natural, Le(100)]
    image_size: Annotated[Count, Le(256)] | None

    def shape(self, image: tuple[int, ...]) -> tuple[int, ...]:
        """Of what is shown, for images of this shape."""
        if self.task == "centred":
            return image
        if max(image[1:]) > self.canvas:
            raise UserError(f"Images of {image[2]}x{image[1]} do not fit algo.canvas={self.canvas}.")
        return image[0], self.canvas, self.canvas

    def show(self, pixels: Array, rows: Array, generator: np.random.Generator) -> Array:
        """These rows of the images [N, C, H, W]. Clutter is scraps of the others."""
        if self.task == "centred":
            return np.asarray(pixels[rows])
        canvases = np.zeros((len(rows), *self.shape(pixels.shape[1:])), np.uint8)
        scraps = sliding_window_view(pixels, (min(SCRAP, *pixels.shape[2:]),) * 2, axis=(2, 3))
        for _ in range(self.clutter if self.task == "cluttered" else 0):
            others, top, left = generator.integers(np.take(scraps.shape, (0, 2, 3)), size=(len(rows), 3)).T
            _scatter(scraps[others, :, top, left], canvases, generator)
        _scatter(pixels[rows], canvases, generator)
        return canvases


def _scatter(pieces: Array, canvases: Array, generator: np.random.Generator) -> None:
    """Each piece onto its canvas, at a random place."""
    places = sliding_window_view(canvases, pieces.shape[2:], axis=(2, 3), writeable=True)
    top, left = generator.integers(places.shape[2:4], size=(len(pieces), 2)).T
    where = np.arange(len(pieces)), slice(None), top, left
    places[where] = np.maximum(places[where], pieces)
