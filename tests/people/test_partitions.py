"""Streaming from files, and a real Dask cluster on this machine, give what memory gives."""

import os
import signal
import subprocess
import sys
import tracemalloc
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from upstep import (
    Policy,
    ReferralWarning,
    Spec,
    StrategicClassifier,
    audit_policy,
    cutoffs,
    monitor,
    progress,
    report,
    round_points,
)
from upstep.studies.loans import synthetic_applicants

ROWS, FILES = 72_000, 48  # more rows than training explores on


@pytest.fixture(scope="module")
def table():
    return synthetic_applicants(ROWS, seed=2)


@pytest.fixture(scope="module")
def parts(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for number, part in enumerate(table.iter_slices(ROWS // FILES)):
        part.write_parquet(folder / f"part.{number}.parquet")
    return folder


@pytest.fixture(scope="module")
def local_fit(table, loan_spec):
    return StrategicClassifier(loan_spec).fit(table)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_streaming_matches_memory(table, parts, loan_spec, local_fit, tmp_path):
    policy = local_fit.policy_
    assert StrategicClassifier(loan_spec).fit(parts).objective_ == pytest.approx(
        local_fit.objective_, abs=1e-4
    )
    assert policy.evaluate(parts).figures() == pytest.approx(policy.evaluate(table).figures())
    policy.write_flipsets(parts, tmp_path / "advice.parquet")
    assert pl.read_parquet(tmp_path / "advice.parquet").rows() == policy.flipsets(table).to_polars().rows()


def test_a_bad_row_in_a_later_file_is_named(table, loan_policy, tmp_path):
    table[:100].write_csv(tmp_path / "a.csv")
    table[:100].with_columns(table["Contract"][:100].clone().scatter(7, "Odd")).write_csv(tmp_path / "b.csv")
    with pytest.warns(ReferralWarning, match=r"b\.csv: row 107, column 'Contract'"):
        loan_policy.write_decisions(f"{tmp_path}/*.csv", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").filter(decision="refer")["row"].to_list() == [107]


def test_the_cluster_matches_local_work(client, table, parts, loan_spec, local_fit):
    policy, frame = local_fit.policy_, pytest.importorskip("dask.dataframe").read_parquet(parts)
    for data in (parts, frame):
        assert policy.decisions(data, client=client).equals(policy.decisions(table))
        assert policy.flipsets(data, client=client).to_polars().equals(policy.flipsets(table).to_polars())
    assert policy.evaluate(frame, frame.Repaid, client=client).figures() == pytest.approx(
        policy.evaluate(table).figures()
    )
    remote = StrategicClassifier(loan_spec).fit(frame, client=client)
    assert remote.evaluate(table).objective == pytest.approx(local_fit.evaluate(table).objective, abs=1e-4)
    assert remote.policy_.provenance == policy.provenance
    assert policy.trained_on(parts, client=client)
    there, here = audit_policy(policy, parts, client=client), audit_policy(policy, table)
    watched = (
        monitor(policy, own, period="Contract", client=at) for own, at in ((parts, client), (table, None))
    )
    assert_frame_equal(*(own.performance for own in watched))
    assert round_points(policy, parts, client=client).changed == round_points(policy, table).changed
    assert there.bins.bins.equals(here.bins.bins)
    assert there.measures.ranking["auc"].to_list() == pytest.approx(here.measures.ranking["auc"].to_list())


def test_cutoffs_and_the_report_are_the_same_on_the_cluster(client, table, parts, loan_policy):
    there, here = (
        cutoffs(loan_policy, X, scores=[1], client=own) for X, own in ((parts, client), (table, None))
    )
    assert there.table.to_numpy() == pytest.approx(here.table.to_numpy())
    moved = loan_policy.with_cutoff(parts, approval_rate_as_is=0.45, client=client)
    assert moved.decide(table).mean() == pytest.approx(0.45, abs=0.005)
    assert "The baseline is logistic" in report(moved, parts / "part.0.parquet", client=client)


def test_the_command_line_takes_a_scheduler(client, upstep, folder, parts, table, local_fit):
    upstep(f"fit {parts} --spec spec.toml --out model.json --scheduler {client.scheduler.address}")
    upstep(f"decide model.json {parts} --out there.csv --scheduler {client.scheduler.address}")
    upstep(f"decide model.json {parts} --out here.csv")
    assert (folder / "there.csv").read_bytes() == (folder / "here.csv").read_bytes()
    objective = Policy.load("model.json").evaluate(table, class_weight="balanced").objective
    assert objective == pytest.approx(local_fit.evaluate(table).objective, abs=1e-4)


def test_a_worker_killed_midway_loses_and_repeats_no_row(client, table, parts, loan_policy):
    workers, killed = list(client.run(os.getpid).values()), []

    @contextmanager
    def kill_one(name, total):
        def advance(amount):
            if name == "Advising" and not killed:
                os.kill(workers[0], signal.SIGKILL)
                killed.append(workers[0])

        yield advance

    with progress.listen(kill_one):
        advice = loan_policy.flipsets(parts, client=client)
    assert killed
    assert advice.to_polars().equals(loan_policy.flipsets(table).to_polars())


def test_without_dask_the_extra_is_named(folder):
    script = "import sys, upstep.cli; sys.modules['dask'] = None; upstep.cli.main(sys.argv[1:])"
    command = [sys.executable, "-c", script, "decide", "model.json", "loans.csv"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    assert (
        b"upstep[dask]"
        in subprocess.run([*command, "--scheduler", "127.0.0.1:1"], capture_output=True).stderr
    )


def test_more_alternatives_take_no_more_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("upstep.files.part.PART_CELLS", 200_000)
    names = [f"f{j}" for j in range(20)]
    spec = Spec(features={name: {"role": "improvable", "unit_change": 1} for name in names})
    policy = Policy.from_linear(np.arange(1, 21), -1000, spec)
    pl.DataFrame(np.random.default_rng(0).random((10_000, 20)), names).write_parquet(tmp_path / "in.parquet")
    policy.flipsets(np.zeros((1, 20)))  # loads the compiled search
    peaks = []
    for alternatives in (1, 5):
        tracemalloc.start()
        policy.write_flipsets(
            tmp_path / "in.parquet", tmp_path / "out.csv", alternatives=alternatives, n_jobs=1
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]
