"""Tables on standard output; progress, warnings and errors on standard error."""

import json
import re
import sys
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from upstep import progress
from upstep.errors import ReferralWarning, UpstepError, UpstepWarning

if TYPE_CHECKING:
    from upstep.display import Grid

REFERRAL_STATUS = 4  # all output was written, but a row was referred for a bad value
QUIET_SECONDS = 5  # in a log, a task is mentioned only this often
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: object = "", error: bool = False) -> None:
    """Print text. Control characters from the data cannot drive the terminal."""
    print(_CONTROL.sub("?", str(text)), file=sys.stderr if error else sys.stdout)


def say_json(plain: Any) -> None:
    print(json.dumps(plain, indent=2))


def show(grids: Iterable["Grid"]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 120)
    for grid in grids:
        if grid.title:
            console.print(_CONTROL.sub("?", grid.title), style="bold")
        if grid.rows:
            table = Table(
                box=box.SIMPLE_HEAD,
                show_header=any(grid.header),
                show_edge=False,
                pad_edge=False,
                padding=(0, 1, 0, 0),
            )
            for column, name in enumerate(grid.header):
                table.add_column(
                    Text(_CONTROL.sub("?", name)),
                    justify="left" if grid.is_text(column) else "right",
                    overflow="fold",
                )
            for row in grid.rows:
                table.add_row(*(Text(_CONTROL.sub("?", cell)) for cell in row))
            console.print(table)
        if grid.note:
            console.print(_CONTROL.sub("?", grid.note))
        say(f"\n{grid.code}" if grid.code else "")


@contextmanager
def running() -> Iterator[None]:
    """Show progress and warnings, and end on bad input with a message in place of a traceback."""
    notes: dict[str, Warning | str] = {}

    def note(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in notes:
            say(f"Note: {message}", error=True)
        notes[str(message)] = message

    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", lambda errors: None)(errors="replace")
    with warnings.catch_warnings(), progress.listen(_Bars().task if sys.stderr.isatty() else _log):
        warnings.simplefilter("always", UpstepWarning)
        warnings.showwarning = note
        try:
            yield
        except UpstepError as error:
            say(f"Error: {error}", error=True)
            sys.exit(1)
        except BrokenPipeError:
            sys.exit(141)
        except OSError as error:
            say(
                f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}",
                error=True,
            )
            sys.exit(1)
        except KeyboardInterrupt:
            sys.exit(130)
    if any(isinstance(own, ReferralWarning) and own.bad_values for own in notes.values()):
        sys.exit(REFERRAL_STATUS)


@contextmanager
def _log(name: str, total: float) -> Iterator[progress.Advance]:
    done, last = 0.0, time.monotonic()

    def advance(amount: float) -> None:
        nonlocal done, last
        done += amount
        if time.monotonic() - last > QUIET_SECONDS:
            say(f"{name}: {min(done / total, 1):.0%}", error=True)
            last = time.monotonic()

    if name == progress.COMPILING:
        _say_once(f"{name}...")
    yield advance


@cache
def _say_once(text: str) -> None:
    say(text, error=True)


class _Bars:
    """One bar for each task in hand. They vanish when the last one ends."""

    def __init__(self) -> None:
        self._bars: Any = None
        self._lock = threading.Lock()

    @contextmanager
    def task(self, name: str, total: float) -> Iterator[progress.Advance]:
        from rich.console import Console
        from rich.progress import Progress, TimeElapsedColumn

        with self._lock:
            if self._bars is None:
                self._bars = Progress(
                    *Progress.get_default_columns()[:3],
                    TimeElapsedColumn(),
                    console=Console(stderr=True),
                    transient=True,
                    redirect_stdout=False,
                )
                self._bars.start()
            bars, own = self._bars, self._bars.add_task(name, total=total or None)
        try:
            yield lambda amount: bars.advance(own, amount)
        finally:
            with self._lock:
                bars.remove_task(own)
                if not bars.tasks:
                    bars.stop()
                    self._bars = None
