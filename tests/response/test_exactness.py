"""Advice where blanks, units, decimals and tolerances could bend it."""

import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from plain import apply_lines, feature, rule_of

from upstep import Policy, Spec, SpecError

COUNT = {"min": 0, "max": 9, "step": 1}
FLAG = {"min": 0, "max": 1, "step": 1, "direction": "any"}
FOLLOWER = {"role": "unactionable", "follows": True}
POWERS = [-9, -4, 0, 5, 10, 12]


def scaled(power):
    return lambda number: float(Decimal(str(number)).scaleb(power))


def changes(policy, *row, **options):
    (person,) = policy.flipsets(np.array([row], float), **options)
    return {change.feature: change.new for change in person.changes}


def referring(policy, *conditions):
    return policy.with_spec(refer=[{"when": when, "reason": "no"} for when in conditions])


@pytest.mark.parametrize("state", [np.nan, -9])
def test_a_blank_or_code_in_a_rule_neither_frees_nor_blocks_a_follower(state):
    states = {"missing": True, "special": [-9]}
    policy = rule_of(
        [1, 0, 0, 0.05, 1.5, 1.5, 0.5],
        -2.5,
        rules=[("change(Education) >= 1", "change(Age) >= 2")],
        Education=feature(unit_change=0.1, **states, **COUNT),
        Age=FOLLOWER | states,
        Savings=feature(**COUNT),
    )
    assert changes(policy, state, 30, 0) == changes(policy, 0, state, 0) == {"Savings": 2}


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("step", [50, 0])
@pytest.mark.parametrize("require", ["change(Paid) >= {}", "Paid >= Due"])
def test_a_follower_with_a_large_step_in_any_units(power, step, require):
    s = scaled(power)
    policy = rule_of(
        [-0.02 / s(1), 0.002 / s(1), 0],
        5,
        rules=[(f"Debt <= {s(400)}", require.format(s(50)))],
        Debt=feature(min=0, max=s(500), step=s(50), unit_change=s(150)),
        Paid=FOLLOWER | {"min": 0, "max": s(5000), "step": s(step)},
        Due={"role": "unactionable"},
    )
    (person,) = policy.flipsets(np.array([[s(450), 0, s(50)]]))
    assert [change.new for change in person.changes] == [s(250), s(50)]
    assert (person.cost, person.status) == (pytest.approx(4 / 3), "within_budget")


def test_a_follower_cannot_set_off_its_own_rule():
    age = {"role": "unactionable", "follows": True, "step": 1}
    rules = [("age >= 30 and change(school) >= 1", "change(age) >= 2")]
    policy = rule_of([1, 1], -32, rules=rules, school=feature(min=0, max=9, step=1), age=age)
    assert policy.respond(np.array([[1, 28], [0, 30]]), budget=np.inf).tolist() == [[4, 28], [1, 32]]


def test_every_file_of_a_table_gets_its_yes_no_advice_in_words(tmp_path):
    policy = rule_of([1], -1, owns=feature(min=0, max=1, step=1, direction="up"))
    (tmp_path / "a.csv").write_text("n,owns\n1,0\n")
    (tmp_path / "b.csv").write_text("n,owns\n1,No\n")
    policy.write_flipsets(f"{tmp_path}/*.csv", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").select("old", "new").rows() == [("no", "yes")] * 2


def test_a_far_drag_leaves_a_cost_that_equals_the_budget_within_it():
    rules = [("change(a) >= 1", "Paid >= Due")]
    fixed = {"Paid": FOLLOWER | {"step": 1}, "Due": {"role": "unactionable"}}
    policy = rule_of([1, 0, 0], -2, rules=rules, a=feature(**COUNT), **fixed)
    X = np.array([[0, 0, 3], [0, 0, 4_000_001.0]])
    assert policy.respond(X).tolist() == [[2, 3, 3], [2, 4_000_001, 4_000_001]]


@pytest.mark.parametrize("power", POWERS)
def test_a_smooth_cost_that_equals_the_budget_is_within_it_in_any_units(power):
    s = scaled(power)
    policy = rule_of([1 / s(1), 0], -3, a=feature(unit_change=s(1), missing=True))
    assert str(policy.flipsets(np.array([[s(1)]]))[0]).endswith("(cost 2, within budget).")


def dollars(count, weights, intercept):
    """One late payment fewer costs the whole budget, beside so many amounts in whole dollars."""
    amounts = {f"d{j}": feature(min=0, max=10**5, step=1, unit_change=900 + 70 * j) for j in range(count)}
    late = {"role": "improvable", "most_change": 1, **COUNT}
    return rule_of([-1, *weights, 0], intercept, Late=late, **amounts, Told=feature("manipulable"))


@pytest.mark.parametrize("count", [1, 2, 4])
def test_no_gap_changes_a_status_or_a_figure_or_adds_a_token_change(count):
    rng = np.random.default_rng(count)
    policy = dollars(count, rng.uniform(0.5, 2, count) * 1e-6, 1)
    X = np.column_stack([np.full(300, 2), rng.integers(0, 9000, (300, count)), np.zeros(300)])
    advice = policy.flipsets(X)
    assert set(map(str, advice)) == {"Lower Late from 2 to 1 (cost 2, within budget)."}
    assert (policy.respond(X, budget=math.inf)[:, 1:] == X[:, 1:]).all()
    figures = policy.with_spec(responsive_share=1, budget_spread=1).evaluate(X, np.arange(300) % 2)
    assert (figures.by_improving, figures.only_by_gaming, figures.burden) == (1, 0, 2)


def test_the_status_is_exact_where_many_fine_steps_come_near_the_budget():
    weights = np.array([1.13e-3, 0.71e-3, 0.97e-3, 1.31e-3])
    policy = dollars(4, weights, -1)
    X = np.column_stack([np.zeros(20), np.random.default_rng(0).integers(0, 200, (20, 4)), np.zeros(20)])
    assert (policy.score(policy.respond(X, budget=math.inf)) < weights.min()).all()
    gets_in = []
    for person, cost in zip(X[:, None], policy.flipsets(X).cost, strict=True):
        tight = policy.with_spec(budget=cost * (1 - 1e-6), responsive_share=1, budget_spread=1)
        gets_in.append(tight.decide(tight.respond(person))[0])
        assert (tight.flipsets(person)[0].status == "within_budget") == gets_in[-1]
        assert tight.evaluate(np.repeat(person, 2, axis=0), [0, 1]).by_improving == gets_in[-1]
    assert any(gets_in)


@pytest.mark.parametrize("step", [0, 1])
def test_alternatives_rise_in_cost_and_hold_no_needless_change(step):
    rng = np.random.default_rng(0)
    keys = {"min": 0, "max": 10**5, "step": step}
    units = dict(zip("abcd", [1000, 1000.2, 999.9, 700], strict=True))
    features = {name: feature(unit_change=unit, **keys) for name, unit in units.items()}
    policy = rule_of([1e-3, 1e-3, 1e-3, 2e-5], -3, **features)
    X = pd.DataFrame(rng.uniform(0, 900, (150, 4)).round(2 - 2 * step), columns=list(units))
    for person, score in zip(policy.flipsets(X, alternatives=6), policy.score(X), strict=True):
        costs = [plan.cost for plan in person.plans]
        assert (len(costs), costs, person.cost) == (6, sorted(costs), costs[0])
        used = [{change.feature for change in plan.changes} for plan in person.plans]
        assert not any(later >= earlier for n, earlier in enumerate(used) for later in used[n + 1 :])
        for plan in person.plans:
            gains = [policy.weights[c.feature]["per unit"] * (c.new - c.old) for c in plan.changes]
            assert score + sum(gains) - min(gains) < 1e-12


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("step", [0.01, 0.1, 0])
@pytest.mark.parametrize(("start", "edge"), [(0.4, 0.3), (0.8, 0.7), (100.4, 100.3)])
def test_a_greatest_change_that_ends_on_an_edge_reaches_it(power, step, start, edge):
    s = scaled(power)
    policy = rule_of(
        [1, -1], 0, a=feature(bins=[s(edge)], max_change=s(0.1), step=s(step), unit_change=s(0.05))
    )
    assert changes(policy, s(start)) == {"a": s(edge)}
    assert policy.respond(np.array([[s(start)]])).item() == s(edge)


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("step", [0.1, 0])
def test_values_are_the_decimals_that_a_person_would_write(power, step):
    s = scaled(power)
    a = feature(step=s(step), max_change=s(0.3), unit_change=s(1))
    policy = rule_of([-1 / s(1), 0.01], 0.395, a=a, b=feature(unit_change=0.1))
    assert (
        changes(policy, s(0.7), 0)["a"] == policy.respond(np.array([[s(0.7), 0]]), budget=99)[0, 0] == s(0.4)
    )


def test_an_open_edge_is_not_reached_by_a_tolerance():
    def status(start, rules=(), **keys):
        policy = rule_of([-1, 1], 0, rules=rules, a=feature(bins=[0.3], unit_change=0.1, **keys))
        return policy.flipsets(np.array([[start]]))[0].status

    assert status(0.2) == "within_budget"
    assert status(0.1) == "over_budget"
    assert status(0.2, max_change=0.1) == status(0.2, ["a <= 0.3"]) == "locked_out"


@pytest.mark.parametrize(("count", "test"), [(18, "in"), (18, "not in"), (1000, "not in")])
def test_lists_of_any_number_of_categories(count, test):
    jobs = [f"occupation {n}" for n in range(count)]
    even, third = jobs[::2], jobs[::3]
    rules = [(f"Job {test} {even} and Was in {third}", "Hours >= 3"), f"Job not in {jobs[-4::3]}"]
    weights = np.arange(count) / count
    policy = rule_of(
        [*weights, *0 * weights, 0],
        -weights[-3],
        rules=rules,
        Job=feature(categories=jobs),
        Was=feature("unactionable", categories=jobs),
        Hours=feature(**COUNT),
    )
    table = pl.DataFrame({"Job": jobs[:1] if test == "not in" else jobs[1:2], "Was": jobs[3], "Hours": 0})
    (person,) = policy.flipsets(table, alternatives=2)
    assert [[change.new for change in plan.changes] for plan in person.plans] == [[jobs[-2 - (test == "in")]]]
    forced = policy.with_spec(rules=[*policy.spec.rules, {"require": f"Job != {person.changes[0].new!r}"}])
    assert [change.new for change in forced.flipsets(table)[0].changes] == [jobs[-3 + (test == "in")], 3]


@pytest.mark.parametrize(("cells", "written"), [(["no"], "yes"), ([False], "yes"), ([0], 1)])
def test_yes_and_no_are_advised_in_words(tmp_path, cells, written):
    policy = rule_of([1, 0.5], -1.5, Owns=feature(**FLAG), Savings=feature(**COUNT))
    table = pl.DataFrame({"Owns": cells, "Savings": 0})
    advice = policy.flipsets(table)
    owns = advice[0].changes[0]
    assert (owns.old, owns.new, str(owns)) == ("no", "yes", "change Owns from no to yes")
    assert advice.to_polars()["new"][0] == written
    assert policy.decide(apply_lines(table.to_pandas(), advice.to_pandas())).all()
    table.write_csv(tmp_path / "in.csv")
    policy.write_flipsets(tmp_path / "in.csv", tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["new"][0] == written


@pytest.mark.parametrize(("size", "step", "unit"), [(3e7, 1, 500), (2e5, 0.01, 3), (1e4, 0, 0.1), (1, 0, 1)])
@pytest.mark.parametrize("rules", [[], ["a <= b"]])
def test_a_plan_still_wins_in_single_precision(size, step, unit, rules):
    keys = {"unit_change": unit, "step": step, "max": size + 1.3 * unit}
    policy = rule_of(
        [1.3 / unit, 0.4 / unit], -1.7 * (size / unit + 1), rules=rules, a=feature(**keys), b=feature(**keys)
    )
    start = size + unit * np.sort(np.random.default_rng(0).uniform(-1, 0.9, (200, 2)))
    X = (np.rint(start / step) * step if step else start).astype(np.float32)
    advice, after = policy.flipsets(X), X.copy()
    for line in advice.to_pandas().itertuples():
        after[line.row, "ab".index(line.feature)] = line.new
    assert policy.decide(after).all()
    assert after.astype(str).astype(float).max() <= keys["max"]
    assert not rules or (after[:, 0] <= after[:, 1]).all()
    doubles = policy.flipsets(X.astype(str).astype(float))
    assert advice.cost == pytest.approx(doubles.cost, abs=0.03)
    assert size > 1 or advice.to_polars().equals(doubles.to_polars())


def test_no_plan_response_or_reach_ends_in_a_knock_out():
    policy = rule_of([1, 0.5], -3, a=feature(**COUNT), b=feature(**COUNT))
    assert changes(policy, 0, 0) == {"a": 2, "b": 2}
    guarded = referring(policy, "a >= 2 and b < 4", "a in [3, 5]")
    assert changes(guarded, 0, 0) == {"a": 1, "b": 4}
    assert guarded.game.response.reach(guarded.card, np.zeros((1, 2)), "all", 2.5).item() == 2
    assert referring(policy, "a + b > 2").flipsets(np.zeros((1, 2)))[0].status == "locked_out"
    assert guarded.with_response("ideal").flipsets(np.zeros((1, 2)))[0].plans[0].breaks_spec


def test_advice_does_not_invite_going_on_into_a_knock_out():
    policy = rule_of([-1, 1], 0, a=feature(bins=[2], **COUNT))
    assert str(policy.flipsets(np.ones((1, 1)))[0].changes[0]) == "raise a from 1 to 3 or above"
    assert str(referring(policy, "a > 4").flipsets(np.ones((1, 1)))[0].changes[0]) == "raise a from 1 to 3"


def test_a_knock_out_drags_no_follower_and_takes_none_in():
    rules = [("change(a) >= 1", "change(Age) >= 2")]
    policy = rule_of([1, 0.4, 0], -1, rules=rules, a=feature(**COUNT), b=feature(**COUNT), Age=FOLLOWER)
    assert changes(policy, 0, 0, 64) == {"a": 1, "Age": 66}
    assert changes(referring(policy, "Age > 65"), 0, 0, 64) == {"b": 3}
    assert changes(referring(policy, "a >= 1 and Age < 67"), 0, 0, 64) == {"b": 3}


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("when", ["a < 0", "a <= 0", "0.7 * a + 0.3 * b < 0", "a < b - c"])
def test_no_smooth_move_lands_a_hair_inside_a_knock_out(power, when):
    s = scaled(power)
    features = {
        name: feature(unit_change=s(unit)) for name, unit in zip("abc", [0.7, 0.3, 0.01], strict=True)
    }
    policy = referring(rule_of(np.array([-1, 0.3, 0]) / s(1), -2, **features), when)
    X = np.random.default_rng(0).uniform([0.5, 0, 0], [1, 0.4, 0.1], (300, 3)) * s(1)
    assert policy.decide(policy.respond(X, budget=math.inf)).all()
    table = pd.DataFrame(X, columns=list("abc"))
    assert policy.decide(apply_lines(table, policy.flipsets(table).to_pandas())).all()


def test_a_knock_out_with_too_many_cases_is_named():
    policy = rule_of([1, 1], -3, a=feature(), b=feature())
    with pytest.raises(SpecError, match=r"a > 1 or.*limit of 256 cases"):
        referring(policy, " and ".join(["(a > 1 or b > 1)"] * 9)).flipsets(np.zeros((1, 2)))


def test_the_pool_of_rare_categories_is_left_but_never_entered():
    job = feature(categories=["Clerk", "Nurse", "(other)"], other="(other)")
    table = pl.DataFrame({"Job": ["Clerk", "Juggler"]})
    assert (
        Policy.from_linear([0, 0, 1], -1, Spec(features={"Job": job})).flipsets(table)[0].status
        == "locked_out"
    )
    assert rule_of([0, 1, 0], -1, Job=job).flipsets(table)[1].changes[0].new == "Nurse"
