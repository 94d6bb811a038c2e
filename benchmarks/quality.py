"""Held-out objectives by the protocol, beside the baselines."""

from functools import partial

import numpy as np
import polars as pl
from common import folds, table, verdict, with_error
from sklearn.metrics import roc_auc_score

from upstep import Spec, StrategicClassifier, baselines
from upstep.display import Grid
from upstep.policy.game import APPROVED

PAPERS_PEOPLE = {"responsive_share": 1, "budget_spread": 1}
BASELINES = {
    "Logistic": baselines.logistic_regression,
    "Logistic, re-cut": partial(baselines.logistic_regression, recut=True),
    "No manipulable": baselines.logistic_without_manipulable,
    "No manipulable, re-cut": partial(baselines.logistic_without_manipulable, recut=True),
    "λ = 0": baselines.without_recourse,
    "Authors": baselines.authors_method,
}
RIVALS = [name for name in BASELINES if name != "λ = 0"]  # which is upstep itself
PEOPLE = {  # the response, and the spec's keys
    "the default population": ("feasible", {}),
    "the paper's population, feasible": ("feasible", PAPERS_PEOPLE),
    "the paper's population, ideal": ("ideal", {}),
}
TARGETS = {
    "the default population": {"credit": 0.837, "german": 0.770, "spambase": 0.950},
    "the paper's population, feasible": {"credit": 0.845, "german": 0.780, "spambase": 1.010},
    "the paper's population, ideal": {"credit": 0.848, "german": 0.775, "spambase": 1.020},
}
ACCURACY_TARGETS = {"credit": 0.700, "german": 0.650, "spambase": 0.918}
OTHERS = ("heloc", "hmeq", "credit_rules", "adult", "credit_scoring", "credit_raw", "loans", "student")


def ours(spec, rows, **options):
    return StrategicClassifier(spec, **options).fit(rows).policy_


def held_out(train, name, keys, **options):
    """Return each fold's evaluation."""
    spec, rows = table(name)
    spec = spec.replace(**keys)
    return [
        train(spec, past, **options).evaluate(test, class_weight="balanced") for past, test in folds(rows)
    ]


def mean(evaluations, figure="objective"):
    return float(np.mean([getattr(own, figure) for own in evaluations]))


def objectives(people, others=()):
    """Yield the baselines' objectives, and then upstep's beside the best of them."""
    (response, keys), every, against_best = PEOPLE[people], [], []
    for name in (*TARGETS[people], *others):
        theirs = {
            label: np.array([own.objective for own in held_out(train, name, keys, response=response)])
            for label, train in BASELINES.items()
        }
        evaluations = held_out(ours, name, keys, response=response)
        own, best = np.array([e.objective for e in evaluations]), max(RIVALS, key=lambda b: theirs[b].mean())
        target = TARGETS[people].get(name, theirs[best].mean() - 0.002)
        every.append([name, *(with_error(values) for values in theirs.values())])
        against_best.append(
            [
                name,
                best,
                with_error(theirs[best]),
                with_error(own),
                with_error(own - theirs[best], "+"),
                f"{target:.3f}",
                verdict(own.mean() >= target),
                f"{mean(evaluations, 'locked_out'):.1%}",
                f"{np.mean([e.sums[1, APPROVED] / e.sums[1, :4].sum() for e in evaluations]):.0%}",
            ]
        )
    header = [
        "Table",
        "Best baseline",
        "Its objective",
        "upstep",
        "Difference",
        "Target",
        "",
        "Locked out",
        "Favorable in as is",
    ]
    note = "± is one standard error over the folds. The difference is taken fold by fold."
    yield Grid(f"Objective at λ = 0.25 among {people}", header, against_best, note)
    if others:
        yield Grid(f"Each baseline's objective among {people}", ["Table", *BASELINES], every)


def accuracies():
    rows = []
    for name, target in ACCURACY_TARGETS.items():
        accuracy = mean(held_out(ours, name, {}, response="ideal", recourse_weight=0), "accuracy")
        rows.append([name, f"{accuracy:.4f}", f"{target:.3f}", verdict(accuracy >= target)])
    return Grid("Accuracy under gaming at λ = 0, ideal people", ["Table", "upstep", "Target", ""], rows)


def robustness():
    rows, budgets = [], (1, 2, 4)
    for name in ("credit", "spambase"):
        spec, frame = table(name)
        spec, worst = spec.replace(**PAPERS_PEOPLE), []
        for label, span in (("plain", None), ("robust", (1, 4))):
            policies = [(ours(spec, past, budget_range=span), test) for past, test in folds(frame)]
            values = [
                mean([own.evaluate(test, class_weight="balanced", budget=b) for own, test in policies])
                for b in budgets
            ]
            worst.append(min(values))
            rows.append(
                [
                    name,
                    label,
                    *(f"{value:.4f}" for value in (*values, worst[-1])),
                    verdict(worst[-1] > worst[0]) if span else "",
                ]
            )
    return Grid(
        "Objective when the true budget is not the stated 2, among the paper's population",
        ["Table", "Rule", "1", "2", "4", "Worst", ""],
        rows,
    )


def binning():
    _, frame = table("hmeq")
    rows = []
    for bins in (None, "auto"):
        features = {
            name: {"role": "unactionable", "bins": None if dtype == pl.String else bins}
            for name, dtype in frame.drop("BAD").schema.items()
        }
        spec = Spec(label="BAD", favorable=0, features=features)
        auc = np.mean(
            [
                roc_auc_score(test["BAD"].cast(int), -ours(spec, past).score(test))
                for past, test in folds(frame)
            ]
        )
        rows.append(
            [
                "Bins" if bins else "Lines, with a weight for missing",
                f"{auc:.4f}",
                *(["0.890", verdict(auc >= 0.89)] if bins else ["", ""]),
            ]
        )
    return Grid("AUC on HMEQ with nobody able to move", ["Score", "AUC", "Target", ""], rows)


def referrals():
    rows = []
    for name in ("credit", "credit_raw", "german", "spambase", "heloc", "hmeq", "adult", "credit_scoring"):
        spec, frame = table(name)
        decisions = pl.concat(
            baselines.logistic_regression(spec, past).decisions(test) for past, test in folds(frame)
        )
        problems = decisions["problem"].drop_nulls()
        far = int(problems.str.contains("valid range").sum())
        share = far / len(frame)
        rows.append(
            [
                name,
                f"{len(frame):,}",
                f"{far}",
                f"{share:.3%}",
                verdict(share <= 0.001),
                f"{len(problems) - far}",
            ]
        )
    header = ["Table", "Rows", "Out of range", "Share", "At most 0.1%", "For another cause"]
    return Grid("Held-out rows that are referred, with default ranges", header, rows)


def measure():
    for people in PEOPLE:
        yield from objectives(people, OTHERS * (people == "the default population"))
    yield accuracies()
    yield robustness()
    yield binning()
    yield referrals()
