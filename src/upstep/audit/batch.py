"""Count a batch in the cells of a model's reference, and keep the referred rows apart."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from upstep.audit.performance import merged, tally
from upstep.audit.periods import Periods
from upstep.files.part import Part
from upstep.models.evidence import total, weigh
from upstep.models.reference import Reference, count_bands, count_cells
from upstep.people.encode import are_weights
from upstep.people.referrals import IMPOSSIBLE, KNOCKED_OUT, UNREADABLE, Faults, Referrals
from upstep.policy.game import Game
from upstep.spec import Spec

ADMITTED, BAD_VALUE, KNOCK_OUT = range(3)


@dataclass(frozen=True)
class BatchCounts:
    """Totals as `evidence.total` gives them, along the axis before last. Those of two parts add up."""

    referrals: Referrals
    unread: Referrals  # only the rows that could not be read or weighed
    outcomes: np.ndarray  # admitted, referred for a bad value, and knocked out
    bands: np.ndarray  # of the admitted
    refused: np.ndarray  # for each feature, the rows with a value that it does not take
    admitted: list[np.ndarray]  # for each feature, its cells
    bystanders: list[np.ndarray]  # the same, of the rows that were referred for another feature's value
    tally: pl.DataFrame  # of the admitted
    label_keys: frozenset[str]

    def __add__(self, other: "BatchCounts") -> "BatchCounts":
        return BatchCounts(
            self.referrals + other.referrals,
            self.unread + other.unread,
            self.outcomes + other.outcomes,
            self.bands + other.bands,
            self.refused + other.refused,
            list(map(np.add, self.admitted, other.admitted)),
            list(map(np.add, self.bystanders, other.bystanders)),
            merged(self.tally, other.tally),
            self.label_keys | other.label_keys,
        )


class _SortedFaults(Faults):
    """Also keeps the faults apart, by what they say of a row."""

    def __init__(self, part: Part, spec: Spec) -> None:
        super().__init__(part.rows, part.first_row, part.source)
        self.unread = Faults(part.rows, part.first_row, part.source)
        self.knocked_out = np.zeros(part.rows, bool)
        self.refused = {name: np.zeros(part.rows, bool) for name in spec.features}

    def add(self, kind: int, column: str | None, rows: np.ndarray, why: str | pl.Series) -> None:
        super().add(kind, column, rows, why)
        if kind == KNOCKED_OUT:
            self.knocked_out[rows] = True
        elif kind == UNREADABLE or column not in self.refused:
            self.unread.add(kind, column, rows, why)
        else:
            self.refused[column][rows] = True


def count_batch(game: Game, reference: Reference, periods: Periods | None, part: Part) -> BatchCounts:
    spec, faults = game.spec, _SortedFaults(part, game.spec)
    weights, unweighable = _weights(spec, part)
    faults.add(IMPOSSIBLE, spec.weight, unweighable, "it is not a weight of zero or more")
    values = game.encoder.read(part, faults)
    (referred, referrals), (unread, unread_referrals) = faults.conclude(), faults.unread.conclude()
    weighed = None
    if weights is not None:
        weighed = weigh(values, weights, reference.counted and np.array_equal(weights, np.rint(weights)))

    def weights_of(rows: np.ndarray | slice) -> np.ndarray | None:
        return None if weighed is None else weighed[:, rows]

    outcomes = np.full(part.rows, ADMITTED, np.int8)
    outcomes[referred.rows] = BAD_VALUE
    readable = np.setdiff1d(referred.rows, unread.rows, assume_unique=True)
    outcomes[readable[faults.knocked_out[readable]]] = KNOCK_OUT
    suspects = readable[outcomes[readable] == BAD_VALUE]
    kept = np.flatnonzero(outcomes == ADMITTED) if len(referred.rows) else slice(None)
    kept_values, kept_weights = values[kept], weights_of(kept)

    refused, admitted, bystanders = [], [], []
    for column, (name, feature) in enumerate(spec.features.items()):
        edges, flags = reference.features[name].edges, faults.refused[name][suspects]
        admitted.append(
            count_cells(feature, edges, np.ascontiguousarray(kept_values[:, column]), kept_weights)
        )
        refused.append(total(flags, weights_of(suspects)))
        rows = suspects[~flags]
        bystanders.append(count_cells(feature, edges, values[rows, column], weights_of(rows)))
    scores, (labels, label_keys) = game.model.score(kept_values), game.encoder.outcomes(part)
    places = periods.of(part) if periods else np.zeros(part.rows, np.int64)
    return BatchCounts(
        referrals,
        unread_referrals,
        np.column_stack([total(outcomes == own, weighed) for own in (ADMITTED, BAD_VALUE, KNOCK_OUT)]),
        count_bands(reference.band_tops, scores, kept_weights),
        np.column_stack(refused),
        admitted,
        bystanders,
        tally(reference, scores, labels[kept], places[kept], kept_weights),
        label_keys,
    )


def _weights(spec: Spec, part: Part) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the weights, unless their column is absent or blank, and the rows that lack one."""
    if spec.weight is not None and spec.weight in part.columns:
        weights, unreadable = part.numbers(spec.weight)
        usable = are_weights(weights)
        if not np.isnan(weights).all() or (unreadable is not None and unreadable.any()):
            # Such a row is referred, and counts among the referrals as a typical one.
            typical = np.quantile(weights[usable], 0.5, method="lower") if usable.any() else 1
            return np.where(usable, weights, typical), np.flatnonzero(~usable)
    return None, np.empty(0, np.intp)
