"""Commands that choose a model's cutoff."""

from pathlib import Path

from upstep.cli.options import Data, Model, Reading, Scheduler, check_output, cluster, load, source
from upstep.cli.terminal import say


def recut(
    model: Model,
    data: Data | None = None,
    /,
    *,
    out: Path,
    score: float | None = None,
    points: float | None = None,
    approval_rate_as_is: float | None = None,
    base_points: float = 600,
    base_odds: float = 50,
    double_odds: float = 20,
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
    base_points
        The points at the base odds.
    base_odds
        The odds of a favorable label, to 1, at the base points.
    double_odds
        The points that double the odds.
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
