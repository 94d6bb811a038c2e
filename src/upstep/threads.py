"""Share work among the cores. The compiled kernels and NumPy release the interpreter lock."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Map on threads, unless this is already one of a pool's threads."""
    name = threading.current_thread().name
    if len(items) < 2 or name.startswith(("upstep", "Dask")):
        return [function(item) for item in items]
    with ThreadPoolExecutor(min(cores(), len(items)), "upstep") as pool:
        return list(pool.map(function, items))
