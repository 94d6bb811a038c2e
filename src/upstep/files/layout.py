"""Find where a table starts and ends among titles, extra headers and notes."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from upstep.errors import DataError, UpstepWarning
from upstep.files.cells import NO_NUMBER_WORDS, YES_NO
from upstep.files.columns import Columns, header_key, place_all
from upstep.spec import match_key

LEADING_ROWS = 200  # the layout is worked out from these
HEADER_ROWS = 50  # and the header must be among these

Row = Sequence[str]

_NUMBER = re.compile(r"(?:[^\w]|[A-Z]{1,3}\W){0,3}\d[\d.,'’\s]*(?:[eE][+-]?\d+)?(?:\W{0,3}|\s[A-Z]{3})")
_UNIT_WORDS = (
    "usd eur gbp chf jpy cny inr cad aud dollar euro pound percent pct year yr month mo week day hour hr "
    "count number num code text string id ratio score point unit category flag date thousand k"
)
_UNIT = re.compile(
    rf"[-–—=: ]+|[(\[].*[)\]]|(?:in )?(?:[%#$€£¥₹]|(?:{'|'.join(_UNIT_WORDS.split())})s?)"
    r"(?: ?(?:/|per ) ?\w+)?|yes/no|y/n",
    re.IGNORECASE,
)
FEWEST_NAMES = 6  # a different word above each of this many columns of numbers is a header, and no applicant


@dataclass(frozen=True)
class Layout:
    """Where the data begins, and where each wanted column stands."""

    start: int
    width: int
    places: dict[str, int]
    named: int  # a line may stop after this many cells; the header does
    header: tuple[str, ...] = ()


def count_known(rows: Sequence[Row], wanted: Columns) -> list[int]:
    """Count the wanted names in each row."""
    keys = {header_key(name) for name in wanted.names}
    known = {
        cell for cell in {cell for row in rows[:HEADER_ROWS] for cell in row} if header_key(cell) in keys
    }
    return [len(known.intersection(row)) for row in rows]


def find_layout(rows: Sequence[Row], wanted: Columns, source: str) -> Layout:
    """Work out the layout from a file's leading rows."""
    filled = [index for index, row in enumerate(rows) if _filled(row)]
    if not filled:
        raise DataError("the file is empty.")
    known = count_known(rows, wanted)
    # Where the names are given, a cell or two that happen to spell one make no header.
    if max(known) > (len(wanted.required) // 2 if wanted.order else 0):
        header: int | None = known.index(max(known))
    else:
        header = _guess_header(rows, filled)
        if header is not None and wanted.order and not wanted.everything:
            header = None
    if header is None:
        return _without_header(rows, filled, wanted, source)

    start = header + 1
    below = [index for index in filled if index > header]
    while below and _continues_header(rows, below, header, wanted):
        if known[below[0]] <= 1:
            _note(source, rows[below[0]], "part of the header")
        start = below.pop(0) + 1
    above = [index for index in filled if index < header][-1:]
    names = _column_names(rows[header], [rows[index] for index in above], rows[header + 1 : start], wanted)
    places = place_all(names, wanted)
    named = max(position for position, cell in enumerate(rows[header]) if cell.strip())
    return Layout(
        start, len(names), places, max(named, *places.values(), 0) + 1, tuple(map(str.strip, rows[header]))
    )


def _note(source: str, row: Row, kind: str) -> None:
    begins = ", ".join(_filled(row)[:4])[:60]
    warnings.warn(
        f"{source}: the line that begins {begins!r} was read as {kind}.", UpstepWarning, stacklevel=1
    )


def _is_title(row: Row, width: int) -> bool:
    return len(row) == 1 < width and _is_word(row[0])


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _is_word(cell: str) -> bool:
    word = cell.strip().lower()
    return word not in NO_NUMBER_WORDS and word not in YES_NO and not is_number(cell)


def _guess_header(rows: Sequence[Row], filled: list[int]) -> int | None:
    """Pick the fullest row of words above the first row of numbers."""
    usual = Counter(len(_filled(rows[index])) for index in filled[len(filled) // 2 :]).most_common(1)[0][0]
    candidates: list[int] = []
    for index in filled:
        cells = _filled(rows[index])
        if 2 * len(cells) <= usual or (len(cells) < usual and len(cells) <= 2):
            continue
        if any(map(is_number, cells)) or len(candidates) == 3:
            break
        candidates.append(index)
    return max(candidates, key=lambda index: len(set(_filled(rows[index]))), default=None)


def _continues_header(rows: Sequence[Row], below: list[int], header: int, wanted: Columns) -> bool:
    """Whether the next row proves to hold units or further names. Any doubt makes it a row of the table."""
    row, later = rows[below[0]], [rows[index] for index in below[1:]]
    if any(map(is_number, row)) or not later or len(row) == 1:
        return False
    if all(_UNIT.fullmatch(cell) for cell in _filled(row)):
        return len(_filled(row)) > 1 or not row[0].strip()
    named = (_column_names(rows[header], [], own, wanted) for own in ([], [row]))
    before, after = (count_known([names], wanted)[0] for names in named)
    if after > before or count_known([row], wanted)[0] > 1:
        return True
    over_numbers = [
        cell
        for position, cell in enumerate(row)
        if 2 * sum(position < len(other) and is_number(other[position]) for other in later) > len(later)
    ]
    distinct = len(set(map(match_key, over_numbers)))
    return all(map(_is_word, over_numbers)) and distinct == len(over_numbers) >= FEWEST_NAMES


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


def _without_header(rows: Sequence[Row], filled: list[int], wanted: Columns, source: str) -> Layout:
    width = Counter(len(rows[index]) for index in filled).most_common(1)[0][0]
    start = next((index for index in filled if not _is_title(rows[index], width)), filled[0])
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
    for index in filled[: filled.index(start)]:
        _note(source, rows[index], "a title")
    return Layout(start, width, place_all(names, wanted), width)
