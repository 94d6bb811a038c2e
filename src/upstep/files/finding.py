"""Find the files of a table in a folder, a glob or an archive."""

import bz2
import glob
import gzip
import io
import lzma
import re
import threading
import warnings
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path, PurePath
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import unquote

from upstep.errors import DataError, UpstepWarning
from upstep.files.columns import listing

MAX_UNPACKED_BYTES, MAX_PACKING = 2**31, 200  # a packed file may grow to this size, or by this factor
_NO_TABLES = {".md", ".rst", ".toml", ".yaml", ".yml", ".html", ".pdf", ".png", ".crc", ".log"}


class Scratch:
    """Holds unpacked files, in a temporary file that has no name and so outlives no run."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def add(self, name: str, stream: IO[bytes], packed_size: int) -> "Span":
        if self._file is None:
            self._file = TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        start = end = self._file.seek(0, io.SEEK_END)
        while data := stream.read(2**20):
            if (end := end + self._file.write(data)) - start > max(
                MAX_UNPACKED_BYTES, MAX_PACKING * packed_size
            ):
                raise DataError(f"it unpacks to over the limit of 2 GB and {MAX_PACKING} times its size.")
        return Span(name, self, start, end)

    def read(self, start: int, size: int) -> bytes:
        assert self._file is not None
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


@dataclass(frozen=True)
class Span:
    """Some bytes of a file. They are read only when asked for, and can be sliced."""

    name: str
    home: Path | Scratch | bytes
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def __getitem__(self, part: slice) -> "Span":
        places = range(self.start, self.end)[part]
        return replace(self, start=places.start, end=max(places.start, places.stop))

    def read(self) -> bytes:
        if isinstance(self.home, bytes):
            return self.home[self.start : self.end]
        if isinstance(self.home, Scratch):
            return self.home.read(self.start, self.size)
        with self.home.open("rb") as file:
            file.seek(self.start)
            return file.read(self.size)

    def __reduce__(self) -> tuple[Any, ...]:
        if not isinstance(self.home, Scratch):
            return Span, (self.name, self.home, self.start, self.end)
        return Span, (self.name, self.read(), 0, self.size)  # another machine cannot see the scratch file


def find_files(source: str | PathLike[str], quietly: bool = False) -> list[Path]:
    """List the files of a table in natural order, so that part.2 comes before part.10."""
    path = Path(source)
    if path.is_file():
        return [path]
    if path.exists() and not path.is_dir():
        raise DataError(f"{source} is a pipe or a device. Save the table to a file first.")
    matches = [path] if path.is_dir() else map(Path, glob.glob(str(source), recursive=True))  # noqa: PTH207
    found: dict[Path, PurePath] = {}  # each file, and the part of its path that the user did not spell out
    for match in matches:
        own = PurePath() if match == path else PurePath(match.name)
        inside = (file for file in match.rglob("*") if file.is_file()) if match.is_dir() else [match]
        found |= {file: own / file.relative_to(match) for file in inside}
    files = sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
    tables = [file for file in files if may_be_table(found[file]) and file.stat().st_size]
    passed = (file for file in files if not may_be_table(found[file]) and file.stat().st_size)
    if not quietly and (skipped := [found[file] for file in passed if not str(found[file]).startswith(".")]):
        warnings.warn(
            f"{source}: passed over {listing(skipped)}, as no part of the table.", UpstepWarning, stacklevel=1
        )
    if not tables:
        raise DataError(f"{source}: no such file, or no table there.")
    return tables


def may_be_table(path: PurePath) -> bool:
    """Hidden files, and the marks that Spark and Office leave, such as _SUCCESS, are no part of a table."""
    hidden = any(part.startswith((".", "_", "~$")) and "=" not in part for part in path.parts)
    is_document = path.suffix.lower() in _NO_TABLES or re.fullmatch(
        r"read.?me|licen[cs]e|notes?", path.stem.lower()
    )
    return not (hidden or is_document)


def folder_columns(path: Path) -> dict[str, str | None]:
    """Return the columns that folders such as region=North/ hold for the files inside them."""
    pairs = (unquote(folder).split("=", 1) for folder in path.parent.parts if "=" in folder[1:])
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def unpack(path: Path, scratch: Scratch) -> Iterator[Span]:
    """Yield the file itself or, if its first bytes show that it is packed, what it holds."""
    whole = Span(str(path), path.resolve(), 0, path.stat().st_size)
    magic = whole[:10].read()
    try:
        if opener := next(
            (own for start, own in _PACKINGS.items() if re.match(start, magic, re.DOTALL)), None
        ):
            with opener(path) as stream:
                yield scratch.add(str(path), stream, whole.size)
        elif magic.startswith(b"PK\x03\x04"):
            yield from _unzip(path, whole, scratch)
        else:
            yield whole
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError) as error:
        raise DataError(f"the packed file or workbook is damaged, or cannot be unpacked ({error}).") from None


def _unzip(path: Path, whole: Span, scratch: Scratch) -> Iterator[Span]:
    with zipfile.ZipFile(path) as archive:
        if "[Content_Types].xml" in archive.namelist():
            yield whole
            return
        if "mimetype" in archive.namelist():
            raise DataError(
                "this is an OpenDocument file, which upstep does not read. Save it as xlsx or CSV."
            )
        entries = [
            own for own in archive.infolist() if own.file_size and may_be_table(PurePath(own.filename))
        ]
        if not entries:
            raise DataError("the archive holds no table.")
        for entry in entries:
            with archive.open(entry) as stream:
                yield scratch.add(f"{path}/{entry.filename}", stream, entry.compress_size)


def _open_zstd(path: Path) -> IO[bytes]:
    import pyarrow as pa

    return pa.input_stream(path, compression="zstd")


_PACKINGS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": _open_zstd,
}
