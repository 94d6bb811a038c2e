"""Compare a new batch with the rows that a model was made for: drift, referrals, bunching and bad rates."""

import warnings
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from upstep import threads
from upstep.audit.batch import BatchCounts, count_batch
from upstep.audit.findings import Monitoring
from upstep.audit.performance import by_period, score_counts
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
from upstep.errors import DataError, ModelError, UpstepError, UpstepWarning
from upstep.files.columns import Columns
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
PERIODS = 0.5  # of the score's share, what goes to the periods if there are any
REFUSED = 0.05  # of a feature's share, what goes to the values for which it refers a row
ORDINARY_BAD_VALUES = 0.001  # the share of rows that any batch may have, beyond the reference's own
APPROVAL_SHIFT = 0.05  # a change in the approval rate that matters, however low the score's PSI

_STABILITY = {"psi": pl.Float64} | OUTCOME
_DRIFT = {"feature": pl.String} | _STABILITY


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
        A column of dates, or of the names of periods, by which to test the score and the bad rate.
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
    names = periods.names if periods else []
    return Monitoring(
        batch.referrals.rows,
        false_alarm_rate,
        least_psi,
        _drift(spec, reference, batch, DRIFT * false_alarm_rate, least_psi, jumped),
        *_scores(reference, tally, names, SCORE_DRIFT * false_alarm_rate, least_psi),
        _bands(reference, batch, BUNCHING * false_alarm_rate),
        referrals,
        by_period(reference, tally, names, BAD_RATES * false_alarm_rate),
        before,
        now,
    )


def _scores(
    reference: Reference, tally: pl.DataFrame, names: list[str], rate: float, least_psi: float
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Test the whole batch, and then each period, since a batch can hide a change in one of them."""
    psi, outcome = _score(reference, tally, rate * (1 - PERIODS * bool(names)), least_psi)
    whole, lines = pl.DataFrame([("(score)", psi, *outcome)], _DRIFT, orient="row"), []
    for place, name in enumerate(names):
        psi, outcome = _score(reference, tally.filter(period=place), rate * PERIODS / len(names), least_psi)
        lines.append((name, psi, *outcome))
    return whole, pl.DataFrame(lines, {"period": pl.String} | _STABILITY, orient="row")


def _score(
    reference: Reference, tally: pl.DataFrame, level: float, least_psi: float
) -> tuple[float | None, Outcome]:
    """Test the score's cells and the approval rate, each at half the level. Return the PSI too."""
    before, now = score_counts(reference, tally)
    if not now.any():
        return None, UNTESTED
    sides = [tally.filter((pl.col("score") >= 0) == own).select("weight", "square") for own in (True, False)]
    decided = effective_counts(np.column_stack([own.sum().row(0) for own in sides]))
    was = np.array([reference.approved, reference.rows - reference.approved])
    approval = 2 * rise(was, reference.rows, decided, decided.sum()).min()  # a rise in either side
    p_value = min(2 * difference(SCORE, before, now), 2 * approval, 1)
    psi, shift = stability_index(before, now), decided[0] / decided.sum() - was[0] / reference.rows
    matters = psi >= least_psi or abs(shift) >= APPROVAL_SHIFT
    outcome = judge(p_value, 2 * _least(SCORE, before, now.sum()), level, matters)
    return psi if outcome.tested else None, outcome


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
