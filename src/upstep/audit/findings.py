"""What monitoring found: its tables, its verdict, and how they read."""

from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from upstep.audit.performance import performance_grid, stability_grid
from upstep.audit.significance import Outcome
from upstep.display import Grid, Result, number, percent
from upstep.files.columns import listing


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
    periods: pl.DataFrame  # one such line for the score in each period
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
    def drifted_periods(self) -> list[str]:
        """The periods in which the score or the approval rate has moved from the reference's."""
        return self.periods.filter("alarm")["period"].to_list()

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
        tables = self.drift, self.referrals, self.periods, *self._wholes().values()
        return any(own["alarm"].any() for own in tables)

    @property
    def minor(self) -> list[str]:
        """Each feature, cause of referral or other finding whose change is significant but small."""
        found = (name for own in (self.drift, self.referrals) for name in own.filter("minor")[:, 0])
        return [
            *found,
            *(f"the score in {name}" for name in self.periods.filter("minor")["period"]),
            *(name for name, own in self._wholes().items() if own["minor"].any() > own["alarm"].any()),
        ]

    @property
    def untested(self) -> list[str]:
        """What could not have alarmed, periods aside. Bad rates count only if both sides have labels."""
        found = (name for own in (self.drift, self.referrals) for name in own.filter(~pl.col("tested"))[:, 0])
        return [*found, *(name for name, own in self._wholes().items() if not own["tested"].any())]

    @property
    def verdict(self) -> Literal["alarm", "inconclusive", "passed"]:
        return "alarm" if self.alarm else "inconclusive" if self.untested else "passed"

    def to_polars(self) -> pl.DataFrame:
        return self.drift

    def to_dict(self) -> dict[str, Any]:
        """Return the findings ready for JSON, with None for NaN."""
        names = ["verdict", "alarm", "bunching", "drifted", "more_referrals", "untested", "referred"]
        names += ["score_psi", "score_drifted", "drifted_periods", "worse", "minor"]
        found = {name: getattr(self, name) for name in names} | vars(self)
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
        if self.periods.height:
            grids.append(stability_grid(self.performance, self.periods))
        if self.performance["labelled"].sum():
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
        if self.drifted_periods:
            said.append(f"The score or the approval rate has moved in {listing(self.drifted_periods)}.")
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
