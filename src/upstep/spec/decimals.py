"""Numbers as the decimals that people read."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np
import polars as pl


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
