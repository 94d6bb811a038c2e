"""Flipsets as users meet them, and the faults that are reported against other tools."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plain import PAPERS_PEOPLE, apply_lines, feature, rule_of
from randomness import as_table, random_case

from upstep import Policy, Spec, UpstepError, UpstepWarning, baselines

COUNT = {"min": 0, "max": 9, "step": 1}
FLAG = {"min": 0, "max": 1, "step": 1, "direction": "any"}


def moved(policy, *row, using="improvable"):
    return policy.respond(np.array([row], float), using, math.inf)[0].tolist()


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.sampled_from(["feasible", "feasible", "ideal"]))
def test_every_plan_as_printed_wins_approval(seed, response):
    policy, values = random_case(seed, continuous=True, size=5)
    policy, table = policy.with_response(response), as_table(policy.spec, values).to_pandas()
    advice = policy.flipsets(table, "all")
    after = apply_lines(table, advice.to_pandas())
    assert (policy.decide(after) == np.isfinite(advice.cost)).all()
    assert "undecided" not in advice.status
    if response == "feasible":
        columns = [
            after[name].map(f.position) if f.categorical else after[name]
            for name, f in policy.spec.features.items()
        ]
        new, referee = np.array(columns, float).T, policy.game.referee
        assert not referee.breaks_limits(values, new).any()
        assert not referee.breaks_rules(values, new, 1e-9).any()


def test_rounding_keeps_the_flip_with_few_digits():
    random = np.random.default_rng(0)
    policy = rule_of(
        [0.37, -1.1e-4], -1, ratio=feature(unit_change=0.8), debt=feature(unit_change=4000, min=0)
    )
    X = np.column_stack([random.uniform(0, 2, 500).round(2), random.uniform(0, 20_000, 500).round(2)])
    lines = policy.flipsets(X).to_pandas()
    assert policy.decide(apply_lines(pd.DataFrame(X, columns=["ratio", "debt"]), lines)).all()
    assert lines.new.map(lambda value: len(repr(value))).max() <= 8
    exact = policy.game.referee.cost(X, policy.respond(X, budget=math.inf))
    assert (policy.flipsets(X).cost <= exact * 1.001 + 1e-6).all()


def test_decimal_steps_print_cleanly():
    assert moved(rule_of([1], -0.25, a=feature(min=0, max=1, step=0.1)), 0.1) == [0.3]


def test_a_tie_that_rounds_the_wrong_way_takes_one_more_step():
    policy = rule_of([0.1, 0.7], -0.8, a=feature(**COUNT), b=feature("unactionable"))
    assert 0.1 * 1 + 0.7 - 0.8 < 0
    assert moved(policy, 0, 1) == [2, 1]


def test_statuses():
    policy = rule_of([1, 1], -4, a=feature(min=0, max=5), b=feature("unactionable"))
    advice = policy.flipsets(np.array([[4, 0], [2, 0], [1, 0], [0, -2]]))
    assert advice.status.tolist() == ["approved", "within_budget", "over_budget", "locked_out"]
    assert advice.to_polars()["row"].to_list() == [0, 1, 2, 3]


def test_advice_uses_only_improvable_features_by_default(usual_policy, loans):
    assert set(usual_policy.flipsets(loans).to_polars()["role"].drop_nulls()) == {"improvable"}
    assert set(usual_policy.flipsets(loans, "all").to_polars()["role"].drop_nulls()) == {
        "improvable",
        "manipulable",
    }


def test_a_frozen_feature_never_changes(usual_policy, loans):
    held = (np.arange(len(loans)) % 3 == 0).tolist()
    table = loans.with_columns(cannot=pl.when(pl.Series(held)).then(pl.lit("savings; Contract")))
    by_mask = usual_policy.flipsets(loans, frozen={"Savings": held, "Contract": held}).to_polars()
    assert by_mask.equals(usual_policy.flipsets(table, frozen_column="cannot").to_polars())
    changes = by_mask.filter(pl.col("feature").is_in(["Savings", "Contract"]))
    assert changes.height > 0
    assert (changes["row"] % 3 != 0).all()
    with pytest.raises(UpstepError, match="Did you mean 'Savings'"):
        usual_policy.flipsets(loans, frozen=["Saving"])


def test_a_margin_survives_a_small_change_of_weights(loan_policy, loans):
    table = loans.to_pandas()[:400]
    denied = ~loan_policy.decide(table)
    shaken = loan_policy.coef * (1 + 0.01 * np.random.default_rng(1).uniform(-1, 1, len(loan_policy.coef)))
    later = Policy.from_linear(shaken, loan_policy.intercept - 0.02, loan_policy.spec)
    bare, safe = (
        apply_lines(table, loan_policy.flipsets(table, margin=margin).to_pandas()) for margin in (0, 0.2)
    )
    assert not later.decide(bare)[denied].all()
    assert later.decide(safe)[denied].all()


def test_someone_outside_a_bound_or_rule_is_not_forced_or_made_worse():
    policy = rule_of([1, 1], -13, a=feature(**COUNT), b=feature(**COUNT))
    assert moved(policy, 12, 0) == [12, 1]
    policy = rule_of([1, 0.1], -7.4, rules=["a <= b"], a=feature(**COUNT), b=feature(**COUNT))
    assert moved(policy, 6, 2) == [7, 4]
    assert moved(policy, 6, 4) == [7, 5]


def test_one_hot_and_thermometer_groups():
    flags = {name: feature(**FLAG) for name in "abc"}
    assert moved(rule_of([0, 1, 2], -1.5, rules=["a + b + c == 1"], **flags), 1, 0, 0) == [0, 0, 1]
    assert (
        rule_of([0, 1, 2], -2.5, rules=["a + b + c == 1"], **flags).flipsets(np.eye(3)[:1])[0].status
        == "locked_out"
    )
    assert moved(rule_of([0, 0, 1], -1, rules=["a >= b >= c"], **flags), 0, 0, 0) == [1, 1, 1]


def test_rules_on_categories():
    job = feature(categories=["None", "Temp", "Fixed"])
    rules = [('job in ["Temp", "Fixed"]', "hours >= 3"), ('old(job) == "None"', 'job != "Fixed"')]
    policy = rule_of([0, 2, 5, -0.1], -1, rules=rules, job=job, hours=feature(**COUNT))
    (person,) = policy.flipsets(pl.DataFrame({"job": ["None"], "hours": [0]}))
    assert [(change.feature, change.new) for change in person.changes] == [("job", "Temp"), ("hours", 3)]


@pytest.mark.parametrize("step", [0, 1])
@pytest.mark.parametrize("weight", [0.3, 0, -0.1])
def test_a_follower_goes_exactly_as_far_as_it_must_for_free(step, weight):
    age = {"role": "unactionable", "follows": True, "step": step}
    rules = ["change(age) >= 2 * change(school)", ("change(job) >= 1", "change(age) >= 3")]
    policy = rule_of(
        [1, 0, weight],
        -1.9 - 34 * weight,
        rules=rules,
        school=feature(**COUNT),
        job=feature(**COUNT),
        age=age,
    )
    (person,) = policy.flipsets(np.array([[0, 0, 30]]))
    assert [(c.feature, c.role, c.new) for c in person.changes] == [
        ("school", "improvable", 2),
        ("age", "follows", 34),
    ]
    assert (person.cost, person.status) == (pytest.approx(2), "within_budget")


def test_a_follower_is_told_after_its_causes_and_a_rule_leaves_no_or_above():
    age = {"role": "unactionable", "follows": True, "step": 1}
    rules = ["change(age) >= change(loan)", "loan <= 4"]
    policy = rule_of([0, -1, 1], 0, rules=rules, age=age, loan=feature(bins=[2], **COUNT))
    assert str(policy.flipsets(np.array([[30, 2]]))[0]).startswith(
        "Raise loan from 2 to 3; with that, age goes"
    )


def test_followers_match_brute_force():
    random = np.random.default_rng(0)
    rules = [("change(a) >= 2", "change(f) >= 3"), "f >= b + 0.5 * a"]
    for _ in range(100):
        weights, step = random.normal(size=3), int(random.integers(2))
        follower = {"role": "unactionable", "follows": True, "step": step, "max": 12}
        a, b = random.integers(0, 5, 2)
        start = np.array([a, b, math.ceil(b + a / 2) + random.integers(3)])
        intercept = -weights @ start - random.uniform(0, 5)
        costs = [math.inf]
        for new_a, new_b in np.ndindex(10, 10):
            least = max(start[2] + 3 * (new_a - a >= 2), new_b + new_a / 2)
            least = math.ceil(least) if step else least
            if least <= 12 and weights @ [new_a, new_b, least] + intercept >= 0:
                costs.append(math.hypot(new_a - a, new_b - b))
        policy = rule_of(weights, intercept, rules=rules, a=feature(**COUNT), b=feature(**COUNT), f=follower)
        assert policy.flipsets(start[None]).cost[0] == pytest.approx(min(costs), abs=1e-6)


def test_any_other_unactionable_feature_is_a_constant():
    policy = rule_of([1, 0], -5, rules=["a <= age"], a=feature(**COUNT), age=feature("unactionable"))
    assert policy.flipsets(np.array([[0, 4], [0, 5]])).status.tolist() == ["locked_out", "over_budget"]


def test_bins_are_advised_in_raw_units():
    policy = rule_of([2, 1, -1], 0, ratio=feature(bins=[20, 35], min=0, max=99, step=0, unit_change=5))
    assert "ratio from 41.5 to 35 or below" in str(policy.flipsets(np.array([[41.5]]))[0])
    rising = rule_of([-1, 1], 0, income=feature(bins=[35], step=0, unit_change=5))
    assert rising.flipsets(np.array([[30.0]]))[0].changes[0].new == 35.001


def test_nobody_moves_into_or_out_of_a_state_by_default():
    policy = rule_of([1, 50, -9], -3, a=feature(special=[3], missing=True, **COUNT))
    assert moved(policy, 0) == [4]
    assert policy.flipsets(np.array([[np.nan]]))[0].status == "locked_out"


def test_disclosing_and_withholding_can_be_moves():
    keys = {"disclose_cost": 0.5, "disclose_value": 2, "withhold_cost": 0.3}
    (person,) = rule_of([1, -5], -1, a=feature(**keys)).flipsets(np.array([[np.nan]]))
    assert (person.cost, str(person.changes[0])) == (0.5, "disclose a, if it is 2")
    hiding = rule_of([1, 5], -1, a=feature(**keys))
    assert hiding.flipsets(np.zeros((1, 1))).cost[0] == 1
    assert hiding.flipsets(np.zeros((1, 1)), "all").to_polars().row(0)[3:8] == (
        0.3,
        "a",
        "manipulable",
        0,
        None,
    )


def test_dollar_steps_are_solved_to_a_tenth_of_a_percent():
    random = np.random.default_rng(0)
    units, weights = np.array([900, 2500, 400]), np.array([1.1e-3, 2e-4, -9e-4])
    policy = rule_of(
        weights,
        -1,
        **{
            name: feature(unit_change=u, min=0, max=10**5, step=1)
            for name, u in zip("abc", units, strict=True)
        },
    )
    X = np.array([0, 0, 200]) + random.integers(0, 900, (300, 3))
    X = X[policy.score(X) < -0.002][:40]
    for person, cost in zip(X, policy.flipsets(X).cost, strict=True):
        a, c = np.meshgrid(np.arange(2000), -np.arange(person[2] + 1))
        b = np.maximum(
            np.ceil((1 - weights @ person - weights[0] * a - weights[2] * c) / weights[1] - 1e-9), 0
        )
        best = np.sqrt((a / units[0]) ** 2 + (b / units[1]) ** 2 + (c / units[2]) ** 2).min()
        assert best * (1 - 1e-9) <= cost <= best * 1.001


def test_one_hard_row_is_undecided_and_does_not_hang_the_batch():
    """Even amounts can never sum to an odd one, which is slow to prove by branching."""
    amounts = 2 * np.random.default_rng(0).integers(1000, 2000, 40)
    total = " + ".join(f"{amount} * f{j}" for j, amount in enumerate(amounts))
    flags = {f"f{j}": feature(**FLAG) for j in range(40)}
    policy = rule_of(
        [0] * 40 + [1, 0],
        -1,
        rules=[("go >= 1", f"{total} == goal")],
        **flags,
        go=feature(**FLAG),
        goal=feature("unactionable"),
    )
    policy.game.response.max_operations = 20_000
    X = np.zeros((2, 42))
    X[:, -1] = 30_001, 0
    assert policy.flipsets(X, time_limit=0).status.tolist() == ["undecided", "within_budget"]


def test_scip_takes_over_where_the_search_gives_up():
    weights, units = [1, 1.7, 0.6], [1, 0.8, 2.1]
    features = {name: feature(unit_change=unit, **COUNT) for name, unit in zip("abc", units, strict=True)}
    patient, hasty = (rule_of(weights, -12.3, rules=["a + b + c <= 7"], **features) for _ in range(2))
    hasty.game.response.max_operations = 0
    X = np.array([[0, 0, 0], [3, 3, 3], [1, 1, 6], [2, 0, 7]])
    assert "undecided" in hasty.flipsets(X, time_limit=0).status
    assert hasty.flipsets(X).to_polars().equals(patient.flipsets(X).to_polars())
    assert {"locked_out", "over_budget"} <= set(hasty.flipsets(X).status)


def test_advice_is_the_same_in_any_run_order_or_batch(usual_policy, loans):
    whole = usual_policy.flipsets(loans, "all").to_polars().drop("row")
    backwards = usual_policy.flipsets(loans.reverse(), "all").to_polars().drop("row")
    assert whole.equals(backwards.sort("ApplicantID", maintain_order=True))
    assert whole.filter(ApplicantID="S000007").equals(
        usual_policy.flipsets(loans[7], "all").to_polars().drop("row")
    )


def test_respond_keeps_the_frame_type_index_and_other_columns(usual_policy, loans):
    table = loans.to_pandas().set_index("ApplicantID").astype({"Contract": "category"})
    after, untouched = usual_policy.respond(table), table.copy()
    assert after.index.equals(table.index)
    assert after.dtypes.astype(str).equals(table.dtypes.astype(str))
    assert after.Region.equals(table.Region)
    assert table.equals(untouched)
    figures = usual_policy.with_spec(**PAPERS_PEOPLE).evaluate(loans)
    assert usual_policy.decide(after).mean() == pytest.approx(figures.approval_rate)
    assert usual_policy.respond(loans).schema == loans.schema
    arrow = usual_policy.respond(loans.to_arrow())
    assert isinstance(arrow, pa.Table)
    array = usual_policy.respond(loans.select(usual_policy.spec.names()).to_numpy())
    for other in (arrow, array):
        assert (usual_policy.score(other) == usual_policy.score(after)).all()


def test_respond_writes_yes_and_no_as_it_found_them():
    policy = rule_of([1], -1, owns=feature(**FLAG))
    assert policy.respond(pl.DataFrame({"owns": ["no", "yes"]}))["owns"].to_list() == ["yes", "yes"]
    assert policy.respond(pd.DataFrame({"owns": [False]})).owns.tolist() == [True]


def test_3_and_3_point_0_are_one_category_and_codes_stay_apart():
    spec = Spec(
        features={
            "job": feature("unactionable", categories=[3, 4, "03"]),
            "n": feature("unactionable", special=[-9, -8], missing=True),
        }
    )
    policy = Policy.from_linear([1, 2, 3, 0.5, 10, 20, 30], 0, spec)
    assert policy.score(pd.DataFrame({"job": [3.0, 4.0], "n": [-9, np.nan]})).tolist() == [11, 32]
    assert policy.score(pl.DataFrame({"job": ["3.0", "03"], "n": ["-8.0", "2"]})).tolist() == [21, 4]
    with pytest.warns(UpstepWarning, match="row 1, column 'job': '5' is not one of"):
        assert np.isnan(policy.score(pl.DataFrame({"job": [3, 5], "n": [0, 0]}))[1])


def test_an_empty_table_gets_empty_results(loan_policy, loans):
    assert loan_policy.decide(loans[:0]).shape == (0,)
    assert loan_policy.flipsets(loans[:0]).to_polars().height == loan_policy.respond(loans[:0]).height == 0


@pytest.mark.parametrize("name", ["credit", "credit_rules"])
def test_all_plans_on_credit_are_true(shared, credit, name):
    policy = baselines.logistic_regression(Spec.from_toml(shared / f"specs/{name}.toml"), credit)
    advice, after = policy.flipsets(credit, "all"), policy.respond(credit, budget=math.inf)
    assert (policy.decide(after) == (advice.status != "locked_out")).all()
    assert (after.MostRecentPaymentAmount <= after.MaxPaymentAmountOverLast6Months).all() == (
        name == "credit_rules"
    )
    assert (after.EducationLevel >= credit.EducationLevel).all()
    assert after.min().min() >= 0
