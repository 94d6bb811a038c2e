"""The parts of an audit that need each person's moves, in expectation over the kinds of people."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from upstep.audit.breakdown import FEWEST_ROWS
from upstep.audit.composites import composites
from upstep.audit.improvement import LabelModel
from upstep.people.encode import People
from upstep.people.labels import ClassWeight, weigh_classes
from upstep.people.population import Sample
from upstep.people.ranking import auc_and_ks
from upstep.people.referrals import Referrals
from upstep.policy.evaluation import conclude, group_codes, setting_of, share, tally
from upstep.policy.flipsets import Flipset
from upstep.policy.game import Game, Outcomes
from upstep.policy.policy import Policy
from upstep.policy.roles import MANIPULABLE
from upstep.response.moves import BUDGET_TOLERANCE, Budget, Moves, changed
from upstep.spec import Spec, match_key
from upstep.spec.responders import Responders

COST_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)
RESPONSIVE_SHARES = (0.0, 0.5, 1.0)
_SENSITIVE = (
    "accuracy",
    "recourse_fraction",
    "objective",
    "by_improving",
    "only_by_gaming",
    "approval_rate",
    "bad_rate",
)


@dataclass(frozen=True)
class Measures:
    rows: int
    costs: pl.DataFrame
    cost_curves: pl.DataFrame  # the share of the denied who can get in at each cost
    effort: pl.DataFrame
    manipulation_share: float
    sensitivity: pl.DataFrame
    ranking: pl.DataFrame
    calibration: pl.DataFrame
    histogram: pl.DataFrame  # of scores before and after gaming
    favorable_before: float  # estimated, among those who get in by improving
    favorable_after: float
    composites: dict[
        str, Flipset
    ]  # advice for made-up people, by the third of the denied that each stands for


class _Scores(NamedTuple):
    scores: np.ndarray
    favorable: np.ndarray
    weights: np.ndarray


def measure_sample(policy: Policy, spec: Spec, class_weight: ClassWeight, sample: Sample) -> Measures:
    game, given = policy.game, sample.people
    people = replace(given, weights=weigh_classes(class_weight, spec, given.favorable, given.weights))
    values, weights, scores = people.values, people.weights, game.model.score(people.values)
    budget, denied = game.budget_of(people), scores < 0
    # One search at the largest budget answers for all smaller ones.
    budgets = [own for factor in COST_FACTORS for own in game.budgets(budget / factor)]
    cutoffs = (*_curve_costs(game.budget), *budgets)
    largest = np.maximum(budget * game.responders.spread, game.budget) / min(COST_FACTORS)
    improving = _for_everyone(game, values, scores, "improvable", np.inf, cutoffs)
    gaming = _for_everyone(game, values, scores, "all", largest, cutoffs)
    # Whoever moves makes their cheapest move, whatever their kind. So each weight splits in two.
    improvers, movers = (
        weights * denied * game.chance_to_pay(own.cost, budget) for own in (improving, gaming)
    )
    effort, manipulation = _effort(game, values[movers > 0], gaming.values[movers > 0], movers[movers > 0])
    before, after = _improvement(game, given, improving.values, improvers)
    standing = _Scores(scores, people.favorable, weights)
    gamed = _Scores(
        np.append(scores, game.model.score(gaming.values).round(6)),  # those who just get in are tied
        np.tile(people.favorable, 2),
        np.append(np.maximum(weights - movers, 0), movers),
    )
    return Measures(
        rows=len(people),
        costs=_costs(people, denied, improving.cost),
        cost_curves=_cost_curves(weights[denied], improving.cost[denied], gaming.cost[denied], game.budget),
        effort=effort,
        manipulation_share=manipulation,
        sensitivity=_sensitivity(
            policy, spec, replace(people, groups={}, referrals=Referrals()), scores, improving, gaming
        ),
        ranking=_ranking({"If nobody moves": standing, "After gaming": gamed}),
        calibration=_calibration(policy, given, scores),
        histogram=_histogram(standing, gamed),
        favorable_before=before,
        favorable_after=after,
        composites=composites(game, people, improving.cost),
    )


def _for_everyone(
    game: Game,
    values: np.ndarray,
    scores: np.ndarray,
    using: str,
    budget: Budget,
    cutoffs: tuple[Budget, ...],
) -> Moves:
    denied = np.flatnonzero(scores < 0)
    moves = Moves(values.copy(), np.zeros(len(values)), np.ones(len(values), bool))
    for whole, own in zip(moves, game.cheapest(values, scores, using, budget, cutoffs, denied), strict=True):
        whole[denied] = own
    return moves


def _sensitivity(
    policy: Policy, spec: Spec, people: People, scores: np.ndarray, improving: Moves, gaming: Moves
) -> pl.DataFrame:
    game, rows = policy.game, []
    assumed, spread = game.responders
    cases = [(factor, assumed) for factor in COST_FACTORS]
    cases += [(1.0, part) for part in RESPONSIVE_SHARES if part != assumed]
    for factor, part in cases:
        costs = improving.cost, gaming.cost, improving.proved
        outcomes = Outcomes.of(scores, *costs, Responders(part, spread), game.budget_of(people) / factor)
        setting = setting_of(game, policy.recourse_weight, game.budget / factor)
        figures = conclude([tally(people, outcomes)], spec, None, **setting)
        rows.append(
            {"cost_factor": factor, "responsive_share": part}
            | {name: getattr(figures, name) for name in _SENSITIVE}
        )
    return pl.DataFrame(rows)


def _effort(game: Game, old: np.ndarray, new: np.ndarray, weights: np.ndarray) -> tuple[pl.DataFrame, float]:
    effort, total = game.referee.effort(old, new), weights.sum() or 1
    gamed = game.roles.of(np.arange(old.shape[1]), old, new) == MANIPULABLE
    by_feature = weights @ effort
    table = pl.DataFrame(
        {
            "feature": game.spec.names(),
            "role": [feature.role for feature in game.features],
            "share": by_feature / (by_feature.sum() or 1),
            "movers": weights @ changed(old, new) / total,
        }
    )
    used = table[game.actions.changeable("all")].filter(pl.col("movers") > 0).sort("share", descending=True)
    return used, share(weights @ (effort * gamed).sum(axis=1), by_feature.sum())


def _costs(people: People, denied: np.ndarray, costs: np.ndarray) -> pl.DataFrame:
    slices = {
        "Everyone": denied,
        "Favorable": denied & people.favorable,
        "Unfavorable": denied & ~people.favorable,
    }
    for name, column in people.groups.items():
        keys, codes = group_codes(column)
        for matched, spelling in sorted({match_key(key): key for key in reversed(keys)}.items()):
            alike = [code for code, key in enumerate(keys) if match_key(key) == matched]
            slices[f"{name}: {spelling}"] = denied & np.isin(codes, alike)
    rows = []
    for who, members in slices.items():
        if members.sum() >= FEWEST_ROWS:
            own, weights = costs[members], people.weights[members]
            path = np.isfinite(own)
            quantiles = (
                np.quantile(own[path], [0.1, 0.5, 0.9], weights=weights[path], method="inverted_cdf")
                if path.any()
                else [np.nan] * 3
            )
            rows.append((who, *quantiles, share(weights[~path].sum(), weights.sum())))
    return pl.DataFrame(
        rows,
        {"who": pl.String} | dict.fromkeys(["p10", "median", "p90", "no_path"], pl.Float64),
        orient="row",
    )


def _curve_costs(budget: float) -> np.ndarray:
    """Return the costs at which people are counted. The budget at each of COST_FACTORS is among them."""
    return np.linspace(0, budget / min(COST_FACTORS), 161)


def _cost_curves(
    weights: np.ndarray, improving: np.ndarray, gaming: np.ndarray, budget: float
) -> pl.DataFrame:
    costs = _curve_costs(budget)
    curves = {
        name: np.bincount(np.searchsorted(costs * (1 + BUDGET_TOLERANCE), own), weights, len(costs) + 1)[
            :-1
        ].cumsum()
        / (weights.sum() or 1)
        for name, own in (("improving", improving), ("gaming", gaming))
    }
    return pl.DataFrame({"cost": costs} | curves)


def _ranking(moments: dict[str, _Scores]) -> pl.DataFrame:
    rows = []
    for when, own in moments.items():
        approved = own.weights * (own.scores >= 0)
        rows.append((when, *auc_and_ks(*own), share(approved @ ~own.favorable, approved.sum())))
    return pl.DataFrame(rows, ["scores", "auc", "ks", "bad_rate"], orient="row")


def _calibration(policy: Policy, people: People, scores: np.ndarray) -> pl.DataFrame:
    """Compare predicted and observed rates by tenths of the score. An imported rule predicts none."""
    own = policy.calibration
    predicted = expit(own.slope * scores + own.intercept) if own else np.full(len(scores), np.nan)
    count = int(np.clip(len(scores) // (2 * FEWEST_ROWS), 1, 10))
    edges = np.quantile(scores, np.arange(1, count) / count)
    bands = np.unique_inverse(np.searchsorted(edges, scores)).inverse_indices
    weight = np.bincount(bands, people.weights)
    columns = {"score": scores, "predicted": predicted, "observed": people.favorable}
    means = {name: np.bincount(bands, people.weights * column) / weight for name, column in columns.items()}
    return pl.DataFrame({"band": np.arange(1, len(weight) + 1)} | means)


def _histogram(before: _Scores, after: _Scores) -> pl.DataFrame:
    low, high = np.quantile(before.scores, [0.01, 0.99])
    width = (max(high, 0) - min(low, 0)) / 40 or 1.0
    first, last = np.floor(min(low, 0) / width) - 1, np.ceil(max(high, 0) / width) + 1
    edges = width * np.arange(first, last + 1)  # 0 is one of them
    shares = {
        name: np.histogram(np.clip(own.scores, edges[0], edges[-1]), edges, weights=own.weights)[0]
        for name, own in (("before", before), ("after", after))
    }
    return pl.DataFrame({"low": edges[:-1], "high": edges[1:]} | shares)


def _improvement(
    game: Game, people: People, improved: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Return the mean chance of a favorable label before and after, by the weights of those who improve."""
    if not weights.any() or (labels := LabelModel.fit(game, people)) is None:
        return np.nan, np.nan
    before, after = np.average(labels.chances(people.values, improved), axis=1, weights=weights)
    return float(before), float(after)
