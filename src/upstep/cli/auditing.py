"""Commands that judge a model."""

from pathlib import Path
from typing import Any, Literal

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

ALARM_STATUS = 3


def evaluate(
    model: Model,
    data: Data,
    /,
    *,
    json: Json = False,
    balanced: Balanced = False,
    budget: float | None = None,
    response: Literal["feasible", "ideal"] | None = None,
    scheduler: Scheduler = None,
    reading: Reading = None,
) -> None:
    """Show accuracy after gaming, recourse, the outcome split and lock-out.

    Parameters
    ----------
    budget
        Judge with this budget in place of the spec's.
    response
        Judge with these people in place of those that the model was made for.
    """
    policy = load(model)
    with cluster(scheduler) as client:
        result = policy.with_response(response or policy.response).evaluate(
            source(data, reading), class_weight=_classes(balanced), budget=budget, client=client
        )
    say_json(result.to_dict()) if json else show(result.grids())


def audit(
    model: Model,
    data: Data,
    /,
    *,
    bins: bool = False,
    out: Path | None = None,
    json: Json = False,
    balanced: Balanced = False,
    scheduler: Scheduler = None,
    reading: Reading = None,
) -> None:
    """Show groups, costs, where gaming happens, sensitivity, calibration, and how the model was made.

    Parameters
    ----------
    bins
        Show only each bin's count, bad rate, weight of evidence and information value.
    out
        Where to write the table of bins: .csv, .tsv, .parquet or .xlsx.
    """
    import upstep
    from upstep.files.write import write_table

    policy, table = load(model), source(data, reading)
    result: Any
    check_output(out, model, data)
    with cluster(scheduler) as client:
        if bins:
            result = counted = upstep.bin_table(policy, table, client=client)
        else:
            result = upstep.audit_policy(policy, table, class_weight=_classes(balanced), client=client)
            counted = result.bins
    if out:
        write_table(out, [counted.to_polars()])
    say_json(result.to_dict()) if json else show(result.grids())


def compare(
    incumbent: Path,
    new: Path,
    data: Data,
    /,
    *,
    balanced: Balanced = False,
    scheduler: Scheduler = None,
    reading: Reading = None,
) -> None:
    """Set two models side by side, with who swaps in and out.

    Parameters
    ----------
    incumbent
        The model in use.
    new
        The model that would replace it.
    """
    from upstep import compare

    with cluster(scheduler) as client:
        result = compare(
            load(incumbent), load(new), source(data, reading), class_weight=_classes(balanced), client=client
        )
    show(result.grids())


def report(
    model: Model,
    data: Data,
    /,
    *,
    out: Path,
    loss_ratio: float | None = None,
    frontier: Path | None = None,
    incumbent: Path | None = None,
    individuals: int = 0,
    title: str = "Model report",
    balanced: Balanced = False,
    scheduler: Scheduler = None,
    reading: Reading = None,
) -> None:
    """Write the audit as one HTML file that opens offline.

    Parameters
    ----------
    out
        Where to write the page.
    loss_ratio
        What a bad loan loses, where a good one earns 1. By default, approving everyone breaks even.
    frontier
        A frontier to include, as `upstep frontier --out FILE.json` writes it.
    incumbent
        A model to compare with.
    individuals
        Include this many real people's advice and IDs. By default the page holds none.
    title
        The page's heading.
    """
    from upstep import report
    from upstep.training.frontier import Frontier

    policy, old = load(model), load(incumbent) if incumbent else None
    traced = Frontier.load(frontier) if frontier else None
    check_output(out, model, data, frontier, incumbent)
    with cluster(scheduler) as client:
        report(
            policy,
            source(data, reading),
            out=out,
            class_weight=_classes(balanced),
            loss_ratio=loss_ratio,
            frontier=traced,
            incumbent=old,
            individuals=individuals,
            title=title,
            client=client,
        )
    say(f"Wrote {out}.")


def monitor(
    model: Model,
    data: Data,
    /,
    *,
    period: str | None = None,
    every: Literal["day", "week", "month", "quarter", "year"] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    false_alarm_rate: float = 0.01,
    least_psi: float = 0.1,
    fail_on_alarm: bool = False,
    json: Json = False,
    scheduler: Scheduler = None,
    reading: Reading = None,
) -> int:
    """Test a new batch for drift, more referrals, bunching at the threshold and, given labels, more bads.

    Parameters
    ----------
    period
        A column of dates, or of the names of periods, by which to test the score and the bad rate.
    every
        How long a period of dates is. By default a month, or longer if that makes over 36 of them.
    date_order
        The order of day, month and year, where the dates leave it open.
    false_alarm_rate
        How often an unchanged population may raise any alarm.
    least_psi
        The population stability index from which significant drift is an alarm.
    fail_on_alarm
        Exit with status 3 if there is an alarm.
    """
    from upstep import monitor

    with cluster(scheduler) as client:
        result = monitor(
            load(model),
            source(data, reading),
            period=period,
            every=every,
            date_order=date_order,
            false_alarm_rate=false_alarm_rate,
            least_psi=least_psi,
            client=client,
        )
    say_json(result.to_dict()) if json else show(result.grids())
    return ALARM_STATUS if result.alarm and fail_on_alarm else 0


def _classes(balanced: bool) -> str | None:
    return "balanced" if balanced else None
