"""Open a file, a folder or a glob as one table."""

import glob
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import polars as pl

from upstep.errors import DataError
from upstep.files.columns import Columns, locate
from upstep.files.delimited import delimited_pieces
from upstep.files.options import ReadOptions
from upstep.files.part import Part, Piece, naming, part_rows
from upstep.people.frames import frame_part

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".data", ".parquet", ".pq", ".xlsx"}


def find_files(source: str | PathLike[str]) -> list[Path]:
    """List the files of a table in natural order, so that part.2 comes before part.10."""
    path = Path(source)
    if path.is_file():
        return [path]
    if path.is_dir():
        inside = (file for file in path.rglob("*") if file.suffix.lower() in _TABLE_SUFFIXES)
        files = [file for file in inside if not any(p[0] in "._~" for p in file.relative_to(path).parts)]
    elif path.exists():
        raise DataError(f"{source} is a pipe or a device. Save the table to a file first.")
    else:
        files = [Path(match) for match in glob.glob(str(source), recursive=True)]  # noqa: PTH207
    if not (files := [file for file in files if file.is_file()]):
        raise DataError(f"{source}: no such file, or no table there.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def file_pieces(files: list[Path], wanted: Columns, options: ReadOptions) -> Iterator[Piece]:
    """Cut files into pieces. A file's first bytes tell its format, whatever its name."""
    if options.columns:
        wanted = replace(wanted, order=tuple(name.strip() for name in options.columns.split(",")))
    for path in files:
        with path.open("rb") as file:
            magic = file.read(4)
        with naming(path):
            if magic == b"PAR1":
                yield from _parquet_pieces(path, wanted, options)
            elif magic == b"PK\x03\x04":
                yield Piece(partial(_read_workbook, path, wanted, options), path.stat().st_size)
            else:
                yield from delimited_pieces(path, wanted, options)


def _read_workbook(path: Path, wanted: Columns, options: ReadOptions) -> Part:
    from upstep.files.workbook import read_workbook  # its libraries are slow to import

    with naming(path):
        return read_workbook(path, wanted, options)


def _parquet_pieces(path: Path, wanted: Columns, options: ReadOptions) -> Iterator[Piece]:
    scan = pl.scan_parquet(path, glob=False)
    try:
        header, rows = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
    except pl.exceptions.PolarsError as error:
        raise DataError(f"the Parquet file is damaged ({str(error).splitlines()[0]}).") from None
    places = locate(header, wanted)
    if wanted.everything:
        spelled = {position: name for name, position in places.items()}
        wanted = replace(
            wanted, required=tuple(spelled.get(*item) for item in enumerate(header)), optional=()
        )
    names = header if wanted.everything else [header[position] for position in places.values()]
    size = part_rows(len(names))
    for start in range(0, max(rows, 1), size):
        read = partial(_read_parquet, path, names, start, size, wanted, options)
        yield Piece(read, path.stat().st_size * min(size, rows - start) / max(rows, 1))


def _read_parquet(
    path: Path, names: list[str], start: int, size: int, wanted: Columns, options: ReadOptions
) -> Part:
    with naming(path):
        try:
            frame = (
                pl.scan_parquet(path, glob=False)
                .select(pl.selectors.by_name(names))
                .slice(start, size)
                .collect()
            )
        except pl.exceptions.PolarsError as error:
            raise DataError(f"the Parquet file is damaged ({str(error).splitlines()[0]}).") from None
        return replace(frame_part(frame, wanted, options), source=str(path))
