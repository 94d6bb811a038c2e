"""Where a column's data ends: on synthetic columns, with and without outliers."""

import numpy as np
import pytest

from upstep.people.survey import measure_column, summarise_values

ROWS = 5000
HONEST = {
    "normal": lambda random: random.normal(50, 10, ROWS),
    "ratio": lambda random: random.beta(2, 4, ROWS),
    "amount": lambda random: np.rint(random.lognormal(8, 1.2, ROWS)),
    "mostly zero": lambda random: np.rint(random.lognormal(8, 1, ROWS)) * (random.random(ROWS) < 0.08),
    "half zero": lambda random: random.exponential(1, ROWS).round(2) * (random.random(ROWS) < 0.52),
    "count": lambda random: random.poisson(0.4, ROWS).astype(float),
    "flag": lambda random: (random.random(ROWS) < 0.003).astype(float),
    "mostly yes": lambda random: (random.random(ROWS) < 0.97).astype(float),
    "two crowds": lambda random: random.normal(np.where(random.random(ROWS) < 0.6, 1000, 50_000), 50),
}


@pytest.fixture(params=HONEST)
def column(request):
    return HONEST[request.param](np.random.default_rng(0))


def test_an_honest_column_keeps_its_range_and_nearly_all_its_people(column):
    summary = summarise_values(column)
    assert (summary.low, summary.high) == summary.farthest == (column.min(), column.max())
    assert summary.deviation == pytest.approx(column.std())
    assert np.count_nonzero(np.clip(column, *summary.cap) != column) <= 10


@pytest.mark.parametrize("stray", [1e9, -1e9, 1e90])
def test_one_stray_changes_nothing(column, stray):
    clean, dirty = summarise_values(column), summarise_values(np.append(column, stray))
    assert dirty.farthest == clean.farthest
    assert (dirty.deviation, *dirty.bounds) == pytest.approx((clean.deviation, *clean.bounds))
    assert dirty.cap == pytest.approx(clean.cap, abs=0.1 * clean.deviation)


def test_a_stray_that_the_sample_lacks_is_left_out_too(column):
    table = measure_column(np.append(column, 1e9), np.ones(ROWS + 1))
    assert summarise_values(column, None, table) == summarise_values(column)


@pytest.mark.parametrize("share", [0.002, 0.01, 0.2])
@pytest.mark.parametrize(("lowest", "top"), [(1000, 1.0), (1, 12.0)])
def test_a_ratio_ends_where_real_people_are(share, lowest, top):
    random = np.random.default_rng(0)
    wild = np.exp(random.uniform(np.log(lowest), np.log(9000), ROWS))
    summary = summarise_values(np.where(random.random(ROWS) < share, wild, random.beta(2, 4, ROWS)))
    assert 0.8 < summary.cap[1] < top
    assert summary.deviation < 0.3
    assert summary.farthest[1] > 300  # so many are not referred


def test_caps_are_steady_across_samples(column):
    random = np.random.default_rng(1)
    caps = np.array([summarise_values(column[random.random(ROWS) < 0.8]).cap for _ in range(10)])
    assert (np.ptp(caps, axis=0) <= 0.3 * np.ptp(caps)).all()


def test_units_do_not_matter_and_whole_weights_are_repeated_rows(column):
    column, people = np.append(column, 1e9), np.random.default_rng(1).integers(1, 4, ROWS + 1)
    plain, other = summarise_values(column), summarise_values(column * 0.37 - 11.1)
    assert other.tails == pytest.approx(np.array(plain.tails) * 0.37 - 11.1)
    weighted, repeated = summarise_values(column, 1.0 * people), summarise_values(column.repeat(people))
    assert weighted.tails == pytest.approx(repeated.tails)
    assert (weighted.high, weighted.farthest) == (repeated.high, repeated.farthest)


@pytest.mark.parametrize("rows", [15, 60, 200, 5000])
def test_a_cap_is_nobody_s_own_value(rows):
    for seed in range(20):
        values = np.random.default_rng(seed).lognormal(8, 1, rows).round(2)
        assert not np.isin(summarise_values(values).cap, values).any()
        assert not np.isin(summarise_values(values, np.full(rows, 500.0)).cap, values).any()


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (100, 0), (1, -1)])
def test_a_constant_up_to_rounding_is_constant(kind, scale, shift):
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], 500).astype(kind) * scale
    total = (shares[:, 0] + shares[:, 1] + shares[:, 2] + shift).astype(float)
    assert np.ptp(total) > 0
    assert summarise_values(total).deviation == 0


@pytest.mark.parametrize(("scale", "shift"), [(1e-15, 0), (1, 1e9), (1e-4, 1)])
def test_small_differences_are_not_rounding(scale, shift):
    values = np.random.default_rng(0).normal(size=500) * scale + shift
    assert summarise_values(values).deviation == pytest.approx(scale, rel=0.1, abs=0)
