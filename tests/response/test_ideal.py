"""Theorem 1, against its formula and against a general-purpose optimiser."""

import math

import numpy as np
import pytest
from plain import feature, rule_of
from scipy.optimize import minimize

from upstep import Policy, Spec

COLUMNS = {"all": [0, 1, 2, 3, 4], "improvable": [0, 1, 2], "manipulable": [3, 4]}


@pytest.fixture(scope="module")
def game():
    random = np.random.default_rng(0)
    roles = ["improvable"] * 3 + ["manipulable"] * 2 + ["unactionable"]
    first, second = (
        root @ root.T + np.eye(len(root)) for root in (random.normal(size=(n, n)) for n in (3, 2))
    )
    spec = Spec(features={f"f{j}": {"role": role} for j, role in enumerate(roles)}).with_cost_matrices(
        first, second
    )
    matrix = np.zeros((5, 5))
    matrix[:3, :3], matrix[3:, 3:] = first, second
    return (
        Policy.from_linear(random.normal(size=6), -3, spec, response="ideal"),
        matrix,
        random.normal(size=(3000, 6)) * 4,
    )


@pytest.mark.parametrize("using", COLUMNS)
def test_best_responses_follow_the_formula_and_are_approved(game, using):
    policy, matrix, X = game
    columns = COLUMNS[using]
    weights, S, scores = policy.coef[columns], matrix[np.ix_(columns, columns)], X @ policy.coef - 3
    movers = (scores < 0) & (-scores / np.sqrt(weights @ S @ weights) <= 2)
    expected = X.copy()
    expected[np.ix_(movers, columns)] -= np.outer(scores[movers], S @ weights) / (weights @ S @ weights)
    moved = policy.respond(X, using)
    np.testing.assert_allclose(moved, expected, atol=1e-10)
    assert movers.sum() > 100
    assert (policy.decide(moved) == (movers | (scores >= 0))).all()


def test_no_cheaper_move_exists(game):
    policy, matrix, X = game
    person = X[policy.score(X).argmin()]
    reaches_zero = {"type": "ineq", "fun": lambda move: policy.coef @ (person + np.append(move, 0)) - 3}
    best = minimize(
        lambda move: move @ np.linalg.solve(matrix, move), np.zeros(5), constraints=reaches_zero, tol=1e-12
    )
    assert policy.flipsets(person[None], "all").cost[0] == pytest.approx(math.sqrt(best.fun), rel=1e-3)


def test_the_search_agrees_with_the_formula_when_nothing_is_limited(game):
    policy, _, X = game
    np.testing.assert_allclose(policy.with_response("feasible").respond(X), policy.respond(X), atol=1e-6)


def test_a_cost_of_exactly_the_budget_moves():
    policy = rule_of([1], 0, "ideal", a=feature())
    assert policy.decide(policy.respond(np.array([[-2.0], [-2.001]]))).tolist() == [True, False]


def test_nobody_moves_without_actionable_weight():
    policy = rule_of([0, 1], 0, "ideal", a=feature(), b=feature("unactionable"))
    X = np.array([[0.0, -0.1]])
    assert (policy.respond(X, budget=math.inf) == X).all()
    assert policy.flipsets(X)[0].status == "locked_out"


def test_a_plan_that_ignores_limits_says_so():
    advice = rule_of([-1], 0, "ideal", debt=feature(min=0.5, max=9)).flipsets(np.array([[1.0]]))
    assert advice.to_polars()["breaks_spec"].to_list() == [True]
    assert "ignores the spec's limits" in str(advice[0])
    assert (
        not rule_of([-1], 0, "ideal", debt=feature(min=-5))
        .flipsets(np.array([[1.0]]))[0]
        .plans[0]
        .breaks_spec
    )
