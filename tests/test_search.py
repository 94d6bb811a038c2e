"""The compiled search against brute force and against SCIP, on random specs."""

import math
import os

import numpy as np
import pytest
from randomness import as_table, every_move, random_case
from scipy.optimize import lsq_linear

from upstep import Policy, Spec
from upstep.response.moves import Request

SEEDS = range(int(os.environ.get("UPSTEP_TEST_SEEDS", 60)))
USES = ["all", "improvable", "all", "manipulable"]


def denied(policy, values):
    scores = policy.card.score(values)
    return values[scores < 0], scores[scores < 0]


@pytest.mark.parametrize("seed", SEEDS)
def test_cheapest_moves_and_reach_match_brute_force(seed):
    policy, values = random_case(seed, people=6)
    using, response = USES[seed % 4], policy.game.response
    values, scores = denied(policy, values)
    moves = policy.game.cheapest(values, scores, using)
    reaches = {budget: response.reach(policy.card, values, using, budget) for budget in (1, 2, math.inf)}
    assert moves.proved.all()
    for row, old in enumerate(values):
        allowed = every_move(policy, old, using)
        cheapest = min((cost for cost, score, _, _ in allowed if score >= 0), default=math.inf)
        assert moves.cost[row] == pytest.approx(cheapest, abs=1e-7)
        assert any(np.array_equal(new, moves.values[row], equal_nan=True) for *_, new in allowed)
        for budget, reach in reaches.items():
            best = max(score for cost, score, _, _ in allowed if cost <= budget + 1e-9)
            assert scores[row] + reach[row] == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_limited_and_alternative_plans_match_brute_force(seed):
    policy, values = random_case(1000 + seed, people=5)
    names, limit = policy.spec.names(), [1, 2, None][seed % 3]
    frozen = np.arange(len(values)) % 2 == 0
    advice = policy.flipsets(
        as_table(policy.spec, values), "all", max_changes=limit, alternatives=3, frozen={"f1": frozen}
    )
    for person, old, held in zip(advice, values, frozen, strict=True):
        if person.status == "approved":
            continue
        left = [
            (cost, changed)
            for cost, score, changed, _ in every_move(policy, old, "all")
            if score >= 0 and len(changed) <= (limit or 9) and not (held and 1 in changed)
        ]
        for plan in person.plans:
            used = {names.index(change.feature) for change in plan.changes}
            assert plan.cost == pytest.approx(min(cost for cost, _ in left), abs=1e-7)
            assert any(changed == used for _, changed in left)
            left = [(cost, changed) for cost, changed in left if not changed >= used]
        assert len(person.plans) == 3 or not left


@pytest.mark.parametrize("seed", SEEDS)
def test_mixed_moves_match_scip(seed):
    policy, values = random_case(2000 + seed, continuous=True, size=6, people=5)
    using, response = USES[seed % 4], policy.game.response
    if not policy.spec.names("improvable", "manipulable"):
        pytest.skip("nobody can move")
    request = Request(max_changes=2 if seed % 5 == 0 else None)
    values, scores = denied(policy, values)
    moves = response.cheapest(policy.card, values, scores, using, request)
    assert moves.proved.all()
    assert not response.referee.breaks_limits(values, moves.values).any()
    for row, old in enumerate(values):
        general = response.solve_generally(policy.card, old, scores[row], using, request)
        assert moves.cost[row] == pytest.approx(general.cost[0], abs=1e-6)
        if np.isfinite(cost := moves.cost[row]) and not request.restricts:
            assert response.referee.cost(values, moves.values)[row] == pytest.approx(cost, abs=1e-8)
            more, less = (response.reach(policy.card, old[None], using, cost * f)[0] for f in (1.001, 0.999))
            assert scores[row] + more >= -1e-9
            assert scores[row] + less < 1e-9 or cost < 1e-6


def least_squared_costs(menus, most):
    """Return the least cost² by number of changes and whole gain. A menu lists a feature's (gain, cost²)."""
    least = np.full((len(menus) + 1, most + 1), np.inf)
    least[0, 0] = 0
    for menu in menus:
        before = least.copy()
        for gain, cost in menu:
            least[1:, gain:] = np.minimum(least[1:, gain:], before[:-1, : most + 1 - gain] + cost)
    return least


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_many_stepped_features_and_a_follower_match_dynamic_programming(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([5, 12, 40]))
    highs, weights = rng.choice([1, 4, 30], size), rng.integers(1, 40, size + 1)
    units, years = np.sqrt(highs) * rng.uniform(0.5, 3, size), int(rng.integers(1, 4))
    features = {
        f"f{j}": {"role": "improvable", "direction": "up", "min": 0, "max": high, "unit_change": unit}
        for j, (high, unit) in enumerate(zip(highs.tolist(), units.tolist(), strict=True))
    }
    features["age"] = {"role": "unactionable", "follows": True}
    spec = Spec(
        features={name: keys | {"step": 1} for name, keys in features.items()},
        rules=[{"require": f"change(age) >= {years} * change(f0)"}],
    )
    values = np.column_stack([rng.integers(0, highs + 1, (8, size)), np.full(8, 30)]).astype(float)
    policy = Policy.from_linear(weights, -(values @ weights).max() - 1, spec)
    costs = {limit: policy.flipsets(values, max_changes=limit).cost for limit in (1, 3, 8, size)}
    reaches = policy.game.response.reach(policy.card, values, "improvable", 2)
    gains = weights[:-1] + np.eye(size, dtype=int)[0] * years * weights[-1]
    for row, score in enumerate(policy.score(values)):
        rooms = (highs - values[row, :-1]).astype(int)
        menus = [
            [(steps * gain, (steps / unit) ** 2) for steps in range(1, room + 1)]
            for gain, unit, room in zip(gains, units, rooms, strict=True)
        ]
        least = least_squared_costs(menus, int(rooms @ gains))
        for limit, own in costs.items():
            cheapest = least[: limit + 1, int(-score) :].min(initial=np.inf)
            assert own[row] == pytest.approx(np.sqrt(cheapest), abs=1e-6)
        assert reaches[row] == pytest.approx(np.flatnonzero(least.min(axis=0) <= 4).max())


@pytest.mark.parametrize("seed", SEEDS[::6])
def test_a_large_correlated_block_matches_bounded_least_squares(seed):
    rng, size = np.random.default_rng(seed), 25
    keys = {"role": "improvable", "min": 0, "max": 1, "step": 0, "unit_change": 1}
    features = {f"f{j}": keys for j in range(size)}
    correlation = np.corrcoef(rng.normal(size=(size, 2 * size)))
    spec = Spec(features=features, cost_blocks=[{"features": list(features), "correlation": correlation}])
    weights, values = rng.normal(size=size), rng.choice([0, 0, 0.3, 1], (5, size))
    root = np.linalg.cholesky(spec.cost_blocks[0].curvature()).T
    for old, price in zip(values, rng.uniform(0.1, 2, len(values)), strict=True):
        # The move that maximises price·gain − cost²/2 is the cheapest one that gains as much.
        wish = np.linalg.solve(root.T, price * weights)
        move = lsq_linear(root, wish, (-old, 1 - old), method="bvls", tol=1e-13).x
        policy = Policy.from_linear(weights, -weights @ (old + move), spec)
        found = policy.game.cheapest(old[None], policy.score(old[None]), "improvable")
        assert found.cost[0] == pytest.approx(np.linalg.norm(root @ move), abs=1e-6)
