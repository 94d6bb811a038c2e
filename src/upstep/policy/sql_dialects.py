"""What SQLite, DuckDB and PostgreSQL each need said in their own way.

A query is a chain of steps, each a `SELECT` from the one before, in which `applicant` is the row at hand.
A cell is read by a list of expressions, one a step. The first takes the cell, and the rest take `x`, which
is the name of the result so far.
"""

import math
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from upstep.errors import UpstepError
from upstep.files.cells import NO_NUMBER_WORDS, YES_NO
from upstep.people.encode import LARGEST_VALUE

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
    name: str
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
    def read_number(self, cell: str, x: str) -> list[str]:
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

    def _words(self, x: str) -> list[tuple[str, str]]:
        """Return the branches that read the words that may stand among numbers."""
        yes, no = ([word for word, value in YES_NO.items() if value == wanted] for wanted in (1, 0))
        return [
            (f"{x} IS NULL OR {x} IN {self.texts([*NO_NUMBER_WORDS, '+nan', '-nan'])}", "NULL"),
            (f"{x} IN {self.texts(yes)}", "1.0"),
            (f"{x} IN {self.texts(no)}", "0.0"),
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


def _ranked(sizes: Sequence[tuple[str, str, str]], most: int) -> str:
    """Do `Dialect.largest` as a query, which gives a row a name."""
    rows = (f"({place}, {name}, {size}, {floor})" for place, (name, size, floor) in enumerate(sizes, 1))
    return (
        block("SELECT column2 FROM (VALUES", rows, ") AS shortfalls", ",")
        + f"\nWHERE column3 > column4 ORDER BY column3 DESC, column1 LIMIT {most}"
    )


class SQLite(Dialect):
    name, title = "sqlite", "SQLite"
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

    def read_number(self, cell: str, x: str) -> list[str]:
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
            case([*branches, *self._words(x)], NOT_A_NUMBER),
        ]

    def first_texts(self, texts: Sequence[str], most: int) -> str:
        opening = "(SELECT GROUP_CONCAT(column1, '; ') FROM (SELECT column1 FROM (VALUES"
        closing = f") WHERE column1 IS NOT NULL LIMIT {most}))"
        return block(opening, (f"({text})" for text in texts), closing, ",")

    def largest(self, sizes: Sequence[tuple[str, str, str]], most: int) -> str:
        return block("(SELECT JSON_GROUP_ARRAY(column2) FROM (", [_ranked(sizes, most)], "))")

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


class DuckDB(Dialect):
    name, title = "duckdb", "DuckDB"
    most_features = 2_000
    infinity = "CAST('Infinity' AS DOUBLE)"

    def number(self, value: float) -> str:
        """Without an exponent, a number is a DECIMAL."""
        written = repr(float(value)).removesuffix(".0")
        return written if "e" in written else f"{written}e0"

    def as_text(self, cell: str) -> str:
        """A NaN may print with a sign."""
        text = f'CAST({cell} AS TEXT) COLLATE "C"'
        return f"IF(TYPEOF({cell}) IN ('FLOAT', 'DOUBLE'), REPLACE({text}, '-nan', 'nan'), {text})"

    def tidy(self, x: str) -> str:
        """`LOWER` is faster than `TRANSLATE`, but takes İ for i, which `match_key` does not."""
        translated = f"TRANSLATE({x}, '{string.ascii_uppercase}', '{string.ascii_lowercase}')"
        lowered = f"IF(CONTAINS({x}, 'İ'), {translated}, LOWER({x}))"
        return rf"TRIM(REGEXP_REPLACE({lowered}, '[ \t\n\r\xa0]+', ' ', 'g'), ' ')"

    def is_code_number(self, x: str) -> str:
        return f"REGEXP_MATCHES({x}, '{CODE_NUMBER}')"

    def holds(self, x: str, *classes: str) -> str:
        return f"REGEXP_MATCHES({x}, '[{']['.join(classes)}]')"

    def read_number(self, cell: str, x: str) -> list[str]:
        """The tests of type are settled before any row is read, so a column of numbers skips the rest."""
        text, kind = f"CAST({cell} AS TEXT)", f"TYPEOF({cell})"
        direct = f"{kind} IN ('DOUBLE', 'BIGINT', 'INTEGER', 'SMALLINT', 'TINYINT', 'BOOLEAN')"
        # A cast to text gives some singles more digits than they need.
        single = f"TRY_CAST({cell} AS FLOAT)"
        printed = f"[PRINTF('%.*g', digits, {single}) FOR digits IN [6, 7, 8, 9]]"
        shortest = f"[own FOR own IN {printed} IF TRY_CAST(own AS FLOAT) = {single}][1]"
        branches = [
            (direct, f"NULLIF(TRY_CAST({cell} AS DOUBLE), 'NaN')"),
            (f"{kind} = 'FLOAT'", f"NULLIF(TRY_CAST({shortest} AS DOUBLE), 'NaN')"),
            (f"REGEXP_MATCHES({x}, '{PLAIN_NUMBER}')", f"COALESCE(TRY_CAST({x} AS DOUBLE), 'NaN')"),
        ]
        return [
            f'LOWER(TRIM({text} COLLATE "C", {self.characters(SPACES)}))',
            case([*branches, *self._words(x)], NOT_A_NUMBER),
        ]

    def first_texts(self, texts: Sequence[str], most: int) -> str:
        closing = f"], lambda said: said IS NOT NULL)[:{most}], '; '), '')"
        return block("NULLIF(ARRAY_TO_STRING(LIST_FILTER([", texts, closing, ",")

    def largest(self, sizes: Sequence[tuple[str, str, str]], most: int) -> str:
        rows = (
            f"{{'size': {size}, 'place': -{place}, 'name': {name}, 'floor': {floor}}}"
            for place, (name, size, floor) in enumerate(sizes, 1)
        )
        closing = f"], lambda own: own.size > own.floor), 'DESC')[:{most}], lambda own: own.name)"
        return block("LIST_TRANSFORM(LIST_SORT(LIST_FILTER([", rows, closing, ",")

    def query(self, table: str, features: Sequence[str], steps: Sequence[Step], added: dict[str, str]) -> str:
        """The row rides through the steps as one struct."""
        rows = ["SELECT upstep_row AS applicant", f"FROM {table} AS upstep_row", self._no_clash(added)]
        parts = [block("upstep_rows AS (", rows, ")"), *self._chain(steps, "upstep_rows", ["applicant"])]
        lines = ["WITH", ",\n".join(parts), self._select("applicant", added)]
        return "\n".join([*lines, f"FROM {steps[-1].name} AS answer"])


class PostgreSQL(Dialect):
    """Where others round to zero or infinity, PostgreSQL fails, so no value may come that far."""

    name, title = "postgres", "PostgreSQL"
    most_features = 1_600  # the most columns of a table
    infinity = "CAST('Infinity' AS NUMERIC)"
    fence = "OFFSET 0"

    def text(self, text: str) -> str:
        """In a plain literal, what a backslash means depends on a setting."""
        return "E" + super().text(text.replace("\\", "\\\\")) if "\\" in text else super().text(text)

    def number(self, value: float) -> str:
        return f"{repr(float(value)).removesuffix('.0')}::FLOAT8"

    def times(self, factor: float, x: str) -> str:
        product = super().times(factor, x)
        if not 0 < abs(factor) <= 0.5:
            return product
        # A product rounds to zero if it is at most half the smallest double.
        smallest = Fraction(math.ulp(0))
        bound = smallest / 2 / Fraction(abs(factor))
        lost = float(bound) if float(bound) <= bound else math.nextafter(float(bound), 0)
        return f"CASE WHEN ABS({x}) <= {self.number(lost)} THEN 0 ELSE {product} END"

    def as_text(self, cell: str) -> str:
        return f'CAST({cell} AS TEXT) COLLATE "C"'

    def tidy(self, x: str) -> str:
        return rf"TRIM(REGEXP_REPLACE(LOWER({x}), E'[ \t\n\r\u00a0]+', ' ', 'g'))"

    def is_code_number(self, x: str) -> str:
        return f"{x} ~ '{CODE_NUMBER}'"

    def holds(self, x: str, *classes: str) -> str:
        return f"{x} ~ '[{']['.join(classes)}]'"

    def read_number(self, cell: str, x: str) -> list[str]:
        """Every type can be cast to text, and NUMERIC holds 5,000 digits with an exponent of four."""
        capped = rf"REGEXP_REPLACE({x}, '(e[+-]?)0*[1-9][0-9]{{4,}}', E'\\19999')"
        number = (f"{x} ~ '{PLAIN_NUMBER}' AND LENGTH({x}) <= 5000", f"CAST({capped} AS NUMERIC)")
        too_large = repr(10 * LARGEST_VALUE)
        extremes = [
            (f"ABS({x}) < 2.4703282292062328e-324", "0"),
            (f"ABS({x}) > 1.7976931348623158e308", f"SIGN({x}) * 'Infinity'"),
            (f"ABS({x}) > {too_large}", f"SIGN({x}) * {too_large}"),
        ]
        # Past 2^24, a cast to text gives some singles more digits than they need.
        is_large_single = f"PG_TYPEOF({cell}) = 'REAL'::REGTYPE AND ABS({x}) > {2**24}"
        printed = [f"TO_CHAR({x}::REAL, '9.{'9' * places}EEEE')" for places in (5, 6, 7)]
        shortest = case([(f"{own}::REAL = {x}::REAL", f"{own}::NUMERIC") for own in printed], x)
        return [
            rf"LOWER(BTRIM({self.as_text(cell)}, E' \t\n\r\u00a0'))",
            case([number, *self._words(x)], NOT_A_NUMBER),
            f"{case([*extremes, (is_large_single, shortest)], x)}::FLOAT8",
        ]

    def first_texts(self, texts: Sequence[str], most: int) -> str:
        closing = f"], NULL))[:{most}], '; '), '')"
        return block("NULLIF(ARRAY_TO_STRING((ARRAY_REMOVE(ARRAY[", texts, closing, ",")

    def largest(self, sizes: Sequence[tuple[str, str, str]], most: int) -> str:
        return block("ARRAY(", [_ranked(sizes, most)], ")")

    def query(self, table: str, features: Sequence[str], steps: Sequence[Step], added: dict[str, str]) -> str:
        chain = ["WITH", ",\n".join(self._chain(steps)), f"SELECT * FROM {steps[-1].name}"]
        digits = "CAST(CURRENT_SETTING('extra_float_digits') AS INTEGER)"
        remedy = "'doubles would be rounded: SET extra_float_digits = 1'"
        lines = [
            self._select("source", added),
            f"FROM {table} AS source",
            self._cells(features),
            block("CROSS JOIN LATERAL (", chain, ") AS answer"),
            self._no_clash(added),
            f"  AND CAST(CASE WHEN {digits} > 0 THEN 'true' ELSE {remedy} END AS BOOLEAN)",
        ]
        return "\n".join(lines)

    def _cells(self, features: Sequence[str]) -> str:
        """Find each column under its own name, or else in lower case, or else fail.

        A name that the row lacks is sought in the list before. The planner drops what is not used, and only
        then works out the casts that must fail.
        """
        folded = {name: ascii_lower(name) for name in features if name != ascii_lower(name)}
        absent = [
            f"{self.text(f'the table has no column {name}')}::TEXT::INTEGER AS {identifier(lower)}"
            for name, lower in folded.items()
        ]
        renamed = [f"{identifier(lower)} AS {identifier(name)}" for name, lower in folded.items()]
        found = [identifier(name) if name in folded else f"own.{identifier(name)}" for name in features]
        row = "FROM (SELECT source.*) AS own)"
        lists = [
            block("(SELECT", absent, ") AS absent", ","),
            block("LATERAL (SELECT", renamed, f"{row} AS folded", ","),
        ]
        exact = block("LATERAL (SELECT", found, f"{row} AS exact", ",")
        return (
            "-- Each column is found as it is spelled here, or else in lower case.\n"
            + block("CROSS JOIN LATERAL (SELECT exact.* FROM", [*(lists if folded else []), exact], "", ",")
            + "\n) AS applicant"
        )


def find_dialect(name: str) -> Dialect:
    dialects = {"sqlite": SQLite, "duckdb": DuckDB, "postgres": PostgreSQL, "postgresql": PostgreSQL}
    if not isinstance(name, str) or name not in dialects:
        raise UpstepError(f'dialect must be "sqlite", "duckdb" or "postgres", not {name!r}.')
    return dialects[name]()
