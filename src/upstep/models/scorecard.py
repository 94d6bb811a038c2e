"""The score: an intercept plus one term a feature."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from upstep.display import Grid
from upstep.errors import ModelError
from upstep.models.interface import Model
from upstep.spec import Feature, Spec, show
from upstep.spec.feature import UNBOUNDED

SLOPE, MISSING = "per unit", "(missing)"
CAPPED = f"{SLOPE}, capped to "
BLOCK_CELLS = 2**16  # rows are scored in blocks that stay in the cache


class Slots:
    """Where each feature's weights stand in one flat vector.

    A feature has a slope, or a weight for each bin or category. A weight for each special code
    follows, and then one for a missing value.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.features = list(spec.features.values())
        sizes = [self.ordinary(f) + len(self.codes(f)) + bool(f.missing) for f in self.features]
        self.starts = np.cumsum([0, *sizes])
        self.size = int(self.starts[-1])
        self.tabled = [j for j, feature in enumerate(self.features) if sizes[j] > 1 or not feature.linear]
        self.capped = [j for j, feature in enumerate(self.features) if feature.capped]
        self.pinned = [j for j, feature in enumerate(self.features) if feature.pins]
        self._caps = np.transpose([feature.cap or UNBOUNDED for feature in self.features])[..., None]

    def within_caps(self, values: np.ndarray) -> np.ndarray:
        """Return the amounts that slopes multiply, with shape (features, rows)."""
        amounts = np.array(values.T, float, order="C")
        return amounts.clip(*self._caps, out=amounts) if self.capped else amounts

    @staticmethod
    def ordinary(feature: Feature) -> int:
        """Count the weights that come before the special codes."""
        return len(feature.levels) if feature.categorical else len(feature.edges) + 1

    @staticmethod
    def codes(feature: Feature) -> list[float]:
        """List a number's special codes. Those of a category are among its levels."""
        return [] if feature.categorical else [float(code) for code in feature.special]

    def of(self, column: int) -> slice:
        return slice(int(self.starts[column]), int(self.starts[column + 1]))

    def find(self, column: int, values: np.ndarray) -> np.ndarray:
        """Return which of the feature's own weights applies to each value."""
        feature = self.features[column]
        if feature.categorical:
            found = np.nan_to_num(values).astype(np.intp)
        else:
            found = (
                np.searchsorted(feature.edges, values) if feature.edges else np.zeros(len(values), np.intp)
            )
        for place, code in enumerate(self.codes(feature), self.ordinary(feature)):
            found[values == code] = place
        if feature.missing:
            found[np.isnan(values)] = self.starts[column + 1] - self.starts[column] - 1
        return found

    def labels(self, column: int) -> list[str]:
        """Describe each of a feature's weights."""
        feature = self.features[column]
        if feature.categorical:
            names = [show(level) for level in feature.levels]
        elif feature.linear:
            names = [SLOPE]
        else:
            edges = [written_edge(edge) for edge in feature.edges]
            lows = ["(-inf", *(("(" if included else "[") + show(edge) for edge, included in edges)]
            highs = [*(show(edge) + ("]" if included else ")") for edge, included in edges), "inf)"]
            names = [f"{low}, {high}" for low, high in zip(lows, highs, strict=True)]
        return (
            names + [f"code {show(code)}" for code in self.codes(feature)] + [MISSING] * bool(feature.missing)
        )


def with_cap(label: str, feature: Feature, write: Callable[[float], str] = show) -> str:
    """Add a feature's cap to the label of its slope: "per unit, capped to [0, 9500]"."""
    if label != SLOPE or not (feature.cap and feature.capped):
        return label
    return f"{CAPPED}[{', '.join(map(write, feature.cap))}]"


def written_edge(edge: float) -> tuple[float, bool]:
    """Return a bin's upper end in its shortest form, and whether the bin includes it.

    "Below 35" is held as "up to the float before 35".
    """
    above = float(np.nextafter(edge, np.inf)) + 0.0
    return (above, False) if len(repr(above)) < len(repr(edge)) - 2 else (edge, True)


@dataclass(frozen=True, eq=False)
class Scorecard:
    """Weights in their slots: the `Model` that upstep trains."""

    slots: Slots
    weights: np.ndarray
    intercept: float

    kind = "a scorecard"

    @property
    def spec(self) -> Spec:
        return self.slots.spec

    @property
    def piecewise(self) -> list[int]:
        return self.slots.tabled

    def pieces(self, column: int, values: np.ndarray) -> np.ndarray:
        return self.slots.find(column, values)

    @cached_property
    def slopes(self) -> np.ndarray:
        """The slope of each feature, or 0 where it has bins or categories."""
        return self.weights[self.slots.starts[:-1]] * [feature.linear for feature in self.slots.features]

    def terms(self, values: np.ndarray) -> np.ndarray:
        """Return each feature's part of each score, with shape (features, rows)."""
        terms = self.slots.within_caps(values)
        terms *= self.slopes[:, None]
        for column in self.slots.tabled:
            found = self.slots.find(column, values[:, column])
            table = self.weights[self.slots.of(column)].take(found)
            np.copyto(terms[column], table, where=found > 0 if self.slots.features[column].linear else True)
        return terms

    def score(self, values: np.ndarray) -> np.ndarray:
        """Add the terms in spec order, so that a row's score never depends on the rows beside it."""
        if len(values) < 16:
            return np.add.accumulate(self.terms(values))[-1] + self.intercept
        scores = np.zeros(len(values))
        size = max(2048, BLOCK_CELLS // values.shape[1])
        for start in range(0, len(values), size):
            block = scores[start : start + size]
            for term in self.terms(values[start : start + size]):
                block += term
        return scores + self.intercept

    def with_cutoff(self, score: float) -> Self:
        return replace(self, intercept=self.intercept - score)

    def ordinary_weights(self, column: int) -> np.ndarray:
        """Return a feature's slope, or the weights of its bins or categories."""
        return self.weights[self.slots.of(column)][: self.slots.ordinary(self.slots.features[column])]

    def holds_beyond(self, column: int, value: float, upward: bool) -> bool:
        """Whether the feature has bins, and no farther one scores lower."""
        if (feature := self.slots.features[column]).linear:
            return False
        weights, place = self.ordinary_weights(column), int(np.searchsorted(feature.edges, value))
        farther = weights[place:] if upward else weights[: place + 1]
        return bool(farther.min() >= weights[place])

    def grid(self) -> Grid:
        rows = [
            [
                *(("", "") if place else (name, feature.role)),
                with_cap(label, feature, "{:.7g}".format),
                f"{weight + 0.0:.4g}",
            ]
            for column, (name, feature) in enumerate(self.spec.features.items())
            for place, (label, weight) in enumerate(
                zip(self.slots.labels(column), self.weights[self.slots.of(column)], strict=True)
            )
        ]
        rows.append(["Intercept", "", "", f"{self.intercept:.4g}"])
        return Grid("The rule approves a total of 0 or more", ["Feature", "Role", "Value", "Weight"], rows)

    def rounding_error(self, values: np.ndarray) -> np.ndarray:
        """Bound how far rounding can move each score, in whatever order its terms are added."""
        sizes = np.abs(self.slots.within_caps(values).T if self.slots.capped else values)
        if self.slots.tabled:
            np.nan_to_num(sizes, copy=False)
        return 2.0**-50 * np.sqrt(len(self.slopes)) * (sizes @ np.abs(self.slopes) + self._fixed_size)

    @cached_property
    def _fixed_size(self) -> float:
        """The intercept and the largest weight in each table. A slope is per unit, and so no part of it."""
        slots = self.slots
        tables = (
            np.abs(self.weights[slots.of(j)][int(slots.features[j].linear) :]).max(initial=0)
            for j in slots.tabled
        )
        return float(abs(self.intercept) + sum(tables))


def as_scorecard(model: Model, need: str) -> Scorecard:
    """Return the model for a use that only a scorecard has, or refuse that use by name."""
    if not isinstance(model, Scorecard):
        raise ModelError(f"{need} needs a scorecard, but this model is {model.kind}.")
    return model
