"""Read a whole file into a frame, for those who want to look at it or split it themselves."""

from os import PathLike

import polars as pl

from upstep.files.cells import CODE, count_numbers, to_numbers
from upstep.files.columns import Columns
from upstep.files.part import Part
from upstep.people.partitions import open_table
from upstep.spec import Spec


def read_table(path: str | PathLike[str], spec: Spec | None = None) -> pl.DataFrame:
    """Read a file, a folder or a glob as every command does.

    With a spec, return its features and whichever of its other columns the table has. Without, return all
    columns. A column becomes numbers only if every cell is one, so that nothing is lost.
    """
    wanted = (
        Columns(everything=True)
        if spec is None
        else Columns.of(spec, (), [spec.id, spec.label, spec.weight, *spec.groups])
    )
    parts = list(open_table(path, wanted).map(lambda part: part))
    return pl.DataFrame(
        [whole_column(parts, name, wanted.everything or wanted.is_number(name)) for name in parts[0].columns]
    )


def whole_column(parts: list[Part], name: str, may_be_numbers: bool, mostly: bool = False) -> pl.Series:
    """Join one column of all parts. With `mostly`, it is numbers even if a few cells must become null."""
    columns = [part.series(name) for part in parts]
    if may_be_numbers and any(column.dtype == pl.String for column in columns):
        numbers, words = count_numbers(_thinned(columns))
        if numbers >= words if mostly else not words:
            parsed = [_parsed(part, name) for part in parts]
            if (mostly and numbers) or all(lossless for _, lossless in parsed):
                columns = [values for values, _ in parsed]
    frames = [column.to_frame(name) for column in columns]
    joined = pl.concat(frames, how="vertical_relaxed", rechunk=False).to_series()
    return joined.str.strip_chars() if joined.dtype == pl.String else joined


def _thinned(columns: list[pl.Series]) -> pl.Series:
    """Return some thousands of cells, evenly spaced, as text."""
    filled = [column.drop_nulls() for column in columns]
    stride = 1 + sum(map(len, filled)) // 5000
    return pl.concat([column.gather_every(stride).cast(pl.String) for column in filled])


def _parsed(part: Part, name: str) -> tuple[pl.Series, bool]:
    """Return a column as numbers, and whether that loses nothing."""
    column = part.series(name)
    if column.dtype != pl.String:
        return column, True
    values, unreadable = to_numbers(column, part.notation.decimal, name in part.notation.fractions)
    return values, not (unreadable.any() or column.str.contains(CODE).any())
