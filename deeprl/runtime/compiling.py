"""How loops are compiled. numba is slow to import, so only the files that hold such loops import this one."""

import contextlib
from collections.abc import Callable
from typing import Any, cast

import numba


def cached[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """`numba.njit`, with the machine code kept on disk for later runs."""

    def compiled(function: F) -> F:
        entry = numba.njit(error_model="numpy", **options)(function)
        with contextlib.suppress(RuntimeError):  # no folder can be written, as in a read-only container
            entry.enable_caching()
        return cast(F, entry)

    return compiled
