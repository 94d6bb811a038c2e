"""The `--jobs` option, which is the same on every command that has it."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from cyclopts import Parameter

Jobs = Annotated[
    int | None, Parameter(help="How many threads to work on: all cores by default, and -2 is all but one.")
]


def with_jobs(command: Callable[..., Any]) -> Callable[..., Any]:
    """Return the command with one more option."""

    @wraps(command)
    def run(*arguments: Any, jobs: int | None = None, **options: Any) -> Any:
        from upstep import threads

        # These libraries size their pools as they load, which is inside the command.
        os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
        if jobs is not None:
            count = str(threads.thread_count(jobs))
            os.environ.update(POLARS_MAX_THREADS=count, OMP_NUM_THREADS=count)  # Arrow reads the second
        with threads.limit(jobs):
            return command(*arguments, **options)

    signature = inspect.signature(command)
    jobs = inspect.Parameter("jobs", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Jobs)
    vars(run)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), jobs])
    run.__annotations__ = command.__annotations__ | {"jobs": Jobs}
    return run
