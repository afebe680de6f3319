"""The device, precision and threads of a run. They decide how it executes, never what it computes."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from deeprl.errors import UserError
from deeprl.runtime import limits
from deeprl.runtime.streams import own_globals

SMALL_NETWORK = 200_000  # parameters: below this, a second thread or a GPU costs more than it saves


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str
    threads: int

    def describe(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.startswith("cuda") else self.device
        return f"{name}, {self.precision}, {self.threads} thread{'s' * (self.threads > 1)}"

    def facts(self) -> dict[str, Any]:
        return {
            "device": self.describe(),
            "system": f"{platform.system()} {platform.machine()}",
            "cpu": torch.backends.cpu.get_cpu_capability(),
            "cores": limits.cores(),
            "memory_bytes": limits.memory(),
        }


def choose(asked: Mapping[str, Any], before: Mapping[str, Any], heavy: bool, convolutional: bool) -> Hardware:
    """Settle each `auto`: as the run had it `before` if this machine can, and otherwise as is fastest here."""
    device, precision, threads = asked["device"], asked["precision"], asked["threads"]
    if device == "auto":
        candidates = [before.get("device"), *(["cuda", "mps"] if heavy else []), "cpu"]
        device = next(candidate for candidate in candidates if candidate and _available(candidate))
    elif not _available(device):
        raise UserError(f"device={device} is not available to torch {torch.__version__} here. Use device=auto.")
    if precision == "auto":
        # Without the CPU's own bf16 instructions it is emulated, and many times slower than fp32.
        pays = convolutional and device == "cpu" and torch.cpu._is_avx512_bf16_supported()
        kept = before.get("precision") if device != "cpu" or torch.cpu._is_avx512_bf16_supported() else None
        precision = kept or ("bf16" if pays else "fp32")
    if threads == "auto":
        threads = min(before.get("threads") or (limits.physical_cores() if heavy else 1), limits.cores())
    return Hardware(device, precision, threads)


def _available(device: str) -> bool:
    if device.startswith("cuda"):
        return (torch.device(device).index or 0) < torch.cuda.device_count() and torch.cuda.is_available()
    return device == "cpu" or torch.backends.mps.is_available()


@contextlib.contextmanager
def borrowed_torch() -> Iterator[None]:
    """A run sets torch's threads and the global generators. Its caller gets them back as they were."""
    threads = torch.get_num_threads()
    _keep_freed_memory()
    try:
        with own_globals(), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


def _keep_freed_memory() -> None:
    """glibc hands large freed blocks back to the system, and faulting them in again costs as much as a convolution."""
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3  # as malloc.h numbers them
        libc.mallopt(trim_threshold, 2**29)
        libc.mallopt(mmap_threshold, 2**25)  # the most that it accepts
