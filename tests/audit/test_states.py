import numpy as np
import polars as pl
import pytest

from upstep import Policy, Spec, StrategicClassifier, check

CODED = {"role": "unactionable", "special": [-7]}
SPEC = Spec(label="good", favorable=True, features={"months": CODED, "other": {"role": "unactionable"}})


def synthetic(worth, rows=4000, seed=0):
    """A fifth of the rows have the code -7, which is truly worth this many months."""
    random = np.random.default_rng(seed)
    months, other, coded = random.uniform(0, 80, rows), random.normal(size=rows), random.random(rows) < 0.2
    good = (np.where(coded, worth, months) - 40) / 40 + 3 * other > random.logistic(size=rows)
    return pl.DataFrame({"months": np.where(coded, -7, months), "other": other, "good": good})


def rule(worth, table):
    weights = {"months": {"per unit": 1 / 40, "code -7": worth / 40}, "other": 3}
    return Policy.from_linear(weights, -1, SPEC, table)


@pytest.mark.parametrize(
    ("true", "scored", "words"), [(120, 40, "Pin: best = [-7]"), (-40, 40, "Pin: worst = [-7]")]
)
def test_a_code_whose_points_belie_its_bad_rate(true, scored, words):
    table = synthetic(true)
    (state,) = (result := check(rule(scored, table), table)).misranked
    bad = ~table.filter(months=-7)["good"]
    assert (state.features, state.code, state.rows) == (("months",), -7, len(bad))
    assert state.bad_rate == pytest.approx(bad.mean())
    assert words in repr(result)
    assert check(rule(true, table), table).misranked == ()


def test_the_pin_that_it_names_mends_the_rule():
    """Another feature gives the code its credit, so a free fit scores it low."""
    table = synthetic(40).with_columns(other=pl.col("other") + (pl.col("months") == -7))
    luck = np.random.default_rng(1).logistic(size=len(table))
    table = table.with_columns(good=pl.col("months").replace(-7, 20) / 40 - 1 + 3 * pl.col("other") > luck)
    assert "Pin: best = [-7]" in repr(check(StrategicClassifier(SPEC).fit(table).policy_, table))
    pinned = StrategicClassifier(SPEC.replace_features({"months": {"best": [-7]}})).fit(table).policy_
    never, longest = pinned.score({"months": [-7, 80], "other": [0, 0]})
    assert never >= longest
    assert check(pinned, table).misranked == ()


def test_noise_alone_is_seldom_pointed_out():
    tables = [synthetic(40, 500, seed) for seed in range(40)]
    assert sum(bool(check(rule(40, table), table).misranked) for table in tables) <= 2


def test_rows_that_are_blank_throughout_are_one_state():
    table = synthetic(20).select(pl.when(pl.col("months") >= 0).then(pl.col("months", "other")), "good")
    weights = {"months": {"per unit": 1 / 40, "code -7": 0, "(missing)": 9}}
    policy = Policy.from_linear(weights | {"other": {"per unit": 3, "(missing)": -7}}, -1, SPEC, table)
    (state,) = (result := check(policy, table)).misranked
    assert (state.features, state.code, state.approval_rates[0]) == (("months", "other"), "missing", 1)
    assert "[[refer]]" in repr(result)


def test_labels_are_optional():
    table = synthetic(120)
    policy, features = rule(40, table), table.drop("good")
    assert check(policy, features).misranked is None
    assert check(policy, table.with_columns(good=None)).misranked is None
    assert check(policy, features, table["good"]).misranked == check(policy, table).misranked


def test_a_count_is_not_bounded_by_a_percentage():
    random = np.random.default_rng(0)
    trades = random.integers(1, 30, 3000)
    owing = random.binomial(trades, random.random(3000))
    table = pl.DataFrame({"owing": owing, "trades": trades, "percent": np.round(100 * owing / trades)})
    roles = {"owing": "improvable", "trades": "unactionable", "percent": "unactionable"}
    spec = Spec(features={name: {"role": role} for name, role in roles.items()})
    found = check(Policy.from_linear([1, 0, 0], -20, spec, table), table).relations
    assert [str(own.rule) for own in found if not own.rule.when] == ["owing <= trades"]
