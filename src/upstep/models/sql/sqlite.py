"""SQLite, in which each cell has its own type, and there are no regular expressions."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from upstep.models.sql.dialect import (
    NOT_A_NUMBER,
    SPACES,
    Dialect,
    Step,
    block,
    case,
    ranked,
)


class SQLite(Dialect):
    title = "SQLite"
    most_features = 1_900  # a result has at most 2,000 columns
    infinity = "9e999"
    fence = "LIMIT -1 OFFSET 0"

    def characters(self, characters: str) -> str:
        return f"CHAR({', '.join(str(ord(character)) for character in characters)})"

    def number(self, value: float) -> str:
        """SQLite rounds twice as it reads, so a decimal about halfway between doubles needs more digits."""
        value = float(value)
        gap = Fraction(math.ulp(math.nextafter(value, 0)))
        return repr(value) if abs(Fraction(repr(value)) - Fraction(value)) / gap < 0.49 else f"{value:.17e}"

    def as_text(self, cell: str) -> str:
        """A cast would round a double to 15 digits."""
        return f"IIF(TYPEOF({cell}) = 'real', QUOTE({cell}), CAST({cell} AS TEXT))"

    def tidy(self, x: str) -> str:
        x = f"LOWER({x})"
        for space in SPACES[1:]:
            x = f"REPLACE({x}, {self.characters(space)}, ' ')"
        # No capital is left, so two can stand for the ends of a space, and cancel inside a run.
        return f"REPLACE(REPLACE(REPLACE(TRIM({x}), ' ', 'LR'), 'RL', ''), 'LR', ' ')"

    def is_code_number(self, x: str) -> str:
        return (
            f"({x} GLOB '[0-9]*' OR {x} GLOB '[+-][0-9]*') AND {x} NOT GLOB '?*[^0-9.]*' "
            f"AND {x} NOT GLOB '*.*.*' AND LTRIM({x}, '+-') NOT GLOB '0[0-9]*'"
        )

    def holds(self, x: str, *classes: str) -> str:
        return f"{x} GLOB '*[{']['.join(classes)}]*'"

    def read_number(self, cell: str, x: str, words: Mapping[str, int]) -> list[str]:
        trimmed = f"LOWER(TRIM({cell}, {self.characters(SPACES)}))"
        # The comparison turns text into a number only if all of it is one.
        is_number = f"{x} = CAST({x} AS NUMERIC)"
        # Up to 15 digits and a power of ten are exact, so their quotient is rounded once.
        is_short = f"LENGTH({x}) <= 16 AND {x} GLOB '*.*' AND {x} NOT GLOB '*e*'"
        quotient = f"REPLACE({x}, '.', '') / CAST('1e' || (LENGTH({x}) - INSTR({x}, '.')) AS REAL)"
        branches = [
            (f"TYPEOF({x}) = 'real'", x),
            (f"{is_number} AND {is_short}", quotient),
            (is_number, f"CAST({x} AS REAL)"),
        ]
        return [
            f"IIF(TYPEOF({cell}) IN ('integer', 'real'), CAST({cell} AS REAL), {trimmed})",
            case([*branches, *self._words(x, words)], NOT_A_NUMBER),
        ]

    def first_texts(self, texts: Sequence[str], most: int) -> str:
        opening = "(SELECT GROUP_CONCAT(column1, '; ') FROM (SELECT column1 FROM (VALUES"
        closing = f") WHERE column1 IS NOT NULL LIMIT {most}))"
        return block(opening, (f"({text})" for text in texts), closing, ",")

    def largest(self, sizes: Sequence[tuple[str, str, str]], most: int) -> str:
        return block("(SELECT JSON_GROUP_ARRAY(column2) FROM (", [ranked(sizes, most)], "))")

    def answer(self, field: str) -> str:
        found = f"JSON_EXTRACT(answer.value, '$.{field}')"
        return f"CAST({found} AS REAL)" if field == "score" else found

    def reason(self, rank: int) -> str:
        return f"JSON_EXTRACT(answer.value, '$.reasons[{rank - 1}]')"

    def query(self, table: str, features: Sequence[str], steps: Sequence[Step], added: dict[str, str]) -> str:
        """Only a table-valued function can see the row to its left, so the answer passes through JSON."""
        fields = "'score', NULLIF(QUOTE(score), 'NULL'), 'referral', referral, 'reasons', JSON(reasons)"
        packed = f"SELECT JSON_ARRAY(JSON_OBJECT({fields}))\nFROM {steps[-1].name}"
        lines = [
            "WITH [SQLite only: export with --dialect] AS (SELECT 1) -- other engines stop here",
            self._select("applicant", added),
            f"FROM {table} AS applicant",
            block("CROSS JOIN JSON_EACH((", ["WITH", ",\n".join(self._chain(steps)), packed], ")) AS answer"),
            self._no_clash(added),
        ]
        return "\n".join(lines)
