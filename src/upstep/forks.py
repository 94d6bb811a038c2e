"""Notice a forked process in which polars would wait for ever."""

import os
import threading
from functools import cache
from multiprocessing import parent_process

import polars as pl

from upstep.errors import UpstepError

PATIENCE = 1.0  # seconds, for a task that takes microseconds

_first_process = os.getpid()


def check_threads() -> None:
    """A fork copies polars' pool of threads, if that was started, but not the threads themselves."""
    may_be_fork = os.getpid() != _first_process or parent_process() is not None
    if may_be_fork and _probe(os.getpid()).is_alive():
        raise UpstepError(
            "this process was forked after polars, which upstep uses, had started its threads, so it would "
            'hang. Start workers with multiprocessing.get_context("spawn"), or fork before any table is used.'
        )


@cache
def _probe(process: int) -> threading.Thread:
    probe = threading.Thread(target=pl.Series([2, 1]).sort, daemon=True)
    probe.start()
    probe.join(PATIENCE)
    return probe
