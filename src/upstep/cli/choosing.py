"""The command that traces the frontier, and picks a rule from it."""

from functools import partial
from pathlib import Path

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
        Train the picked point on all rows, and write the model here.
    points
        How many values of λ to try, from 0 to 0.95.
    folds
        How many held-out folds to average over.
    """
    from upstep import Spec, StrategicClassifier, frontier

    for path in (out, plot, model):
        check_output(path, data, spec)
    if model and not goal:
        raise UpstepError("--model needs a goal to pick a point by, such as --max-accuracy-loss 0.01.")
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
        if goal:
            point = result.pick(goal)
            figured = f"accuracy {point.accuracy:.1%}, recourse {point.recourse_fraction:.1%}"
            say(f"Picked λ = {point.recourse_weight:g}: {figured}.")
            if model:
                picked = StrategicClassifier(stated, point.recourse_weight or 0, response, weights)
                picked.fit(table, client=client).policy_.save(model)
    if written := [str(path) for path in (out, plot, model) if path]:
        say(f"Wrote {', '.join(written)}.")
