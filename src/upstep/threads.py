"""Share work among the cores. The compiled kernels and NumPy release the interpreter lock.

Each public call does its work inside `limit(n_jobs)`, and all below it reads the allowance from a context
variable. A lazy result must therefore be consumed inside that block.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import ThreadpoolController

from upstep import progress
from upstep.errors import UpstepError

T = TypeVar("T")
U = TypeVar("U")

POLL_SECONDS = 0.05  # a wait without a timeout does not hear Ctrl-C on every system
PARTS_IN_HAND = 4  # of a table, unless `n_jobs` asks for more: each takes memory


class _Allowance(NamedTuple):
    threads: int | None = None  # None is all cores
    turns: threading.Semaphore | None = None  # shared by pools that run side by side, as reading and work do


_allowance = ContextVar("allowance", default=_Allowance())  # noqa: B039  (a tuple is immutable)
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count(n_jobs: int) -> int:
    """Read `n_jobs` as scikit-learn does: -1 is all cores, -2 all but one, and so on."""
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise UpstepError(
            "the number of jobs must be a whole number from 1 up, or -1 for all cores, -2 for all but one "
            f"and so on, not {n_jobs!r}."
        )
    return int(n_jobs if n_jobs > 0 else max(cores() + 1 + n_jobs, 1))


def limit(n_jobs: int | None) -> AbstractContextManager[None]:
    """Let a block work on so many threads. None keeps the caller's allowance, at first all cores."""
    return one_blas_thread if n_jobs is None else _allowing(thread_count(n_jobs))


@contextmanager
def _allowing(threads: int) -> Iterator[None]:
    token = _allowance.set(_Allowance(threads, threading.Semaphore(threads) if threads > 1 else None))
    try:
        with one_blas_thread:
            yield
    finally:
        _allowance.reset(token)


class _OneBlasThread:
    """Holds BLAS to one thread, since more would fight ours for the cores and change the order of sums.

    The setting is the whole process's, so it is put back only when the last caller leaves.
    """

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            for library in _blas_libraries("numpy" in sys.modules, "scipy.linalg" in sys.modules):
                if (threads := library.get_num_threads()) != 1:
                    self._before.append((library, threads))
                    library.set_num_threads(1)
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            while self._before and not self._callers:
                library, threads = self._before.pop()
                library.set_num_threads(threads)


one_blas_thread = _OneBlasThread()


@cache
def _blas_libraries(*imported: bool) -> list[Any]:
    """Looking takes milliseconds, so look again only once a package that brings a BLAS has been imported."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


def check_interrupt() -> None:
    """Stop long work on a pool's thread once nobody waits for it. Ctrl-C reaches only the main thread."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise KeyboardInterrupt


def result_of(future: Future[U]) -> U:
    """Wait for a result, in a way that can be interrupted on any thread."""
    while not wait([future], POLL_SECONDS).done:
        check_interrupt()
    return future.result()


def parallel_map(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Map on as many threads as are allowed."""
    size = 1 if len(items) < 2 else min(_allowance.get().threads or cores(), len(items))
    if size == 1:
        return [_unless_interrupted(function, item) for item in items]
    with _pool(size) as submit:
        return [result_of(future) for future in [submit(partial(function, item)) for item in items]]


def in_order(
    jobs: Iterable[tuple[Callable[[], U], float]], task: str = "", total: float = 0, ahead: int | None = None
) -> Iterator[U]:
    """Run jobs on threads, a bounded number ahead of the consumer, and yield their results in order."""
    threads = _allowance.get().threads or min(cores(), PARTS_IN_HAND)
    with progress.task(task, total) as advance:
        for result, size in _one_by_one(jobs) if threads == 1 else _ahead(jobs, ahead or threads):
            advance(size)
            yield result


def _one_by_one(jobs: Iterable[tuple[Callable[[], U], float]]) -> Iterator[tuple[U, float]]:
    return ((_unless_interrupted(job), size) for job, size in jobs)


def _ahead(jobs: Iterable[tuple[Callable[[], U], float]], count: int) -> Iterator[tuple[U, float]]:
    running: deque[tuple[Future[U], float]] = deque()

    def oldest() -> tuple[U, float]:
        future, size = running.popleft()
        return result_of(future), size

    with _pool(count) as submit:
        for job, size in jobs:
            running.append((submit(job), size))
            if len(running) > count:
                yield oldest()
        while running:
            yield oldest()


@contextmanager
def _pool(size: int) -> Iterator[Callable[[Callable[[], U]], Future[U]]]:
    """Give a way to submit jobs, which are abandoned when the block ends, as it does on an error or Ctrl-C.

    A job is allowed only the thread that it runs on.
    """
    abandoned, turn = threading.Event(), _allowance.get().turns or nullcontext()

    def run(job: Callable[[], U]) -> U:
        _allowance.set(_Allowance(threads=1))
        _abandoned.set(abandoned)
        with turn:
            return _unless_interrupted(job)

    pool = ThreadPoolExecutor(size, "upstep")
    try:
        yield lambda job: pool.submit(run, job)
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def _unless_interrupted(function: Callable[..., U], *arguments: Any) -> U:
    check_interrupt()
    return function(*arguments)
