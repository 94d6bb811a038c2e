"""The rules to compare against. Each takes `(spec, X, y)` and returns a `Policy`."""

from upstep.training.baselines import (
    authors_method,
    logistic_regression,
    logistic_without_manipulable,
    without_recourse,
)

__all__ = ["authors_method", "logistic_regression", "logistic_without_manipulable", "without_recourse"]
