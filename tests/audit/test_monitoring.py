"""Monitoring, on synthetic applicants."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import hypergeom

from upstep import DataError, Policy, Spec, StrategicClassifier, baselines, monitor
from upstep.audit.significance import difference, hypergeometric_tail
from upstep.errors import ReferralWarning
from upstep.spec import Feature
from upstep.studies.loans import synthetic_applicants

pytestmark = pytest.mark.filterwarnings("ignore::upstep.errors.ReferralWarning")
FIXED = {"role": "unactionable"}


def with_column(column, seed=0):
    return pl.DataFrame({"x": np.random.default_rng(seed).normal(size=len(column)), "own": column})


def watching(column, weights=0.0, **keys):
    """Return a rule whose reference has this column, beside an ordinary one."""
    spec = Spec(features={"x": FIXED, "own": FIXED | keys})
    return Policy.from_linear({"x": 1, "own": weights}, 0, spec, with_column(column))


def mixed(*runs):
    return [value for value, rows in runs for _ in range(rows)]


def test_an_import_takes_the_weights_of_its_reference(loan_policy):
    table = synthetic_applicants(20_000, seed=9)
    oversampled = table.filter((pl.col("Repaid") == "no") | (pl.int_range(pl.len()) % 4 == 0))
    reference = oversampled.with_columns(w=pl.when(Repaid="no").then(0.25).otherwise(1.0))
    fresh = synthetic_applicants(3000, seed=10)
    for weight, alarm in ((None, True), ("w", False)):
        spec = loan_policy.spec.replace(weight=weight)
        assert (
            monitor(Policy.from_linear(loan_policy.coef, loan_policy.intercept, spec, reference), fresh).alarm
            == alarm
        )


def test_the_monitor_fires_on_responses_and_drift(usual_policy):
    fresh = synthetic_applicants(2000, seed=5)
    some_respond = pl.concat([usual_policy.respond(fresh[:500]), fresh[500:]])
    assert monitor(usual_policy, some_respond).bunching
    assert monitor(usual_policy, fresh.with_columns(pl.col("Income") * 1.15)).drifted == ["Income"]


@pytest.mark.parametrize("rows", [40, 1500])
def test_the_monitor_keeps_its_false_alarm_rate(loan_spec, rows):
    alarms = []
    for seed in range(30):
        policy = StrategicClassifier(loan_spec).fit(synthetic_applicants(1500, seed)).policy_
        alarms += [
            monitor(policy, synthetic_applicants(rows, 1000 * batch + seed), false_alarm_rate=0.1).alarm
            for batch in range(1, 8)
        ]
    assert np.mean(alarms) <= 0.1 + 2 * np.sqrt(0.09 / len(alarms))


@pytest.mark.parametrize("rows", [5, 20, 60])
def test_a_change_of_units_alarms_on_its_column_alone(loan_policy, rows):
    batch = synthetic_applicants(rows, seed=5).with_columns(pl.col("Income") * 100)
    with pytest.warns(ReferralWarning, match="Income") as caught:
        result = monitor(loan_policy, batch)
    assert (len(caught), result.drifted, result.more_referrals) == (1, ["Income"], True)
    assert result.referred == (loan_policy.decisions(batch)["decision"] == "refer").sum()
    assert result.drift.filter(feature="Income")["psi"].item() > 3
    assert "Savings" not in result.untested


@pytest.mark.parametrize(
    ("before", "now", "keys"),
    [
        (mixed((0, 1990), (1, 10)), mixed((0, 60), (1, 240)), {}),
        (mixed((1, 1990), (0, 10)), mixed((1, 60), (0, 240)), {}),
        (mixed((1, 1997), (0, 3)), mixed((1, 10), (0, 10)), {}),
        ([7] * 2000, [6] * 5, {}),
        ([7] * 2000, [8] * 5, {}),
        (list(range(2000)), [-5] * 6, {}),
        (list(range(2000)), [None] * 5 + [900] * 3, {}),
        ([*range(1990), *[None] * 10], [None] * 5 + [900] * 3, {}),
        ([*range(1990), *[-9] * 10], [-9] * 5 + [900] * 3, {"special": [-9]}),
        (mixed(("a", 1988), ("b", 12)), mixed(("a", 12), ("b", 8)), {}),
        (mixed(("a", 1988), ("b", 12)), mixed(("a", 4), ("new", 16)), {}),
        (
            mixed(("a", 1988), ("b", 12)),
            mixed(("a", 12), ("new", 8)),
            {"categories": ["a", "b"], "other": "b"},
        ),
    ],
)
def test_a_plain_change_alarms_in_a_sparse_cell_or_a_small_batch(before, now, keys):
    weights = {"a": 0, "b": 0} if "a" in before else {"per unit": 0}
    weights |= {"(missing)": 0} if None in before else {"code -9": 0} if -9 in before else {}
    result = monitor(watching(before, weights, **keys), with_column(now, 1))
    assert result.drifted == ["own"]
    assert result.drift["psi"][1] > 1


def test_the_index_is_the_usual_one():
    result = monitor(watching(mixed((0, 1990), (1, 10))), with_column(mixed((0, 60), (1, 240)), 1))
    assert result.drift["psi"][1] == pytest.approx(0.795 * np.log(0.8 / 0.005 * 0.995 / 0.2), rel=0.02)


@pytest.mark.parametrize("rows", [5, 60, 3000])
@pytest.mark.parametrize("shares", [[0.997, 0.003], [0.1] * 10, [0.9] + [0.002] * 50])
def test_sparse_cells_keep_the_level(shares, rows):
    random, feature = np.random.default_rng(0), Feature(role="unactionable")
    samples = (random.multinomial(size, shares, 300).astype(float) for size in (1000, rows))
    p_values = np.array([difference(feature, *pair) for pair in zip(*samples, strict=True)])
    assert np.mean(p_values < 0.05) <= 0.06


def test_categories_that_were_pooled_by_luck_raise_no_alarm():
    random = np.random.default_rng(0)
    before, now = (random.multinomial(size, [1 / 300] * 300).astype(float) for size in (3000, 30_000))
    named = before >= 10
    feature = Feature(role="unactionable", categories=[*range(named.sum()), "rest"], other="rest")
    assert difference(feature, *(np.r_[own[named], own[~named].sum(), 0] for own in (before, now))) > 0.01


def test_what_could_not_alarm_is_not_passed(upstep, folder, loans):
    loans[:1].write_csv("one.csv")
    printed = upstep("monitor model.json one.csv --fail-on-alarm")
    assert "Inconclusive" in printed
    assert "No alarm" not in printed
    assert printed.count("not tested") >= 9
    found = json.loads(upstep("monitor model.json one.csv --json"))
    assert (found["verdict"], found["alarm"]) == ("inconclusive", False)
    assert {(line["psi"], line["p_value"], line["alarm"], line["tested"]) for line in found["drift"]} == {
        (None, None, None, False)
    }
    assert json.loads(upstep("monitor model.json loans.csv --json"))["verdict"] == "passed"


def test_a_reference_too_small_for_edges_tests_nothing():
    result = monitor(watching(list(range(12))), with_column([1e6] * 500, 1))
    assert (result.verdict, result.untested) == ("inconclusive", ["x", "own", "the score", "bunching"])


def test_referrals_set_the_exit_status(upstep, folder, loans):
    loans[:60].with_columns(pl.col("Income") * 100).write_csv("cents.csv")
    assert "JUMP" in upstep("monitor model.json cents.csv", 4)
    found = json.loads(upstep("monitor model.json cents.csv --json --fail-on-alarm", 3))
    assert (found["rows"], found["referred"], found["approval_now"]) == (60, 60, None)
    loans[:60].with_columns(Income=pl.lit("lots")).write_csv("words.csv")
    assert "probably misread" in upstep("monitor model.json words.csv", 1)


@pytest.mark.parametrize(("column", "cell"), [("Income", "1e9"), ("Income", "lots"), ("Contract", "Odd")])
def test_a_few_bad_values_are_ordinary_and_many_are_not(loan_policy, column, cell):
    def spoiled(rows):
        cells = pl.when(pl.int_range(pl.len()) < rows).then(pl.lit(cell)).otherwise(column)
        return monitor(loan_policy, synthetic_applicants(10_000, 3).with_columns(cells.alias(column)))

    assert (spoiled(10).referred, spoiled(10).verdict) == (10, "passed")
    assert spoiled(150).more_referrals


def test_referrals_at_the_training_rate_raise_no_alarm(loan_spec, loans, tmp_path):
    spec = loan_spec.replace(refer=[{"when": "DebtToIncome >= 45", "reason": "Too much debt"}])
    spec = spec.replace_features({"Income": {"valid": (0, 80_000)}})
    baselines.logistic_regression(spec, loans).save(tmp_path / "model.json")
    policy, fresh = Policy.load(tmp_path / "model.json"), synthetic_applicants(8000, 3)
    usual = monitor(policy, fresh)
    assert usual.verdict == "passed"
    assert usual.referrals["now"].to_list() == pytest.approx(usual.referrals["allowed"].to_list(), abs=0.015)
    more = monitor(policy, pl.concat([fresh, fresh.filter(pl.col("DebtToIncome") >= 45)]))
    assert more.referrals["alarm"].to_list() == [False, True]


def resampled(table, way):
    good, bad = (table.filter(Repaid=label) for label in ("yes", "no"))
    if way == "fewer good rows":
        return pl.concat([good[::8].with_columns(w=8), bad.with_columns(w=1)])
    sizes = (len(good) * 6, len(good) * 6) if way == "copies of both" else (None, len(bad) * 8)
    drawn = [
        own.sample(n, with_replacement=True, seed=0) if n else own
        for own, n in zip((good, bad), sizes, strict=True)
    ]
    return pl.concat(
        [new.with_columns(w=len(old) / len(new)) for old, new in zip((good, bad), drawn, strict=True)]
    )


@pytest.mark.parametrize("way", ["fewer good rows", "copies of bad rows", "copies of both"])
def test_weighted_training_keeps_the_false_alarm_rate(loan_spec, way):
    spec, alarms = loan_spec.replace(weight="w"), []
    for seed in range(12):
        policy = baselines.logistic_regression(spec, resampled(synthetic_applicants(1500, seed), way))
        fresh = synthetic_applicants(4000, 100 + seed)
        alarms += [monitor(policy, own, false_alarm_rate=0.1).alarm for own in (fresh, resampled(fresh, way))]
        assert 100 < policy.reference.rows <= 1500
    assert sum(alarms) <= 4
    assert "Income" in monitor(policy, fresh.with_columns(pl.col("Income") * 1.3)).drifted
    assert monitor(policy, resampled(fresh, way).drop("w")).alarm


def test_reasons_compare_with_the_weighted_population(loan_spec, loans):
    weights = np.where(loans["Repaid"] == "yes", 5.537, 1)  # no tenth of the total falls between two rows
    policy = StrategicClassifier(loan_spec).fit(loans, sample_weight=weights).policy_
    debt, slope = loans["DebtToIncome"].to_numpy(), policy.weights["DebtToIncome"]["per unit"]
    scores, profile = policy.score(loans), policy.reference.features["DebtToIncome"]
    top = np.quantile(scores[scores >= 0], 0.1, weights=weights[scores >= 0], method="inverted_cdf")
    near = weights * ((scores >= 0) & (scores <= top))
    assert profile.mean_term == pytest.approx(slope * np.average(debt, weights=weights))
    assert profile.cutoff_term == pytest.approx(slope * np.average(debt, weights=near))


def test_a_sample_drawn_by_class_describes_the_weighted_table(loan_spec, monkeypatch):
    monkeypatch.setattr("upstep.people.population.SAMPLE_ROWS", 3000)
    table = synthetic_applicants(30_000, 1)
    table = pl.concat(
        [table.filter(Repaid="yes").with_columns(w=1), table.filter(Repaid="no")[::5].with_columns(w=5)]
    )
    policy = baselines.logistic_regression(loan_spec.replace(weight="w"), table)
    assert 1500 < policy.reference.rows < 3000
    assert not monitor(policy, synthetic_applicants(20_000, 2)).alarm


def test_a_table_of_counts_is_worth_its_people(loan_spec):
    names = ["Contract", "StatedPurpose"]
    spec = loan_spec.replace(features={name: loan_spec.features[name] for name in names}, weight="len")
    past, fresh = (synthetic_applicants(5000, seed) for seed in (0, 1))
    policy = baselines.logistic_regression(spec, past.group_by(*names, "Repaid", maintain_order=True).len())
    assert policy.reference.rows == 5000
    assert monitor(policy, fresh.group_by(names).len()).drift.equals(monitor(policy, fresh).drift)


def test_a_batch_may_leave_its_weights_blank_but_not_spoil_them(loan_spec, loans):
    policy = baselines.logistic_regression(loan_spec.replace(weight="w"), loans.with_columns(w=1))
    assert monitor(policy, loans.with_columns(w=pl.lit(None, pl.Float64))).verdict == "passed"
    assert monitor(policy, loans.with_columns(w=pl.int_range(pl.len()) - 2)).referred == 2
    with pytest.raises(DataError, match="every weight is zero"):
        monitor(policy, loans.with_columns(w=0))


@pytest.mark.parametrize("rows", [1, 3, 9, 10, 25, 60, 95])
@pytest.mark.parametrize("usual", [None, 0.0, 1e4])
def test_the_reference_holds_no_extreme_of_a_few(rows, usual):
    column = np.random.default_rng(rows).uniform(100, 200, rows)
    if usual is not None:
        column[4:] = usual
    policy = Policy.from_linear([1], 0, Spec(features={"own": FIXED}), pl.DataFrame({"own": column}))
    profile = policy.reference.features["own"]
    held = [*profile.edges, *policy.reference.band_tops]
    assert rows == 1 or profile.cutoff_term not in column[:4]
    for extreme in (column.min(), column.max()):
        assert np.sum(column == extreme) >= 10 or not np.isclose(held, extreme, rtol=1e-12).any()


def test_copies_of_one_person_do_not_make_an_extreme_common(loan_spec):
    table = synthetic_applicants(60)
    richest = table.sort("Income")[-1].with_columns(Income=pl.lit(987_654, pl.Int64), w=0.5)
    table = pl.concat([table.with_columns(w=1.0), *[richest] * 20])
    policy = baselines.logistic_regression(loan_spec.replace(weight="w"), table)
    assert max(policy.reference.features["Income"].edges) < 987_000


def test_a_model_of_format_1_is_monitored():
    policy, fresh = (
        Policy.load(Path(__file__).parents[1] / "formats/model-1.json"),
        synthetic_applicants(2000, 7),
    )
    assert monitor(policy, fresh).verdict == "passed"
    assert "Income" in monitor(policy, fresh[:20].with_columns(pl.col("Income") * 100)).drifted


@pytest.mark.parametrize("size", [1, 4, 300, 20_000, 10**5])
def test_the_tail_of_fishers_test_is_scipys(size):
    random = np.random.default_rng(0)
    shares = random.uniform(size=100) ** 3
    a, c = random.binomial([[size], [3 * size]], shares)
    alike, unlike = [a, size - a, c, 3 * size - c], random.integers(0, min(size, 300) + 1, (4, 100))
    a, b, c, d = np.hstack([alike, unlike])
    expected = hypergeom.sf(a - 1, np.maximum(a + b + c + d, 1), a + c, a + b)
    assert hypergeometric_tail(a, b, c, d) == pytest.approx(expected, rel=1e-6, abs=1e-300)
