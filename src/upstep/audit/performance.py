"""Approvals, stability and, given labels, bad rates and AUC: for a batch and for each of its periods."""

from typing import Any

import numpy as np
import polars as pl

from upstep.audit.significance import OUTCOME, UNTESTED, Outcome, judge_rise, stability_index
from upstep.display import Grid, number, percent
from upstep.models.evidence import effective_counts
from upstep.models.performance import Performance, measure_performance
from upstep.models.reference import Reference
from upstep.policy.evaluation import share

REFERENCE, BATCH = "(reference)", "(batch)"
SCORE_BITS = 11  # scores that agree this far are tallied together, which bounds the memory of an AUC
_FIGURES = ("approval_rate", "score_psi", "bad_rate", "approved_bad_rate", "auc", "auc_error")
_SCHEMA = {"period": pl.String, "rows": pl.Int64, "labelled": pl.Int64} | dict.fromkeys(_FIGURES, pl.Float64)


def tally(
    reference: Reference,
    scores: np.ndarray,
    labels: np.ndarray,
    periods: np.ndarray,
    weighed: np.ndarray | None,
) -> pl.DataFrame:
    """Total the rows that share a period, a label and nearly a score."""
    fractions, powers = np.frexp(np.where(np.isnan(labels), np.sign(scores), scores))  # no label, no AUC
    weight, square = np.ones((2, len(scores))) if weighed is None else weighed
    keys = {
        "period": periods,
        "label": labels,
        "cell": np.searchsorted(reference.score_cells().edges, scores),
        "score": np.ldexp(np.floor(np.ldexp(fractions, SCORE_BITS)), powers - SCORE_BITS),
    }
    return merged(
        pl.DataFrame(keys | {"rows": np.ones(len(scores), int), "weight": weight, "square": square})
    )


def merged(*tallies: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(tallies).group_by("period", "label", "cell", "score", maintain_order=True).sum()


def score_counts(reference: Reference, batch: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the people in each cell of the score, before and now."""
    before = np.array(reference.score_cells().counts, float)
    totals = [np.bincount(batch["cell"], batch[own], len(before)) for own in ("weight", "square")]
    return before, effective_counts(np.array(totals, float))


def by_period(reference: Reference, batch: pl.DataFrame, names: list[str], rate: float) -> pl.DataFrame:
    """Test whether the approved go bad more often than the reference's did.

    That is the one figure which can be compared when only the approved have labels.
    """
    spans = [(BATCH, batch), *((name, batch.filter(period=place)) for place, name in enumerate(names))]
    before = reference.performance
    first = {"period": REFERENCE, "approval_rate": reference.approved / reference.rows}
    lines = [first | _figures(before) | UNTESTED._asdict()]
    for name, own in spans:
        scores, labels = own["score"].to_numpy(), own["label"].to_numpy()
        weighed = own.select("weight", "square").to_numpy().T
        now, outcome = measure_performance(scores, labels, weighed), UNTESTED
        if before and now and before.approved_bad_rate is not None and now.approved_bad_rate is not None:
            outcome = judge_rise(
                before.approved_bad_rate,
                before.approved,
                now.approved_bad_rate,
                now.approved,
                rate / len(spans),
            )
        counts, filled = score_counts(reference, own)
        line = {
            "period": name,
            "rows": own["rows"].sum(),
            "labelled": own["rows"].filter(~np.isnan(labels)).sum(),
            "approval_rate": share(weighed[0] @ (scores >= 0), weighed[0].sum()),
            "score_psi": stability_index(counts, filled) if filled.any() else None,
            "auc_error": _auc_error(now.auc, labels, weighed) if now and now.auc is not None else None,
        }
        lines.append(line | _figures(now) | outcome._asdict())
    return pl.DataFrame(lines, _SCHEMA | OUTCOME).fill_nan(None)


def stability_grid(table: pl.DataFrame, periods: pl.DataFrame) -> Grid:
    """`periods` has the test of each period's score."""
    outcomes = [["", ""]] * 2 + [Outcome(*own).cells("DRIFT") for own in periods.select(*OUTCOME).rows()]
    lines = [
        [own["period"], _count(own["rows"]), percent(own["approval_rate"]), number(own["score_psi"], 3), *end]
        for own, end in zip(_lines(table), outcomes, strict=True)
    ]
    return Grid("The score by period", ["Period", "Rows", "Approved", "Score PSI", "p-value", ""], lines)


def performance_grid(table: pl.DataFrame) -> Grid:
    lines = []
    for own in _lines(table):
        line = [own["period"], _count(own["labelled"]), percent(own["bad_rate"])]
        line += [percent(own["approved_bad_rate"]), number(own["auc"], 3), number(own["auc_error"], 3)]
        outcome = Outcome(*(own[name] for name in OUTCOME)).cells("WORSE")
        lines.append(line + (outcome if own["period"] != REFERENCE else ["", ""]))
    header = ["Period", "Labelled", "Bad rate", "Of approved", "AUC", "±", "p-value", ""]
    note = (
        "The test is of the bad rate of the approved. The reference's figures are of the rows that the rule "
        "was made on, and AUC falls if only the approved have labels. ± is its standard error."
    )
    return Grid("Performance", header, lines, note)


def _lines(table: pl.DataFrame) -> list[dict[str, Any]]:
    return table.with_columns(pl.col(_FIGURES).fill_null(np.nan)).to_dicts()


def _count(rows: int | None) -> str:
    return "" if rows is None else f"{rows:,}"


def _auc_error(auc: float, labels: np.ndarray, weighed: np.ndarray) -> float:
    """Return Hanley and McNeil's standard error, with Newcombe's mean of the two class sizes."""
    good, bad = (weight**2 / square for weight, square in (weighed @ (labels == own) for own in (1, 0)))
    pairs = (1 - auc) / (2 - auc) + auc / (1 + auc)
    return float(np.sqrt(auc * (1 - auc) * (1 + ((good + bad) / 2 - 1) * pairs) / (good * bad)))


def _figures(performance: Performance | None) -> dict[str, Any]:
    return performance.model_dump(exclude={"approved"}) if performance else {}
