"""Commands that choose a model's cutoff."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from upstep.cli.options import (
    Balanced,
    Data,
    Json,
    Model,
    Reading,
    Scheduler,
    check_output,
    cluster,
    load,
    source,
)
from upstep.cli.terminal import say, say_json, show

BasePoints = Annotated[float, Parameter(help="The points at the base odds, as for export.")]
BaseOdds = Annotated[float, Parameter(help="The odds of a favorable label, to 1, at the base points.")]
DoubleOdds = Annotated[float, Parameter(help="The points that double the odds.")]
Several = Annotated[tuple[float, ...], Parameter(consume_multiple=True)]


def cutoffs(
    model: Model,
    data: Data,
    /,
    *,
    loss_ratio: float | None = None,
    points: Several = (),
    scores: Several = (),
    out: Path | None = None,
    plot: Path | None = None,
    json: Json = False,
    balanced: Balanced = False,
    base_points: BasePoints = 600,
    base_odds: BaseOdds = 50,
    double_odds: DoubleOdds = 20,
    scheduler: Scheduler = None,
    reading: Reading = None,
) -> None:
    """Show each cutoff's approval rate, bad rate and profit, as people stand and after they respond.

    Parameters
    ----------
    loss_ratio
        What a bad loan loses, where a good one earns 1. By default, approving everyone breaks even.
    points
        The cutoffs to judge, as totals of the points table. By default they span the applicants.
    scores
        The same, as the model's scores. The present cutoff is 0.
    out
        Where to write the table: .csv, .tsv, .parquet or .xlsx.
    plot
        Where to draw it: .png, .svg or .pdf.
    """
    from upstep import cutoffs
    from upstep.files.write import write_table
    from upstep.models.points import USUAL_SCALE

    policy, scale = load(model), (base_points, base_odds, double_odds)
    check_output(out, model, data)
    if plot:
        from upstep.audit import figures, plots  # matplotlib is slow to import

        check_output(plot, model, data)
        figures.image_format(plot)
    with cluster(scheduler) as client:
        result = cutoffs(
            policy,
            source(data, reading),
            loss_ratio=loss_ratio,
            scores=scores,
            points=points,
            scale=scale,
            class_weight="balanced" if balanced else None,
            client=client,
        )
    if out:
        write_table(out, [result.table.fill_nan(None)])
    if plot:
        figures.save_image(plot, lambda ax: plots.plot_cutoffs(result, ax), tall=True)
    if json:
        say_json(result.to_dict())
        return
    show(result.grids())
    for path in filter(None, (out, plot)):
        say(f"Wrote {path}.")
    flags = f" --base-points {base_points:g} --base-odds {base_odds:g} --double-odds {double_odds:g}"
    say("To take one of these cutoffs:")
    say(f"  upstep recut {model} {data} --points POINTS --out new.json{flags * (scale != USUAL_SCALE)}")


def recut(
    model: Model,
    data: Data | None = None,
    /,
    *,
    out: Path,
    score: float | None = None,
    points: float | None = None,
    approval_rate_as_is: float | None = None,
    base_points: BasePoints = 600,
    base_odds: BaseOdds = 50,
    double_odds: DoubleOdds = 20,
    scheduler: Scheduler = None,
    reading: Reading = None,
) -> None:
    """Move a model's cutoff, and keep its weights. The table becomes the reference for reasons and monitor.

    Parameters
    ----------
    out
        Where to write the new model.
    score
        The lowest of the model's scores to approve. The present cutoff is 0.
    points
        The cutoff as a total of the points table.
    approval_rate_as_is
        Approve this share of the table, as people stand. More get in once they respond.
    """
    old, scale = load(model), (base_points, base_odds, double_odds)
    check_output(out, model, data)
    with cluster(scheduler) as client:
        new = old.with_cutoff(
            None if data is None else source(data, reading),
            score=score,
            points=points,
            approval_rate_as_is=approval_rate_as_is,
            scale=scale,
            client=client,
        )
    new.save(out)
    before, after = (policy.points_scale(*scale).cutoff for policy in (old, new))
    moved = new.cutoff_moved - old.cutoff_moved
    say(f"The cutoff moves from {before:.6g} to {after:.6g} points. What scored {moved:.6g} now scores 0.")
    if new.reference:
        say(f"It approves {new.reference.approved / new.reference.rows:.1%} of {data} as people stand.")
        say("Reasons and `upstep monitor` now compare with those rows.")
    say(f"Wrote {out}.")
