"""Automatic bins, on synthetic rows and on HMEQ."""

from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from upstep import Spec, baselines, read_table
from upstep.training.binning import find_edges

AUTO = {"role": "unactionable", "bins": "auto"}
SPEC = Spec(label="y", favorable=1, weight="w", features={"a": AUTO, "b": AUTO | {"monotone": "up"}})


def rows(seed, size=300):
    random = np.random.default_rng(seed)
    a, b = random.lognormal(3, 1, size), random.integers(0, 40, size)
    y = np.sin(np.log(a) * 2) + b / 20 - 1 + random.logistic(size=size) > 0
    return pl.DataFrame({"a": a, "b": b, "y": y.astype(int), "w": random.geometric(0.2, size) - 1})


def bins(table):
    return [feature.edges for feature in baselines.logistic_regression(SPEC, table).spec.features.values()]


@pytest.mark.parametrize("seed", range(8))
def test_counts_give_the_bins_of_the_rows_written_out(seed):
    table = rows(seed)
    written_out = table[np.repeat(np.arange(len(table)), table["w"])].with_columns(w=1)
    assert bins(table) == bins(written_out) != bins(table.with_columns(w=1))


@pytest.mark.parametrize("seed", range(8))
def test_other_weights_count_only_by_their_ratios(seed):
    table = rows(seed)
    assert bins(table.with_columns(w=1)) == bins(table.with_columns(w=1e-6))
    first, *others = (bins(table.with_columns(pl.col("w") * scale)) for scale in (0.3, 0.6, 1e-6, 1e6 / 7))
    assert all(first)
    assert others == [first] * 3


def test_a_step_is_found_at_its_round_number_and_a_flat_rate_has_none():
    values = np.random.default_rng(0).uniform(0, 97, 2000)
    assert find_edges(values, values > 40, np.ones(2000), None) == (40,)
    assert find_edges(values, values > 40, np.ones(2000), "down") == ()
    assert find_edges(np.repeat(values, 2), np.tile([True, False], 2000), np.ones(4000), None) == ()


def test_a_column_of_mostly_zeros_is_split_among_the_rest():
    values = np.append(np.zeros(9000), np.linspace(1, 999, 1000))
    assert find_edges(values, values > 300, np.ones(10_000), None) == (300,)


def test_fits_on_samples_of_hmeq_agree(shared):
    spec = Spec.from_toml(Path(__file__).parents[2] / "docs/examples/hmeq.toml")
    table = read_table(shared / "data/hmeq.csv", spec)
    samples = (table.filter(np.random.default_rng(seed).random(len(table)) < 0.8) for seed in range(10))
    decisions = [baselines.logistic_without_manipulable(spec, own).decide(table) for own in samples]
    assert np.mean([np.mean(one == other) for one, other in combinations(decisions, 2)]) >= 0.963
