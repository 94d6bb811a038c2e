"""Ask a fitted scikit-learn model how its score changes as one input leaves a base row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from upstep.models.imports.originals import (
    OBJECTS,
    Rejected,
    as_column,
    ask,
    is_missing,
    number_type,
    precision,
    take,
)
from upstep.models.imports.steps import FAR, Input

_WAYS = 64  # a search for an edge cuts its bracket into this many parts,
_ROUNDS = 12  # so often that two neighbouring doubles are left
_NOISE = 8  # in units of the last place: what narrow floats do to a score, short of changing a bin


class Probe:
    """`like` holds a column for each input, whose type the model will get."""

    def __init__(self, model: Any, inputs: list[Input], like: list[Any], sign: int) -> None:
        self.model, self.inputs, self.like, self.sign = model, inputs, like, sign
        self.names = getattr(model, "feature_names_in_", None)
        self.base = [_base(source, column) for source, column in zip(inputs, like, strict=True)]
        self.origin = float(self._scores(0, self.base[:1], narrow=False)[0])
        self._narrow = any(number_type(column).itemsize < 8 for column in like)

    def slope(self, place: int) -> float:
        return float(self._gains(place, [FAR], narrow=False)[0] / FAR)

    def gains(self, place: int, values: Sequence[Any]) -> list[float]:
        """Measure in doubles, but for a value that falls in another bin when it is held in its own type."""
        exact = self._gains(place, values, narrow=False)
        if not self._narrow:
            return exact.tolist()
        held = self._gains(place, values, narrow=True)
        noise = _NOISE * max(precision(self.like), 2.0**-23) * (1 + abs(self.origin) + np.abs(exact))
        return np.where(np.abs(held - exact) <= noise, exact, held).tolist()

    def gain(self, place: int, value: Any) -> float | None:
        """Return the gain of one value, or None if the model does not take it."""
        try:
            return self.gains(place, [value])[0]
        except Rejected:
            return None

    def edges(self, place: int) -> np.ndarray:
        """Find the last double of each bin but the last.

        Rows often sit exactly on an edge, where the rounding of a scaler or of float32 picks their bin.
        """
        inside = self.inputs[place].inside()
        gains = self._gains(place, inside.tolist(), narrow=True)

        def is_left(values: np.ndarray) -> np.ndarray:
            own = self._gains(place, values.ravel().tolist(), narrow=True).reshape(values.shape)
            return np.abs(own - gains[:-1, None]) <= np.abs(own - gains[1:, None])

        dtype, each = number_type(self.like[place]), np.arange(len(inside) - 1)
        markers = [float(own) for own in self.inputs[place].markers if not is_missing(own)]
        low, high = _rank(inside[:-1]), _rank(inside[1:])
        for _ in range(_ROUNDS):
            ranks = low[:, None] + (high - low)[:, None] * np.arange(_WAYS + 1).astype(object) // _WAYS
            values = _unrank(ranks)
            held = values.astype(dtype) if dtype.kind == "f" else values
            left, plain = (
                is_left(values),
                ~np.isin(held, np.array(markers, held.dtype)),
            )  # a code is in no bin
            right = ~left & plain
            right[:, 0], right[:, -1] = False, True
            first = right.argmax(axis=1)
            last = (np.arange(_WAYS + 1) * (left & plain & (np.arange(_WAYS + 1) < first[:, None]))).max(
                axis=1
            )
            low, high = ranks[each, last], ranks[each, first]
        edges = _unrank(low)
        if dtype.kind != "f":  # whole numbers keep their type, and so may be rounded in another way
            whole = np.clip(np.rint(edges), np.iinfo(dtype).min, np.iinfo(dtype).max)
            sided = np.where(is_left(whole[:, None])[:, 0], whole, np.nextafter(whole, -np.inf))
            near = np.abs(whole - edges) < 1e-3 * np.minimum(*np.abs(edges - [inside[:-1], inside[1:]]))
            edges = np.where(near & ~np.isin(whole, markers), sided, edges)
        return edges

    def _gains(self, place: int, values: Sequence[Any], narrow: bool) -> np.ndarray:
        scores = self._scores(place, [self.base[place], *values], narrow)
        return scores[1:] - scores[0]

    def _scores(self, place: int, values: Sequence[Any], narrow: bool) -> np.ndarray:
        like = self.like if narrow else [own if own is OBJECTS else None for own in self.like]
        columns = [
            take(as_column([cell], own), np.zeros(len(values), int))
            for cell, own in zip(self.base, like, strict=True)
        ]
        columns[place] = as_column(values, like[place])
        return self.sign * np.ravel(ask(self.model.decision_function, columns, self.names)).astype(float)


def _base(source: Input, like: Any) -> Any:
    """Pick a cell that is on no edge and, if one can be, that the column's own type holds."""
    if source.levels:
        return source.levels[0]
    if source.edges and number_type(like).kind != "f":
        limits, codes = np.iinfo(number_type(like)), [own for own in source.markers if not is_missing(own)]
        for whole in np.clip(np.rint(source.inside()), limits.min, limits.max).tolist():
            if whole not in codes and not np.isclose(whole, source.edges, 1e-4, 1e-4).any():
                return whole
    return float(source.inside()[0])


def _rank(values: np.ndarray) -> np.ndarray:
    """Number the doubles in order, in integers that cannot overflow."""
    return (np.abs(values).view(np.int64) * np.where(values < 0, -1, 1)).astype(object)


def _unrank(ranks: np.ndarray) -> np.ndarray:
    ranks = ranks.astype(np.int64)
    return np.abs(ranks).view(float) * np.where(ranks < 0, -1, 1)
