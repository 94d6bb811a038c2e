"""Read CSV and its relatives, a run of whole lines at a time."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
from bs4.dammit import EncodingDetector, UnicodeDammit

from upstep.errors import DataError
from upstep.files.blocks import Block, Cells, Table
from upstep.files.columns import Columns
from upstep.files.finding import Span
from upstep.files.layout import HEADER_ROWS, LEADING_ROWS, Layout, count_known, find_layout, is_number
from upstep.files.lines import as_rows, split, split_rows, tidy
from upstep.files.options import ReadOptions

PIECE_BYTES = 2**23  # also the longest line
HEAD_BYTES = 2**19
MAX_COLUMNS = 20_000
_DELIMITERS = "\t;|, "  # among equals the first wins, since commas and spaces also occur inside cells


def delimited_table(file: Span, wanted: Columns, options: ReadOptions) -> Table:
    """Work out how a file is laid out, and cut it into blocks that can be read independently."""
    start = file[:HEAD_BYTES].read()
    encoding = EncodingDetector.strip_byte_order_mark(start)[1] or "utf-8"
    head = file if file.size <= HEAD_BYTES else file[: _last_line_end(start, encoding)]
    text = _decode(head.read(), encoding)
    _check_is_text(text)
    delimiter = _stated_delimiter(options) or max(
        _DELIMITERS, key=partial(_fitness, _first_lines(text, HEADER_ROWS), wanted)
    )
    rows = split_rows(tidy(_first_lines(text, LEADING_ROWS), delimiter), delimiter)
    if max(map(len, rows), default=0) > MAX_COLUMNS:
        raise DataError(f"the table has more than the limit of {MAX_COLUMNS:,} columns.")
    layout = find_layout(rows, wanted, file.name)
    widths = Counter(len(row) for row in rows[layout.start :] if len(row) >= layout.named)
    leading_lines = sum(1 + len(re.findall("\r\n?|\n", " ".join(row))) for row in rows[: layout.start])
    lines = _Lines(
        encoding, delimiter, layout, leading_lines, widths.most_common(1)[0][0] if widths else layout.width
    )

    def block(span: Span) -> Block:
        return Block(partial(lines.read, span, span.start == file.start, span.end == file.end), span.size)

    spans, marks = zip(*_cut(file, encoding, delimiter), strict=True)
    tail = _decode(spans[-1][-HEAD_BYTES // 8 :].read(), encoding).rstrip(f"\r\n {delimiter}")
    last_row = split_rows(tidy(re.split("[\r\n]", tail)[-1], delimiter), delimiter)
    return Table(
        file.name,
        layout.places,
        block(head),
        list(map(block, spans)),
        last_row[0][: layout.width] if last_row else (),
        delimiter,
        plain=_is_plain(text, set().union(*marks), delimiter),
    )


@dataclass(frozen=True)
class _Lines:
    encoding: str
    delimiter: str
    layout: Layout
    leading_lines: int  # those above the first row
    usual_width: int  # which differs from the header's where rows end in a delimiter

    def read(
        self, span: Span, first: bool, last: bool, places: Collection[int], plain: Collection[int]
    ) -> Cells:
        text = _decode(span.read(), self.encoding)
        text = text[len(_first_lines(text, self.leading_lines)) :] if first else text
        text = tidy(text, self.delimiter, self.layout.width)
        if last and self.layout.width == 1:
            text = text.rstrip("\r\n")
        table, broken, notes = self._even(*split(text, self.delimiter, self.usual_width, plain))
        if "blank" in notes and not re.search(
            rf"(?m)^ *{re.escape(self.delimiter)}[\s{self.delimiter}]*$", text
        ):
            del notes["blank"]  # those were empty lines
        cells = Cells(len(table), {}, broken=broken, notes=tuple(notes.values()))
        for place in places:
            column = pl.Series(table.column(place) if place < table.num_columns else pa.nulls(len(table)))
            if column.dtype.is_numeric():
                cells.stored[place] = column
            else:
                cells.text[place] = column.cast(pl.String)
        return cells

    def _even(
        self, table: pa.Table, odd: dict[int, list[str]]
    ) -> tuple[pa.Table, pl.Series | None, dict[str, str]]:
        """Return the rows in order and at one width, why any has no cells, and notes on lines left out."""
        layout, count = self.layout, len(table) + len(odd)
        places = np.delete(np.arange(count), list(odd))  # of the table's rows, among all
        leading = pl.Series(table.column(0))
        suspect = (
            leading.is_null()
            if leading.dtype != pl.String
            else _stripped(leading).is_in(["", *layout.header])
        )
        for column in table.columns[layout.width :]:
            suspect |= _stripped(pl.Series(column)) != ""
        if len(suspects := suspect.arg_true().to_numpy()):
            odd = dict(zip(places[suspects].tolist(), as_rows(table.take(suspects)), strict=True)) | odd
        if not odd:
            return table, None, {}

        sources = np.full(count, -1)  # each line's row in the table, with the mended rows at its end
        sources[places] = np.arange(len(table))
        mended: list[list[str | None]] = []
        problems, notes = {}, dict[str, str]()
        for place, row in sorted(odd.items()):
            if kind := self._kind_of_line(row):
                sources[place] = -1
                notes.setdefault(kind, _NOTES[kind].format(row[0][:40]))
                continue
            if not self._is_aligned(row):
                width = layout.width if len(row) != layout.width else self.usual_width
                hint = f"; a cell that holds {self.delimiter!r} needs quotes" * (len(row) > width)
                problems[place] = f"the line has {len(row)} cells, but there are {width} columns{hint}"
                row = row[:1]  # the only cell that cannot have slipped, and often the ID
            sources[place] = len(table) + len(mended)
            mended.append([cell or None for cell in row] + [None] * table.num_columns)
        kept = np.flatnonzero(sources >= 0)
        columns = [pl.Series([row[j] for row in mended], dtype=pl.String) for j in range(table.num_columns)]
        if mended:
            extra = pl.DataFrame(columns, table.column_names).to_arrow()
            table = pa.concat_tables([table.cast(extra.schema), extra])
        broken = None
        if problems:
            broken = pl.Series(dtype=pl.String).clear(len(kept))
            broken.scatter(np.searchsorted(kept, list(problems)), list(problems.values()))
        return table.take(sources[kept]), broken, notes

    def _is_aligned(self, row: list[str]) -> bool:
        """Whether each cell is under its name. A spare blank at the end may be what a slipped cell left."""
        layout = self.layout
        if len(row) < layout.named or "".join(row[layout.width :]).strip():
            return False
        return len(row) in (self.usual_width, layout.width) and (
            len(row) >= self.usual_width or bool(row[-1].strip())
        )

    def _kind_of_line(self, row: list[str]) -> str | None:
        """Say what a line is, if it proves to be no row."""
        cells, header = [cell.strip() for cell in row], list(self.layout.header)
        if not any(cells):
            return "blank" if self.layout.width > 1 else None  # in a single column it is a missing value
        if len(header) > 1 and cells[: len(header)] == header:
            return "header"
        if len(header) > 2 and 2 * len(set(cells).intersection(header) - {""}) > len(header):
            raise DataError(
                f"the line that begins {row[0][:40]!r} is another header, with other columns or in another "
                "order. Give each table a file of its own."
            )
        is_short = 2 * len(row) <= self.layout.width and not any(map(is_number, row[1:]))
        return "comment" if is_short and re.match(r"#(?!\d)", cells[0]) else None


_NOTES = {
    "blank": "lines with no value in any cell were left out.",
    "header": "lines that repeat the header were left out.",
    "comment": "comments such as {!r} were left out.",
}


def _stripped(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().fill_null("")


def _decode(data: bytes, encoding: str) -> str:
    return UnicodeDammit(data, user_encodings=[encoding, "windows-1252"]).unicode_markup or ""


def _check_is_text(text: str) -> None:
    start = re.sub(r"\A(?:\s+|%.*)+", "", text[:20_000]).lower()
    if len(re.findall("[\0-\x08]", text[:200])) > 2:
        raise DataError("this is not a text file, or any other format that upstep reads. Save it as CSV.")
    for name, opening in (
        ("ARFF", r"@relation\b"),
        ("JSON", r'(?:\[\s*)?\{\s*"|\[\s*\['),
        ("XML or HTML", r"<[?!]|<html|<table"),
    ):
        if re.match(opening, start):
            raise DataError(f"this is {name}, which upstep does not read. Save it as CSV, Parquet or xlsx.")


def _stated_delimiter(options: ReadOptions) -> str | None:
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(options.delimiter or "", options.delimiter)
    if delimiter and not (len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n'):
        raise DataError(f'--delimiter must be one character, "tab" or "space", not {delimiter!r}.')
    return delimiter


def _first_lines(text: str, count: int) -> str:
    return re.match(rf"(?:[^\r\n]*+(?:\r\n?|\n)?){{,{count}}}", text)[0]  # type: ignore[index]


def _fitness(text: str, wanted: Columns, delimiter: str) -> tuple[int, float]:
    """Rank a delimiter by the wanted names that it uncovers, then by how evenly it splits the lines."""
    if delimiter not in text:
        return 0, 0.01 * (delimiter == ",")
    rows = [row for row in split_rows(tidy(text, delimiter), delimiter) if any(row)] or [[]]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    known = max(count_known([row for row in rows if len(row) > 1], wanted), default=0)
    evenness = count / len(rows) if width > 1 else 0
    return known * (width > 1 or delimiter != " "), min(evenness, 0.9)


def _cut(file: Span, encoding: str, delimiter: str) -> Iterator[tuple[Span, set[str]]]:
    """Yield runs of whole lines, each with the marks that may stand inside its numbers."""
    while True:
        data = file[:PIECE_BYTES].read()
        size = file.size if file.size <= PIECE_BYTES else _last_line_end(data, encoding)
        marks = {mark for mark in ".,%" if mark.encode() in data}
        if encoding != "utf-8" or (b"\xef" in data and re.search("％|，".encode(), data)):
            marks.add("%")
        if delimiter == "," and not (b'"' in data and _quotes_a_comma(data)):
            marks.discard(",")
        yield file[:size], marks
        if not (file := file[size:]).size:
            return


def _quotes_a_comma(data: bytes) -> bool:
    return pl.Series([data.decode("latin-1")]).str.contains(r'"[^",\n]*[0-9],[0-9]').item()


def _is_plain(head: str, marks: set[str], delimiter: str) -> bool:
    """Whether a file that starts so, and has only these marks in its numbers, writes them as programs do."""
    text = pl.Series([head])
    if marks != {"."} or text.str.contains(r"\d\.\d{3}\.\d{3}").item():
        return not marks
    return delimiter == "," or text.str.count_matches(r"\d\.(?:\d\d?|\d{4,})(?:[^\d.]|$)").item() > 100


def _last_line_end(data: bytes, encoding: str) -> int:
    """Return the position after the last line end that is outside quotes."""
    feed, carriage, quote = (mark.encode(encoding) for mark in '\n\r"')
    mark = feed if feed in data else carriage
    ends: list[int] = []
    end = len(data)
    quotes = data.count(quote) if quote in data else 0
    while len(ends) < 1000 and (found := data.rfind(mark, 0, end)) >= 0:
        quotes -= data.count(quote, found, end)
        end = found
        if found % len(mark) == 0:
            if quotes % 2 == 0:
                return found + len(mark)
            ends.append(found + len(mark))
    if not ends:
        raise DataError(
            f"a line is longer than the limit of {len(data) >> 20 or 1} MB, or this is no text file."
        )
    return ends[0]  # the odd quote is an inch mark or the like
