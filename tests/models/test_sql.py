"""The exported query answers as `decisions` does, in each engine."""

import os
import re
import sqlite3
import unicodedata
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest
from plain import feature, rule_of
from randomness import as_table, random_case

from upstep import Policy, Spec, UpstepError
from upstep.files.cells import NO_NUMBER_WORDS, YES_NO
from upstep.models.sql import query
from upstep.models.sql.categories import SETTLED

pytestmark = pytest.mark.filterwarnings("ignore::upstep.errors.ReferralWarning")

DIALECTS = ["sqlite", "duckdb", "postgres"]
WIDE = [f"F{place}" for place in range(300)]
NEAR_HALFWAY = [0.627137, -0.982238, 0.710295493]  # between two doubles: SQLite 3.40 reads them one bit off
FAILURES = (sqlite3.Error, duckdb.Error, psycopg.Error)
TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Float32: "REAL",
    pl.Int64: "BIGINT",
    pl.Int16: "SMALLINT",
    pl.Boolean: "BOOLEAN",
    pl.String: "TEXT",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def wording(problem):
    """Leave out what each engine prints in its own way: an exponent, and a tab around a cell."""
    return problem and re.sub(r"\S+e[+-]?\d+(?= is outside)|\t", "", problem)


class Engine:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def run(self, sql):
        cursor = self.connection.execute(sql)
        names = [column[0] for column in cursor.description or ()]
        rows = cursor.fetchall() if names else []
        return {name: [row[place] for row in rows] for place, name in enumerate(names)}

    def load(self, table, name="applicants", write=quoted, types=None):
        """Create a table, with a first column `n` that numbers the rows."""
        kinds = {column: (types or {}).get(column) or TYPES[kind] for column, kind in table.schema.items()}
        self.run(f"DROP TABLE IF EXISTS {name}")
        self.run(f"CREATE TABLE {name} (n INTEGER, {', '.join(f'{write(c)} {k}' for c, k in kinds.items())})")
        rows = table.with_row_index("n").rows()
        if self.dialect == "postgres":
            with self.connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        elif self.dialect == "duckdb":
            self.connection.register("loaded", table.with_row_index("n").to_arrow())
            self.run(f"INSERT INTO {name} SELECT * FROM loaded")
        else:
            self.connection.executemany(f"INSERT INTO {name} VALUES (?{', ?' * table.width})", rows)

    def answers(self, policy, name="applicants", **options):
        return self.run(policy.to_sql(name, dialect=self.dialect, **options))

    def agrees(self, policy, table, name="applicants", **options):
        """Check every added column against `decisions`, with no tolerance, and return the answers."""
        found, wanted = self.answers(policy, name, **options), policy.decisions(table, **options)
        reasons = [column for column in wanted.columns if column.startswith("reason_")]
        assert list(found)[1 + table.width :] == ["upstep_score", "approved", "decision", "problem", *reasons]
        assert list(map(wording, found["problem"])) == list(map(wording, wanted["problem"]))
        for column in ["decision", "approved", "score", *reasons]:
            assert found[column.replace("score", "upstep_score")] == wanted[column].to_list(), column
        return found

    def check(self, policy, table):
        self.load(table)
        return self.agrees(policy, table)


@pytest.fixture(params=DIALECTS)
def engine(request):
    """An empty database, with a second schema called risk."""
    if request.param == "sqlite":
        connection = sqlite3.connect(":memory:")
        connection.execute("ATTACH ':memory:' AS risk")
    elif request.param == "duckdb":
        connection = duckdb.connect()
        connection.execute("CREATE SCHEMA risk")
    elif address := os.environ.get("UPSTEP_TEST_POSTGRES"):
        connection = psycopg.connect(address)  # nothing is committed
        connection.execute("CREATE SCHEMA IF NOT EXISTS risk")
    else:
        pytest.skip("UPSTEP_TEST_POSTGRES names no PostgreSQL server; .ci/run starts one")
    yield Engine(request.param, connection)
    connection.close()


def rule(weights, intercept, features, refer=(), reference=None):
    spec = Spec(
        features={name: {"role": "unactionable"} | keys for name, keys in features.items()},
        refer=[{"when": when, "reason": f"rule {place}"} for place, when in enumerate(refer)],
    )
    return Policy.from_linear(weights, intercept, spec, reference)


def category_rule(levels, **keys):
    """Give each level, and a missing value, a score of its own."""
    return rule(range(len(levels) + 1), -1, {"c": {"categories": levels, "missing": True} | keys})


def random_knockout(rng, spec):
    numbers = [name for name, feature in spec.features.items() if not feature.categorical]
    tests = []
    for name in rng.choice(spec.names(), 3):
        other, feature = rng.choice(numbers), spec.features[name]
        forms = ["missing({a})"]
        if feature.categorical:
            forms += ["{a} == 'q'", "{a} not in ['p', 'r']", *["{a} > 'q'", "{a} <= 'q'"] * feature.ordered]
        else:
            forms += ["{a} == 3", "{a} in [1, 2]", "{a} != 0", "{a} >= 2", "0.1 * {a} + 0.2 * {b} > 0.3"]
        tests.append(rng.choice(["", "not "]) + rng.choice(forms).format(a=name, b=other))
    return rng.choice(["{} and {} and {}", "({} or {}) and {}", "not ({} or {} and {})"]).format(*tests)


def spoiled(rng, column):
    """Spoil one cell in twenty. Numbers stay numbers, or become text."""
    if column.dtype == pl.String:
        bad = [None, "", "N/A", " Q ", "r.", "'s", "other", "#REF!", "3"]
    elif rng.random() < 0.5:
        bad = [None, np.nan, np.inf, -np.inf, 1e200, -1e-320, 99.0, -0.25]
    else:
        column, bad = column.cast(pl.String), [None, "?", " none", "many", "1e999", "2 ", "Yes", "1..2", "-7"]
    cells = [bad[rng.integers(len(bad))] if rng.random() < 0.05 else cell for cell in column]
    return pl.Series(column.name, cells, column.dtype)


@pytest.mark.parametrize("seed", range(int(os.environ.get("UPSTEP_TEST_SEEDS", 12))))
def test_random_rules_on_spoiled_tables(engine, seed):
    rng = np.random.default_rng(seed)
    drawn, values = random_case(seed, continuous=True, linked=False, size=7, people=300)
    clean, changes = as_table(drawn.spec, values), {}
    for name, one in drawn.spec.features.items():
        limit = {"other": "s"} if one.categorical else {"valid": (0, one.max + 1)}
        changes[name] = dict.fromkeys(["withhold_cost", "disclose_cost"]) | (
            limit if rng.random() < 0.5 else {}
        )
    spec = drawn.spec.replace_features(changes)
    plain = Policy.from_linear(drawn.weights, drawn.intercept, spec, clean)
    spec = plain.spec.replace(refer=[{"when": random_knockout(rng, spec), "reason": why} for why in "AB"])
    table = pl.DataFrame([spoiled(rng, column) for column in clean])
    engine.check(plain, table)
    engine.agrees(Policy.from_linear(drawn.weights, drawn.intercept, spec), table)


def test_a_trained_rule(engine, loan_policy, loans):
    table = loans.select(loan_policy.spec.names())
    found = engine.check(loan_policy, table)
    assert {"approve", "deny"} <= set(found["decision"])
    assert any(found["reason_4"])
    assert engine.agrees(loan_policy, table, reasons="all")["reason_1"] != found["reason_1"]
    assert "reason_1" not in engine.agrees(loan_policy, table, reasons=None)


def test_equal_shortfalls_rank_in_spec_order_and_rounding_is_no_shortfall(engine):
    features = {name: {} for name in "edcbaz"}
    reference = pl.DataFrame({name: [0.1 if name == "z" else 1.0] * 3 for name in features})
    table = pl.DataFrame([[0.0] * 5 + [0.1], [1.0] * 4 + [0.0, 0.1]], list(features), orient="row")
    policy = rule([1] * 6, -5, features, reference=reference)
    assert policy.reference.features["z"].cutoff_term > 0.1
    found = engine.check(policy, table)
    assert [found[f"reason_{rank}"] for rank in (1, 2, 4)] == [["e", "a"], ["d", None], ["b", None]]


@pytest.mark.parametrize("weight", [0.3, -1e-30, 0, 1e99])
@pytest.mark.parametrize("keys", [{}, {"missing": True, "valid": (-np.inf, 1e50)}])
def test_extreme_doubles(engine, weight, keys):
    cells = [np.nan, -np.nan, np.inf, -np.inf, None, 1.7e308, -1e101, 1e100, 5e-324, 1e-323, -1e-300, -0.0]
    policy = rule([weight] + [2] * bool(keys), 0, {"x": keys}, refer=["1e-9 * x < 0", "1e9 * x > 1e120"])
    engine.check(policy, pl.DataFrame({"x": cells}))
    engine.agrees(rule([weight] + [2] * bool(keys), 0, {"x": keys}), pl.DataFrame({"x": cells}))


def test_numbers_held_as_text(engine):
    cells = ["12", " 12\t", "\xa012", "+1.5", "-.5", "5.", "007", "1E3", "1e-3", "-0", "9007199254740993"]
    cells += [
        "1e999",
        "-1e999",
        "1e-999",
        "1e99999999999",
        "1e-99999999999",
        "0e99999",
        "1e0000002",
        "9" * 400,
    ]
    cells += [
        "0." + "0" * 400 + "1",
        "inf",
        "-Infinity",
        "-nan",
        None,
        *NO_NUMBER_WORDS,
        *YES_NO,
        " TRUE",
        "Na",
    ]
    cells += [
        "many",
        "12abc",
        "1e",
        "e5",
        "1e+",
        "1.2.3",
        "--1",
        "+-1",
        "+",
        "0x10",
        "1_000",
        "#DIV/0!",
        "1\n2",
    ]
    cells += map(repr, NEAR_HALFWAY)
    engine.check(rule([0.25, -5], 0, {"x": {"missing": True}}), pl.DataFrame({"x": cells}))


def test_a_number_in_any_other_notation_is_referred(engine):
    cells = ["38,5", "1,200", "$12", "35%", "(35)", "1 000", "１２"]
    engine.load(pl.DataFrame({"x": cells}))
    assert engine.answers(rule([1], 0, {"x": {}}))["problem"] == [f"x: '{c}' is not a number" for c in cells]


def test_columns_of_every_type(engine):
    table = pl.DataFrame(
        {
            "flag": [True, False, None, True],
            "word": ["yes", "No", "Y", "f"],
            "small": pl.Series([32767, -3, 0, 7], dtype=pl.Int16),
            "large": [2**62 + 1, -(2**63), 3, 9],
            "exact": ["0.1", "123456.789", "-0.3", "17"],
        }
    )
    features = {name: {} for name in table.columns} | {"flag": {"missing": True}}
    engine.load(table, types={"exact": "NUMERIC(30, 20)"})
    found = engine.agrees(rule([1, -4, 2, 3, 1e-18, 0.7], -3, features), table)
    assert [Decimal(str(cell)) for cell in found["exact"]] == list(map(Decimal, table["exact"]))


def test_single_precision_counts_as_it_prints(engine):
    if engine.dialect == "sqlite":
        pytest.skip("SQLite has no single precision")
    rng = np.random.default_rng(0)
    cells = [0.3, -99.9, np.nan, np.inf, *(rng.normal(size=3000) * 10.0 ** rng.integers(-12, 12, 3000))]
    cells += [134_219_000, 3.4028235e38, None]
    table = pl.DataFrame({"x": cells, "y": cells}).cast(pl.Float32)
    policy = rule([1, -1, 50, 0.1], 0, {"x": {"bins": [0.3], "special": [-99.9]}, "y": {}})
    assert engine.check(policy, table)["decision"][:4] == ["approve", "approve", "refer", "refer"]


@pytest.mark.parametrize("kind", ["INTEGER", "NUMERIC(6, 2)", "REAL", "DOUBLE PRECISION", "TEXT"])
@pytest.mark.parametrize(("weight", "intercept", "x"), [(0.3, -3, 10), (0.1, -0.3, 3), (-0.1, 0.3, 3)])
def test_ties_fall_as_in_doubles(engine, kind, weight, intercept, x):
    table = pl.DataFrame({"x": [x - 1, x, x + 1]})
    engine.load(table, types={"x": kind})
    engine.agrees(rule([weight], intercept, {"x": {}}), table)


def test_every_constant_is_read_to_the_last_bit(engine):
    rng, sql = np.random.default_rng(0), query.DIALECTS[engine.dialect]
    values = NEAR_HALFWAY + (rng.normal(size=1000) * 10.0 ** rng.integers(-30, 30, 1000)).tolist()
    rows = ", ".join(f"({sql.number(value)})" for value in values)
    assert list(engine.run(f"VALUES {rows}").values()) == [values]


def test_both_kinds_of_bin_edge(engine):
    cells = [float(np.nextafter(edge, edge + way)) for edge in (0.3, 35) for way in (-1, 0, 1)]
    found = engine.check(rule([1, 2, 3], 0, {"x": {"bins": [0.3, cells[3]]}}), pl.DataFrame({"x": cells}))
    assert found["upstep_score"] == [1, 1, 2, 2, 3, 3]


SPELLINGS = [
    *[
        "Owner",
        " OWNER\t",
        "owner.",
        "owner..",
        "'owner",
        "self  employed",
        "Self\xa0\nEmployed",
        "selfemployed",
    ],
    *[
        "3",
        "3.0",
        "+3.",
        "03",
        "3.50",
        "3,5",
        "3,50",
        "3,0",
        "30",
        "3.0.",
        "-0",
        "0.0",
        "01",
        "1",
        "1.0",
        "1,0",
    ],
    *["yes", "Y", "TRUE", "no", "f", "0", "yes.", "none", "'-none", "Inc", "inc.", "INC..", "rl", ".", "a%"],
    *[None, "", " ", "?", "NA", "n/a.", "NaN", "\\N", "#N/A", "#DIV/0!", "#NAME?", "#a!", "#ИМЯ?"],
    *[
        "École",
        "ÉCOLE",
        "ecole",
        "STRASSE",
        "Straße",
        "İzmir",
        "izmir",
        "ΟΔΟΣ",
        "οδοσ",
        "Zürich",
        "東京",
        ".00",
        "m²",
    ],
    *["ЧАСТНЫЙ ПРЕДПРИНИМАТЕЛЬ БЕЗ ЮРЛИЦА", "частный предприниматель без юрлица"],
]


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    "levels",
    [
        ["Owner", "Self employed", "-none", "Inc..", "a_"],
        [3, 3.5, "01", 1, 0],
        ["yes", "no"],
        [True, False],
        [0, 1],
        ["3,5", "Y"],
        ["yes", "no", "none", "NA", "#DIV/0!"],
        ["école", "Straße", "İzmir", "Οδός", "οδος", "m²", "Частный предприниматель без юрлица"],
        ["izmir", "ecole", "東京"],
    ],
)
def test_categories_match_as_in_the_encoder(engine, levels, pooled):
    policy = category_rule([*levels, "rest"], other="rest") if pooled else category_rule(levels)
    engine.check(
        policy, pl.DataFrame({"c": [c for c in SPELLINGS if c != "m²" or c in levels or not pooled]})
    )


@pytest.mark.parametrize(
    "cells",
    [[True, False, None], [1, 0, 7, 10, None], [1.0, 0.0, 10.0, 0.5, None, np.nan, -np.nan]],
)
@pytest.mark.parametrize("levels", [["no", "yes", "rest"], [0, 1, "rest"]])
def test_categories_in_columns_that_are_not_text(engine, levels, cells):
    engine.check(category_rule(levels, other="rest"), pl.DataFrame({"c": cells}))


def test_a_spelling_that_sql_cannot_match_is_referred_and_not_pooled(engine):
    policy = category_rule(["école", "fine", "Cafe\u0301", "rest"], other="rest")
    table = pl.DataFrame({"c": ["e\u0301cole", "ﬁne", "ＦＩＮＥ", "\u2003fine", "CAFE\u0301", "CAFÉ"]})
    assert policy.decisions(table)["score"].to_list() == [-1, 0, 0, 0, 1, 1]
    engine.load(table)
    found = engine.answers(policy)
    assert found["upstep_score"] == [None] * 4 + [1, 1]
    assert "a spelling that SQL cannot match" in found["problem"][0]


def test_a_long_double_is_never_taken_for_another_category(engine):
    table = pl.DataFrame({"c": [0.3, 0.1 + 0.2, 1 / 3, 1e-5, 1e15]})
    policy = category_rule([0.3, 1 / 3, 1e-5, 1e15, "rest"], other="rest")
    engine.load(table)
    scores = zip(engine.answers(policy)["upstep_score"], policy.decisions(table)["score"], strict=True)
    assert next(scores) == (-1, -1)
    assert all(found in (wanted, None) for found, wanted in scores)


def test_settled_characters_need_no_normalising():
    for letter in re.findall(f"[{SETTLED}]", "".join(map(chr, range(2**16)))):
        assert unicodedata.normalize("NFKC", letter) == letter
        assert not unicodedata.combining(letter)
        assert letter.isascii() or not (letter.isspace() or letter.isdecimal())


def test_a_collation_does_not_merge_categories(engine):
    collation = {"sqlite": "NOCASE", "duckdb": "NOACCENT", "postgres": '"POSIX"'}[engine.dialect]
    table = pl.DataFrame({"c": ["cote", "côte", "coté", "CÔTE"]})
    engine.load(table, types={"c": f"TEXT COLLATE {collation}"})
    engine.agrees(category_rule(["cote", "côte"]), table)


def test_problems_come_in_order_of_kind_and_codes_are_valid(engine):
    features = {"x": {"valid": (0, 10), "special": [-9]}, "y": {}, "c": {"categories": ["a"]}}
    table = pl.DataFrame(
        {"x": [99, 99, 99, -9, 1], "y": ["many", "5", None, "0", "?!"], "c": [*"aaba", "#REF!"]}
    )
    assert engine.check(rule([1] * 4, 0, features, ["y > 1", "y + x > 50"]), table)["problem"] == [
        "y: 'many' is not a number",
        "rule 0; rule 1",
        "x: 99 is outside the valid range, 0 to 10; y: it is missing (NaN), and the rule has no weight for "
        "that; c: 'b' is not one of its known categories",
        None,
        "y: '?!' is not a number; c: '#REF!' is a formula that failed",
    ]


@pytest.mark.parametrize("write", [quoted, str])
def test_quoted_and_unquoted_columns_of_a_view_in_a_schema(engine, write):
    table = pl.DataFrame({"DebtRatio": [1, 5], "age": [3, 2], "Source": [1, 1], "applicant": [0, 0]})
    engine.load(table, "risk.base", write)
    engine.run(f"CREATE VIEW risk.t AS SELECT * FROM {'' if engine.dialect == 'sqlite' else 'risk.'}base")
    engine.agrees(rule([-1, 1, 1, 1], 0, {name: {} for name in table.columns}), table, "risk.t")


@pytest.mark.parametrize(
    ("given", "created"),
    [("order", '"order"'), ("My Table", '"My Table"'), ('risk."a.b"', 'risk."a.b"'), ("upstep_terms",) * 2],
)
def test_table_names(engine, given, created):
    table = pl.DataFrame({"x": [1, 1, -1]})
    engine.load(table, created)
    engine.agrees(rule([1], 0, {"x": {}}), table, given)


@pytest.mark.parametrize("text", ['x"; DROP TABLE t; --', "O'Neil\\' %s ? :a $1", "two\n  lines /* É {0}"])
def test_users_text_stays_text(engine, text):
    table = pl.DataFrame({text: [text, "b", "c", "d"]})
    features = {text: {"role": "unactionable", "categories": [text, "b", "c"]}}
    policy = Policy.from_linear([-1, 1, 1], 0, Spec(features=features), table[:3])
    engine.load(table, quoted(text))
    assert engine.agrees(policy, table, text)["reason_1"][0] == text
    spec = Spec(features={"n": {"role": "unactionable"}}, refer=[{"when": "n > 2", "reason": text}])
    assert engine.answers(Policy.from_linear([1], 0, spec), text)["problem"] == [None] * 3 + [text]


@pytest.mark.parametrize("name", ["Incme", "incme"])
@pytest.mark.parametrize("keys", [{}, {"categories": ["rest"], "other": "rest"}])
def test_an_absent_column_is_an_error(engine, name, keys):
    engine.load(pl.DataFrame({"Income": [1]}))
    with pytest.raises(FAILURES, match=r"(?i)incme"):
        engine.answers(rule([1, 1], 0, {name: keys | {"missing": True}}))


@pytest.mark.parametrize("name", ["approved", "decision", "problem", "upstep_score"])
def test_an_old_answer_in_the_table_is_an_error(engine, name):
    engine.load(pl.DataFrame({"x": [-1], name: [1]}))
    with pytest.raises(FAILURES, match=rf"(?is)ambiguous.*{name}|{name}.*ambiguous"):
        engine.answers(rule([1], 0, {"x": {}}))


@pytest.mark.parametrize("other", [1, 2])
def test_a_query_for_another_engine_fails(engine, other):
    engine.load(pl.DataFrame({"x": [np.nan]}))
    dialect = DIALECTS[DIALECTS.index(engine.dialect) - other]
    with pytest.raises(FAILURES, match="export with --dialect" if dialect == "sqlite" else None):
        engine.run(rule([1], 0, {"x": {}}).to_sql(dialect=dialect))


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_postgres_stops_where_it_would_print_doubles_rounded(engine):
    engine.load(pl.DataFrame({"x": [0.1 + 0.2]}))
    engine.run("SET extra_float_digits = 0")
    with pytest.raises(psycopg.Error, match="SET extra_float_digits"):
        engine.answers(rule([1], 0, {"x": {}}))


def test_the_query_can_be_stored_and_filtered(engine, loan_policy, loans):
    table = loans.select(loan_policy.spec.names())[:200]
    engine.load(table)
    engine.run(f"CREATE VIEW answers AS {loan_policy.to_sql(dialect=engine.dialect)}")
    found = engine.run("SELECT n FROM answers WHERE decision = 'approve' ORDER BY n")["n"]
    assert found == np.flatnonzero(loan_policy.decide(table)).tolist()


@pytest.mark.parametrize(
    ("engine", "size", "reasons"),
    [*((name, 300, "cutoff") for name in DIALECTS), ("sqlite", 1900, "cutoff"), ("sqlite", 1900, None)],
    indirect=["engine"],
)
def test_a_wide_rule(engine, size, reasons):
    rng, names = np.random.default_rng(0), [f"F{place}" for place in range(size)]
    table = pl.DataFrame(rng.normal(size=(12, size)), names)
    policy = rule(rng.normal(size=size), 0, {name: {} for name in names}, reference=table)
    table = pl.concat([table, table.clear(1)])
    engine.load(table)
    assert set(engine.agrees(policy, table, reasons=reasons)["decision"]) == {"approve", "deny", "refer"}


@pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
def test_a_knockout_with_more_tests_than_an_expression_may_be_deep(engine):
    policy = rule([1], 0, {"x": {}}, [" or ".join(["x<0", *["x>9"] * 1200, "x==5"])])
    assert engine.check(policy, pl.DataFrame({"x": [-1, 1, 5]}))["approved"] == [0, 1, 0]


def test_a_column_of_dates_is_referred(engine):
    engine.load(pl.DataFrame({"x": ["2024-01-31"]}), types={"x": "DATE"})
    assert engine.answers(rule([1], 0, {"x": {}}))["problem"] == ["x: '2024-01-31' is not a number"]


@pytest.mark.parametrize(
    ("names", "refer", "options", "message"),
    [
        (["x"], [], {"dialect": "oracle"}, "dialect must be .* not 'oracle'"),
        (["x"], [], {"table": "risk..t"}, "not the name of a table"),
        (["x"], [], {"table": ""}, "not the name of a table"),
        (["x\0"], [], {}, "NUL"),
        (["x"], ["1e250 * x > 1"], {}, "too large"),
        (["x", "X"], [], {}, "'X' from the feature 'x'"),
        (WIDE, [" + ".join(WIDE) + " > 0"], {}, "adds up 300 features"),
        (["Decision"], [], {}, "'Decision' from the column 'decision'"),
        ([f"f{place}" for place in range(1700)], [], {"dialect": "postgresql"}, "1,700 features"),
    ],
)
def test_refusals(names, refer, options, message):
    policy = rule([1] * len(names), 0, {name: {} for name in names}, refer)
    with pytest.raises(UpstepError, match=message):
        policy.to_sql(**options)


def test_the_command_passes_on_its_options(folder, upstep, loan_policy):
    upstep("export model.json --out rule.sql --table risk.t --dialect postgresql --reasons all")
    assert Path("rule.sql").read_text("utf-8") == loan_policy.to_sql(
        "risk.t", dialect="postgres", reasons="all"
    )


def test_an_untrained_code_and_a_word_among_amounts_are_referred(engine):
    policy = rule_of([1, 5, 5], 0, k=feature(max=9, special=[-9, -8], untrained=[-9]))
    table = pl.DataFrame({"k": ["-9", "-8", "false", "N", "#N/A", "0"]})
    engine.check(policy, table)
    assert policy.decisions(table)["approved"].to_list() == [False, True, False, False, False, True]
