"""Commands that apply a model to applicants."""

import os
from pathlib import Path
from typing import Literal

from upstep.cli.options import (
    Advice,
    Data,
    Model,
    Reading,
    Reasons,
    Scheduler,
    advice_options,
    check_output,
    cluster,
    load,
    source,
)
from upstep.cli.terminal import REFERRAL_STATUS, say, show

_SAVE_HINT = "Nothing was written: pass --out to get a line for everyone."


def decide(
    model: Model,
    data: Data,
    /,
    *,
    out: Path | None = None,
    reasons: Reasons = "cutoff",
    scheduler: Scheduler = None,
    reading: Reading = None,
) -> None:
    """Approve, deny or refer each row, with up to four principal reasons for each denial.

    Parameters
    ----------
    out
        Where to write a line for each row, in order: .csv, .tsv, .parquet or .xlsx.
    """
    policy = load(model)
    check_output(out, model, data)
    with cluster(scheduler) as client:
        counts = policy.write_decisions(
            source(data, reading), out or os.devnull, reasons=reasons, client=client
        )
    total = sum(counts.values())
    share, rest = (
        counts["approved"] / max(total, 1),
        f"denied {counts['denied']:,}, referred {counts['referred']:,}",
    )
    say(f"Approved {counts['approved']:,} of {total:,} ({share:.1%}); {rest}.")
    say(f"Wrote {out}." if out else _SAVE_HINT)


def flipsets(
    model: Model,
    data: Data,
    /,
    *,
    out: Path | None = None,
    alternatives: int = 1,
    scheduler: Scheduler = None,
    advice: Advice = None,
    reading: Reading = None,
) -> None:
    """Give each denied person the cheapest change that wins approval.

    Parameters
    ----------
    out
        Where to write a line for each change: .csv, .tsv, .parquet or .xlsx. Without it, a few are shown.
    alternatives
        How many plans to give, with different features, in order of cost.
    """
    from upstep.policy.flipsets import status_grid

    policy, options = load(model), advice_options(advice)
    options["alternatives"] = alternatives
    check_output(out, model, data)
    with cluster(scheduler) as client:
        if out is None:
            show(policy.flipsets(source(data, reading), client=client, **options).grids())
        else:
            show([status_grid(policy.write_flipsets(source(data, reading), out, client=client, **options))])
    say(f"Wrote {out}." if out else _SAVE_HINT)


def explain(
    model: Model,
    data: Data,
    /,
    *,
    row: int | None = None,
    id: str | None = None,
    alternatives: int = 3,
    reasons: Reasons = "cutoff",
    advice: Advice = None,
    reading: Reading = None,
) -> int:
    """Print one person's decision, reasons and options in plain language.

    Parameters
    ----------
    row
        The person's row, counted from 0 below the header.
    id
        The person's value in the spec's id column.
    alternatives
        How many plans to give, with different features, in order of cost.
    """
    options = advice_options(advice)
    explanation = load(model).explain(
        source(data, reading), row, id=id, reasons=reasons, alternatives=alternatives, **options
    )
    say(explanation)
    return REFERRAL_STATUS if explanation.has_bad_value else 0


def export(
    model: Model,
    /,
    *,
    out: Path,
    whole_points: str | None = None,
    table: str = "applicants",
    dialect: Literal["sqlite", "duckdb", "postgres", "postgresql"] = "sqlite",
    reasons: Reasons = "cutoff",
    base_points: float = 600,
    base_odds: float = 50,
    double_odds: float = 20,
    scheduler: Scheduler = None,
    reading: Reading = None,
) -> None:
    """Write the rule as a points table or as SQL, or round it to whole points.

    Parameters
    ----------
    out
        Where to write: .sql for a query, or .csv, .tsv, .parquet or .xlsx for points.
        With --whole-points, .json for the rounded model.
    whole_points
        Round to whole points, and count the decisions that this changes in this table of applicants.
    table
        The table that the query reads, such as applicants or risk.applicants.
    dialect
        The database that the query is for.
    base_points
        The points at the base odds.
    base_odds
        The odds of a favorable label, to 1, at the base points.
    double_odds
        The points that double the odds.
    """
    from upstep.files.write import write_table, write_text
    from upstep.models.points import USUAL_SCALE
    from upstep.policy.rounding import round_points

    policy, scale, kind = load(model), (base_points, base_odds, double_odds), out.suffix.lower()
    check_output(out, model, whole_points)
    if whole_points:
        with cluster(scheduler) as client:
            rounding = round_points(policy, source(whole_points, reading), scale=scale, client=client)
        policy, scale = rounding.policy, USUAL_SCALE
        say(rounding)
        if kind != ".json":
            say(
                f"{model} is not rounded. For decisions and advice by this card, use --out with a .json file."
            )
    if kind == ".json" and whole_points:
        policy.save(out)
    elif kind == ".sql":
        write_text(out, policy.to_sql(table, dialect=dialect, reasons=reasons))
    else:
        card = policy.points_table(*scale)
        if kind not in (".parquet", ".pq", ".xlsx"):  # in text, a whole number needs no decimals
            card = card.with_columns(card["points"].cast(str).str.strip_suffix(".0"))
        elif not (card["points"] % 1).sum():
            card = card.cast({"points": int})
        write_table(out, [card])
    say(f"Wrote {out}.")
