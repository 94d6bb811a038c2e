"""What each engine must say in its own way, and the pieces that all share.

A query is a chain of steps, each a `SELECT` from the one before, in which `applicant` is the row at hand.
A cell is read by a list of expressions, one a step. The first takes the cell, and the rest take `x`, which
is the name of the result so far.
"""

import re
import string
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from upstep.errors import UpstepError
from upstep.files.cells import NO_NUMBER_WORDS

# A NaN in the table is read as NULL, which frees NaN to mark text that is no number. SQLite holds it as text.
NOT_A_NUMBER = "'NaN'"
SPACES = " \t\n\r\xa0"
PLAIN_NUMBER = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]+)?$"
CODE_NUMBER = "^[+-]?(0|[1-9][0-9]*)([.][0-9]*)?$"  # a category that `match_key` takes for a number
LARGEST_FACTOR = 1e200  # times any value that is read, and summed, this does not overflow

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_QUOTED_OR_LINE_END = re.compile(r"""('[^']*'|"[^"]*"|--.*)|\n""")
_TABLE_PART = r'"(?:[^"]|"")+"(?=\.|\Z)|[^.]+'


@dataclass(frozen=True)
class Step:
    name: str
    comment: str
    columns: list[str]


def ascii_lower(text: str) -> str:
    return text.translate(_ASCII_LOWER)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def table_name(table: str) -> str:
    """Quote each part of a name such as risk.t. A part in double quotes may hold a full stop."""
    parts = re.findall(_TABLE_PART, table)
    if not parts or ".".join(parts) != table:
        raise UpstepError(f"{table!r} is not the name of a table, such as applicants or risk.applicants.")
    return ".".join(part if re.fullmatch(r'"(?:[^"]|"")+"', part) else identifier(part) for part in parts)


def block(opening: str, lines: Iterable[str], closing: str = "", separator: str = "") -> str:
    """Indent some lines between two others. A line end inside quotes is users' text, and stays as it is."""
    body = _QUOTED_OR_LINE_END.sub(lambda found: found[1] or "\n  ", f"{separator}\n".join(lines))
    return f"{opening}\n  {body}" + (closing and f"\n{closing}")


def case(branches: Iterable[tuple[str, str]], otherwise: str | None = None) -> str:
    lines = [f"WHEN {test} THEN {result}" for test, result in branches]
    if not lines:
        return otherwise or "NULL"
    return block("CASE", lines if otherwise is None else [*lines, f"ELSE {otherwise}"], "END")


class Dialect(ABC):
    title: str
    most_features: int
    infinity = "'Infinity'"
    fence = ""  # stops the planner from pasting a step's expressions into each place that uses them

    def text(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def texts(self, texts: Iterable[str]) -> str:
        return "(" + ", ".join(map(self.text, texts)) + ")"

    def characters(self, characters: str) -> str:
        """Write characters that cannot be seen by their numbers."""
        return " || ".join(f"CHR({ord(character)})" for character in characters)

    @abstractmethod
    def number(self, value: float) -> str:
        """Write a double so that the engine reads the same bits."""

    def times(self, factor: float, x: str) -> str:
        if abs(factor) > LARGEST_FACTOR:
            raise UpstepError(f"the factor {factor:g} is too large for SQL. Rescale the feature.")
        return x if factor == 1 else f"{self.number(factor)} * {x}"

    def as_text(self, cell: str) -> str:
        return f"CAST({cell} AS TEXT)"

    @abstractmethod
    def tidy(self, x: str) -> str:
        """Lower the case of at least A to Z, trim, and make each run of `SPACES` one space."""

    @abstractmethod
    def is_code_number(self, x: str) -> str:
        """Test for `CODE_NUMBER`."""

    @abstractmethod
    def holds(self, x: str, *classes: str) -> str:
        """Test for a run of characters, one from each class, such as 0-9 or ^a-z."""

    @abstractmethod
    def read_number(self, cell: str, x: str, words: Mapping[str, int]) -> list[str]:
        """Read a cell of any type as a double, as NULL if it is missing, or as `NOT_A_NUMBER`."""

    @abstractmethod
    def first_texts(self, texts: Sequence[str], most: int) -> str:
        """Join the first few texts that are not NULL with semicolons. It is NULL if all are."""

    @abstractmethod
    def largest(self, sizes: Sequence[tuple[str, str, str]], most: int) -> str:
        """List the names of the largest sizes, given (name, size, floor). The earlier one wins a tie.

        Only a size above its floor counts.
        """

    @abstractmethod
    def query(self, table: str, features: Sequence[str], steps: Sequence[Step], added: dict[str, str]) -> str:
        """Add columns to a table. They are made of `answer` and `reason`, which read the last step."""

    def answer(self, field: str) -> str:
        """Refer to the last step's score, or its referral: why it has no score."""
        return f"answer.{field}"

    def reason(self, rank: int) -> str:
        return f"answer.reasons[{rank}]"

    def _words(self, x: str, words: Mapping[str, int]) -> list[tuple[str, str]]:
        """Return the branches that read the words that may stand among numbers."""
        yes, no = ([word for word, value in words.items() if value == wanted] for wanted in (1, 0))
        return [
            (f"{x} IS NULL OR {x} IN {self.texts([*NO_NUMBER_WORDS, '+nan', '-nan'])}", "NULL"),
            *((f"{x} IN {self.texts(own)}", value) for own, value in ((yes, "1.0"), (no, "0.0")) if own),
            (f"{x} IN ('inf', '+inf', 'infinity', '+infinity')", self.infinity),
            (f"{x} IN ('-inf', '-infinity')", f"-{self.infinity}"),
        ]

    def _chain(self, steps: Sequence[Step], source: str = "", carried: Sequence[str] = ()) -> list[str]:
        """Write steps as the parts of a `WITH` clause."""
        parts = []
        for step in steps:
            lines = [block("SELECT", [*carried, *step.columns], separator=",")]
            lines += filter(None, [source and f"FROM {source}", self.fence])
            parts.append(block(f"-- {step.comment}\n{step.name} AS (", lines, ")"))
            source = step.name
        return parts

    def _select(self, row: str, added: dict[str, str]) -> str:
        return block("SELECT", [f"{row}.*", *(f"{sql} AS {name}" for name, sql in added.items())], "", ",")

    def _no_clash(self, added: Iterable[str]) -> str:
        """Fail on a table that has one of the added columns, which a reader would take for the answer."""
        return (
            "-- An ambiguous name here means that the table has such a column already. Rename it in a view.\n"
            f"CROSS JOIN (SELECT {', '.join(f'0 AS {name}' for name in added)}) AS added\n"
            f"WHERE COALESCE({', '.join(added)}) = 0"
        )


def ranked(sizes: Sequence[tuple[str, str, str]], most: int) -> str:
    """Do `Dialect.largest` as a query, which gives a row a name."""
    rows = (f"({place}, {name}, {size}, {floor})" for place, (name, size, floor) in enumerate(sizes, 1))
    return (
        block("SELECT column2 FROM (VALUES", rows, ") AS shortfalls", ",")
        + f"\nWHERE column3 > column4 ORDER BY column3 DESC, column1 LIMIT {most}"
    )
