"""Image files and arrays, brought to the bytes [C, H, W] that the model takes."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from deeprl.errors import UserError
from deeprl.interfaces import Array

KEPT_SIDE, COMMON_SIDE = 96, 64  # images of one size up to the first stay as they are, and others get the second
NOT_IMAGES = {"", ".txt", ".md", ".csv", ".json", ".xml", ".yaml", ".db", ".ini", ".pdf", ".zip", ".xmp", ".aae"}


def is_hidden(path: Path) -> bool:
    return path.name.startswith((".", "__MACOSX", "@eaDir"))


def files_in(folder: Path) -> list[Path]:
    """At any depth. A file of an unknown kind counts, so that it is refused and not silently left out."""
    paths = (path for path in folder.rglob("*") if not any(map(is_hidden, map(Path, path.relative_to(folder).parts))))
    return sorted(
        (path for path in paths if not path.is_dir() and path.suffix.lower() not in NOT_IMAGES), key=Path.as_posix
    )


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"{path} cannot be read as an image: {error}") from None


def common_shape(paths: Sequence[Path], side: int | None) -> tuple[int, int, int]:
    sizes, is_grey = set(), True
    for path in paths:
        with _opened(path) as image:
            sizes.add(image.size)
            is_grey &= Image.getmodebase(image.mode) == "L"
    width, height = sizes.pop()
    if side or sizes or max(width, height) > KEPT_SIDE:
        width = height = side or COMMON_SIDE
    return 1 if is_grey else 3, height, width


def fit(image: Any, shape: Sequence[int]) -> Array:
    """From a file's path, a Pillow image, or an array of 0..255, or of floats up to 1."""
    if isinstance(image, str | os.PathLike):
        with _opened(image) as opened:
            opened.draft(None, (2 * max(shape),) * 2)  # a large JPEG is decoded at a fraction of its size
            return fit(opened, shape)
    picture = ImageOps.exif_transpose(image) if isinstance(image, Image.Image) else _picture(np.asarray(image))
    if picture.mode.startswith("I"):  # 16 bits, which Pillow would clip and not scale
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:  # on white, as viewers show it
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = ImageOps.pad(picture.convert("L" if shape[0] == 1 else "RGB"), (shape[2], shape[1]))
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)


def _picture(array: Array) -> Image.Image:
    if array.ndim == 3 and array.shape[0] in (1, 3) and array.shape[2] > 4:
        array = array.transpose(1, 2, 0)
    is_numbers = array.dtype.kind in "biuf" and array.size and array.min() >= 0 and array.max() <= 255
    if not is_numbers or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))):
        raise UserError(
            f"An image has rows and columns of numbers from 0 to 255, or to 1. This is {array.dtype} {array.shape}."
        )
    scale = 255 if array.dtype.kind in "bf" and array.max() <= 1 else 1
    pixels = np.round(array * scale).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
