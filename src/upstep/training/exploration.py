"""Which candidates to try. The feasible problem has many local optima, so there are several starts."""

from dataclasses import replace
from itertools import product

import numpy as np

from upstep.policy.evaluation import group_codes
from upstep.training import scan
from upstep.training.goal import limits
from upstep.training.selection import NEAR_BEST
from upstep.training.settings import Settings
from upstep.training.surrogate import Loss
from upstep.training.workbench import Candidate, Job, Workbench

NEGLIGIBLE_RIDGE = 0.005
FEW_LOCKED = 0.003  # with no more of the population locked out, there is nothing to gain by trying
LOCK_PENALTIES = (300.0, 3000.0, 300.0)
STRETCHES = (1.4, 1.2, 1.1)
HOPELESS = 0.005  # stretching weights does not make up more objective than this


def explore(bench: Workbench) -> list[Candidate]:
    """Return candidates for the bench's objective and goal."""
    settings = bench.settings
    found = _starts(bench)
    found += _refine(bench, found)
    found += unlock(bench, found, settings)
    if settings.goal.max_accuracy_loss is not None:
        for weight in (0.0, 0.5, 0.75):
            found += follow(bench, found, replace(settings, recourse_weight=weight))
    return found + _press_on_limits(bench, found) if limits(settings.goal) else found


def follow(bench: Workbench, earlier: list[Candidate], settings: Settings) -> list[Candidate]:
    """Carry the best of earlier candidates on to another λ: a warm start for each link."""
    jobs = []
    for link in ("logistic", "sigmoid"):
        trained = [own for own in earlier if own.job.loss.link == link and own.job.loss.responsive_share]
        for leader in bench.ranked(trained, settings)[:1]:
            jobs.append(
                leader.job._replace(loss=replace(leader.job.loss, recourse_weight=settings.recourse_weight))
            )
    return bench.run(jobs)


def unlock(bench: Workbench, found: list[Candidate], settings: Settings) -> list[Candidate]:
    """If the best candidate locks people out, look for one about as good that does not."""
    leader = bench.ranked(found, settings)[0]
    if not bench.spec.names("improvable") or leader.figures["locked_share"][leader.best] <= FEW_LOCKED:
        return []
    loss = replace(bench.loss(settings), ridge=bench.ridge)
    if leader.job.loss.link == "sigmoid":
        loss = leader.job.loss
    regions = [leader.job.region, leader.job.region, bench.region]
    penalised = (replace(loss, lock_penalty=penalty) for penalty in LOCK_PENALTIES)
    unlocked = bench.run(
        [Job(own, leader.centred(), region) for own, region in zip(penalised, regions, strict=True)]
    )

    def worth(candidate: Candidate) -> float:
        figures = bench.figures(candidate, settings)
        return float(np.max(figures["objective"], where=figures["locked_share"] <= FEW_LOCKED, initial=0))

    # Who is locked out changes in lumps that a smooth loss cannot see, so finish on the true objective.
    best, bar = max(unlocked, key=worth), bench.figures(leader, settings)["objective"].max()
    for factor, coordinates in product(STRETCHES, _stretchable(bench, best)):
        if not bar - HOPELESS < worth(best) < bar - NEAR_BEST / 3:
            break
        trials = [
            best.job.parameters * np.append(np.where(coordinates, own, 1), 1) for own in (factor, 1 / factor)
        ]
        best = max(
            [best, *bench.assess_all([best.job._replace(parameters=own) for own in trials])], key=worth
        )
    return [*unlocked, best]


def _stretchable(bench: Workbench, candidate: Candidate) -> list[np.ndarray]:
    """Flag the coordinates of each of the weightiest improvable features, then of all unactionable ones."""
    design, sizes = bench.design, np.abs(candidate.job.parameters)
    blocks = [block for block in design.blocks if design.slots.features[block.column].role == "improvable"]
    blocks.sort(key=lambda block: -sizes[block.span].sum())
    places = np.arange(design.size)
    return [(places >= b.span.start) & (places < b.span.stop) for b in blocks[:4]] + [
        design.of_role("unactionable")
    ]


def _starts(bench: Workbench) -> list[Candidate]:
    """Fit logistic regression on all features, without the manipulable ones, and on the fixed ones alone."""
    plain = bench.regression
    loss = replace(plain.loss, ridge=np.sqrt(plain.loss.ridge * bench.ridge))
    masks = [np.zeros(bench.design.size, bool)]
    for mask in (bench.manipulable, ~bench.design.of_role("unactionable"))[: 1 if bench.is_ideal else 2]:
        if (mask != masks[-1]).any() and not mask.all():
            masks.append(mask)
    jobs = [Job(loss, plain.parameters, bench.region.without(mask)) for mask in masks]
    return [bench.assess(plain), *bench.run(jobs[1:])] if bench.ridge < NEGLIGIBLE_RIDGE else bench.run(jobs)


def _refine(bench: Workbench, starts: list[Candidate]) -> list[Candidate]:
    """Train against people who respond: first on the logistic loss, then on the bounded one."""
    settings = bench.settings
    loss = replace(bench.loss(settings), ridge=bench.ridge)
    if bench.is_ideal or len(starts) == 1:  # with one reach for everyone, the starts end up alike
        jobs = [Job(loss, bench.ranked(starts, settings)[0].centred(), bench.region)]
    else:
        jobs = [Job(loss, start.centred(), bench.region) for start in starts]
        if bench.manipulable.any():  # the optimum often has no weight on these at all
            jobs[1] = jobs[1]._replace(region=starts[1].job.region)
    found = bench.run(jobs)
    sharp = replace(loss, link="sigmoid", ridge=bench.ridge / 8)
    found += bench.run([leader.job._replace(loss=sharp) for leader in bench.ranked(found, settings)[:2]])
    return found + _correct(bench, bench.ranked(found, settings)[0])


def _correct(bench: Workbench, leader: Candidate) -> list[Candidate]:
    """Where steps, rules or correlations make smooth reach wrong, scale it to the exact one and go on."""
    corrections, error = {}, 0.0
    for key in leader.margins.keys() - {scan.STAY, scan.BEST}:
        smooth = bench.batch.reach(leader.job.parameters[:-1], *key)[0]
        exact = leader.margins[key] - leader.margins[scan.STAY]
        corrections[key] = np.clip((exact + 0.05) / (smooth + 0.05), 0, 3).astype(np.float32)
        error = max(error, float(np.std(exact - smooth)))
    if error < 0.05:
        return []
    return bench.run(
        [leader.job._replace(parameters=leader.centred())], replace(bench.batch, corrections=corrections)
    )


def _press_on_limits(bench: Workbench, found: list[Candidate]) -> list[Candidate]:
    """Add candidates that trade objective for each thing that the goal limits."""
    goal = bench.settings.goal
    trained = [own for own in found if own.job.loss.responsive_share] or found
    leader = bench.ranked(trained, bench.settings)[0]
    loss, losses = replace(leader.job.loss, link="sigmoid", ridge=bench.ridge / 4), []
    if goal.max_gaming is not None:
        losses += [replace(loss, gaming_penalty=penalty) for penalty in (0.3, 1, 3, 10)]
    if goal.max_locked_out is not None and bench.spec.names("improvable"):
        losses += [replace(loss, lock_penalty=1000, lock_margin=margin) for margin in (0.1, 0.5, 1.5)]
    if goal.max_burden is not None:
        losses += [replace(loss, lock_penalty=1000, lock_margin=margin) for margin in (1, 3)]
    if goal.approval_rate is not None or goal.bad_rate is not None:
        losses += [replace(loss, loss_ratio=loss.loss_ratio * ratio) for ratio in (0.3, 3, 9)]
    pressed = bench.run([Job(own, leader.job.parameters, bench.region) for own in losses])
    return pressed + (_close_gap(bench, leader, loss) if goal.max_recourse_gap is not None else [])


def _close_gap(bench: Workbench, leader: Candidate, loss: Loss) -> list[Candidate]:
    """Raise the reward for recourse in groups that have less of it, and lower it where they have more."""
    people = bench.people
    weights = people.weights * ~people.favorable
    columns = [group_codes(column)[1] for column in people.groups.values()]
    bonus, found = np.zeros(len(weights)), [leader]
    for _ in range(8):
        last = found[-1]
        gets_in = last.margins["improvable", bench.spec.budget] >= last.cuts[last.best]
        for codes in columns:
            sizes = np.maximum(np.bincount(codes, weights), 1e-300)
            behind = weights @ gets_in / weights.sum() - np.bincount(codes, weights * gets_in) / sizes
            bonus += behind[codes] * bench.batch.weights * ~people.favorable
        batch = replace(bench.batch, recourse_bonus=bonus.astype(np.float32))
        found += bench.run([Job(loss, last.centred(), bench.region)], batch)
    return found[1:]
