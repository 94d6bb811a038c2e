"""The table of bins, on synthetic applicants."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from upstep import DataError, Policy, ReferralWarning, Spec, baselines, bin_table, report

FIXED = {"role": "unactionable"}


@pytest.mark.parametrize("weighted", [False, True])
def test_the_figures_are_optbinnings(weighted):
    optbinning = pytest.importorskip("optbinning")
    random = np.random.default_rng(0)
    x = random.normal(size=3000)
    bad = (x + random.logistic(size=3000) > 1).astype(int)
    x[:200], x[200:300] = np.nan, -9
    weights = random.integers(1, 4, 3000) if weighted else None
    edges = [-1.0, 0.0, 1.5]
    theirs = optbinning.OptimalBinning(
        user_splits=edges, user_splits_fixed=[True] * 3, special_codes=[-9], monotonic_trend=None
    ).fit(x, bad, weights)
    expected = theirs.binning_table.build(add_totals=False)
    spec = Spec(favorable=0, features={"x": FIXED | {"bins": edges, "special": [-9]}})
    table = bin_table(
        baselines.logistic_regression(spec, {"x": x}, bad), {"x": x}, bad, sample_weight=weights
    )
    names = {"count": "Count", "share": "Count (%)", "bad": "Event", "bad_rate": "Event rate", "woe": "WoE"}
    for ours, name in (names | {"iv": "IV"}).items():
        assert table.bins[ours].to_list() == pytest.approx(expected[name].tolist())
    assert table.information_values["x"] == pytest.approx(theirs.binning_table.iv)


def test_a_line_is_shown_in_bands_that_hold_what_they_say(usual_policy, loans):
    bands = bin_table(usual_policy, loans).bins.filter(feature="Income")
    assert bands["share"].to_list() == pytest.approx([0.1] * 10, abs=0.01)
    for label, rows, bad in bands.select("bin", "rows", "bad").iter_rows():
        low, high = map(float, label[1:-1].split(", "))
        inside = loans.filter(pl.col("Income").is_between(low, high, "right"))
        assert (rows, bad) == (len(inside), (inside["Repaid"] == "no").sum())


def test_parts_and_a_missing_reference_change_nothing(usual_policy, loans, monkeypatch):
    whole = bin_table(usual_policy, loans).bins
    monkeypatch.setattr("upstep.files.part.MAX_PART_ROWS", 700)
    assert_frame_equal(bin_table(replace(usual_policy, reference=None), loans).bins, whole)


def test_a_bin_of_one_class_or_few_rows_shows_no_evidence():
    spec = Spec(label="y", favorable=1, features={"x": FIXED | {"bins": [0, 1, 2], "valid": [0, 5]}})
    table = pl.DataFrame({"x": [0] * 30 + [1] * 20 + [2, 99], "y": [0, 1, 1] * 10 + [1] * 20 + [0, 0]})
    with pytest.warns(ReferralWarning, match="1 of 52"):
        result = bin_table(Policy.from_linear([0, 1, 2, 3], 0, spec), table)
    assert result.bins["woe"].to_list() == [pytest.approx(np.log(0.5 * 11 / 10)), None, None, None]
    assert result.bins["bad_rate"].to_list() == [pytest.approx(1 / 3), 0, 1, None]
    assert result.grids()[0].rows[3][1:5] == ["(1, 2]", "few", "–", "–"]


def test_labels_that_do_not_fit_are_refused(usual_policy, loans):
    with pytest.raises(DataError, match="favorable is 'yes'"):
        bin_table(usual_policy, loans.with_columns(pl.col("Repaid").replace("yes", "paid")))
    with pytest.raises(DataError, match="no rows"):
        bin_table(usual_policy, loans[:0])


def test_the_audit_and_the_report_hold_the_table(upstep, folder, loan_policy, loans):
    table = bin_table(loan_policy, loans)
    assert "WoE" in upstep("audit model.json loans.csv --bins --out bins.parquet")
    assert_frame_equal(pl.read_parquet("bins.parquet"), table.bins)
    assert json.loads(upstep("audit model.json loans.csv --json"))["bins"] == table.bins.to_dicts()
    assert "weight of evidence" in report(loan_policy, loans[:300])
