"""Numbers as the decimals that people read."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np
import polars as pl

DIGITS, LAST_POWER = 15, 1e22  # the decimal digits, and the power of ten, that a float holds exactly
SUM_ERROR = 1e-15  # of the sizes of two decimals: the most by which their float sum misses their true one
WHOLE_TOLERANCE = 1e-9  # in steps: this near a whole number of them is that number
POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(309)])


def as_printed(values: np.ndarray) -> np.ndarray:
    """Return doubles. A narrower float becomes the decimal that it prints as: 0.3, not 0.30000001."""
    wide = values.astype(float, copy=False)
    if values.dtype == np.float16:
        return values.astype(str).astype(float)
    if values.dtype == np.float32:
        inexact = (values != np.rint(values)) | (np.abs(values) > 2**24)
        wide[inexact] = pl.Series(values[inexact]).cast(pl.String).cast(pl.Float64).to_numpy()
    return wide


def round_toward(value: float, way: int, precision: float) -> float:
    """Round up (1) or down (-1) to the largest power of ten that is at most `precision`."""
    if not (math.isfinite(value) and precision > 0):
        return value
    grid, exact = Decimal(10) ** math.floor(math.log10(precision)), Decimal(repr(float(value)))
    return float((exact / grid).to_integral_value(ROUND_CEILING if way > 0 else ROUND_FLOOR) * grid) + 0.0


def moved_by(values: np.ndarray, change: np.ndarray | float) -> np.ndarray:
    """Return sums as a person would write them, as the search does: 0.3, not 0.30000000000000004."""
    exact = values + change
    if not (np.isfinite(change) & (change != 0)).any():
        return exact
    with np.errstate(divide="ignore", invalid="ignore"):
        digits = DIGITS - 1 - np.floor(np.log10(np.maximum(np.abs(values), np.abs(exact))))
        grid = np.minimum(
            POWERS_OF_TEN.take(np.nan_to_num(digits, posinf=0, neginf=0).astype(int), mode="clip"), LAST_POWER
        )
        written = np.rint(exact * grid) / grid + 0.0
        close = np.abs(written - exact) <= SUM_ERROR * (np.abs(values) + np.abs(exact))
    return np.where(close & (change != 0), written, exact)


def whole_steps(distance: np.ndarray, values: np.ndarray, step: float) -> np.ndarray:
    """Count the steps that fit in a distance from some values, forgiving rounding as the search does."""
    return np.floor((distance + SUM_ERROR * (np.abs(values) + np.abs(distance))) / step + WHOLE_TOLERANCE)


def roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits from `low` up to, but not including, `high`."""
    for decimals in range(-int(math.log10(max(abs(low), abs(high)))) - 1, 16):
        nearest = round(float(low), decimals)
        if (rounded := nearest if nearest >= low else round(nearest + 10.0**-decimals, decimals)) < high:
            return rounded + 0.0
    return float(low)
