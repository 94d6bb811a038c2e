"""A rule in whole points does what its printed card says. All rows are synthetic."""

import sqlite3
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from randomness import as_table, random_case

from upstep import Policy, Spec, baselines, monitor, round_points

FIXED = {"role": "unactionable"}


@pytest.fixture(scope="module")
def binned(loan_spec, loans):
    numbers = {name: {"bins": "auto"} for name in loan_spec.features if loans[name].dtype.is_numeric()}
    return baselines.logistic_regression(loan_spec.replace_features(numbers), loans)


@pytest.fixture(params=["binned", "usual_policy", "loan_policy"])
def policy(request):
    return request.getfixturevalue(request.param)


def test_the_changes_are_counted_and_few(policy, loans):
    result = round_points(policy, loans)
    before, after = policy.decide(loans), result.policy.decide(loans)
    assert (result.newly_approved, result.newly_denied) == ((after > before).sum(), (after < before).sum())
    assert result.changed < 0.015 * result.rows == 0.015 * len(loans)
    assert result.policy.favorable_probability(loans) == pytest.approx(
        policy.favorable_probability(loans), abs=0.05
    )
    assert result.policy.trained_on(loans)
    assert monitor(result.policy, loans).verdict == "passed"


def test_the_card_the_file_the_query_and_the_advice_agree(policy, loans, tmp_path):
    round_points(policy, loans).policy.save(tmp_path / "whole.json")
    whole = Policy.load(tmp_path / "whole.json")
    card, approved = whole.points_table(), whole.decide(loans).tolist()
    fixed = card.filter(~pl.col("value").fill_null("").str.starts_with("per unit"))["points"]
    assert (fixed == fixed.round()).all()
    assert Policy.from_table(card, whole.spec).decide(loans).tolist() == approved
    database = sqlite3.connect(":memory:")
    loans.to_pandas().to_sql("applicants", database)
    answers = database.execute(f"select decision = 'approve' from ({whole.to_sql().rstrip().rstrip(';')})")
    assert [bool(own) for (own,) in answers] == approved
    database.close()
    assert Policy.from_table(card, whole.spec).decide(whole.respond(loans[:300], budget=np.inf)).all()


def test_a_card_of_bins_has_whole_totals_on_the_scale_asked(binned, loans):
    whole, scale = round_points(binned, loans, scale=(500, 4, 40)).policy, binned.points_scale(500, 4, 40)
    totals = whole.points.totals(whole.score(loans))
    assert (totals == totals.round()).all()
    assert totals == pytest.approx(scale.totals(binned.score(loans)), abs=len(whole.weights) / 2 + 1)
    assert round_points(whole, loans).to_polars().equals(whole.points_table())


@pytest.mark.parametrize("seed", range(20))
def test_no_feature_strays_by_over_half_a_point_either_way(seed):
    policy, values = random_case(seed, continuous=True, size=6, people=200)
    whole = round_points(policy, as_table(policy.spec, values)).policy
    errors = whole.card.terms(values) - policy.points_scale().per_score * policy.card.terms(values)
    assert np.ptp(errors, axis=1).max() <= 1 + 1e-6


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_a_total_on_the_cutoff_is_approved_though_a_line_has_decimals(lower_is_better):
    table = pl.DataFrame({"a": np.arange(3000) % 60, "b": np.arange(3000) // 60})
    card = pl.DataFrame({"feature": ["(base)", "a", "b"], "points": [480.2, 0.1004, 0.7002]})
    spec = Spec(features={"a": FIXED, "b": FIXED})
    whole = round_points(
        Policy.from_table(card, spec, table, cutoff=500.3, lower_is_better=lower_is_better), table
    )
    base, cutoff, *slopes = (Fraction(str(own)) for own in whole.to_polars()["points"])
    assert (cutoff, slopes) == (500, [Fraction("0.1"), Fraction("0.7")])
    totals = np.array([base + slopes[0] * a + slopes[1] * b for a, b in table.iter_rows()])
    assert (totals == cutoff).any()
    assert (whole.policy.decide(table) == (totals <= cutoff if lower_is_better else totals >= cutoff)).all()


def test_the_command_writes_the_model_or_its_card(upstep, folder):
    printed = upstep("export model.json --whole-points loans.csv --double-odds 40 --out whole.json")
    assert " of 4,000 decisions" in printed
    assert "not rounded" in upstep(
        "export model.json --whole-points loans.csv --double-odds 40 --out one.csv"
    )
    upstep("export whole.json --out two.csv")
    assert (folder / "one.csv").read_text() == (folder / "two.csv").read_text()
    assert "keeps those points" in upstep("export whole.json --double-odds 40 --out two.csv", 1)
    assert "one of the inputs" in upstep("export model.json --whole-points loans.csv --out loans.csv", 1)
