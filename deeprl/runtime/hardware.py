"""The device, precision and threads of a run. They decide how it executes, never what it computes."""

import contextlib
import ctypes
import platform
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from deeprl.errors import UserError
from deeprl.runtime import limits
from deeprl.runtime.streams import Stream, derive, gpu_generator, own_globals

SMALL_NETWORK = 200_000  # parameters: below this, a second thread or a GPU costs more than it saves


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str
    threads: int

    @property
    def is_cuda(self) -> bool:
        return _is_cuda(self.device)

    def describe(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.is_cuda else self.device
        return f"{name}, {self.precision}, {self.threads} thread{'s' * (self.threads > 1)}"

    def use(self, seed: int, stack: contextlib.ExitStack) -> None:
        """Sets torch up. What `borrowed_torch` does not give back, the stack does."""
        torch.set_num_threads(self.threads)
        if self.is_cuda:
            stack.enter_context(_cuda(self.device, self.precision != "fp32"))
        if gpu := gpu_generator(self.device):
            stack.callback(gpu.set_rng_state, gpu.get_rng_state())
            gpu.manual_seed(derive(seed, Stream.NETWORK))

    def room(self) -> int:
        """The bytes of a GPU's memory that experience may take: half of this run's share of what is free."""
        return limits.share(torch.cuda.mem_get_info(self.device)[0]) // 2 if self.is_cuda else 0

    def facts(self) -> dict[str, Any]:
        return {
            "device": self.describe(),
            "system": f"{platform.system()} {platform.machine()}",
            "cpu": torch.backends.cpu.get_cpu_capability(),
            "cores": limits.cores(),
            "memory_bytes": limits.memory(),
        }


ONE_THREAD = Hardware("cpu", "fp32", 1)


def choose(
    asked: Mapping[str, Any], before: Mapping[str, Any], heavy: bool, convolutional: bool, sparse: bool = False
) -> Hardware:
    """Settle each `auto`: as the run had it `before` if this machine can, and otherwise as is fastest here.

    A `sparse` network has kernels of its own on a CPU, which compute in fp32.
    """
    device, precision, threads = asked["device"], asked["precision"], asked["threads"]
    if device == "auto":
        candidates = [before.get("device"), *(["cuda", "mps"] if heavy else []), "cpu"]
        device = next(candidate for candidate in candidates if candidate and not _obstacle(candidate))
    elif cause := _obstacle(device):
        raise UserError(f"device={device} is not available to torch {torch.__version__}: {cause}. Use device=auto.")
    before = before if before.get("device", device) == device else {}
    # Without the CPU's own bf16 instructions it is emulated, and many times slower than fp32.
    fast = ["bf16"] if device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16") else []
    fast += ["tf32", "bf16"] if _is_cuda(device) and torch.cuda.get_device_capability(device)[0] >= 8 else []
    if precision == "auto":
        gains = convolutional and not (sparse and device == "cpu")
        candidates = [before.get("precision"), *(fast if gains else []), "fp32"]
        precision = next(candidate for candidate in candidates if candidate in (*fast, "fp32"))
    elif precision == "tf32" and precision not in fast:
        raise UserError(f"precision=tf32 needs an NVIDIA GPU from Ampere on, and device={device} is none.")
    if threads == "auto":  # beside a GPU, torch's idle threads would only take cores from the emulator
        best = min(limits.physical_cores(), limits.asked_threads()) if heavy and device == "cpu" else 1
        threads = min(before.get("threads") or best, limits.cores())
    return Hardware(device, precision, threads)


def _is_cuda(device: str) -> bool:
    return device.startswith("cuda")


def _obstacle(device: str) -> str | None:
    """Why torch cannot use the device here, if it cannot."""
    if not _is_cuda(device):
        return None if device == "cpu" or torch.backends.mps.is_available() else "there is none"
    if (torch.device(device).index or 0) >= torch.cuda.device_count() or not torch.cuda.is_available():
        return "there is none"
    # Kernels for sm_80 run on sm_86, but not on sm_90. Those for compute_80 are compiled for any later card.
    card, built = torch.cuda.get_device_capability(device), torch.cuda.get_arch_list()
    versions = [(kind, divmod(int(number), 10)) for kind, number in re.findall(r"(sm|compute)_(\d+)", " ".join(built))]
    if versions and not any(one <= card and (kind == "compute" or one[0] == card[0]) for kind, one in versions):
        return f"the card is sm_{card[0]}{card[1]}, and this build has kernels only for {', '.join(built)}"
    return None


@contextlib.contextmanager
def _cuda(device: str, tf32: bool) -> Iterator[None]:
    """With kernels that repeat exactly, so that a seed decides a run here too."""
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    # Setting `allow_tf32` keeps torch's older and newer flags in step. Setting `fp32_precision` would not, and
    # reading the older ones would then raise in the user's code.
    flags = [(cudnn, "deterministic", True), (cudnn, "benchmark", False)]
    with torch.cuda.device(device), contextlib.ExitStack() as undo:
        for owner, name, value in flags:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        for owner, newer in (matmul, matmul), (cudnn, cudnn.conv):
            undo.callback(setattr, owner, "allow_tf32", newer.fp32_precision == "tf32")
            owner.allow_tf32 = tf32
        yield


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
