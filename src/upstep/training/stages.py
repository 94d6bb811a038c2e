"""The stages of the search. Each sees the candidates found so far, and adds its own.

The problem is not convex, and no surrogate is best on every table, so nothing is thrown away: the true
figures choose among all candidates at the end. docs/ablation.md has what each stage and constant is worth.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from upstep.training.limits import Limit, LockedOut, Paths
from upstep.training.loss import Loss
from upstep.training.margins import improving
from upstep.training.selection import UNDER_BASELINE
from upstep.training.surrogate import Link
from upstep.training.trainer import Candidate, Problem, Trainer

Stage = Callable[[Trainer, list[Candidate]], list[Candidate]]

# The sigmoid is a step only where weights are large, and noisy labels need it blunter. So it takes the
# regression's ridge, times the noise of a label, times this.
SIGMOID_RIDGE = 1 / 24
LOCK_OUT_STRENGTH = 300.0  # enough to open every path that can be
# The share of a path's worth in selection that training pulls with. Where the two were equal and lower, the
# leader often tied with the rule with paths, and HELOC's lock-out jumped by 20 points between samples.
PATH_PULL = 2 / 3
FEW_LOCKED = 0.005  # with no more of the population locked out, there is nothing to gain by trying
STRETCH, STRETCHED_FEATURES = 1.4, 4  # further rounds with finer factors gained nothing
MOST_REGAINED = 0.005  # of the objective, by stretching; allowing four times as much gained nothing
OTHER_WEIGHTS = (0.0, 0.5, 0.75)  # weights are trained at these λ too; those between differ only in the cut


def regress(trainer: Trainer, found: list[Candidate]) -> list[Candidate]:
    """Start from logistic regression on all features, as if nobody moved."""
    return trainer.assess([trainer.regression])


def drop_manipulable(trainer: Trainer, found: list[Candidate]) -> list[Candidate]:
    """Start also without the features that can only be gamed. Gradients seldom take a weight to just zero."""
    dropped = trainer.manipulable & ~trainer.improvable
    if dropped.all() or not dropped.any():
        return []
    return trainer.solve([trainer.regression._replace(region=trainer.region.without(dropped))])


def respond(trainer: Trainer, found: list[Candidate]) -> list[Candidate]:
    """Train each start against people who respond, from the cut that is best once they do."""
    starts = [own for own in found if not own.problem.loss.is_strategic]
    loss = _loss(trainer, "sigmoid")
    return trainer.solve([Problem(loss, trainer.centred(start), start.problem.region) for start in starts])


def follow(trainer: Trainer, found: list[Candidate]) -> list[Candidate]:
    """Train the leader again, for a trainer with another λ."""
    leader = trainer.leader(found)
    return trainer.solve([Problem(_loss(trainer, "sigmoid"), trainer.centred(leader), leader.problem.region)])


def unlock(trainer: Trainer, found: list[Candidate]) -> list[Candidate]:
    """If the leader locks people out, open a path for everyone. Then close those that cost too much.

    The other way round finds few, since a sigmoid has no gradient for someone far from a path.
    """
    leader = trainer.leader(found)
    if trainer.figures(leader)["locked_share"][trainer.best_place(leader)] <= FEW_LOCKED:
        return []
    hinge = _loss(trainer, "logistic", LockedOut(LOCK_OUT_STRENGTH))
    [unlocked] = trainer.solve([Problem(hinge, trainer.centred(leader), leader.problem.region)])
    priced = _loss(trainer, "sigmoid", Paths(PATH_PULL * trainer.preference.path_worth))
    return [*trainer.solve([Problem(priced, trainer.centred(unlocked), leader.problem.region)]), unlocked]


def stretch(trainer: Trainer, found: list[Candidate]) -> list[Candidate]:
    """If the unlocked rule just falls short of the leader, scale its features one by one to catch up.

    Who is locked out changes in lumps that a smooth loss cannot see, so this climbs the true objective.
    """
    *earlier, unlocked = found
    if not unlocked.problem.loss.penalties:
        return []

    def objective_if_unlocked(candidate: Candidate) -> float:
        figures = trainer.figures(candidate)
        return float(np.max(figures["objective"], where=figures["locked_share"] <= FEW_LOCKED, initial=0))

    best, target = unlocked, trainer.figures(trainer.leader(earlier))["objective"].max()
    for coordinates in _stretchable(trainer, unlocked.problem.parameters):
        if not UNDER_BASELINE / 2 < target - objective_if_unlocked(best) < MOST_REGAINED:
            break
        scales = (np.append(np.where(coordinates, factor, 1), 1) for factor in (STRETCH, 1 / STRETCH))
        trials = [best.problem._replace(parameters=best.problem.parameters * scale) for scale in scales]
        best = max([best, *trainer.assess(trials)], key=objective_if_unlocked)
    return [] if best is unlocked else [best]


def vary_recourse_weight(trainer: Trainer, found: list[Candidate]) -> list[Candidate]:
    """Where the goal trades accuracy for recourse, train at other λ too."""
    if trainer.settings.goal.max_accuracy_loss is None:
        return []
    return [own for weight in OTHER_WEIGHTS for own in follow(trainer.at(weight), found)]


def press_on_limits(trainer: Trainer, found: list[Candidate]) -> list[Candidate]:
    """For each figure that the goal limits, train the leader again with that limit's surrogate added."""
    leader = trainer.leader([own for own in found if own.problem.loss.is_strategic] or found)
    pressed: list[Candidate] = []
    for limit in trainer.criterion.limits.values():
        last = leader
        for _ in range(limit.rounds):
            start = trainer.centred(last)
            kinds = trainer.criterion.kinds
            improved = np.sum(
                [share * (last.margins[improving(own)] >= -start[-1]) for share, own in kinds], axis=0
            )
            trials = limit.trials(trainer.people, improved)
            losses = (_loss(trainer, limit.link, trial) for trial in trials)
            pressed += trainer.solve([Problem(loss, start, trainer.region) for loss in losses])
            last, limit = pressed[-1], trials[-1]
    return pressed


STAGES: Sequence[Stage] = (
    regress,
    drop_manipulable,
    respond,
    unlock,
    stretch,
    vary_recourse_weight,
    press_on_limits,
)


def explore(trainer: Trainer) -> list[Candidate]:
    """Return candidates for the trainer's objective and goal."""
    return _run(STAGES, trainer, [])


def explore_all_weights(trainer: Trainer) -> list[Candidate]:
    """Return candidates from which to pick a rule for any λ."""
    found = explore(trainer)
    for weight in OTHER_WEIGHTS:
        found = _run((follow, unlock), trainer.at(weight), found)
    return found


def _run(stages: Sequence[Stage], trainer: Trainer, found: list[Candidate]) -> list[Candidate]:
    for stage in stages:
        found = found + stage(trainer, found)
    return found


def _loss(trainer: Trainer, link: Link, *penalties: Limit) -> Loss:
    loss = Loss(trainer.criterion.terms, trainer.criterion.scenarios, trainer.ridge, link, penalties)
    if link == "logistic":
        return loss
    return replace(loss, ridge=loss.ridge * SIGMOID_RIDGE * trainer.noise, anchor=trainer.anchor)


def _stretchable(trainer: Trainer, parameters: np.ndarray) -> list[np.ndarray]:
    """Flag the coordinates of each of the weightiest improvable features, then of all that nobody changes."""
    blocks = [block for block in trainer.design.blocks if trainer.improvable[block.span].any()]
    blocks.sort(key=lambda block: -np.abs(parameters[block.span]).sum())
    weightiest = [trainer.design.of_columns([block.column]) for block in blocks[:STRETCHED_FEATURES]]
    return [*weightiest, ~(trainer.improvable | trainer.manipulable)]
