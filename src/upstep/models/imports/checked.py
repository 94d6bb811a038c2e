"""Make an existing rule into a scorecard, and check it against the original on the reference rows."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from upstep.errors import DataError, ModelError, UpstepWarning
from upstep.files.columns import Columns
from upstep.files.part import Part
from upstep.models.imports.coefficients import read_coefficients
from upstep.models.imports.optimal_bins import is_fitted_scorecard, read_fitted_scorecard
from upstep.models.imports.seen import Seen
from upstep.models.imports.terms import Imported, Verdicts, fit_term
from upstep.models.reference import Reference, describe_sample
from upstep.models.scales import Points
from upstep.models.scorecard import MISSING, Scorecard
from upstep.models.weights import make_scorecard
from upstep.people.encode import Encoder, People
from upstep.people.partitions import open_table
from upstep.people.population import Population, load_population
from upstep.people.ranking import auc_and_ks
from upstep.spec import Spec, match_key, resolve
from upstep.spec.privacy import FEWEST_ROWS

# Scores agree if they differ by less than this share of the sizes of their terms,
AGREEMENT = 1e-9
# or by what this many steps can lose where the original works in single precision.
STEPS = 32

Made = tuple[Scorecard, Reference | None]
_Judged = Iterable[tuple[People, Verdicts]]


def import_weights(coef: Any, intercept: Any, spec: Spec, reference: Any) -> Made:
    stated = coef if isinstance(coef, Mapping) else {}
    named = {name: own for name in spec.features if isinstance(own := stated.get(name), Mapping)}
    spec = spec.replace_features({name: {"missing": True} for name in named if MISSING in named[name]})
    card, population = _card(coef, intercept, spec, reference)
    if unnamed := [
        name
        for name, feature in card.slots.spec.features.items()
        if feature.categorical and not (name in named or spec.features[name].levels)
    ]:
        seen = Seen(spec, reference)
        for name in unnamed:
            if seen.private(name) & set(map(match_key, card.slots.spec.features[name].levels)):
                raise ModelError(
                    f"{name} has a category with under {FEWEST_ROWS} reference rows, which a model names "
                    "only if you do. Give the weights by category, or list the categories in the spec."
                )
    return card, _describe(card, population)


def import_sklearn(model: Any, spec: Spec, reference: Any, cutoff: float | None) -> Made:
    from upstep.models.imports.pipelines import read_sklearn  # scikit-learn is slow to import

    if spec.favorable is None and len(classes := np.asarray(getattr(model, "classes_", ()))) == 2:
        spec = spec.replace(favorable=classes.tolist()[1])
    seen = Seen(spec, reference)
    return _finish(read_sklearn(model, seen, cutoff), seen)


def import_table(
    table: Any, spec: Spec, reference: Any, cutoff: float | None, lower_is_better: bool, scores: str | None
) -> tuple[Scorecard, Reference | None, Points | None]:
    if scores is not None and reference is None:
        raise DataError(
            f"the scores in {scores!r} are a column of the reference rows, so give those too (--data)."
        )
    if cutoff is not None and not np.isfinite(cutoff):
        raise ModelError(f"the cutoff must be a finite number, not {cutoff}.")
    seen = Seen(spec, reference)
    if is_fitted_scorecard(table):
        rule, scale = read_fitted_scorecard(table, seen, cutoff, lower_is_better)
    else:
        rule, scale = read_coefficients(table, seen, cutoff, lower_is_better, checked=scores is not None)
    card, summary = _finish(rule, seen, scores, scale)
    if reference is not None:
        _warn_if_backward(card, reference)
    return card, summary, rule.points


def _finish(rule: Imported, seen: Seen, scores: str | None = None, scale: Points | None = None) -> Made:
    fitted = {name: fit_term(name, rule.terms[name], seen) for name in seen.spec.features}
    spec = seen.spec.replace_features({name: keys for name, (keys, _) in fitted.items()})
    weights = np.concatenate([own for _, own in fitted.values()]) + 0.0
    card, population = _card(weights, rule.intercept, spec, seen.reference)
    if population is not None and (original := rule.original):
        everyone = population.people.each("Checking")
        judged = ((people, original(population.spec, people)) for people in everyone if len(people))
        card = _checked(card, judged, rule.hint, scale)
    if scores is not None and scale is not None:
        card = _checked(
            card, _stated_scores(card.slots.spec, seen.reference, scores, scale), rule.hint, scale
        )
    return card, _describe(card, population)


def _warn_if_backward(card: Scorecard, reference: Any) -> None:
    """A table does not say whether it scores merit or risk, but the reference's labels do, if it has them."""
    spec = card.slots.spec
    part = next(open_table(reference, Columns.of(spec, (), [spec.label])).each())
    if spec.favorable is None or spec.label not in part.columns:
        return
    people = Encoder(spec).admit(part, labelled=True)
    rarer = np.bincount(people.favorable, minlength=2).min()
    auc = auc_and_ks(card.score(people.values), people.favorable, people.weights)[0] if rarer else np.nan
    if auc < 0.5 - 1 / np.sqrt(max(rarer, 1)):  # over three standard errors below chance
        warnings.warn(
            f"The rule approves the worst applicants: its AUC on the reference rows is {auc:.2f}. If the "
            "table scores risk, import it with --lower-is-better; if it scores merit, without.",
            UpstepWarning,
            stacklevel=4,
        )


def _card(coef: Any, intercept: Any, spec: Spec, reference: Any) -> tuple[Scorecard, Population | None]:
    if reference is None:
        return make_scorecard(resolve(spec, None), coef, intercept), None
    population = load_population(
        open_table(reference, Columns.of(spec, (), [spec.weight, spec.label])), spec, labelled=False
    )
    return make_scorecard(population.spec, coef, intercept), population


def _describe(card: Scorecard, population: Population | None) -> Reference | None:
    return (
        None
        if population is None
        else population.sample.apply(partial(describe_sample, card, census=population.census))
    )


def _checked(card: Scorecard, judged: _Judged, hint: str, scale: Points | None) -> Scorecard:
    """Return the card if it scores and decides every row as the original does.

    Rounding decides a row that sits on the cutoff, so the intercept may move by as much as rounding can.
    """
    lowest_approved, highest_denied = (np.inf, 0, 0.0), (-np.inf, 0, 0.0)  # a score, its row and its leeway
    for people, verdicts in judged:
        scores, rows = card.score(people.values), people.row_numbers
        sizes = np.abs(card.terms(people.values)).sum(axis=0) + abs(card.intercept) + 1
        leeway = sizes * max(AGREEMENT, STEPS * verdicts.precision)
        if len(off := np.flatnonzero(np.abs(scores - verdicts.scores) > leeway + verdicts.rounding)):
            pair = np.array([verdicts.scores[off[0]], scores[off[0]]])
            theirs, ours = pair if scale is None else scale.totals(pair)
            raise ModelError(
                f"the import does not score the reference rows as the original does: row {rows[off[0]]} gets "
                f"{theirs:.10g} there and {ours:.10g} here, and {len(off):,} of the {len(scores):,} rows "
                f"compared differ. {hint}"
            )
        known = np.abs(verdicts.scores) >= verdicts.rounding  # a score rounded to the cutoff says nothing
        if len(own := np.flatnonzero(known & verdicts.approved)):
            place = own[scores[own].argmin()]
            lowest_approved = min(lowest_approved, (scores[place], rows[place], leeway[place]))
        if len(own := np.flatnonzero(known & ~verdicts.approved)):
            place = own[scores[own].argmax()]
            highest_denied = max(highest_denied, (scores[place], rows[place], leeway[place]))
    low, high = highest_denied[0], lowest_approved[0]
    if low < 0 <= high:
        return card
    score, row, room = lowest_approved if high < 0 else highest_denied
    cut = score + min((high - low) / 2, room) * (-1 if high < 0 else 1)
    if abs(score) > room or not low < cut < high:
        raise ModelError(
            f"the original {'approves' if high < 0 else 'denies'} row {row} of the reference, and the import "
            "does not, though their scores agree. State the original's threshold as the cutoff."
        )
    return replace(card, intercept=float(card.intercept - cut))


def _stated_scores(spec: Spec, reference: Any, name: str, scale: Points) -> Iterator[tuple[People, Verdicts]]:
    """Take the original's verdicts from a column of its scores."""
    table, compared = open_table(reference, Columns.of(spec, [name])), 0
    for people, totals in table.map(partial(_with_scores, Encoder(spec), name), "Checking"):
        known = totals[~np.isnan(totals)]
        compared += len(known)
        digits = next((count for count in range(9) if (known.round(count) == known).all()), np.inf)
        scores = scale.sign * (totals - scale.cutoff)
        yield (
            people,
            Verdicts(scores, scores >= 0, float(np.finfo(np.float32).eps) / STEPS, 0.5 * 10.0**-digits),
        )
    if not compared:
        raise DataError(f"column {name!r} holds no scores to check the import against.")


def _with_scores(encoder: Encoder, name: str, part: Part) -> tuple[People, np.ndarray]:
    people, (totals, unreadable) = encoder.admit(part), part.numbers(name)
    places = people.row_numbers - part.first_row
    if unreadable is not None and len(bad := places[unreadable[places]]):
        cell = part.text(name)[int(bad[0])]
        raise DataError(f"row {part.first_row + bad[0]}, column {name!r}: {cell!r} is not a score.")
    return people, totals[places]
