"""The rules to compare against. Each takes `(spec, X, y)`."""

from upstep.training.baselines import (
    authors_method,
    best_recut,
    logistic_regression,
    logistic_without_manipulable,
    without_recourse,
)

__all__ = [
    "authors_method",
    "best_recut",
    "logistic_regression",
    "logistic_without_manipulable",
    "without_recourse",
]
