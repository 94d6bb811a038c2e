"""How upstep compiles: once, to a cache, and saying so."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from upstep import progress

F = TypeVar("F", bound=Callable[..., Any])

_njit: Any = numba.njit  # its annotations leave out options that it takes

# Kernels work in memory that their caller owns. Without Numba's runtime they skip reference counts,
# which otherwise cost more than the search and make threads contend.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls."""
    try:
        return cast(F, _njit(function, cache=True, **_OPTIONS, **options))
    except RuntimeError:  # neither the install nor the home folder can be written
        return cast(F, _njit(function, **_OPTIONS, **options))


def vector_kernel(function: F) -> F:
    """Compile a kernel whose sums may be reordered, so that they use vector instructions."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz", "nnan", "arcp"})


def helper(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, _njit(function, no_cpython_wrapper=True, **_OPTIONS))


def inlined(function: F) -> F:
    """Compile a helper that is called too often to pass it arrays."""
    return cast(F, _njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS))


class _Announcer(event.Listener):
    """Reports the outermost compilation of upstep's own code. Numba compiles under one lock."""

    def __init__(self) -> None:
        self.open: list[ExitStack] = []

    def on_start(self, started: event.Event) -> None:
        self.open.append(ExitStack())
        if len(self.open) == 1 and started.data["dispatcher"].py_func.__module__.startswith("upstep"):
            self.open[0].enter_context(progress.task(progress.COMPILING))

    def on_end(self, ended: event.Event) -> None:
        self.open.pop().close()


event.register("numba:compile", _Announcer())
