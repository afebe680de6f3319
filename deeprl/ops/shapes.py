"""Shapes are checked at the door: `[B]` against `[B, 1]` would broadcast into a wrong loss."""

from torch import Tensor


def check_same_shape(first: Tensor, *others: Tensor) -> None:
    for other in others:
        if other.shape != first.shape:
            raise ValueError(f"shapes differ: {tuple(first.shape)} and {tuple(other.shape)}")
