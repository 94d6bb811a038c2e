"""Write files whole or not at all, and keep text from running as a spreadsheet formula."""

import io
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import polars as pl

from upstep.errors import DataError, WriteError
from upstep.forks import check_threads

MAX_SHEET_ROWS = 1_048_575
_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t", ".ssv": " ", ".dat": " "}
_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"


@contextmanager
def whole_file(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete."""
    try:
        with _staged(path) as file:
            yield file
    except OSError as error:
        if isinstance(error, BrokenPipeError | FileNotFoundError):  # a reader that has left, or an input
            raise
        raise WriteError(f"cannot write {path}: {error.strerror or error}. Nothing was changed.") from None


@contextmanager
def _staged(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a terminal cannot be replaced
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise DataError(f"cannot write {path}: the folder {Path(path).parent} does not exist.")
    staged = target.with_name(f".{secrets.token_hex(8)}.upstep")
    try:
        # On Linux the file has no name until it is complete, so even a killed run leaves nothing.
        file, unnamed = os.fdopen(os.open(target.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb"), True
    except (AttributeError, OSError):
        file, unnamed = staged.open("xb"), False
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed:
                # Naming a descriptor makes Python call linkat, which alone follows the /proc link.
                os.link(f"/proc/self/fd/{file.fileno()}", staged, src_dir_fd=file.fileno())
        if target.exists():
            shutil.copymode(target, staged)
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)


def write_text(path: str | PathLike[str], text: str) -> None:
    with whole_file(path) as file:
        file.write(text.encode())


def write_table(path: str | PathLike[str], frames: Iterable[pl.DataFrame]) -> None:
    """Write one or more frames with the same columns, in the format that the suffix names."""
    check_threads()
    suffix = Path(path).suffix.lower()
    if suffix not in (*_SEPARATORS, ".parquet", ".pq", ".xlsx"):
        raise DataError(f"cannot write a table to {path}. End its name in .csv, .tsv, .parquet or .xlsx.")
    with whole_file(path) as file:
        rest = iter(frames)
        first = next(rest)
        matching = chain([first], (frame.cast(first.schema) for frame in rest))
        if suffix in (".parquet", ".pq"):
            _write_parquet(file, first, matching)
        elif suffix == ".xlsx":
            _write_workbook(file, first, matching)
        else:
            for frame in matching:
                _as_text(frame).write_csv(file, include_header=frame is first, separator=_SEPARATORS[suffix])


def _guard(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(r"^\s*[=+\-@]|^[\t\r]") & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells).alias(cells.name) if risky.any() else cells


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any cell or header that a spreadsheet would run."""
    columns = []
    for column, name in zip(frame, _guard(pl.Series(frame.columns)), strict=True):
        if isinstance(column.dtype, pl.Enum):
            levels = pl.Series(column.dtype.categories, dtype=pl.String)
            column = column if _guard(levels) is levels else column.cast(pl.String)
        columns.append((_guard(column) if column.dtype == pl.String else column).alias(name))
    return pl.DataFrame(columns)


def _write_parquet(file: BinaryIO, first: pl.DataFrame, frames: Iterable[pl.DataFrame]) -> None:
    import pyarrow.parquet as pq

    repeated = [name for name, dtype in first.schema.items() if isinstance(dtype, pl.Enum)]
    schema = first.head(0).to_arrow().schema
    with pq.ParquetWriter(
        file, schema, use_dictionary=repeated, store_schema=False, write_statistics=False
    ) as writer:
        for frame in frames:
            writer.write_table(frame.to_arrow())


def _write_workbook(file: BinaryIO, first: pl.DataFrame, frames: Iterable[pl.DataFrame]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with TemporaryDirectory() as scratch:
        packed = io.BytesIO()
        book = Workbook(packed, {"constant_memory": True, "nan_inf_to_errors": True, "tmpdir": scratch})
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for kind in (int, Decimal):
            sheet.add_write_handler(kind, _write_exactly)
        sheet.freeze_panes(1, 0)
        for place, row in enumerate(chain([first.columns], *map(pl.DataFrame.iter_rows, _fitting(frames)))):
            sheet.write_row(place, 0, row)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
    file.write(packed.getvalue())


def _write_exactly(sheet: Any, row: int, column: int, number: int | Decimal, *style: Any) -> Any:
    """A spreadsheet keeps 15 digits, so a longer ID goes in as text."""
    if len(Decimal(number).as_tuple().digits) > 15:
        return sheet.write_string(row, column, str(number))
    return sheet.write_number(row, column, number)


def _fitting(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    rows = 0
    for frame in frames:
        if (rows := rows + frame.height) > MAX_SHEET_ROWS:
            raise DataError(f"a sheet holds {MAX_SHEET_ROWS:,} rows at most. Write CSV or Parquet instead.")
        yield frame
