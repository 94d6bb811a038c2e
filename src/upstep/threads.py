"""Share work among the cores. The compiled kernels and NumPy release the interpreter lock."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from upstep import progress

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


def in_order(
    jobs: Iterable[tuple[Callable[[], U], float]], task: str = "", total: float = 0, ahead: int | None = None
) -> Iterator[U]:
    """Run jobs on threads, a bounded number ahead of the consumer, and yield their results in order."""
    ahead = ahead or min(cores(), 4)
    running: deque[tuple[Future[U], float]] = deque()
    with ThreadPoolExecutor(ahead, "upstep") as pool, progress.task(task, total) as advance:

        def finish() -> U:
            future, size = running.popleft()
            result = future.result()
            advance(size)
            return result

        for job, size in jobs:
            running.append((pool.submit(job), size))
            if len(running) > ahead:
                yield finish()
        while running:
            yield finish()
