"""Default fits on synthetic tables with the flaws of real ones."""

import tomllib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from plain import apply_lines, feature, rule_of
from sklearn.metrics import roc_auc_score

from upstep import Policy, Spec, SpecError, StrategicClassifier, baselines, draft_spec
from upstep.audit.sentences import advice_directions
from upstep.people import population
from upstep.people.trends import trend

pytestmark = pytest.mark.filterwarnings("ignore::upstep.errors.ReferralWarning")
ROWS = 3000


def fitted(spec, X, **settings):
    return StrategicClassifier(spec, **settings).fit(X).policy_


def spec_of(improvable, unactionable=(), **keys):
    roles = dict.fromkeys(improvable, "improvable") | dict.fromkeys(unactionable, "unactionable")
    return Spec(
        label="good", features={name: {"role": role} | keys.get(name, {}) for name, role in roles.items()}
    )


def debts(wild=0.0):
    """A ratio under 1 but for some rows in the thousands, a long-tailed amount and a bureau score."""
    random = np.random.default_rng(0)
    ratio, savings, bureau = random.beta(2, 4, ROWS), random.lognormal(8, 1, ROWS), random.normal(size=ROWS)
    good = 2 - 6 * ratio + 0.7 * (np.log(savings) - 8) + bureau + random.logistic(size=ROWS) > 0
    ratio = np.where(random.random(ROWS) < wild, random.uniform(1000, 9000, ROWS), ratio)
    return pd.DataFrame({"Ratio": ratio, "Savings": savings.round(), "Bureau": bureau, "good": good * 1})


DEBTS = spec_of(["Ratio", "Savings"], ["Bureau"])


def changes(policy, X):
    return policy.flipsets(X).to_pandas().dropna(subset="feature")


@pytest.mark.parametrize("column", ["Savings", "Income"])
def test_one_huge_cell_leaves_the_decisions(loans, loan_spec, loan_policy, column):
    dirty = loans.with_columns(loans[column].cast(pl.Float64).scatter(7, 1e9))
    policy = fitted(loan_spec, dirty)
    assert np.mean(loan_policy.decide(loans) == policy.decide(loans)) >= 0.98
    assert policy.decisions(dirty)["decision"][7] == "refer"
    assert policy.spec.features[column].max <= loans[column].max()


@pytest.mark.parametrize("sampled", [ROWS, 1000])
def test_a_huge_cell_sets_no_cost_in_the_sample_or_outside_it(monkeypatch, sampled):
    monkeypatch.setattr(population, "SAMPLE_ROWS", sampled)
    X = debts()
    X.loc[np.argmax(population.scramble(np.arange(ROWS))), "Savings"] = 1e9
    policy = fitted(DEBTS, X)
    assert policy.spec.features["Savings"].unit_change < 10_000
    assert policy.weights["Savings"]["per unit"] > 1e-5


@pytest.mark.parametrize("wild", [0.01, 0.2])
def test_advice_on_a_wild_ratio_lowers_it_among_real_people(wild):
    X = debts(wild)
    policy = fitted(DEBTS, X)
    lines = changes(policy, X)
    ratios = lines[lines.feature == "Ratio"].astype({"old": float, "new": float})
    assert len(ratios) > 100
    assert ((ratios.new < ratios.old) & (ratios.new < 1)).all()
    assert policy.decide(apply_lines(X, lines))[lines.row.unique()].all()
    assert "refer" not in policy.decisions(X)["decision"]
    real, plain = X[X.Ratio < 1], baselines.logistic_regression(DEBTS, X)
    assert roc_auc_score(real.good, policy.score(real)) > roc_auc_score(real.good, plain.score(real)) + 0.01


def test_drafts_and_imports_ignore_outliers_but_have_no_cap(tmp_path):
    X = debts(0.01)
    (tmp_path / "spec.toml").write_text(draft_spec(X, "good", 1))
    imported = Policy.from_linear([-6, 1e-4, 1], 2, DEBTS, X)
    for spec in (Spec.from_toml(tmp_path / "spec.toml"), imported.spec):
        assert spec.features["Ratio"].max < 1
    assert imported.spec.features["Ratio"].unit_change == pytest.approx(debts().Ratio.std(), rel=0.02)
    for policy in (imported, baselines.logistic_regression(DEBTS, X), fitted(DEBTS, X, response="ideal")):
        assert not any(own.cap or own.monotone for own in policy.spec.features.values())


def test_a_cap_can_be_stated_or_switched_off():
    keys = {"Ratio": {"cap": [0.1, 0.6]}, "Savings": {"cap": [-np.inf, np.inf]}}
    policy = fitted(DEBTS.replace_features(keys), debts())
    scores = policy.score(np.array([[0.6, 0, 0], [0.9, 0, 0], [0.6, 200_000, 0]]))
    assert scores[1] == scores[0]
    assert scores[2] - scores[0] == pytest.approx(200_000 * policy.weights["Savings"]["per unit"])


@pytest.mark.parametrize(
    "keys", [{"cap": [2, 1]}, {"cap": [0, np.nan]}, {"bins": [1]}, {"categories": ["a"]}]
)
def test_a_cap_that_makes_no_sense_is_refused(keys):
    with pytest.raises(SpecError, match="cap"):
        spec_of(["x"], x={"cap": [0, 5]} | keys)


def test_a_cap_is_in_the_printed_rule_the_file_and_the_points_table(tmp_path):
    X = debts(0.01)
    policy = fitted(DEBTS, X)
    assert "per unit, capped to [-inf, 0.9" in str(policy)
    lines = policy.to_polars()
    by_hand = (
        X[lines["feature"].to_list()].to_numpy().clip(*lines["cap_low", "cap_high"].to_numpy().T)
        @ lines["weight"].to_numpy()
    )
    np.testing.assert_allclose(by_hand + policy.intercept, policy.score(X), atol=1e-12)
    policy.save(tmp_path / "model.json")
    assert np.array_equal(Policy.load(tmp_path / "model.json").score(X), policy.score(X))
    policy.points_table().write_csv(tmp_path / "points.csv")
    imported = Policy.from_table(tmp_path / "points.csv", DEBTS, X)
    assert np.corrcoef(imported.score(X), policy.score(X))[0, 1] == pytest.approx(1, abs=1e-12)
    assert np.array_equal(imported.decide(X), policy.decide(X))


@pytest.mark.parametrize("response", ["feasible", "ideal"])
@pytest.mark.parametrize("start", [12, 5000, 1e9])
def test_someone_past_a_cap_gains_nothing_until_they_cross_it(response, start):
    policy = rule_of([-1, 1], 4, response, Debt=feature(cap=[0, 10]), Paid=feature(cap=[0, 2]))
    (person,) = policy.flipsets(np.array([[start, 0.0]]))
    assert [change.new for change in person.changes] == pytest.approx([6, 2], abs=2e-3)
    assert person.cost == pytest.approx(np.hypot(start - 6, 2), rel=1e-3)


@pytest.mark.parametrize(("start", "new"), [(0, 10), (3, 13)])
def test_only_a_step_that_cannot_meet_a_cap_passes_it(start, new):
    policy = rule_of([1], -10, Savings=feature(cap=[0, 10], step=5))
    assert policy.respond(np.array([[start]]), budget=np.inf).tolist() == [[new]]


def test_training_tells_apart_people_who_differ_only_past_a_cap():
    debt = np.tile([0, 1, 2, 3, 4, 5, 6, 40, 80], 40)
    X = pd.DataFrame({"Debt": debt, "good": (debt < 3) * 1})
    model = StrategicClassifier(spec_of(["Debt"], Debt={"cap": [0, 4], "unit_change": 1})).fit(X)
    assert model.objective_ == pytest.approx(model.policy_.evaluate(X, class_weight="balanced").objective)


def test_shares_that_sum_to_one_get_no_weight():
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], ROWS)
    X = debts().assign(Total=shares[:, 0] + shares[:, 1] + shares[:, 2])
    for response in ("feasible", "ideal"):
        assert fitted(spec_of(["Savings", "Total"]), X, response=response).weights["Total"] == {"per unit": 0}


def test_nobody_is_sent_to_a_category_that_was_seen_once():
    X = debts().assign(Job=np.random.default_rng(1).choice(["Office", "Sales"], ROWS))
    X.loc[X.good.idxmax(), "Job"] = "Astronaut"
    policy = fitted(spec_of(["Job", "Savings"], ["Bureau"]), X)
    lines = changes(policy, X)
    assert list(policy.weights["Job"]) == ["Office", "Sales", "(other)"]
    assert len(lines)
    assert not lines.new.isin(["Astronaut", "(other)"]).any()


def two_debts():
    """Each goes with default, but at equal utilisation a larger balance is safer. Rent alone says nothing."""
    random = np.random.default_rng(0)
    use, other, rent = random.normal(size=(3, ROWS))
    balance = 0.85 * use + 0.5 * other
    good = -2.5 * use + 1.2 * balance + random.logistic(size=ROWS) > 0
    rent[good], rent[~good] = (np.linspace(500, 900, own.sum()) for own in (good, ~good))
    grade = np.array(["low", "mid", "high"])[np.digitize(balance, [-0.5, 0.5])]
    columns = {"Use": 50 + 10 * use, "Balance": 5000 + 1000 * balance, "Grade": grade, "Rent": rent}
    return pd.DataFrame(columns | {"good": good * 1})


GRADE = {"categories": ["low", "mid", "high"], "ordered": True}


@pytest.mark.parametrize(("name", "keys"), [("Balance", {}), ("Balance", {"bins": "auto"}), ("Grade", GRADE)])
def test_neither_of_two_debts_is_raised_unless_the_spec_allows_it(name, keys):
    X = two_debts()

    def raised(**more):
        policy = fitted(spec_of(["Use", name], **{name: keys | more}).replace(budget=0.1), X)
        old, new = (
            own.replace({"low": 0, "mid": 1, "high": 2}) for own in (X, policy.respond(X, budget=np.inf))
        )
        assert (new.Use < old.Use).any()
        return (new > old).any(axis=None)

    assert not raised()
    assert raised(monotone=False)
    assert raised(direction="any")
    contrary = spec_of(["Use", name], **{name: keys | {"direction": "up"}})
    assert fitted(contrary, X).spec.features[name].monotone is None


def test_a_stated_direction_stands_in_for_a_trend_that_the_data_lacks():
    X = two_debts()
    unguided = fitted(spec_of(["Rent"], ["Use"]), X)
    assert unguided.spec.features["Rent"].monotone is None
    assert "state its direction" in dict(advice_directions(unguided))["Rent"]
    guided = fitted(spec_of(["Rent"], ["Use"], Rent={"direction": "down"}), X)
    assert guided.spec.features["Rent"].monotone == "down"
    assert guided.spec.features["Use"].monotone is None


def test_outliers_do_not_turn_a_trend():
    X = debts()
    X.loc[X.index[X.good == 1][:600], "Ratio"] = 5000
    assert fitted(DEBTS, X).spec.features["Ratio"].monotone == "down"


def test_bins_may_follow_a_u_shape():
    random = np.random.default_rng(0)
    lines = random.normal(0.4, 1, ROWS)
    X = pd.DataFrame({"Lines": lines, "good": (1 - lines**2 + random.logistic(size=ROWS) > 0) * 1})
    weights = list(fitted(spec_of(["Lines"], Lines={"bins": [-1, 1]}), X).weights["Lines"].values())
    assert weights[0] < weights[1] > weights[2]


def test_a_hook_at_the_low_end_does_not_hide_hmeq_s_trend_in_debt(shared):
    drafted = tomllib.loads(draft_spec(shared / "data/hmeq.csv", "BAD", 0))["features"]
    assert drafted["DEBTINC"]["direction"] == "down"


def test_a_draft_gives_each_clear_trend_as_a_direction():
    X = two_debts().assign(Saved=lambda own: (-own.Use).mask(own.index % 9 == 0))
    text = draft_spec(X, "good", 1)
    drafted = {name: keys.get("direction") for name, keys in tomllib.loads(text)["features"].items()}
    assert drafted == {"Use": "down", "Balance": "down", "Grade": None, "Rent": None, "Saved": "up"}
    assert 'direction = "down"  # rows with lower values are more often favorable' in text


def test_a_trend_must_matter_as_well_as_be_significant():
    random, people = np.random.default_rng(0), np.ones(200_000)
    amount, flag, luck = random.random(200_000), random.random(200_000) < 0.005, random.random(200_000)
    assert trend(amount, luck < 0.48 + 0.04 * amount, people) is None
    assert trend(amount, luck < 0.4 + 0.2 * amount, people) == "up"
    assert trend(flag * 1.0, luck < 0.5 - 0.2 * flag, people) == "down"


def labelled(random, log_odds, **columns):
    return pd.DataFrame(columns).assign(y=log_odds + random.logistic(size=len(log_odds)) > 0)


def with_roles(table, **roles):
    features = {name: keys if isinstance(keys, dict) else {"role": keys} for name, keys in roles.items()}
    return StrategicClassifier(Spec(label="y", features=features)).fit(table).policy_


@pytest.mark.parametrize("share", [0.05, 0.25])
def test_a_far_crowd_that_matters_is_not_capped_away(share):
    random = np.random.default_rng(0)
    owns, other = random.random(5000) < share, random.normal(size=5000)
    debt = np.where(owns, random.normal(2e5, 4e4, 5000), random.uniform(0, 8000, 5000))
    policy = with_roles(
        labelled(random, 1 + other - 2.5 * owns, debt=debt, other=other),
        debt="unactionable",
        other="improvable",
    )
    small, mortgage = policy.score([{"debt": 7900, "other": 0}, {"debt": 2e5, "other": 0}])
    assert small - mortgage > 1.5


def test_a_line_runs_to_the_stated_bound():
    random = np.random.default_rng(0)
    flag = random.integers(0, 2, 200)
    table = labelled(random, 3.2 - 6.4 * flag, flag=flag, savings=random.normal(53 - 3 * flag, 10).round())
    policy = with_roles(table, flag="unactionable", savings={"role": "improvable", "max": 200})
    assert policy.evaluate(table).locked_out == 0


@pytest.mark.parametrize(
    "stored", [lambda q: q.round(6), lambda q: q.astype("f4").astype(float), lambda q: (100 * q).round(4)]
)
def test_shares_that_were_rounded_before_their_sum_are_constant(stored):
    random = np.random.default_rng(0)
    total, other = stored(random.dirichlet([1, 1, 1], 1000)).sum(axis=1), random.normal(size=1000)
    policy = with_roles(
        labelled(random, other, total=total, other=other), total="improvable", other="improvable"
    )
    assert policy.weights["total"] == {"per unit": 0}


@pytest.mark.parametrize("odd", ["Z", None])
def test_one_lucky_row_does_not_approve_all_who_copy_it(odd):
    random = np.random.default_rng(0)
    other = random.normal(size=600)
    table = labelled(random, 2 * other, job=random.choice(["A", "B", "C"], 600).astype(object), other=other)
    table.loc[0] = [odd, -2.0, True]
    *usual, lucky = with_roles(table, job="unactionable", other="improvable").weights["job"].values()
    assert lucky <= max(usual)


@pytest.mark.parametrize("seed", range(4))
def test_a_debt_with_no_trend_goes_the_way_of_its_utilisation(seed):
    random = np.random.default_rng(seed)
    limit, used = random.lognormal(8, 0.5, 3000), random.beta(2, 3, 3000)
    table = labelled(random, 1.5 - 4 * used + 1.5 * (np.log(limit) - 8), balance=limit * used, used=used)
    lines = (
        with_roles(table, balance="improvable", used="improvable")
        .flipsets(table)
        .to_polars()
        .drop_nulls("feature")
    )
    assert len(lines) > 100
    assert (lines["new"] < lines["old"]).all()
