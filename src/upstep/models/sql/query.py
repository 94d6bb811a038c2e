"""Write a rule as an SQL query that answers as `Policy.decisions` does."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from upstep.errors import UpstepError
from upstep.files.cells import YES_NO
from upstep.models.reasons import MOST_REASONS, SHORTFALL_ROUNDING
from upstep.models.scorecard import Scorecard, written_edge
from upstep.models.sql.categories import IN_DOUBT, read_category
from upstep.models.sql.dialect import (
    NOT_A_NUMBER,
    Dialect,
    Step,
    ascii_lower,
    block,
    case,
    identifier,
    table_name,
)
from upstep.models.sql.duckdb import DuckDB
from upstep.models.sql.postgres import PostgreSQL
from upstep.models.sql.sqlite import SQLite
from upstep.people.encode import (
    BAD_FORMULA,
    FAILED_FORMULA,
    LARGEST_VALUE,
    NO_CATEGORY,
    NO_NUMBER,
    NO_WEIGHT_FOR_MISSING,
    TOO_LARGE,
    UNSEEN,
    UNTRAINED,
    outside,
    takes_words,
)
from upstep.people.referrals import SHOWN
from upstep.spec import Feature, Spec, show
from upstep.spec.conditions import ROUNDING, Among, Condition, Inequality

DIALECTS = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgres": PostgreSQL(), "postgresql": PostgreSQL()}
# Each operator in a row deepens an expression, and SQLite and DuckDB stop at a depth of 1,000.
LONGEST_CHAIN = 250


@dataclass(frozen=True)
class _Column:
    """A feature, and what the query calls its cell, its value and its part of the score."""

    name: str
    feature: Feature
    suffix: str  # unique, and safe without quotes

    @property
    def cell(self) -> str:
        return f"applicant.{identifier(self.name)}"

    @property
    def value(self) -> str:
        return f"x{self.suffix}"

    @property
    def term(self) -> str:
        return f"term{self.suffix}"


def to_sql(card: Scorecard, typical: np.ndarray | None, table: str, dialect: str) -> str:
    """Return a query that adds each row's answer to a table. Reasons are ranked against `typical`."""
    if dialect not in DIALECTS:
        raise UpstepError(f'dialect must be "sqlite", "duckdb" or "postgres", not {dialect!r}.')
    sql, spec = DIALECTS[dialect], card.slots.spec
    added = _added_columns(sql, reasons=typical is not None)
    _check_columns(sql, spec.names(), added)
    columns = [
        _Column(name, feature, f"{place}_{re.sub('[^A-Za-z0-9]+', '_', name)[:30]}")
        for place, (name, feature) in enumerate(spec.features.items(), 1)
    ]
    terms = [
        f"{_term(sql, column, card.weights[card.slots.of(place)].tolist())} AS {column.term}"
        for place, column in enumerate(columns)
    ]
    steps = [
        *_reading(sql, columns),
        Step(
            "upstep_terms",
            "The rule: each feature's part of the score, and what refers a row.",
            [*terms, f"{_problem(sql, spec, columns)} AS referral"],
        ),
        *_scoring(sql, columns, card.intercept, typical),
    ]
    query = sql.query(table_name(table), spec.names(), steps, added)
    if "\0" in query:
        raise UpstepError("a name, category or reason holds a NUL character, which SQL cannot. Remove it.")
    return (
        f"-- Written by upstep for {sql.title}. Another engine needs its own dialect.\n"
        "-- The rule is in the step upstep_terms. A row is approved if its score is at least 0.\n"
        f"{query};\n"
    )


def _added_columns(sql: Dialect, reasons: bool) -> dict[str, str]:
    score = sql.answer("score")
    return {
        "upstep_score": score,
        "approved": f"CASE WHEN {score} >= 0 THEN 1 ELSE 0 END",
        "decision": case([(f"{score} >= 0", "'approve'"), (f"{score} < 0", "'deny'")], "'refer'"),
        "problem": sql.answer("referral"),
    } | {f"reason_{rank}": sql.reason(rank) for rank in range(1, MOST_REASONS + 1) if reasons}


def _check_columns(sql: Dialect, names: Sequence[str], added: Mapping[str, str]) -> None:
    if len(names) > sql.most_features:
        raise UpstepError(
            f"the rule has {len(names):,} features, and a query for {sql.title} can take "
            f"{sql.most_features:,}. Use fewer, or DuckDB."
        )
    taken = {name: f"the column {name!r} that the query adds" for name in added}
    for name in names:
        if (folded := ascii_lower(name)) in taken:
            raise UpstepError(f"SQL cannot tell the feature {name!r} from {taken[folded]}. Rename it.")
        taken[folded] = f"the feature {name!r}"


def _reading(sql: Dialect, columns: Sequence[_Column]) -> Iterator[Step]:
    readings = {
        column.value: read_category(sql, column.feature, column.cell, column.value)
        if column.feature.categorical
        else sql.read_number(column.cell, column.value, YES_NO if takes_words(column.feature) else {})
        for column in columns
    }
    count = max(map(len, readings.values()))
    for step in range(count):
        comment = f"Read the cells, step {step + 1} of {count}."
        if step == count - 1:
            comment += (
                " Each is now a number, a category's position, or NULL if missing.\n"
                f"-- Bad cells are marked: NaN is no number, {UNSEEN} an unknown category, "
                f"{FAILED_FORMULA} a failed formula, {IN_DOUBT} a spelling in doubt."
            )
        selected = [f"{own[step]} AS {x}" if step < len(own) else x for x, own in readings.items()]
        yield Step(f"upstep_read_{step + 1}", comment, selected)


def _term(sql: Dialect, column: _Column, weights: list[float]) -> str:
    feature, x, written = column.feature, column.value, list(map(sql.number, weights))
    branches = [(f"{x} IS NULL", written[-1])] if feature.missing else []
    if feature.categorical:
        branches += [
            (f"{x} = {position}", f"{written[position]} -- {level!r}")
            for position, level in enumerate(feature.levels)
        ]
        return case(branches)
    bins = len(feature.edges) + 1
    branches += [(f"{x} = {sql.number(c)}", w) for c, w in zip(feature.codes, written[bins:], strict=False)]
    for (edge, included), weight in zip(map(written_edge, feature.edges), written, strict=False):
        branches.append((f"{x} {'<=' if included else '<'} {sql.number(edge)}", weight))
    for test, end in zip("<>", feature.cap or (), strict=False):
        if math.isfinite(end):
            branches.append(
                (f"{x} {test} {sql.number(end)}", f"{sql.number(weights[0] * end)} -- flat past its cap")
            )
    return case(branches, sql.times(weights[0], x) if feature.linear else written[bins - 1])


def _problem(sql: Dialect, spec: Spec, columns: Sequence[_Column]) -> str:
    """Say what is unreadable, or else which knock-outs apply, or else what is impossible."""
    by_name = {column.name: column for column in columns}
    numbers_first = sorted(columns, key=lambda column: column.feature.categorical)
    kinds = [
        [_unreadable(sql, column) for column in numbers_first],
        [
            f"-- {knockout.when!r}\n" + case([(_meets(sql, condition, by_name), sql.text(knockout.reason))])
            for knockout, condition in zip(spec.refer, spec.knockouts(), strict=True)
        ],
        [_impossible(sql, column) for column in columns],
    ]
    return block("COALESCE(", [sql.first_texts(texts, SHOWN) for texts in kinds if texts], ")", ",")


def _quoting(sql: Dialect, column: _Column, why: str) -> str:
    opening, closing = sql.text(f"{column.name}: '"), sql.text(f"' {why}")
    return f"{opening} || SUBSTR(TRIM(CAST({column.cell} AS TEXT)), 1, 60) || {closing}"


def _unreadable(sql: Dialect, column: _Column) -> str:
    if column.feature.categorical:
        mark, why = str(FAILED_FORMULA), BAD_FORMULA
    else:
        mark, why = NOT_A_NUMBER, NO_NUMBER
    return case([(f"{column.value} = {mark}", _quoting(sql, column, why))])


def _impossible(sql: Dialect, column: _Column) -> str:
    def said(why: str) -> str:
        return sql.text(f"{column.name}: {why}")

    feature, x, branches = column.feature, column.value, []
    if not feature.missing:
        branches.append((f"{x} IS NULL", said(NO_WEIGHT_FOR_MISSING)))
    if not feature.categorical:
        huge = f"ABS({x}) > {sql.number(LARGEST_VALUE)}"
        branches.append((huge, said(TOO_LARGE)))
    elif feature.other is None:
        branches.append((f"{x} = {UNSEEN}", _quoting(sql, column, NO_CATEGORY)))
    else:
        why = "may be one of its categories, in a spelling that SQL cannot match"
        branches.append((f"{x} = {IN_DOUBT}", _quoting(sql, column, why)))
    if feature.untrained:
        codes = ", ".join(map(sql.number, feature.untrained))
        why = sql.text(f"' {UNTRAINED}")
        shown = case([(f"{x} = {sql.number(own)}", said(f"'{show(own)}")) for own in feature.untrained])
        branches.append((f"{x} IN ({codes})", f"{shown} || {why}"))
    if feature.valid:
        low, high = map(sql.number, np.clip(feature.valid, -LARGEST_VALUE, LARGEST_VALUE))
        beyond = [f"{x} NOT BETWEEN {low} AND {high}", *_not_a_code(sql, column)]
        value = f"REPLACE(CAST({x} AS TEXT) || ' ', '.0 ', ' ')"
        why = sql.text(outside(*feature.valid))
        branches.append((" AND ".join(beyond), f"{said('')} || {value} || {why}"))
    return case(branches)


def _not_a_code(sql: Dialect, column: _Column) -> list[str]:
    codes = ", ".join(map(sql.number, column.feature.codes))
    return [f"{column.value} NOT IN ({codes})"] if codes else []


def _meets(sql: Dialect, condition: Condition, columns: Mapping[str, _Column]) -> str:
    """Write a knock-out's condition. Nothing is negated above a test, so NULL can stand for false."""
    if isinstance(condition, Inequality):
        return _inequality(sql, condition, columns)
    if isinstance(condition, Among):
        x = columns[condition.name].value
        listed = ", ".join(map(sql.number, sorted(value for value in condition.values if value is not None)))
        tests = [f"{x} IN ({listed})"] if listed else []
        among = _joined(tests + [f"{x} IS NULL"] * (None in condition.values), every=False)
        return among if condition.inside else f"NOT COALESCE({among}, 1 = 0)"
    return _joined([_meets(sql, part, columns) for part in condition.parts], condition.every)


def _inequality(sql: Dialect, inequality: Inequality, columns: Mapping[str, _Column]) -> str:
    """Compare as `knockouts.meets` does: only amounts, and within `ROUNDING` of the terms' sizes."""
    if len(inequality.new) > LONGEST_CHAIN:
        raise UpstepError(
            f"a [[refer]] rule adds up {len(inequality.new):,} features, and in SQL the limit is "
            f"{LONGEST_CHAIN}. Give their sum a column of its own."
        )
    terms, tests = [], []
    for name, factor in inequality.new.items():
        column = columns[name]
        terms.append(sql.times(factor, column.value))
        tests += _not_a_code(sql, column) + [f"{column.value} >= 0"] * column.feature.categorical
    excess = " + ".join([sql.number(-inequality.bound), *terms])
    size = " + ".join([sql.number(abs(inequality.bound)), *(f"ABS({term})" for term in terms)])
    sign, slack = ("<", -ROUNDING) if inequality.strict else ("<=", ROUNDING)
    return _joined([*tests, f"{excess} {sign} {sql.times(slack, f'({size})')}"], every=True)


def _joined(tests: Sequence[str], every: bool) -> str:
    if len(tests) <= 1:
        return tests[0] if tests else f"1 = {int(every)}"
    if len(tests) > LONGEST_CHAIN:
        tests = [_joined(tests[: len(tests) // 2], every), _joined(tests[len(tests) // 2 :], every)]
    return "(" + f"\n  {'AND' if every else 'OR'} ".join(tests) + ")"


def _scoring(
    sql: Dialect, columns: Sequence[_Column], intercept: float, typical: np.ndarray | None
) -> Iterator[Step]:
    """Add the terms in the order that `Scorecard.score` does, so that the sums agree to the last bit."""
    addends = [*(column.term for column in columns), sql.number(intercept)]
    kept = ["referral", *(column.term for column in columns if typical is not None)]
    for step, start in enumerate(range(0, len(addends), LONGEST_CHAIN), 1):
        added = "\n+ ".join(["score"] * (start > 0) + addends[start : start + LONGEST_CHAIN])
        later = [column.term for column in columns[start + LONGEST_CHAIN :] if typical is None]
        score = block("CASE WHEN referral IS NULL THEN", [added], "END AS score")
        yield Step(
            f"upstep_sum_{step}", "Add the terms in order, and last the intercept.", [score, *kept, *later]
        )
    reasons = "NULL"
    if typical is not None:
        shortfalls = [
            (
                sql.text(column.name),
                f"{sql.number(usual)} - {column.term}",
                sql.number(SHORTFALL_ROUNDING * abs(usual)),
            )
            for column, usual in zip(columns, typical.tolist(), strict=True)
        ]
        reasons = case([("score < 0", sql.largest(shortfalls, MOST_REASONS))])
    comment = "Reasons, if asked for, are the terms of a denial that fall farthest below their benchmarks."
    yield Step("upstep_answer", comment, ["score", "referral", f"{reasons} AS reasons"])
