"""Open a file, a folder or a glob as one table."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import polars as pl

from upstep.errors import DataError
from upstep.files.blocks import Table, table_pieces, worded_flags
from upstep.files.columns import Columns, header_key, listing
from upstep.files.finding import Scratch, Span, find_files, folder_columns, unpack
from upstep.files.options import ReadOptions
from upstep.files.parquet import parquet_table
from upstep.files.part import Part, Piece, naming

_UNREAD_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old xls workbook, or one with a password",
    b"ARROW1": "an Arrow or Feather file",
    b"SQLite format": "an SQLite database",
    b"%PDF-": "a PDF document",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
    b"Obj\x01": "an Avro file",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
    bytes(12) + b"\xc2\xea\x81\x60": "a SAS file",
}


def open_files(source: str | PathLike[str], wanted: Columns, options: ReadOptions) -> list[Piece]:
    """Settle how each file of a table is written, and cut it into pieces that can be read anywhere."""
    if options.columns:
        wanted = replace(wanted, order=tuple(name.strip() for name in options.columns.split(",")))
    scratch, pieces, kinds = Scratch(), [], set()
    worded: set[str] = set()
    first: tuple[str, set[str]] | None = None
    for path in find_files(source):
        constants = {} if Path(source).is_file() else _named(folder_columns(path), wanted)
        with naming(path):
            files = list(unpack(path, scratch))
        for file in files:
            with naming(file.name):
                table = _open(file, wanted.without_need_of(constants), options)
                names = {*table.places, *constants}
                if differing := sorted(names ^ (first := first or (file.name, names))[1]):
                    raise DataError(
                        f"only one of this file and {first[0]} has the column {listing(differing)}."
                    )
                own = table_pieces(table, wanted, options)
                worded |= worded_flags(table, wanted)
            kinds.add(
                frozenset(
                    (name, table.types.get(place))
                    for name, place in table.places.items()
                    if name in wanted.names and not wanted.is_number(name)
                )
            )
            pieces += [replace(piece, read=partial(_with_constants, constants, piece.read)) for piece in own]
    # An ID may be a number in one file and text in another, but its output column has one type.
    texts = {name for kind in kinds for name, _ in kind} if len(kinds) > 1 else set()
    return [replace(piece, read=partial(_alike, texts, frozenset(worded), piece.read)) for piece in pieces]


def _open(file: Span, wanted: Columns, options: ReadOptions) -> Table:
    """A file's first bytes tell its format, whatever its name. Each reader's libraries are slow to import."""
    magic = file[:512].read()
    if magic.startswith(b"PAR1"):
        return parquet_table(file, wanted)
    if magic.startswith(b"PK\x03\x04"):
        from upstep.files.workbook import workbook_table

        return workbook_table(file, wanted, options)
    named = (name for start, name in _UNREAD_FORMATS.items() if magic.startswith(start))
    if name := next(named, "a tar archive" if magic[257:262] == b"ustar" else None):
        raise DataError(
            f"this is {name}, which upstep does not read. Save the table as CSV, Parquet or xlsx."
        )
    from upstep.files.delimited import delimited_table

    return delimited_table(file, wanted, options)


def _named(constants: Mapping[str, str | None], wanted: Columns) -> dict[str, str | None]:
    names = {header_key(name): name for name in wanted.names}
    return {
        names.get(header_key(name), name): value
        for name, value in constants.items()
        if wanted.everything or header_key(name) in names
    }


def _with_constants(constants: Mapping[str, str | None], read: Callable[[], Part]) -> Part:
    part = read()
    for name in (name for name in constants if name not in part.columns):
        part.columns[name] = pl.repeat(constants[name], part.rows, dtype=pl.String, eager=True)
    return part


def _alike(texts: Collection[str], worded: frozenset[str], read: Callable[[], Part]) -> Part:
    """Read a part in the form that all of the table's parts share."""
    part = read()
    columns = part.columns | {name: part.series(name).cast(pl.String) for name in texts}
    return replace(part, columns=columns, worded=worded)
