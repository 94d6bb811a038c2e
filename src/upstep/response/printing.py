"""Round a move to values that a person can read, without losing approval."""

from itertools import product

import numpy as np

from upstep.models.scorecard import BLOCK_CELLS, Scorecard
from upstep.response.moves import Moves, affordable
from upstep.response.referee import Referee
from upstep.spec.decimals import POWERS_OF_TEN
from upstep.threads import parallel_map

PREMIUM = 1e-3  # rounding may raise a cost by this share
FINEST = 12  # further decimals to try before a move is left as it is
EITHER_WAY = 4  # a feature in a rule may have to round against its gain, so this many are tried both ways
ON_GRID = 1e-10  # in cost units: a value this near a round one is off it only by the search's safety margin


def round_moves(card: Scorecard, referee: Referee, old: np.ndarray, moves: Moves, margin: float) -> Moves:
    """Give each move the fewest decimals with which it still works, from a thousandth of `unit_change` on."""
    smooth = referee.slots.smooth
    if not smooth.any():
        return moves
    values, cost = moves.values.copy(), moves.cost.copy()

    def round_block(rows: np.ndarray) -> None:
        units = _units(referee, old[rows], values[rows])
        decimals, waiting = _first_decimals(referee, smooth, units), np.arange(len(rows))
        for extra, snap, *flips in product(range(FINEST), (ON_GRID, -1), *[(1, -1)] * len(either_way)):
            own, signs = rows[waiting], np.ones(len(smooth))
            before, exact, signs[either_way] = old[own], values[own], flips
            people = waiting if len(units) > 1 else slice(None)
            grids = decimals[people] + extra, snap * units[people]
            trial = _round(card, referee, before, exact, moved[own], *grids, signs)
            price = referee.cost(before, trial)
            works = _is_as_good(referee, before, exact, cost[own], trial, price)
            works &= (card.score(trial) >= margin) & ~referee.breaks_rules(before, trial)
            values[own[works]], cost[own[works]] = trial[works], price[works]
            if not len(waiting := waiting[~works]):
                break
        _drop_needless(card, referee, old, values, cost, rows, margin)

    moved = ((values > old) | (values < old)) & smooth
    either_way = ruled_columns(referee, smooth)
    movers, size = np.flatnonzero(moved.any(axis=1)), max(BLOCK_CELLS // len(smooth), 256)
    parallel_map(round_block, [movers[start : start + size] for start in range(0, len(movers), size)])
    return Moves(values, cost, moves.proved)


def ruled_columns(referee: Referee, among: np.ndarray) -> list[int]:
    """List the columns that are worth rounding both ways."""
    ruled = (referee.columns[name] for name in referee.guarded)
    return sorted(column for column in ruled if among[column])[:EITHER_WAY]


def _units(referee: Referee, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return each feature's unit, in one row or else a row a person. A follower's is near its own move."""
    if not referee.dragging:
        return referee.units[None]
    sizes, follows = np.nan_to_num(np.abs(new - old)), [feature.follows for feature in referee.slots.features]
    return np.where(follows, np.clip(referee.units, sizes / 1000, sizes * 10), referee.units)


def _first_decimals(referee: Referee, smooth: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The features of one rule share a grid, so that a tie survives rounding.

    Whole numbers keep their last digits, down to a millionth of the unit.
    """
    wanted = 3 - np.floor(np.log10(np.where(smooth & (units > 0), units, 1e300)))
    decimals = np.minimum(np.maximum(wanted, 0), wanted + 3).astype(int)
    for rule in referee.rules:
        shared = [referee.columns[name] for name in rule.features]
        decimals[:, shared] = decimals[:, shared].max(axis=1, keepdims=True)
    return decimals


def _drop_needless(
    card: Scorecard,
    referee: Referee,
    old: np.ndarray,
    values: np.ndarray,
    cost: np.ndarray,
    rows: np.ndarray,
    margin: float,
) -> None:
    """Undo, in place, each small change that the rounding of the others has made needless."""
    new = values[rows]
    gains = (new - old[rows]) * card.slopes
    needless = (gains > 0) & (gains <= (card.score(new) - margin)[:, None])
    needless[:, [referee.columns[name] for rule in referee.dragging for name in rule.features]] = False
    for column in np.flatnonzero(needless.any(axis=0)):
        own = rows[needless[:, column]]
        before, trial = old[own], values[own]
        trial[:, column] = before[:, column]
        price = referee.cost(before, trial)
        works = (price <= cost[own]) & (card.score(trial) >= margin) & ~referee.breaks_rules(before, trial)
        values[own[works]], cost[own[works]] = trial[works], price[works]


def _is_as_good(
    referee: Referee,
    old: np.ndarray,
    exact: np.ndarray,
    optimum: np.ndarray,
    trial: np.ndarray,
    price: np.ndarray,
) -> np.ndarray:
    """Flag the rounded moves that keep their bins, status and hold on followers, and cost hardly more."""
    good = price <= optimum * (1 + PREMIUM) + 1e-6
    good &= affordable(price, referee.spec.budget) == affordable(optimum, referee.spec.budget)
    return good & referee.slots.alike(trial, exact) & ~referee.overdrags(old, trial)


def _round(
    card: Scorecard,
    referee: Referee,
    old: np.ndarray,
    new: np.ndarray,
    moved: np.ndarray,
    decimals: np.ndarray,
    snap: np.ndarray,
    signs: np.ndarray,
) -> np.ndarray:
    """Round toward a higher score, or deeper into the new bin, but never past a limit or the old value.

    A value within `snap` of the grid goes to the nearest point.
    """
    cells = np.flatnonzero(moved)
    columns = cells % moved.shape[1]
    before, exact = old.take(cells), new.take(cells)
    places = cells if len(decimals) > 1 else columns
    # Only the powers of ten from 1 up are exact, so a grid is one over another.
    fine, coarse = (POWERS_OF_TEN.take(sign * decimals, mode="clip").take(places) for sign in (1, -1))
    onward, uphill = np.sign(exact - before), np.sign(card.slopes)[columns]
    way = signs[columns] * np.where(uphill != 0, uphill, onward)
    count = np.rint(exact * fine / coarse)
    nearest = count * coarse / fine
    on_grid = np.abs(exact - nearest) <= snap.take(places)
    for column in referee.slots.tabled:
        own = np.flatnonzero(on_grid & (columns == column))
        on_grid[own] = referee.slots.find(column, exact[own]) == referee.slots.find(column, nearest[own])
    count += way * (~on_grid & (way * (exact - nearest) > 0))
    rounded, (low, high) = count * coarse / fine, referee.bounds(before, columns)
    rounded = (count + (rounded < low) - (rounded > high)) * coarse / fine
    trial = np.array(new, order="C")
    trial.put(cells, np.where(np.sign(rounded - before) == onward, rounded, before) + 0.0)
    return trial
