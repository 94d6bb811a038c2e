from pathlib import Path

import pytest
from matplotlib.figure import Figure
from plain import PAPERS_PEOPLE

from upstep import (
    Goal,
    GoalError,
    Policy,
    frontier,
)
from upstep.audit.plots import plot_frontier
from upstep.training.frontier import Frontier


@pytest.fixture(scope="module")
def traced(loan_spec, loans):
    return frontier(loan_spec.replace(**PAPERS_PEOPLE), loans, folds=3)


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


def test_recutting_mends_logistic_regression(traced):
    accuracy = {point.rule: point.accuracy for point in traced.baselines}
    assert accuracy["logistic regression, re-cut"] > accuracy["logistic regression"] + 0.03
    assert "logistic, no manipulable, re-cut" in repr(traced)
    assert "best at λ = 0.25" in repr(traced)


def test_a_frontier_saved_without_recut_baselines_still_loads_and_plots():
    saved = Frontier.load(Path(__file__).parents[1] / "formats/frontier-without-recut.json")
    assert "re-cut" not in repr(saved)
    assert len(plot_frontier(saved, Figure().subplots()).get_legend().get_texts()) == 5


def test_picking_from_the_frontier(traced):
    floor = max(point.accuracy for point in traced.points) - 0.03
    allowed = [point.recourse_fraction for point in traced.points if point.accuracy >= floor]
    assert traced.pick(Goal(max_accuracy_loss=0.03)).recourse_fraction == max(allowed)
    assert traced.pick(Goal(approval_rate=0.8)).approval_rate == pytest.approx(0.8, abs=0.05)
    assert traced.pick(Goal(loss_ratio=0.2)).approval_rate > traced.pick(Goal(loss_ratio=2)).approval_rate
    with pytest.raises(GoalError, match=r"nearest, the bad rate is 0\.1"):
        traced.pick(Goal(bad_rate=0.01))


@pytest.mark.parametrize(
    "goal",
    [
        "--approval-rate 0.8",
        "--approval-rate 0.2",  # below every point
        "--loss-ratio 3",
        "--bad-rate 0.1 --max-gaming 0.01",
        "--max-locked-out 0.01 --max-burden 2 --max-recourse-gap 0.1",
    ],
)
def test_the_saved_model_is_the_one_that_fit_makes(upstep, folder, loans, goal):
    printed = upstep(f"frontier loans.csv --spec spec.toml --folds 2 --points 2 {goal} --model picked.json")
    upstep(f"fit loans.csv --spec spec.toml {goal} --out fitted.json")
    assert (folder / "picked.json").read_text() == (folder / "fitted.json").read_text()
    figures = Policy.load("picked.json").evaluate(loans)
    assert f"Approval rate {figures.approval_rate:.1%}" in " ".join(printed.split())
    assert "Picked" not in printed


def test_a_loss_of_accuracy_picks_the_weight_and_other_limits_still_hold(upstep, folder, loans):
    printed = upstep(
        "frontier loans.csv --spec spec.toml --folds 2 --max-accuracy-loss 0.05 --approval-rate 0.7 "
        "--model picked.json"
    )
    policy = Policy.load("picked.json")
    assert f"Picked λ = {policy.recourse_weight:g}" in printed
    assert policy.evaluate(loans).approval_rate == pytest.approx(0.7, abs=0.00501)
