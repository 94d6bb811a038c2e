"""Make a plan survive in a column of single precision, which holds about seven digits."""

from itertools import product

import numpy as np

from upstep.models.interface import Model, in_same_pieces
from upstep.response.moves import Moves, changed
from upstep.response.printing import ruled_columns
from upstep.response.referee import Referee
from upstep.spec.decimals import as_printed


def make_storable(
    model: Model, referee: Referee, old: np.ndarray, moves: Moves, margin: float, single: np.ndarray
) -> tuple[Moves, np.ndarray]:
    """Keep each plan that still works once stored, and shift the others to values that their columns hold.

    `single` flags those columns. Also return the rows for which no such values work.
    """
    values, cost = moves.values.copy(), moves.cost.copy()
    nearest, cells = values.copy(), changed(old, values) & single & ~np.isnan(values)
    nearest[cells] = as_printed(values[cells].astype(np.float32))
    waiting = np.flatnonzero(changed(values, nearest).any(axis=1))
    either_way = ruled_columns(referee, single)
    # A tie between two columns may have no solution in seven digits. Then the rule is kept to those seven.
    for exact_rules, flips in product((True, False), [None, *product(*[(1, -1)] * len(either_way))]):
        if not len(waiting):
            break
        before, new, trial = old[waiting], values[waiting], nearest[waiting]
        low, high = referee.bounds(before)
        if flips is not None:
            way = np.where(model.slopes != 0, np.sign(model.slopes), np.sign(new - before))
            way[:, either_way] *= flips
            trial = _beyond(new, trial, way)
            trial = np.where((trial < low) | (trial > high), _beyond(new, nearest[waiting], -way), trial)
        works = (model.score(trial) >= margin) & ~((trial < low) | (trial > high)).any(axis=1)
        broken = referee.breaks_rules(before, trial) | referee.overdrags(before, trial)
        works &= ~(broken if exact_rules else referee.knocked_out(trial))
        works &= in_same_pieces(model, trial, new)
        if flips is not None:
            values[waiting[works]], cost[waiting[works]] = trial[works], referee.cost(before, trial)[works]
        waiting = waiting[~works]
    return Moves(values, cost, moves.proved), waiting


def storage_error(model: Model, values: np.ndarray, single: np.ndarray) -> np.ndarray:
    """Bound the score that storing each row can lose."""
    return np.finfo(np.float32).eps * 2 * np.nan_to_num(np.abs(values * single)) @ np.abs(model.slopes)


def _beyond(new: np.ndarray, nearest: np.ndarray, way: np.ndarray) -> np.ndarray:
    """Return the first values that can be stored, going one way from the new ones."""
    short, beyond = way * (new - nearest) > 0, nearest.copy()
    toward = (way[short] * np.inf).astype(np.float32)
    beyond[short] = as_printed(np.nextafter(nearest[short].astype(np.float32), toward))
    return beyond
