import pytest

from upstep import (
    Goal,
    GoalError,
    frontier,
)
from upstep.training.frontier import Frontier


@pytest.fixture(scope="module")
def traced(loan_spec, loans):
    return frontier(loan_spec, loans, folds=3)


def test_the_frontier_trades_accuracy_for_recourse(traced, tmp_path):
    first, last = traced.points[0], traced.points[-1]
    assert (len(traced.points), first.recourse_weight, last.recourse_weight) == (20, 0, 0.95)
    assert first.accuracy > last.accuracy + 0.1
    assert last.recourse_fraction > first.recourse_fraction + 0.4
    assert 0 < first.accuracy_error < 0.03
    assert first.accuracy > traced.baselines[0].accuracy + 0.05
    assert first.approved_as_is + first.by_improving + first.only_by_gaming + first.denied == pytest.approx(1)
    traced.save(tmp_path / "frontier.json")
    assert Frontier.load(tmp_path / "frontier.json").to_polars().equals(traced.to_polars())


def test_picking_from_the_frontier(traced):
    floor = max(point.accuracy for point in traced.points) - 0.03
    allowed = [point.recourse_fraction for point in traced.points if point.accuracy >= floor]
    assert traced.pick(Goal(max_accuracy_loss=0.03)).recourse_fraction == max(allowed)
    assert traced.pick(Goal(approval_rate=0.8)).approval_rate == pytest.approx(0.8, abs=0.05)
    assert traced.pick(Goal(loss_ratio=0.2)).approval_rate > traced.pick(Goal(loss_ratio=2)).approval_rate
    with pytest.raises(GoalError, match=r"nearest, the bad rate is 0\.1"):
        traced.pick(Goal(bad_rate=0.01))
