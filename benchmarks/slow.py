"""The search on synthetic problems that are hard for it, beside SCIP, and the first run's compiling."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from advice import scip_times
from common import best_time, cli, seconds, times, verdict
from hard import flags, ruled, whole_numbers
from pyscipopt import Model, quicksum

from upstep.display import Grid


def each_alone(policy, people, **options):
    """Return each person's seconds and status. A quick time is the best of three, which keeps noise out."""
    policy.flipsets(people[:1], time_limit=0)
    spent, statuses = [], {}

    def advise(row):
        statuses[row] = policy.flipsets(people[row : row + 1], n_jobs=1, **options).status[0]

    for row in range(len(people)):
        spent.append(best_time(partial(advise, row), 3, 0.2))
    return np.array(spent), list(statuses.values())


def as_linear_program(policy, person):
    """Solve flags as a modeller would, with a linear cost and linear rules. Return the cost and seconds."""
    start, model = time.perf_counter(), Model()
    model.hideOutput()
    new = {name: model.addVar(vtype="B") for name in policy.spec.features}
    for rule in policy.spec.parsed_rules():
        for test in rule.require[0]:
            left = quicksum(factor * new[name] for name, factor in test.new.items())
            # `when` is a flag that is set, and without it the left side may be one more.
            excuse = quicksum(1 - new[name] for condition in rule.when[0] for name in condition.new)
            model.addCons(left <= test.bound + excuse)
    model.addCons(
        quicksum(w * x for w, x in zip(policy.coef, new.values(), strict=True)) >= -policy.intercept
    )
    flips = zip(new.values(), person, policy.spec.features.values(), strict=True)
    model.setObjective(quicksum((1 - x if old else x) / f.unit_change**2 for x, old, f in flips))
    built = time.perf_counter()
    model.optimize()
    return model.getObjVal() ** 0.5, time.perf_counter() - start, time.perf_counter() - built


def joined_flags():
    rows = []
    for kind in ("one-hot", "thermometer", "if-then"):
        policy, people = flags(kind, rows=2000, seed=1)
        batch = best_time(partial(policy.flipsets, people, n_jobs=1)) / len(people)
        costs, whole, solving = np.transpose([as_linear_program(policy, own) for own in people[:60]])
        assert np.allclose(costs, policy.flipsets(people[:60]).cost)
        ratios = [
            cell for own in (solving, whole) for cell in (seconds(own.mean()), times(own.mean() / batch))
        ]
        rows.append([kind, seconds(batch), *ratios, verdict(whole.mean() / batch >= 200)])
    header = ["48 flags", "In a batch", "SCIP solves", "Ratio", "With building", "Ratio", "At least 200×"]
    return Grid("Flags joined by rules: the mean for each denied person", header, rows)


def alternatives():
    rows = []
    for name, weights in (("random", None), ("1 to 5", np.arange(30) % 5 + 1.0), ("all equal", np.ones(30))):
        policy, people = whole_numbers(30, rows=2000, seed=1, spread=0.5 * (weights is None), weights=weights)
        spent, statuses = each_alone(policy, people, alternatives=3)
        ratio = spent.max() / np.median(spent)
        cells = [seconds(np.median(spent)), seconds(spent.max()), times(ratio), verdict(ratio <= 100)]
        rows.append([name, f"{len(people):,}", *cells, f"{statuses.count('undecided')}"])
    header = ["Weights", "People", "Median", "Slowest", "Ratio", "At most 100×", "Undecided"]
    return Grid("Three plans on 30 whole numbers from 0 to 100, each person alone", header, rows)


def large_specs():
    cases = {"2,000 features, 0 to 100": whole_numbers(2000, rows=80, seed=1)}
    for count, features, people in ((40, 41, 100), (40, 20, 100), (500, 501, 20), (500, 100, 6)):
        for kind, high, step in (("orders", 10, 1), ("sums", 100, 1), ("if-then", 100, 1), ("orders", 10, 0)):
            shape = "in a chain" if features > count else f"on {features} features"
            name = f"{count} {kind} {shape}, " + (f"0 to {high}" if step else "continuous")
            cases[name] = ruled(kind, count, features, high, step, rows=people, seed=1)
    rows = []
    for name, (policy, people) in cases.items():
        spent, statuses = each_alone(policy, people)
        solving = scip_times(policy, people[:3], "improvable")[2]
        cells = map(seconds, (np.median(spent), spent.mean(), spent.max(), np.median(solving)))
        rows.append([name, f"{len(people)}", *cells, f"{statuses.count('undecided')}"])
    header = ["Spec", "People", "Median", "Mean", "Slowest", "SCIP solves", "Undecided"]
    return Grid("Large specs, each person alone", header, rows)


def first_run():
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        first, second = (cli("demo", "--out", Path(folder, "demo"))[0] for _ in range(2))
    cells = map(seconds, (first, second, first - second))
    return Grid("Compiling", ["Command", "First run", "Second", "Difference"], [["`upstep demo`", *cells]])


def measure():
    yield joined_flags()
    yield alternatives()
    yield large_specs()
    yield first_run()
