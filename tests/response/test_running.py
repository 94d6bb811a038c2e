"""Long work stops on Ctrl-C, and compiled code follows its source."""

import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from plain import feature, rule_of

from upstep.response.moves import Request
from upstep.threads import in_order

PATIENCE = 5  # seconds, on a busy machine; left alone, each of these runs for minutes


def hard_problem():
    """Return a policy and a person: four sums of 40 flags must each hit half their total."""
    amounts = np.random.default_rng(0).integers(1, 100, (4, 40))
    sums = [" + ".join(f"{a} * f{j}" for j, a in enumerate(own)) + f" == {own.sum() // 2}" for own in amounts]
    flags = {
        name: feature(min=0, max=1, step=1, direction="up") for name in [*(f"f{j}" for j in range(40)), "go"]
    }
    return rule_of([0] * 40 + [1], -1, rules=[("go >= 1", " and ".join(sums))], **flags), np.zeros((1, 41))


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot send itself Ctrl-C")
@pytest.mark.parametrize("solver", ["search", "scip"])
@pytest.mark.parametrize("threads", ["main", "blocks", "parts"])
def test_ctrl_c_stops_the_work(solver, threads):
    policy, person = hard_problem()
    policy.game.response.max_operations = 0
    assert policy.flipsets(person, time_limit=0)[0].status == "undecided"
    policy.game.response.max_operations = 2 * 10**9 if solver == "search" else 0
    people = np.repeat(person, 600 if threads == "blocks" else 1, axis=0)

    def advise():
        return policy.flipsets(people, time_limit=100)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer, start = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)), time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            list(in_order([(advise, 1)] * 5)) if threads == "parts" else advise()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - start < PATIENCE
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("upstep")]
    policy.game.response.max_operations = 0
    assert policy.flipsets(person, frozen=["f0", "go"])[0].status == "locked_out"


@pytest.mark.parametrize("operations", [0, 1e18])
def test_the_time_limit_stops_the_search_and_scip_but_spares_easy_people(operations):
    policy, person = hard_problem()
    policy.game.response.max_operations = operations
    people = np.repeat(person, 3, axis=0)
    people[1, -1] = 1
    advice = policy.flipsets(people, alternatives=3, time_limit=0.05)
    assert advice.status.tolist() == ["undecided", "approved", "undecided"]


def test_parts_of_a_request_share_each_persons_time():
    request = Request(time_limit=10)
    request.of(slice(2, 6)).of(np.array([False, True, True, False])).of(slice(1, 2)).charge(0, 3)
    replace(request, budget=1).of(np.array([0, 4])).charge(1, 2)
    assert [request.time_left(person) for person in range(6)] == [10, 10, 10, 10, 5, 10]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_change_to_a_helper_in_another_file_is_compiled(tmp_path, elsewhere):
    source = tmp_path / "source"
    source.mkdir()
    (source / "outer.py").write_text(
        "from upstep.inner import inner\nfrom upstep.response.jit import kernel\n"
        "@kernel\ndef outer():\n    return inner()\n"
    )
    (source / "inner.py").write_text(
        "from upstep.constant import VALUE\nfrom upstep.response.jit import inlined\n"
        "@inlined\ndef inner():\n    return VALUE\n"
    )
    script = (
        f"import upstep; upstep.__path__.append({str(source)!r}); from upstep.outer import outer;"
        "print(outer(), len(outer.stats.cache_hits))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache") if elsewhere else ""}

    def answer(value):
        (source / "constant.py").write_text(f"VALUE = {value}\n")
        return subprocess.check_output(
            [sys.executable, "-B", "-c", script], env=environment, text=True
        ).split()

    assert [answer(1), answer(1), answer(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
    assert len(list(tmp_path.rglob("outer*.nbi"))) == 1
