"""Tell favorable labels from unfavorable ones."""

import operator
import re
from collections.abc import Collection

from upstep.errors import DataError
from upstep.spec import Spec, match_key
from upstep.tables.cells import MISSING_WORDS, YES_NO
from upstep.tables.columns import listing

_TESTS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_COMPARISON = re.compile(rf"\s*({'|'.join(_TESTS)})\s*([+-]?\d+(?:\.\d*)?)\s*")


def label_key(value: object) -> str:
    """Like `match_key`, and yes, true and 1 are the same too."""
    key = match_key(value)
    key = match_key(key.replace(",", ".")) if re.fullmatch(r"-?\d+,\d\d?", key) else key
    return str(YES_NO.get(key, key))


def is_comparison(favorable: object) -> bool:
    return isinstance(favorable, str) and _COMPARISON.fullmatch(favorable) is not None


def is_favorable(label: object, favorable: object) -> bool | None:
    """Judge one label, or return None if it is missing or cannot be compared."""
    key = label_key(label)
    listed = favorable if isinstance(favorable, tuple) else (favorable,)
    if key in map(label_key, listed):
        return True
    if label is None or key in MISSING_WORDS:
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
    if isinstance(spec.favorable, tuple) or is_comparison(spec.favorable):
        return
    if len(keys) > 2:
        raise DataError(
            f"Only binary classification is supported, but the label has {len(keys):,} classes: "
            f"{listing(sorted(keys))}. To count the rest as unfavorable, give the favorable ones as a list, "
            'such as favorable = [1], or as a comparison, such as ">= 10".'
        )
    if len(keys) == 2 and label_key(spec.favorable) not in keys:
        raise DataError(f"favorable is {spec.favorable!r}, but the labels are {listing(sorted(keys))}.")
