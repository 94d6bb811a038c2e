"""`n_jobs` and `--jobs` set how many threads work, and change no result."""

import subprocess
import sys
import threading
import time

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import upstep
from upstep import StrategicClassifier, UpstepError, threads


class Crowd:
    """A job that notes which threads run it, and the most that do so at once."""

    def __init__(self):
        self.lock, self.threads, self.inside, self.most = threading.Lock(), set(), 0, 0

    def __call__(self, item=None):
        with self.lock:
            self.threads.add(threading.get_ident())
            self.inside += 1
            self.most = max(self.most, self.inside)
        time.sleep(0.002)
        with self.lock:
            self.inside -= 1
        return item


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize(
    ("n_jobs", "count"), [(None, 6), (-1, 6), (-2, 5), (-9, 1), (1, 1), (np.int64(8), 8)]
)
def test_so_many_threads_work_at_once(n_jobs, count, monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 6)
    together, crowd = threading.Barrier(count, timeout=10), Crowd()
    with threads.limit(n_jobs):
        threads.parallel_map(lambda item: (together.wait(), crowd()), range(3 * count))
    assert len(crowd.threads) == count


def test_nested_and_chained_pools_share_the_allowance():
    crowd = Crowd()
    with threads.limit(3):
        read = threads.in_order([(crowd, 1)] * 20, ahead=2)
        work = ((lambda: threads.parallel_map(crowd, range(3)), 1) for _ in read)
        assert list(threads.in_order(work)) == [[0, 1, 2]] * 20
    assert crowd.most <= 3


def test_the_name_of_the_calling_thread_means_nothing():
    together, results = threading.Barrier(2, timeout=10), []

    def work():
        with threads.limit(2):
            results.extend(threads.parallel_map(lambda item: together.wait(), range(2)))

    thread = threading.Thread(target=work, name="upstep-server")
    thread.start()
    thread.join()
    assert sorted(results) == [0, 1]


def test_blas_is_held_until_the_last_caller_leaves():
    with threadpool_limits(2, "blas"):
        threads.one_blas_thread.__enter__()  # as another thread's call, which ends first
        with threads.limit(None):
            threads.one_blas_thread.__exit__()
            assert blas_threads() == {1}
        assert blas_threads() == {2}


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2", True])
def test_a_bad_number_is_refused(n_jobs, loan_policy, loans):
    with pytest.raises(UpstepError, match=f"number of jobs .* not {n_jobs!r}"):
        loan_policy.decide(loans, n_jobs=n_jobs)


CALLS = {
    "score": lambda policy, X, **jobs: policy.score(X, **jobs).tobytes(),
    "decisions": lambda policy, X, **jobs: policy.decisions(X, **jobs).rows(),
    "flipsets": lambda policy, X, **jobs: policy.flipsets(X, alternatives=2, **jobs).to_polars().rows(),
    "respond": lambda policy, X, **jobs: policy.respond(pl.read_parquet(X), **jobs).rows(),
    "explain": lambda policy, X, **jobs: repr(policy.explain(X, 3, **jobs)),
    "evaluate": lambda policy, X, **jobs: policy.evaluate(X, **jobs).to_dict(),
    "audit": lambda policy, X, **jobs: upstep.audit_policy(policy, X, **jobs).to_dict(),
    "check": lambda policy, X, **jobs: repr(upstep.check(policy, X, **jobs)),
    "compare": lambda policy, X, **jobs: repr(upstep.compare(policy, policy, X, **jobs)),
    "monitor": lambda policy, X, **jobs: upstep.monitor(policy, X, **jobs).to_dict(),
    "frontier": lambda policy, X, **jobs: repr(upstep.frontier(policy.spec, X, points=2, folds=2, **jobs)),
    "baseline": lambda policy, X, **jobs: (
        upstep.baselines.logistic_regression(policy.spec, X, **jobs).weights
    ),
    "fit": lambda policy, X, **jobs: clone(StrategicClassifier(policy.spec, **jobs)).fit(X).coef_.tobytes(),
}


@pytest.mark.parametrize("name", CALLS)
def test_one_job_starts_no_pool_and_gives_the_same_result(name, folder, loans, loan_policy, monkeypatch):
    for number, part in enumerate(loans.iter_slices(2000)):
        part.write_parquet(f"part{number}.parquet")
    pools, start = [], threads.ThreadPoolExecutor
    monkeypatch.setattr(threads, "ThreadPoolExecutor", lambda *own: pools.append(own) or start(*own))
    alone = CALLS[name](loan_policy, "part*.parquet", n_jobs=1)
    assert not pools
    assert CALLS[name](loan_policy, "part*.parquet", n_jobs=3) == alone
    assert pools


def test_the_command_line_caps_the_pools_of_polars_and_arrow(folder, upstep):
    script = (
        "import upstep.cli; upstep.cli.main('decide model.json loans.csv --jobs 1'.split());"
        "import polars, pyarrow; print(polars.thread_pool_size(), pyarrow.cpu_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split()[-2:] == ["1", "1"]
    assert "number of jobs" in upstep("decide model.json loans.csv --jobs 0", status=1)
    assert "--jobs" in upstep("fit --help")
