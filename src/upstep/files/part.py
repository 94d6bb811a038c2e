"""A run of consecutive rows: the unit in which tables are read, scored and written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from upstep.errors import DataError
from upstep.files.cells import Notation

PART_CELLS = 4_000_000
MAX_PART_ROWS = 2**18


@dataclass(frozen=True)
class Part:
    """Columns under the spec's names, as the source holds them: numbers, or text yet to be read."""

    columns: dict[str, pl.Series | np.ndarray]
    rows: int
    notation: Notation = field(default_factory=Notation)
    source: str = ""
    first_row: int = 0  # in the whole table
    matrix: np.ndarray | None = None  # the feature columns side by side, if the source holds them so

    def series(self, name: str) -> pl.Series:
        column = self.columns[name]
        return column if isinstance(column, pl.Series) else pl.Series(name, column, nan_to_null=True)


@dataclass(frozen=True)
class Piece:
    """A part that is yet to be read, here or on another machine."""

    read: Callable[[], Part]
    size: float  # in bytes of the file, for progress


def part_rows(width: int) -> int:
    """Return how many rows of this width make a part."""
    return min(MAX_PART_ROWS, max(1, PART_CELLS // max(1, width)))


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of the file before any error about its contents."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{source}: {error}" if source else str(error)) from None
