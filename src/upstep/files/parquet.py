"""Read Parquet, a run of rows at a time."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl

from upstep.errors import DataError
from upstep.files.blocks import Block, Cells, Table
from upstep.files.cells import numbers_or_text
from upstep.files.columns import Columns, place_all
from upstep.files.finding import Span
from upstep.files.part import part_rows

HEAD_ROWS = 5000


def parquet_table(file: Span, wanted: Columns) -> Table:
    with _undamaged():
        schema, rows = _scan(file).collect_schema(), _scan(file).select(pl.len()).collect().item()
    places = place_all(schema.names(), wanted)
    dtypes, size = schema.dtypes(), part_rows(len(places))
    kinds = (dtypes[place] for name, place in places.items() if wanted.may_be_number(name))
    plain = all(kind.is_numeric() or kind == pl.Boolean for kind in kinds)
    blocks = [
        Block(partial(_read, file, start, size), 8 * len(places) * min(size, rows - start))
        for start in range(0, max(rows, 1), size)
    ]
    head = Block(partial(_read, file, 0, HEAD_ROWS), 0)
    # Text in Parquet was written by a program, so 8.250 is as plain there as between commas.
    return Table(file.name, places, head, blocks, delimiter=",", types=dict(enumerate(dtypes)), plain=plain)


def _read(file: Span, start: int, size: int, places: Collection[int], plain: Collection[int]) -> Cells:
    with _undamaged():
        frame = _scan(file).select(pl.nth(list(places))).slice(start, size).collect()
    cells = Cells(frame.height, {})
    for place, column in zip(places, map(numbers_or_text, frame), strict=True):
        (cells.text if column.dtype == pl.String else cells.stored)[place] = column
    return cells


def _scan(file: Span) -> pl.LazyFrame:
    return pl.scan_parquet(file.home if isinstance(file.home, Path) else file.read(), glob=False)


@contextmanager
def _undamaged() -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise DataError(f"the Parquet file is damaged ({str(error).splitlines()[0]}).") from None
