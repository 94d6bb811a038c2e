import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from plain import PAPERS_PEOPLE, feature, gaussian_table, trainer_for
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from upstep import (
    Goal,
    GoalError,
    Policy,
    Spec,
    StrategicClassifier,
    UpstepError,
    UpstepWarning,
    baselines,
    read_table,
)
from upstep.people import population
from upstep.studies.loans import synthetic_applicants


def objective(policy, X, y=None, **options):
    return policy.evaluate(X, y, class_weight="balanced", **options).objective


def test_the_design_scores_as_its_scorecard_does(loans, loan_spec):
    trainer = trainer_for(
        loan_spec.replace_features({"Savings": {"bins": [1000, 5000], "special": [0]}}), loans
    )
    theta = np.random.default_rng(0).normal(size=trainer.design.size)
    np.testing.assert_allclose(
        trainer.design.scorecard(theta).score(trainer.people.values), theta @ trainer.batch.matrix, atol=1e-4
    )


@pytest.mark.parametrize("response", ["ideal", "feasible"])
def test_no_other_threshold_is_better_beyond_noise(response):
    X, y, spec = gaussian_table(400)
    model = StrategicClassifier(spec, response=response).fit(X, y)
    policy = model.policy_
    assert model.objective_ == pytest.approx(objective(policy, X, y))
    for shift in np.linspace(-2, 2, 101):
        shifted = Policy.from_linear(policy.coef, policy.intercept + shift, policy.spec, response=response)
        assert objective(shifted, X, y) <= model.objective_ + 0.01


@pytest.mark.parametrize("response", ["ideal", "feasible"])
def test_units_and_the_order_of_rows_and_columns_do_not_matter(response):
    X, y, spec = gaussian_table()
    model = StrategicClassifier(spec, response=response)
    first = model.fit(X, y).policy_
    assert model.fit(X, y).policy_.weights == first.weights
    other = (X * [1e4, 0.37, 1e-3, 12, 1, 5] + [0, 100, 0, -3, 7, 0]).iloc[::-1, ::-1]
    second = (
        model.set_params(spec=spec.replace(features=dict(reversed(spec.features.items()))))
        .fit(other, y[::-1])
        .policy_
    )
    np.testing.assert_allclose(second.score(other)[::-1], first.score(X), atol=1e-6)


def test_with_nobody_moving_it_is_logistic_regression():
    X, y, _ = gaussian_table(5000)
    ours, theirs = (
        model.fit(X, y).coef_[0] for model in (StrategicClassifier(recourse_weight=0), LogisticRegression())
    )
    np.testing.assert_allclose(ours, theirs, atol=0.1)
    trainer = trainer_for(gaussian_table()[2], X, y, response="ideal")
    start = trainer.design.scorecard(trainer.regression.parameters[:-1])
    np.testing.assert_allclose(
        start.weights, LogisticRegression(class_weight="balanced").fit(X, y).coef_[0], atol=0.01
    )


def test_it_beats_the_baselines_on_new_rows(loans, loan_spec, loan_policy):
    fresh = synthetic_applicants(20_000, seed=1)
    ours = objective(loan_policy, fresh)
    for train in (baselines.logistic_regression, baselines.authors_method, baselines.without_recourse):
        assert ours > objective(train(loan_spec, loans), fresh) + 0.005
    fair = baselines.logistic_without_manipulable(loan_spec, loans)
    assert fair.weights["CardUtilisation"] == {"per unit": 0}
    assert ours > objective(fair, fresh) - 0.005


@pytest.mark.parametrize("train", [baselines.logistic_regression, baselines.logistic_without_manipulable])
@pytest.mark.parametrize(("response", "weight"), [("feasible", 0.25), ("ideal", 0)])
def test_a_recut_baseline_keeps_its_weights_and_has_the_best_threshold(train, response, weight):
    X, y, spec = gaussian_table(400)
    spec, options = spec.replace(**PAPERS_PEOPLE), {"response": response, "recourse_weight": weight}
    fitted, recut = (train(spec, X, y, recut=recut, **options) for recut in (False, True))
    np.testing.assert_allclose(recut.coef, fitted.coef, rtol=1e-3)
    assert objective(recut, X, y) > objective(fitted, X, y) + 0.01
    for shift in np.linspace(-3, 3, 61):
        shifted = Policy.from_linear(recut.coef, recut.intercept + shift, recut.spec, response=response)
        assert objective(shifted, X, y, recourse_weight=weight) <= objective(recut, X, y) + 1e-9


@pytest.mark.parametrize("correlation", [0, 0.7, -0.7])
def test_the_direction_penalty_stops_forbidden_moves(correlation):
    X, y, spec = gaussian_table()
    block = {"features": ["a", "b"], "correlation": [[1, correlation], [correlation, 1]]}
    spec = spec.replace(cost_blocks=[block]).replace_features({"a": {"direction": "down"}})
    rises = []
    for penalty in (0, 1, math.inf):
        policy = StrategicClassifier(spec, response="ideal", direction_penalty=penalty).fit(X, y).policy_
        rises.append((policy.respond(X).a - X.a).clip(lower=0).mean())
    assert rises[0] > 0.05
    assert rises[1] < rises[0] / 2
    assert rises[2] == 0


def test_monotone_overrules_the_data():
    X, y, spec = gaussian_table()
    spec = spec.replace_features(
        {
            "e": {"monotone": "down"},
            "a": {"bins": "auto", "monotone": "up"},
            "f": {"bins": [-1, 0, 1], "monotone": "up"},
        }
    )
    weights = StrategicClassifier(spec).fit(X, y).policy_.weights
    assert weights["e"]["per unit"] <= 0
    assert len(weights["a"]) > 3
    assert all((np.diff(list(weights[name].values())) >= 0).all() for name in "af")


def test_constant_empty_and_mostly_zero_columns_just_work():
    X, y, spec = gaussian_table()
    X = X.assign(same=0.1, rare=np.eye(1, len(X))[0] * 7, empty=np.nan)
    spec = spec.replace(
        features=spec.features | {name: {"role": "improvable"} for name in ("same", "rare", "empty")}
    )
    for response in ("ideal", "feasible"):
        policy = StrategicClassifier(spec, response=response).fit(X, y).policy_
        assert policy.weights["same"] == {"per unit": 0}
        assert np.isfinite(policy.coef).all()
        assert objective(policy, X, y) > 0.79  # approving everyone gets 0.75


def test_each_code_and_missing_get_their_own_weight():
    random = np.random.default_rng(0)
    values = random.choice([-9, -8, np.nan, 1, 2, 3], 6000)
    chance = np.select([values == -9, values == -8, np.isnan(values)], [0.9, 0.1, 0.3], 0.6)
    spec = Spec(features={"a": feature("unactionable", special=[-9, -8])})
    model = StrategicClassifier(spec).fit(values[:, None], random.random(6000) < chance)
    np.testing.assert_allclose(
        model.favorable_probability(np.array([[-9], [-8], [np.nan], [2]])), [0.9, 0.1, 0.3, 0.6], atol=0.04
    )


def test_a_weight_column_counts_as_repeated_rows():
    X, y, spec = gaussian_table(300)
    repeats = np.arange(300) % 4
    weighted = StrategicClassifier(spec.replace(weight="w", label="y")).fit(X.assign(w=repeats, y=y))
    repeated = StrategicClassifier(spec).fit(X.loc[X.index.repeat(repeats)], y.repeat(repeats))
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, rtol=1e-6)


def test_a_large_table_is_finished_on_all_rows(monkeypatch):
    X, y, spec = gaussian_table(12_000)
    whole = StrategicClassifier(spec).fit(X, y)
    monkeypatch.setattr(population, "SAMPLE_ROWS", 2000)
    sampled = StrategicClassifier(spec).fit(X, y)
    assert sampled.objective_ == pytest.approx(objective(sampled.policy_, X, y))
    assert sampled.objective_ > whole.objective_ - 0.005
    assert whole.threshold_gap_ == 0 < sampled.threshold_gap_ < 0.01


@pytest.mark.parametrize(
    ("goal", "figure", "low", "high"),
    [
        (Goal(approval_rate=0.4), "approval_rate", 0.3995, 0.4005),
        (Goal(approval_rate_as_is=0.4), "approved_as_is", 0.3995, 0.4005),
        (Goal(bad_rate=0.1), "bad_rate", 0.095, 0.1),
        (Goal(max_gaming=0.0), "only_by_gaming", 0, 0),
        (Goal(max_burden=0.3), "burden", 0.2, 0.3),
        (Goal(max_recourse_gap=0.01), "recourse_gap", 0, 0.01),
    ],
)
def test_goals_hold_on_the_training_rows(loans, loan_spec, goal, figure, low, high):
    policy = StrategicClassifier(loan_spec, goal=goal).fit(loans).policy_
    assert low <= getattr(policy.evaluate(loans), figure) <= high
    assert objective(policy, loans) > 0.7  # denying everyone gets 0.5


def test_recourse_is_bought_with_no_more_accuracy_than_allowed(loans, loan_spec):
    best = StrategicClassifier(loan_spec, 0).fit(loans).evaluate(loans)
    chosen = StrategicClassifier(loan_spec, goal=Goal(max_accuracy_loss=0.02)).fit(loans).evaluate(loans)
    assert best.accuracy - 0.025 <= chosen.accuracy <= best.accuracy - 0.01
    assert chosen.recourse_fraction > best.recourse_fraction + 0.05


def test_a_loss_ratio_makes_the_rule_stricter(loans, loan_spec, loan_policy):
    strict = StrategicClassifier(loan_spec, goal=Goal(loss_ratio=4)).fit(loans).policy_
    assert strict.evaluate(loans).bad_rate < loan_policy.evaluate(loans).bad_rate - 0.05


def test_a_loss_ratio_is_that_of_real_loans():
    X, y, spec = gaussian_table(6000)
    rows = (y == 1) | (np.arange(len(y)) % 5 == 0)  # five good loans to a bad one
    X, y, spec = X[rows], y[rows], spec.replace(budget=0)
    model = StrategicClassifier(spec, 0, goal=Goal(loss_ratio=4)).fit(X, y)
    assert model.favorable_probability(X)[model.predict(X) == 1].min() == pytest.approx(0.8, abs=0.05)


def test_lock_out_can_be_limited_or_is_said_to_be_beyond_reach():
    X, y, spec = gaussian_table()
    narrow = spec.replace_features({name: {"max_change": 0.7} for name in "ab"})
    assert StrategicClassifier(narrow).fit(X, y).policy_.evaluate(X, y).locked_out > 0.36
    assert StrategicClassifier(narrow, max_locked_out=0.3).fit(X, y).policy_.evaluate(X, y).locked_out <= 0.3
    fixed = spec.replace_features({name: {"role": "unactionable"} for name in "ab"})
    with pytest.raises(GoalError, match=r"max_locked_out = 0\.1.*locked out is 1\.000"):
        StrategicClassifier(fixed, max_locked_out=0.1).fit(X, y)


def test_a_robust_fit_does_better_at_the_worst_budget(loans, loan_spec):
    spec = loan_spec.replace(**PAPERS_PEOPLE)
    usual, robust = (StrategicClassifier(spec, budget_range=span).fit(loans) for span in (None, (1, 4)))
    worst = [min(objective(own.policy_, loans, budget=b) for b in (1, 2, 4)) for own in (usual, robust)]
    assert robust.objective_ == pytest.approx(worst[1], abs=1e-3)
    assert worst[1] > worst[0] + 0.01


def test_a_rule_that_approves_everyone_says_why():
    X, _, spec = gaussian_table()
    with pytest.warns(UpstepWarning, match=r"approves nearly everyone.*90% of the weight favorable"):
        StrategicClassifier(spec, class_weight=None).fit(X, np.arange(len(X)) % 10 > 0)


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (lambda y: 0 * y, {}, "only one class"),
        (lambda y: np.arange(len(y)) % 3, {}, "3 classes"),
        (lambda y: np.where(np.arange(len(y)) >= 5, np.nan, y), {}, "row 5, column 'label'"),
        (lambda y: y[1:], {}, "99 labels"),
        (lambda y: y, {"recourse_weight": 1}, "below 1"),
        (lambda y: y, {"recourse_weight": -0.1}, "at least 0"),
        (lambda y: y, {"response": "real"}, "response must be"),
        (lambda y: y, {"class_weight": "even"}, "class_weight must be"),
        (lambda y: np.where(y, "paid", "late"), {"class_weight": {"piad": 5}}, "'piad'.*mean 'paid'"),
        (lambda y: y, {"class_weight": {1: "5"}}, "must be above zero"),
        (lambda y: y, {"budget_range": (4, 1)}, "budget_range"),
    ],
)
def test_bad_input_names_its_cause(labels, options, cause):
    X, y, spec = gaussian_table(100)
    with pytest.raises(UpstepError, match=cause):
        StrategicClassifier(spec, **options).fit(X, labels(y))


@pytest.mark.parametrize(
    ("name", "response", "people", "least", "most_locked"),
    [
        ("credit", "feasible", {}, 0.837, 0.9),
        ("german", "feasible", {}, 0.77, 0.02),
        ("spambase", "feasible", {}, 0.95, 0.02),
        ("credit", "feasible", PAPERS_PEOPLE, 0.845, 0.02),
        ("spambase", "ideal", {}, 1.02, 0.02),
    ],
)
def test_benchmark_objectives(shared, name, response, people, least, most_locked):
    spec, table = Spec.from_toml(shared / f"specs/{name}.toml"), pd.read_csv(shared / f"data/{name}.csv")
    model, fold = StrategicClassifier(spec.replace(**people), response=response), np.arange(len(table)) % 5
    figures = [model.fit(table[fold != k]).evaluate(table[fold == k]) for k in range(5)]
    assert np.mean([own.objective for own in figures]) >= least
    assert np.mean([own.locked_out for own in figures]) <= most_locked


def test_bins_lift_the_auc_on_hmeq(shared):
    table = read_table(shared / "data/hmeq.csv")
    fold = np.arange(len(table)) % 5

    def held_out_auc(bins):
        features = {
            name: {"role": "unactionable", "bins": None if table[name].dtype == pl.String else bins}
            for name in table.columns[1:]
        }
        model = StrategicClassifier(Spec(label="BAD", favorable=0, features=features))
        parts = [(table.filter(fold != k), table.filter(fold == k)) for k in range(5)]
        return np.mean(
            [roc_auc_score(test["BAD"], model.fit(past).decision_function(test)) for past, test in parts]
        )

    assert held_out_auc("auto") >= max(0.915, held_out_auc(None) + 0.015)
