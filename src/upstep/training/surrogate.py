"""Add up smooth terms over some rows, with the gradient in (θ, offset).

A margin is θᵀZ + offset + reach(θ). A term says what it charges for each margin, and the chain rule through
the score and the relaxed reach is written here, once.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from upstep.models.design import Design
from upstep.people.encode import People
from upstep.response.interface import Response
from upstep.response.relaxed.reach import Reach, RelaxedReach
from upstep.spec.responders import Kinds
from upstep.threads import check_interrupt
from upstep.training.margins import STAYING, Deal, Margin, Way, improving

# What stands in for the step from denied to approved. The logistic loss is convex in the margin, and so
# finds the region. The sigmoid is bounded, as the step is.
Link = Literal["logistic", "sigmoid"]


@dataclass(frozen=True)
class Batch:
    """Rows in the design's coordinates, in single precision. The weights of all batches sum to 1."""

    matrix: np.ndarray
    weights: np.ndarray
    unfavorable: np.ndarray  # the weights, with 0 for the other class
    favorable: np.ndarray
    reach: RelaxedReach
    deal: Deal

    @classmethod
    def of(
        cls,
        design: Design,
        response: Response,
        class_factors: np.ndarray,
        people: People,
        deal: Deal,
        matrix: np.ndarray | None = None,
    ) -> Self:
        matrix = design.matrix(people.values) if matrix is None else matrix
        weights = (people.weights * class_factors[people.favorable.astype(int)]).astype(np.float32)
        reach = response.relaxed_reach(design, people.values, matrix)
        return cls(matrix, weights, weights * ~people.favorable, weights * people.favorable, reach, deal)

    def with_classes(self, weights: np.ndarray) -> Self:
        """Return these rows with their weight shared otherwise between the classes: shape (2, rows)."""
        unfavorable, favorable = weights.astype(np.float32)
        return replace(self, weights=unfavorable + favorable, unfavorable=unfavorable, favorable=favorable)


class Surrogate:
    """A batch's smooth margins at one point, and the sum of what terms have charged for them."""

    def __init__(self, batch: Batch, parameters: np.ndarray, link: Link, can_be_gamed: bool) -> None:
        self.batch, self.theta, self._link, self._can_be_gamed = batch, parameters[:-1], link, can_be_gamed
        self._scores = self.theta.astype(np.float32) @ batch.matrix + np.float32(parameters[-1])
        self._reaches: dict[Margin, Reach] = {}
        self._clear()

    def margin(self, margin: Margin) -> np.ndarray:
        return self._scores if margin == STAYING else self._scores + self._reach(self._same(margin)).gain

    def charge(
        self,
        way: Way,
        kinds: Kinds,
        if_approved: np.ndarray | None = None,
        if_denied: np.ndarray | None = None,
    ) -> None:
        """Charge each person for their expected decision. Charges on one margin share a pass of the link."""
        for share, budget in kinds:
            margin = self._same(way(budget))
            for charges, amounts in zip(self._charges[margin], (if_approved, if_denied), strict=True):
                if amounts is not None:
                    charges.append(share * amounts)

    def add(
        self, value: float, margin: Margin, derivative: np.ndarray, direct: np.ndarray | float = 0.0
    ) -> None:
        """Add any other loss, with its derivative in each person's margin and any direct gradient in θ."""
        self._value += value
        self._gradient += direct
        self._derivatives[self._same(margin)].append(derivative)

    def settle(self) -> np.ndarray:
        """Return the loss followed by its gradient, and start again from nothing at the same point."""
        for margin, (if_approved, if_denied) in self._charges.items():
            value, derivative = _through_link(
                self._link, self.margin(margin), _sum(if_approved), _sum(if_denied)
            )
            self.add(value, margin, derivative)
        derivatives = {margin: _sum(own) for margin, own in self._derivatives.items()}
        in_scores = _sum(list(derivatives.values()))
        gradient = self._gradient + self.batch.matrix @ in_scores
        for margin, derivative in derivatives.items():
            if margin != STAYING:
                gradient += self._reach(margin).pull_back(derivative)
        result = np.empty(len(gradient) + 2)
        result[0], result[1:-1], result[-1] = self._value, gradient, in_scores.sum()
        self._clear()
        return result

    def _clear(self) -> None:
        self._value, self._gradient = 0.0, np.zeros(len(self.theta))
        self._charges: dict[Margin, tuple[list, list]] = defaultdict(lambda: ([], []))
        self._derivatives: dict[Margin, list[np.ndarray]] = defaultdict(list)

    def _same(self, margin: Margin) -> Margin:
        return self.batch.deal.same(margin if self._can_be_gamed else improving(margin.budget))

    def _reach(self, margin: Margin) -> Reach:
        if margin not in self._reaches:
            check_interrupt()
            self._reaches[margin] = self.batch.reach(self.theta, margin.using, self.batch.deal.budget(margin))
        return self._reaches[margin]


def sigmoid(margins: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * margins)


def _sum(arrays: list[np.ndarray]) -> np.ndarray:
    return sum(arrays[1:], arrays[0]) if arrays else np.zeros((), np.float32)


def _through_link(
    link: Link, margins: np.ndarray, if_approved: np.ndarray, if_denied: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return `Σ if_approved · link(margin) + if_denied · link(−margin)`, and its derivative in each margin.

    Both links are written in t = tanh(margin / 2), which is the only costly step and never overflows.
    """
    both, net, half = if_approved + if_denied, if_approved - if_denied, 0.5 * margins
    t = np.tanh(half)
    if link == "sigmoid":  # (1 + t) / 2
        return (float(both.sum()) + float(net @ t)) / 2, 0.25 * net * (1 - t * t)
    even = np.abs(half) - np.log(0.5 + 0.5 * np.abs(t))  # log(1 + exp(margin)) − margin / 2
    return float(both @ even) + float(net @ half), 0.5 * (both * t + net)
