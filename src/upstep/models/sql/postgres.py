"""PostgreSQL, which checks types before it reads a row, and tells upper case from lower in names."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from upstep.models.sql.dialect import (
    CODE_NUMBER,
    NOT_A_NUMBER,
    PLAIN_NUMBER,
    Dialect,
    Step,
    ascii_lower,
    block,
    case,
    identifier,
    ranked,
)
from upstep.people.encode import LARGEST_VALUE


class PostgreSQL(Dialect):
    """Where others round to zero or infinity, PostgreSQL fails, so no value may come that far."""

    title = "PostgreSQL"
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

    def read_number(self, cell: str, x: str, words: Mapping[str, int]) -> list[str]:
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
            case([number, *self._words(x, words)], NOT_A_NUMBER),
            f"{case([*extremes, (is_large_single, shortest)], x)}::FLOAT8",
        ]

    def first_texts(self, texts: Sequence[str], most: int) -> str:
        closing = f"], NULL))[:{most}], '; '), '')"
        return block("NULLIF(ARRAY_TO_STRING((ARRAY_REMOVE(ARRAY[", texts, closing, ",")

    def largest(self, sizes: Sequence[tuple[str, str, str]], most: int) -> str:
        return block("ARRAY(", [ranked(sizes, most)], ")")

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
