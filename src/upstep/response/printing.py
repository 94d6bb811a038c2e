"""Round a move to values that a person can read, without losing approval."""

from itertools import product

import numpy as np

from upstep.response.moves import Moves, Referee, affordable
from upstep.response.scorecard import BLOCK_CELLS, Scorecard
from upstep.threads import parallel_map

PREMIUM = 1e-3  # rounding may raise a cost by this share
FINEST = 12  # further decimals to try before a move is left as it is
EITHER_WAY = 4  # a feature in a rule may have to round against its gain, so this many are tried both ways


def round_moves(card: Scorecard, referee: Referee, old: np.ndarray, moves: Moves, margin: float) -> Moves:
    """Give each move the fewest decimals with which it still works, from a thousandth of `unit_change` on."""
    smooth = np.array([f.step == 0 and (f.actionable or f.follows) for f in referee.slots.features])
    if not smooth.any():
        return moves
    decimals, ruled = _first_decimals(referee, smooth)
    values, cost = moves.values.copy(), moves.cost.copy()

    def round_block(waiting: np.ndarray) -> None:
        for extra, snap, *flips in product(range(FINEST), (True, False), *[(1, -1)] * len(either_way)):
            before, exact, signs = old[waiting], values[waiting], np.ones(len(smooth))
            signs[either_way] = flips
            trial = _round(card, referee, before, exact, moved[waiting], decimals + extra, signs, bool(snap))
            price = referee.cost(before, trial)
            works = _is_as_good(referee, exact, cost[waiting], trial, price)
            works &= (card.score(trial) >= margin) & ~referee.breaks_rules(before, trial)
            values[waiting[works]], cost[waiting[works]] = trial[works], price[works]
            if not len(waiting := waiting[~works]):
                return

    moved = ((values > old) | (values < old)) & smooth
    either_way = np.flatnonzero(ruled & moved.any(axis=0))[:EITHER_WAY]
    movers, size = np.flatnonzero(moved.any(axis=1)), max(BLOCK_CELLS // len(smooth), 256)
    parallel_map(round_block, [movers[start : start + size] for start in range(0, len(movers), size)])
    return Moves(values, cost, moves.proved)


def _first_decimals(referee: Referee, smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Also flag the features in rules. Those of one rule share a grid, so that a tie survives rounding."""
    decimals, ruled = np.zeros(len(smooth)), np.zeros_like(smooth)
    decimals[smooth] = np.clip(3 - np.floor(np.log10(referee.units[smooth])), 0, 200)
    for rule in referee.rules:
        shared = [referee.columns[name] for name in rule.features]
        decimals[shared], ruled[shared] = np.where(smooth[shared], decimals[shared].max(), 0), True
    return decimals, ruled


def _is_as_good(
    referee: Referee, exact: np.ndarray, optimum: np.ndarray, trial: np.ndarray, price: np.ndarray
) -> np.ndarray:
    """Flag the rounded moves that keep their bins and their status, and cost hardly more."""
    good = price <= optimum * (1 + PREMIUM) + 1e-6
    good &= affordable(price, referee.spec.budget) == affordable(optimum, referee.spec.budget)
    for column in referee.slots.tabled:
        good &= referee.slots.find(column, trial[:, column]) == referee.slots.find(column, exact[:, column])
    return good


def _round(
    card: Scorecard,
    referee: Referee,
    old: np.ndarray,
    new: np.ndarray,
    moved: np.ndarray,
    decimals: np.ndarray,
    signs: np.ndarray,
    snap: bool,
) -> np.ndarray:
    """Round toward a higher score, or deeper into the new bin, but never past a limit or the old value."""
    cells = np.flatnonzero(moved)
    columns = cells % moved.shape[1]
    before, exact, grid = old.take(cells), new.take(cells), (10.0**decimals)[columns]
    onward, uphill = np.sign(exact - before), np.sign(card.slopes)[columns]
    way = signs[columns] * np.where(uphill != 0, uphill, onward)
    nearest = np.rint(exact * grid)
    off = exact - nearest / grid
    # A value that is round but for the search's safety margin is tried as it is first.
    on_grid = snap & (np.abs(off) <= (1e-10 * referee.units)[columns])
    for column in referee.slots.tabled:
        own = np.flatnonzero(on_grid & (columns == column))
        bins = (referee.slots.find(column, values) for values in (exact[own], nearest[own] / grid[own]))
        on_grid[own] = np.equal(*bins)
    rounded = (nearest + way * (~on_grid & (way * off > 0))) / grid
    low, high = referee.bounds(before, columns)
    for limit, inward in ((low, 1), (high, -1)):
        past = np.flatnonzero(inward * (limit - rounded) > 0)
        rounded[past] = _inside(limit[past], grid[past], inward)
    trial = np.array(new, order="C")
    trial.put(cells, np.where(np.sign(rounded - before) == onward, rounded, before) + 0.0)
    return trial


def _inside(limit: np.ndarray, grid: np.ndarray, inward: int) -> np.ndarray:
    """Return the point of the grid that is nearest to a limit, without being past it."""
    nearest = np.rint(limit * grid)
    return (nearest + inward * (inward * (limit - nearest / grid) > 4e-16 * np.abs(limit))) / grid
