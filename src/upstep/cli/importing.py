"""The command that turns an existing rule into a model."""

from pathlib import Path

from upstep.cli.options import (
    Reading,
    Response,
    SpecPath,
    check_output,
    source,
)
from upstep.cli.terminal import say, show


def import_(
    table: str,
    /,
    *,
    spec: SpecPath,
    out: Path,
    data: str | None = None,
    cutoff: float | None = None,
    lower_is_better: bool = False,
    scores: str | None = None,
    response: Response = "feasible",
    reading: Reading = None,
) -> None:
    """Turn a table of coefficients or points into a model.

    Parameters
    ----------
    table
        A table with the columns feature, value (a bin or category, if any), and coefficient or points.
        What optbinning, scorecardpy and statsmodels save is read as it comes.
    out
        Where to write the model.
    data
        Applicants, from which the spec's gaps are filled. Reasons and monitoring need them.
    cutoff
        The lowest total that is approved. Coefficients default to 0.
    lower_is_better
        The table scores risk, so totals at or below the cutoff are approved.
    scores
        A column of --data that holds the original's totals. The import is refused if it gives others.
    """
    from upstep import Policy, Spec

    check_output(out, table, spec, data)
    reference = None if data is None else source(data, reading)
    policy = Policy.from_table(
        table,
        Spec.from_toml(spec),
        reference,
        cutoff=cutoff,
        lower_is_better=lower_is_better,
        scores=scores,
        response=response,
    )
    policy.save(out)
    show(policy.grids())
    say(f"Wrote {out}." + ("" if data else " Without --data it gives no reasons, and cannot be monitored."))
