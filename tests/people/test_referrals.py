"""Approve, deny or refer: every row gets a line, and garbage wins nothing."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from plain import feature, gaussian_table

from upstep import (
    DataError,
    Policy,
    ReferralWarning,
    Spec,
    SpecError,
    StrategicClassifier,
    baselines,
    compare,
    read_table,
    report,
)

pytestmark = pytest.mark.filterwarnings("ignore::upstep.ReferralWarning")

SPOILED = {
    3: ("Savings", "lots", "Savings: 'lots' is not a number"),
    5: ("Contract", "Intern", "Contract: 'Intern' is not one of its known categories"),
    8: ("Income", None, "Income: it is missing"),
    13: ("Income", "99999999", "Income: 99999999 is outside the valid range, 0 to "),
    21: ("DebtToIncome", "-4", "DebtToIncome: -4 is outside the valid range"),
    34: ("Savings", "inf", "Savings: it is infinity"),
}


@pytest.fixture(scope="module")
def spoiled(loans):
    table = loans[:200].cast(pl.String)
    for row, (name, cell, _) in SPOILED.items():
        table[row, name] = cell
    return table


def test_a_bad_row_is_referred_and_the_rest_are_answered(loan_policy, loans, spoiled):
    is_bad = pl.col("row").is_in(list(SPOILED))
    decisions, advice = loan_policy.decisions(spoiled), loan_policy.flipsets(spoiled)
    assert decisions.filter(~is_bad).equals(loan_policy.decisions(loans[:200]).filter(~is_bad))
    assert (
        advice.to_polars()
        .filter(~is_bad)
        .equals(loan_policy.flipsets(loans[:200]).to_polars().filter(~is_bad))
    )
    assert set(decisions.filter(~is_bad).select("decision", "approved", "problem").rows()) == {
        ("approve", True, None),
        ("deny", False, None),
    }
    for row, (_, _, problem) in SPOILED.items():
        line = decisions.row(row, named=True)
        assert (line["decision"], line["approved"], line["score"], line["reason_1"]) == (
            "refer",
            False,
            None,
            None,
        )
        assert line["problem"].startswith(problem)
        assert advice.to_polars().filter(row=row).select("status", "problem").rows() == [
            ("referred", line["problem"])
        ]
        explanation = loan_policy.explain(spoiled, row)
        assert (explanation.decision, explanation.problem) == ("refer", line["problem"])
        assert problem in repr(explanation)


def test_decide_and_predict_warn_once_but_raise_on_what_cannot_be_read(loans, loan_spec, spoiled):
    model, readable = StrategicClassifier(loan_spec).fit(loans), spoiled[4:]
    for answer, refusal in [(model.policy_.decide, False), (model.predict, "no")]:
        with pytest.warns(ReferralWarning, match="5 of 196 rows were referred") as caught:
            assert (answer(readable)[[row - 4 for row in SPOILED if row > 3]] == refusal).all()
        assert len(caught) == 1
        with pytest.raises(DataError, match="row 3, column 'Savings': 'lots' is not a number"):
            answer(spoiled)
    assert np.isfinite(model.decision_function(readable)).all()
    assert model.policy_.respond(readable).row(9)[2] == "99999999"


@pytest.mark.parametrize(
    "line",
    [
        "decide model.json bad.csv --out out.csv",
        "flipsets model.json bad.csv --out out.csv",
        "fit bad.csv --spec spec.toml --out out.json",
        "report model.json bad.csv --out out.html",
        "explain model.json bad.csv --row 3",
        "evaluate model.json bad.csv",
        "audit model.json bad.csv",
        "compare model.json model.json bad.csv",
        "check bad.csv --model model.json",
    ],
)
def test_a_command_that_refers_a_row_finishes_with_status_4(upstep, folder, spoiled, line):
    spoiled.write_csv("bad.csv")
    assert upstep(line, 4)
    assert "--out" not in line or Path(line.split()[-1]).stat().st_size > 1000


@pytest.mark.parametrize("command", ["decide model.json", "flipsets model.json", "fit --spec spec.toml"])
def test_where_most_rows_fail_nothing_is_written(upstep, folder, loans, command):
    loans.with_columns(Savings=pl.format("{} k", "Savings")).write_csv("bad.csv")
    message = upstep(f"{command} bad.csv --out out.csv", 1)
    assert all(words in message for words in ("4,000 of 4,000 rows", "probably misread", "Savings (4,000)"))
    assert not Path("out.csv").exists()


def test_training_and_figures_leave_out_referred_rows_and_count_them(loans, loan_spec, loan_policy, spoiled):
    figures = loan_policy.evaluate(spoiled)
    clean = loan_policy.evaluate(loans[:200].filter(~pl.int_range(200).is_in(list(SPOILED))))
    assert figures.figures() == clean.figures() | {"rows": 194, "referred": 6}
    assert "referred" in repr(figures)
    assert "6 further rows were referred" in report(loan_policy, spoiled)
    unusable = pl.concat([spoiled[[3, 5, 34]], loans[:1].cast(pl.String).with_columns(Repaid=None)])
    with pytest.warns(ReferralWarning, match="4 of 4,004 rows were referred, and left out"):
        policy = StrategicClassifier(loan_spec).fit(pl.concat([unusable, loans.cast(pl.String)])).policy_
    assert policy.coef == pytest.approx(loan_policy.coef)


def test_a_stated_range_holds_in_training_and_in_advice():
    X, y, spec = gaussian_table()
    X.loc[::10, "e"] = 99
    spec = spec.replace_features(
        {"a": {"valid": [-2, 0.5], "max": 9}, "e": {"valid": [-9, 9], "special": [99]}}
    )
    policy = StrategicClassifier(spec).fit(X, y).policy_
    inside = X.a.between(-2, 0.5).to_numpy()
    assert policy.coef == pytest.approx(StrategicClassifier(spec).fit(X[inside], y[inside]).policy_.coef)
    assert (policy.decisions(X.assign(e=99))["decision"] != "refer").to_list() == inside.tolist()
    assert policy.respond(X[inside], budget=np.inf).a.max() == 0.5


def test_a_word_for_no_is_no_amount(loan_policy, loans):
    table = loans[:3].with_columns(DebtToIncome=pl.Series(["F", " FALSE", "0"]))
    assert loan_policy.decisions(table)["problem"].to_list() == [
        "DebtToIncome: 'F' is not a number",
        "DebtToIncome: 'FALSE' is not a number",
        None,
    ]


def test_yes_is_no_category_code():
    policy = Policy.from_linear([1, -1], 0, Spec(features={"Records": feature(categories=[1, 2])}))
    assert policy.decisions({"Records": ["1", "yes"]})["decision"].to_list() == ["approve", "refer"]


@pytest.mark.parametrize("sample_rows", [50_000, 500])
def test_a_state_that_only_knocked_out_rows_had_is_referred(loans, loan_spec, monkeypatch, sample_rows):
    monkeypatch.setattr("upstep.people.population.SAMPLE_ROWS", sample_rows)
    table = loans.clone()
    table[0, "Income"], table[0, "Savings"], table[0, "StatedPurpose"], table[1, "Savings"] = (
        -9,
        -9,
        "Boat",
        -8,
    )
    keys = {
        "Income": {"special": [-9]},
        "Savings": {"special": [-9, -8]},
        "StatedPurpose": {"categories": "auto"},
    }
    spec = loan_spec.replace_features(keys).replace(refer=[{"when": "Income == -9", "reason": "No record"}])
    policy = StrategicClassifier(spec).fit(table).policy_
    batch = [table.row(2, named=True) | own for own in ({"Savings": -9}, {"StatedPurpose": "Boat"})]
    knocked_out, seen, code, category = policy.decisions(table[:2].to_dicts() + batch)["problem"]
    assert (knocked_out, seen) == ("No record", None)
    assert code.startswith("Savings: '-9' is a code that no training row had")
    assert category.startswith("StatedPurpose: 'Boat' is not one of")


def test_a_value_that_can_be_disclosed_can_be_knocked_out():
    keys = feature(step=1, disclose_cost=0.5, disclose_value=4)
    spec = Spec(features={"a": keys}, refer=[{"when": "a == 3 or a > 5", "reason": "Why"}])
    advice = Policy.from_linear([1, 0], -3, spec).flipsets({"a": [None, 1, 6]})
    assert [[change.new for change in person.changes] for person in advice] == [[4], [4], []]
    with pytest.raises(SpecError, match="knocks out the disclose_value of a"):
        Policy.from_linear([1, 0], -3, spec.replace_features({"a": {"disclose_value": 3}})).flipsets(
            {"a": [1]}
        )


def test_a_flag_is_yes_or_no_and_an_amount_is_not_negative():
    X, y, spec = gaussian_table(400)
    X = X.assign(e=X.e > 2, f=np.exp(X.f).round(2))
    policy = StrategicClassifier(spec).fit(X, y).policy_
    problems = policy.decisions(X[:3].assign(e=[2, 1, 1], f=[1, -1, 2 * X.f.max()]))["problem"]
    assert problems.str.slice(0, 5).to_list() == ["e: 2 ", "f: -1", None]


KNOCKOUTS = [
    ("n == -9", [0]),
    ("n in [-9, -8]", [0, 1]),
    ("n < 2", [3]),
    ("not n >= 2", [3]),
    ("n != 5", [0, 1, 2, 3]),
    ("missing(n)", [2]),
    ("not missing(job) and 0.1 * n >= 0.5", [4]),
    ("job == 'b' or n + m > 100", [1]),
    ("job >= 'b'", [1, 4]),
    ("job not in ['a', 'b']", [2, 3, 4]),
    ("m == 'yes'", [0]),
]


@pytest.mark.parametrize(("when", "rows"), KNOCKOUTS)
def test_a_knock_out_can_test_amounts_codes_and_blanks(when, rows):
    features = {
        "n": feature("unactionable", special=[-9, -8], missing=True),
        "m": feature("unactionable"),
        "job": feature(
            "unactionable", categories=["a", "b", "c"], ordered=True, special=["?!"], missing=True
        ),
    }
    policy = Policy.from_linear(
        np.zeros(10), 1, Spec(features=features, refer=[{"when": when, "reason": "Why"}])
    )
    table = {"n": [-9, -8, None, 1, 5], "m": [1, 0, 0, 0, 0], "job": ["a", "b", None, "?!", "c"]}
    assert policy.decisions(table).filter(decision="refer").select("row", "problem").rows() == [
        (row, "Why") for row in rows
    ]


def test_a_knock_out_is_no_bad_value_and_is_not_trained_on(upstep, folder, loans, loan_spec):
    rule = '\n[[refer]]\nwhen = "missing(YearsOfHistory) or Income < 50000"\nreason = "Thin file"\n'
    Path("spec.toml").write_text(Path("spec.toml").read_text() + rule)
    kept = loans.filter(pl.col("YearsOfHistory").is_not_null(), pl.col("Income") >= 50000)
    assert 2 * len(kept) < len(loans)
    upstep("fit loans.csv --spec spec.toml --out model.json")
    assert Policy.load("model.json").coef == pytest.approx(
        StrategicClassifier(loan_spec).fit(kept).policy_.coef
    )
    upstep("decide model.json loans.csv --out out.csv")
    assert pl.read_csv("out.csv")["problem"].drop_nulls().to_list() == ["Thin file"] * (
        len(loans) - len(kept)
    )
    figures = json.loads(upstep("evaluate model.json loans.csv --json"))
    assert (figures["rows"], figures["referred"]) == (len(kept), len(loans) - len(kept))


def test_someone_whom_only_the_new_rule_refers_is_swapped_out(loan_policy, loans):
    stricter = loan_policy.with_spec(refer=[{"when": "Income > 60000", "reason": "Check it"}])
    swaps = compare(loan_policy, stricter, loans).swaps.filter(when="as they stand", swap="swapped out")
    assert swaps["rows"][0] == (loan_policy.decide(loans) & (loans["Income"] > 60000).to_numpy()).sum()


def test_garbage_wins_nothing_on_heloc(shared):
    table = read_table(shared / "data/heloc.csv")
    policy = StrategicClassifier(Spec.from_toml(shared / "specs/heloc.toml")).fit(table).policy_
    garbage = [("ExternalRiskEstimate", 999), ("AverageMInFile", 9999), ("NetFractionRevolvingBurden", -99)]
    for name, value in [*garbage, ("ExternalRiskEstimate", 200), ("PercentTradesNeverDelq", 999)]:
        decisions = policy.decisions(table.with_columns(pl.lit(value).alias(name)))
        assert decisions["problem"].str.starts_with(f"{name}: {value} is outside").to_list() == [True] * len(
            table
        )


@pytest.mark.parametrize(
    ("name", "label"), [("spambase", "Spam"), ("credit_raw", "default payment next month")]
)
def test_ordinary_rows_with_heavy_tails_are_seldom_referred(shared, name, label):
    table = read_table(shared / f"data/{name}.csv").drop("ID", strict=False)
    spec = Spec(
        label=label, features={own: {"role": "unactionable"} for own in table.columns if own != label}
    )
    fold = np.arange(len(table)) % 5
    referred = [
        baselines.logistic_regression(spec, table.filter(fold != k))
        .evaluate(table.filter(fold == k))
        .referred
        for k in range(5)
    ]
    assert sum(referred) <= 0.001 * len(table)


PUBLIC = [
    ("credit.csv", "NoDefaultNextMonth", "1", 1),
    ("credit_raw.csv", "default payment next month", "0", 1),
    ("taiwan_two_headers.csv", "DEFAULT", "0", 2),
    ("german.csv", "GoodCustomer", "1", 1),
    ("spambase.csv", "Spam", "1", 1),
    ("adult.data", "column_15", ">50K", 0),
    ("adult.test", "column_15", ">50K", 0),
    ("heloc.csv", "RiskPerformance", "Good", 1),
    ("hmeq.csv", "BAD", "0", 1),
    ("CreditScoring.csv", "Status", "1", 1),
    ("student-por.csv", "G3", ">= 10", 1),
]


@pytest.mark.parametrize(("name", "label", "favorable", "header_lines"), PUBLIC)
def test_every_row_of_every_public_table_is_accounted_for(
    upstep, shared, tmp_path, monkeypatch, name, label, favorable, header_lines
):
    """The lines stay as published, but for a few cells. Two numbers are then made improvable."""
    monkeypatch.chdir(tmp_path)
    with (shared / "data" / name).open(encoding="utf-8", newline="") as file:
        lines = [line for line in file if line.strip()]
    header, body, delimiter = lines[:header_lines], lines[header_lines:], ";" if ";" in lines[0] else ","
    past, new = [line for row, line in enumerate(body) if row % 5], body[::5]
    Path("past.csv").write_text("".join(header + past), "utf-8", newline="")
    upstep(f"init past.csv --label '{label}' --favorable '{favorable}'")
    numbers = [own for own, f in Spec.from_toml("spec.toml").features.items() if (f.max or 0) > 10][:2]
    place = read_table("past.csv").columns.index(numbers[0])
    for path, rows, cells in [
        ("past.csv", past, ["#DIV/0!", "ask"]),
        ("new.csv", new, ["#REF!", "1e15", "-77777"]),
    ]:
        for row, cell in enumerate(cells):
            parts = rows[row].split(delimiter)
            parts[place] = cell + parts[place][len(parts[place].rstrip()) :]
            rows[row] = delimiter.join(parts)
        Path(path).write_text("".join(header + rows), "utf-8", newline="")

    assert "2 cells, from row 0 on, cannot be read" in upstep(
        f"init past.csv --label '{label}' --favorable '{favorable}' --force"
    )
    roles = {own: {"role": "improvable"} for own in numbers}
    Path("spec.toml").write_text(Spec.from_toml("spec.toml").replace_features(roles).to_toml(), "utf-8")
    assert f"the {len(past) - 2:,} training rows" in upstep("fit past.csv --spec spec.toml --holdout 0", 4)
    upstep("decide model.json new.csv --out decisions.csv", 4)
    upstep("flipsets model.json new.csv --out advice.csv", 4)
    upstep("report model.json new.csv --out report.html", 4)
    decisions, advice = (
        pl.read_csv(path, infer_schema_length=None) for path in ("decisions.csv", "advice.csv")
    )
    referred = decisions.filter(decision="refer")["row"].to_list()
    assert decisions["row"].to_list() == advice["row"].unique().sort().to_list() == list(range(len(new)))
    assert advice.filter(status="referred")["row"].to_list() == referred
    assert referred[:3] == [0, 1, 2]
    assert len(referred) - 3 <= max(1, 0.002 * len(new))
    page = Path("report.html").read_text("utf-8")
    assert f"of {len(new) - len(referred):,} applicants" in page
    assert f"{len(referred)} further rows were referred" in page
