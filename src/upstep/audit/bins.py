"""Each bin's count, bad rate, weight of evidence and information value."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from upstep import threads
from upstep.display import Grid, Result, number, percent
from upstep.errors import DataError
from upstep.models.reference import Profile, describe_sample
from upstep.models.scorecard import Slots
from upstep.people.encode import People
from upstep.people.labels import check_labels
from upstep.people.partitions import Partitions
from upstep.people.population import summarise
from upstep.people.referrals import Referrals
from upstep.policy.policy import Policy
from upstep.spec import Spec
from upstep.spec.privacy import FEWEST_ROWS

_DEFINITIONS = (
    "WoE is ln(share of the favorable / share of the unfavorable), and IV is WoE times the difference of "
    "those shares. A bin that lacks either class has neither. A line is shown in the deciles of the "
    f"reference rows. A bin of under {FEWEST_ROWS} rows shows no figures here, but counts toward the totals."
)


@dataclass(frozen=True, repr=False)
class BinTable(Result):
    """The rule's bins, categories, codes and blanks on one table, as people stand."""

    bins: pl.DataFrame  # feature, bin, rows, and by weight: count, share, good, bad, bad_rate, woe and iv

    @property
    def information_values(self) -> dict[str, float]:
        """Each feature's total, highest first. It is 0 on a table of one class."""
        totals = self.bins.group_by("feature", maintain_order=True).agg(pl.col("iv").sum())
        return dict(totals.sort("iv", descending=True, maintain_order=True).iter_rows())

    def to_polars(self) -> pl.DataFrame:
        return self.bins

    def to_dict(self) -> dict[str, Any]:
        """Return the figures ready for JSON."""
        return {"information_values": self.information_values, "bins": self.bins.to_dicts()}

    def summary(self) -> Grid:
        rows = [[name, number(value, 3)] for name, value in self.information_values.items()]
        return Grid("Information value", ["Feature", "IV"], rows, "`upstep audit --bins` shows each bin.")

    def grids(self) -> list[Grid]:
        lines, figures = [], self.bins.fill_null(np.nan).partition_by("feature", as_dict=True)
        for name, total in self.information_values.items():
            lines.append([name, "", "", "", "", "", number(total, 3)])
            for _, label, rows, count, share, _, _, bad_rate, woe, iv in figures[name,].iter_rows():
                shown = [f"{count:,.7g}", percent(share), percent(bad_rate), number(woe, 3), number(iv, 3)]
                lines.append(["", label, *(["few", *"––––"] if 0 < rows < FEWEST_ROWS else shown)])
        header = ["Feature", "Bin", "Count", "Share", "Bad rate", "WoE", "IV"]
        return [Grid("Bins, with weight of evidence and information value", header, lines, _DEFINITIONS)]


def bin_table(
    policy: Policy,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    client: Any = None,
    n_jobs: int | None = None,
) -> BinTable:
    """Count labelled rows in each of a rule's bins. Referred rows are left out."""
    with threads.limit(n_jobs):
        table, referrals = count_bins(policy, *policy.labelled(X, y, sample_weight, client))
    referrals.warn("left out of the figures")
    return table


def count_bins(policy: Policy, spec: Spec, people: Partitions[People]) -> tuple[BinTable, Referrals]:
    reference = policy.reference or summarise(people, spec).sample.apply(
        partial(describe_sample, policy.model)
    )
    banded = {
        name: feature.model_copy(update={"bins": _bands(reference.features[name])})
        if feature.linear
        else feature
        for name, feature in spec.features.items()
    }
    slots = Slots(spec.model_copy(update={"features": banded}))
    totals, referrals, labels = np.zeros((3, slots.size)), Referrals(), frozenset[str]()
    for own, referred, keys in people.map(partial(_count, slots), "Counting bins"):
        totals, referrals, labels = totals + own, referrals + referred, labels | keys
    referrals.stop_if_most_failed()
    referrals.stop_if_nobody_is_left()
    check_labels(spec, labels)
    if not totals.any():
        raise DataError("the table has no rows, or every weight is zero.")

    names = [(name, label) for column, name in enumerate(banded) for label in slots.labels(column)]
    counts = pl.DataFrame(names, ["feature", "bin"], orient="row").with_columns(
        rows=totals[0].astype(int), count=totals[1] + totals[2], good=totals[1], bad=totals[2]
    )
    share, good, bad = (pl.col(own) / pl.col(own).sum().over("feature") for own in ("count", "good", "bad"))
    woe = pl.when(pl.col("good") > 0, pl.col("bad") > 0).then((good / bad).log())
    figures = {
        "bad_rate": (pl.col("bad") / pl.col("count")).fill_nan(None),
        "woe": woe,
        "iv": (good - bad) * woe,
    }
    table = counts.select("feature", "bin", "rows", "count", share.alias("share"), "good", "bad", **figures)
    return BinTable(table), referrals


def _bands(profile: Profile) -> tuple[float, ...]:
    """Return the edges of a line's deciles, but for those that only set off an empty cell."""
    cells = zip((*profile.edges, np.inf), profile.counts, strict=False)
    return tuple(edge for edge, count in cells if count)[:-1]


def _count(slots: Slots, people: People) -> tuple[np.ndarray, Referrals, frozenset[str]]:
    """Total the rows, the favorable weight and the unfavorable weight in each slot."""
    totals = np.zeros((3, slots.size))
    amounts = np.array(
        [people.weights > 0, people.weights * people.favorable, people.weights * ~people.favorable]
    )
    for column, values in enumerate(people.values.T):
        found, own = slots.find(column, values), totals[:, slots.of(column)]
        own[:] = [np.bincount(found, amount, own.shape[1]) for amount in amounts]
    return totals, people.referrals, people.label_keys
