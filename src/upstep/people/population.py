"""A table made ready for learning: its spec resolved, its rows encoded, and a sample drawn."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from upstep.errors import DataError
from upstep.files.columns import Columns, listing
from upstep.files.part import Part
from upstep.people.encode import WEIGHT, Encoder, People, hash_of, take
from upstep.people.hashing import mix
from upstep.people.labels import check_labels
from upstep.people.partitions import Partitions, open_table
from upstep.people.referrals import Referrals
from upstep.people.survey import Moments, discover, measure, summarise_values
from upstep.spec import ColumnSummary, Spec, resolve
from upstep.spec.costs import unit_diagonal
from upstep.spec.privacy import blurred

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 12_000_000


@dataclass(frozen=True)
class Census:
    """Totals over rows, with one entry for the unfavorable class and one for the favorable."""

    rows: np.ndarray
    weight: np.ndarray
    whole_weights: bool
    label_keys: frozenset[str]
    moments: Moments
    referrals: Referrals  # the rows that are in none of these totals
    hash: int  # of all rows, referred or not

    def __add__(self, other: "Census") -> "Census":
        return Census(
            self.rows + other.rows,
            self.weight + other.weight,
            self.whole_weights and other.whole_weights,
            self.label_keys | other.label_keys,
            self.moments + other.moments,
            self.referrals + other.referrals,
            self.hash + other.hash,
        )


@dataclass(frozen=True)
class Sample:
    """Rows drawn by their number alone, so that it does not matter how the table is cut into parts."""

    people: People  # a rare class is drawn more often, and the weights make up for that
    plain: np.ndarray  # flags a subset that was drawn without regard to class


@dataclass(frozen=True)
class Population:
    spec: Spec
    people: Partitions[People]
    census: Census
    summaries: dict[str, ColumnSummary]
    sample: Partitions[Sample]
    complete: bool  # whether the sample is the whole table


def load_population(table: Partitions[Part], spec: Spec, labelled: bool) -> Population:
    """Pass over a table to settle all that the spec leaves to it, but for automatic bins and valid ranges."""
    spec = discover(table, spec, pool=labelled)
    population = summarise(table.derive(partial(Encoder(spec).admit, labelled=labelled, weighted=True)), spec)
    population.census.referrals.warn("left out")
    return population


def load_applicants(spec: Spec, X: Any, sample_weight: Any, client: Any) -> Population:
    """Read a table that needs no labels, for a spec that is already settled."""
    table = open_table(X, Columns.of(spec, (), [spec.weight, spec.label]), {WEIGHT: sample_weight}, client)
    population = summarise(table.derive(partial(Encoder(spec).admit, weighted=True)), spec)
    population.census.referrals.warn("left out")
    return population


def summarise(people: Partitions[People], spec: Spec) -> Population:
    census = reduce(Census.__add__, people.map(partial(_count, spec), "Summarising"))
    census.referrals.stop_if_most_failed()
    census.referrals.stop_if_nobody_is_left()
    if not census.rows.sum():
        raise DataError("the table has no rows, or every weight is zero.")
    check_labels(spec, census.label_keys)
    rates = sample_rates(census.rows, spec)
    sample = people.pool(partial(draw, rates), _join)
    summaries = sample.apply(partial(_summaries, spec, census))
    spec = _fill_disclosed(resolve(spec, summaries), sample)
    if any(block.correlation == "data" for block in spec.cost_blocks):
        spec = sample.apply(partial(_with_correlations, spec, summaries))
    return Population(spec, people, census, summaries, sample, bool((rates == 1).all()))


def join(parts: list[People]) -> People:
    """Put parts end to end."""
    first = parts[0]
    if len(parts) == 1:
        return first
    return People(
        np.concatenate([part.values for part in parts]),
        first.first_row,
        np.concatenate([part.favorable for part in parts]),
        np.concatenate([part.weights for part in parts]),
        frozenset().union(*(part.label_keys for part in parts)),
        {name: pl.concat([part.groups[name] for part in parts]) for name in first.groups},
        None
        if first.ids is None
        else pl.concat([part.ids.cast(pl.String) for part in parts if part.ids is not None]),
        outcomes=np.concatenate([part.outcomes for part in parts]),
    )


def scramble(numbers: np.ndarray) -> np.ndarray:
    """Map whole numbers to evenly spread values in [0, 1)."""
    return (mix(numbers) >> np.uint64(11)) * 2.0**-53


def classes_and_weights(people: People) -> tuple[np.ndarray, np.ndarray]:
    classes = people.favorable.astype(np.intp) if len(people.favorable) else np.zeros(len(people), np.intp)
    return classes, people.weights if len(people.weights) else np.ones(len(people))


def _count(spec: Spec, people: People) -> Census:
    classes, weights = classes_and_weights(people)
    return Census(
        np.bincount(classes, weights > 0, 2),
        np.bincount(classes, weights, 2),
        bool((weights == np.rint(weights)).all()),
        people.label_keys,
        measure(spec, people),
        people.referrals,
        hash_of(spec, people),
    )


def sample_rates(rows: np.ndarray, spec: Spec) -> np.ndarray:
    """Share the sample evenly between the classes, as far as the rarer one goes."""
    size = min(SAMPLE_ROWS, SAMPLE_CELLS // len(spec.features))
    if rows.sum() <= size:
        return np.ones(2)
    quota = np.maximum(size / 2, size - rows[::-1])
    return np.minimum(1, quota / np.maximum(rows, 1))


def draw(rates: np.ndarray, people: People) -> Sample:
    classes, weights = classes_and_weights(people)
    if (rates == 1).all() and weights.all():
        return Sample(people, np.ones(len(people), bool))
    draws = scramble(people.row_numbers)
    rows = np.flatnonzero((draws < rates[classes]) & (weights > 0))
    drawn = take(people, rows)
    if len(drawn.weights):
        drawn = replace(drawn, weights=drawn.weights / rates[classes[rows]])
    return Sample(drawn, draws[rows] < rates.min())


def _join(samples: list[Sample]) -> Sample:
    return Sample(join([s.people for s in samples]), np.concatenate([s.plain for s in samples]))


def head_counts(census: Census, people: People) -> np.ndarray:
    """Return how many people each row of a sample is worth: whole weights repeat it, and others share."""
    classes, weights = classes_and_weights(people)
    repeats = census.weight / np.maximum(census.rows, 1) if census.whole_weights else np.ones(2)
    return weights * (repeats @ np.bincount(classes, minlength=2) / weights.sum())


def _summaries(spec: Spec, census: Census, sample: Sample) -> dict[str, ColumnSummary]:
    summaries = dict(zip(spec.features, census.moments.summaries(), strict=True))
    people = head_counts(census, sample.people)
    plain = bool((people == 1).all())
    for (name, feature), values in zip(spec.features.items(), sample.people.values.T, strict=True):
        if not feature.categorical:
            rows = ~feature.in_state(values)
            summaries[name] = summarise_values(values[rows], None if plain else people[rows], summaries[name])
    return summaries


def _with_correlations(spec: Spec, summaries: dict[str, ColumnSummary], sample: Sample) -> Spec:
    """Measure each `correlation = "data"` on the rows in which the block's values are all usual."""
    blocks, weights = [], classes_and_weights(sample.people)[1]
    for block in spec.cost_blocks:
        if block.correlation == "data":
            values = sample.people.values[:, [spec.names().index(name) for name in block.features]]
            coded = [
                np.isin(own, spec.features[name].special)
                for own, name in zip(values.T, block.features, strict=True)
            ]
            lows, highs = np.transpose(
                [(summaries[name].low, summaries[name].high) for name in block.features]
            )
            rows = ((lows <= values) & (values <= highs)).all(axis=1) & ~np.any(coded, axis=0)
            if rows.sum() < 2:
                raise DataError(
                    f"too few rows have all of {listing(block.features)} to measure their correlation."
                )
            covariance = np.atleast_2d(np.cov(values[rows].T, aweights=weights[rows], ddof=0))
            constant = np.ptp(values[rows], axis=0) == 0  # such a column goes with nothing
            constant |= [not summaries[name].deviation for name in block.features]
            covariance = np.where(constant | constant[:, None], np.eye(len(constant)), covariance)
            blocks.append({"features": block.features, "correlation": unit_diagonal(covariance).round(9)})
        else:
            blocks.append(dict(block))
    return spec.replace(cost_blocks=blocks)


def _fill_disclosed(spec: Spec, sample: Partitions[Sample]) -> Spec:
    unstated = [name for name, f in spec.features.items() if f.disclose_cost and f.disclose_value is None]
    return sample.apply(partial(_with_typical_values, spec, unstated)) if unstated else spec


def _with_typical_values(spec: Spec, names: list[str], sample: Sample) -> Spec:
    """Assume that a disclosed value is about the median, or the commonest category."""
    changes = {}
    for name in names:
        feature, values = spec.features[name], sample.people.values[sample.plain, spec.names().index(name)]
        pool = () if feature.other is None else (feature.position(feature.other),)
        values = values[~np.isnan(values) & ~np.isin(values, feature.codes + pool)]
        if not len(values):
            raise DataError(f"column {name!r} has no values, so the spec must give its disclose_value.")
        if feature.categorical:
            typical = feature.levels[np.bincount(values.astype(int)).argmax()]
        else:
            ordered = np.sort(values)
            median = ordered[[(len(values) - 1) // 2]]
            typical = float(blurred(median, ordered, np.arange(len(values) + 1))[0])
        changes[name] = {"disclose_value": typical}
    return spec.replace_features(changes)
