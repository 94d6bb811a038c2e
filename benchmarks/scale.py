"""Growth with rows, fifty million rows in bounded memory, and the cluster's costs."""

import tempfile
from contextlib import chdir
from itertools import pairwise

import polars as pl
import pyarrow.parquet as pq
from common import PUBLIC, best_time, cli, credit_like, seconds, table, times, verdict

from upstep import StrategicClassifier, baselines
from upstep.display import Grid
from upstep.files.columns import Columns
from upstep.people.partitions import open_table

SIZES = (100_000, 1_000_000, 10_000_000)
LARGEST, IN_MEMORY, ON_CLUSTER = 50_000_000, 5_000_000, 4_000_000
SPEC = PUBLIC["credit"][1]
COMMANDS = {
    "init": ["init", "{}", "--label", "NoDefaultNextMonth", "--favorable", "1", "--force"],
    "check": ["check", "{}", "--model", "m.json"],
    "fit": ["fit", "{}", "--spec", SPEC, "--out", "o.json", "--holdout", "0"],
    "frontier": ["frontier", "{}", "--spec", SPEC, "--folds", "2"],
    "decide": ["decide", "m.json", "{}", "--out", "o.parquet"],
    "flipsets": ["flipsets", "m.json", "{}", "--out", "o.parquet"],
    "explain": ["explain", "m.json", "{}", "--row", "1"],
    "evaluate": ["evaluate", "m.json", "{}"],
    "audit": ["audit", "m.json", "{}"],
    "compare": ["compare", "m.json", "m.json", "{}"],
    "report": ["report", "m.json", "{}", "--out", "o.html"],
    "monitor": ["monitor", "m.json", "{}"],
}


def write(rows):
    path, schema = f"{rows}.parquet", next(credit_like(1)).to_arrow().schema
    with pq.ParquetWriter(path, schema) as writer:
        for part in credit_like(rows):
            writer.write_table(part.to_arrow())
    return path


def command(name, path):
    return cli(*(path if word == "{}" else word for word in COMMANDS[name]))


def growth():
    paths, rows = [write(size) for size in SIZES], []
    for name in COMMANDS:
        spent, peaks = zip(*(command(name, path) for path in paths), strict=True)
        steepest = max(later / earlier for earlier, later in pairwise(spent))
        rows.append(
            [
                name,
                *map(seconds, spent),
                times(steepest),
                verdict(steepest <= 12),
                f"{peaks[-1] / 1e6:.0f} MB",
            ]
        )
    return Grid(
        "Commands on Credit-like Parquet",
        ["Command", *(f"{size:,}" for size in SIZES), "Steepest step", "At most 12×", "Peak memory"],
        rows,
    )


def largest(policy):
    frame = pl.concat(credit_like(IN_MEMORY))
    rate = IN_MEMORY / best_time(lambda: policy.flipsets(frame).to_polars(), 3)
    path = write(LARGEST)
    pl.scan_parquet(path).head(SIZES[-1]).sink_csv("large.csv")
    spec, spambase = table("spambase")
    baselines.logistic_regression(spec, spambase).save("wide.json")
    pl.concat([spambase] * 200).write_parquet("wide.parquet")
    many_lines = ("wide.json", "wide.parquet", "--out", "o.parquet", "--using", "all", "--alternatives", 3)
    runs = [(f"{name}, Parquet", LARGEST, command(name, path)) for name in ("flipsets", "decide", "evaluate")]
    runs += [
        ("flipsets, CSV", SIZES[-1], command("flipsets", "large.csv")),
        ("flipsets, 3 plans each, spambase repeated", 200 * len(spambase), cli("flipsets", *many_lines)),
    ]
    rows = []
    for name, size, (spent, peak) in runs:
        share = size / spent / rate
        against = ["", ""] if rows else [f"{share:.0%} of {rate:,.0f} a second", verdict(share >= 0.5)]
        rows.append(
            [name, f"{size:,}", seconds(spent), *against, f"{peak / 1e6:.0f} MB", verdict(peak < 1e9)]
        )
    header = [
        "Command",
        "Rows",
        "Time",
        "Of the rate in memory",
        "At least half",
        "Peak memory",
        "Under 1 GB",
    ]
    return Grid("Larger than memory", header, rows)


def cluster(spec, policy):
    from distributed import Client, LocalCluster, get_task_stream

    paths, rows = [write(ON_CLUSTER // 4), write(ON_CLUSTER)], []
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as workers, Client(workers, set_as_default=False) as client:
        calls = {
            "decide": lambda path, client: policy.write_decisions(path, "o.parquet", client=client),
            "flipsets": lambda path, client: policy.write_flipsets(path, "o.parquet", client=client),
            "evaluate": lambda path, client: policy.evaluate(path, client=client),
            "fit": lambda path, client: StrategicClassifier(spec).fit(path, client=client),
        }
        parts = open_table(paths[1], Columns.of(spec), client=client)
        size = ON_CLUSTER // len(parts.parts)
        each_part = best_time(lambda: list(parts.map(id))) / len(parts.parts)
        for name, call in calls.items():
            with get_task_stream(client) as stream:
                call(paths[1], client)
            rounds = len(stream.data) // len(parts.parts)
            few, many = (
                best_time(lambda path=path, call=call: call(path, client), 2, enough=20) for path in paths
            )
            here = best_time(lambda call=call: call(paths[1], None), 1)
            per_row = 2 * (many - few) / (ON_CLUSTER * 3 / 4)  # of one core
            billion = 1e9 * (per_row / 100 + rounds * each_part / size)
            rows.append([name, seconds(here), seconds(many), seconds(per_row), str(rounds), seconds(billion)])
    note = f"An empty round costs {seconds(each_part)} for each part of about {size:,} rows."
    estimate = "A billion rows on 100 cores, extrapolated"
    header = ["Call", "Local", "Two workers", "Core time for one more row", "Rounds", estimate]
    return Grid(f"A cluster on this machine, {ON_CLUSTER:,} rows", header, rows, note)


def measure():
    spec, credit = table("credit")
    policy = StrategicClassifier(spec).fit(credit).policy_
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        policy.save("m.json")
        yield growth()
        yield largest(policy)
        yield cluster(spec, policy)
