"""The command that traces the frontier, and picks a rule from it."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upstep.cli.options import (
    ClassWeight,
    Data,
    Goals,
    Reading,
    Response,
    Scheduler,
    SpecPath,
    check_output,
    cluster,
    source,
)
from upstep.cli.terminal import say, show
from upstep.errors import UpstepError
from upstep.training.goal import Goal

if TYPE_CHECKING:
    from upstep.spec import Spec
    from upstep.training.frontier import Frontier
    from upstep.training.settings import Settings


def frontier(
    data: Data,
    /,
    *,
    spec: SpecPath,
    out: Path | None = None,
    plot: Path | None = None,
    model: Path | None = None,
    points: int = 20,
    folds: int = 5,
    response: Response = "feasible",
    class_weight: ClassWeight = "balanced",
    scheduler: Scheduler = None,
    goal: Goals = None,
    reading: Reading = None,
) -> None:
    """Trace accuracy against recourse on held-out folds, and pick a point by a goal.

    Parameters
    ----------
    out
        Where to write the points: .json for `upstep report --frontier`, or a table.
    plot
        Where to write the plot: .png, .svg or .pdf.
    model
        Train on all rows to meet the goal, as `upstep fit` does, and write the model here.
    points
        How many values of λ to try, from 0 to 0.95.
    folds
        How many held-out folds to average over.
    """
    from upstep import Spec, frontier
    from upstep.training.settings import Settings

    for path in (out, plot, model):
        check_output(path, data, spec)
    if model and not goal:
        raise UpstepError("--model needs a goal to train for, such as --max-accuracy-loss 0.01.")
    if plot:
        from upstep.audit import figures, plots

        figures.image_format(plot)
    stated, table = Spec.from_toml(spec), source(data, reading)
    weights = None if class_weight == "none" else class_weight
    with cluster(scheduler) as client:
        result = frontier(
            stated, table, points=points, folds=folds, response=response, class_weight=weights, client=client
        )
        show(result.grids())
        if out:
            result.save(out)
        if plot:
            figures.save_image(plot, partial(plots.plot_frontier, result))
        if goal and model:
            settings = Settings(response=response, class_weight=weights, goal=goal)
            _train(stated, table, client, _with_weight(settings, result), model)
        elif goal:
            point = result.pick(goal)
            figured = f"accuracy {point.accuracy:.1%}, recourse {point.recourse_fraction:.1%}"
            figured += f", approval rate {point.approval_rate:.1%}, bad rate {point.bad_rate:.1%}"
            say(f"Picked λ = {point.recourse_weight:g}: {figured}, on held-out rows.")
    if written := [str(path) for path in (out, plot, model) if path]:
        say(f"Wrote {', '.join(written)}.")


def _with_weight(settings: "Settings", traced: "Frontier") -> "Settings":
    """Let the frontier choose λ for a loss of accuracy. Other goals are met by weights and a threshold."""
    if (loss := settings.goal.max_accuracy_loss) is None:
        return settings
    weight = traced.pick(Goal(max_accuracy_loss=loss)).recourse_weight or 0.0
    say(f"Picked λ = {weight:g} to train from.")
    return replace(settings, recourse_weight=weight)


def _train(spec: "Spec", table: Any, client: Any, settings: "Settings", path: Path) -> None:
    """Save a rule that meets the goal, and show that rule's own figures."""
    from upstep.display import Grid, number, percent
    from upstep.people.partitions import open_labelled
    from upstep.people.population import load_population
    from upstep.policy.evaluation import conclude, play, setting_of
    from upstep.training.fit import fit

    population = load_population(open_labelled(table, None, None, spec, client), spec, labelled=True)
    policy = fit(population, settings).policy
    policy.save(path)
    tallies = list(population.people.map(partial(play, policy.game, None), "Evaluating"))
    setting = setting_of(policy.game, policy.recourse_weight)
    given, weighted = (
        conclude(tallies, policy.spec, own, **setting) for own in (None, settings.class_weight)
    )
    rows = [
        [f"Accuracy after gaming, {weighted.population}", percent(weighted.accuracy)],
        ["Recourse fraction", percent(given.recourse_fraction)],
        ["Approved as is", percent(given.approved_as_is)],
        ["Approval rate", percent(given.approval_rate)],
        ["Bad rate", percent(given.bad_rate)],
        ["Approved only by gaming", percent(given.only_by_gaming)],
        ["Locked out, of those denied", percent(given.locked_out)],
        ["Burden", number(given.burden, 3)],
        ["Recourse gap", percent(given.recourse_gap)],
    ]
    title = f"The saved model, with λ = {policy.recourse_weight:g}, on its {given.rows:,} training rows"
    show(
        [
            Grid(
                title,
                ["", ""],
                rows,
                "Rates are of the population as given, and after people respond unless they say otherwise.",
            )
        ]
    )
