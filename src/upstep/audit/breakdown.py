"""An evaluation by true label and by group, with intervals and gaps."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from upstep.display import Grid, number, percent
from upstep.policy.evaluation import ROWS, SQUARES, Evaluation
from upstep.policy.game import OUTCOMES
from upstep.spec.privacy import FEWEST_ROWS

_Z = 1.959964  # for 95%


def wilson(share: np.ndarray, count: float) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's score interval for a share of `count` observations."""
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = _Z * np.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return np.maximum(centre - half, 0), np.minimum(centre + half, 1)


def sizeable_groups(evaluation: Evaluation) -> Iterator[tuple[str, str, Evaluation]]:
    for column, values in evaluation.groups.items():
        yield from (
            (column, value, own)
            for value, own in values.items()
            if own.rows >= FEWEST_ROWS and own.sums[:, :4].any()
        )


def outcome_split(evaluation: Evaluation) -> pl.DataFrame:
    sums = evaluation.sums
    slices = [
        ("all", "Everyone", sums.sum(axis=0)),
        ("label", "Favorable", sums[1]),
        ("label", "Unfavorable", sums[0]),
    ]
    slices += [(column, value, own.sums.sum(axis=0)) for column, value, own in sizeable_groups(evaluation)]
    rows = []
    for by, value, own in slices:
        if weight := own[:4].sum():
            shares = own[:4] / weight
            lows, highs = wilson(shares, weight**2 / own[SQUARES])  # Kish's count, for unequal weights
            rows += [
                (by, value, int(own[ROWS]), *cells)
                for cells in zip(OUTCOMES, shares, lows, highs, strict=True)
            ]
    return pl.DataFrame(rows, ["by", "value", "rows", "outcome", "share", "low", "high"], orient="row")


def gaps(evaluation: Evaluation) -> pl.DataFrame:
    names = ["approved_as_is", "approval_rate", "recourse_fraction", "burden", "locked_out"]
    rows = [
        (column, *(getattr(own, name) for name in names)) for column, _, own in sizeable_groups(evaluation)
    ]
    schema = {"group": pl.String} | dict.fromkeys(names, pl.Float64)
    table = pl.DataFrame(rows, schema, orient="row").fill_nan(None)
    rates, others = pl.col(names[:2]), pl.col(names[2:])
    ratios = (rates.min() / rates.max()).name.suffix("_ratio")
    widths = (others.max() - others.min()).name.suffix("_gap")
    return table.group_by("group", maintain_order=True).agg(ratios, widths).fill_null(np.nan)


def slice_name(by: str, value: str, place: int) -> str:
    return value if by in ("all", "label") and place < 3 else f"{by}: {value}"


def split_grid(split: pl.DataFrame) -> Grid:
    rows = []
    for place, own in enumerate(split.iter_slices(len(OUTCOMES))):
        cells = [
            f"{share:.1%} ({100 * low:.1f}–{100 * high:.1f})"
            for share, low, high in own.select("share", "low", "high").iter_rows()
        ]
        rows.append([slice_name(own["by"][0], own["value"][0], place), *cells])
    return Grid("Outcome split, with 95% intervals", ["Who", *(name.capitalize() for name in OUTCOMES)], rows)


def group_grid(evaluation: Evaluation) -> Grid:
    rows = [
        [
            f"{column}: {value}",
            f"{own.rows:,}",
            *map(percent, (own.approved_as_is, own.approval_rate, own.recourse_fraction, own.locked_out)),
            number(own.burden),
        ]
        for column, value, own in sizeable_groups(evaluation)
    ]
    hidden = sum(map(len, evaluation.groups.values())) - len(rows)
    groups, are = ("group", "is") if hidden == 1 else ("groups", "are")
    note = f"{hidden} {groups} with fewer than {FEWEST_ROWS} rows {are} not shown." if hidden else ""
    return Grid(
        "By group",
        ["Group", "Rows", "Approved as is", "After gaming", "Recourse", "Locked out", "Burden"],
        rows,
        note,
    )


def gap_grid(table: pl.DataFrame) -> Grid:
    rows = [
        [column, number(before), number(after), percent(recourse), number(burden), percent(locked)]
        for column, before, after, recourse, burden, locked in table.iter_rows()
    ]
    header = ["Group", "Approval ratio", "After gaming", "Recourse gap", "Burden gap", "Lock-out gap"]
    return Grid(
        "Between groups",
        header,
        rows,
        "A ratio is the lowest rate over the highest; a gap is the widest difference.",
    )
