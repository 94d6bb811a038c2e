"""Read a whole file into a frame, for those who want to look at it or split it themselves."""

from os import PathLike

import polars as pl

from upstep.errors import DataError
from upstep.files.cells import CODE, count_numbers
from upstep.files.columns import Columns
from upstep.files.part import Part
from upstep.people.partitions import open_table
from upstep.spec import Spec


def read_table(path: str | PathLike[str], spec: Spec | None = None) -> pl.DataFrame:
    """Read a file, a folder or a glob as every command does.

    With a spec, return its features and whichever of its other columns the table has. Without, return all
    columns. A column becomes numbers only if every cell is one. Where a few are not, it is text in which
    the numbers are plain, so that the frame gets the file's decisions.
    """
    wanted = (
        Columns(everything=True)
        if spec is None
        else Columns.of(spec, (), [spec.id, spec.label, spec.weight, *spec.groups])
    )
    parts = list(open_table(path, wanted).each())
    for part in parts:
        if part.broken is not None:
            row = int(part.broken.is_not_null().arg_true()[0])
            raise DataError(f"{part.source}: row {part.first_row + row}: {part.broken[row]}.")
    return pl.DataFrame([_lossless(parts, name, wanted).alias(name) for name in parts[0].columns])


def holds_numbers(parts: list[Part], name: str) -> bool:
    """Whether most of a column's cells are numbers, judged on some thousands that are evenly spaced."""
    if all(part.text(name).dtype != pl.String for part in parts):
        return True
    cells = [part.text(name).drop_nulls() for part in parts]
    stride = 1 + sum(map(len, cells)) // 5000
    numbers, words = count_numbers(pl.concat([own.gather_every(stride).cast(pl.String) for own in cells]))
    return numbers >= words


def whole_text(parts: list[Part], name: str) -> pl.Series:
    """Join one column of all parts, as it was written."""
    joined = _joined([part.text(name) for part in parts])
    return joined.str.strip_chars() if joined.dtype == pl.String else joined


def _lossless(parts: list[Part], name: str, wanted: Columns) -> pl.Series:
    if not (wanted.may_be_number(name) and (not wanted.may_be_text(name) or holds_numbers(parts, name))):
        return whole_text(parts, name)
    texts = [cells for part in parts if (cells := part.text(name)).dtype == pl.String]
    if wanted.may_be_text(name) and any(cells.str.contains(CODE).any() for cells in texts):
        return whole_text(parts, name)
    return _joined([_plain(part, name) if texts else part.series(name) for part in parts])


def _plain(part: Part, name: str) -> pl.Series:
    values, unreadable = part.numbers(name)
    numbers = pl.Series(values, nan_to_null=True)
    if unreadable is None:
        return numbers
    # Quotes keep the 3.5 that strayed among decimal commas from passing for a number.
    cells = part.text(name).str.strip_chars()
    cells = cells.zip_with(cells.cast(pl.Float64, strict=False).is_null(), '"' + cells + '"')
    return cells.zip_with(pl.Series(unreadable), numbers.cast(pl.String))


def _joined(columns: list[pl.Series]) -> pl.Series:
    frames = [column.to_frame("") for column in columns]
    return pl.concat(frames, how="vertical_relaxed", rechunk=False).to_series()
