"""Split delimited text into cells. Arrow's parser does all the splitting."""

import re
from collections import defaultdict
from collections.abc import Collection

import polars as pl
import pyarrow as pa
from pyarrow import csv

from upstep.errors import DataError

_REST_OF_LINE = re.compile(r"[^\r\n]*")


def tidy(text: str, delimiter: str, width: int | None = None) -> str:
    """Take out what the parser would misread: padding before a quote, and a quote that is never closed."""
    mark = re.escape(delimiter)
    if delimiter == " ":
        line = pl.Series([text]).str.replace_all("\t", " ").str.replace_all(r"(?mR)^ +| +$", "")
        text = line.str.replace_all(r'("[^"\r\n]*")|( ) +', "$1$2").item()
    if '"' not in text:
        return text
    line = pl.Series([text])
    if line.str.contains(' "', literal=True).item():
        text = (line := line.str.replace_all(rf'(?mR)(^|{mark}) +"', '$1"')).item()
    bare, quoted = rf'[^"{mark}\r\n][^{mark}\r\n]*', r'"(?:[^"\r\n]|"")*'
    if line.str.contains(rf'(?mR)^(?:(?:{quoted}")?(?:{bare})?{mark})*{quoted}$').item():
        return _close_quotes(text, delimiter, width)
    return text


def _close_quotes(text: str, delimiter: str, width: int | None) -> str:
    """Keep a quoted cell that spans lines, and make a stray quote part of its own cell's text."""
    mark, kept, start, end = re.escape(delimiter), [], 0, 0
    quoted = re.compile(rf'(?<![^{mark}\r\n])"((?:[^"]|"")*+)("?)( *(?:[{mark}\r\n]|\Z))?')
    rest_of_cell = re.compile(rf"[^{mark}\r\n]*")
    while cell := quoted.search(text, end):
        end, lines = cell.end(2), re.split("[\r\n]", cell[1])
        if cell[2] and len(lines) == 1:
            continue
        if not cell[2] or cell[3] is None:
            end = rest_of_cell.match(text, cell.start()).end()  # type: ignore[union-attr]
            kept += [text[start : cell.start()], '"' + text[cell.start() : end].replace('"', '""') + '"']
            start = end
        elif width and width > 2:
            # Two stray quotes look like one long cell, but each line that they take in is a whole row.
            opening = max(text.rfind(own, max(cell.start() - 2**16, 0), cell.start()) for own in "\r\n") + 1
            whole = _REST_OF_LINE.match(text, end).end()  # type: ignore[union-attr]
            if all(line.count(delimiter) == width - 1 for line in text[opening:whole].splitlines() if line):
                raise DataError(
                    f"the quote before {lines[0][:40]!r} takes in further lines that look like rows. "
                    "Close it, or remove it."
                )
    return "".join([*kept, text[start:]])


def split(
    text: str, delimiter: str, width: int, plain: Collection[int] = ()
) -> tuple[pa.Table, dict[int, list[str]]]:
    """Return the rows of this width, and all other rows by their place among the rows.

    Cells are text or null. A `plain` column is numbers if all its cells are.
    """
    if ("x" in text or "X" in text) and pl.Series([text]).str.contains("0[xX][0-9a-fA-F]").item():
        plain = ()  # Arrow would take 0x1F for 31, but only among whole numbers
    odd: list[csv.InvalidRow] = []
    table = _parse(text, delimiter, width, odd, plain)
    by_width = defaultdict(list)
    for row in odd:
        by_width[row.actual_columns].append(row)
    others: dict[int, list[str]] = {}
    for count, rows in by_width.items():
        again = _parse("\n".join(row.text for row in rows), delimiter, count, [])
        others |= {row.number - 1: cells for row, cells in zip(rows, as_rows(again), strict=True)}
    return table, dict(sorted(others.items()))


def split_rows(text: str, delimiter: str) -> list[list[str]]:
    """Return the cells of a few rows, whatever their widths."""
    table, others = split(text, delimiter, 1)
    singles = iter(as_rows(table))
    return [others[place] if place in others else next(singles) for place in range(len(table) + len(others))]


def as_rows(table: pa.Table) -> list[list[str]]:
    columns = [column.to_pylist() for column in table.columns]
    return [["" if cell is None else str(cell) for cell in row] for row in zip(*columns, strict=True)]


def _parse(
    text: str, delimiter: str, width: int, odd: list[csv.InvalidRow], plain: Collection[int] = ()
) -> pa.Table:
    def set_aside(row: csv.InvalidRow) -> str:
        odd.append(row)
        return "skip"

    data, names = text.encode(), list(map(str, range(width)))
    if not data:
        return pa.Table.from_batches([], pa.schema(dict.fromkeys(names, pa.string())))
    return csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(
            check_utf8=False,
            column_types={name: pa.string() for name in names if int(name) not in plain},
            true_values=[],
            false_values=[],
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
