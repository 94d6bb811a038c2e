import numpy as np
import polars as pl
import pytest

from upstep import Policy, Spec, StrategicClassifier, check

FIXED, GAMED = {"role": "unactionable"}, {"role": "manipulable"}


def spec_of(rules=(), **features):
    return Spec(label="good", favorable=True, features=features, rules=rules)


@pytest.fixture(scope="module")
def blanks():
    """Synthetic rows in which those with no count of reports do better than those with none."""
    random = np.random.default_rng(0)
    reports, other, blank = random.poisson(1, 3000), random.normal(size=3000), random.random(3000) < 0.2
    good = np.where(blank, 2, -reports) + 2 * other > random.logistic(size=3000)
    return pl.DataFrame({"reports": np.where(blank, np.nan, reports), "other": other, "good": good})


def rule(blank, table, reports=FIXED):
    weights = {"reports": {"per unit": -1, "(missing)": blank}, "other": 2}
    return Policy.from_linear(weights, 0, spec_of(reports=reports, other=FIXED), table)


def test_it_counts_the_denials_that_a_blank_overturns(blanks, monkeypatch):
    monkeypatch.setattr("upstep.people.population.SAMPLE_ROWS", 500)
    policy = rule(2, blanks)
    denied = blanks.filter(~policy.decide(blanks))
    overturned = policy.decide(denied.with_columns(reports=np.nan)).sum()
    (found,) = check(policy, blanks.drop("good")).rewarded_blanks
    assert (found.feature, found.overturned, found.denied) == ("reports", overturned, len(denied))
    assert check(rule(-0.5, blanks), blanks).rewarded_blanks == ()


def test_each_remedy_for_a_blank_settles_it(blanks):
    for keys, count in [({}, 1), ({"worst": ["missing"]}, 0)]:
        policy = StrategicClassifier(spec_of(reports=FIXED | keys, other=FIXED)).fit(blanks).policy_
        assert len(check(policy, blanks).rewarded_blanks) == count
    assert check(rule(2, blanks, GAMED | {"withhold_cost": 1}), blanks).rewarded_blanks == ()


@pytest.fixture(scope="module")
def twins():
    """Synthetic. `coded` and `huge` share only a code and an outlier with `asked`."""
    random = np.random.default_rng(0)
    asked, coded, huge, noise = random.normal(size=(4, 2000))
    table = {"asked": asked, "twin": 1e6 - asked + noise / 10, "coded": coded, "huge": huge}
    asked[:300] = coded[:300] = -99
    asked[300] = huge[300] = 1e9
    return pl.DataFrame(table | {"good": noise > 0})


def twin_spec(twin=FIXED, rules=()):
    codes = {"special": [-99]}
    return spec_of(rules, asked=GAMED | codes, twin=twin, coded=FIXED | codes, huge=FIXED)


def test_a_fixed_twin_of_a_changeable_feature(twins):
    (found,) = check(twin_spec(), twins).twins
    assert (found.fixed, found.changeable) == ("twin", "asked")
    assert found.correlation == pytest.approx(np.corrcoef(twins["asked"][301:], twins["twin"][301:])[0, 1])


def test_each_remedy_for_a_twin_settles_it(twins):
    follower, tie = FIXED | {"follows": True}, [{"require": "change(twin) + change(asked) == 0"}]
    assert check(twin_spec(GAMED), twins).twins == check(twin_spec(follower, tie), twins).twins == ()


def test_fit_points_out_both(upstep, blanks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blanks.with_columns(twin=pl.col("other") * 2).write_parquet("t.parquet")
    (tmp_path / "s.toml").write_text(spec_of(reports=FIXED, other=GAMED, twin=FIXED).to_toml())
    printed = upstep("fit t.parquet --spec s.toml --holdout 0")
    assert "reports: a blank would overturn" in printed
    assert "twin is nearly other (r = 1.000)" in printed
