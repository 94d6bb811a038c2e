"""Read dates as people save them. A date is its day as a number, such as 20240131."""

import re
from calendar import monthrange
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime, timedelta

import polars as pl

from upstep.errors import DataError
from upstep.files.cells import NO_NUMBER_WORDS, to_words

NO_DATE = 0
YEARS = range(1900, 2200)

# Formats of cells whose parts are joined by hyphens. These mean the same everywhere.
_NUMBERED = ("%Y-%m-%d", "%Y-%m", "%m-%Y", "%Y")
_NAMED = ("%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y", "%b-%Y", "%Y-%b", "%b-%y")
ORDERS = {"dmy": ("%d-%m-%Y", "%d-%m-%y"), "mdy": ("%m-%d-%Y", "%m-%d-%y"), "ymd": ("%y-%m-%d",)}


def without_times(cells: pl.Series) -> pl.Series:
    """Return cells of any type as text with no time of day, so that few are distinct. A blank is empty."""
    text = to_words(cells.cast(pl.String)).fill_null("")
    text = text.str.replace(r"^(\d{4,8})\.(?:0|\d{5,})$|^(\d{5})\.\d+$", "$1$2")  # stored as a float
    text = text.str.replace(r"(?:[t ]\s*\d\d?:\d\d|:\d\d:\d\d).*$", "")
    return text.set(text.is_in([*NO_NUMBER_WORDS, "nat"]), "")


def read_dates(cells: Collection[str], order: str | None = None) -> dict[str, int]:
    """Read a column's distinct cells, all with day, month and year in one order. A period is its last day."""
    if order not in (None, *ORDERS):
        raise DataError(f"the date order must be one of {', '.join(ORDERS)}, not {order!r}.")
    days, unsettled = {"": NO_DATE}, []
    readings: dict[str, dict[str, int]] = {own: {} for own in ([order] if order else ORDERS)}
    for cell in filter(None, cells):
        if day := _read(cell, _NUMBERED + _NAMED):
            days[cell] = day
            continue
        unsettled.append(cell)
        readings = {
            own: read for own, read in readings.items() if read.setdefault(cell, _read(cell, ORDERS[own]))
        }
        if not readings and any(_read(cell, formats) for formats in ORDERS.values()):
            raise DataError(
                f"{cell!r} has its day, month and year in another order than {order or unsettled[0]!r}."
            )
        if not readings:
            raise DataError(f"{cell!r} is not a date. Write dates as 2024-01-31, or leave the cell blank.")
    (first, read), *others = readings.items()
    for second, other in others:
        for cell in (cell for cell in unsettled if read[cell] != other[cell]):
            raise DataError(
                f"{cell!r} may be {show_date(read[cell])} or {show_date(other[cell])}. "
                f"Say which with --date-order {first} or --date-order {second}."
            )
    return days | read


def show_date(day: int) -> str:
    return f"{day // 10_000}-{day // 100 % 100:02}-{day % 100:02}"


def _read(cell: str, formats: tuple[str, ...]) -> int:
    text = _hyphenated(cell)
    for own in formats:
        with suppress(ValueError):
            found = datetime.strptime(text, own)
            month = found.month if "%m" in own or "%b" in own else 12
            day = found.day if "%d" in own else monthrange(found.year, month)[1]
            return 10_000 * found.year + 100 * month + day if found.year in YEARS else NO_DATE
    return NO_DATE


def _hyphenated(cell: str) -> str:
    if re.fullmatch(r"[345]\d{4}", cell):  # a spreadsheet's count of days, from 1982 to 2064
        return str(date(1899, 12, 30) + timedelta(int(cell)))
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)?", cell):
        return "-".join(filter(None, compact.groups()))
    if quarter := re.fullmatch(r"(?=.*?(\d{4}))(?:\d{4}\W?)?q([1-4])(?:\W?\d{4})?", cell):
        return f"{quarter[1]}-{3 * int(quarter[2])}"
    return "-".join(part if part.isdigit() else part[:3] for part in re.findall(r"\d+|[^\W\d_]+", cell))
