"""A folder of labelled images, as a training, a validation and a test set."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deeprl.errors import UserError
from deeprl.glimpse import idx, images
from deeprl.interfaces import Array
from deeprl.runtime import limits

PARTS = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "testing", "t10k"),
}
MOST_HELD_OUT = 5000


class Labelled(NamedTuple):
    pixels: Array  # [N, C, H, W] bytes
    labels: Array  # [N] places in `classes`


@dataclass(frozen=True)
class Data:
    train: Labelled
    validation: Labelled
    test: Labelled
    classes: list[int] | list[str]

    @property
    def checksum(self) -> int:
        return zlib.crc32(np.ascontiguousarray(self.train.pixels).data, zlib.crc32(self.train.labels.tobytes()))


def load(folder: Path, side: int | None) -> Data:
    """A set that the folder lacks is a tenth of each class, and the same tenth in every run."""
    if not folder.is_dir():
        raise UserError(
            f"data={folder} is not a folder. It should hold IDX files, or one folder of images for each class."
        )
    parts, classes = _from_idx(folder, side) if idx.pairs(folder) else _from_folders(folder, side)
    if len(classes) < 2 or "train" not in parts:
        raise UserError(
            f"{folder} needs training images of at least two classes: IDX files, or a folder for each class."
        )
    if len({part.pixels.shape[1:] for part in parts.values()}) > 1:
        raise UserError(f"The training and the test images in {folder} differ in size.")
    return Data(**_split(parts, classes), classes=classes)


def _part(name: str) -> str | None:
    words = name.lower().replace("_", "-").replace(".", "-").split("-")
    return next((part for part, names in PARTS.items() if set(names) & set(words)), None)


def _from_idx(folder: Path, side: int | None) -> tuple[dict[str, Labelled], list[int]]:
    parts = {}
    for name, (image_file, label_file) in idx.pairs(folder).items():
        pixels, labels = idx.read(image_file, axes=(3, 4)), idx.read(label_file, axes=(1,))
        if len(pixels) != len(labels):
            raise UserError(f"{image_file} has {len(pixels):,} images, but {label_file} has {len(labels):,} labels.")
        if (part := _part(name) or "train") in parts:
            raise UserError(f"{folder} has two {part} sets. Keep {image_file.name} in a folder of its own.")
        planes = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
        if side:
            limits.check_fits("algo.image_size", side, side * len(planes) * planes.shape[1])
            planes = np.array([images.fit(one, (planes.shape[1], side, side)) for one in planes])
        parts[part] = Labelled(planes, labels)
    classes = np.unique(np.concatenate([part.labels for part in parts.values()]))
    return {
        name: Labelled(part.pixels, classes.searchsorted(part.labels)) for name, part in parts.items()
    }, classes.tolist()


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.iterdir() if path.is_dir() and not images.is_hidden(path))


def _from_folders(folder: Path, side: int | None) -> tuple[dict[str, Labelled], list[str]]:
    roots = {part: path for path in _folders(folder) if (part := _part(path.name)) and _folders(path)}
    files = {
        part: [(path, one.name) for one in _folders(root) for path in images.files_in(one)]
        for part, root in (roots if "train" in roots else {"train": folder}).items()
    }
    classes = sorted({name for _, name in files["train"]})
    paths = [path for listed in files.values() for path, _ in listed]
    if strange := [path for listed in files.values() for path, name in listed if name not in classes]:
        raise UserError(f"{strange[0]} is of a class that has no training images.")
    if not paths:
        return {}, []
    shape = images.common_shape(paths, side)
    limits.check_fits("algo.image_size", shape[1], 2 * len(paths) * math.prod(shape) / shape[1])
    places = {name: place for place, name in enumerate(classes)}
    return {
        part: Labelled(
            np.array([images.fit(path, shape) for path, _ in listed]), np.array([places[name] for _, name in listed])
        )
        for part, listed in files.items()
        if listed
    }, classes


def _split(parts: dict[str, Labelled], classes: list[int] | list[str]) -> dict[str, Labelled]:
    missing, (pixels, labels) = [part for part in PARTS if part not in parts], parts["train"]
    if not missing:
        return parts
    generator, share = np.random.default_rng(0), min(0.1, MOST_HELD_OUT / len(labels))
    goes_to = np.full(len(labels), len(missing))
    for label, name in enumerate(classes):
        rows = generator.permutation(np.flatnonzero(labels == label))
        if len(rows) <= len(missing):
            raise UserError(
                f"The class '{name}' has {len(rows)} training image(s), and needs at least {len(missing) + 1}."
            )
        each = max(1, round(share * len(rows)))
        goes_to[rows[: each * len(missing)]] = np.arange(len(missing)).repeat(each)
    names = [*missing, "train"]
    return parts | {
        name: Labelled(pixels[goes_to == place], labels[goes_to == place]) for place, name in enumerate(names)
    }
