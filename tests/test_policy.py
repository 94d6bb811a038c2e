"""Figures, reasons, the model file and exports."""

import json
import pickle
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from plain import feature, rule_of
from randomness import as_table, random_case

from upstep import DataError, ModelError, Policy, Spec


def test_figures_on_a_table_small_enough_to_work_by_hand():
    policy = rule_of(
        [1, 1, 1],
        0,
        a=feature(max=0),
        m=feature("manipulable", max=1, unit_change=5),
        u=feature("unactionable"),
    )
    #                as is      improves    games         denied      locked out
    X = np.array([[0, 0, 1], [-1, 0, 0], [-2.5, 0, 0], [-9, 0, 0], [0, 0, -5]] * 2)
    y = np.array([1, 1, 1, 1, 1, 1, 0, 0, 0, 0])
    figures = policy.evaluate(X, y)
    assert list(figures.outcome_split.values()) == pytest.approx([0.2, 0.2, 0.2, 0.4])
    assert (figures.accuracy, figures.static_accuracy) == pytest.approx((0.6, 0.6))
    assert (figures.recourse_fraction, figures.objective) == pytest.approx((0.25, 0.7))
    assert (figures.locked_out, figures.no_path, figures.burden) == pytest.approx((0.25, 1 / 6, 12.5 / 5))
    assert (figures.static_bad_rate, figures.bad_rate) == pytest.approx((0, 1 / 3))
    balanced = policy.evaluate(X, y, class_weight="balanced")
    assert balanced.accuracy == pytest.approx((4 / 6 + 2 / 4) / 2)
    assert ("as given" in repr(figures), "balanced" in repr(balanced)) == (True, True)


def test_figures_agree_with_responding_and_deciding(usual_policy, loans):
    weights, good = np.arange(len(loans)) % 3, (loans["Repaid"] == "yes").to_numpy()
    figures = usual_policy.evaluate(loans, sample_weight=weights)
    gamed, improved = (
        usual_policy.decide(usual_policy.respond(loans, using)) for using in ("all", "improvable")
    )
    assert figures.accuracy == pytest.approx(np.average(gamed == good, weights=weights))
    assert figures.recourse_fraction == pytest.approx(np.average(improved[~good], weights=weights[~good]))
    north = loans.filter(Region="North")
    assert usual_policy.evaluate(loans).groups["Region"]["North"].figures() == pytest.approx(
        usual_policy.evaluate(north).figures()
    )


@pytest.mark.parametrize("method", ["cutoff", "all"])
def test_reasons_rank_shortfalls(method):
    X = np.random.default_rng(0).normal(size=(2000, 6))
    weights = np.array([1, -2, 0.5, 0, 1.5, 1])
    policy = Policy.from_linear(
        weights, -1, Spec(features={name: {"role": "unactionable"} for name in "abcdef"}), X
    )
    scores = policy.score(X)
    approved_rows = X[scores >= 0][np.argsort(scores[scores >= 0])]
    peers = X if method == "all" else approved_rows[: len(approved_rows) // 10 + 1]
    lines = policy.decisions(X, reasons=method)
    for row, (_, approved, _, *reasons) in enumerate(lines.head(200).iter_rows()):
        shortfalls = (peers.mean(axis=0) - X[row]) * weights
        expected = [] if approved else ["abcdef"[j] for j in np.argsort(-shortfalls)[:4] if shortfalls[j] > 0]
        assert [reason for reason in reasons if reason] == expected


def test_explain_finds_a_person_by_row_or_id(loan_policy, loans):
    row = int(loan_policy.score(loans).argmin())
    text = repr(loan_policy.explain(loans, row))
    assert text == repr(loan_policy.explain(loans, id=loans["ApplicantID"][row]))
    assert all(words in text for words in ("is denied", "Principal reasons", "4. ", "wins approval"))
    with pytest.raises(DataError, match="no row has the ApplicantID 'nobody'"):
        loan_policy.explain(loans, id="nobody")


@pytest.mark.parametrize("seed", range(20))
def test_any_policy_survives_its_file_a_points_table_and_sql(tmp_path, seed):
    policy, values = random_case(seed, continuous=True, size=6, people=200)
    table = as_table(policy.spec, values)
    policy.save(tmp_path / "model.json")
    loaded = Policy.load(tmp_path / "model.json")
    assert (loaded.spec, loaded.weights, loaded.intercept) == (policy.spec, policy.weights, policy.intercept)
    again = Policy.from_table(policy.points_table(), policy.spec)
    np.testing.assert_allclose(again.score(table), policy.score(table) * 20 / np.log(2), atol=1e-9)
    with sqlite3.connect(":memory:") as database:
        table.to_pandas().to_sql("applicants", database)
        assert pd.read_sql(policy.to_sql(), database).approved.tolist() == policy.decide(table).tolist()


def test_sql_keeps_names_as_text_and_never_scores_an_unknown():
    name, level = 'x"; DROP TABLE t; --', "O'Neil"
    policy = rule_of([1, -1, 1], 0, **{name: feature(categories=[level, "É"]), "n": feature()})
    table = pd.DataFrame({name: [level, "É", "other", level, level], "n": [0, 0, 0, None, "many"]})
    with sqlite3.connect(":memory:") as database:
        table.to_sql('my "table"', database)
        assert [row[-1] for row in database.execute(policy.to_sql('my "table"'))] == [1, 0, None, None, None]


def test_points_double_the_odds_where_they_say(loan_policy, loans):
    points = loan_policy.points_table(base_points=500, base_odds=4, double_odds=30)
    totals = Policy.from_table(points, loan_policy.spec, cutoff=0).score(loans)
    chance = loan_policy.favorable_probability(loans)
    np.testing.assert_allclose(totals, 500 + 30 * np.log2(chance / (1 - chance) / 4), atol=1e-6)


def test_a_trained_policy_survives_its_file_and_pickling(tmp_path, loan_policy, loans):
    loan_policy.save(tmp_path / "model.json")
    for copy in (Policy.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(loan_policy))):
        assert copy.decisions(loans).equals(loan_policy.decisions(loans))
        assert copy.flipsets(loans).to_polars().equals(loan_policy.flipsets(loans).to_polars())
    with pytest.raises(ValueError, match="read-only"):
        loan_policy.coef[0] = 1


def test_a_model_of_format_version_1_opens_whole(tmp_path):
    saved = Path(__file__).parent / "formats/model-1.json"
    policy = Policy.load(saved)
    policy.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(saved.read_text())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda model: model.pop("intercept"), "intercept: this key is required"),
        (lambda model: model.update(version=2), "version 2, which needs a newer upstep"),
        (lambda model: model.pop("format"), "not an upstep model"),
        (lambda model: model.update(intercept=float("nan")), "intercept.*finite"),
        (lambda model: model["weights"]["Contract"].pop("Casual"), "Contract has no weight for 'Casual'"),
        (lambda model: model["spec"]["features"]["Savings"].pop("step"), "lacks"),
        (lambda model: model["reference"]["features"]["Income"]["counts"].pop(), "counts of Income"),
    ],
)
def test_a_damaged_model_names_its_fault(folder, damage, cause):
    model = json.loads(Path("model.json").read_text())
    damage(model)
    Path("model.json").write_text(json.dumps(model))
    with pytest.raises(ModelError, match=cause):
        Policy.load("model.json")


@pytest.mark.parametrize("contents", [b"", b'{"format": "ups', pickle.dumps([1]), b"[" * 100_000])
def test_a_file_that_is_no_model_is_refused(tmp_path, contents):
    (tmp_path / "model.json").write_bytes(contents)
    with pytest.raises(ModelError, match="not valid JSON"):
        Policy.load(tmp_path / "model.json")


def test_bad_weights_and_cells_are_refused():
    spec = Spec(features={"a": feature(), "b": feature()})
    for coef, cause in [
        ([1], "needs 2 weights"),
        ([1, np.nan], "NaN"),
        ({"a": 1, "z": 2}, "'z'"),
        (["x", 1], "numbers"),
    ]:
        with pytest.raises(ModelError, match=cause):
            Policy.from_linear(coef, 0, spec)
    policy = Policy.from_linear(pd.Series({"b": 2, "a": 1}), 0, spec)
    assert policy.coef.tolist() == [1, 2]
    for table, cause in [
        (np.array([[0, 0], [1, np.nan]]), "row 1, column 'b'.*NaN"),
        (np.array([[np.inf, 0]]), "row 0, column 'a'.*infinity"),
        (np.zeros((2, 3)), "2 features"),
        (pl.DataFrame({"a": [1], "bb": [2]}), "no column 'b'. Did you mean 'bb'"),
    ]:
        with pytest.raises(DataError, match=cause):
            policy.decide(table)
