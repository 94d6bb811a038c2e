"""A run of consecutive rows: the unit in which tables are read, scored and written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from upstep.errors import DataError
from upstep.files.cells import Notation, to_numbers
from upstep.spec.decimals import as_printed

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
    uneven: pl.Series | None = None  # why a row's line could not be split into cells, or null

    def text(self, name: str) -> pl.Series:
        return self.series(name)

    def matrix_of_doubles(self) -> np.ndarray:
        assert self.matrix is not None
        return as_printed(self.matrix)

    def numbers(self, name: str) -> tuple[np.ndarray, np.ndarray | None]:
        column = self.columns[name]
        if isinstance(column, pl.Series) and column.dtype == pl.String:
            column, unreadable = to_numbers(column, self.notation.decimal, name in self.notation.fractions)
            return column.to_numpy(), unreadable.to_numpy()
        if isinstance(column, pl.Series):
            column = (column if column.dtype.is_float() else column.cast(pl.Float64)).to_numpy()
        return as_printed(column), None

    def is_single(self, name: str) -> bool:
        """Whether the source holds a column in single precision."""
        column = self.columns[name]
        return bool(column.dtype == (pl.Float32 if isinstance(column, pl.Series) else np.float32))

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
