"""Commands that draft a spec, check it and train on it."""

import math
import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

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
    keep_edits,
    load,
    source,
)
from upstep.cli.terminal import say, show
from upstep.errors import UpstepError
from upstep.training.goal import Goal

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
        A model, whose spec and advice are checked.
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
    reading: Reading = None,
) -> None:
    """Train a rule, say which way it advises, and check its advice against the data.

    Parameters
    ----------
    out
        Where to write the model. By default model.json, if that is free.
    recourse_weight
        The paper's λ, from 0 to below 1: the worth of one more person who can improve their way in.
    direction_penalty
        The paper's η, for ideal people. Infinity forbids advice in a forbidden direction.
    responsive_share
        The share of people who respond at all.
    budget_range
        A lowest and a highest budget, over which the worst objective is maximised.
    """
    from upstep.audit.checks import check_population
    from upstep.audit.sentences import advice_directions
    from upstep.display import Grid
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
    with cluster(scheduler) as client:
        population = load_population(
            open_labelled(source(data, reading), None, None, stated, client), stated, labelled=True
        )
        result = fit(population, settings)
        result.policy.save(out)
        findings = check_population(population, result.policy).findings()
    show(result.policy.grids())
    if directions := [list(line) for line in advice_directions(result.policy)]:
        show([Grid("Which way it will advise", ["Feature", "Advice"], directions)])
    show(findings)
    rows = int(population.census.rows.sum())
    classes = "classes balanced" if weights else "population as given"
    bound = f" No other threshold adds more than {result.threshold_gap:.1g}." if result.threshold_gap else ""
    if referred := population.census.referrals.count:
        say(f"Left out {referred:,} of {population.census.referrals.rows:,} rows, which are referred.")
    say(f"The objective on the {rows:,} training rows is {result.objective:.4f} ({classes}).{bound}")
    if reference := result.policy.reference:
        as_is = f"It approves {reference.approved / reference.rows:.1%} of people as they stand"
        doubt = " If not all would respond, set --responsive-share." * (responsive_share == 1)
        say(f"{as_is}, and {result.approval_rate:.1%} if all respond.{doubt}")
    say(f"Wrote {out}. Judge it on rows that it has not seen with `upstep evaluate`.")
