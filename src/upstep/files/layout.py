"""Find where a table starts and ends among titles, extra headers and notes."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from upstep.errors import DataError, UpstepWarning
from upstep.files.cells import NO_NUMBER_WORDS, YES_NO
from upstep.files.columns import Columns, header_key, locate
from upstep.spec import match_key

LEADING_ROWS = 200  # the layout is worked out from these
HEADER_ROWS = 50  # and the header must be among these

Row = Sequence[str]

_NUMBER = re.compile(r"(?:[^\w]|[A-Z]{1,3}\W){0,3}\d[\d.,'’\s]*(?:[eE][+-]?\d+)?(?:\W{0,3}|\s[A-Z]{3})")
_TOTAL = r"(?i)^\s*(?:grand )?(?:totals?|sum|summe|gesamt):?\s*$"


@dataclass(frozen=True)
class Layout:
    """Where the data begins, and where each wanted column stands."""

    start: int
    width: int
    places: dict[str, int]
    named: int  # a line may stop after this many cells; the header does


def count_known(rows: Sequence[Row], wanted: Columns) -> list[int]:
    """Count the wanted names in each row."""
    keys = {header_key(name) for name in wanted.names}
    known = {
        cell for cell in {cell for row in rows[:HEADER_ROWS] for cell in row} if header_key(cell) in keys
    }
    return [len(known.intersection(row)) for row in rows]


def find_layout(rows: Sequence[Row], wanted: Columns) -> Layout:
    """Work out the layout from a file's leading rows."""
    filled = [index for index, row in enumerate(rows) if _filled(row)]
    if not filled:
        raise DataError("the file is empty.")
    known = count_known(rows, wanted)
    if max(known):
        header: int | None = known.index(max(known))
    else:
        header = _guess_header(rows, filled)
        if header is not None and wanted.order and not wanted.everything:
            header = None
    if header is None:
        return _without_header(rows, filled, wanted)

    start = header + 1
    below = [index for index in filled if index > header]
    while below and (known[below[0]] > 1 or _continues_header(rows, below, header, wanted)):
        start = below.pop(0) + 1
    above = [index for index in filled if index < header][-1:]
    names = _column_names(rows[header], [rows[index] for index in above], rows[header + 1 : start], wanted)
    places = _places(names, wanted)
    named = max(position for position, cell in enumerate(rows[header]) if cell.strip())
    return Layout(start, len(names), places, max(named, *places.values(), 0) + 1)


def drop_total(frame: pl.DataFrame, last: Row) -> pl.DataFrame:
    """Leave out a closing row of totals, and say so."""
    filled = _filled(last)
    if len(filled) > 1 and re.match(_TOTAL, filled[0]) and not any(map(_is_word, filled[1:])):
        warnings.warn(
            f"The last row begins with {filled[0]!r}, so it was left out.", UpstepWarning, stacklevel=1
        )
        return frame.head(-1)
    return frame


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _is_word(cell: str) -> bool:
    word = cell.strip().lower()
    return word not in NO_NUMBER_WORDS and word not in YES_NO and not _is_number(cell)


def _guess_header(rows: Sequence[Row], filled: list[int]) -> int | None:
    """Pick the fullest row of words above the first row of numbers."""
    usual = Counter(len(_filled(rows[index])) for index in filled[len(filled) // 2 :]).most_common(1)[0][0]
    candidates: list[int] = []
    for index in filled:
        cells = _filled(rows[index])
        if 2 * len(cells) <= usual or (len(cells) < usual and len(cells) <= 2):
            continue
        if any(map(_is_number, cells)) or len(candidates) == 3:
            break
        candidates.append(index)
    return max(candidates, key=lambda index: len(set(_filled(rows[index]))), default=None)


def _continues_header(rows: Sequence[Row], below: list[int], header: int, wanted: Columns) -> bool:
    """Whether the next row holds units or further names: words where the rows under it hold numbers."""
    row, later = rows[below[0]], [rows[index] for index in below[1:]]
    if all(re.fullmatch(r"[-–—=: ]+", cell) for cell in _filled(row)):
        return True
    if any(map(_is_number, row)) or not later or len(_filled(row)) == 1 == len(row):
        return False
    over_numbers = 0
    for position, cell in enumerate(row):
        column = [other[position] for other in later if position < len(other) and other[position].strip()]
        if not _is_word(cell):
            continue
        if match_key(cell) in map(match_key, column):
            return False
        over_numbers += 2 * sum(map(_is_number, column)) > len(column)
    if over_numbers and not count_known([row], wanted)[0]:
        shown = ", ".join(_filled(row)[:4])
        warnings.warn(
            f"The row that begins {shown!r} was read as part of the header.", UpstepWarning, stacklevel=1
        )
    return over_numbers > 0


def _column_names(header: Row, above: Sequence[Row], below: Sequence[Row], wanted: Columns) -> list[str]:
    """Name each column from the header, or from the rows beside it where those hold a wanted name."""
    lacking = {header_key(name) for name in wanted.names} - {header_key(cell) for cell in header}
    names = []
    for position, cell in enumerate(header):
        over, under = (
            [row[position].strip() for row in rows if position < len(row)] for rows in (above, below)
        )
        name = cell.strip()
        others = [*over, *under, " ".join([*over, name]), " ".join([name, *under])]
        if name not in wanted.names:
            name = next((other for other in others if header_key(other) in lacking), name)
        names.append(name or f"column_{position + 1}")
    return names


def _without_header(rows: Sequence[Row], filled: list[int], wanted: Columns) -> Layout:
    width = Counter(len(rows[index]) for index in filled).most_common(1)[0][0]
    is_title = (len(cells := _filled(rows[index])) == 1 < width and _is_word(cells[0]) for index in filled)
    start = next((index for index, title in zip(filled, is_title, strict=True) if not title), filled[0])
    names = list(wanted.order) or [f"column_{position + 1}" for position in range(width)]
    if not wanted.order and not wanted.everything and not set(names) >= set(wanted.required):
        raise DataError(
            "the file has no header. Name its columns in order with --columns A,B,C or the spec's `columns`."
        )
    if len(names) == width + 1 and wanted.label in names:
        names.remove(wanted.label)  # new applicants have no outcome yet
    if len(names) < width and not any(_filled(row[len(names) :]) for row in rows):
        names += [""] * (width - len(names))
    if len(names) != width:
        raise DataError(f"the file has no header and {width} columns, but {len(names)} names are given.")
    return Layout(start, width, _places(names, wanted), width)


def _places(names: list[str], wanted: Columns) -> dict[str, int]:
    places = locate(names, wanted)
    if wanted.everything:
        others = tuple(name for position, name in enumerate(names) if position not in places.values())
        places = locate(names, Columns((*places, *dict.fromkeys(others))))
    return dict(sorted(places.items(), key=lambda item: item[1]))
