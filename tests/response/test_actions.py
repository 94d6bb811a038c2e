"""The actions of a spec, against the slow judge's own list of what a person may do."""

import numpy as np
import pytest
from plain import feature, rule_of
from randomness import options, random_case

from upstep.response.actions import ActionSet


@pytest.mark.parametrize("using", ["all", "improvable", "manipulable"])
@pytest.mark.parametrize("seed", range(30))
def test_actions_allow_what_the_spec_does(seed, using):
    policy, values = random_case(seed, linked=False)
    actions = ActionSet(policy.spec)
    for row in values:
        found = [{(str(old), 0.0)} for old in row]
        for jump in actions.jumps(using):
            costs = zip(jump.targets, jump.costs(row[[jump.column]])[0], strict=True)
            found[jump.column] |= {(str(new), cost) for new, cost in costs if cost < np.inf}
        for shift in actions.shifts(using):
            old, step = row[shift.column], shift.limits.step
            down, up = shift.room(np.array([old]))[:, 0]
            ends = old + np.arange(-down, up + step / 2, step)
            found[shift.column] |= {(str(new), 0.0) for new in ends if new not in shift.feature.codes}
        for own, old, keys in zip(found, row, policy.spec.features.values(), strict=True):
            assert own == {(str(float(new)), fee) for new, fee in options(keys, old, using)}


def test_one_feature_can_be_both_improved_and_manipulated():
    policy = rule_of([1, 0, 1], -5, income=feature(withhold_cost=0.5), age=feature("unactionable"))
    actions = ActionSet(policy.spec)
    assert [(own.column, own.kind) for own in actions.actions] == [(0, "improve"), (0, "manipulate")]
    assert actions.changeable("improvable") == actions.changeable("manipulable") == [0]
