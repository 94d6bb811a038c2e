"""The default population in training, and a rule that a refit gives again."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from plain import PAPERS_PEOPLE, gaussian_table, trainer_for

from upstep import Goal, Policy, Spec, SpecError, StrategicClassifier, baselines, verdict
from upstep.studies.loans import synthetic_applicants
from upstep.training import trainer
from upstep.training.regularisation import steadied


def objective(policy, X, y=None):
    return policy.evaluate(X, y, class_weight="balanced").objective


@pytest.mark.parametrize(
    ("keys", "options", "expected"),
    [
        ({}, {}, (0.6, 2)),
        ({}, {"response": "ideal"}, (1, 1)),
        ({"budget_spread": 3}, {"response": "ideal"}, (1, 3)),
        ({"responsive_share": 0.3}, {}, (0.3, 2)),
        ({"responsive_share": 0.3}, {"responsive_share": 0}, (0, 2)),
    ],
)
def test_a_saved_rule_is_judged_among_the_people_it_was_trained_for(tmp_path, keys, options, expected):
    X, y, spec = gaussian_table(400)
    model = StrategicClassifier(spec.replace(**keys), **options).fit(X, y)
    model.policy_.save(tmp_path / "model.json")
    figures = Policy.load(tmp_path / "model.json").evaluate(X, y, class_weight="balanced")
    assert (figures.responsive_share, figures.budget_spread) == expected
    assert figures.objective == pytest.approx(model.objective_)


@pytest.mark.parametrize("keys", [{"responsive_share": 60}, {"budget_spread": 0.5}])
def test_an_impossible_population_is_refused(keys):
    with pytest.raises(SpecError, match=next(iter(keys))):
        gaussian_table(10)[2].replace(**keys)


def test_each_population_is_best_served_by_its_own_rule(loans, loan_spec, loan_policy):
    papers = StrategicClassifier(loan_spec.replace(**PAPERS_PEOPLE)).fit(loans).policy_
    mixed = papers.with_spec(responsive_share=None, budget_spread=None)
    assert objective(loan_policy, loans) > objective(mixed, loans) + 0.01
    assert objective(papers, loans) > objective(loan_policy.with_spec(**PAPERS_PEOPLE), loans) + 0.01


@pytest.mark.parametrize("seed", range(6))
def test_no_recut_regression_is_better_on_the_training_rows(seed):
    X, y, spec = gaussian_table(300 * (1 + seed), seed)
    ours, (_, theirs) = StrategicClassifier(spec).fit(X, y), baselines.best_recut(spec, X, y)
    assert ours.objective_ >= objective(theirs, X, y) - 0.002


def test_refits_on_most_of_the_rows_agree(loan_spec):
    table = synthetic_applicants(5000, seed=3)
    samples = [table, *(table.sample(fraction=0.8, seed=seed) for seed in range(4))]
    decisions = [StrategicClassifier(loan_spec).fit(rows).policy_.decide(table) for rows in samples]
    assert np.ptp(np.mean(decisions, axis=1)) < 0.03
    assert np.mean([np.mean(first == second) for first, second in combinations(decisions, 2)]) > 0.96


def test_the_scale_of_weights_that_are_not_counts_changes_nothing():
    X, y, spec = gaussian_table()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    first, *others = (StrategicClassifier(spec).fit(X, y, weights * scale) for scale in (1, 2, 1e-6))
    assert all(np.mean(own.predict(X) == first.predict(X)) > 0.995 for own in others)


@pytest.mark.parametrize("people", [{}, PAPERS_PEOPLE])
@pytest.mark.parametrize("seed", range(3))
def test_a_path_is_left_open_where_that_costs_nothing(people, seed):
    """A flag nearly decides the label. Savings matter little, and the flagged have far to go."""
    random = np.random.default_rng(seed)
    flag = random.random(300) < 0.4
    X = pd.DataFrame({"flag": flag * 1, "savings": random.integers(0, np.where(flag, 40, 100))})
    features = {"flag": {"role": "unactionable"}, "savings": {"role": "improvable", "unit_change": 10}}
    y = random.random(300) < np.where(flag, 0.04, 0.96)
    figures = StrategicClassifier(Spec(features=features, **people)).fit(X, y).evaluate(X, y)
    assert figures.locked_out == 0
    assert figures.accuracy > 0.92


def test_dealing_out_the_budgets_counts_nearly_the_same(monkeypatch, loans, loan_spec):
    counted = []
    for rows in (10**9, 0):
        monkeypatch.setattr(trainer, "DEALT_ROWS", rows)
        own = trainer_for(loan_spec, loans)
        counted.append(own.figures(own.assess([own.regression])[0]))
    full, dealt = counted
    between = np.interp(full["cut"], dealt["cut"], dealt["objective"])
    assert 0 < np.abs(between - full["objective"])[1:-1].max() < 0.01


def test_steadying_forgets_a_wiggle_and_keeps_a_cliff():
    cuts = np.linspace(-3, 3, 601)
    hill = 0.8 - 0.002 * cuts**2
    wiggle, cliff = hill + 0.0007 * (np.abs(cuts - 0.4) < 0.02), hill + 0.05 * (np.abs(cuts - 2) < 0.02)
    best = [cuts[steadied(own, cuts, "logistic", 10_000).argmax()] for own in (wiggle, cliff)]
    assert cuts[wiggle.argmax()] > 0.35
    assert best == pytest.approx([0, 2], abs=0.15)


def test_the_verdicts_baseline_meets_the_goal_too(loans, loan_spec):
    result = verdict(loan_spec, loans, goal=Goal(approval_rate_as_is=0.3))
    assert result.baseline.evaluation.approved_as_is == pytest.approx(0.3, abs=0.05)
