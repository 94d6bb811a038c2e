"""What a model remembers of the people it was made for: enough for reasons and monitoring, and no row."""

from typing import Literal

import numpy as np
from pydantic import FiniteFloat, NonNegativeInt

from upstep.errors import ModelError
from upstep.people.population import Sample
from upstep.response.scorecard import Scorecard, Slots
from upstep.spec.document import Document

ReasonMethod = Literal["cutoff", "all"]

NEAR_CUTOFF = 0.1  # the lowest tenth of the approved count as "at or slightly above" the cutoff
BANDS = (0.02, 0.1, 0.3)  # shares of the approved in which monitoring looks for bunching
DECILES = np.linspace(0.1, 0.9, 9)


class Profile(Document):
    """One feature among the reference rows."""

    edges: tuple[FiniteFloat, ...]
    counts: tuple[NonNegativeInt, ...]  # by decile or category, then special codes, then missing
    mean_term: FiniteFloat
    cutoff_term: FiniteFloat


class Reference(Document):
    rows: NonNegativeInt
    approved: NonNegativeInt
    band_tops: tuple[FiniteFloat, ...]
    band_counts: tuple[NonNegativeInt, ...]  # the rows with a score from 0 to each top
    features: dict[str, Profile]


def describe(card: Scorecard, values: np.ndarray) -> Reference:
    """Summarise a plain sample of rows."""
    terms = card.terms(values)
    scores = terms.sum(axis=0) + card.intercept
    approved = np.sort(scores[scores >= 0])
    # Where nobody is approved, those who come nearest stand in.
    top = _quantiles(approved, [NEAR_CUTOFF])[0] if len(approved) else np.inf
    near = (
        (scores >= 0) & (scores <= top) if len(approved) else scores >= np.quantile(scores, 1 - NEAR_CUTOFF)
    )
    means, cutoffs = terms.mean(axis=1), terms @ near / near.sum()
    profiles = {}
    for column, (name, feature) in enumerate(card.slots.spec.features.items()):
        own = np.ascontiguousarray(values[:, column])
        ordinary = np.sort(own[~card.slots.in_state(column, own)] if column in card.slots.tabled else own)
        edges = () if feature.categorical else tuple(np.unique(_quantiles(ordinary, DECILES)).tolist())
        counts = tuple(count_cells(card.slots, column, edges, own).tolist())
        profiles[name] = Profile(
            edges=edges, counts=counts, mean_term=means[column], cutoff_term=cutoffs[column]
        )
    tops = np.unique(_quantiles(approved, BANDS))
    return Reference(
        rows=len(values),
        approved=len(approved),
        band_tops=tuple(tops.tolist()),
        band_counts=tuple(np.searchsorted(approved, tops, "right").tolist()),
        features=profiles,
    )


def count_cells(slots: Slots, column: int, edges: tuple[float, ...], values: np.ndarray) -> np.ndarray:
    """Count a feature's values in the cells of its profile."""
    feature = slots.features[column]
    missing = np.isnan(values)
    if feature.categorical:
        return np.append(
            np.bincount(values[~missing].astype(int), minlength=len(feature.levels)), missing.sum()
        )
    ordinary = values[~slots.in_state(column, values)] if feature.special else values
    below = [np.count_nonzero(ordinary <= edge) for edge in (*edges, np.inf)]
    codes = [np.count_nonzero(values == code) for code in slots.codes(feature)]
    return np.array([*np.diff([0, *below]), *codes, np.count_nonzero(missing)])


def _quantiles(ordered: np.ndarray, shares: "np.typing.ArrayLike") -> np.ndarray:
    return ordered[(np.asarray(shares) * len(ordered)).astype(int)] if len(ordered) else ordered


def describe_sample(card: Scorecard, sample: Sample) -> Reference:
    values = sample.people.values
    return describe(card, values if sample.plain.all() else values[sample.plain])


def check_reference(reference: Reference, card: Scorecard) -> None:
    if list(reference.features) != card.slots.spec.names():
        raise ModelError("its reference and its spec do not list the same features in the same order")
    if len(reference.band_tops) != len(reference.band_counts):
        raise ModelError("its reference does not have one count for each band of scores")
    for column, (name, profile) in enumerate(reference.features.items()):
        if len(profile.counts) != len(count_cells(card.slots, column, profile.edges, np.empty(0))):
            raise ModelError(f"the reference counts of {name} do not fit its edges or categories")
