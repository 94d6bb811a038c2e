"""Every feature through the library and the command line, on small and large tables."""

import shlex
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
from common import best_time, cli, run, seconds, table, times, verdict

import upstep
from upstep.display import Grid

TABLES = (("credit_scoring", 0), ("hmeq", 0), ("adult", 0), ("loans", 1_000_000))


def tasks(spec, frame, policy):
    """Pair each library call with its command."""
    favorable = spec.favorable[0] if isinstance(spec.favorable, tuple) else spec.favorable
    return {
        "init": (
            lambda: upstep.draft_spec(frame, spec.label, favorable),
            f"init t.csv --label {spec.label} --favorable '{favorable}' --out o.toml --force",
        ),
        "check": (lambda: upstep.check(policy, frame), "check t.csv --model m.json"),
        "fit": (
            lambda: upstep.StrategicClassifier(spec).fit(frame),
            "fit t.csv --spec s.toml --out o.json --holdout 0",
        ),
        "frontier": (lambda: upstep.frontier(spec, frame), "frontier t.csv --spec s.toml"),
        "export": (policy.points_table, "export m.json --out points.csv"),
        "import": (
            lambda: upstep.Policy.from_table(policy.points_table(), policy.spec, frame),
            "import points.csv --spec r.toml --data t.csv --out o.json",
        ),
        "decide": (lambda: policy.decisions(frame), "decide m.json t.csv --out o.csv"),
        "respond": (lambda: policy.respond(frame), None),
        "flipsets": (lambda: policy.flipsets(frame).to_polars(), "flipsets m.json t.csv --out o.csv"),
        "3 plans of 2 changes": (
            lambda: policy.flipsets(frame, max_changes=2, alternatives=3).to_polars(),
            "flipsets m.json t.csv --out o.csv --max-changes 2 --alternatives 3",
        ),
        "explain": (lambda: policy.explain(frame, 1), "explain m.json t.csv --row 1"),
        "evaluate": (lambda: policy.evaluate(frame), "evaluate m.json t.csv"),
        "audit": (lambda: upstep.audit_policy(policy, frame), "audit m.json t.csv"),
        "compare": (lambda: upstep.compare(policy, policy, frame), "compare m.json m.json t.csv"),
        "report": (lambda: upstep.report(policy, frame), "report m.json t.csv --out o.html"),
        "monitor": (lambda: upstep.monitor(policy, frame), "monitor m.json t.csv"),
    }


def every_feature():
    header, cells = ["Feature"], {}
    for name, rows in TABLES:
        spec, frame = table(name, rows)
        policy = upstep.StrategicClassifier(spec).fit(frame).policy_
        header.append(f"{name}, {len(frame):,} rows")
        frame.write_csv("t.csv")
        Path("s.toml").write_text(spec.to_toml())
        Path("r.toml").write_text(policy.spec.to_toml())
        policy.save("m.json")
        for task, (call, command) in tasks(spec, frame, policy).items():
            in_shell = seconds(cli(*shlex.split(command))[0]) if command else "–"
            cells.setdefault(task, []).append(f"{seconds(best_time(call, 2, enough=1))} / {in_shell}")
    return Grid("Library / command line", header, [[task, *own] for task, own in cells.items()])


def start_up_and_reading():
    def fastest(work, *arguments):
        return min(work(*arguments)[0] for _ in range(5))

    pl.read_csv("t.csv", n_rows=100).write_csv("small.csv")
    helping = fastest(cli, "--help")
    deciding = fastest(cli, "decide", "m.json", "small.csv", "--out", "o.csv")
    importing = fastest(run, sys.executable, "-c", "import sklearn.linear_model")
    rows = [
        ["`upstep --help`", seconds(helping), "", "", "", "400 ms", verdict(helping < 0.4)],
        [
            "`upstep decide`, 100 rows",
            seconds(deciding),
            "importing `sklearn.linear_model`",
            seconds(importing),
            times(deciding / importing),
            "1.5×",
            verdict(deciding <= 1.5 * importing),
        ],
    ]
    random = np.random.default_rng(0)
    for kind, values in (
        ("whole numbers", random.integers(0, 1000, (10**6, 30))),
        ("decimals", random.normal(size=(10**6, 30)).round(4)),
    ):
        pl.DataFrame(values, [f"f{j}" for j in range(30)]).write_csv("wide.csv")
        own = best_time(lambda: upstep.read_table("wide.csv"))
        theirs = best_time(lambda: pl.read_csv("wide.csv"))
        rows.append(
            [
                f"Reading 1,000,000 × 30 {kind}",
                seconds(own),
                "`polars.read_csv`",
                seconds(theirs),
                times(own / theirs),
                "2×",
                verdict(own <= 2 * theirs),
            ]
        )
    return Grid("Starting and reading", ["Task", "upstep", "Peer", "Its time", "Ratio", "At most", ""], rows)


def measure():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield every_feature()
        yield start_up_and_reading()
