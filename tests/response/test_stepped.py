"""Diagrams and sweeps: many steps, many rules and many ties, against a grid of every move."""

import os

import numpy as np
import pytest

from upstep import Policy, Spec
from upstep.response.moves import Request
from upstep.response.search import workspace

SEEDS = range(int(os.environ.get("UPSTEP_TEST_SEEDS", 60)))
SHAPES = [(13, 1), (8, 2), (5, 7), (4, 15), (3, 40)]  # features, and the highest value of each


def random_rule(rng, size, high):
    """Return a rule as (when, require), each a list of factors and the most that their sum may be."""

    def comparison(count):
        factors = np.zeros(size, int)
        factors[rng.choice(size, min(count, size), replace=False)] = rng.choice(
            [-1, 1, 1, 2], min(count, size)
        )
        return factors, int(factors.sum() * high / 2 + rng.integers(0, high + 1) / 2)

    return comparison(1) if rng.random() < 0.4 else None, comparison(rng.choice([1, 2, 2, 2, 4]))


def written(comparison):
    return (
        comparison
        and " + ".join(f"{a} * f{j}" for j, a in enumerate(comparison[0]) if a) + f" <= {comparison[1]}"
    )


def keeps(rule, old, grid):
    when, (factors, most) = rule
    set_off, was_set_off = (
        (True, True) if when is None else (grid @ when[0] <= when[1], old @ when[0] <= when[1])
    )
    return np.logical_not(set_off) | (grid @ factors <= (max(most, old @ factors) if was_set_off else most))


def policy_of(weights, intercept, units, high, rules=()):
    keys = {"role": "improvable", "direction": "any", "min": 0, "step": 1}
    limits = enumerate(zip(units, np.broadcast_to(high, len(units)).tolist(), strict=True))
    features = {f"f{j}": keys | {"unit_change": float(unit), "max": most} for j, (unit, most) in limits}
    rules = [{"when": written(when), "require": written(require)} for when, require in rules]
    return Policy.from_linear(weights, intercept, Spec(features=features, rules=rules))


@pytest.mark.parametrize("turns", [(8000, 2), (1e7, 500), (20, 2)])
@pytest.mark.parametrize("seed", sorted({*SEEDS, 61, 954}))
def test_ruled_steps_match_a_grid(seed, turns, monkeypatch):
    """Programs and diagrams take turns as by default, or diagrams have them all, or turns are very short."""
    monkeypatch.setattr(workspace, "FIRST_TURN", turns[0])
    monkeypatch.setattr(workspace, "FEW_STEPS", turns[1])
    rng, (size, high) = np.random.default_rng(seed), SHAPES[seed % len(SHAPES)]
    weights = rng.integers(-2, 4, size) if rng.random() < 0.5 else rng.normal(size=size)
    units = high * (np.ones(size) if rng.random() < 0.3 else rng.uniform(0.3, 1.5, size))
    rules = [random_rule(rng, size, high) for _ in range(rng.integers(0, 2 * size))]
    grid = np.indices([high + 1] * size).reshape(size, -1).T
    scores = grid @ weights - (intercept := np.quantile(grid @ weights, rng.uniform(0.7, 0.99)) + 1e-3)
    policy, limit = policy_of(weights, -intercept, units, high, rules), [None, None, 2, 4][seed % 4]
    people = rng.choice(grid[scores < 0], 5).astype(float)
    budgets = np.append(rng.uniform(0, 1.5, 4), np.inf)
    response, before = policy.game.response, policy.score(people)
    reaches = response.reach(policy.card, people, "all", budgets)
    bought = response.cheapest(policy.card, people, before, "all", Request(budgets)).cost
    advice = policy.flipsets(people, alternatives=3, max_changes=limit, time_limit=0)
    for row, old in enumerate(people):
        allowed = np.all([np.ones(len(grid), bool), *(keeps(rule, old, grid) for rule in rules)], axis=0)
        costs, used = np.linalg.norm((grid - old) / units, axis=1), grid != old
        affordable = allowed & (costs <= budgets[row])
        assert before[row] + reaches[row] == pytest.approx(scores[affordable].max(), abs=1e-7)
        assert bought[row] == pytest.approx(costs[affordable & (scores >= 0)].min(initial=np.inf))
        left = allowed & (scores >= 0) & (used.sum(axis=1) <= (limit or size))
        assert advice[row].status != "undecided"
        for plan in advice[row].plans:
            new, columns = old.copy(), [int(change.feature[1:]) for change in plan.changes]
            new[columns] = [{"no": 0, "yes": 1}.get(change.new, change.new) for change in plan.changes]
            assert left[(grid == new).all(axis=1)].all()
            assert plan.cost == pytest.approx(costs[left].min())
            left &= ~used[:, columns].all(axis=1)
        assert len(advice[row].plans) == 3 or not left.any()


def test_a_late_plan_is_not_hidden_by_a_move_of_another_node():
    units = [0.9205, 0.9639, 0.6546, 0.672, 1.3227, 0.8731, 1.3357, 1.1837, 0.7149, 0.936]
    weights = [4.262, 4.4757, 8.7684, 8.9701, 2.4429, 4.9915, 2.17, 2.7884, 8.3784, 4.1589]
    highs, each = [2, 1, 1, 2, 1, 1, 1, 2, 2, 2], np.eye(10, dtype=int)
    rules = [(None, own) for own in ((each[7] + each[5], 1), (each[6] - each[5], 1))]
    policy = policy_of(weights, -40.5327, units, highs, rules)
    grid = np.indices(np.add(highs, 1)).reshape(10, -1).T
    left = (grid @ weights >= 40.5327) & (np.count_nonzero(grid, axis=1) <= 4)
    left &= np.all([keeps(rule, grid[0], grid) for rule in rules], axis=0)
    for plan in policy.flipsets(grid[:1], max_changes=4, alternatives=8)[0].plans:
        assert plan.cost == pytest.approx(np.linalg.norm(grid[left] / units, axis=1).min())
        left &= ~grid[:, [int(change.feature[1:]) for change in plan.changes]].all(axis=1)


@pytest.mark.parametrize("faint", [1e-6, 1e-9])
@pytest.mark.parametrize("need", [1.5, 5.5])
def test_faint_weights_in_a_cost_block_still_open_a_way_in(faint, need):
    policy = policy_of([1, faint, faint], -3 - need * faint, [1, 1, 1], 3)
    policy = policy.with_spec(cost_blocks=[{"features": ["f0", "f1"], "correlation": [[1, 0.3], [0.3, 1]]}])
    grid = np.indices([4] * 3).reshape(3, -1).T.astype(float)
    winners = grid[policy.decide(grid)]
    (advice,) = policy.flipsets(grid[:1])
    assert advice.status == "over_budget"
    assert advice.cost == pytest.approx(policy.game.referee.cost(0 * winners, winners).min())


def least_effort(weights, units, rooms, need):
    """Return the least cost² that gains a whole `need`, by dynamic programming over whole gains."""
    least = np.append(0.0, np.full(need, np.inf))
    for weight, unit, room in zip(weights, units, rooms, strict=True):
        steps = np.arange(min(room, need) + 1)[:, None]
        least = np.min(
            least[np.maximum(np.arange(need + 1) - steps * weight, 0)] + (steps / unit) ** 2, axis=0
        )
    return least[need]


@pytest.mark.parametrize("kinds", [1, 5])
def test_alternatives_among_thirty_features_that_tie(kinds):
    weights, units = np.arange(30) % kinds + 1, np.full(30, 29)
    old = np.random.default_rng(kinds).integers(0, 101, (4, 30))
    for row, need in zip(old, (47, 101, 200, 333), strict=True):
        policy = policy_of(weights, -(row @ weights + need), units, 100)
        (advice,) = policy.flipsets(row[None], alternatives=3, time_limit=0)
        assert advice.status != "undecided"
        first, second, third = ({int(change.feature[1:]) for change in plan.changes} for plan in advice.plans)
        assert not (first <= second or first <= third or second <= third)
        without = [
            least_effort(weights, units, (100 - row) * (np.arange(30) != j), need) for j in (-1, *first)
        ]
        assert [plan.cost**2 for plan in advice.plans[:2]] == pytest.approx([without[0], min(without[1:])])


def test_the_most_features_that_a_spec_can_have():
    rng = np.random.default_rng(0)
    weights, units, old = rng.integers(1, 20, 2000), rng.uniform(1, 5, 2000), rng.integers(0, 11, 2000)
    (advice,) = policy_of(weights, -(old @ weights + 5003), units, 10).flipsets(old[None], time_limit=0)
    assert advice.status != "undecided"
    assert advice.plans[0].cost ** 2 == pytest.approx(least_effort(weights, units, 10 - old, 5003))


def test_the_most_rules_that_a_spec_can_have():
    """In a chain of flags that must not fall, a valid row is known by where its ones begin."""
    rng = np.random.default_rng(0)
    weights, units, rows = rng.normal(0.1, 1, 501), rng.uniform(0.5, 2, 501), np.triu(np.ones((502, 501)))
    rules = [(None, (np.eye(501, dtype=int)[j] - np.eye(501, dtype=int)[j + 1], 0)) for j in range(500)]
    scores = rows @ weights - (intercept := np.quantile(rows @ weights, 0.8) + 1e-6)
    people = rows[scores < 0][::40]
    advice = policy_of(weights, -intercept, units, 1, rules).flipsets(people)
    expected = [np.linalg.norm((rows[scores >= 0] - old) / units, axis=1).min() for old in people]
    assert "undecided" not in advice.status
    assert advice.cost == pytest.approx(expected)
