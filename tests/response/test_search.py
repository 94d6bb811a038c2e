"""The compiled search against brute force and against SCIP, on random specs."""

import math
import os

import numpy as np
import pytest
from awkward import awkward_case, demands, encoded, every_exact_move, exact, followed, fraction, is_allowed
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


def assert_as_cheap_as_scip(policy, old, using, request, cost):
    """SCIP's own objective may lean on its tolerances. Where it is lower, SCIP must leave a margin."""
    problem = (policy.card, old, policy.card.score(old[None])[0], using, request)
    least = policy.game.response.ask_scip(*problem).cost
    assert cost**2 >= least**2 * (1 - 1e-5) - 1e-5
    if cost**2 > least**2 * (1 + 1e-5) + 1e-5:
        assert cost**2 <= policy.game.response.ask_scip(*problem, excess=1e-4)[0] ** 2 * (1 + 1e-5) + 1e-5


@pytest.mark.parametrize("seed", SEEDS)
def test_mixed_moves_match_scip(seed):
    policy, values = random_case(2000 + seed, continuous=True, size=6, people=5)
    using, response = USES[seed % 4], policy.game.response
    if not policy.spec.names("improvable", "manipulable"):
        pytest.skip("nobody can move")
    request = Request(max_changes=2 if seed % 5 == 0 else None)
    values, scores = denied(policy, values)
    moves = response.cheapest(policy.card, values, scores, using, request)
    for row in np.flatnonzero(~moves.proved):  # only where a cheaper move misses the cutoff by a hair
        assert (
            response.ask_scip(policy.card, values[row], scores[row], using, request).cost
            < moves.cost[row] - 1e-3
        )
    assert not response.referee.breaks_limits(values, moves.values).any()
    for row, old in enumerate(values):
        assert_as_cheap_as_scip(policy, old, using, request, moves.cost[row])
        if np.isfinite(cost := moves.cost[row]) and not request.restricts:
            assert response.referee.cost(values, moves.values)[row] == pytest.approx(cost, abs=1e-8)
            more, less = (response.reach(policy.card, old[None], using, cost * f)[0] for f in (1.001, 0.999))
            assert scores[row] + more >= -1e-9
            assert scores[row] + less < 1e-9 or cost < 1e-6


def planned(spec, row, plan):
    """Apply a plan as it is printed, in exact fractions."""
    new = {c.feature: c.new if isinstance(c.new, str) else fraction(c.new) for c in plan.changes}
    return exact(spec, row) | new


@pytest.mark.parametrize("seed", sorted({*SEEDS, 749}))
def test_awkward_plans_and_reach_match_exact_brute_force(seed):
    policy, values = awkward_case(seed, people=4)
    spec, using, limit = policy.spec, USES[seed % 4], [None, None, 1, None, 2][seed % 5]
    values, scores = denied(policy, values)
    advice = policy.flipsets(as_table(spec, values), using, alternatives=3, max_changes=limit)
    responses = policy.game.cheapest(values, scores, using, 2).values
    reaches = policy.game.response.reach(policy.card, values, using, 2)
    for person, old, response, reached in zip(advice, values, responses, scores + reaches, strict=True):
        allowed = every_exact_move(policy, old, using)
        assert reached == pytest.approx(max(score for cost, score, *_ in allowed if cost <= 4), abs=1e-6)
        affordable = [new for cost, score, _, new in allowed if cost <= 4 and score >= 0]
        assert any(np.array_equal(response, new, equal_nan=True) for new in affordable or [old])
        left = [move for move in allowed if move[1] >= 0 and len(move[2]) <= (limit or 9)]
        least = min((cost for cost, *_ in left), default=math.inf)
        assert person.status == ("within_budget" if least <= 4 else "over_budget" if left else "locked_out")
        for plan in person.plans:
            new = encoded(spec, planned(spec, old, plan))
            assert plan.cost == pytest.approx(math.sqrt(min(cost for cost, *_ in left)), abs=1e-7)
            (used,) = (changed for *_, changed, own in left if np.array_equal(own, new, equal_nan=True))
            left = [move for move in left if not move[2] >= used]
        assert len(person.plans) == 3 or not left


@pytest.mark.parametrize("seed", SEEDS)
def test_awkward_smooth_plans_are_allowed_and_beat_a_grid_and_scip(seed):
    policy, values = awkward_case(5000 + seed, continuous=True, people=4)
    spec, using = policy.spec, USES[seed % 4]
    values, scores = denied(policy, values)
    advice = policy.flipsets(as_table(spec, values), using)
    moves = policy.game.cheapest(values, scores, using)
    assert (policy.decide(as_table(spec, moves.values)) == np.isfinite(moves.cost)).all()
    tenth = fraction(spec.features["x"].max) - fraction(spec.features["x"].min)
    tenth /= 4 if spec.features["x"].valid else 6
    for person, row, cost in zip(advice, values, moves.cost, strict=True):
        grid = [own for own, score, *_ in every_exact_move(policy, row, using, tenth) if score >= 1e-9]
        assert cost**2 <= min(grid, default=math.inf) + 1e-6
        if person.status == "undecided":  # only where a cheaper move misses the cutoff by a hair
            score = policy.card.score(row[None])[0]
            assert policy.game.response.ask_scip(policy.card, row, score, using, Request())[0] < cost - 1e-3
        else:
            assert person.status == "within_budget" or min(grid, default=math.inf) > 4
        assert_as_cheap_as_scip(policy, row, using, Request(), cost)
        for plan in person.plans:
            old, new = exact(spec, row), planned(spec, row, plan)
            rules = demands(spec, old)
            assert is_allowed(spec, rules, old, new)
            assert policy.card.score(np.array([encoded(spec, new)]))[0] >= 0
            if new["g"] != old["g"]:
                drag = followed(spec, rules, old, new | {"g": old["g"]})["g"] - old["g"]
                assert float(new["g"] - old["g"]) == pytest.approx(float(drag), rel=0.03, abs=0)


@pytest.mark.parametrize("seed", sorted({*SEEDS[::3], 207}))
def test_moves_that_tie_with_the_cutoff_match_brute_force(seed):
    """Weights in tenths make many moves score 0 on paper. Rounding approves some of them."""
    rng = np.random.default_rng(seed)
    keys = {"role": "improvable", "min": 0, "max": 3, "step": 1}
    spec = Spec(features={f"f{j}": keys | {"unit_change": rng.uniform(0.5, 2)} for j in range(4)})
    policy = Policy.from_linear(rng.integers(-4, 8, 4) / 10, -rng.integers(5, 25) / 10, spec)
    values, scores = denied(policy, rng.integers(0, 4, (8, 4)).astype(float))
    for old, found in zip(values, policy.game.cheapest(values, scores, "all").cost, strict=True):
        costs = [cost for cost, score, *_ in every_move(policy, old, "all") if score >= 0]
        assert found == pytest.approx(min(costs, default=math.inf))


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
