"""The compiled search against brute force and against SCIP, on random specs."""

import math
import os

import numpy as np
import pytest
from randomness import as_table, every_move, random_case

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
    """Return the least cost² of each whole gain up to `most`, by dynamic programming over (gain, cost²)."""
    least = np.append(0, np.full(most, np.inf))
    for menu in menus:
        least = np.min([np.append(np.full(g, np.inf), least)[: most + 1] + c for g, c in menu], axis=0)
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
    costs = policy.flipsets(values).cost
    reaches = policy.game.response.reach(policy.card, values, "improvable", 2)
    gains = weights[:-1] + np.eye(size, dtype=int)[0] * years * weights[-1]
    for row, score in enumerate(policy.score(values)):
        rooms = (highs - values[row, :-1]).astype(int)
        menus = [
            [(steps * gain, (steps / unit) ** 2) for steps in range(room + 1)]
            for gain, unit, room in zip(gains, units, rooms, strict=True)
        ]
        least = least_squared_costs(menus, int(rooms @ gains))
        assert costs[row] == pytest.approx(np.sqrt(least[int(-score) :].min(initial=np.inf)), abs=1e-6)
        assert reaches[row] == pytest.approx(np.flatnonzero(least <= 4).max())
