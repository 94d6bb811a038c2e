"""Write a rule as an SQL query."""

import numpy as np

from upstep.files.cells import MISSING_WORDS
from upstep.response.scorecard import Scorecard, written_edge
from upstep.spec import Feature, Level, match_key


def to_sql(card: Scorecard, typical: np.ndarray | None, table: str, dialect: str) -> str:
    """Add the terms in the order that `Scorecard.score` does, so that the sums agree to the last bit."""
    terms = []
    for column, (name, feature) in enumerate(card.slots.spec.features.items()):
        weights = [f"{weight:.17e}" for weight in card.weights[card.slots.of(column)]]
        cell = f"applicant.{_identifier(name)}"
        branches = (_category_branches if feature.categorical else _number_branches)(feature, cell, weights)
        terms.append(
            "CASE"
            + "".join(f"\n        WHEN {test} THEN {value}" for test, value in branches)
            + "\n      END"
        )
    total = "\n    + ".join([*terms, f"{card.intercept:.17e}"])
    return (
        "SELECT scored.*, CASE WHEN upstep_score >= 0 THEN 1 WHEN upstep_score < 0 THEN 0 END AS approved\n"
        f"FROM (\n  SELECT applicant.*,\n      {total} AS upstep_score\n"
        f"  FROM {_identifier(table)} AS applicant\n) AS scored;\n"
    )


def _number_branches(feature: Feature, cell: str, weights: list[str]) -> list[tuple[str, str]]:
    branches = [(f"{cell} IS NULL", weights[-1])] if feature.missing else []
    # SQLite would take text for the number 0.
    branches.append((f"{cell} IS NULL OR {cell} <> {cell} + 0", "NULL"))
    coded = zip(feature.special, weights[len(feature.edges) + 1 :], strict=False)
    branches += [(f"{cell} + 0 = {code!r}", weight) for code, weight in coded]
    for (edge, included), weight in zip(map(written_edge, feature.edges), weights, strict=False):
        branches.append((f"{cell} + 0 {'<=' if included else '<'} {edge!r}", weight))
    return [*branches, ("1 = 1", f"{cell} * {weights[0]}" if feature.linear else weights[len(feature.edges)])]


def _category_branches(feature: Feature, cell: str, weights: list[str]) -> list[tuple[str, str]]:
    text = f"LOWER(TRIM(CAST({cell} AS TEXT)))"
    branches = [
        (f"{text} IN ({_spellings(level)})", weight)
        for level, weight in zip(feature.levels, weights, strict=False)
    ]
    if feature.missing:
        branches.append(
            (f"{cell} IS NULL OR {text} IN ({', '.join(map(_literal, MISSING_WORDS))})", weights[-1])
        )
    return branches


def _spellings(level: Level) -> str:
    written = str(level).strip()
    only_ascii_lowered = "".join(letter.lower() if letter.isascii() else letter for letter in written)
    forms = {written.lower(), only_ascii_lowered, match_key(level)}
    if not isinstance(level, str):
        forms |= {str(float(level)), str(int(level)) if level % 1 == 0 else str(level)}
    return ", ".join(map(_literal, sorted(forms)))


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
