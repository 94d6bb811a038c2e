from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from upstep import Goal, Policy, Spec, StrategicClassifier, baselines, verdict
from upstep.audit import verdict as module
from upstep.audit.judging import standard_error
from upstep.people import population as populations
from upstep.people.encode import People
from upstep.people.holdout import splitter
from upstep.people.partitions import open_labelled
from upstep.people.population import load_population
from upstep.training.settings import Settings

FIXED = {"role": "unactionable"}


def spec_of(**features):
    return Spec(label="good", favorable=True, features=features)


def synthetic(rows=3000, **weights):
    """Normal columns, a label that they predict with these weights, and a day a row."""
    random = np.random.default_rng(0)
    table = {name: random.normal(size=rows) for name in weights}
    good = sum(table[name] * weight for name, weight in weights.items()) > random.logistic(size=rows)
    days = [date(2020, 1, 1) + timedelta(int(day)) for day in random.integers(0, 731, rows)]
    return pl.DataFrame(table | {"good": good, "day": days})


def split(table, spec, share=0.2, column=None, after=None):
    opened = open_labelled(table, None, None, spec, also=column)
    parts = splitter(opened, share, column, after, None)(load_population(opened, spec, labelled=True))
    return next(parts.each())


def test_figures_are_those_of_fits_by_hand():
    table = synthetic(a=1, b=1, c=1).with_columns(w=1 + pl.int_range(pl.len()) % 3)
    costs = {"unit_change": 0.5, "min": -9, "max": 9}
    fixed = FIXED | {"min": -9, "max": 9}
    spec = spec_of(a={"role": "improvable"} | costs, b={"role": "manipulable"} | costs, c=fixed)
    result = verdict(spec.replace(weight="w"), table, date_column="day", after="2021-06")
    early, late = (
        table.filter(pl.col("day") < date(2021, 7, 1)),
        table.filter(pl.col("day") >= date(2021, 7, 1)),
    )
    model = StrategicClassifier(spec.replace(weight="w"))
    assert result.policy.weights == model.fit(table).policy_.weights
    judged, policy = result.ours, model.fit(early).policy_
    assert judged.evaluation.figures() == pytest.approx(policy.evaluate(late).figures())
    assert judged.objective == pytest.approx(policy.evaluate(late, class_weight="balanced").objective)
    assert judged.auc == pytest.approx(
        roc_auc_score(late["good"], policy.score(late), sample_weight=late["w"])
    )
    name, baseline = baselines.best_recut(model.spec, early)
    assert result.baseline_name == name
    assert result.baseline.objective == pytest.approx(
        baseline.evaluate(late, class_weight="balanced").objective
    )
    assert result.to_polars()["rule"].to_list()[:2] == ["upstep", "Baseline"]


def test_the_standard_error_is_the_bootstrap_s_over_applicants():
    random = np.random.default_rng(0)
    values, good = random.normal(size=400), np.arange(400) < 100
    weights = np.where(good, 0.5 / 100, 0.5 / 300)
    means = [random.choice(values[side], (4000, side.sum())).mean(axis=1) for side in (good, ~good)]
    twice = People(np.zeros((800, 1)), 0, np.tile(good, 2), ids=pl.Series(np.tile(np.arange(400), 2)))
    error = standard_error(np.tile(values, 2), np.tile(weights, 2) / 2, twice)
    assert error == pytest.approx(np.mean(means, axis=0).std(), rel=0.05)


def test_it_says_whether_upstep_gains():
    result = verdict(spec_of(a=FIXED, b=FIXED), synthetic(a=1, b=1))
    assert "gains nothing over the baseline" in repr(result)
    assert result.max_locked_out is None
    for shift, words in [(-0.1, "beats the baseline"), (0.1, "does worse than the baseline")]:
        other = replace(result, baseline=replace(result.ours, objective=result.ours.objective + shift))
        assert words in repr(other)
        assert other.beats_baseline == (shift < 0)


def test_it_names_only_the_predictive_features_that_were_dropped():
    table = synthetic(6000, a=1, cheap=1, noise=0, dear=1)
    cheap, dear = ({"role": "manipulable", "unit_change": unit} for unit in (20, 0.001))
    result = verdict(
        spec_of(a=FIXED, cheap=cheap, noise=cheap, dear=dear), table, date_column="day", after=2020
    )
    late = table.filter(pl.col("day").dt.year() > 2020)
    full, less = (
        roc_auc_score(late["good"], late["a"] + late["dear"] + own * late["cheap"]) for own in (1, 0)
    )
    assert result.dropped.each == {"cheap": pytest.approx(full - less, abs=0.003)}
    assert f"cheap ({result.dropped.each['cheap']:.3f})" in repr(result)


def test_the_flag_that_it_gives_halves_the_lock_out():
    table, spec = synthetic(a=0.5, b=2), spec_of(a={"role": "improvable", "max_change": 2}, b=FIXED)
    result = verdict(spec, table)
    assert result.max_locked_out == pytest.approx(result.policy.evaluate(table).locked_out / 2, abs=0.02)
    assert result.halved.evaluation.locked_out < result.max_locked_out + 0.1
    assert f"fit with --max-locked-out {result.max_locked_out:g}" in repr(result)
    refit = StrategicClassifier(spec, max_locked_out=result.max_locked_out).fit(table)
    assert refit.evaluate(table).locked_out < 0.7 * result.policy.evaluate(table).locked_out


def test_a_second_fit_that_is_unlike_the_saved_rule_prices_nothing():
    table, spec = synthetic(a=0.5, b=2), spec_of(a={"role": "improvable", "max_change": 2}, b=FIXED)
    opened = open_labelled(table, None, None, spec)
    population = load_population(opened, spec, labelled=True)
    other = Policy.from_linear([0, 1], -1, spec, table)
    result = module.judge_fit(other, population, Settings(), splitter(opened, 0.2, None, None, None))
    assert result.locked_out == pytest.approx(1)
    assert f"unlike the saved rule: it locks out {result.second_locked_out:.0%}" in repr(result)
    assert result.disagreement > 0.2
    assert "Lock-out halved" not in repr(result)
    assert "no price for halving that. To try it, fit with --max-locked-out 0.5" in repr(result)


def test_a_column_that_halves_nothing_is_not_shown():
    spec = spec_of(a={"role": "improvable", "max_change": 2}, b=FIXED)
    result = verdict(spec, synthetic(a=0.5, b=2))
    result = replace(result, second_locked_out=result.locked_out, disagreement=0.03)
    assert "unlike" not in repr(result)
    assert "unlike" in repr(replace(result, disagreement=0.2))
    assert "unlike" in repr(replace(result, second_locked_out=result.locked_out - 0.2))
    same = repr(replace(result, limited=result.ours))
    assert "Lock-out halved" not in same
    assert "no price for halving" in same


def test_a_feature_whose_code_still_counts_is_not_called_dropped():
    table = synthetic(6000, a=2, cheap=1, other=1, hidden=-2).with_columns(
        cheap=pl.when(pl.col("hidden") > 0.5).then(-9).otherwise("cheap")
    )
    cheap = {"role": "manipulable", "unit_change": 20}
    result = verdict(spec_of(a=FIXED, cheap=cheap | {"special": [-9]}, other=cheap), table)
    assert (set(result.dropped.each), result.dropped.states_kept) == ({"cheap", "other"}, ("cheap",))
    assert "the amount in cheap" in repr(result)
    assert "The codes or blanks of cheap still count" in repr(result)


def test_it_says_when_the_baseline_ranks_people_better():
    result = verdict(spec_of(a=FIXED), synthetic(a=1))
    assert "applicants worse" not in repr(result)
    worse = replace(result, ours=replace(result.ours, auc=0.889), baseline=replace(result.ours, auc=0.913))
    assert "applicants worse, with an AUC of 0.889 against 0.913" in repr(worse)


def test_it_says_when_the_lock_out_cannot_be_halved():
    table = synthetic(a=1, b=1).with_columns(pl.col("a").clip(upper_bound=-1.5))
    result = verdict(spec_of(a={"role": "improvable", "max_change": 0, "direction": "up"}, b=FIXED), table)
    assert result.halved is None
    assert "No rule was found that halves that" in repr(result)


@pytest.mark.parametrize("column", [None, "day"])
def test_no_id_is_on_both_sides(column):
    ids = pl.Series([str(row // 2) if row < 2000 else "" for row in range(3000)])
    found = split(synthetic(a=1).with_columns(id=ids), spec_of(a=FIXED).replace(id="id"), column=column)
    assert set(found.training.ids) & set(found.held_out.ids) == {""}
    assert len(found.held_out) == pytest.approx(600, abs=30)
    left_out = 3000 - len(found.training) - len(found.held_out)
    assert found.note == (
        f"{left_out} earlier rows of the held-out IDs are on neither side." if column else ""
    )


def test_each_side_of_a_large_table_is_sampled_and_weighed_up(monkeypatch):
    monkeypatch.setattr(populations, "SAMPLE_ROWS", 1000)
    monkeypatch.setattr("upstep.files.part.MAX_PART_ROWS", 3000)
    table = synthetic(20_000, a=1).with_columns(a=pl.col("day").cast(pl.Int32) - 18_262)
    found = split(table, spec_of(a=FIXED), column="day", after="2021-11-30")
    assert found.training.values.max() <= 699 < found.held_out.values.min()
    assert len(found.held_out) == (table["a"] > 699).sum()
    assert len(found.training) == pytest.approx(1000, rel=0.1)
    assert found.training.weights.sum() == pytest.approx((table["a"] <= 699).sum(), rel=0.1)


def test_rows_that_the_second_fit_refers_are_counted_apart():
    late = pl.col("day") > date(2021, 12, 20)
    table = synthetic(a=1).with_columns(
        kind=pl.when(late).then(pl.format("rare {}", pl.int_range(pl.len()))).otherwise(pl.lit("usual"))
    )
    result = verdict(spec_of(a=FIXED, kind=FIXED), table, date_column="day")
    assert f"The second fit refers {len(table.filter(late))} more, which are not judged." in result.notes


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_fit_prints_the_library_s_verdict(upstep, tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    table, spec = synthetic(600, a=1).with_columns(pl.col("a").round(3)), spec_of(a={"role": "improvable"})
    getattr(table, f"write_{suffix.replace('xlsx', 'excel')}")(f"t.{suffix}")
    Path("s.toml").write_text(spec.to_toml())
    printed = upstep(f"fit t.{suffix} --spec s.toml --date-column day --after 2021-06-30")
    result = verdict(spec, table.to_pandas(), date_column="day", after=date(2021, 6, 30))
    assert "".join(repr(result).split()) in "".join(printed.replace("─", "").split())
    assert Policy.load("model.json").weights == result.policy.weights


def test_no_verdict_never_costs_the_model(upstep, folder, loans, monkeypatch):
    assert "erdict" not in upstep("fit loans.csv --spec spec.toml --out off.json --holdout 0")
    loans.head(60).write_csv("tiny.csv")
    assert "No verdict: there are too few rows" in upstep("fit tiny.csv --spec spec.toml --out tiny.json")

    train = module.train
    monkeypatch.setattr(module, "train", lambda rows, own: train(rows, replace(own, goal=Goal(bad_rate=0.9))))
    assert "No verdict: the goal is met on all rows" in upstep(
        "fit loans.csv --spec spec.toml --out goal.json"
    )
    assert all(Policy.load(f"{name}.json") for name in ("off", "tiny", "goal"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"holdout": 20}, "above 0 and below 1"),
        ({"after": "2021"}, "--date-column"),
        ({"date_column": "dya"}, "Did you mean 'day'"),
        ({"date_column": "good"}, "column 'good': 'false' is not a date"),
        ({"date_column": "day", "after": "2022"}, "no date is after '2022'. They run from 2020-01-01 to"),
        ({"date_column": "day", "after": "2019"}, "every date is after"),
        ({"date_column": "day", "after": "03/04/2021"}, "--date-order"),
        ({"date_column": "day", "after": "2021-12-30"}, "too few rows"),
    ],
)
def test_a_bad_request_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        verdict(spec_of(a=FIXED), synthetic(a=1), **options)
