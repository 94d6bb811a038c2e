"""The score's stability, drift that is too small to matter, and performance by period. Rows are synthetic."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from upstep import DataError, Policy, Spec, UpstepError, UpstepWarning, monitor

SPEC = Spec(label="y", favorable=1, features={name: {"role": "unactionable"} for name in "ab"})


def rows(size, seed=0, a=0.0, b=0.0, risk=0.0):
    random = np.random.default_rng(seed)
    table = pl.DataFrame({"a": random.normal(a, 1, size), "b": random.normal(b, 1, size)})
    days = [date(2023, 11, 1) + timedelta(day) for day in range(120)]
    return table.with_columns(
        y=(table["a"] + table["b"] + random.logistic(size=size) > risk).cast(int),
        day=pl.Series(days)[np.arange(size) % 120],
    )


@pytest.fixture(scope="module")
def policy():
    return Policy.from_linear([1, 1], 0, SPEC, rows(40_000))


def test_the_scores_index_is_the_usual_one(policy):
    before, batch = policy.score(rows(40_000)), rows(20_000, 1, a=-0.6)
    edges = np.quantile(before, np.linspace(0.1, 0.9, 9))
    now = np.bincount(np.searchsorted(edges, policy.score(batch))) / len(batch)
    result = monitor(policy, batch)
    assert result.score_psi == pytest.approx((now - 0.1) @ np.log(now / 0.1), rel=0.01)
    assert (result.score_drifted, result.drifted) == (True, ["a"])


def test_a_tiny_shift_in_a_large_batch_is_minor(policy):
    batch = rows(300_000, 1, a=0.06)
    result = monitor(policy, batch)
    assert (result.verdict, result.minor[:2]) == ("passed", ["a", "the score"])
    assert "too small to matter" in repr(result)
    assert monitor(policy, batch, least_psi=0).drifted == ["a"]


def test_small_shifts_that_add_up_to_many_more_denials_alarm(policy):
    result = monitor(policy, rows(50_000, 1, a=-0.15, b=-0.15))
    assert (result.score_drifted, result.drifted) == (True, [])
    assert result.score_psi < 0.1


def test_each_periods_figures_are_those_of_its_rows(policy, monkeypatch):
    monkeypatch.setattr("upstep.files.part.MAX_PART_ROWS", 700)
    batch = rows(4000, 1).with_columns(y=pl.when(pl.col("day").dt.day() < 25).then("y"), w=pl.col("b").exp())
    table = monitor(policy.with_spec(weight="w"), batch, period="day").performance
    assert table["period"].to_list() == ["(reference)", "(batch)", "2023-11", "2023-12", "2024-01", "2024-02"]
    for line in table[2:].iter_rows(named=True):
        own = batch.filter(pl.col("day").dt.strftime("%Y-%m") == line["period"])
        known = own.drop_nulls()
        approved = known.filter(policy.decide(known))
        expected = {
            "rows": len(own),
            "labelled": len(known),
            "approval_rate": np.average(policy.decide(own), weights=own["w"]),
            "bad_rate": np.average(1 - known["y"], weights=known["w"]),
            "approved_bad_rate": np.average(1 - approved["y"], weights=approved["w"]),
        }
        assert {name: line[name] for name in expected} == pytest.approx(expected)
        auc = roc_auc_score(known["y"], policy.score(known), sample_weight=known["w"])
        assert line["auc"] == pytest.approx(auc, abs=1e-4)  # near scores are tallied as ties


def test_the_error_of_an_auc_is_its_spread_over_batches(policy):
    lines = pl.concat(monitor(policy, rows(400, seed, risk=1)).performance[1] for seed in range(100))
    assert lines["auc_error"].mean() == pytest.approx(lines["auc"].std(), rel=0.2)


def test_a_period_in_which_the_approved_go_bad_alarms(policy):
    early = pl.col("day") < date(2024, 2, 1)
    batch = pl.concat([rows(8000, 1).filter(early), rows(8000, 2, risk=0.6).filter(~early)])
    result = monitor(policy, batch.drop("y"), batch["y"], period="day")
    assert (result.verdict, result.worse[-1:], result.drifted) == ("alarm", ["2024-02"], [])
    assert "2024-01" not in result.worse


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_period_whose_score_has_moved_alarms_though_the_batch_hides_it(policy, shift):
    batch = pl.concat(rows(300, week, a=shift * (week == 20)).with_columns(day=week) for week in range(30))
    assert not monitor(policy, batch.drop("y")).alarm
    result = monitor(policy, batch.drop("y"), period="day")
    assert (result.verdict, result.to_dict()["drifted_periods"]) == ("alarm", ["20"])
    assert [line[0] for grid in result.grids() for line in grid.rows if "DRIFT" in line] == ["20"]


def test_a_period_that_has_moved_a_little_is_minor(policy):
    batch = pl.concat(rows(60_000, 1 + own, a=0.1 * own).with_columns(day=own) for own in (0, 1))
    result = monitor(policy, batch.drop("y"), period="day")
    assert (result.drifted_periods, "the score in 1" in result.minor) == ([], True)


def test_a_change_of_approvals_within_one_decile_is_seen():
    spec = Spec(features={"a": {"role": "unactionable"}})
    policy = Policy.from_linear([1], -0.59, spec, pl.DataFrame({"a": np.linspace(0, 1, 5000)}))
    a = np.linspace(0, 1, 4000)
    result = monitor(policy, pl.DataFrame({"a": np.where((a > 0.51) & (a < 0.59), 0.595, a)}))
    assert result.score_drifted
    assert result.score_psi < 0.01


def test_many_periods_keep_the_scores_share_of_the_false_alarm_rate(policy):
    asked = {"period": "day", "every": "week", "false_alarm_rate": 0.99, "least_psi": 0}
    results = [monitor(policy, rows(2400, seed).drop("y"), **asked) for seed in range(1, 41)]
    assert sum(own.score_drifted or bool(own.drifted_periods) for own in results) <= 4  # 2 are allowed for


def test_labels_of_the_approved_alone_keep_the_false_alarm_rate(policy):
    for seed in range(1, 20):
        batch = rows(3000, seed).with_columns(y=pl.when(pl.col("a") + pl.col("b") >= 0).then("y"))
        result = monitor(policy, batch, period="day", false_alarm_rate=0.1)
        assert (result.worse, result.untested) == ([], [])


def test_bad_rates_that_were_not_tested_say_so(policy):
    batch = rows(3000, 1)
    assert "since the batch has no labels" in repr(monitor(policy, batch.drop("y")))
    assert "since the reference has no labels" in repr(
        monitor(policy.with_cutoff(batch.drop("y"), score=0), batch)
    )
    one = batch.with_columns(y=pl.when(pl.int_range(pl.len()) == 0).then("y"))
    assert monitor(policy, one).untested == ["bad rates"]
    with pytest.warns(UpstepWarning, match="labels were not used"):
        result = monitor(policy, batch.with_columns(y=pl.int_range(pl.len()) % 3))
    assert result.performance["labelled"].sum() == 0


def test_a_moved_cutoff_has_the_performance_of_its_own_approved(policy):
    table = rows(5000, 1).with_columns(y=pl.when(pl.col("day").dt.day() < 20).then("y"))
    moved, known = policy.with_cutoff(table, score=1), table.drop_nulls()
    expected = 1 - known.filter(moved.decide(known))["y"].mean()
    assert moved.reference.performance.approved_bad_rate == pytest.approx(expected)
    assert (moved.reference.rows, monitor(moved, table).score_psi) == (5000, pytest.approx(0))


def test_a_model_of_format_1_has_an_index_from_its_bands(loans):
    policy = Policy.load(Path(__file__).parents[1] / "formats/model-1.json")
    assert (
        monitor(policy, loans).score_psi
        < 0.02
        < 1
        < monitor(policy, loans.filter(policy.decide(loans))).score_psi
    )


@pytest.mark.parametrize(
    ("cells", "asked", "names"),
    [
        (["31/01/2024", "02/12/2023 10:30", None], {}, ["2023-12", "2024-01", "(blank)"]),
        (["01/02/2024", "01/05/2024"], {"date_order": "dmy", "every": "quarter"}, ["2024-Q1", "2024-Q2"]),
        (["2024Q1", "2023Q4"], {}, ["2023-Q4", "2024-Q1"]),
        ([2024, 2023], {}, ["2023", "2024"]),
        ([202401, 202312], {}, ["2023-12", "2024-01"]),
        (["2024-12-30", "2025-01-05"], {"every": "week"}, ["2025-W01"]),
        (["M10", "M9"], {}, ["M9", "M10"]),
        ([10.0, 9.0], {}, ["9", "10"]),
    ],
)
def test_periods_are_named_in_order(policy, cells, asked, names):
    batch = rows(len(cells)).with_columns(day=pl.Series(cells))
    assert monitor(policy, batch, period="day", **asked).performance["period"][2:].to_list() == names


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["01/02/2024"], "date-order"), (["2024-01-31", "soon"], "not a date"), (range(500), "500 periods")],
)
def test_periods_that_cannot_be_told_are_refused(policy, cells, cause):
    with pytest.raises(DataError, match=f"column 'day'.*{cause}"):
        monitor(policy, rows(len(cells)).with_columns(day=pl.Series(cells)), period="day")
    with pytest.raises(UpstepError, match="name the column"):
        monitor(policy, rows(5), every="year")


def test_the_command_reads_periods_from_a_file(upstep, folder, policy):
    policy.save("two.json")
    batch = rows(3000, 1, risk=1)
    batch.write_csv("batch.csv", date_format="%d.%m.%Y")
    assert "WORSE" in upstep("monitor two.json batch.csv --period day --fail-on-alarm", 3)
    found = json.loads(upstep("monitor two.json batch.csv --period day --every year --json"))
    expected = monitor(policy, batch, period="day", every="year").performance
    assert_frame_equal(pl.DataFrame(found["performance"]), expected)
