import numpy as np
import pytest
from plain import gaussian_table, trainer_for


def random_theta(trainer):
    return np.random.default_rng(0).normal(size=trainer.design.size)


def exact_reach(trainer, theta, using, budget):
    return trainer.criterion.response.reach(
        trainer.design.scorecard(theta), trainer.people.values, using, budget
    )


@pytest.mark.parametrize("response", ["ideal", "feasible"])
@pytest.mark.parametrize("using", ["all", "improvable", "manipulable"])
def test_it_is_near_the_exact_reach_for_continuous_features(response, using):
    X, y, spec = gaussian_table()
    trainer = trainer_for(spec, X, y, response=response)
    theta = random_theta(trainer)
    relaxed = trainer.batch.reach(theta, using, 2.0).gain
    np.testing.assert_allclose(relaxed, exact_reach(trainer, theta, using, 2), atol=0.05)


def test_it_stops_at_a_cap_and_is_exact_for_those_within_it_or_far_beyond():
    X, y, spec = gaussian_table()
    X.loc[:99, "a"] = np.repeat([-50, 50], 50)
    trainer = trainer_for(spec.replace_features({"a": {"cap": [-1, 0.5]}}), X, y)
    a, theta = trainer.people.values[:, 0], random_theta(trainer)
    rows = ((a >= -1) & (a <= 0.5)) | (np.abs(a) == 50)
    for own in (theta, -theta):
        relaxed, exact = (
            trainer.batch.reach(own, "improvable", 2.0).gain,
            exact_reach(trainer, own, "improvable", 2),
        )
        np.testing.assert_allclose(relaxed[rows], exact[rows], atol=0.05)


@pytest.mark.parametrize("using", ["all", "improvable"])
def test_steps_and_jumps_taken_in_part_gain_a_little_more(loans, loan_spec, using):
    changes = {"Savings": {"bins": [1000, 5000], "missing": True, "withhold_cost": 0.5}}
    trainer = trainer_for(loan_spec.replace(rules=()).replace_features(changes), loans)
    theta = random_theta(trainer)
    relaxed, exact = trainer.batch.reach(theta, using, 2.0).gain, exact_reach(trainer, theta, using, 2)
    assert (relaxed > exact - 0.05).all()
    assert relaxed.mean() < 1.1 * exact.mean()


@pytest.mark.parametrize("response", ["ideal", "feasible"])
def test_each_person_may_have_their_own_budget(loans, loan_spec, response):
    X, y, spec = gaussian_table()
    trainer = trainer_for(*((spec, X, y) if response == "ideal" else (loan_spec, loans)), response=response)
    theta, levels = random_theta(trainer), np.array([0, 0.5, 2, 7])
    kinds = np.arange(len(trainer.people)) % 4
    mixed = trainer.batch.reach(theta, "all", levels[kinds])
    gain, gradient = 0, 0
    for kind, budget in enumerate(levels):
        alone = trainer.batch.reach(theta, "all", budget)
        gain += alone.gain * (kinds == kind)
        gradient += alone.pull_back(trainer.batch.weights * (kinds == kind))
    np.testing.assert_allclose(mixed.gain, gain, atol=1e-5)
    np.testing.assert_allclose(mixed.pull_back(trainer.batch.weights), gradient, atol=1e-5)
    np.testing.assert_allclose(mixed.gain[kinds == 0], 0, atol=1e-5)
