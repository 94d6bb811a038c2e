"""Figures, reasons, the model file and exports."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from plain import PAPERS_PEOPLE, feature, rule_of

from upstep import DataError, ModelError, Policy, Spec, audit_policy
from upstep.policy.game import Game


def test_figures_on_a_table_small_enough_to_work_by_hand():
    policy = rule_of(
        [1, 1, 1],
        0,
        a=feature(max=0),
        m=feature("manipulable", max=1, unit_change=5),
        u=feature("unactionable"),
    ).with_spec(**PAPERS_PEOPLE)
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


@pytest.mark.parametrize(
    ("keys", "kinds"),
    [
        ({}, [(0.4, 0), (0.2, 1), (0.2, 2), (0.2, 4)]),
        (PAPERS_PEOPLE, [(1, 2)]),
        (
            {"responsive_share": 0.9, "budget_spread": 4, "budget": 1},
            [(0.1, 0), (0.3, 0.25), (0.3, 1), (0.3, 4)],
        ),
    ],
)
def test_figures_agree_with_each_kind_responding_and_deciding(usual_policy, loans, keys, kinds):
    usual_policy = usual_policy.with_spec(**keys)
    weights, good = np.arange(len(loans)) % 3, (loans["Repaid"] == "yes").to_numpy()
    figures = usual_policy.evaluate(loans, sample_weight=weights)
    gamed, improved = (
        sum(
            share * usual_policy.decide(usual_policy.respond(loans, using, budget)) for share, budget in kinds
        )
        for using in ("all", "improvable")
    )
    assert figures.accuracy == pytest.approx(np.average(np.where(good, gamed, 1 - gamed), weights=weights))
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
    for row, (_, approved, _, *reasons, _, _) in enumerate(lines.head(200).iter_rows()):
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
        (pl.DataFrame({"a": ["1", "many"], "b": [2, 2]}), "row 1, column 'a': 'many' is not a number"),
        (np.zeros((2, 3)), "2 features"),
        (pl.DataFrame({"a": [1], "bb": [2]}), "no column 'b'. Did you mean 'bb'"),
    ]:
        with pytest.raises(DataError, match=cause):
            policy.decide(table)


@pytest.mark.parametrize("response", ["feasible", "ideal"])
def test_each_person_may_have_a_budget(response, usual_policy, loans, monkeypatch):
    """Each is treated as everyone would be with that budget."""
    policy, table = usual_policy.with_response(response), loans[:600]
    policy = policy.with_spec(**PAPERS_PEOPLE)
    budgets = np.resize([0.5, 1.0, 3.0], len(table))
    moved = {budget: policy.respond(table, budget=budget) for budget in set(budgets)}
    costs = policy.flipsets(table).cost
    monkeypatch.setattr(Game, "budget_of", lambda game, people: budgets[people.row_numbers])

    assert policy.respond(table).rows() == [moved[budget].row(row) for row, budget in enumerate(budgets)]
    advice, within = policy.flipsets(table, alternatives=2), (costs > 0) & (costs <= budgets)
    assert np.array_equal(advice.status == "within_budget", within)
    for person, budget in zip(advice, budgets, strict=True):
        assert all((plan.status == "within_budget") == (plan.cost <= budget) for plan in person.plans)
    audit = audit_policy(policy, table)
    stated = audit.measures.sensitivity.filter(cost_factor=1, responsive_share=1)
    assert audit.evaluation.by_improving == pytest.approx(within.mean())
    assert stated["only_by_gaming"].item() == pytest.approx(audit.evaluation.only_by_gaming)


def test_a_clean_record_is_no_reason_though_a_blank_outscores_it():
    spec = Spec(
        features={"late": {"role": "unactionable", "missing": True}, "income": {"role": "unactionable"}}
    )
    rows = [{"late": late, "income": income} for late in (0, 1, None) for income in range(-20, 20)]
    policy = Policy.from_linear({"late": {"per unit": -1, "(missing)": 3}, "income": 1}, 0, spec, rows)
    reasons = policy.decisions([{"late": 0, "income": -9}, {"late": 1, "income": -9}])
    assert reasons.select("reason_1", "reason_2").rows() == [("income", None), ("income", "late")]


def test_no_plan_within_a_cap_is_not_called_no_plan_at_all():
    flag = {"role": "improvable", "direction": "up", "min": 0, "max": 1, "step": 1}
    policy = Policy.from_linear([1, 1], -2, Spec(features={"a": flag, "b": flag}))
    assert "limits that were asked for" in str(policy.flipsets({"a": 0, "b": 0}, max_changes=1)[0])
