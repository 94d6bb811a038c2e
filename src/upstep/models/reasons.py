"""Rank the features on which a denied person falls short."""

import numpy as np

from upstep.models.interface import Model
from upstep.models.reference import Reference

MOST_REASONS = 4
SHORTFALL_ROUNDING = 1e-12  # relative: the mean of equal terms is not quite that term


def benchmarks(reference: Reference, method: str) -> np.ndarray:
    """Return the mean term of each feature among applicants near the cutoff, or among all."""
    return np.array(
        [p.cutoff_term if method == "cutoff" else p.mean_term for p in reference.features.values()]
    )


def rank_reasons(model: Model, typical: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the features that fall farthest short, and how far: (reasons, rows), padded with no feature."""
    shortfalls = np.subtract(typical, model.terms(values).T, order="C")
    shortfalls[shortfalls <= SHORTFALL_ROUNDING * np.abs(typical)] = 0
    columns, sizes, rows = [], [], np.arange(len(values))
    for _ in range(MOST_REASONS):
        worst = shortfalls.argmax(axis=1)
        sizes.append(shortfalls[rows, worst])
        columns.append(np.where(sizes[-1] > 0, worst, len(typical)))
        shortfalls[rows, worst] = 0
    return np.array(columns), np.array(sizes)
