"""Read the sheet of an xlsx workbook that holds the table."""

import zipfile
from contextlib import closing
from itertools import islice
from pathlib import Path

import fastexcel
import openpyxl
import polars as pl

from upstep.errors import DataError
from upstep.files.cells import count_numbers, largest_size, settle_notation
from upstep.files.columns import Columns, listing
from upstep.files.layout import LEADING_ROWS, count_known, drop_total, find_layout
from upstep.files.options import ReadOptions
from upstep.files.part import Part

MAX_UNPACKED_BYTES = 2**31


def read_workbook(path: Path, wanted: Columns, options: ReadOptions) -> Part:
    """Read a whole sheet: a workbook holds about a million rows at most."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise DataError("the workbook unpacks to over the limit of 2 GB. Save it as CSV or Parquet.")
        book = fastexcel.read_excel(path.read_bytes())
        sheet = _choose_sheet(book, wanted, options.sheet)
        text, numbers = _read_cells(book, sheet)
    except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        raise DataError(f"the workbook is damaged ({str(error).splitlines()[0]}).") from None

    layout = find_layout(text.head(LEADING_ROWS).rows(), wanted)
    filled = text.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()[layout.start :]
    text, numbers = text[layout.start :].filter(filled), numbers[layout.start :].filter(filled)
    if text.height:
        text = drop_total(text, text.row(-1))
        numbers = numbers.head(text.height)

    percentages = _percent_columns(path, sheet, layout.start)
    columns, written = {}, {}
    for name, position in layout.places.items():
        words, values = text.to_series(position), numbers.to_series(position)
        exact = values.cast(pl.String).str.strip_suffix(".0")  # fastexcel's own text stops at nine decimals
        stored = values.is_not_null() & words.str.contains(r"^-?(?:0|[1-9]\d{0,14})(?:\.\d*[1-9])?$")
        columns[name] = exact.zip_with(stored, words)
        if not (wanted.is_number(name) or wanted.everything):
            continue
        if (stored | (words == "")).all():
            scale_up = (largest_size(wanted.features.get(name)) or 0) > 10
            as_number = options.percent == "number" if options.percent else scale_up
            columns[name] = (
                (values * 100).round_sig_figs(15) if position in percentages and as_number else values
            )
        elif (counts := count_numbers(words))[0] >= counts[1]:
            written[name] = columns[name]
    return Part(dict(columns), text.height, settle_notation(written, wanted.features, options), str(path))


def _load(
    book: fastexcel.ExcelReader, sheet: str, kind: fastexcel.DType, rows: int | None = None
) -> fastexcel.ExcelSheet:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind, n_rows=rows)


def _read_cells(book: fastexcel.ExcelReader, sheet: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return every cell as text and as a number. A failed formula becomes unreadable text, not a blank."""
    batch, failures = _load(book, sheet, "string").to_arrow_with_errors()
    columns = pl.DataFrame(batch).fill_null("").get_columns()
    failed: dict[int, list[int]] = {}
    for failure in failures.errors if failures else ():
        if "Error(NA)" not in failure.detail:
            failed.setdefault(failure.offset_position[1], []).append(failure.offset_position[0])
    for position, rows in failed.items():
        columns[position].scatter(rows, "#ERROR!")
    if not columns:
        raise DataError(f"the sheet {sheet!r} is empty.")
    return pl.DataFrame(columns), _load(book, sheet, "float").to_polars()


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
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise DataError(f"the sheets {listing(best)} could each be the table. Choose one with --sheet.")
    return best[0]


def _percent_columns(path: Path, sheet: str, start: int) -> set[int]:
    """Find the columns that show 0.35 as 35%, counted from the first column in use, as fastexcel counts."""
    with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True)) as book:
        rows = islice(book[sheet].iter_rows(), start + 20)
        cells = [cell for row in rows for cell in row if cell.value is not None]
        first = min((cell.column for cell in cells), default=1)
        return {cell.column - first for cell in cells if cell.row > start and "%" in cell.number_format}
