"""Share work among the cores. The compiled kernels and NumPy release the interpreter lock."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from upstep import progress

T = TypeVar("T")
U = TypeVar("U")

POLL_SECONDS = 0.05  # a wait without a timeout does not hear Ctrl-C on every system

_worker = threading.local()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_interrupt() -> None:
    """Stop long work on a pool's thread once nobody waits for it. Ctrl-C reaches only the main thread."""
    if (abandoned := getattr(_worker, "abandoned", None)) and abandoned.is_set():
        raise KeyboardInterrupt


def result_of(future: Future[U]) -> U:
    """Wait for a result, in a way that can be interrupted on any thread."""
    while not wait([future], POLL_SECONDS).done:
        check_interrupt()
    return future.result()


@contextmanager
def _pool(size: int) -> Iterator[ThreadPoolExecutor]:
    """Give threads whose work is abandoned when the block ends, as it does on an error or Ctrl-C."""
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(size, "upstep", setattr, (_worker, "abandoned", abandoned))
    try:
        yield pool
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def parallel_map(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Map on threads, unless this is already one of a pool's threads."""
    name = threading.current_thread().name
    if len(items) < 2 or name.startswith(("upstep", "Dask")):
        return [_unless_interrupted(function, item) for item in items]
    with _pool(min(cores(), len(items))) as pool:
        return [result_of(future) for future in [pool.submit(function, item) for item in items]]


def _unless_interrupted(function: Callable[[T], U], item: T) -> U:
    check_interrupt()
    return function(item)


def in_order(
    jobs: Iterable[tuple[Callable[[], U], float]], task: str = "", total: float = 0, ahead: int | None = None
) -> Iterator[U]:
    """Run jobs on threads, a bounded number ahead of the consumer, and yield their results in order."""
    ahead = ahead or min(cores(), 4)
    running: deque[tuple[Future[U], float]] = deque()
    with _pool(ahead) as pool, progress.task(task, total) as advance:

        def finish() -> U:
            future, size = running.popleft()
            result = result_of(future)
            advance(size)
            return result

        for job, size in jobs:
            running.append((pool.submit(job), size))
            if len(running) > ahead:
                yield finish()
        while running:
            yield finish()
