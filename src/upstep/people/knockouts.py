"""Find who meets the condition of a `[[refer]]` rule."""

from collections.abc import Mapping

import numpy as np

from upstep.spec import Feature
from upstep.spec.conditions import ROUNDING, Among, Condition, Joined


def meets(
    condition: Condition, features: Mapping[str, Feature], columns: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Flag the rows for which a condition holds, given each feature's encoded values."""
    if isinstance(condition, Joined):
        size = len(next(iter(columns.values())))
        flags = np.reshape([meets(part, features, columns) for part in condition.parts], (-1, size))
        return (np.logical_and if condition.every else np.logical_or).reduce(flags)
    if isinstance(condition, Among):
        values = columns[condition.name]
        listed = np.isin(values, [value for value in condition.values if value is not None])
        return (listed | (np.isnan(values) & (None in condition.values))) == condition.inside
    excess = np.full(len(next(iter(columns.values()))), -condition.bound)
    size = np.abs(excess)
    for name, factor in condition.new.items():
        feature, values = features[name], columns[name]
        no_amount = np.isin(values, feature.codes) | (feature.categorical & (values < 0))
        term = factor * np.where(no_amount, np.nan, values)
        excess, size = excess + term, size + np.abs(term)
    return excess < -ROUNDING * size if condition.strict else excess <= ROUNDING * size
