"""Read a rule from a fitted scikit-learn classifier or pipeline.

Every supported step acts on one input at a time, so the score is a sum of one term an input. The steps
tell the shape of each term: a line, bins or categories. The model itself is then asked for the weights.
"""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from upstep.errors import ModelError
from upstep.files.cells import MISSING_WORDS
from upstep.files.columns import header_key, listing
from upstep.people.labels import is_favorable
from upstep.policy.coefficients import Imported
from upstep.policy.steps import FAR, Input, is_missing, named_as_fitted, trace
from upstep.spec import Feature, Spec, match_key, suggest

_Term = tuple[dict[str, Any], list[float]]


def read_sklearn(model: Any, spec: Spec, cutoff: float | None) -> Imported:
    model = getattr(model, "best_estimator_", model)
    classifier = model
    while isinstance(classifier, Pipeline):
        classifier = classifier[-1]
    _check_classifier(classifier)
    inputs = _inputs(model, spec)
    trace(model, inputs, classifier)
    by_name = {header_key(source.name): source for source in inputs}
    for source in inputs:
        if source.used and header_key(source.name) not in map(header_key, spec.features):
            hint = suggest(source.name, spec.features)
            raise ModelError(f"the model scores {source.name!r}, which the spec does not list.{hint}")
        if source.linear + source.binned + (source.levels is not None) > 1:
            raise ModelError(
                f"the model uses {source.name!r} in more than one way: as a line, bins or categories."
            )

    probe = _Probe(model, inputs, _sign(classifier, spec))
    keys, weights = {}, {}
    for name, feature in spec.features.items():
        source = by_name.get(header_key(name), Input(name))
        keys[name], weights[name] = _term(probe, source, feature)
    return Imported(keys, weights, _intercept(probe, classifier, cutoff))


def _check_classifier(classifier: Any) -> None:
    name = type(classifier).__name__
    try:
        check_is_fitted(classifier)
    except (NotFittedError, TypeError):
        raise ModelError(f"{name} is not a fitted scikit-learn classifier.") from None
    if not all(hasattr(classifier, attribute) for attribute in ("coef_", "decision_function", "classes_")):
        raise ModelError(f"{name} is not supported: the last step must be a linear classifier.")
    if len(classifier.classes_) != 2:
        raise ModelError(f"{name} has {len(classifier.classes_)} classes, but a rule approves or denies.")


def _inputs(model: Any, spec: Spec) -> list[Input]:
    if hasattr(model, "feature_names_in_"):
        return [Input(str(name)) for name in model.feature_names_in_]
    if (count := getattr(model, "n_features_in_", len(spec.features))) != len(spec.features):
        raise ModelError(f"the model takes {count} unnamed columns, but the spec lists {len(spec.features)}.")
    return [Input(name) for name in spec.features]


def _sign(classifier: Any, spec: Spec) -> int:
    verdicts = [
        spec.favorable is not None and is_favorable(label, spec.favorable) for label in classifier.classes_
    ]
    if spec.favorable is not None and verdicts[0] == verdicts[1]:
        raise ModelError(
            f"favorable is {spec.favorable!r}, but the model's classes are {listing(classifier.classes_)}."
        )
    return -1 if verdicts[0] else 1


class _Probe:
    """Asks the model how its score changes as one input leaves a base row."""

    def __init__(self, model: Any, inputs: list[Input], sign: int) -> None:
        self.model, self.inputs, self.sign = model, inputs, sign
        self.base = [source.levels[0] if source.levels else _unmarked(source, 0.0) for source in inputs]
        self.origin = float(self._score([self.base])[0])
        self.offset = 0.0  # what the linear terms already give the base row

    def gains(self, source: Input, values: list[Any]) -> list[float]:
        if not values or not any(source is own for own in self.inputs):
            return [0.0] * len(values)
        rows = [
            [value if own is source else cell for own, cell in zip(self.inputs, self.base, strict=True)]
            for value in values
        ]
        return (self._score(rows) - self.origin).tolist()

    def _score(self, rows: list[list[Any]]) -> np.ndarray:
        numeric = all(isinstance(cell, int | float) for row in rows for cell in row)
        cells = np.array(rows, dtype=float if numeric else object)
        return self.sign * np.ravel(self.model.decision_function(named_as_fitted(self.model, cells))).astype(
            float
        )


def _unmarked(source: Input, value: float) -> float:
    while any(not is_missing(marker) and marker == value for marker in source.markers):
        value += 1
    return value


def _term(probe: _Probe, source: Input, feature: Feature) -> _Term:
    """Return the keys that the model sets on a feature, and its weights in slot order."""
    blanks = [m for m in source.markers if is_missing(m) or match_key(m) in MISSING_WORDS][:1]
    codes = [m for m in source.markers if not is_missing(m) and match_key(m) not in MISSING_WORDS]
    if not source.used:
        blanks = [0.0]  # a feature that the model ignores may be anything
    categorical = source.levels is not None or (feature.categorical and not (source.linear or source.binned))
    return (_category_term if categorical else _number_term)(probe, source, feature, codes, blanks)


def _category_term(
    probe: _Probe, source: Input, feature: Feature, codes: list[Any], blanks: list[Any]
) -> _Term:
    known = {match_key(level): level for level in [*(source.levels or ()), *codes]}
    if len(known) < len(source.levels or ()):
        raise ModelError(
            f"the model scores categories of {source.name!r} apart that differ only in case or spacing."
        )
    lenient = source.takes_unknown or not source.used
    listed = [level for level in feature.levels if match_key(level) in known or lenient]
    listed += [level for key, level in known.items() if key not in map(match_key, listed)]
    if feature.ordered and listed != list(feature.levels):
        raise ModelError(f"the spec and the model do not have the same categories of {source.name!r}.")
    blanks = blanks or ([np.nan] if lenient and feature.missing else [])
    special = tuple(code for code in (*feature.special, *codes) if match_key(code) in map(match_key, listed))
    keys = {"categories": tuple(listed), "special": special, "min": None, "max": None, "step": None}
    values = [known.get(match_key(level), level) for level in listed] + blanks
    weights = probe.gains(source, values) if source.used else [0.0] * len(values)
    return keys | {"missing": bool(blanks)}, weights


def _number_term(
    probe: _Probe, source: Input, feature: Feature, codes: list[Any], blanks: list[Any]
) -> _Term:
    codes = list(dict.fromkeys(map(float, (*feature.special, *codes))))
    keys: dict[str, Any] = {
        "categories": None,
        "ordered": False,
        "special": tuple(codes),
        "missing": bool(blanks),
        "bins": None,
    }
    if source.binned:
        edges = np.unique(source.edges)
        ends = np.concatenate([edges[:1] - 1 - np.abs(edges[:1]), edges, edges[-1:] + 1 + np.abs(edges[-1:])])
        inside = (ends[:-1] + 0.382 * np.diff(ends)).tolist() or [_unmarked(source, 0.0)]
        edges = _sharpen(probe, source, edges, np.array(inside)) if source.scaled_edges else edges
        return keys | {"bins": tuple(edges.tolist())}, probe.gains(source, inside + codes + blanks)
    slope = probe.gains(source, [FAR])[0] / FAR
    at_base = slope * _unmarked(source, 0.0)
    probe.offset += at_base
    return keys, [slope, *(gain + at_base for gain in probe.gains(source, codes + blanks))]


def _sharpen(probe: _Probe, source: Input, edges: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Find the last float of each bin by bisection, since rows often sit exactly on an edge."""
    low, high = edges - 1e-6 * (edges - inside[:-1]), edges + 1e-6 * (inside[1:] - edges)
    left, right = (np.array(probe.gains(source, ends.tolist())) for ends in (low, high))
    for _ in range(48):
        middle = (low + high) / 2
        gains = np.array(probe.gains(source, middle.tolist()))
        is_left = np.abs(gains - left) <= np.abs(gains - right)
        low, high = np.where(is_left, middle, low), np.where(is_left, high, middle)
    return low


def _intercept(probe: _Probe, classifier: Any, cutoff: float | None) -> float:
    intercept = probe.origin - probe.offset
    if cutoff is None:  # as `predict`, which gives a tie to the first class
        return float(np.nextafter(intercept, -np.inf)) if probe.sign > 0 else intercept
    if not hasattr(classifier, "predict_proba"):
        return intercept - cutoff
    if getattr(classifier, "loss", "log_loss") != "log_loss" or hasattr(classifier, "support_"):
        raise ModelError(
            f"the probabilities of this {type(classifier).__name__} are not logistic, so it takes no cutoff."
        )
    if not 0 < cutoff < 1:
        raise ModelError(f"cutoff is a probability of the favorable class, between 0 and 1, not {cutoff}.")
    return intercept - float(logit(cutoff))
