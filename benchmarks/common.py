"""Timing, and the tables that the benchmarks share."""

import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import polars as pl

from upstep import Spec, read_table
from upstep.studies.loans import loan_spec_text, synthetic_applicants

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
PUBLIC = {
    "credit": ("credit.csv", SHARED / "specs/credit.toml"),
    "credit_rules": ("credit.csv", SHARED / "specs/credit_rules.toml"),
    "german": ("german.csv", SHARED / "specs/german.toml"),
    "spambase": ("spambase.csv", SHARED / "specs/spambase.toml"),
    "heloc": ("heloc.csv", SHARED / "specs/heloc.toml"),
    "hmeq": ("hmeq.csv", ROOT / "docs/examples/hmeq.toml"),
    "adult": ("adult.data", ROOT / "docs/examples/adult.toml"),
    "credit_scoring": ("CreditScoring.csv", ROOT / "benchmarks/specs/credit_scoring.toml"),
    "credit_raw": ("credit_raw.csv", ROOT / "benchmarks/specs/credit_raw.toml"),
    "student": ("student-por.csv", ROOT / "benchmarks/specs/student.toml"),
}

# A child inherits its parent's peak memory, so a small process in between does the measuring.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(bool(status))
"""


def table(name, rows=10_000):
    """Return a spec and its table: a public one, or so many synthetic loan applicants."""
    if name == "loans":
        return Spec.model_validate(tomllib.loads(loan_spec_text())), synthetic_applicants(rows, seed=7)
    data, spec = PUBLIC[name]
    spec = Spec.from_toml(spec)
    return spec, read_table(SHARED / "data" / data, spec)


def folds(frame):
    """Yield the protocol's training and test rows: row i is in test fold i % 5."""
    fold = np.arange(len(frame)) % 5
    for held_out in range(5):
        yield frame.filter(fold != held_out), frame.filter(fold == held_out)


def best_time(work, repeats=5, enough=4.0):
    """Return the fastest of some runs, stopping early once they have taken `enough` seconds."""
    times = []
    while len(times) < repeats and sum(times) < enough:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run(*command):
    """Run a command, and return its seconds and its peak resident bytes."""
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return tuple(map(float, done.stdout.split()))


def cli(*arguments):
    return run(sys.executable, "-m", "upstep", *arguments)


def seconds(value):
    scale, unit = (1e6, "µs") if value < 1e-3 else (1e3, "ms") if value < 1 else (1, "s")
    return f"{float(f'{value * scale:.3g}'):,g} {unit}"


def times(ratio):
    return f"{float(f'{ratio:.3g}'):,.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f}×"


def with_error(values, sign=""):
    """Show the mean over folds, and its standard error."""
    return f"{np.mean(values):{sign}.4f} ±{np.std(values, ddof=1) / np.sqrt(len(values)):.4f}"


def verdict(met):
    return "met" if met else "**missed**"


def gaussian(rows, columns=50):
    """Return a synthetic spec, array and labels, with correlated columns and the three roles in turn."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    X += 0.5 * random.normal(size=(rows, 1))
    y = (X @ random.normal(0, 0.3, columns) + random.logistic(size=rows) > 0).astype(int)
    roles = ("improvable", "manipulable", "unactionable")
    return Spec(features={f"f{j}": {"role": roles[j % 3], "min": -3, "max": 3} for j in range(columns)}), X, y


def credit_like(rows, chunk=500_000):
    """Yield synthetic rows: Credit's, resampled, with the row number spread over the last digits of the
    four amounts so that no two are equal."""
    _, credit = table("credit")
    credit = credit.with_columns(pl.all().cast(pl.Float64).cast(pl.Int64))
    amounts = [name for name in credit.columns if "Amount" in name]
    for start in range(0, rows, chunk):
        numbers = np.arange(start, min(start + chunk, rows)) * 48_271 % 10**8
        part = credit.sample(len(numbers), with_replacement=True, seed=start)
        yield part.with_columns(
            pl.col(name) // 100 * 100 + numbers // 100**place % 100 for place, name in enumerate(amounts)
        )
