"""Results that print well in a terminal and a notebook, and turn into frames."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from html import escape
from typing import Any

import polars as pl


@dataclass(frozen=True)
class Grid:
    """A small table of finished text. The first column labels the rows."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    code: str = ""  # text to copy, which is never wrapped

    def is_text(self, column: int) -> bool:
        """Whether the column reads best aligned to the left."""
        return column == 0 or any(len(row[column]) > 3 and row[column][:1].isalpha() for row in self.rows)

    def __str__(self) -> str:
        lines = [line for line in (self.header, *self.rows) if any(line)]
        widths = [max((len(line[column]) for line in lines), default=0) for column in range(len(self.header))]
        aligns = ["<" if self.is_text(column) else ">" for column in range(len(widths))]
        body = ("  ".join(map("{:{}{}}".format, line, aligns, widths)).rstrip() for line in lines)
        return "\n".join(filter(None, [self.title, *body, self.note, self.code]))

    def html(self) -> str:
        header = "".join(f"<th>{escape(cell)}</th>" for cell in self.header)
        body = "".join(
            "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in self.rows
        )
        table = f"<table><caption>{escape(self.title)}</caption><tr>{header}</tr>{body}</table>"
        return f"{table}<p>{escape(self.note)}</p><pre>{escape(self.code)}</pre>"


class Result(ABC):
    """The base of upstep's results."""

    @abstractmethod
    def grids(self) -> list[Grid]:
        """Return the result as tables for people to read."""

    @abstractmethod
    def to_polars(self) -> pl.DataFrame:
        """Return the result as a polars frame."""

    def to_pandas(self) -> Any:
        """Return the result as a pandas frame."""
        return self.to_polars().to_pandas()

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.grids()))

    def _repr_html_(self) -> str:
        return "".join(grid.html() for grid in self.grids())


def percent(share: float, digits: int = 1) -> str:
    return "–" if share != share else f"{share:.{digits}%}"


def number(value: float, digits: int = 2) -> str:
    return "–" if value != value else f"{value:,.{digits}f}"
