"""Read CSV and its relatives, a run of whole lines at a time."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import polars as pl
from bs4 import UnicodeDammit

from upstep.errors import DataError, UpstepWarning
from upstep.files.cells import CODE, Notation, count_numbers, settle_notation
from upstep.files.columns import Columns
from upstep.files.layout import HEADER_ROWS, LEADING_ROWS, Layout, count_known, drop_total, find_layout
from upstep.files.options import ReadOptions
from upstep.files.part import Part, Piece, naming

PIECE_BYTES = 2**23  # also the longest line
HEAD_BYTES = 2**19
MAX_COLUMNS = 20_000
_DELIMITERS = "\t;|, "  # among equals the first wins, since commas and spaces also occur inside cells


def delimited_pieces(path: Path, wanted: Columns, options: ReadOptions) -> Iterator[Piece]:
    """Work out how the file is written, then cut it into pieces that can be read independently."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        if size > HEAD_BYTES:
            end = max(head.rfind(b"\n"), head.rfind(b"\r"), 2)
            head = head[: end - (end % 2 and head[end - 1] == 0)]  # never half of a UTF-16 character
        table = _inspect(path, head, wanted, options)
        start = 0
        while start < size:
            end = size
            if size - start > PIECE_BYTES:
                file.seek(start)
                end = start + _last_line_end(file.read(PIECE_BYTES), table.encoding)
            yield Piece(partial(table.read, start, end, end == size), end - start)
            start = end


@dataclass(frozen=True)
class _Table:
    path: Path
    encoding: str
    delimiter: str
    layout: Layout
    skipped_lines: int
    types: dict[int, type[pl.DataType]] = field(default_factory=dict)  # of columns that polars can parse
    notation: Notation = field(default_factory=Notation)

    def read(self, start: int, end: int, last: bool) -> Part:
        with self.path.open("rb") as file:
            file.seek(start)
            data = file.read(end - start)
        with naming(self.path):
            frame = self.parse(data, self.skipped_lines if start == 0 else 0)
        if last and frame.height:
            frame = drop_total(frame, ["" if cell is None else str(cell) for cell in frame.row(-1)])
        columns = {name: frame.to_series(position) for name, position in self.layout.places.items()}
        return Part(dict(columns), frame.height, self.notation, str(self.path))

    def parse(self, data: bytes, skip: int) -> pl.DataFrame:
        """Split lines into cells, with polars where they are regular and one by one where they are not."""
        frame = None
        if self.encoding == "utf-8" and self.delimiter != " " and (b"\r" not in data or _only_crlf(data)):
            # Later rows may hold decimals, or words, where the first ones had whole numbers.
            attempts: list[Mapping[int, Any]] = [self.types, dict.fromkeys(self.types, pl.Float64), {}]
            for types in (own for own, _ in groupby(attempts)):
                if (frame := self._parse_regular(data, skip, types)) is not None:
                    break
        if frame is None:
            return self._parse_irregular(_decode(data, self.encoding)[0], skip)
        if (first := frame.to_series(0)).null_count() or first.dtype == pl.String:
            blank = pl.all_horizontal(pl.all().cast(pl.String).str.strip_chars().fill_null("") == "")
            if first.null_count() or (first.str.strip_chars() == "").any():
                return frame.filter(~blank)
        return frame

    def _parse_regular(
        self, data: bytes, skip: int, types: Mapping[int, type[pl.DataType]]
    ) -> pl.DataFrame | None:
        width, delimiter = self.layout.width, self.delimiter.encode()
        schema = {str(place): types.get(place, pl.String) for place in range(width)}
        body = data.split(b"\n", skip)[-1] if skip else data.removeprefix(b"\xef\xbb\xbf")
        quoted = b'"' in body
        if (skip and body.count(b"\n") + skip != data.count(b"\n")) or (quoted and delimiter + b' "' in body):
            return None
        try:
            frame = pl.read_csv(body, has_header=False, separator=self.delimiter, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        # polars fills a short line with nulls, and lets a stray quote swallow lines.
        if frame.to_series(-1).null_count() and (
            quoted or body.count(delimiter) != frame.height * (width - 1)
        ):
            unquoted = re.sub(rb'"[^"\n]*"', b"", body)
            if unquoted.count(delimiter) != frame.height * (width - 1):
                return None
        if quoted and body.count(b"\n") + (not body.endswith(b"\n")) != frame.height:
            return None
        return frame

    def _parse_irregular(self, text: str, skip: int) -> pl.DataFrame:
        width = self.layout.width
        rows = []
        try:
            for row in _split(text, self.delimiter, skip, strict=True):
                if len(row) == width and row[0].strip()[:1] not in ("", "#"):
                    rows.append(row)
                elif not "".join(row).strip():
                    continue
                elif row[0].lstrip().startswith("#") and len(row) < width:
                    warnings.warn(
                        f"{self.path}: skipped the comment {row[0][:40]!r}.", UpstepWarning, stacklevel=1
                    )
                elif len(row) < self.layout.named or "".join(row[width:]).strip():
                    raise DataError(
                        f"the line {self.delimiter.join(row)[:80]!r} has {len(row)} cells, but there are "
                        f"{width} columns. Quote cells that hold {self.delimiter!r}, and remove any notes."
                    )
                else:
                    rows.append((row + [""] * width)[:width])
        except csv.Error as error:
            after = f" after {self.delimiter.join(rows[-1])[:60]!r}" if rows else ""
            raise DataError(
                f"the line{after} has a quote that is not closed, or a huge cell ({error})."
            ) from None
        cells = zip(*rows, strict=True) if rows else [()] * width
        return pl.DataFrame([pl.Series(str(place), column, pl.String) for place, column in enumerate(cells)])


def _inspect(path: Path, head: bytes, wanted: Columns, options: ReadOptions) -> _Table:
    text, encoding = _decode(head)
    if "\0" in text[:200]:
        raise DataError("this is not a text file. Save it as CSV, Parquet or xlsx.")
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(options.delimiter or "", options.delimiter)
    if delimiter and not (len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n'):
        raise DataError(f'--delimiter must be one character, "tab" or "space", not {delimiter!r}.')
    leading = "".join(islice(io.StringIO(text, newline=None), 2 * LEADING_ROWS))
    delimiter = delimiter or max(_DELIMITERS, key=partial(_fitness, leading, wanted))
    rows, line_ends = _leading_rows(leading, delimiter, LEADING_ROWS)
    if max(map(len, rows), default=0) > MAX_COLUMNS:
        raise DataError(f"the table has more than the limit of {MAX_COLUMNS:,} columns.")
    layout = find_layout(rows, wanted)
    table = _Table(path, encoding, delimiter, layout, line_ends[layout.start])

    with warnings.catch_warnings(action="ignore"):  # reading the first piece repeats them
        frame = table.parse(
            head[: _last_line_end(head, encoding)] if len(head) > HEAD_BYTES // 2 else head,
            table.skipped_lines,
        )
    numeric: dict[str, pl.Series] = {}
    types: dict[int, type[pl.DataType]] = {}
    for name, position in layout.places.items():
        if wanted.is_number(name) or wanted.everything:
            column = frame.to_series(position)
            if column.cast(pl.Float64, strict=False).null_count() == column.null_count():
                numeric[name] = column
                if wanted.is_number(name) or not (name in wanted.names or column.str.contains(CODE).any()):
                    whole = column.cast(pl.Int64, strict=False).null_count() == column.null_count()
                    types[position] = pl.Int64 if whole else pl.Float64
            elif (counts := count_numbers(column))[0] >= counts[1]:
                numeric[name] = column
    notation = settle_notation(numeric, wanted.features, options, delimiter)
    return replace(table, types=types if notation.decimal == "." else {}, notation=notation)


def _decode(data: bytes, encoding: str = "utf-8") -> tuple[str, str]:
    decoded = UnicodeDammit(data, user_encodings=[encoding, "windows-1252"])
    return decoded.unicode_markup or "", decoded.original_encoding or encoding


def _only_crlf(data: bytes) -> bool:
    return data.count(b"\r") == data.count(b"\r\n")


def _split(text: str, delimiter: str, skip: int = 0, strict: bool = False) -> Any:
    if '" ' in text and delimiter != " ":
        text = re.sub(rf'" +(?={re.escape(delimiter)}|\r|\n|$)', '"', text)
    lines: Iterator[str] = islice(io.StringIO(text, newline=None), skip, None)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _leading_rows(text: str, delimiter: str, count: int) -> tuple[list[list[str]], list[int]]:
    """Return the first rows, and how many lines stand before each."""
    reader, rows, line_ends = _split(text, delimiter), [], [0]
    with suppress(csv.Error):  # the wrong delimiter can make a huge cell; reading reports a real one
        for row in islice(reader, count):
            rows.append(row)
            line_ends.append(reader.line_num)
    return rows, line_ends


def _fitness(text: str, wanted: Columns, delimiter: str) -> tuple[int, float]:
    """Rank a delimiter by the wanted names that it uncovers, then by how evenly it splits the lines."""
    if delimiter not in text:
        return 0, 0.01 * (delimiter == ",")
    rows = [row for row in _leading_rows(text, delimiter, HEADER_ROWS)[0] if row] or [[]]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    known = max(count_known([row for row in rows if len(row) > 1], wanted), default=0)
    evenness = count / len(rows) if width > 1 else 0
    return known * (width > 1 or delimiter != " "), min(evenness, 0.9)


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
        raise DataError(f"a line is longer than the limit of {len(data) >> 20 or 1} MB.")
    return ends[0]  # the odd quote is an inch mark or the like
