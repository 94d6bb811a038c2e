"""Read a rule from a fitted Scorecard of optbinning, which holds the exact splits and the special codes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from upstep.errors import ModelError
from upstep.files.columns import listing
from upstep.models.imports.originals import Rows, as_level, feature_for, number_type
from upstep.models.imports.seen import Seen
from upstep.models.imports.terms import Imported, Term, Verdicts, scaled_rule, unscored_levels
from upstep.models.scales import Points
from upstep.people.encode import People
from upstep.spec import Spec, match_key, suggest
from upstep.spec.decimals import as_printed

_HINT = (
    "upstep ignores case and spacing in a category, and reads words such as NA as missing. Tidy such cells."
)


def is_fitted_scorecard(source: Any) -> bool:
    return hasattr(source, "binning_process_") and callable(getattr(source, "table", None))


def read_fitted_scorecard(
    scorecard: Any, seen: Seen, cutoff: float | None, lower_is_better: bool
) -> tuple[Imported, Points]:
    spec, process = seen.spec, scorecard.binning_process_
    if process is None:
        raise ModelError("the Scorecard is not fitted.")
    if cutoff is None:
        raise ModelError("a Scorecard needs the lowest score that is approved: give it as `cutoff`.")
    table, rows = scorecard.table(), Rows(seen)
    terms = {name: Term() for name in spec.features}
    for variable in map(str, process.get_support(names=True)):
        if (name := feature_for(variable, spec)) is None:
            hint = suggest(variable, spec.features)
            raise ModelError(f"the Scorecard scores {variable!r}, which the spec does not list.{hint}")
        points = table.loc[table["Variable"] == variable, "Points"].astype(float).tolist()
        terms[name] = _term(name, process.get_binned_variable(variable), points, seen, rows)
    scale = Points(base=float(scorecard.intercept_), cutoff=cutoff, lower_is_better=lower_is_better)
    original = partial(_verdicts, scorecard, scale, rows)
    return replace(scaled_rule(terms, scale), original=original, hint=_HINT), scale


def _term(name: str, binning: Any, points: list[float], seen: Seen, rows: Rows) -> Term:
    """`points` has a number for each bin, then for each group of special codes, then for missing values."""
    special = binning.special_codes
    groups = list(special.values()) if isinstance(special, dict) else [[] if special is None else special]
    count = len(points) - len(groups) - 1
    codes = [
        (code, weight)
        for group, weight in zip(groups, points[count:-1], strict=True)
        for code in (group if np.ndim(group) else [group])
    ]
    if binning.dtype == "numerical":
        edges = _edges(np.asarray(binning.splits, float), number_type(rows.like[name]))
        numbers = {as_level(code): weight for code, weight in codes if not isinstance(code, str)}
        return Term(edges=edges, bins=points[:count], codes=numbers, missing=points[-1])

    members = [(cell, weight) for own, weight in zip(binning.splits, points, strict=False) for cell in own]
    if all(isinstance(cell, str) for cell, _ in members):  # codes are often given for all variables at once
        known = set(map(match_key, seen.levels(name)))
        codes = [
            (code, weight) for code, weight in codes if isinstance(code, str) or match_key(code) in known
        ]
    weights: dict[str, float] = {}
    for cell, weight in members:
        if weights.setdefault(match_key(as_level(cell)), weight) != weight:
            raise ModelError(f"the Scorecard scores {cell!r} of {name} apart from another spelling of it.")
    rows.cells[name] = {match_key(as_level(cell)): cell for cell, _ in members + codes}
    categories, coded = ({as_level(cell): weight for cell, weight in own} for own in (members, codes))
    term = Term(categories=categories, codes=coded, missing=points[-1])
    if seen.spec.features[name].levels and (absent := unscored_levels(name, term, seen)):
        raise ModelError(
            f"the Scorecard has no bin for {listing(absent)} of {name}. Take that out of the spec."
        )
    return term


def _edges(splits: np.ndarray, dtype: np.dtype) -> tuple[float, ...]:
    """A bin stops below its split. A narrow float keeps its side, though upstep reads it as it prints."""
    if dtype.kind == "f" and dtype.itemsize < 8:
        nearest = splits.astype(dtype)
        above = np.where(nearest < splits, np.nextafter(nearest, np.inf), nearest)
        below = as_printed(np.nextafter(above, -np.inf))
        splits = np.clip(splits, np.nextafter(below, np.inf), as_printed(above))
    return tuple(np.nextafter(splits, -np.inf).tolist())


def _verdicts(scorecard: Any, scale: Points, rows: Rows, spec: Spec, people: People) -> Verdicts:
    names = list(scorecard.binning_process_.variable_names)
    inputs = [(feature_for(name, spec), np.nan) for name in names]

    def score(X: Any) -> np.ndarray:
        return scorecard.score(X.to_pandas() if hasattr(X, "to_pandas") else X)  # it takes no other frame

    scores = scale.sign * (rows.put(score, inputs, names, spec, people) - scale.cutoff)
    return Verdicts(scores, scores >= 0)
