"""Round a move to values that a person can read, without losing approval."""

from itertools import product

import numpy as np

from upstep.models.interface import Model, in_same_pieces
from upstep.response.interface import Response
from upstep.response.moves import Budget, Moves, Request, affordable, of_rows
from upstep.response.referee import Referee
from upstep.spec.decimals import POWERS_OF_TEN
from upstep.threads import parallel_map

PREMIUM = 1e-3  # rounding may raise a cost by this share
FINEST = 12  # further decimals to try before a move is left as it is
EITHER_WAY = 4  # a feature in a rule may have to round against its gain, so this many are tried both ways
ON_GRID = 1e-10  # in cost units: a value this near a round one is off it only by the search's safety margin
TRIALS = 400  # roundings that are checked in one go take hardly longer than one
BLOCK_CELLS = 2**16  # moves are rounded in blocks that stay in the cache


class Rounder:
    """Rounds the moves that a response makes against a model."""

    def __init__(self, model: Model, response: Response) -> None:
        self.model, self.referee, actions = model, response.referee, response.actions
        limits = {shift.column: shift.limits for shift in actions.shifts("all")} | actions.followers
        columns = range(len(actions.columns))
        self._smooth = np.array([column in limits and not limits[column].step for column in columns])
        self._rounds = bool(self._smooth.any())
        self._follows = np.array([column in actions.followers for column in columns])
        either_way = ruled_columns(self.referee, self._smooth)
        # The ways to round, in order: further decimals, how near is on the grid, and a sign a column.
        ways = np.array(list(product(range(FINEST), (ON_GRID, -1), *[(1, -1)] * len(either_way))))
        self._ways = np.ones((len(ways), 2 + len(columns)))
        self._ways[:, [0, 1, *(2 + column for column in either_way)]] = ways

    def __call__(self, old: np.ndarray, moves: Moves, request: Request) -> Moves:
        """Give each move the fewest decimals with which it works, from a thousandth of `unit_change` on."""
        if not self._rounds:
            return moves
        values, cost = moves.values.copy(), moves.cost.copy()
        model, referee = self.model, self.referee

        def round_block(rows: np.ndarray) -> None:
            units = self._units(old[rows], values[rows])
            decimals, waiting, tried = self._first_decimals(units), np.arange(len(rows)), 0
            while len(waiting) and tried < len(self._ways):
                # After the first way, the few people who are left try many at once.
                ways = self._ways[tried : tried + max(1, min(8 * tried, TRIALS // len(waiting)))]
                people, tried = np.repeat(waiting, len(ways)), tried + len(ways)
                own, way = rows[people], np.tile(ways, (len(waiting), 1)) if len(ways) > 1 else ways
                before, exact, each = old[own], values[own], people if len(units) > 1 else slice(None)
                grids = decimals[each] + way[:, :1].astype(int), way[:, 1:2] * units[each]
                trial = self._round(before, exact, moved[own], *grids, way[:, 2:])
                price = referee.cost(before, trial)
                works = _costs_as_much(price, cost[own], [of_rows(c, own) for c in request.cutoffs])
                works &= in_same_pieces(model, trial, exact) & ~referee.overdrags(before, trial)
                works = (works & self._wins(before, trial, request.margin)).reshape(-1, len(ways))
                done = works.any(axis=1)
                firsts = (np.arange(len(waiting)) * len(ways) + works.argmax(axis=1))[done]
                values[own[firsts]], cost[own[firsts]], waiting = trial[firsts], price[firsts], waiting[~done]
            self._drop_needless(old, values, cost, rows, request.margin)

        moved = ((values > old) | (values < old)) & self._smooth
        movers, size = np.flatnonzero(moved.any(axis=1)), max(BLOCK_CELLS // old.shape[1], 256)
        parallel_map(round_block, [movers[start : start + size] for start in range(0, len(movers), size)])
        return Moves(values, cost, moves.proved)

    def _wins(self, old: np.ndarray, new: np.ndarray, margin: float) -> np.ndarray:
        return (self.model.score(new) >= margin) & ~self.referee.breaks_rules(old, new)

    def _units(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Return each feature's unit, in one row or else a row a person. A follower's is near its move."""
        units = self.referee.units
        if not self.referee.dragging:
            return units[None]
        sizes = np.nan_to_num(np.abs(new - old))
        return np.where(self._follows, np.clip(units, sizes / 1000, sizes * 10), units)

    def _first_decimals(self, units: np.ndarray) -> np.ndarray:
        """The features of one rule share a grid, so that a tie survives rounding.

        Whole numbers keep their last digits, down to a millionth of the unit.
        """
        wanted = 3 - np.floor(np.log10(np.where(self._smooth & (units > 0), units, 1e300)))
        decimals = np.minimum(np.maximum(wanted, 0), wanted + 3).astype(int)
        for rule in self.referee.rules:
            shared = [self.referee.columns[name] for name in rule.features]
            decimals[:, shared] = decimals[:, shared].max(axis=1, keepdims=True)
        return decimals

    def _round(
        self,
        old: np.ndarray,
        new: np.ndarray,
        moved: np.ndarray,
        decimals: np.ndarray,
        snap: np.ndarray,
        signs: np.ndarray,
    ) -> np.ndarray:
        """Round toward a higher score, or deeper into the new piece, but never past a limit or the old value.

        A value within `snap` of the grid goes to the nearest point.
        """
        model, cells = self.model, np.flatnonzero(moved)
        columns = cells % moved.shape[1]
        before, exact = old.take(cells), new.take(cells)
        places = cells if len(decimals) > 1 else columns
        # Only the powers of ten from 1 up are exact, so a grid is one over another.
        fine, coarse = (POWERS_OF_TEN.take(sign * decimals, mode="clip").take(places) for sign in (1, -1))
        onward, uphill = np.sign(exact - before), np.sign(model.slopes)[columns]
        way = signs.take(cells if len(signs) > 1 else columns) * np.where(uphill != 0, uphill, onward)
        count = np.rint(exact * fine / coarse)
        nearest = count * coarse / fine
        on_grid = np.abs(exact - nearest) <= snap.take(places)
        for column in model.piecewise:
            own = np.flatnonzero(on_grid & (columns == column))
            on_grid[own] = model.pieces(column, exact[own]) == model.pieces(column, nearest[own])
        count += way * (~on_grid & (way * (exact - nearest) > 0))
        rounded, (low, high) = count * coarse / fine, self.referee.bounds(before, columns)
        rounded = (count + (rounded < low) - (rounded > high)) * coarse / fine
        trial = np.array(new, order="C")
        trial.put(cells, np.where(np.sign(rounded - before) == onward, rounded, before) + 0.0)
        return trial

    def _drop_needless(
        self, old: np.ndarray, values: np.ndarray, cost: np.ndarray, rows: np.ndarray, margin: float
    ) -> None:
        """Undo, in place, each small change that the rounding of the others has made needless."""
        referee, new = self.referee, values[rows]
        gains = (new - old[rows]) * self.model.slopes
        needless = (gains > 0) & (gains <= (self.model.score(new) - margin)[:, None])
        needless[:, [referee.columns[name] for rule in referee.dragging for name in rule.features]] = False
        for column in np.flatnonzero(needless.any(axis=0)):
            own = rows[needless[:, column]]
            before, trial = old[own], values[own]
            trial[:, column] = before[:, column]
            price = referee.cost(before, trial)
            works = (price <= cost[own]) & self._wins(before, trial, margin)
            values[own[works]], cost[own[works]] = trial[works], price[works]


def ruled_columns(referee: Referee, among: np.ndarray) -> list[int]:
    """List the columns that are worth rounding both ways."""
    ruled = (referee.columns[name] for name in referee.guarded)
    return sorted(column for column in ruled if among[column])[:EITHER_WAY]


def _costs_as_much(price: np.ndarray, optimum: np.ndarray, cutoffs: list[Budget]) -> np.ndarray:
    """Flag the prices that are hardly above the optimum, and on its side of each cutoff."""
    flags = price <= optimum * (1 + PREMIUM) + 1e-6
    for cutoff in cutoffs:
        flags &= affordable(price, cutoff) == affordable(optimum, cutoff)
    return flags
