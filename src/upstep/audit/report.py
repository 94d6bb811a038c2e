"""One self-contained HTML page on what a rule does to whom."""

from functools import partial
from operator import attrgetter
from os import PathLike
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from upstep import threads
from upstep.audit import plots
from upstep.audit.audit import Audit, audit_population, load_judged
from upstep.audit.baseline import against_baseline
from upstep.audit.breakdown import sizeable_groups
from upstep.audit.comparison import compare
from upstep.audit.cutoffs import check_loss_ratio, judge_cutoffs
from upstep.audit.figures import inline_svg
from upstep.audit.sentences import describe_features, describe_game
from upstep.display import Grid, percent
from upstep.errors import UpstepError
from upstep.files.write import write_text
from upstep.models.points import points_grid
from upstep.models.scorecard import Scorecard
from upstep.people.labels import ClassWeight
from upstep.people.population import summarise
from upstep.policy.policy import Policy
from upstep.response.actions import ActionSet
from upstep.training.frontier import Frontier

MOST_INDIVIDUALS = 100


def report(
    policy: Policy,
    X: Any,
    y: Any = None,
    *,
    out: str | PathLike[str] | None = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    loss_ratio: float | None = None,
    frontier: Frontier | None = None,
    incumbent: Policy | None = None,
    individuals: int = 0,
    title: str = "Model report",
    client: Any = None,
    n_jobs: int | None = None,
) -> str:
    """Audit a policy and return the page, writing it to `out` if given.

    The page holds no individual's row or ID, unless `individuals` asks for that many denied people's advice.
    `loss_ratio` is that of `cutoffs`.
    """
    if individuals not in range(MOST_INDIVIDUALS + 1):
        raise UpstepError(f"individuals must be from 0 to {MOST_INDIVIDUALS}, not {individuals}.")
    rows = {"sample_weight": sample_weight, "class_weight": class_weight, "client": client, "n_jobs": n_jobs}
    check_loss_ratio(loss_ratio)
    with threads.limit(n_jobs):
        population = load_judged(policy, X, y, sample_weight, client)
        audit = audit_population(policy, population, class_weight)
        drawn = population.sample.derive(attrgetter("people"))
        sampled = population if population.complete else summarise(drawn, population.spec)
        cutoffs = judge_cutoffs(policy.game, sampled, class_weight, loss_ratio, policy.points_scale())
        baseline = against_baseline(policy, population)
    drawings = {
        "outcomes": partial(plots.plot_outcomes, audit),
        "frontier": frontier and partial(plots.plot_frontier, frontier),
        "costs": partial(plots.plot_costs, audit),
        "effort": audit.measures.effort.height and partial(plots.plot_effort, audit),
        "groups": any(sizeable_groups(audit.evaluation)) and partial(plots.plot_groups, audit),
        "sensitivity": partial(plots.plot_sensitivity, audit),
        "scores": partial(plots.plot_scores, audit),
    }
    images = {name: inline_svg(draw) for name, draw in drawings.items() if callable(draw)}
    images["cutoffs"] = inline_svg(partial(plots.plot_cutoffs, cutoffs), tall=True)
    stated = ActionSet(policy.spec)  # with the limits that the policy's people may ignore
    readings = [list(line) for line in describe_features(stated).items()]
    advised = []
    if individuals:
        advice = policy.flipsets(X, max_changes=3, alternatives=2, client=client, n_jobs=n_jobs)
        advised = [advice[int(row)] for row in advice.denied[:individuals]]
    templates = Environment(
        loader=PackageLoader("upstep.audit", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(
        title=title,
        audit=audit,
        spec=policy.spec,
        summary=summary(audit),
        plots={name: Markup(image) for name, image in images.items()},
        cutoffs=cutoffs.grids()[0],
        baseline=baseline,
        tables=audit.sections(),
        frontier=frontier,
        comparison=incumbent and compare(incumbent, policy, X, y, **rows),
        rule=_rule(policy),
        game=describe_game(stated, policy.response),
        readings=Grid("What people can change", ["Feature", "Reading"], readings),
        individuals=advised,
    )
    if out is not None:
        write_text(out, page)
    return page


def _rule(policy: Policy) -> Grid:
    if isinstance(policy.model, Scorecard):
        return points_grid(policy.model, policy.points_scale(), policy.points)
    return policy.model.grid()


def summary(audit: Audit) -> list[str]:
    """Say in five sentences what the rule does to whom."""
    own = audit.evaluation
    whom = "applicants" if own.classes == "as given" else f"applicants (with the classes {own.classes})"
    locked = (
        "everyone has a way in by improving, at some cost"
        if own.locked_out == 0 and not own.undecided
        else f"{percent(own.locked_out)} have no way in by improving, at any cost"
    )
    ratios = audit.gaps.select("group", "approved_as_is_ratio", "approval_rate_ratio").fill_nan(1).rows()
    if ratios:
        column, before, after = min(ratios, key=lambda own: min(own[1:]))
        last = (
            f"Approval rates differ most by {column}, where the lowest is {percent(before, 0)} of the "
            f"highest as people stand, and {percent(after, 0)} once they respond."
        )
    else:
        accuracy = audit.measures.sensitivity.filter(responsive_share=own.responsive_share)[
            "accuracy"
        ].to_numpy()
        last = (
            "If costs are really from a quarter to four times those stated, accuracy lies between "
            f"{percent(accuracy.min())} and {percent(accuracy.max())}."
        )
    further = "further row was" if own.referred == 1 else "further rows were"
    referred = f"; {own.referred:,} {further} referred, and left out of every figure" if own.referred else ""
    return [
        f"The rule approves {percent(own.approved_as_is)} of {own.rows:,} {whom} as they stand{referred}.",
        f"If {audit.policy.game.responders.describe(own.budget)}, another "
        f"{percent(own.by_improving)} can get in by real improvement, "
        f"{percent(own.only_by_gaming)} only by gaming, and {percent(own.denied)} stay denied.",
        f"Once people respond, it is right about {percent(own.accuracy)} of them, and "
        f"{percent(own.bad_rate)} of those approved have an unfavorable label, against "
        f"{percent(own.static_bad_rate)} if nobody moves.",
        f"Of those denied as they stand, {locked}.",
        last,
    ]
