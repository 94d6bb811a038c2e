"""Compare a new batch with the rows that a model was made for: drift, referrals, and bunching."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Literal

import numpy as np
import polars as pl

from upstep import threads
from upstep.audit.batch import BatchCounts, count_batch
from upstep.audit.significance import difference, rise, stability_index
from upstep.display import Grid, Result, number, percent
from upstep.errors import DataError, ModelError, UpstepError
from upstep.files.columns import Columns, listing
from upstep.models.evidence import effective_counts
from upstep.models.reference import Reference, Referred
from upstep.people.partitions import open_table
from upstep.policy.evaluation import share
from upstep.policy.policy import Policy
from upstep.spec import Feature, Spec

BUNCHING, DRIFT, REFERRALS = 0.5, 0.45, 0.05  # how the false-alarm rate is shared out
REFUSED = 0.05  # of a feature's share, what goes to the values for which it refers a row
ORDINARY_BAD_VALUES = 0.001  # the share of rows that any batch may have, beyond the reference's own

_OUTCOME = {"p_value": pl.Float64, "alarm": pl.Boolean, "tested": pl.Boolean}
_Outcome = tuple[float | None, bool | None, bool]


@dataclass(frozen=True, repr=False)
class Monitoring(Result):
    """What has changed. Each table ends in `p_value`, `alarm` and `tested`.

    A line that could not have alarmed is not `tested`, and its p-value and alarm are null.
    """

    rows: int  # referred or not
    false_alarm_rate: float
    drift: pl.DataFrame  # a feature a line, with its population stability index
    bands: pl.DataFrame  # a band of scores from 0 up a line, with its share before and now
    referrals: pl.DataFrame  # a cause a line, with its rows, the share that is allowed and the share now
    approval_before: float
    approval_now: float  # both are of the rows that were not referred

    @property
    def drifted(self) -> list[str]:
        return self.drift.filter("alarm")["feature"].to_list()

    @property
    def bunching(self) -> bool:
        return bool(self.bands["alarm"].any())

    @property
    def referred(self) -> int:
        return int(self.referrals["rows"].sum())

    @property
    def more_referrals(self) -> bool:
        return bool(self.referrals["alarm"].any())

    @property
    def alarm(self) -> bool:
        return self.bunching or self.more_referrals or bool(self.drifted)

    @property
    def untested(self) -> list[str]:
        """The features and causes of referral that could not have alarmed, and likewise "bunching"."""
        features, causes = (own.filter(~pl.col("tested"))[:, 0] for own in (self.drift, self.referrals))
        return [*features, *causes, *["bunching"] * (not self.bands["tested"].any())]

    @property
    def verdict(self) -> Literal["alarm", "inconclusive", "passed"]:
        return "alarm" if self.alarm else "inconclusive" if self.untested else "passed"

    def to_polars(self) -> pl.DataFrame:
        return self.drift

    def to_dict(self) -> dict[str, Any]:
        """Return the findings ready for JSON, with None for NaN."""
        names = ("verdict", "alarm", "bunching", "drifted", "more_referrals", "untested", "referred")
        found = {name: getattr(self, name) for name in names} | vars(self)
        return {
            name: own.fill_nan(None).to_dicts()
            if isinstance(own, pl.DataFrame)
            else (own if own == own else None)
            for name, own in found.items()
        }

    def grids(self) -> list[Grid]:
        def outcome(word: str, p_value: float, alarm: bool, tested: bool) -> list[str]:
            return [f"{p_value:.2g}", word * alarm] if tested else ["–", "not tested"]

        drift = [
            [name, "–" if psi is None else number(psi, 3), *outcome("DRIFT", *rest)]
            for name, psi, *rest in self.drift.sort("p_value", nulls_last=True).iter_rows()
        ]
        referrals = [
            [cause.capitalize(), f"{rows:,}", percent(allowed, 2), percent(now, 2), *outcome("JUMP", *rest)]
            for cause, rows, allowed, now, *rest in self.referrals.iter_rows()
        ]
        bands = [
            [f"0 to {top:.3g}", percent(was), percent(now), *outcome("BUNCHING", *rest)]
            for top, was, now, *rest in self.bands.iter_rows()
        ]
        return [
            Grid("Drift", ["Feature", "PSI", "p-value", ""], drift),
            Grid("Referrals", ["Cause", "Rows", "Allowed", "Now", "p-value", ""], referrals),
            Grid(
                "Scores just above the threshold",
                ["Scores", "Before", "Now", "p-value", ""],
                bands,
                " ".join(self._sentences()),
            ),
        ]

    def _sentences(self) -> list[str]:
        said = {"passed": ["No alarm."], "inconclusive": ["Inconclusive."], "alarm": []}[self.verdict]
        if self.bunching:
            said.append("People bunch just above the threshold, the mark of a response to the rule.")
        if self.drifted:
            said.append(f"{len(self.drifted)} of {self.drift.height} features have drifted.")
        if self.more_referrals:
            said.append("Referrals have jumped.")
        if self.untested:
            said.append(f"The batch or the reference holds too little to test {listing(self.untested)}.")
        if self.referred:
            said.append(f"Referred: {self.referred:,} of {self.rows:,} rows.")
        if self.approval_now == self.approval_now:
            said.append(
                f"{percent(self.approval_now)} of the scored rows are approved, "
                f"against {percent(self.approval_before)} before."
            )
        rate = f"{100 * self.false_alarm_rate:g}%"
        return [*said, f"An unchanged population raises an alarm at most {rate} of the time."]


def monitor(
    policy: Policy, X: Any, *, false_alarm_rate: float = 0.01, client: Any = None, n_jobs: int | None = None
) -> Monitoring:
    """Test a batch, which needs no labels, against the reference that the model stores.

    If the batch has the spec's weight column, its rows are weighted.
    """
    spec, reference = policy.spec, policy.reference
    if reference is None:
        raise ModelError("this model has no reference to compare with. Import it again with reference data.")
    if not 0 < false_alarm_rate < 1:
        raise UpstepError(f"false_alarm_rate must be between 0 and 1, not {false_alarm_rate}.")
    with threads.limit(n_jobs):
        table = open_table(X, Columns.of(spec, (), [spec.weight]), client=client)
        batch = reduce(
            BatchCounts.__add__, table.map(partial(count_batch, policy.game, reference), "Monitoring")
        )
    batch.unread.stop_if_most_failed()
    if not batch.outcomes.any():
        raise DataError("the table has no rows, or every weight is zero.")
    batch.referrals.warn()

    referrals = _referrals(spec, reference, batch, REFERRALS * false_alarm_rate)
    drift = _drift(spec, reference, batch, DRIFT * false_alarm_rate, bool(referrals["alarm"].any()))
    return Monitoring(
        batch.referrals.rows,
        false_alarm_rate,
        drift,
        _bands(reference, batch, BUNCHING * false_alarm_rate),
        referrals,
        reference.approved / reference.rows,
        share(batch.bands[0, 1:].sum(), batch.bands[0].sum()),
    )


def _outcome(p_value: float, least: float, level: float) -> _Outcome:
    """Judge a p-value, given the least that a batch of this size could have had."""
    return (
        (float(p_value), bool(p_value < level), True) if min(p_value, least) < level else (None, None, False)
    )


def _bands(reference: Reference, batch: BatchCounts, rate: float) -> pl.DataFrame:
    cells, lines = effective_counts(batch.bands), []
    size = cells.sum()
    for top, before, now in zip(
        reference.band_tops, reference.band_counts, np.cumsum(cells[1:-1]), strict=True
    ):
        p_value, least = rise(before, reference.rows, [now, size], size)
        outcome = _outcome(p_value, least, rate / len(reference.band_tops))
        lines.append((top, before / reference.rows, share(now, size), *outcome))
    return pl.DataFrame(lines, dict.fromkeys(("top", "before", "now"), pl.Float64) | _OUTCOME, orient="row")


def _referrals(spec: Spec, reference: Reference, batch: BatchCounts, rate: float) -> pl.DataFrame:
    before = reference.referred
    unseen = sum(_unseen(feature, reference.features[name].counts) for name, feature in spec.features.items())
    bad_values = (before or Referred()).bad_values + unseen + ORDINARY_BAD_VALUES
    causes = [("bad values", batch.referrals.bad_values, min(bad_values, 1))]
    if spec.refer:
        causes.append(("knock-outs", batch.referrals.knocked_out, before.knocked_out if before else np.nan))
    cells, lines = effective_counts(batch.outcomes), []
    size = cells.sum()
    for (cause, rows, allowed), now in zip(causes, cells[1:], strict=False):
        p_value, least = rise(np.fmin(allowed, 1) * reference.rows, reference.rows, [now, size], size)
        lines.append((cause, rows, allowed, now / size, *_outcome(p_value, least, rate / len(causes))))
    schema = {"cause": pl.String, "rows": pl.Int64, "allowed": pl.Float64, "now": pl.Float64}
    return pl.DataFrame(lines, schema | _OUTCOME, orient="row")


def _drift(spec: Spec, reference: Reference, batch: BatchCounts, rate: float, jumped: bool) -> pl.DataFrame:
    """Test each feature's cells, and the share of rows that are referred for its value.

    The reference holds admitted rows, so the cells are of those. Once referrals have jumped, the admitted
    are a biased few, and the rest are counted too; there is an alarm by then, so that adds no false one.
    """
    level, everyone, lines = rate / len(spec.features), batch.outcomes.sum(axis=1), []
    shares = (reference.referred or Referred()).features
    for column, (name, feature) in enumerate(spec.features.items()):
        before, refused = np.array(reference.features[name].counts, float), batch.refused[:, column]
        allowed = min(shares.get(name, 0) + _unseen(feature, before) + ORDINARY_BAD_VALUES, 1)
        own = effective_counts(np.column_stack([refused, everyone - refused]))
        p_value = rise(allowed * reference.rows, reference.rows, own[0], own.sum()) / REFUSED
        widened = jumped or p_value < level
        cells = batch.admitted[column] + widened * batch.bystanders[column]
        now, least = effective_counts(cells), 1.0
        if now.any():
            p_value = min(p_value, difference(feature, before, now) / (1 - REFUSED))
            least = _least(feature, before, now.sum()) / (1 - REFUSED)
        outcome = _outcome(min(float(p_value), 1), least, level)
        if widened:
            before = np.append(before * (1 - allowed), before.sum() * allowed)
            now = effective_counts(np.column_stack([cells, refused]))
        lines.append((name, stability_index(before, now) if outcome[2] else None, *outcome))
    return pl.DataFrame(lines, {"feature": pl.String, "psi": pl.Float64} | _OUTCOME, orient="row")


def _unseen(feature: Feature, counts: Any) -> float:
    """Estimate the share of categories that the reference never met, as that of those it met once."""
    if not feature.categorical or feature.other is not None:
        return 0.0
    return float(sum(count for count in counts[:-1] if count <= 1) / sum(counts))


def _least(feature: Feature, before: np.ndarray, size: float) -> float:
    """Return the p-value of a batch that all fell in the feature's emptiest cell."""
    ordinary = before[: -1 - (0 if feature.categorical else len(feature.special))]
    # A number's first cell has no lower end, so where it holds everyone, no fall can be seen.
    if not feature.categorical and ordinary[0] and not ordinary[1:].any():
        return 1.0
    if feature.categorical and len(ordinary) == 1 and feature.other is None:
        before = np.append(0, before)  # for any other category, which is referred
    possible = before[:-1] if feature.missing is False else before
    return difference(feature, before, size * (np.arange(len(before)) == possible.argmin()))
