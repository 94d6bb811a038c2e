"""Find simple relations that hold in every row, but that a policy's advice breaks or a refit's could."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from upstep.people.encode import People
from upstep.people.population import Population, Sample, scramble
from upstep.policy.game import Game
from upstep.response.actions import ActionSet
from upstep.response.referee import Referee
from upstep.spec import Rule, Spec, show
from upstep.spec.conditions import quote

ROWS, PLANS = 5000, 1000  # of the sample, to search in and to advise
SURPRISE = 15  # a relation counts if at least this many rows would break it, were its columns unrelated
MOST_CANDIDATES = 200
NEAR = 0.1  # two numbers within this share of each other are about equal
_COMPARE = {">": np.greater, "<=": np.less_equal}

Test = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
Writer = Callable[[int], Rule]


@dataclass(frozen=True)
class Relation:
    rule: Rule
    improving_share: float  # of plans with improvable features that break it
    gaming_share: float  # of plans with all features
    fixed: tuple[str, ...]  # its unactionable features, which would have to follow

    @property
    def share(self) -> float:
        return max(self.improving_share, self.gaming_share)


def find_relations(game: Game, population: Population) -> tuple[Relation, ...]:
    found = population.sample.apply(partial(_broken_by_advice, game))
    if not found:
        return ()
    referee = _referee(game.spec, [relation.rule for relation in found])
    exceptions = np.sum(
        list(population.people.map(partial(count_breaks, referee), "Checking relations")), axis=0
    )
    return tuple(relation for relation, count in zip(found, exceptions, strict=True) if not count)


def count_breaks(referee: Referee, people: People) -> list[int]:
    return referee.broken(people.values).sum(axis=0).tolist()


def _referee(spec: Spec, rules: list[Rule]) -> Referee:
    return Referee(spec.model_copy(update={"rules": tuple(rules), "refer": ()}))


def _broken_by_advice(game: Game, sample: Sample) -> list[Relation]:
    everyone = sample.people.values
    values = everyone[np.argsort(scramble(np.arange(len(everyone))))[:ROWS]]
    scores, actions = game.model.score(values), game.actions
    denied = np.flatnonzero(scores < 0)[:PLANS]
    plans = [game.cheapest(values, scores, using, rows=denied) for using in ("improvable", "all")]
    rules = list(islice(_candidates(actions, values), MOST_CANDIDATES))
    changeable = actions.changeable("all")
    referee, relations = _referee(game.spec, rules), []
    stated = game.referee.rules[: len(game.spec.rules)]
    breaking = [
        referee.broken(moves.values).sum(axis=0) / max(np.isfinite(moves.cost).sum(), 1) for moves in plans
    ]
    for rule, parsed, shares in zip(rules, referee.rules, np.transpose(breaking).tolist(), strict=True):
        fixed = [name for name in sorted(parsed.features) if actions.columns[name] not in changeable]
        if any(shares) or not (fixed or any(parsed.features == own.features for own in stated)):
            relations.append(Relation(rule, shares[0], shares[1], tuple(fixed)))
    return sorted(relations, key=lambda own: (-own.share, own.rule.when is not None))


def _candidates(actions: ActionSet, values: np.ndarray) -> Iterator[Rule]:
    """Yield relations between two numbers, one of which moves, that hold in all these rows."""
    features = list(actions.spec.features.values())
    jumping = {jump.column for jump in actions.jumps("all")}
    numbers = [j for j, feature in enumerate(features) if not feature.categorical and j not in jumping]
    ordinary = [np.where(features[j].in_state(values[:, j]), np.nan, values[:, j]) for j in numbers]
    table = np.reshape(ordinary, (-1, len(values)))
    names = [quote(actions.spec.names()[j]) for j in numbers]
    lows, highs = np.fmin.reduce(table, axis=1), np.fmax.reduce(table, axis=1)
    moving = np.isin(numbers, [*actions.changeable("all"), *actions.followers])
    for first in np.flatnonzero(moving):
        # A pair of moving features comes up once, from its later member.
        others = np.flatnonzero(~moving | (np.arange(len(numbers)) < first))
        for holds, write in _forms(int(first), names, lows, highs):
            left = others
            for rows in (slice(0, 100), slice(None)):  # a few rows rule out nearly all
                left = left[holds(table[first, rows], table[left, rows], left).all(axis=1)]
            unrelated = ~holds(np.roll(table[first], 1), table[left], left)
            for other in left[unrelated.sum(axis=1) >= SURPRISE]:
                if (rule := write(other)).when or _on_one_scale(table[first], table[other]):
                    yield rule


def _on_one_scale(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two numbers are often about equal. A count may stay below a percentage, but far below."""
    return bool(np.sum(np.abs(first - second) < NEAR * np.abs(first)) >= SURPRISE)


def _forms(
    first: int, names: list[str], lows: np.ndarray, highs: np.ndarray
) -> Iterator[tuple[Test, Writer]]:
    """Yield each form of relation as a test on (one column, some others) and a way to write it.

    A test is the negation of a comparison, so that it passes where a value is missing.
    """
    own, low, high = names[first], lows[first], highs[first]
    wide = (highs > lows + 1)[:, None]  # for a yes/no feature, the `when` forms say the same
    yield lambda a, b, js: ~(a > b) & wide[first], lambda j: Rule(require=f"{own} <= {names[j]}")
    yield lambda a, b, js: ~(b > a) & wide[js], lambda j: Rule(require=f"{names[j]} <= {own}")
    if wide[first]:
        yield (
            lambda a, b, js: ~(a + b > high) & (highs[js] == high)[:, None],
            lambda j: Rule(require=f"{own} + {names[j]} <= {show(float(high))}"),
        )
    for mine, theirs in ((">", ">"), ("<=", "<="), (">", "<="), ("<=", ">")):
        when, unless = _COMPARE[mine], _COMPARE[">" if theirs == "<=" else "<="]
        yield (
            lambda a, b, js, when=when, unless=unless: ~(when(a, low) & unless(b, lows[js, None])),  # type: ignore[misc]
            lambda j, mine=mine, theirs=theirs: Rule(  # type: ignore[misc]
                when=f"{own} {mine} {show(float(low))}", require=f"{names[j]} {theirs} {show(float(lows[j]))}"
            ),
        )
