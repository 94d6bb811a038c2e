"""Commands that draft a spec, check it and train on it."""

import math
import re
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from upstep.cli.options import (
    ClassWeight,
    Data,
    Goals,
    Holdout,
    HoldoutFlags,
    Reading,
    Response,
    Scheduler,
    SpecPath,
    check_output,
    cluster,
    keep_edits,
    load,
    source,
)
from upstep.cli.terminal import say, show
from upstep.errors import UpstepError
from upstep.training.goal import Goal

if TYPE_CHECKING:
    from upstep.people.population import Census
    from upstep.training.fit import Fit

DEFAULT_MODEL = Path("model.json")


def init(
    data: Data,
    /,
    *,
    label: str,
    favorable: Annotated[list[str], Parameter(allow_leading_hyphen=True)],
    out: Path = Path("spec.toml"),
    force: bool = False,
    reading: Reading = None,
) -> None:
    """Draft a commented spec that runs as it stands.

    Parameters
    ----------
    label
        The column with the outcome. In a file with no header, columns are column_1, column_2 and so on.
    favorable
        The outcome that deserves approval, or a comparison such as ">= 10". Repeat it for several.
    out
        Where to write the spec.
    force
        Replace a spec that is already there.
    """
    from upstep.files.write import write_text
    from upstep.people.draft import UNREADABLE_NOTE, draft_spec

    check_output(out, data)
    values = [
        int(text) if text.removeprefix("-").isdecimal() and str(int(text)) == text else text
        for text in favorable
    ]
    text = draft_spec(source(data, reading), label, values[0] if len(values) == 1 else tuple(values))
    keep_edits(out, text, force)
    write_text(out, text)
    left_out = [
        line.removeprefix("#")
        for line in text.partition("# Left out")[2].splitlines()
        if line.startswith("#   ")
    ]
    if left_out:
        say("\n".join(["Left out:", *left_out]))
    for name, note in re.findall(rf"(?m)^\[features\.(.*)\]\n.*\n{UNREADABLE_NOTE} (.*)", text):
        say(f"In {name}, {note}")
    say(f"Wrote {out}. Set the features' roles there, then run:")
    say(f"  upstep fit {data} --spec {out} --out model.json")


def check(
    data: Data,
    /,
    *,
    spec: Path | None = None,
    model: Path | None = None,
    scheduler: Scheduler = None,
    reading: Reading = None,
) -> None:
    """Read a spec back in plain sentences against the data, and find relations that advice breaks.

    Parameters
    ----------
    spec
        The spec to check.
    model
        A model, whose spec and advice are checked and, if the table has labels, its codes and blanks.
    """
    from upstep import Policy, Spec, check

    subjects: list[Spec | Policy] = [
        *([Spec.from_toml(spec)] if spec else []),
        *([load(model)] if model else []),
    ]
    if not subjects:
        raise UpstepError("say what to check, with --spec or --model.")
    with cluster(scheduler) as client:
        first, *others = (check(subject, source(data, reading), client=client) for subject in subjects)
    show(first.grids() + [grid for own in others for grid in own.findings() if grid not in first.findings()])


def fit(
    data: Data,
    /,
    *,
    spec: SpecPath,
    out: Path | None = None,
    recourse_weight: float = 0.25,
    response: Response = "feasible",
    class_weight: ClassWeight = "balanced",
    direction_penalty: float = math.inf,
    responsive_share: float | None = None,
    budget_range: tuple[float, float] | None = None,
    scheduler: Scheduler = None,
    goal: Goals = None,
    verdict: Holdout = None,
    reading: Reading = None,
) -> None:
    """Train a rule, check it against the data, and judge it on held-out rows beside the best baseline.

    Parameters
    ----------
    out
        Where to write the model. By default model.json, if that is free.
    recourse_weight
        The paper's λ, from 0 to below 1: the worth of one more person who can improve their way in.
    direction_penalty
        The paper's η, for ideal people. Infinity forbids advice in a forbidden direction.
    responsive_share
        The share of people who respond at all. By default the spec's, or else 0.6 (1 for ideal people).
    budget_range
        A lowest and a highest value for the spec's budget. The worst objective over them is maximised.
    """
    from upstep.audit.checks import check_population
    from upstep.audit.outline import outline
    from upstep.audit.verdict import judge_fit
    from upstep.people.holdout import splitter
    from upstep.people.partitions import open_labelled
    from upstep.people.population import load_population
    from upstep.spec import Spec
    from upstep.training.fit import fit
    from upstep.training.settings import Settings

    weights = None if class_weight == "none" else class_weight
    settings = Settings(
        recourse_weight, response, weights, direction_penalty, goal or Goal(), responsive_share, budget_range
    )
    settings.check()
    stated = Spec.from_toml(spec)
    if out is None and DEFAULT_MODEL.exists():
        raise UpstepError(f"{DEFAULT_MODEL} exists. To replace it, say so with --out {DEFAULT_MODEL}.")
    out = out or DEFAULT_MODEL
    check_output(out, data, spec)
    held, asked = verdict or HoldoutFlags(), verdict != HoldoutFlags(holdout=0)
    with cluster(scheduler) as client:
        table = open_labelled(source(data, reading), None, None, stated, client, also=held.date_column)
        split = splitter(table, *astuple(held)) if asked else None
        population = load_population(table, stated, labelled=True)
        result = fit(population, settings)
        (policy := result.policy).save(out)
        show([outline(policy, population)])
        show(check_population(population, policy, population).warnings(f"upstep check {data} --model {out}"))
        say(_account(result, population.census, out))
        if split:
            try:
                show(judge_fit(policy, population, settings, split).grids())
            except UpstepError as error:
                say(f"No verdict: {error}")


def _account(result: "Fit", census: "Census", out: Path) -> str:
    reference, referred = result.policy.reference, census.referrals.count
    as_is = f"{reference.approved / reference.rows:.1%} as they stand and " if reference else ""
    return (
        f"Of the {census.rows.sum():,.0f} training rows, it approves {as_is}{result.approval_rate:.1%} after "
        f"responses.{f' {referred:,} more rows are referred.' * bool(referred)}\n"
        f"Wrote {out}. `upstep export` gives its points, and `upstep cutoffs` the price of another cutoff.\n"
    )
