from pathlib import Path

import numpy as np
import polars as pl
import pytest

from upstep import Spec, StrategicClassifier, check
from upstep.audit.outline import outline
from upstep.people.partitions import open_labelled
from upstep.people.population import load_population


def fit_and_outline(spec, table):
    policy = StrategicClassifier(spec).fit(table).policy_
    population = load_population(open_labelled(table, None, None, spec), spec, labelled=True)
    return policy, outline(policy, population)


@pytest.mark.parametrize(
    ("keys", "marked"),
    [
        ({}, ["echo"]),
        ({"role": "manipulable", "unit_change": 0.001}, ["echo"]),
        ({"bins": [0]}, ["echo"]),
        ({"monotone": "up"}, []),
        ({"monotone": False}, []),
    ],
)
def test_a_weight_against_its_own_trend_is_marked(keys, marked):
    """Synthetic. Alone, a higher `echo` is better; beside `main`, it is worse."""
    random = np.random.default_rng(0)
    main, noise, idle = random.normal(size=(3, 3000))
    good = 3 * main - (main + noise) > random.logistic(size=3000)
    table = pl.DataFrame({"main": main, "echo": main + noise, "idle": idle, "good": good})
    fixed = {"role": "unactionable"}
    spec = Spec(label="good", favorable=True, features={"main": fixed, "echo": fixed | keys, "idle": fixed})
    _, grid = fit_and_outline(spec, table)
    assert [row[0] for row in grid.rows if "*" in row[3]] == marked
    assert ('set monotone = "up" on echo.' in grid.note) == bool(marked)


@pytest.mark.filterwarnings("ignore:.*referred")
def test_the_heloc_example_is_one_that_a_lender_could_sign(shared):
    table = pl.read_csv(shared / "data/heloc.csv")
    spec = Spec.from_toml(Path(__file__).parents[2] / "docs/examples/heloc.toml")
    policy, grid = fit_and_outline(spec, table)
    assert "*" not in grid.note
    assert check(spec, table).twins == ()
    plans = policy.flipsets(table.head(1000)).to_polars().filter(feature="NumSatisfactoryTrades")
    assert 0 < (plans["new"] - plans["old"]).max() <= 3
    assert (plans["new"] <= table["NumTotalTrades"].gather(plans["row"])).all()
