"""Advice for made-up people, who are typical of the denied and hold nobody's own values."""

import numpy as np

from upstep.people.encode import People
from upstep.policy.advice import AdviceOptions, Applicants, advise
from upstep.policy.flipsets import Flipset, Flipsets
from upstep.policy.game import Game
from upstep.spec.privacy import FEWEST_ROWS, blurred

THIRDS = ("cheapest", "middle", "dearest")
ALIKE = 15  # people in a composite
TRIES = 20  # composites made of each third
BLUR_ROWS = 300  # values are rounded as in a table of this size, since a large one would leave many digits


def composites(game: Game, people: People, costs: np.ndarray) -> dict[str, Flipset]:
    """For each third of those with a way in, take the composite whose cost is nearest the third's median.

    The middle of a whole third will not do: its people are denied for different reasons, and it has none.
    """
    rows = np.flatnonzero((costs > 0) & np.isfinite(costs) & (people.weights > 0))
    if len(rows) < len(THIRDS) * ALIKE:
        return {}
    marks = np.quantile(costs[rows], np.arange(7) / 6, weights=people.weights[rows], method="inverted_cdf")
    rows, found = rows[np.argsort(costs[rows], kind="stable")], {}
    for name, low, median, high in zip(THIRDS, marks[::2], marks[1::2], marks[2::2], strict=False):
        third = people.values[rows[(low <= costs[rows]) & (costs[rows] <= high)]]
        if len(third) < ALIKE:
            continue
        made_up = _middles(game, _neighbours(game, third), people.values)
        made_up = made_up[~game.referee.knocked_out(made_up)]
        own = _advice(game, made_up, 1).cost if len(made_up) else np.empty(0)
        if (typical := np.flatnonzero((low <= own) & (own <= high))).size:
            found[name] = _advice(game, made_up[[typical[np.abs(own[typical] - median).argmin()]]], 2)[0]
    return found


def _neighbours(game: Game, values: np.ndarray) -> np.ndarray:
    """Return the values of those nearest to each of some people, in the shape (TRIES, ALIKE, features)."""
    anchors = np.linspace(0, len(values) - 1, TRIES).astype(int)
    distances = np.zeros((TRIES, len(values)))
    for column, feature in zip(values.T, game.features, strict=True):
        ranks = np.sort(column).searchsorted(column) / len(column)
        gaps = np.abs(ranks - ranks[anchors, None])
        distances += gaps > 0 if feature.categorical else gaps
    return values[np.argpartition(distances, ALIKE - 1)[:, :ALIKE]]


def _middles(game: Game, groups: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    """Return each group's commonest categories and median numbers, kept from giving anyone away."""
    middles, safe = np.sort(groups, axis=1)[:, ALIKE // 2], np.ones(len(groups), bool)
    for place, feature in enumerate(game.features):
        ordered = np.sort(everyone[:, place])
        if feature.categorical:
            counted = (np.unique(own, return_counts=True) for own in groups[:, :, place])
            middles[:, place] = modes = [distinct[counts.argmax()] for distinct, counts in counted]
            safe &= ordered.searchsorted(modes, "right") - ordered.searchsorted(modes) >= FEWEST_ROWS
        else:
            amounts, known = ordered[~np.isnan(ordered)], ~np.isnan(middles[:, place])
            amounts = amounts[:: max(len(amounts) // BLUR_ROWS, 1)]
            middles[known, place] = blurred(middles[known, place], amounts, np.arange(len(amounts) + 1))
    return middles[safe]


def _advice(game: Game, values: np.ndarray, alternatives: int) -> Flipsets:
    return Flipsets(
        game, [advise(game, AdviceOptions(alternatives=alternatives), Applicants(People(values)))]
    )
