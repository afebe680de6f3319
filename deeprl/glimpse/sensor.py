"""The retina: nested patches around a location, each twice as wide as the last and at the same resolution."""

import torch
from torch import Tensor, nn


class Sensor(nn.Module):
    """Cropping and shrinking are linear along each axis, so a patch is `rows @ image @ columns.T`."""

    rows: Tensor
    columns: Tensor
    last_pixel: Tensor

    def __init__(self, shape: tuple[int, ...], size: int, scales: int) -> None:
        """For images of this shape (C, H, W)."""
        super().__init__()
        self.size, self.scales, self.features = size, scales, shape[0] * scales * size * size
        self.register_buffer("rows", _filters(shape[1], size, scales), persistent=False)
        self.register_buffer("columns", _filters(shape[2], size, scales).mT.contiguous(), persistent=False)
        self.register_buffer("last_pixel", torch.tensor(shape[1:]) - 1, persistent=False)

    def centres(self, locations: Tensor) -> Tensor:
        """Pixels (row, column), for locations that run from -1 to 1. This rounding is why they get no gradient."""
        return ((locations.clamp(-1, 1) + 1) / 2 * self.last_pixel).round().long()

    def forward(self, images: Tensor, locations: Tensor) -> Tensor:
        """[B, C, H, W] and [B, 2] to [B, features]. Outside the image it is black."""
        row, column = self.centres(locations).unbind(1)
        bands = self.rows.index_select(0, row).flatten(1, 2)[:, None] @ images
        patches: Tensor = bands.unflatten(2, (self.scales, self.size)) @ self.columns.index_select(0, column)[:, None]
        return patches.flatten(1)


def _filters(length: int, size: int, scales: int) -> Tensor:
    """[centre, scale, cell, pixel]: each pixel's share of a cell's mean."""
    centre, width = torch.arange(length).view(-1, 1, 1, 1), 2 ** torch.arange(scales).view(-1, 1, 1)
    offsets = torch.arange(length) - (centre - size * width // 2 + 1 - (size * width) % 2)
    return (offsets // width == torch.arange(size).view(-1, 1)) / width
