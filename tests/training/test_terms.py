"""Each term's surrogate against finite differences, and its exact count against `evaluate`."""

import numpy as np
import pytest
from plain import gaussian_table, trainer_for
from scipy.optimize import approx_fprime

from upstep import Goal, Policy
from upstep.policy.objective import Objective
from upstep.spec.responders import Responders
from upstep.training import limits
from upstep.training.loss import Loss
from upstep.training.regularisation import ANCHOR
from upstep.training.terms import AccuracyAndRecourse

KINDS = Responders(0.6, 2).at(2.0)
TERMS = {
    "Eq. 2": lambda trainer: AccuracyAndRecourse(Objective(0.3)),
    "loss ratio": lambda trainer: AccuracyAndRecourse(Objective(0, 3)),
    "approval rate": lambda trainer: limits.ApprovalRate(wrong_denial=2),
    "bad rate": lambda trainer: limits.BadRate(wrong_approval=2),
    "gaming": lambda trainer: limits.OnlyByGaming(1),
    "burden": lambda trainer: limits.Burden(2),
    "gap": lambda trainer: limits.RecourseGap(np.linspace(-1, 3, len(trainer.people), dtype=np.float32)),
}


def limited_table(response):
    X, y, spec = gaussian_table()
    changes = {"a": {"direction": "down", "min": -1.5, "max": 1.5}, "c": {"direction": "up"}}
    return (
        spec.replace_features(changes | ({"b": {"bins": [-1, 0, 1]}} if response == "feasible" else {})),
        X,
        y,
    )


def check_gradient(trainer, loss, seed=3):
    point = np.random.default_rng(seed).normal(size=trainer.design.size + 1) / 2
    point[-1] = -np.mean(trainer.batch.reach(point[:-1], "all", 2.0).gain)  # so that the link is not flat

    def at(point):
        return loss.total(point, loss.sums(point, trainer.batch))

    numeric = [(at(point + step)[0] - at(point - step)[0]) / 0.004 for step in 0.002 * np.eye(len(point))]
    assert np.abs(numeric).max() > 0.01
    np.testing.assert_allclose(at(point)[1], numeric, atol=0.01 * np.abs(numeric).max() + 3e-4)


@pytest.mark.parametrize("response", ["ideal", "feasible"])
@pytest.mark.parametrize("link", ["logistic", "sigmoid"])
@pytest.mark.parametrize("name", TERMS)
def test_gradients_match_finite_differences(response, link, name):
    trainer = trainer_for(*limited_table(response), response=response)
    check_gradient(trainer, Loss((TERMS[name](trainer),), (KINDS,), 0, link))


def test_the_gradient_of_the_lock_out_hinge():
    check_gradient(trainer_for(*limited_table("feasible")), Loss((limits.LockedOut(2, 4),), (KINDS,), 0))


@pytest.mark.parametrize("seed", [3, 4])
def test_the_gradient_of_the_direction_penalty(seed):
    trainer = trainer_for(*limited_table("ideal"), response="ideal", direction_penalty=2)
    check_gradient(trainer, Loss(trainer.criterion.terms[1:], (KINDS,), 0), seed)


def test_the_gradient_of_the_worst_budget_with_a_ridge_and_a_penalty():
    trainer = trainer_for(*limited_table("feasible"), budget_range=(1, 3))
    check_gradient(
        trainer,
        Loss(
            trainer.criterion.terms, trainer.criterion.scenarios, 0.01, penalties=(limits.LockedOut(0.1, 4),)
        ),
    )


def test_the_anchor_is_the_correlation_with_the_regression():
    trainer = trainer_for(*limited_table("feasible"))
    theta, batch = np.random.default_rng(0).normal(size=trainer.design.size), trainer.batch
    scores = np.array([theta, trainer.regression.parameters[:-1]]) @ batch.matrix
    (first, both), (_, second) = np.cov(scores, aweights=batch.weights)
    charge, gradient = trainer.anchor(theta)
    assert charge == pytest.approx(ANCHOR * (1 - both / np.sqrt(first * second)), rel=1e-4)
    np.testing.assert_allclose(gradient, approx_fprime(theta, lambda at: trainer.anchor(at)[0]), atol=1e-7)


def test_a_steep_sigmoid_is_the_exact_count():
    trainer = trainer_for(
        *limited_table("ideal"), response="ideal", responsive_share=0.6, goal=Goal(loss_ratio=3)
    )
    theta = 1e4 * trainer.regression.parameters[:-1]
    counts = trainer.criterion.exact_counts(theta, trainer.people)
    place, loss = (
        len(counts.cuts) // 2,
        Loss(trainer.criterion.terms, trainer.criterion.scenarios, 0, "sigmoid"),
    )
    smooth = loss.sums(np.append(theta, -counts.cuts[place]), trainer.batch)[0, 0]
    assert 1.25 - smooth == pytest.approx(trainer.criterion.figures(counts)["objective"][place], abs=1e-3)


def rules_along_the_scan(trainer):
    """Yield logistic regression at a few cuts, as a policy and with the scan's figures for it."""
    theta = trainer.regression.parameters[:-1]
    figures = trainer.criterion.figures(trainer.criterion.exact_counts(theta, trainer.people))
    for place in np.linspace(0, len(figures["cut"]) - 1, 6, dtype=int)[1:-1]:
        card = trainer.design.scorecard(theta, -figures["cut"][place])
        policy = Policy.from_linear(
            card.weights, card.intercept, card.spec, response=trainer.settings.response
        )
        yield policy, {name: own[place] for name, own in figures.items()}


def test_counts_are_what_evaluate_finds(loans, loan_spec):
    spec = loan_spec.replace_features(
        {name: {"max_change": 1} for name in loan_spec.names("improvable") if loan_spec.features[name].linear}
    )
    goal = Goal(
        approval_rate=1, approval_rate_as_is=1, bad_rate=1, max_gaming=1, max_locked_out=1, max_recourse_gap=1
    )
    for policy, counted in rules_along_the_scan(trainer_for(spec, loans, goal=goal)):
        given, balanced = policy.evaluate(loans), policy.evaluate(loans, class_weight="balanced")
        for name in limits.BY_FIGURE.keys() - {"burden"} | {"recourse_fraction"}:
            assert counted[name] == pytest.approx(getattr(given, name), abs=1e-9), name
        assert counted["objective"] == pytest.approx(balanced.objective)
        assert counted["accuracy"] == pytest.approx(balanced.accuracy)


def test_the_direction_penalty_counts_the_moves_that_people_make():
    spec, X, y = limited_table("ideal")
    trainer = trainer_for(spec, X, y, response="ideal", class_weight=None, direction_penalty=2)
    for policy, counted in rules_along_the_scan(trainer):
        moves, features = policy.respond(X) - X, policy.spec.features
        forbidden = (
            moves.a.clip(lower=0) / features["a"].unit_change
            - moves.c.clip(upper=0) / features["c"].unit_change
        )
        assert forbidden.mean() > 0
        assert counted["objective"] == pytest.approx(policy.evaluate(X, y).objective - 2 * forbidden.mean())
