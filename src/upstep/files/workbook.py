"""Read the sheet of an xlsx workbook that holds the table."""

import io
import zipfile
from collections.abc import Collection
from functools import partial
from xml.etree.ElementTree import ParseError

import fastexcel
import polars as pl

from upstep.errors import DataError
from upstep.files.blocks import Block, Cells, Table
from upstep.files.cells import UNSAVED_FORMULA
from upstep.files.columns import Columns, listing
from upstep.files.finding import MAX_UNPACKED_BYTES, Span
from upstep.files.layout import LEADING_ROWS, count_known, find_layout
from upstep.files.options import ReadOptions
from upstep.files.sheet_xml import find_marks

_STORED = r"^-?(?:0|[1-9]\d{0,14})(?:\.\d*[1-9])?$"  # as fastexcel writes a number, but no date or flag


def workbook_table(file: Span, wanted: Columns, options: ReadOptions) -> Table:
    """Read a whole sheet: a workbook holds about a million rows at most."""
    data = file.read()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise DataError("the workbook unpacks to over the limit of 2 GB. Save it as CSV or Parquet.")
            if "xl/workbook.xml" not in archive.namelist():
                raise DataError("this is an Office file, but no xlsx workbook. Save it as xlsx or CSV.")
            book = fastexcel.read_excel(data)
            text, stored, percent = _read_sheet(archive, book, _choose_sheet(book, wanted, options.sheet))
    except (zipfile.BadZipFile, fastexcel.FastExcelError, ParseError, KeyError) as error:
        raise DataError(f"the workbook is damaged ({str(error).splitlines()[0]}).") from None

    layout = find_layout(text.head(LEADING_ROWS).rows(), wanted, file.name)
    filled = text.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    rows = (filled & (pl.int_range(text.height, eager=True) >= layout.start)).arg_true()
    cells = Cells(len(rows), {})
    numeric = {place for name, place in layout.places.items() if wanted.may_be_number(name)}
    for place, (words, numbers) in enumerate(zip(text[rows], stored[rows], strict=True)):
        cells.stored[place] = numbers
        words = words.set(numbers.is_not_null() | (words == ""), None)
        if words.count() or place not in numeric:
            cells.text[place] = words
        if place in percent:
            cells.percent[place] = percent[place].gather(rows)
    block = Block(partial(_whole, cells), 8 * len(rows) * text.width)
    last_row = text.row(rows[-1]) if len(rows) else ()
    return Table(file.name, layout.places, block, [block], last_row)


def _whole(cells: Cells, places: Collection[int], plain: Collection[int]) -> Cells:
    return cells


def _load(
    book: fastexcel.ExcelReader, sheet: str, kind: fastexcel.DType, rows: int | None = None
) -> fastexcel.ExcelSheet:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind, n_rows=rows)


def _read_sheet(
    archive: zipfile.ZipFile, book: fastexcel.ExcelReader, name: str
) -> tuple[pl.DataFrame, pl.DataFrame, dict[int, pl.Series]]:
    """Return every cell as text, the stored numbers, and flags for those that are shown as percentages.

    A formula that failed or was never worked out becomes unreadable text, not a blank.
    """
    sheet = _load(book, name, "string")
    batch, failures = sheet.to_arrow_with_errors()
    text = pl.DataFrame(batch).fill_null("").get_columns()
    if not text:
        raise DataError(f"the sheet {name!r} is empty.")
    failed: dict[int, list[int]] = {}
    for failure in failures.errors if failures else ():
        failed.setdefault(failure.offset_position[1], []).append(failure.offset_position[0])
    for place, rows in failed.items():
        text[place].scatter(rows, "#ERROR!")
    # fastexcel's own text stops at nine decimals. It also reads the text 1.234 as a number.
    numbers = _load(book, name, "float").to_polars().get_columns()
    stored = [
        values.set(~words.str.contains(_STORED), None) for words, values in zip(text, numbers, strict=True)
    ]
    typed = (words.filter(values.is_null()) for words, values in zip(text, stored, strict=True))
    marks = find_marks(archive, name, any(words.str.contains(r"\d[.,]\d").any() for words in typed))
    height = max([len(text[0]), *(rows[-1] + 1 for rows in marks.unsaved.values())])
    percent = {}
    for place, column in enumerate(own.absolute_index for own in sheet.available_columns()):
        text[place] = text[place].extend_constant("", height - len(text[place]))
        stored[place] = stored[place].extend_constant(None, height - len(stored[place]))
        text[place].scatter(marks.unsaved.get(column, []), UNSAVED_FORMULA)
        stored[place].scatter(
            _within(marks.unsaved.get(column, []) + marks.text.get(column, []), height), None
        )
        if column in marks.percent:
            percent[place] = pl.repeat(False, height, eager=True).scatter(
                _within(marks.percent[column], height), True
            )
        for first, last in marks.merged.get(column, []):
            for cells in (text[place], stored[place], *([percent[place]] if place in percent else [])):
                cells.scatter(list(range(first + 1, min(last + 1, height))), cells[min(first, height - 1)])
    return pl.DataFrame(text), pl.DataFrame(stored), percent


def _within(rows: list[int], height: int) -> list[int]:
    return sorted(row for row in rows if row < height)


def _choose_sheet(book: fastexcel.ExcelReader, wanted: Columns, stated: str | None) -> str:
    if stated is not None and stated not in book.sheet_names:
        raise DataError(f"there is no sheet {stated!r}. The sheets are {listing(book.sheet_names)}.")
    if stated is not None or len(book.sheet_names) == 1:
        return stated or book.sheet_names[0]
    ranks = {}
    for name in book.sheet_names:
        sheet = _load(book, name, "string", LEADING_ROWS)
        rows = sheet.to_polars().fill_null("").rows()
        ranks[name] = (max(count_known(rows, wanted), default=0), len(rows) > 1, sheet.visible == "visible")
    top = max(ranks.values())
    # A sheet with most of the same columns holds more applicants, even if it spells one differently.
    best = [
        name
        for name, rank in ranks.items()
        if rank == top or (2 * rank[0] > top[0] > 2 and rank[1:] >= top[1:])
    ]
    if len(best) > 1:
        raise DataError(f"the sheets {listing(best)} could each be the table. Choose one with --sheet.")
    return best[0]
