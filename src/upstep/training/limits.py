"""A term for each figure that a goal can limit. Figures are of the population as given.

A limit is met by choosing among candidates and cuts by its exact count. Its surrogate, added to the loss at
several strengths, is only there to supply candidates that can meet it.
"""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from upstep.people.encode import People
from upstep.policy.evaluation import group_codes
from upstep.spec import match_key
from upstep.spec.responders import Kinds
from upstep.training.margins import (
    ALL_WOULD_PAY,
    AT_ANY_COST,
    NOBODY_MOVES,
    STAYING,
    Margin,
    gaming,
    improving,
    margins_of,
)
from upstep.training.scan import Counts, Scan
from upstep.training.surrogate import Link, Surrogate
from upstep.training.terms import Term

# λ gained for each unit of recourse fraction that a group is behind. On the benchmark tables with groups,
# steps of 1 and 4 closed too little of the gap in eight rounds, and so did the sigmoid link.
GAP_STEP = 12


class Limit(Term):
    link: ClassVar[Link] = "sigmoid"
    rounds = 1  # of trials, each of which starts from the last one's result
    most_cuts: int | None = None  # where its sums are too large to keep at every cut

    @abstractmethod
    def trials(self, people: People, improved: np.ndarray) -> list["Limit"]:
        """Return the versions to try next, given who would improve their way in under the last rule."""


@dataclass(frozen=True)
class ApprovalRate(Limit):
    """The share approved after gaming. Its surrogate makes one kind of error dearer, which moves the cut."""

    wrong_approval: float = 0.0
    wrong_denial: float = 0.0

    def margins(self, kinds: Kinds) -> list[Margin]:
        return margins_of(kinds, gaming)

    def count(self, counts: Counts, kinds: Kinds) -> np.ndarray:
        return counts.share(gaming, kinds)

    def smooth(self, surrogate: Surrogate, kinds: Kinds) -> None:
        batch = surrogate.batch
        surrogate.charge(
            gaming, kinds, self.wrong_approval * batch.unfavorable, self.wrong_denial * batch.favorable
        )

    def trials(self, people: People, improved: np.ndarray) -> list[Limit]:
        """Try loss ratios of 1/3, 3 and 9."""
        return [replace(self, wrong_denial=2), *(replace(self, wrong_approval=extra) for extra in (2, 8))]


class ApprovedAsIs(ApprovalRate):
    """The share approved before anyone moves."""

    def count(self, counts: Counts, kinds: Kinds) -> np.ndarray:
        return counts.share(gaming, NOBODY_MOVES)


class BadRate(ApprovalRate):
    """The share of unfavorable people among those approved after gaming."""

    def count(self, counts: Counts, kinds: Kinds) -> np.ndarray:
        approved = counts.approved(gaming, kinds)
        return approved[0] / np.maximum(approved.sum(axis=0), 1e-300)


@dataclass(frozen=True)
class OnlyByGaming(Limit):
    """The share that gets in by gaming, and could not by improving."""

    strength: float = 0.0

    def margins(self, kinds: Kinds) -> list[Margin]:
        return margins_of(kinds, gaming, improving)

    def count(self, counts: Counts, kinds: Kinds) -> np.ndarray:
        return counts.share(gaming, kinds) - counts.share(improving, kinds)

    def smooth(self, surrogate: Surrogate, kinds: Kinds) -> None:
        charge = self.strength * surrogate.batch.weights
        surrogate.charge(gaming, kinds, if_approved=charge)
        surrogate.charge(improving, kinds, if_denied=charge)

    def trials(self, people: People, improved: np.ndarray) -> list[Limit]:
        return [replace(self, strength=strength) for strength in (0.3, 1, 3, 10)]


@dataclass(frozen=True)
class LockedOut(Limit):
    """The share of the denied with no improving path. Its surrogate is a squared hinge on the best score."""

    strength: float = 0.0
    clearance: float = 0.0  # how far above the cut that best score should lie

    def margins(self, kinds: Kinds) -> list[Margin]:
        return [STAYING, AT_ANY_COST]

    def count(self, counts: Counts, kinds: Kinds) -> np.ndarray:
        denied = 1 - counts.share(gaming, NOBODY_MOVES)
        return np.divide(locked_share(counts), denied, out=np.zeros(len(denied)), where=denied > 1e-12)

    def smooth(self, surrogate: Surrogate, kinds: Kinds) -> None:
        short = np.minimum(surrogate.margin(AT_ANY_COST) - self.clearance, 0)
        charged = self.strength * surrogate.batch.weights * short
        surrogate.add(float(charged @ short), AT_ANY_COST, 2 * charged)

    def trials(self, people: People, improved: np.ndarray) -> list[Limit]:
        return [Paths(0.1), Paths(0.3), LockedOut(0.02), LockedOut(0.3), LockedOut(1000, 0.5)]


class Paths(LockedOut):
    """The same figure, smoothed by the link. That opens the paths that nearly are, and lets the rest be."""

    def smooth(self, surrogate: Surrogate, kinds: Kinds) -> None:
        surrogate.charge(improving, ALL_WOULD_PAY, if_denied=self.strength * surrogate.batch.weights)


@dataclass(frozen=True)
class Burden(Limit):
    """The mean improving cost among favorable people. Its surrogate counts those whom a low budget fails."""

    strength: float = 0.0

    def margins(self, kinds: Kinds) -> list[Margin]:
        return [STAYING]

    def count(self, counts: Counts, kinds: Kinds) -> np.ndarray:
        """Leave it unknown. It takes a search at each cut, so selection measures it only where it must."""
        return np.full(len(counts.cuts), np.nan)

    def smooth(self, surrogate: Surrogate, kinds: Kinds) -> None:
        poorer = tuple((share, budget / 4) for share, budget in kinds)
        surrogate.charge(improving, poorer, if_denied=self.strength * surrogate.batch.favorable)

    def trials(self, people: People, improved: np.ndarray) -> list[Limit]:
        return [replace(self, strength=strength) for strength in (1, 4)]


@dataclass(frozen=True, eq=False)
class RecourseGap(Limit):
    """The widest gap in recourse fraction between the values of a group. Its surrogate varies λ by group."""

    bonus: np.ndarray = field(default_factory=lambda: np.zeros((), np.float32))  # added to each person's λ

    link = "logistic"
    rounds = 8
    most_cuts = 4000

    def margins(self, kinds: Kinds) -> list[Margin]:
        return margins_of(kinds, improving)

    def tally(self, scan: Scan, kinds: Kinds) -> dict[Hashable, np.ndarray]:
        """For each value, sum the unfavorable people who get in at each cut, and then all of them."""
        sums: dict[Hashable, np.ndarray] = {}
        for name, column in scan.people.groups.items():
            values, codes = group_codes(column)
            for code, value in enumerate(values):
                key, weights = ("group", name, match_key(value)), scan.people.weights * (codes == code)
                gets_in = sum(share * scan.approved(improving(budget), weights)[0] for share, budget in kinds)
                own = np.append(gets_in, weights @ ~scan.people.favorable)
                sums[key] = sums.get(key, 0) + own
        return sums

    def count(self, counts: Counts, kinds: Kinds) -> np.ndarray:
        fractions: dict[str, list[np.ndarray]] = {}
        for key, own in counts.sums.items():
            match key:
                case ("group", str(name), _) if own[-1]:
                    fractions.setdefault(name, []).append(own[:-1] / own[-1])
        return np.max(
            [np.zeros(len(counts.cuts)), *(np.ptp(own, axis=0) for own in fractions.values())], axis=0
        )

    def smooth(self, surrogate: Surrogate, kinds: Kinds) -> None:
        surrogate.charge(improving, kinds, if_denied=self.bonus * surrogate.batch.unfavorable)

    def trials(self, people: People, improved: np.ndarray) -> list[Limit]:
        """Raise the bonus of each group by how far it is behind, as one would a Lagrange multiplier."""
        weights, bonus = people.weights * ~people.favorable, self.bonus
        for column in people.groups.values():
            codes = group_codes(column)[1]
            fractions = np.bincount(codes, weights * improved) / np.maximum(
                np.bincount(codes, weights), 1e-300
            )
            bonus = bonus + GAP_STEP * (weights @ improved / weights.sum() - fractions[codes])
        return [replace(self, bonus=bonus.astype(np.float32))]


def locked_share(counts: Counts) -> np.ndarray:
    """Return the share of everyone who has no improving path."""
    return np.maximum(1 - counts.share(improving, ALL_WOULD_PAY), 0)


BY_FIGURE: dict[str, Limit] = {
    "approval_rate": ApprovalRate(),
    "approved_as_is": ApprovedAsIs(),
    "bad_rate": BadRate(),
    "only_by_gaming": OnlyByGaming(),
    "locked_out": LockedOut(),
    "burden": Burden(),
    "recourse_gap": RecourseGap(),
}
