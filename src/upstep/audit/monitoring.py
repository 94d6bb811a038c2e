"""Compare a new batch with the rows that a model was made for: drift, referrals, bunching and bad rates."""

import warnings
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Literal

import numpy as np
import polars as pl

from upstep import threads
from upstep.audit.batch import BatchCounts, count_batch
from upstep.audit.performance import by_period, performance_grid, score_counts
from upstep.audit.periods import Every, find_periods
from upstep.audit.significance import (
    OUTCOME,
    UNTESTED,
    Outcome,
    difference,
    judge,
    judge_rise,
    rise,
    rise_matters,
    stability_index,
)
from upstep.display import Grid, Result, number, percent
from upstep.errors import DataError, ModelError, UpstepError, UpstepWarning
from upstep.files.columns import Columns, listing
from upstep.models.evidence import effective_counts
from upstep.models.reference import SCORE, Reference, Referred
from upstep.people.encode import LABEL
from upstep.people.labels import doubt_of_labels
from upstep.people.partitions import open_table
from upstep.policy.evaluation import share
from upstep.policy.policy import Policy
from upstep.spec import Feature, Spec

# How the false-alarm rate is shared out.
BUNCHING, DRIFT, SCORE_DRIFT, REFERRALS, BAD_RATES = 0.45, 0.4, 0.05, 0.05, 0.05
REFUSED = 0.05  # of a feature's share, what goes to the values for which it refers a row
ORDINARY_BAD_VALUES = 0.001  # the share of rows that any batch may have, beyond the reference's own
APPROVAL_SHIFT = 0.05  # a change in the approval rate that matters, however low the score's PSI

_DRIFT = {"feature": pl.String, "psi": pl.Float64} | OUTCOME


@dataclass(frozen=True, repr=False)
class Monitoring(Result):
    """What has changed. Each table ends in `p_value`, `alarm`, `tested` and `minor`.

    A change that is significant but too small to matter is `minor`, and no alarm. A line that could not have
    alarmed is not `tested`, and the other three are null.
    """

    rows: int  # referred or not
    false_alarm_rate: float
    least_psi: float
    drift: pl.DataFrame  # a feature a line, with its population stability index
    score: pl.DataFrame  # one such line, for the score
    bands: pl.DataFrame  # a band of scores from 0 up a line, with its share before and now
    referrals: pl.DataFrame  # a cause a line, with its rows, the share that is allowed and the share now
    performance: pl.DataFrame  # a line for the reference, one for the batch, and one for each period
    approval_before: float
    approval_now: float  # both are of the rows that were not referred

    @property
    def score_psi(self) -> float | None:
        psi: float | None = self.score["psi"].item()
        return psi

    @property
    def score_drifted(self) -> bool:
        return bool(self.score["alarm"].any())

    @property
    def worse(self) -> list[str]:
        """The periods in which the approved went bad more often than the reference's did."""
        return self.performance.filter("alarm")["period"].to_list()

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
        return any(own["alarm"].any() for own in (self.drift, self.referrals, *self._wholes().values()))

    @property
    def minor(self) -> list[str]:
        """Each feature, cause of referral or other finding whose change is significant but small."""
        found = (name for own in (self.drift, self.referrals) for name in own.filter("minor")[:, 0])
        return [
            *found,
            *(name for name, own in self._wholes().items() if own["minor"].any() > own["alarm"].any()),
        ]

    @property
    def untested(self) -> list[str]:
        """Likewise what could not have alarmed. Bad rates count only if both sides have labels."""
        found = (name for own in (self.drift, self.referrals) for name in own.filter(~pl.col("tested"))[:, 0])
        return [*found, *(name for name, own in self._wholes().items() if not own["tested"].any())]

    @property
    def verdict(self) -> Literal["alarm", "inconclusive", "passed"]:
        return "alarm" if self.alarm else "inconclusive" if self.untested else "passed"

    def to_polars(self) -> pl.DataFrame:
        return self.drift

    def to_dict(self) -> dict[str, Any]:
        """Return the findings ready for JSON, with None for NaN."""
        names = ("verdict", "alarm", "bunching", "drifted", "more_referrals", "untested", "referred")
        found = {
            name: getattr(self, name) for name in (*names, "score_psi", "score_drifted", "worse", "minor")
        } | vars(self)
        return {
            name: own.fill_nan(None).to_dicts()
            if isinstance(own, pl.DataFrame)
            else (own if own == own else None)
            for name, own in found.items()
        }

    def grids(self) -> list[Grid]:
        drift = [
            [name, "–" if psi is None else number(psi, 3), *Outcome(*rest).cells("DRIFT")]
            for name, psi, *rest in self.score.rows()
            + self.drift.sort("psi", descending=True, nulls_last=True).rows()
        ]
        referrals = [
            [
                cause.capitalize(),
                f"{rows:,}",
                percent(allowed, 2),
                percent(now, 2),
                *Outcome(*rest).cells("JUMP"),
            ]
            for cause, rows, allowed, now, *rest in self.referrals.iter_rows()
        ]
        bands = [
            [f"0 to {top:.3g}", percent(was), percent(now), *Outcome(*rest).cells("BUNCHING")]
            for top, was, now, *rest in self.bands.iter_rows()
        ]
        grids = [
            Grid("Drift", ["Feature", "PSI", "p-value", ""], drift),
            Grid("Referrals", ["Cause", "Rows", "Allowed", "Now", "p-value", ""], referrals),
            Grid("Scores just above the threshold", ["Scores", "Before", "Now", "p-value", ""], bands),
        ]
        if self.performance.height > 2 or self.performance["labelled"].sum():
            grids.append(performance_grid(self.performance))
        return [*grids, Grid("", [], [], " ".join(self._sentences()))]

    def _wholes(self) -> dict[str, pl.DataFrame]:
        """Name the tables whose lines all bear on one finding."""
        labelled = self.performance["bad_rate"].head(2).is_not_null().all()
        return {"the score": self.score, "bunching": self.bands} | (
            {"bad rates": self.performance} if labelled else {}
        )

    def _sentences(self) -> list[str]:
        said = {"passed": ["No alarm."], "inconclusive": ["Inconclusive."], "alarm": []}[self.verdict]
        if self.bunching:
            said.append("People bunch just above the threshold, the mark of a response to the rule.")
        if self.score_drifted:
            said.append("The score has drifted.")
        if self.drifted:
            said.append(f"{len(self.drifted)} of {self.drift.height} features have drifted.")
        if self.more_referrals:
            said.append("Referrals have jumped.")
        if self.worse:
            said.append(f"The approved go bad more often than before, in {listing(self.worse)}.")
        if self.minor:
            said.append(f"Significant, but too small to matter: {listing(self.minor)}.")
        if "bad rates" not in self._wholes():
            lacking = "reference" if self.performance["labelled"].sum() else "batch"
            said.append(f"Bad rates were not tested, since the {lacking} has no labels.")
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
    policy: Policy,
    X: Any,
    y: Any = None,
    *,
    period: str | None = None,
    every: Every | None = None,
    date_order: str | None = None,
    false_alarm_rate: float = 0.01,
    least_psi: float = 0.1,
    client: Any = None,
    n_jobs: int | None = None,
) -> Monitoring:
    """Test a batch against the reference that the model stores.

    Labels are `y` or the spec's label column, and may be blank or absent. If the batch has the spec's weight
    column, its rows are weighted.

    Parameters
    ----------
    period
        A column of dates, or of the names of periods, by which to show performance.
    every
        How long a period of dates is. By default a month, or longer if that makes over 36 of them.
    date_order
        "dmy", "mdy" or "ymd", where the dates leave it open.
    false_alarm_rate
        How often an unchanged population may raise any alarm.
    least_psi
        The population stability index from which significant drift is an alarm.
    """
    spec, reference = policy.spec, policy.reference
    if reference is None:
        raise ModelError("this model has no reference to compare with. Import it again with reference data.")
    if not 0 < false_alarm_rate < 1:
        raise UpstepError(f"false_alarm_rate must be between 0 and 1, not {false_alarm_rate}.")
    if not least_psi >= 0:
        raise UpstepError(f"least_psi must be zero or more, not {least_psi}.")
    if period is None and (every or date_order):
        raise UpstepError("to show performance by period, name the column of dates with --period.")
    if y is not None and spec.favorable is None:
        raise UpstepError(
            "the spec does not say which label is favorable. Use policy.with_spec(favorable=...)."
        )
    with threads.limit(n_jobs):
        table = open_table(X, Columns.of(spec, [period], [spec.weight, spec.label]), {LABEL: y}, client)
        periods = find_periods(table, period, every, date_order) if period else None
        count = partial(count_batch, policy.game, reference, periods)
        batch = reduce(BatchCounts.__add__, table.map(count, "Monitoring"))
    batch.unread.stop_if_most_failed()
    if not batch.outcomes.any():
        raise DataError("the table has no rows, or every weight is zero.")
    batch.referrals.warn()
    tally = batch.tally
    if doubt := doubt_of_labels(spec, batch.label_keys):
        warnings.warn(f"The labels were not used. {doubt}", UpstepWarning, stacklevel=2)
        tally = tally.with_columns(label=np.nan)

    referrals = _referrals(spec, reference, batch, REFERRALS * false_alarm_rate)
    jumped = bool((referrals["alarm"] | referrals["minor"]).any())
    before, now = reference.approved / reference.rows, share(batch.bands[0, 1:].sum(), batch.bands[0].sum())
    return Monitoring(
        batch.referrals.rows,
        false_alarm_rate,
        least_psi,
        _drift(spec, reference, batch, DRIFT * false_alarm_rate, least_psi, jumped),
        _score(reference, tally, SCORE_DRIFT * false_alarm_rate, least_psi, now - before),
        _bands(reference, batch, BUNCHING * false_alarm_rate),
        referrals,
        by_period(reference, tally, periods.names if periods else [], BAD_RATES * false_alarm_rate),
        before,
        now,
    )


def _score(
    reference: Reference, tally: pl.DataFrame, level: float, least_psi: float, shift: float
) -> pl.DataFrame:
    """`shift` is the change in the approval rate."""
    (before, now), psi, outcome = score_counts(reference, tally), None, UNTESTED
    if now.any():
        psi = stability_index(before, now)
        matters = psi >= least_psi or abs(shift) >= APPROVAL_SHIFT
        outcome = judge(difference(SCORE, before, now), _least(SCORE, before, now.sum()), level, matters)
    return pl.DataFrame([("(score)", psi if outcome.tested else None, *outcome)], _DRIFT, orient="row")


def _bands(reference: Reference, batch: BatchCounts, rate: float) -> pl.DataFrame:
    cells, lines = effective_counts(batch.bands), []
    size = cells.sum()
    for top, count, inside in zip(
        reference.band_tops, reference.band_counts, np.cumsum(cells[1:-1]), strict=True
    ):
        before, now, level = count / reference.rows, share(inside, size), rate / len(reference.band_tops)
        lines.append(
            (top, before, now, *(judge_rise(before, reference.rows, now, size, level) if size else UNTESTED))
        )
    return pl.DataFrame(lines, dict.fromkeys(("top", "before", "now"), pl.Float64) | OUTCOME, orient="row")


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
        outcome = judge_rise(np.fmin(allowed, 1), reference.rows, now / size, size, rate / len(causes))
        lines.append((cause, rows, allowed, now / size, *outcome))
    schema = {"cause": pl.String, "rows": pl.Int64, "allowed": pl.Float64, "now": pl.Float64}
    return pl.DataFrame(lines, schema | OUTCOME, orient="row")


def _drift(
    spec: Spec, reference: Reference, batch: BatchCounts, rate: float, least_psi: float, jumped: bool
) -> pl.DataFrame:
    """Test each feature's cells, and the share of rows that are referred for its value.

    The reference holds admitted rows, so the cells are of those. Once referrals have jumped, the admitted
    are a biased few, and the rest are counted too; a test has found a change by then, so no alarm is false.
    """
    level, everyone, lines = rate / len(spec.features), batch.outcomes.sum(axis=1), []
    shares = (reference.referred or Referred()).features
    for column, (name, feature) in enumerate(spec.features.items()):
        before, refused = np.array(reference.features[name].counts, float), batch.refused[:, column]
        allowed = min(shares.get(name, 0) + _unseen(feature, before) + ORDINARY_BAD_VALUES, 1)
        own = effective_counts(np.column_stack([refused, everyone - refused]))
        p_value = rise(allowed * reference.rows, reference.rows, own[0], own.sum()) / REFUSED
        widened = jumped or p_value < level
        refusals_matter = p_value < level and rise_matters(allowed, own[0] / own.sum())
        cells = batch.admitted[column] + widened * batch.bystanders[column]
        now, least = effective_counts(cells), 1.0
        if now.any():
            p_value = min(p_value, difference(feature, before, now) / (1 - REFUSED))
            least = _least(feature, before, now.sum()) / (1 - REFUSED)
        if widened:
            before = np.append(before * (1 - allowed), before.sum() * allowed)
            now = effective_counts(np.column_stack([cells, refused]))
        psi = stability_index(before, now) if now.any() else 0.0
        outcome = judge(min(float(p_value), 1), least, level, refusals_matter or psi >= least_psi)
        lines.append((name, psi if outcome.tested else None, *outcome))
    return pl.DataFrame(lines, _DRIFT, orient="row")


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
