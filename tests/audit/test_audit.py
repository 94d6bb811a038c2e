import json

import numpy as np
import polars as pl
import pytest
from plain import feature
from scipy.stats import binomtest, ks_2samp
from sklearn.metrics import roc_auc_score

from upstep import (
    Policy,
    Spec,
    audit_policy,
    baselines,
    check,
    compare,
)


@pytest.fixture(scope="module")
def audit(usual_policy, loans):
    return audit_policy(usual_policy, loans)


def test_the_split_has_wilson_intervals_and_groups_have_gaps(audit, usual_policy, loans):
    table = loans.with_columns(approved=usual_policy.decide(loans))
    north = table.filter(Region="North")["approved"]
    line = audit.split.filter(value="North", outcome="approved as is").row(0, named=True)
    assert (line["low"], line["high"]) == pytest.approx(
        binomtest(north.sum(), len(north)).proportion_ci(method="wilson")
    )
    assert audit.split.group_by("value").agg(pl.sum("share"))["share"].to_list() == pytest.approx([1] * 6)
    rates = table.group_by("Region").agg(pl.mean("approved"))["approved"]
    assert audit.gaps["approved_as_is_ratio"][0] == pytest.approx(rates.min() / rates.max())
    json.dumps(audit.to_dict(), allow_nan=False)


def test_sensitivity_is_evaluation_under_other_assumptions(audit, usual_policy, loans):
    table = audit.measures.sensitivity
    assert table["responsive_share"].to_list() == [0.6] * 5 + [0, 0.5, 1]
    for line in table.iter_rows(named=True):
        policy = usual_policy.with_spec(responsive_share=line.pop("responsive_share"))
        figures = policy.evaluate(loans, budget=2 / line.pop("cost_factor"))
        assert line == pytest.approx({name: getattr(figures, name) for name in line})


def test_measures_are_those_of_the_four_kinds_written_out(audit, usual_policy, loans):
    good, kinds = (loans["Repaid"] == "yes").to_numpy(), {0: 0.4, 1: 0.2, 2: 0.2, 4: 0.2}
    moved = pl.concat([usual_policy.respond(loans, budget=own) for own in kinds], how="vertical_relaxed")
    scores, weights = usual_policy.score(moved).round(6), np.repeat(list(kinds.values()), len(loans))
    own, histogram = audit.measures, audit.measures.histogram
    auc = roc_auc_score(np.tile(good, 4), scores, sample_weight=weights)
    assert own.ranking["auc"][1] == pytest.approx(auc, abs=1e-4)
    just_in = (scores >= 0) & (scores < histogram.filter(low=0)["high"][0])
    assert histogram.filter(low=0)["after"][0] == pytest.approx(
        np.average(just_in, weights=weights), abs=1e-3
    )
    changes = (moved != pl.concat([loans] * 4)).fill_null(False)
    movers = changes.select(pl.any_horizontal(pl.all())).to_series().to_numpy()
    for name, share in own.effort.select("feature", "movers").iter_rows():
        assert share == pytest.approx(weights @ changes[name].to_numpy() / (weights @ movers), abs=5e-3)
    assert all("60% respond" in audit.sections()[name].note for name in ("effort", "ranking", "improvement"))


def test_discrimination_effort_and_improvement(audit, usual_policy, loan_policy, loans):
    good, scores, own = (loans["Repaid"] == "yes").to_numpy(), usual_policy.score(loans), audit.measures
    _, auc, ks, bad_rate = own.ranking.row(0)
    assert (auc, ks) == pytest.approx(
        (roc_auc_score(good, scores), ks_2samp(scores[good], scores[~good]).statistic)
    )
    assert (bad_rate, own.ranking["bad_rate"][1]) == pytest.approx(
        (audit.evaluation.static_bad_rate, audit.evaluation.bad_rate)
    )
    assert (own.calibration["predicted"] - own.calibration["observed"]).abs().max() < 0.05
    assert own.manipulation_share == pytest.approx(own.effort.filter(role="manipulable")["share"].sum())
    assert own.manipulation_share > 2 * audit_policy(loan_policy, loans).measures.manipulation_share
    assert own.favorable_after > own.favorable_before + 0.05
    assert "assumes" in repr(audit)


def test_comparison_counts_who_swaps(usual_policy, loan_policy, loans):
    result, old, new = (
        compare(usual_policy, loan_policy, loans),
        usual_policy.decide(loans),
        loan_policy.decide(loans),
    )
    line = result.swaps.filter(when="as they stand", swap="swapped out").row(0, named=True)
    assert (line["rows"], line["bad_rate"]) == pytest.approx(
        ((old & ~new).sum(), (loans["Repaid"] == "no").filter(old & ~new).mean())
    )
    assert result.new.figures() == loan_policy.evaluate(loans).figures()


def test_check_reads_the_spec_back():
    table = pl.DataFrame({"a": [1, 2, 3, 9], "b": [2, 2, 2, 2], "flag": [0, 1, 0, 1]})
    features = {
        "a": feature(max=5),
        "b": feature(min=0, max=9),
        "flag": feature(unit_change=0.4, direction="up"),
    }
    result = check(Spec(features=features, rules=[{"require": "a <= b"}]), table)
    assert (result.rule_breaks, result.out_of_bounds, result.immovable) == (
        {"a <= b": 0.5},
        {"a": 0.25},
        ("flag",),
    )
    assert "a yes/no flip that costs 2.5; only upward" in repr(result)


def test_check_finds_a_relation_that_advice_breaks_and_its_rule_mends_it(tmp_path):
    random = np.random.default_rng(0)
    largest = random.integers(0, 100, 1000)
    table = pl.DataFrame(
        {"last bill": random.integers(0, largest + 1), "largest": largest, "other": random.normal(size=1000)}
    )
    spec = Spec(
        features={
            "last bill": feature(),
            "largest": feature("unactionable"),
            "other": feature("unactionable"),
        }
    )
    result = check(Policy.from_linear([1, 0, 0], -50, spec, table), table)
    assert [str(relation.rule) for relation in result.relations] == ["`last bill` <= largest"]
    (tmp_path / "spec.toml").write_text(spec.to_toml() + result.rules_to_add)
    assert (
        check(
            Policy.from_linear([1, 0, 0], -50, Spec.from_toml(tmp_path / "spec.toml"), table), table
        ).relations
        == ()
    )


def test_check_finds_the_relations_on_credit(shared, credit):
    policy = baselines.logistic_regression(Spec.from_toml(shared / "specs/credit.toml"), credit)
    bills = "MostRecentBillAmount <= MaxBillAmountOverLast6Months"
    assert bills in map(str, check(policy, credit).unguarded)
    raising_bills = Policy.from_linear(
        policy.weights | {"MostRecentBillAmount": 5e-4}, policy.intercept, policy.spec
    )
    found = [str(relation.rule) for relation in check(raising_bills, credit).relations]
    assert bills in found
    assert "when TotalOverdueCounts <= 0, HistoryOfOverduePayments <= 0" in found
