"""Round a move to values that a person can read, without losing approval."""

from functools import partial
from itertools import product

import numpy as np

from upstep.response.moves import Moves, Referee, affordable
from upstep.response.scorecard import Scorecard

PREMIUM = 1e-3  # rounding may raise a cost by this share
FINEST = 12  # further decimals to try before a move is left as it is


def round_moves(card: Scorecard, referee: Referee, old: np.ndarray, moves: Moves, margin: float) -> Moves:
    """Give each move the fewest decimals with which it still works, from a thousandth of `unit_change` on."""
    features = referee.slots.features
    columns = [j for j, f in enumerate(features) if f.step == 0 and (f.actionable or f.follows)]
    if not columns:
        return moves
    values, cost = moves.values.copy(), moves.cost.copy()
    smooth = np.abs(values[:, columns] - old[:, columns]) > 0
    waiting = np.flatnonzero(smooth.any(axis=1))
    decimals = _first_decimals(referee, columns)
    # A lever in a rule may have to round against its gain, so try a few of those each way.
    ruled = {referee.columns[name] for rule in referee.rules for name in rule.features}
    either_way = [place for place, j in enumerate(columns) if j in ruled and smooth[:, place].any()][:4]

    for extra, snap, *flips in product(range(FINEST), (True, False), *[(1, -1)] * len(either_way)):
        if not len(waiting):
            break
        before, exact = old[waiting], moves.values[waiting]
        signs = np.ones(len(columns))
        signs[either_way] = flips
        trial = exact.copy()
        rounded = _round(card, referee, before, exact, columns, decimals + extra, signs, bool(snap))
        trial[:, columns] = np.where(smooth[waiting], rounded, exact[:, columns])
        price, optimum = referee.cost(before, trial), moves.cost[waiting]
        works = (card.score(trial) >= margin) & (price <= optimum * (1 + PREMIUM) + 1e-6)
        works &= affordable(price, referee.spec.budget) == affordable(optimum, referee.spec.budget)
        works &= ~referee.breaks_rules(before, trial)
        for column in set(columns).intersection(referee.slots.tabled):
            works &= referee.slots.find(column, trial[:, column]) == referee.slots.find(
                column, exact[:, column]
            )
        values[waiting[works]], cost[waiting[works]] = trial[works], price[works]
        waiting = waiting[~works]
    return Moves(values, cost, moves.proved)


def _first_decimals(referee: Referee, columns: list[int]) -> np.ndarray:
    """Features in one rule share a grid, so that a tie between them survives rounding."""
    decimals = np.maximum(0, 3 - np.floor(np.log10(referee.units[columns])))
    for rule in referee.rules:
        shared = np.isin(columns, [referee.columns[name] for name in rule.features])
        decimals[shared] = decimals[shared].max(initial=0)
    return np.minimum(decimals, 200)


def _round(
    card: Scorecard,
    referee: Referee,
    old: np.ndarray,
    new: np.ndarray,
    columns: list[int],
    decimals: np.ndarray,
    signs: np.ndarray,
    snap: bool,
) -> np.ndarray:
    """Round toward a higher score, or deeper into the new bin, but never past a limit or the old value."""
    before, exact, grid = old[:, columns], new[:, columns], 10.0**decimals
    slopes, onward = card.slopes[columns], np.sign(exact - before)
    way = signs * np.where(slopes != 0, np.sign(slopes), onward)
    nearest = np.rint(exact * grid)
    # A value that is round but for the search's safety margin is tried as it is first.
    on_grid = snap & (np.abs(exact - nearest / grid) <= 1e-10 * referee.units[columns])
    if referee.slots.tabled:
        for place in np.flatnonzero(np.isin(columns, referee.slots.tabled)):
            found = partial(referee.slots.find, columns[place])
            on_grid[:, place] &= found(exact[:, place]) == found(nearest[:, place] / grid[place])
    rounded = (nearest + way * (~on_grid & (way * (exact - nearest / grid) > 0))) / grid
    low, high = referee.bounds(before, columns)
    rounded = np.clip(rounded, _inward(low, grid, 1), _inward(high, grid, -1))
    return np.where(np.sign(rounded - before) == onward, rounded, before) + 0.0


def _inward(limit: np.ndarray, grid: np.ndarray, way: int) -> np.ndarray:
    nearest = np.rint(limit * grid)
    with np.errstate(invalid="ignore"):
        return (nearest + way * (way * (limit - nearest / grid) > 4e-16 * np.abs(limit))) / grid
