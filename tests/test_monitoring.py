import numpy as np
import polars as pl
import pytest

from upstep import (
    StrategicClassifier,
    monitor,
)
from upstep.studies.loans import synthetic_applicants


def test_the_monitor_fires_on_responses_and_drift(usual_policy):
    fresh = synthetic_applicants(2000, seed=5)
    some_respond = pl.concat([usual_policy.respond(fresh[:500]), fresh[500:]])
    assert monitor(usual_policy, some_respond).bunching
    assert monitor(usual_policy, fresh.with_columns(pl.col("Income") * 1.15)).drifted == ["Income"]


@pytest.mark.parametrize("rows", [40, 1500])
def test_the_monitor_keeps_its_false_alarm_rate(loan_spec, rows):
    alarms = []
    for seed in range(30):
        policy = StrategicClassifier(loan_spec).fit(synthetic_applicants(1500, seed)).policy_
        alarms += [
            monitor(policy, synthetic_applicants(rows, 1000 * batch + seed), false_alarm_rate=0.1).alarm
            for batch in range(1, 8)
        ]
    assert np.mean(alarms) <= 0.1 + 2 * np.sqrt(0.09 / len(alarms))
