"""Find each denied person's plans as they will be printed, cheapest first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from upstep.policy.game import Game
from upstep.response.moves import Moves, Request, changed
from upstep.response.storage import make_storable, storage_error


@dataclass(frozen=True)
class Round:
    """One more plan, or none, for each of some people."""

    people: np.ndarray
    moves: Moves


def find_plans(
    game: Game,
    old: np.ndarray,
    scores: np.ndarray,
    using: str,
    request: Request,
    count: int,
    single: Sequence[int],
) -> tuple[list[Round], np.ndarray]:
    """Return rounds of plans, and each person's rank for their plan of each round: from 1, or 0 for none.

    Rounding, or the search's gap, can make a later plan cheaper than an earlier one. It then goes first,
    and an earlier plan that contains all its features is left out.
    """
    people = np.arange(len(old))
    rounds = [Round(people, _printed(game, old, scores, using, request, single))]
    if count == 1:
        return rounds, np.isfinite(rounds[0].moves.cost)[:, None].astype(int)
    actionable = np.zeros(old.shape[1], bool)
    actionable[game.changeable["all"]] = True
    costs = np.empty((len(old), 0))
    while True:
        moves = rounds[-1].moves
        used = (changed(old[people], moves.values) & actionable)[:, None]
        costs = np.column_stack([costs, np.full(len(old), np.inf)])
        costs[people, -1] = moves.cost
        if request.earlier is not None:
            rows, plans = np.nonzero(costs[people, :-1] > moves.cost[:, None])
            contains = (request.earlier[rows, plans] >= used[rows, 0]).all(axis=1)
            costs[people[rows[contains]], plans[contains]] = np.inf
            used = np.hstack([request.earlier, used])
        more = np.isfinite(moves.cost) & (np.isfinite(costs[people]).sum(axis=1) < count)
        if not more.any():
            return rounds, (costs.argsort(axis=1, kind="stable").argsort(axis=1) + 1) * np.isfinite(costs)
        people, request = people[more], replace(request, earlier=used).of(more)
        found = _printed(game, old[people], scores[people], using, request, single)
        rounds.append(Round(people, found._replace(proved=found.proved & moves.proved[more])))


def _printed(
    game: Game, old: np.ndarray, scores: np.ndarray, using: str, request: Request, single: Sequence[int]
) -> Moves:
    """Return the cheapest moves in values that people can read, and that `single` columns can hold."""
    model, referee = game.model, game.response.referee

    def rounded(rows: slice | np.ndarray, spare: np.ndarray | float) -> Moves:
        own = request.of(rows)
        exact = game.response.cheapest(model, old[rows], scores[rows] - spare, using, own)
        return game.rounder(old[rows], exact, own)

    moves = rounded(slice(None), 0.0)
    if not single:
        return moves
    narrow = np.isin(np.arange(old.shape[1]), single)
    moves, rows = make_storable(model, referee, old, moves, request.margin, narrow)
    if len(rows):
        safer = rounded(rows, storage_error(model, moves.values[rows], narrow))
        safer, lost = make_storable(model, referee, old[rows], safer, request.margin, narrow)
        safer.values[lost], safer.cost[lost] = old[rows[lost]], np.inf
        moves.values[rows], moves.cost[rows] = safer.values, safer.cost
        moves.proved[rows] &= safer.proved & np.isfinite(safer.cost)
    return moves
