"""Find ways to game a rule that its spec does not know of, and that no figure for gaming counts."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from upstep.audit.states import LEAST_LEAD, LEAST_ROWS
from upstep.models.interface import Model
from upstep.people.encode import People
from upstep.people.population import Population, Sample
from upstep.response.actions import ActionSet
from upstep.spec import ColumnSummary
from upstep.spec.feature import BLANK

LEAST_OVERTURNED = 0.01  # of the denials
LEAST_CORRELATION = 0.95
MOST_ROWS = 10_000  # of the sample, to correlate


@dataclass(frozen=True)
class RewardedBlank:
    """A feature whose blank outscores every real value, though nobody is thought to withhold it."""

    feature: str
    overturned: int  # denied rows that a blank there would get approved
    denied: int

    remedy = (
        'Pin it: best = ["missing"] caps its points, and worst ends the gain but hurts honest blanks. '
        "Or, if applicants can leave it out, give it an actionable role and a withhold_cost."
    )

    def __str__(self) -> str:
        return f"{self.feature}: a blank would overturn {self.overturned:,} of the {self.denied:,} denials."


@dataclass(frozen=True)
class Twin:
    """An unactionable number that is nearly the same as one that people can change."""

    fixed: str
    changeable: str
    correlation: float

    remedy = (
        "Responses hold it still, though it would move too. Leave it out, give it the same role, "
        "or tie the two by a rule and set follows = true."
    )

    def __str__(self) -> str:
        return f"{self.fixed} is nearly {self.changeable} (r = {self.correlation:.3f})."


def find_rewarded_blanks(model: Model, population: Population) -> tuple[RewardedBlank, ...]:
    """List first those that overturn most."""
    if not (blanks := population.sample.apply(partial(_best_blanks, model))):
        return ()
    parts = population.people.map(partial(_count_overturned, model, blanks), "Checking blanks")
    denied, *counts = np.sum(list(parts), axis=0).tolist()
    found = (
        RewardedBlank(model.spec.names()[column], count, denied)
        for column, count in zip(blanks, counts, strict=True)
        if count > LEAST_OVERTURNED * denied
    )
    return tuple(sorted(found, key=lambda own: -own.overturned))


def _best_blanks(model: Model, sample: Sample) -> dict[int, float]:
    """Return the term of each such blank, by column."""
    values, blanks = sample.people.values, {}
    terms = model.terms(values)
    margin = LEAST_LEAD * terms.sum(axis=0).std()
    for column, feature in enumerate(model.spec.features.values()):
        real = ~feature.in_state(values[:, column])
        if feature.missing and not (feature.withhold_cost or BLANK in feature.pins) and real.any():
            row = values[:1].copy()
            row[0, column] = np.nan
            if (term := model.terms(row)[column, 0]) > terms[column, real].max() + margin:
                blanks[column] = float(term)
    return blanks


def _count_overturned(model: Model, blanks: dict[int, float], people: People) -> list[int]:
    """Count the denied rows, and then those that each blank would get approved."""
    scores = model.score(people.values)
    terms, scores = model.terms(people.values[scores < 0]), scores[scores < 0]
    return [len(scores), *(int(np.sum(scores - terms[j] + term >= 0)) for j, term in blanks.items())]


def find_twins(actions: ActionSet, summaries: dict[str, ColumnSummary], sample: Sample) -> tuple[Twin, ...]:
    """Give each unactionable number its nearest changeable one, if it is near and no rule ties them."""
    names, features = actions.spec.names(), actions.spec.features
    moving = [names[j] for j in actions.changeable("all") if not features[names[j]].categorical]
    fixed = [name for name, own in features.items() if not (own.actionable or own.categorical)]
    if not (moving and fixed):
        return ()
    values = sample.people.values[:: 1 + len(sample.people) // MOST_ROWS]

    def amounts(name: str) -> np.ndarray:
        own, summary = values[:, actions.columns[name]], summaries[name]
        return np.where(~features[name].in_state(own) & summary.takes_in(own), own - summary.mean, np.nan)

    table = _correlations(*(np.array([amounts(name) for name in own]) for own in (fixed, moving)))
    nearest = zip(fixed, table, np.abs(table).argmax(axis=1), strict=True)
    twins = (Twin(name, moving[j], float(row[j])) for name, row, j in nearest)
    return tuple(
        twin
        for twin in sorted(twins, key=lambda own: -abs(own.correlation))
        if abs(twin.correlation) >= LEAST_CORRELATION
        and not (
            features[twin.fixed].follows
            and any({twin.fixed, twin.changeable} <= set(rule.features) for rule in actions.rules)
        )
    )


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Correlate each row of one array with each of the other, where both have a value. Too few give 0."""
    has_x, has_y = (np.isfinite(own).astype(float) for own in (first, second.T))
    x, y = np.nan_to_num(first), np.nan_to_num(second.T)
    count, sum_x, sum_y = has_x @ has_y, x @ has_y, has_x @ y
    spread = (count * (x**2 @ has_y) - sum_x**2) * (count * (has_x @ y**2) - sum_y**2)
    known = (count >= LEAST_ROWS) & (spread > 0)
    return known * (count * (x @ y) - sum_x * sum_y) / np.sqrt(np.where(known, spread, 1))
