"""One seed, and an independent random stream for each of its consumers."""

import contextlib
import enum
import random
from collections.abc import Iterator

import numpy as np
import torch

from deeprl.interfaces import Tensors


class Stream(enum.IntEnum):
    """The numbers decide every run: add to them, and change none."""

    NETWORK = 0  # initial weights, and whatever a network or loss draws from torch's global generator
    ENVIRONMENT = 1
    EXPLORATION = 2
    MINIBATCHES = 3
    EVALUATION = 4


def derive(seed: int, stream: Stream, *keys: int) -> int:
    """A seed below 2**31, which every simulator takes. Neighbouring seeds and keys give unrelated ones."""
    return int(np.random.SeedSequence(seed, spawn_key=(stream, *keys)).generate_state(1)[0] >> 1)


def generator(seed: int, stream: Stream, *keys: int) -> torch.Generator:
    return torch.Generator().manual_seed(derive(seed, stream, *keys))


def global_states(device: torch.device) -> Tensors:
    """Of torch's own generators. A GPU's is kept apart, as neither kind of state fits the other generator."""
    return {"global": torch.get_rng_state()} | ({"cuda": torch.cuda.get_rng_state()} if device.type == "cuda" else {})


def restore_globals(states: Tensors, device: torch.device) -> None:
    torch.set_rng_state(states["global"])
    if device.type == "cuda" and "cuda" in states:
        torch.cuda.set_rng_state(states["cuda"])


@contextlib.contextmanager
def own_globals() -> Iterator[None]:
    """What is drawn from the global generators inside leaves no trace outside."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
