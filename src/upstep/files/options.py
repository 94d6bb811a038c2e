"""What a caller can state about a file, where the file itself is ambiguous."""

from dataclasses import dataclass
from os import PathLike, fspath
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Settle how a file is read. Ordinary files need none of these.

    Parameters
    ----------
    delimiter
        What separates cells: one character, "tab" or "space".
    decimal
        The decimal mark.
    percent
        Whether 35% means 35 ("number") or 0.35 ("fraction").
    sheet
        The name of the worksheet to read.
    columns
        Comma-separated names for the columns of a file with no header.
    """

    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    percent: Literal["number", "fraction"] | None = None
    sheet: str | None = None
    columns: str | None = None


@dataclass(frozen=True)
class Source:
    """A path together with how to read it. It goes wherever a path does."""

    path: str | PathLike[str]
    options: ReadOptions

    def __fspath__(self) -> str:
        return fspath(self.path)
