"""Tell favorable labels from unfavorable ones."""

import json
import operator
import re
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np

from upstep.errors import DataError
from upstep.files.cells import MISSING_WORDS, YES_NO, is_spreadsheet_error
from upstep.files.columns import listing
from upstep.spec import Spec, match_key, show, suggest

ClassWeight = str | Mapping[Any, float] | None

_TESTS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_COMPARISON = re.compile(rf"\s*({'|'.join(_TESTS)})\s*([+-]?\d+(?:\.\d*)?)\s*")


def loose_key(value: object) -> str:
    """Like `match_key`, and yes, true and 1 are the same too, as are .5, 0,50 and 5.00e-01."""
    key = match_key(value)
    if re.fullmatch(r"-?(?:\d+,\d\d?|\.\d+|\d\.\d+e[+-]\d\d)", key):
        key = show(float(key.replace(",", ".")))
    return str(YES_NO.get(key, key))


def label_key(value: object) -> str:
    """Like `loose_key`, for any way to write a number. Among categories, 3E2 may be a code."""
    key = loose_key(value)
    is_number = re.fullmatch(r"[+-]?(?:\d*,(?:\d\d?|0+)|0|\d+(?:\.\d*)?e[+-]?\d\d?)", key)
    return show(float(key.replace(",", "."))) if is_number else key


def is_comparison(favorable: object) -> bool:
    return isinstance(favorable, str) and _COMPARISON.fullmatch(favorable) is not None


def is_favorable(label: object, favorable: object) -> bool | None:
    """Judge one label, or return None if it is missing or cannot be compared."""
    key = label_key(label)
    listed = favorable if isinstance(favorable, tuple) else (favorable,)
    if key in map(label_key, listed):
        return True
    if label is None or key in MISSING_WORDS or is_spreadsheet_error(key):
        return None
    comparison = _COMPARISON.fullmatch(favorable) if isinstance(favorable, str) else None
    if comparison is None or is_comparison(label):  # labels may themselves read "<= 50" and "> 50"
        return False
    try:
        return _TESTS[comparison[1]](float(key), float(comparison[2]))
    except ValueError:
        return None


def check_labels(spec: Spec, keys: Collection[str]) -> None:
    """Refuse labels among which a single favorable value leaves doubt."""
    if doubt := doubt_of_labels(spec, keys):
        raise DataError(doubt)


def doubt_of_labels(spec: Spec, keys: Collection[str]) -> str | None:
    if isinstance(spec.favorable, tuple) or is_comparison(spec.favorable):
        return None
    if len(keys) > 2:
        return (
            f"Only binary classification is supported, but the label has {len(keys):,} classes: "
            f"{listing(sorted(keys))}. Leave a label blank if it is not known. To count the rest as "
            f'unfavorable, write favorable = [{json.dumps(spec.favorable)}], or a comparison such as ">= 10".'
        )
    if len(keys) == 2 and label_key(spec.favorable) not in keys:
        return f"favorable is {spec.favorable!r}, but the labels are {listing(sorted(keys))}."
    return None


def check_class_weight(class_weight: ClassWeight, spec: Spec, keys: Collection[str]) -> None:
    """Refuse a weight for a label that neither the table nor the spec has, since it would go to a class."""
    has_unfavorable = not all(is_favorable(key, spec.favorable) for key in keys)
    for label in class_weight if isinstance(class_weight, Mapping) and has_unfavorable else ():
        if not (isinstance(label, bool) or label_key(label) in keys or is_favorable(label, spec.favorable)):
            hint = suggest(str(label), keys)
            raise DataError(
                f"class_weight names {label!r}, but the labels are {listing(sorted(keys))}.{hint}"
            )


def class_factors(class_weight: ClassWeight, spec: Spec, totals: np.ndarray) -> np.ndarray:
    """Return what to multiply unfavorable and favorable weights by, so that all weights sum to 1.

    A dict is keyed by label, or by True for favorable and False for unfavorable.
    """
    factors = np.ones(2)
    if class_weight == "balanced":
        factors = 1 / np.where(totals > 0, totals, np.inf)
    elif isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            if not (isinstance(weight, Real) and 0 < weight < np.inf):
                raise DataError(f"the class weight of {label!r} must be above zero, not {weight!r}.")
            by_verdict = isinstance(label, bool) and not isinstance(spec.favorable, bool)
            factors[int(label if by_verdict else bool(is_favorable(label, spec.favorable)))] = weight
    elif class_weight is not None:
        raise DataError(f'class_weight must be "balanced", None or a dict, not {class_weight!r}.')
    return factors / (factors @ totals)


def weigh_classes(
    class_weight: ClassWeight, spec: Spec, favorable: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return these rows' weights times the factors of their classes."""
    return (
        weights * class_factors(class_weight, spec, np.bincount(favorable, weights, 2))[favorable.astype(int)]
    )
