import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from plain import feature
from polars.testing import assert_frame_equal
from scipy.special import expit

from upstep import Policy, ReferralWarning, Spec, UpstepError, baselines, cutoffs
from upstep.audit.plots import plot_cutoffs

RATES = ("approved_as_is", "static_bad_rate", "approval_rate", "bad_rate")


def assert_each_line_is_an_evaluation(policy, table, **rows):
    bare = Policy(policy.model, policy.response)
    result = cutoffs(policy, table, loss_ratio=3, **rows)
    assert result.table.height > 10
    for line in result.table.iter_rows(named=True):
        figures = bare.with_cutoff(score=line["score"]).evaluate(table, **rows)
        assert [line[name] for name in RATES] == pytest.approx(
            [getattr(figures, name) for name in RATES], abs=1e-12, nan_ok=True
        )
        assert line["profit"] == pytest.approx(
            figures.approval_rate * np.nan_to_num(1 - 4 * figures.bad_rate)
        )


@pytest.mark.parametrize("response", ["feasible", "ideal"])
def test_each_line_is_what_evaluate_gives_for_the_moved_rule(usual_policy, loans, response):
    weights = np.random.default_rng(0).exponential(size=len(loans))
    policy = usual_policy.with_response(response)
    assert_each_line_is_an_evaluation(policy, loans, sample_weight=weights, class_weight="balanced")


@pytest.mark.parametrize("name", ["heloc", "credit_rules"])
def test_the_same_on_public_tables(shared, name):
    table = pl.read_csv(shared / f"data/{name.removesuffix('_rules')}.csv", infer_schema_length=None)[::5]
    policy = baselines.logistic_regression(Spec.from_toml(shared / f"specs/{name}.toml"), table)
    assert_each_line_is_an_evaluation(policy, table)


@pytest.mark.parametrize("unit", [1, 0.1])
@pytest.mark.parametrize("lower_is_better", [False, True])
def test_the_same_where_totals_and_costs_tie(unit, lower_is_better):
    random, whole = np.random.default_rng(0), {"min": 0, "max": 12, "step": 1, "unit_change": 1}
    table = pl.DataFrame({name: random.integers(0, 13, 500) for name in "ab"} | {"y": np.arange(500) % 2})
    spec = Spec(
        label="y", favorable=1, features={"a": feature(**whole), "b": feature("manipulable", **whole)}
    )
    card = pl.DataFrame({"feature": ["(base)", "a", "b"], "points": [500.0, unit, 2 * unit]})
    policy = Policy.from_table(card, spec, cutoff=500 + 18 * unit, lower_is_better=lower_is_better)
    assert_each_line_is_an_evaluation(policy, table)


@pytest.mark.parametrize("gaming", [0.01, 1, 100])
def test_the_credited_bad_rate_is_the_true_one_in_a_world_of_known_effects(gaming):
    """Synthetic people, whose savings cause repayment, and whose claims are of no consequence."""
    random, free = np.random.default_rng(0), {"min": -1000, "max": 1000, "step": 0}
    savings, claim, luck = *random.normal(size=(2, 20_000)), random.random(20_000)
    table = pl.DataFrame({"savings": savings, "claim": claim, "y": luck < expit(1.5 * savings)})
    features = {
        "savings": feature(unit_change=0.5, **free),
        "claim": feature("manipulable", unit_change=0.5 * gaming, **free),
    }
    policy = Policy.from_linear([1, 0.5], -0.5, Spec(label="y", favorable=True, features=features))
    approved = bad = 0
    for budget, share in {0: 0.4, 1: 0.2, 2: 0.2, 4: 0.2}.items():
        moved = policy.respond(table, budget=budget)
        wins = policy.decide(moved)
        approved += share * wins.mean()
        bad += share * np.mean(wins & (luck >= expit(1.5 * moved["savings"].to_numpy())))
    line = cutoffs(policy, table, scores=[0]).current
    assert line["credited_bad_rate"] == pytest.approx(bad / approved, abs=0.005)
    assert (line["bad_rate"] - line["credited_bad_rate"] > 0.05) == (gaming < 100)


def test_the_current_and_the_best_cutoffs_are_marked(usual_policy, loans):
    result = cutoffs(usual_policy, loans, loss_ratio=4)
    assert result.current["points"] == pytest.approx(usual_policy.points_table()["points"][1])
    assert result.table.filter(pl.col("score") != 0)["points"].to_numpy() % 1 == pytest.approx(0)
    standing, responding = (result.best[view] for view in ("as they stand", "after responses"))
    assert responding["profit"] == result.table["profit"].max()
    assert standing["points"] < responding["points"]
    assert f"*{responding['profit']:.3f}" in repr(result)
    assert all(words in repr(result) for words in (" <  ", "60% respond", "This assumes"))
    ax = Figure().subplots()
    assert plot_cutoffs(result, ax) is ax
    assert ax.child_axes[1].lines[2].get_ydata().tolist() == result.table["credited_bad_rate"].to_list()


def test_by_default_approving_everyone_breaks_even(usual_policy, loans):
    lowest = cutoffs(usual_policy, loans, scores=[-100]).table.row(0, named=True)
    assert (lowest["approval_rate"], lowest["profit"]) == pytest.approx((1, 0), abs=0.02)


def test_odd_tables_and_bad_input(usual_policy, loans):
    good = cutoffs(usual_policy, loans.filter(Repaid="yes"), scores=[1000])
    assert list(good.best) == ["as they stand", "after responses"]
    json.dumps(good.to_dict(), allow_nan=False)
    still = cutoffs(usual_policy.with_spec(responsive_share=0), loans).table
    assert still["credited_profit"].to_list() == still["static_profit"].to_list()
    with pytest.warns(ReferralWarning, match="1 of 4,000"):
        assert (
            cutoffs(usual_policy, loans.with_columns(loans["Income"].clone().scatter(0, None))).rows == 3999
        )
    for asked in ({"loss_ratio": 0}, {"loss_ratio": np.nan}, {"points": [np.inf]}):
        with pytest.raises(UpstepError, match="finite"):
            cutoffs(usual_policy, loans, **asked)


def test_the_command_gives_what_the_library_does(upstep, folder, loan_policy):
    flags = "--loss-ratio 3 --points 600 650 --scores -0.5 --base-points 700"
    assert "--base-points 700" in upstep(f"cutoffs model.json loans.csv {flags} --out c.csv --plot c.png")
    result = cutoffs(
        loan_policy, "loans.csv", loss_ratio=3, points=[600, 650], scores=[-0.5], scale=(700, 50, 20)
    )
    assert_frame_equal(pl.read_csv("c.csv"), result.table)
    assert Path("c.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads(upstep(f"cutoffs model.json loans.csv {flags} --json")) == result.to_dict()
    assert "must end in .png" in upstep("cutoffs model.json loans.csv --plot c.gif", 1)
