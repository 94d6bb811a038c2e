"""Compare a new batch with the rows that a model was made for: drift, and bunching above the threshold."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtrc
from scipy.stats import hypergeom

from upstep.display import Grid, Result, number, percent
from upstep.errors import DataError, ModelError, UpstepError
from upstep.files.columns import Columns
from upstep.files.part import Part
from upstep.people.encode import Encoder
from upstep.people.partitions import open_table
from upstep.policy.policy import Policy
from upstep.policy.reference import Reference, count_cells
from upstep.response.scorecard import Scorecard


@dataclass(frozen=True, repr=False)
class Monitoring(Result):
    """What has changed. Half of the false-alarm rate goes to drift and half to bunching."""

    rows: int
    false_alarm_rate: float
    drift: pl.DataFrame  # a feature a line: its population stability index, p-value and alarm
    bands: pl.DataFrame  # a band of scores from 0 up a line: its share before and now, p-value and alarm
    approval_before: float
    approval_now: float

    @property
    def drifted(self) -> list[str]:
        return self.drift.filter("alarm")["feature"].to_list()

    @property
    def bunching(self) -> bool:
        return bool(self.bands["alarm"].any())

    @property
    def alarm(self) -> bool:
        return self.bunching or bool(self.drifted)

    def to_polars(self) -> pl.DataFrame:
        return self.drift

    def to_dict(self) -> dict[str, Any]:
        verdicts = {"alarm": self.alarm, "bunching": self.bunching, "drifted": self.drifted}
        return verdicts | vars(self) | {"drift": self.drift.to_dicts(), "bands": self.bands.to_dicts()}

    def grids(self) -> list[Grid]:
        drift = [
            [name, number(psi, 3), f"{p:.2g}", "DRIFT" * alarm]
            for name, psi, p, alarm in self.drift.sort("p_value").iter_rows()
        ]
        bands = [
            [f"0 to {top:.3g}", percent(was), percent(now), f"{p:.2g}", "BUNCHING" * alarm]
            for top, was, now, p, alarm in self.bands.iter_rows()
        ]
        findings = []
        if self.bunching:
            findings.append("People bunch just above the threshold, the mark of a response to the rule.")
        if self.drifted:
            findings.append(f"{len(self.drifted)} of {len(drift)} features have drifted.")
        verdict = " ".join(findings) or "No alarm."
        note = (
            f"{verdict} {percent(self.approval_now)} of {self.rows:,} rows are approved, against "
            f"{percent(self.approval_before)} before. An unchanged population raises an alarm at most "
            f"{100 * self.false_alarm_rate:g}% of the time."
        )
        return [
            Grid("Drift", ["Feature", "PSI", "p-value", ""], drift),
            Grid("Scores just above the threshold", ["Scores", "Before", "Now", "p-value", ""], bands, note),
        ]


def monitor(policy: Policy, X: Any, *, false_alarm_rate: float = 0.01, client: Any = None) -> Monitoring:
    """Test a batch, which needs no labels, against the reference that the model stores."""
    reference = policy.reference
    if reference is None:
        raise ModelError("this model has no reference to compare with. Import it again with reference data.")
    if not 0 < false_alarm_rate < 1:
        raise UpstepError(f"false_alarm_rate must be between 0 and 1, not {false_alarm_rate}.")
    table = open_table(X, Columns.of(policy.spec), client=client)
    parts = table.map(partial(_count, policy.card, reference), "Monitoring")
    (rows, approved, *in_bands), *cells = (np.sum(own, axis=0) for own in zip(*parts, strict=True))
    if not rows:
        raise DataError("the table has no rows.")

    tests = [
        _compare(np.array(profile.counts), own)
        for profile, own in zip(reference.features.values(), cells, strict=True)
    ]
    drift = pl.DataFrame(
        [(name, *test) for name, test in zip(reference.features, tests, strict=True)],
        ["feature", "psi", "p_value"],
        orient="row",
    )
    before, now = np.array(reference.band_counts, int), np.array(in_bands, int)
    # Fisher's exact test, one-sided.
    p_values = hypergeom.sf(now - 1, reference.rows + rows, before + now, rows)
    bands = pl.DataFrame(
        {
            "top": np.array(reference.band_tops),
            "before": before / reference.rows,
            "now": now / rows,
            "p_value": p_values,
        }
    )
    drift, bands = (
        own.with_columns(alarm=pl.col("p_value") < false_alarm_rate / 2 / max(own.height, 1))
        for own in (drift, bands)
    )
    return Monitoring(
        int(rows), false_alarm_rate, drift, bands, reference.approved / reference.rows, float(approved / rows)
    )


def _count(card: Scorecard, reference: Reference, part: Part) -> list[np.ndarray]:
    values = Encoder(card.slots.spec).admit(part).values
    scores = card.score(values)
    totals = [
        len(scores),
        np.sum(scores >= 0),
        *(np.sum((scores >= 0) & (scores <= top)) for top in reference.band_tops),
    ]
    profiles = enumerate(reference.features.values())
    return [
        np.array(totals),
        *(count_cells(card.slots, j, profile.edges, values[:, j]) for j, profile in profiles),
    ]


def _compare(before: np.ndarray, now: np.ndarray) -> tuple[float, float]:
    """Return the population stability index, and the p-value of Pearson's test that nothing has changed."""
    counts = np.array([before, now], float)
    counts = counts[:, np.argsort(counts.sum(axis=0))]
    # The test needs about ten expected rows a cell, so the smallest cells are pooled until they have that.
    expected = counts.sum(axis=0) * counts.sum(axis=1).min() / counts.sum()
    small = max(np.count_nonzero(expected < 10), 1)
    small += expected[:small].sum() < 10
    counts = np.column_stack([counts[:, :small].sum(axis=1), counts[:, small:]])
    if counts.shape[1] < 2:
        return 0.0, 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    old, new = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    statistic = ((counts - expected) ** 2 / expected).sum()
    return float((new - old) @ np.log(new / old)), float(chdtrc(counts.shape[1] - 1, statistic))
