"""How loops are compiled. numba is slow to import, so only the files that hold such loops import this one."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba


def cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, with the machine code kept on disk for later runs."""

    def compiled(function: Callable[..., Any]) -> Any:
        entry = numba.njit(error_model="numpy", **options)(function)
        with contextlib.suppress(RuntimeError):  # no folder can be written, as in a read-only container
            entry.enable_caching()
        return entry

    return compiled
