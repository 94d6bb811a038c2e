"""Count a batch in the cells of a model's reference, and keep the referred rows apart."""

from dataclasses import dataclass

import numpy as np

from upstep.files.part import Part
from upstep.models.evidence import total, weigh
from upstep.models.interface import Model
from upstep.models.reference import Reference, count_bands, count_cells
from upstep.people.encode import Encoder, People, are_weights
from upstep.people.knockouts import meets
from upstep.people.referrals import IMPOSSIBLE, Faults, Referrals
from upstep.spec import Feature, Spec

_UNSEEN = "\0unseen"


@dataclass(frozen=True)
class BatchCounts:
    """Totals as `evidence.total` gives them, along the axis before last. Those of two parts add up."""

    referrals: Referrals
    unread: Referrals  # only the rows that could not be read at all
    outcomes: np.ndarray  # admitted, referred for a bad value, and knocked out
    bands: np.ndarray  # of the admitted
    refused: np.ndarray  # for each feature, the rows with a value that it does not take
    admitted: list[np.ndarray]  # for each feature, its cells
    bystanders: list[np.ndarray]  # the same, of the rows that were referred for another feature's value

    def __add__(self, other: "BatchCounts") -> "BatchCounts":
        return BatchCounts(
            self.referrals + other.referrals,
            self.unread + other.unread,
            self.outcomes + other.outcomes,
            self.bands + other.bands,
            self.refused + other.refused,
            list(map(np.add, self.admitted, other.admitted)),
            list(map(np.add, self.bystanders, other.bystanders)),
        )


def count_batch(model: Model, reference: Reference, part: Part) -> BatchCounts:
    spec = model.spec
    weights, unweighable = _weights(spec, part)

    def encode(own: Spec) -> People:
        faults = Faults(part.rows, part.first_row, part.source)
        faults.add(IMPOSSIBLE, spec.weight, unweighable, "it is not a weight of zero or more")
        return Encoder(own)(part, faults=faults)

    people = encode(spec)
    referred = people.problems.rows
    read = encode(_lenient(spec)) if len(referred) else people
    weighed = None
    if weights is not None:
        weighed = weigh(read.values, weights, reference.counted and np.array_equal(weights, np.rint(weights)))

    def weights_of(rows: np.ndarray | slice) -> np.ndarray | None:
        return None if weighed is None else weighed[:, rows]

    # From here on, `suspects` are the referred rows that could be read and were not knocked out.
    suspects = np.setdiff1d(referred, read.problems.rows, assume_unique=True)
    outcomes = np.zeros(part.rows, np.int8)
    outcomes[referred] = 1
    outcomes[suspects[_knocked_out(spec, read.values[suspects])]] = 2
    suspects = suspects[outcomes[suspects] == 1]
    kept = np.flatnonzero(outcomes == 0) if len(referred) else slice(None)
    values, kept_weights = people.values[kept], weights_of(kept)

    refused, admitted, bystanders = [], [], []
    for column, (name, feature) in enumerate(spec.features.items()):
        edges = reference.features[name].edges
        own = np.ascontiguousarray(values[:, column])
        admitted.append(count_cells(feature, edges, own, kept_weights))
        flags = _refuses(feature, read.values[suspects, column])
        refused.append(total(flags, weights_of(suspects)))
        rows = suspects[~flags]
        bystanders.append(count_cells(feature, edges, read.values[rows, column], weights_of(rows)))
    return BatchCounts(
        people.referrals,
        read.referrals,
        np.column_stack([total(outcomes == outcome, weighed) for outcome in range(3)]),
        count_bands(reference.band_tops, model.score(values), kept_weights),
        np.column_stack(refused),
        admitted,
        bystanders,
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


def _lenient(spec: Spec) -> Spec:
    """Return a spec that takes whatever can be read. An unseen category comes after the known ones."""
    features = {}
    for name, feature in spec.features.items():
        closed = feature.categorical and feature.other is None
        opened = {"categories": (*feature.levels, _UNSEEN), "other": _UNSEEN} if closed else {}
        features[name] = feature.model_copy(update={"valid": None, "untrained": (), "missing": True} | opened)
    return spec.model_copy(update={"features": features, "refer": ()})


def _refuses(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Flag the leniently read values for which a row is referred."""
    low, high = (0, len(feature.levels) - 1) if feature.categorical else feature.valid or (-np.inf, np.inf)
    outside = ((values < low) | (values > high)) & ~np.isin(values, feature.codes)
    return outside | np.isin(values, feature.untrained) | (np.isnan(values) & (feature.missing is False))


def _knocked_out(spec: Spec, values: np.ndarray) -> np.ndarray:
    columns = {
        name: np.where(own == len(feature.levels), -1, own) if feature.categorical else own  # unseen
        for (name, feature), own in zip(spec.features.items(), values.T, strict=True)
    }
    flags = np.zeros(len(values), bool)
    with np.errstate(invalid="ignore", over="ignore"):
        for condition in spec.knockouts() if len(values) else ():
            flags |= meets(condition, spec.features, columns)
    return flags
