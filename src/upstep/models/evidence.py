"""How many independent people a set of weighted rows is worth.

Each row has a weight and a *unit*: the weight of the one person behind it. A row that stands alone is its
own unit, copies of a row share the unit that they add up to, and a row that counts people has a unit of 1.
"""

import numpy as np
import polars as pl

from upstep.people.encode import People

# Rows are coarse if, by chance alone, each would have this many twins. Equal rows are then different people.
CHANCE_TWINS = 0.25


def are_counts(people: People) -> bool:
    """Whether weights count people: they are whole, and coarse rows that would repeat each stand once."""
    if (people.weights != np.rint(people.weights)).any() or not _coarse(people.values):
        return False
    rows = np.column_stack([people.values, people.favorable]) if len(people.favorable) else people.values
    return bool(np.bincount(_alike(rows)).max() == 1)


def weigh(values: np.ndarray, weights: np.ndarray, counts: bool) -> np.ndarray:
    """Return each row's weight, and that times its unit, with shape (2, rows). Both add up over rows."""
    if counts:
        return np.array([weights, weights])
    rows = _alike(values)
    together = np.bincount(rows, weights)
    # Even among fine rows a crowd can be alike, such as those with no record, so a unit has a limit.
    limit = 2 * max(weights.max(), 0 if _coarse(values) else np.quantile(together, 0.9))
    return np.array([weights, weights * np.minimum(together[rows], limit)])


def total(flags: np.ndarray, weighed: np.ndarray | None) -> np.ndarray:
    """Add up what `weigh` gave the flagged rows. Without weights, each row is one person."""
    return np.array([np.count_nonzero(flags)] * 2, float) if weighed is None else weighed @ flags


def effective_counts(cells: np.ndarray) -> np.ndarray:
    """Turn the totals of some cells, with shape (2, cells), into counts of a plain sample that is as sure.

    The variance of a cell's share p is p (1 - p) / weight, times (1 - p) · the mean unit inside it plus
    p · the mean unit outside. The counts keep the shares, at the size that the least sure cell allows.
    """
    weights, squares = np.maximum(cells, 0)
    weight, square = weights.sum(), squares.sum()
    if not weight or np.array_equal(weights, squares):
        return weights
    shares = weights / weight
    some = (shares > 1e-9) & (shares < 1 - 1e-9)
    shares, inside, own = shares[some], weights[some], squares[some]
    units = (1 - shares) * own / inside + shares * (square - own) / (weight - inside)
    return weights / units.max(initial=square / weight)


def _alike(values: np.ndarray) -> np.ndarray:
    """Number the rows from 0, so that equal ones share a number."""
    return np.unique(pl.from_numpy(values, orient="row").hash_rows().to_numpy(), return_inverse=True)[1]


def _coarse(values: np.ndarray) -> bool:
    others = len(values) - 1
    twins = float(others)
    for column in values.T:
        if twins < CHANCE_TWINS:
            break
        counts = np.unique(column, return_counts=True)[1]
        twins *= float(counts @ (counts - 1)) / len(values) / others
    return twins >= CHANCE_TWINS
