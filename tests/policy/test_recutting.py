"""A moved cutoff changes who is approved, and all that hangs on it follows."""

import sqlite3

import numpy as np
import polars as pl
import pytest
from plain import feature
from polars.testing import assert_frame_equal

from upstep import DataError, Policy, Spec, UpstepError, UpstepWarning, monitor


def test_points_and_probabilities_stay_and_scores_shift(usual_policy, loans, tmp_path):
    usual_policy.with_cutoff(loans, score=2).with_cutoff(loans, score=-1.25).save(tmp_path / "moved.json")
    moved = Policy.load(tmp_path / "moved.json")
    assert moved.score(loans) == pytest.approx(usual_policy.score(loans) - 0.75)
    assert moved.favorable_probability(loans) == pytest.approx(usual_policy.favorable_probability(loans))
    before, after = (
        own.points_table().filter(pl.col("feature") != "(cutoff)") for own in (usual_policy, moved)
    )
    assert_frame_equal(after, before)


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_cutoff_in_points_is_that_of_the_points_table(usual_policy, loans, calibrated, tmp_path):
    policy = usual_policy
    if not calibrated:
        policy = Policy.from_linear(policy.weights, policy.intercept, policy.spec, loans)
    policy.with_cutoff(loans, points=650, scale=(700, 20, 40)).save(tmp_path / "moved.json")
    moved = Policy.load(tmp_path / "moved.json")
    exported = Policy.from_table(policy.points_table(700, 20, 40), policy.spec, cutoff=650)
    assert moved.decide(loans).tolist() == exported.decide(loans).tolist() != policy.decide(loans).tolist()
    assert_frame_equal(moved.points_table(700, 20, 40), exported.points_table())


def test_reasons_monitoring_and_sql_are_those_of_a_rule_made_with_that_cutoff(usual_policy, loans):
    moved = usual_policy.with_cutoff(loans, score=1.5)
    made = Policy.from_linear(usual_policy.weights, usual_policy.intercept - 1.5, usual_policy.spec, loans)
    assert moved.reference == made.reference != usual_policy.reference
    assert not monitor(moved, loans).alarm
    assert monitor(moved, moved.respond(loans)).bunching
    database = sqlite3.connect(":memory:")
    loans.to_pandas().to_sql("applicants", database)
    answers = database.execute(f"select decision, reason_1 from ({moved.to_sql().rstrip().rstrip(';')})")
    assert answers.fetchall() == made.decisions(loans).select("decision", "reason_1").rows()
    database.close()


def test_an_approval_rate_is_met_on_weighted_rows(usual_policy, loans):
    weights = np.where(loans["Savings"] > 4000, 5.0, 1.0)
    moved = usual_policy.with_cutoff(loans.drop("Repaid"), approval_rate_as_is=0.45, sample_weight=weights)
    assert np.average(moved.decide(loans), weights=weights) == pytest.approx(0.45, abs=5 / weights.sum())


@pytest.mark.parametrize("lower_is_better", [False, True])
@pytest.mark.parametrize("unit", [1, 0.1])
def test_an_imported_card_approves_a_total_that_equals_its_new_cutoff(lower_is_better, unit):
    table = pl.DataFrame({"a": np.arange(100) % 10, "b": np.arange(100) // 10})
    spec = Spec(features={name: feature("unactionable") for name in "ab"})
    card = pl.DataFrame({"feature": ["(base)", "a", "b"], "points": [500.0, unit, unit]})
    policy = Policy.from_table(card, spec, table, cutoff=500, lower_is_better=lower_is_better)
    for total in range(1, 18):
        moved = policy.with_cutoff(table, points=500 + total * unit)
        over = (table["a"] + table["b"] - total).to_numpy()
        assert moved.decide(table).tolist() == (over <= 0 if lower_is_better else over >= 0).tolist()
        assert moved.points_table()["points"].to_list() == [500, 500 + total * unit, unit, unit]
    with pytest.warns(UpstepWarning, match="nearest approves 55.0%"):
        moved = policy.with_cutoff(table, approval_rate_as_is=0.52)
    assert (moved.decide(table).sum(), moved.points.cutoff) == (55, pytest.approx(500 + 9 * unit))


def test_what_cannot_be_done_is_refused(usual_policy, loans):
    with pytest.raises(DataError, match="needs a table"):
        usual_policy.with_cutoff(score=1)
    for asked in ({}, {"score": 1, "points": 600}, {"score": np.nan}):
        with pytest.raises(UpstepError, match="one finite number"):
            usual_policy.with_cutoff(loans, **asked)
    with pytest.raises(UpstepError, match="between 0 and 1, not 45"):
        usual_policy.with_cutoff(loans, approval_rate_as_is=45)
    with pytest.warns(UpstepWarning, match="approves none"):
        usual_policy.with_cutoff(loans, score=600)
    bare = Policy.from_linear(usual_policy.weights, 0, usual_policy.spec)
    assert bare.with_cutoff(score=1).intercept == -1


def test_the_command_writes_a_new_model(upstep, folder):
    assert "approves 45.0%" in upstep("recut model.json loans.csv --approval-rate-as-is 0.45 --out new.json")
    assert "Approved 1,800 of 4,000" in upstep("decide new.json loans.csv")
    upstep("recut model.json loans.csv --score -0.5 --out new.json")
    assert Policy.load("new.json").intercept == Policy.load("model.json").intercept + 0.5
    assert "one of the inputs" in upstep("recut model.json loans.csv --points 500 --out model.json", 1)
