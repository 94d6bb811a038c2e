"""Read a rule from a fitted scikit-learn classifier or pipeline.

Every supported step acts on one input at a time, so the score is a sum of one term an input. The steps
tell the shape of each term: a line, bins or categories. The model itself is then asked for the weights.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from upstep.errors import ModelError, UpstepWarning
from upstep.files.cells import MISSING_WORDS
from upstep.files.columns import listing
from upstep.models.imports.originals import (
    OBJECTS,
    Rows,
    as_level,
    feature_for,
    is_missing,
    number_type,
    precision,
)
from upstep.models.imports.probing import Probe
from upstep.models.imports.seen import Seen
from upstep.models.imports.steps import Input, trace
from upstep.models.imports.terms import OTHER, Imported, Term, Verdicts, unscored_levels
from upstep.people.encode import People
from upstep.people.labels import is_favorable
from upstep.spec import Spec, match_key, suggest

_TIE = 2.0**-40  # a score this near the cutoff, for its size, is on it but for rounding
_HINT = (
    "upstep has one kind of missing value, and ignores case and spacing in a category. If a column holds "
    "both None and NaN, or several spellings, tidy it and fit again."
)


def read_sklearn(model: Any, seen: Seen, cutoff: float | None) -> Imported:
    spec, model = seen.spec, getattr(model, "best_estimator_", model)
    classifier = model
    while isinstance(classifier, Pipeline):
        classifier = classifier[-1]
    _check_classifier(classifier)
    sign, threshold = _sign(classifier, spec), _threshold(classifier, cutoff)
    inputs = _inputs(model, spec)
    trace(model, inputs, classifier)
    names = [feature_for(source.name, spec) for source in inputs]
    for source, name in zip(inputs, names, strict=True):
        _check_input(source, name, spec)

    rows = Rows(seen, single=classifier.coef_.dtype == np.float32)
    rows.like |= {
        name: OBJECTS for source, name in zip(inputs, names, strict=True) if name and source.objects
    }
    probe = Probe(model, inputs, [name and rows.like[name] for name in names], sign)
    terms, intercept = {name: Term() for name in spec.features}, probe.origin - threshold
    for place, (source, name) in enumerate(zip(inputs, names, strict=True)):
        if name is None or not source.used:
            continue
        is_text = name in seen.categorical and not (source.linear or source.binned)
        if source.levels is not None or is_text:
            terms[name] = _category_term(name, probe, place, seen, rows)
        else:
            terms[name] = _number_term(name, probe, place, seen, rows)
            intercept -= (terms[name].slope or 0.0) * probe.base[place]
    _warn_of_unknown_frame(terms, rows)
    # `predict` gives a tie to the first class, and a stated cutoff approves it.
    intercept += _TIE * max(1, abs(intercept)) * (-sign if cutoff is None else 1)
    given = [
        (name if own.used else None, cell) for own, name, cell in zip(inputs, names, probe.base, strict=True)
    ]
    return Imported(
        terms, intercept, original=partial(_verdicts, probe, rows, given, cutoff, threshold), hint=_HINT
    )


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


def _check_input(source: Input, name: str | None, spec: Spec) -> None:
    if source.used and name is None:
        hint = suggest(source.name, spec.features)
        raise ModelError(f"the model scores {source.name!r}, which the spec does not list.{hint}")
    if source.linear + source.binned + (source.levels is not None) > 1:
        raise ModelError(
            f"the model uses {source.name!r} in more than one way: as a line, bins or categories."
        )


def _threshold(classifier: Any, cutoff: float | None) -> float:
    """Return the least margin that is approved."""
    if cutoff is None or not hasattr(classifier, "predict_proba"):
        return cutoff or 0.0
    if getattr(classifier, "loss", "log_loss") != "log_loss" or hasattr(classifier, "support_"):
        raise ModelError(
            f"the probabilities of this {type(classifier).__name__} are not logistic, so it takes no cutoff."
        )
    if not 0 < cutoff < 1:
        raise ModelError(f"cutoff is a probability of the favorable class, between 0 and 1, not {cutoff}.")
    return float(logit(cutoff))


def _warn_of_unknown_frame(terms: dict[str, Term], rows: Rows) -> None:
    binned = [name for name, term in terms.items() if term.edges and rows.own[name] is None]
    if single := [name for name in binned if number_type(rows.like[name]) == np.float32]:
        warnings.warn(
            f"In float32, the bin of a value on an edge of {listing(single)} depends on the kind of "
            "frame that the model is given. pandas was assumed. To be sure, give that frame as reference.",
            UpstepWarning,
            stacklevel=2,
        )


def _category_term(name: str, probe: Probe, place: int, seen: Seen, rows: Rows) -> Term:
    source = probe.inputs[place]
    levels, codes = source.levels or [], [own for own in source.markers if not is_missing(own)]
    cells = {match_key(as_level(cell, rows.own[name])): cell for cell in [*codes, *levels]}
    term, weights = Term(), dict[str, float]()
    for cell, gain in zip([*levels, *codes], probe.gains(place, [*levels, *codes]), strict=True):
        key = match_key(level := as_level(cell, rows.own[name]))
        if key not in weights:
            (term.codes if cell in codes else term.categories)[level] = weights[key] = gain
        elif not np.isclose(weights[key], gain, rtol=1e-9, atol=1e-12):
            raise ModelError(
                f"the model scores categories of {source.name!r} apart that differ only in case or spacing, "
                f"such as {level!r}. Tidy the column and fit again."
            )
    numbers = [cell for cell in cells.values() if not isinstance(cell, str)]
    is_coded = numbers and all(
        isinstance(cell, int | float | np.number | np.bool_) for cell in cells.values()
    )
    rows.cells[name], rows.unknown[name] = cells, 2 * float(max(np.abs(numbers))) + 2 if is_coded else OTHER
    term.unlisted = probe.gain(place, rows.unknown[name])
    if levels and term.unlisted is not None and (unknown := unscored_levels(name, term, seen)):
        message = f"The model was not fitted on {listing(unknown)} of {name}, and scores that as unknown."
        warnings.warn(message, UpstepWarning, stacklevel=2)
    term.missing = _blank_gain(name, probe, place, seen, rows)
    return term


def _number_term(name: str, probe: Probe, place: int, seen: Seen, rows: Rows) -> Term:
    source, term, at_base = probe.inputs[place], Term(), 0.0
    if source.binned:
        term.bins = probe.gains(place, source.inside().tolist())
        if source.edges:  # an edge between equal weights cannot be found, and does not matter
            matters = ~np.isclose(term.bins[:-1], term.bins[1:], rtol=0, atol=1e-12)
            term.edges = tuple(np.where(matters, probe.edges(place), np.unique(source.edges)).tolist())
    else:
        term.slope = probe.slope(place)
        at_base = term.slope * probe.base[place]
    for code in source.markers:
        if not (is_missing(code) or isinstance(code, str)) and (gain := probe.gain(place, code)) is not None:
            term.codes[as_level(code)] = gain + at_base
    gain = _blank_gain(name, probe, place, seen, rows)
    term.missing = None if gain is None else gain + at_base
    return term


def _blank_gain(name: str, probe: Probe, place: int, seen: Seen, rows: Rows) -> float | None:
    """Return the gain of a missing value, or None if the rule is to refer it.

    A model may score None and NaN apart. The reference rows say which is meant, or else the model must.
    """
    source, own = probe.inputs[place], rows.own[name]
    held = []
    if own is not None and seen.has_gaps(name):
        cells, named = np.asarray(own), rows.cells[name]
        blanks = (c for c in cells if is_missing(c) or match_key(c) in set(MISSING_WORDS) - named.keys())
        held = [next(blanks, np.nan) if cells.dtype.kind in "OU" else np.nan]
    marked = [cell for cell in source.markers if is_missing(cell)]
    if not marked and (seen.has_gaps(name) or seen.spec.features[name].missing):
        marked = [np.nan]  # an encoder may take it for an unknown category
    for candidates in (held, marked):
        gains = [(cell, gain) for cell in candidates if (gain := probe.gain(place, cell)) is not None]
        if gains and np.ptp([gain for _, gain in gains]) > 1e-9:
            doubt = (
                f"the model scores None and NaN in {name} apart, and no reference frame shows which is meant"
            )
            if seen.has_gaps(name):
                raise ModelError(f"{doubt}. Give the rows as the frame that the model takes.")
            warnings.warn(f"A missing value is referred: {doubt}.", UpstepWarning, stacklevel=2)
            return None
        if gains:
            rows.blanks[name] = gains[0][0]
            return gains[0][1]
    return None


def _verdicts(
    probe: Probe,
    rows: Rows,
    inputs: list[tuple[str | None, Any]],
    cutoff: float | None,
    threshold: float,
    spec: Spec,
    people: People,
) -> Verdicts:
    model, favorable = probe.model, int(probe.sign > 0)

    def judge(X: Any) -> Verdicts:
        margins = probe.sign * np.ravel(model.decision_function(X))
        if cutoff is None:
            approved = np.ravel(model.predict(X)) == model.classes_[favorable]
        elif hasattr(model, "predict_proba"):
            approved = model.predict_proba(X)[:, favorable] >= cutoff
        else:
            approved = margins >= cutoff
        return Verdicts(margins.astype(float) - threshold, approved, precision([margins, *probe.like]))

    return rows.put(judge, inputs, probe.names, spec, people)
