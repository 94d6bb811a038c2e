"""What each stage of training, and each tuned constant, is worth on every table."""

import time
from contextlib import nullcontext, suppress
from unittest.mock import patch

import numpy as np
from common import PUBLIC, folds, seconds, table

from upstep import Goal, GoalError, StrategicClassifier
from upstep.display import Grid
from upstep.training import regularisation, selection, stages

TABLES = (*PUBLIC, "loans")
CASES = [(name, "feasible") for name in TABLES] + [
    (name, "ideal") for name in ("credit", "german", "spambase")
]
GOALS = {
    "max_accuracy_loss": 0.02,
    "approval_rate": 0.3,
    "bad_rate": 0.1,
    "max_gaming": 0.005,
    "max_locked_out": 0.05,
    "max_burden": 0.2,
    "max_recourse_gap": 0.01,
}


def without(*left_out):
    return patch.object(stages, "STAGES", [stage for stage in stages.STAGES if stage not in left_out])


def scaled(module, constant, factor):
    return patch.object(module, constant, getattr(module, constant) * factor)


FOR_GOALS = (stages.vary_recourse_weight, stages.press_on_limits)
STAGES = {f"No {stage.__name__}": without(stage) for stage in stages.STAGES if stage not in FOR_GOALS}
CONSTANTS = {
    "No optimism": scaled(regularisation, "OPTIMISM", 0),
    "No anchor": scaled(regularisation, "ANCHOR", 0),
    "Raw labels": scaled(regularisation, "HALF_TRUST", 0),
    "Raw cuts": scaled(regularisation, "CUT_NOISE", 0),
    "Ridge × 4": scaled(stages, "SIGMOID_RIDGE", 4),
    "Paths worth little": scaled(selection, "PATH_WORTH", 0),
}


def trial(change, spec, past, test, figures, **options):
    """Return some figures of one fit on one thread, and then its processor time."""
    with change:
        start = time.process_time()
        model = StrategicClassifier(spec, n_jobs=1, **options).fit(past)
        taken = time.process_time() - start
    evaluation = model.evaluate(test)
    found = evaluation.figures() | {"on_training_rows": model.objective_}
    return [*(found[figure] for figure in figures), taken]


def default_fits():
    changes, results = {"All": nullcontext()} | STAGES | CONSTANTS, {}
    for name, response in CASES:
        spec, rows = table(name)
        StrategicClassifier(spec, response=response).fit(rows[::5])  # so that no loading is timed
        results[name if response == "feasible" else f"{name}, ideal"] = {
            label: np.array(
                [
                    trial(change, spec, *fold, ("objective", "locked_out"), response=response)
                    for fold in folds(rows)
                ]
            )
            for label, change in changes.items()
        }
    # Averaged fold by fold, so that the mean has a standard error too.
    results["Mean"] = {label: np.mean([own[label] for own in results.values()], axis=0) for label in changes}
    note = "The change in objective, in thousandths; the share of the denied locked out; the time of a fit."
    for title, labels in (("Without each stage", STAGES), ("With each constant changed", CONSTANTS)):
        rows = [
            [name, cell(own["All"]), *(cell(own[label], own["All"]) for label in labels)]
            for name, own in results.items()
        ]
        mean = results["Mean"]
        errors = (
            1000 * np.std(mean[label][:, 0] - mean["All"][:, 0], ddof=1) / np.sqrt(5) for label in labels
        )
        rows.append(["Its standard error", "", *(f"±{error:.1f}" for error in errors)])
        yield Grid(title, ["Table", "As it is", *labels], rows, note)


def cell(own, usual=None):
    objective, locked_out, taken = own.mean(axis=0)
    first = f"{objective:.4f}" if usual is None else f"{1000 * (objective - usual[:, 0].mean()):+.1f}"
    return f"{first}, {locked_out:.0%}, {seconds(taken)}"


def goal_fits():
    changes, figures = (
        (nullcontext(), without(*FOR_GOALS)),
        ("on_training_rows", "objective", "recourse_fraction"),
    )
    results = {goal: [] for goal in GOALS}
    for name in TABLES:
        spec, rows = table(name)
        first_fold = next(folds(rows))
        for goal, value in GOALS.items():
            if goal == "max_recourse_gap" and not spec.groups:
                continue
            results[goal].append(pair := np.full((2, 4), np.nan))
            for own, change in zip(pair, changes, strict=True):
                with suppress(GoalError):
                    own[:] = trial(change, spec, *first_fold, figures, goal=Goal(**{goal: value}))
    rows = []
    for goal, pairs in results.items():
        met = np.isfinite(pairs)[:, :, 0]
        *means, taken = np.array(pairs)[met.all(axis=1)].mean(axis=0).T
        cells = [met.sum(axis=0), *([f"{value:.4f}" for value in own] for own in means), map(seconds, taken)]
        rows.append([f"{goal} = {GOALS[goal]}", f"{len(pairs)}", *("{} / {}".format(*own) for own in cells)])
    header = ["Goal", "Tables", "Met on", "Training objective", "Held out", "Recourse", "Time"]
    note = "On the first fold. Figures are means over the tables on which both fits meet the goal."
    yield Grid("With / without the stages for goals", header, rows, note)


def measure():
    yield from default_fits()
    yield from goal_fits()
