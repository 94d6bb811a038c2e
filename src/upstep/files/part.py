"""A run of consecutive rows: the unit in which tables are read, scored and written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from upstep.errors import DataError
from upstep.files.cells import plain_numbers
from upstep.spec.decimals import as_printed

PART_CELLS = 4_000_000
MAX_PART_ROWS = 2**18

Column = pl.Series | np.ndarray


@dataclass(frozen=True)
class Part:
    """Columns under the spec's names, as numbers or as text. Nothing about them is left to guess."""

    columns: dict[str, Column]
    rows: int
    source: str = ""  # the file
    first_row: int = 0  # in the whole table
    matrix: np.ndarray | None = None  # the feature columns side by side, if the source holds them so
    # Of columns that a file's notation turned into numbers: the cells, where a number may not say it all,
    # and which of them could not be read.
    written: dict[str, pl.Series] = field(default_factory=dict)
    unreadable: dict[str, pl.Series] = field(default_factory=dict)
    worded: frozenset[str] = frozenset()  # the columns of numbers that the file writes as yes and no
    broken: pl.Series | None = None  # why a row has no cells to speak of, or null
    notes: tuple[str, ...] = ()  # on lines that proved to be no rows

    def series(self, name: str) -> pl.Series:
        column = self.numbers(name)[0] if self.is_single(name) else self.columns[name]
        return column if isinstance(column, pl.Series) else pl.Series(name, column, nan_to_null=True)

    def text(self, name: str) -> pl.Series:
        """Return a column's cells as they were written, or else as numbers that lose nothing."""
        return self.written[name] if name in self.written else self.series(name)

    def words(self, name: str) -> pl.Series | None:
        """Return a column's cells, if they came as text or as booleans."""
        column = self.written.get(name, self.columns[name])
        if column.dtype == (pl.Boolean if isinstance(column, pl.Series) else bool):
            return pl.Series(column).cast(pl.String)
        return column if isinstance(column, pl.Series) and column.dtype == pl.String else None

    def numbers(self, name: str) -> tuple[np.ndarray, np.ndarray | None]:
        """Return a column's values, with NaN for none, and flags for any cells that are no numbers."""
        column, unreadable = self.columns[name], self.unreadable.get(name)
        if isinstance(column, pl.Series):
            if column.dtype == pl.String:
                column, unreadable = plain_numbers(column)
            column = (column if column.dtype.is_float() else column.cast(pl.Float64)).to_numpy()
        return as_printed(column), None if unreadable is None else unreadable.to_numpy()

    def is_single(self, name: str) -> bool:
        """Whether the source holds a column in less than double precision."""
        column = self.columns[name]
        if isinstance(column, pl.Series):
            return column.dtype.is_float() and column.dtype != pl.Float64
        return column.dtype.kind == "f" and column.itemsize < 8

    def is_worded(self, name: str) -> bool:
        """Whether the source holds a column as text or booleans. All parts of a table agree on this."""
        column = self.columns[name]
        kinds = (pl.String, pl.Boolean) if isinstance(column, pl.Series) else (np.dtype(bool),)
        return name in self.worded or column.dtype in kinds

    def slice(self, start: int, size: int) -> "Part":
        rows = slice(start, start + size)
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            rows=min(size, self.rows - start),
            first_row=self.first_row + start,
            matrix=None if self.matrix is None else self.matrix[rows],
            written={name: column[rows] for name, column in self.written.items()},
            unreadable={name: column[rows] for name, column in self.unreadable.items()},
            broken=None if self.broken is None else self.broken[rows],
        )

    def split(self, growth: int = 1) -> list["Part"]:
        """Cut into views of bounded size, for work that needs `growth` times their memory."""
        size = part_rows(len(self.columns) * growth)
        return (
            [self] if self.rows <= size else [self.slice(start, size) for start in range(0, self.rows, size)]
        )


@dataclass(frozen=True)
class Piece:
    """A part that is yet to be read, here or on another machine."""

    read: Callable[[], Part]
    size: float  # roughly its bytes as text, for progress and for what may be kept in memory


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
