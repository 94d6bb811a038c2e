"""DuckDB, which works on whole columns, so the query has no subquery a row."""

import string
from collections.abc import Mapping, Sequence

from upstep.models.sql.dialect import (
    CODE_NUMBER,
    NOT_A_NUMBER,
    PLAIN_NUMBER,
    SPACES,
    Dialect,
    Step,
    block,
    case,
)


class DuckDB(Dialect):
    title = "DuckDB"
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

    def read_number(self, cell: str, x: str, words: Mapping[str, int]) -> list[str]:
        """The tests of type are settled before any row is read, so a column of numbers skips the rest."""
        text, kind = f"CAST({cell} AS TEXT)", f"TYPEOF({cell})"
        flags = ", 'BOOLEAN'" if words else ""
        direct = f"{kind} IN ('DOUBLE', 'BIGINT', 'INTEGER', 'SMALLINT', 'TINYINT'{flags})"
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
            case([*branches, *self._words(x, words)], NOT_A_NUMBER),
        ]

    def first_texts(self, texts: Sequence[str], most: int) -> str:
        closing = f"] IF said IS NOT NULL][:{most}], '; '), '')"
        return block("NULLIF(ARRAY_TO_STRING([said FOR said IN [", texts, closing, ",")

    def largest(self, sizes: Sequence[tuple[str, str, str]], most: int) -> str:
        rows = (
            f"{{'size': {size}, 'place': -{place}, 'name': {name}, 'floor': {floor}}}"
            for place, (name, size, floor) in enumerate(sizes, 1)
        )
        closing = f"] IF own['size'] > own['floor']], 'DESC')[:{most}]]"
        return block("[kept['name'] FOR kept IN LIST_SORT([own FOR own IN [", rows, closing, ",")

    def query(self, table: str, features: Sequence[str], steps: Sequence[Step], added: dict[str, str]) -> str:
        """The row rides through the steps as one struct."""
        rows = ["SELECT upstep_row AS applicant", f"FROM {table} AS upstep_row", self._no_clash(added)]
        parts = [block("upstep_rows AS (", rows, ")"), *self._chain(steps, "upstep_rows", ["applicant"])]
        lines = ["WITH", ",\n".join(parts), self._select("applicant", added)]
        return "\n".join([*lines, f"FROM {steps[-1].name} AS answer"])
