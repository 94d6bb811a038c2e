"""A smooth loss in place of Eq. 2, as a sum over rows.

With s = θᵀZ + offset, a person's margins are s + reach: with all features (gaming) and with the improvable
ones (improving). The loss of one budget is

    Σ weight · [link(gaming margin, label) + λ · link(improving margin, approved)]  +  penalties

The logistic link is convex and finds the region. The sigmoid link is bounded, as the true 0/1 loss is.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from upstep.models.design import Design
from upstep.people.encode import People
from upstep.response.interface import Response
from upstep.response.relaxed.reach import Reach, RelaxedReach
from upstep.threads import check_interrupt

WORST_SHARPNESS = 200.0  # the worst budget is taken softly: a loss 0.005 lower counts 1/e as much


@dataclass(frozen=True)
class Loss:
    """Which loss to take."""

    budgets: tuple[float, ...]
    link: Literal["logistic", "sigmoid"] = "logistic"
    recourse_weight: float = 0.0
    responsive_share: float = 1.0
    loss_ratio: float = 1.0
    ridge: float = 0.0
    lock_penalty: float = 0.0  # on the squared distance from approval at any cost
    lock_margin: float = 0.0  # how far above zero that approval is expected to lie
    gaming_penalty: float = 0.0  # on the share that gets in only by gaming
    direction_penalty: float = 0.0  # Eq. 5's η, where it is finite
    fair_play: bool = False  # nothing manipulable has weight, so the two margins are one


@dataclass(frozen=True)
class Batch:
    """Rows in the design's coordinates."""

    matrix: np.ndarray
    favorable: np.ndarray  # 1 or 0
    weights: np.ndarray  # those of all batches sum to 1
    reach: RelaxedReach
    wrong_way: np.ndarray
    corrections: dict[tuple[str, float], np.ndarray] = field(default_factory=dict)  # exact over smooth reach
    recourse_bonus: np.ndarray | None = None  # added to λ, person by person
    _stakes: dict[tuple, list[tuple[np.ndarray, np.ndarray]]] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        design: Design,
        response: Response,
        factors: np.ndarray,
        people: People,
        matrix: np.ndarray | None = None,
    ) -> Self:
        matrix = design.matrix(people.values) if matrix is None else matrix
        weights = (people.weights * factors[people.favorable.astype(int)]).astype(np.float32)
        reach, forbidden = (
            response.relaxed_reach(design, people.values, matrix),
            response.forbidden_moves(design),
        )
        return cls(
            matrix,
            people.favorable.astype(np.float32),
            weights,
            reach,
            forbidden.rows if forbidden else np.empty((0, design.size)),
        )

    def stakes(self, loss: Loss, share: float, together: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return what rides on the gaming margin and on the improving one, or on both if they are one.

        Each person stakes a weight on approval and one on denial. These are half their sum and difference.
        """
        key = (loss.loss_ratio, loss.recourse_weight, loss.gaming_penalty, share, together)
        if key not in self._stakes:
            half = self.weights * np.float32(share / 2)
            approve = half * self.favorable * np.float32(2 / (1 + loss.loss_ratio))
            deny = half * (1 - self.favorable) * np.float32(2 * loss.loss_ratio / (1 + loss.loss_ratio))
            reward, penalty = half * np.float32(loss.recourse_weight), half * np.float32(loss.gaming_penalty)
            if self.recourse_bonus is not None:
                reward += np.float32(share / 2) * self.recourse_bonus
            pairs = (
                [(approve + reward, deny)]
                if together
                else [(approve, deny + penalty), (reward + penalty, 0 * deny)]
            )
            self._stakes[key] = [(against + on, against - on) for on, against in pairs]
        return self._stakes[key]

    def reach_of(self, theta: np.ndarray, using: str, budget: float) -> Reach:
        check_interrupt()
        reach, pull_back = self.reach(theta, using, budget)
        if (ratio := self.corrections.get((using, budget))) is None:
            return Reach(reach, pull_back)
        return Reach(reach * ratio, lambda pull: pull_back(pull * ratio))


def partial_sums(loss: Loss, parameters: np.ndarray, batch: Batch) -> np.ndarray:
    """Return, for each budget, the loss on these rows followed by its gradient in (θ, offset)."""
    theta = parameters[:-1]
    scores = theta.astype(np.float32) @ batch.matrix + np.float32(parameters[-1])
    shared = _Sum(batch, len(theta))
    if loss.responsive_share < 1:
        shared.add_game(loss, 1 - loss.responsive_share, scores, None, None)
    if loss.lock_penalty:
        best, pull_back = batch.reach_of(theta, "improvable", np.inf)
        short = np.minimum(scores + best - np.float32(loss.lock_margin), 0)
        pull = np.float32(2 * loss.lock_penalty) * batch.weights * short
        shared.add(float(pull @ short) / 2, pull, pull_back)
    if not loss.responsive_share:
        return shared.finish()[None]

    sums = []
    for budget in loss.budgets:
        own = shared.copy()
        gaming = batch.reach_of(theta, "improvable" if loss.fair_play else "all", budget)
        rewarded = loss.recourse_weight or loss.gaming_penalty or batch.recourse_bonus is not None
        improving = batch.reach_of(theta, "improvable", budget) if rewarded and not loss.fair_play else gaming
        own.add_game(loss, loss.responsive_share, scores, gaming, improving)
        if loss.direction_penalty and len(batch.wrong_way):
            own.add_direction(loss.direction_penalty * loss.responsive_share, theta, scores, gaming, budget)
        sums.append(own.finish())
    return np.array(sums)


def total(loss: Loss, parameters: np.ndarray, sums: np.ndarray) -> tuple[float, np.ndarray]:
    """Finish the sums of all rows: take the worst budget, and add the ridge."""
    worst = sums[:, 0].max()
    shares = np.exp(WORST_SHARPNESS * (sums[:, 0] - worst))
    value, gradient = worst + np.log(shares.sum()) / WORST_SHARPNESS, shares @ sums[:, 1:] / shares.sum()
    gradient[:-1] += loss.ridge * parameters[:-1]
    return value + loss.ridge / 2 * parameters[:-1] @ parameters[:-1], gradient


def sigmoid(margins: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * margins)


class _Sum:
    """Collects a loss, its derivative in each score, and the gradient that comes through reach."""

    def __init__(self, batch: Batch, size: int) -> None:
        self.batch, self.value, self.through_reach = batch, 0.0, np.zeros(size)
        self.pull: np.ndarray | float = 0.0

    def copy(self) -> "_Sum":
        other = _Sum(self.batch, 0)
        other.value, other.pull, other.through_reach = self.value, self.pull, self.through_reach
        return other

    def add(
        self, value: float, pull: np.ndarray, pull_back: Callable[[np.ndarray], np.ndarray] | None
    ) -> None:
        self.value, self.pull = self.value + value, self.pull + pull
        if pull_back is not None:
            self.through_reach = self.through_reach + pull_back(pull)

    def add_game(
        self, loss: Loss, share: float, scores: np.ndarray, gaming: Reach | None, improving: Reach | None
    ) -> None:
        """Add the accuracy and recourse terms."""
        stakes = self.batch.stakes(loss, share, together=gaming is improving)
        for reach, own in zip((gaming, improving), stakes, strict=False):
            self._add_link(loss, scores if reach is None else scores + reach[0], *own, reach)

    def _add_link(
        self, loss: Loss, margins: np.ndarray, both: np.ndarray, net: np.ndarray, reach: Reach | None
    ) -> None:
        half = 0.5 * margins
        tilt = np.tanh(half)  # 2·sigmoid − 1
        if loss.link == "sigmoid":
            value = float(both.sum()) + float(net @ tilt)
            pull = 0.5 * net * (1 - tilt * tilt)
        else:
            even = np.abs(half) - np.log(0.5 + 0.5 * np.abs(tilt))  # softplus(margin) − margin / 2
            value = 2 * (float(both @ even) + float(net @ half))
            pull = both * tilt + net
        self.add(value, pull, reach and reach[1])

    def add_direction(
        self, penalty: float, theta: np.ndarray, scores: np.ndarray, gaming: Reach, budget: float
    ) -> None:
        """Add Eq. 5: a mover goes `shortfall · Sθ / θᵀSθ`, and pays for the forbidden part of that."""
        wrong = self.batch.wrong_way
        rows = wrong[wrong @ theta > 0].sum(axis=0)
        reach = np.maximum(gaming[0], np.float32(1e-3))
        moving, short = sigmoid(scores + reach), np.maximum(-scores, 0)
        paid = np.float32(penalty * budget**2) * self.batch.weights * moving / reach**2
        forbidden, distance = np.float32(rows @ theta), float(paid @ short)
        entering = forbidden * paid * short * (1 - moving)
        self.add(float(forbidden) * distance, entering - forbidden * paid * (scores < 0), None)
        self.through_reach = (
            self.through_reach + distance * rows + gaming[1](entering - 2 * forbidden * paid * short / reach)
        )

    def finish(self) -> np.ndarray:
        pull = np.asarray(self.pull)
        return np.concatenate([[self.value], self.batch.matrix @ pull + self.through_reach, [pull.sum()]])
