"""The true 0/1 figures of fixed weights at every threshold, from exact responses."""

from dataclasses import dataclass

import numpy as np

from upstep.people.encode import People
from upstep.policy.evaluation import group_codes
from upstep.policy.game import Game
from upstep.spec import match_key
from upstep.training.goal import limits
from upstep.training.settings import Settings

STAY, BEST = ("stay", 0.0), ("improvable", np.inf)
MOST_GROUP_CUTS = 4000
GRID_CUTS = 2000

Key = tuple[str, float]  # who moves, within what budget
Margins = dict[Key, np.ndarray]


def exact_margins(game: Game, settings: Settings, values: np.ndarray) -> Margins:
    return find_margins(game, settings, values, game.card.score(values), 0.0)


def find_margins(
    game: Game, settings: Settings, values: np.ndarray, scores: np.ndarray, gap: float
) -> Margins:
    """Return the best score that each person can reach, for each way of moving that the figures need."""
    card, spec = game.card, game.spec
    gamed = _rewards_gaming(game)
    margins = {STAY: scores, BEST: scores + game.response.reach(card, values, *BEST, gap)}
    for budget in {*settings.budgets(spec), *([spec.budget] if limits(settings.goal) else [])}:
        improving = scores + game.response.reach(card, values, "improvable", budget, gap)
        gaming = (
            np.maximum(improving, scores + game.response.reach(card, values, "all", budget, gap))
            if gamed
            else improving
        )
        margins["improvable", budget], margins["all", budget] = improving, gaming
    return margins


def _rewards_gaming(game: Game) -> bool:
    """Whether manipulation can gain anything: by its own weights, or by freeing what a rule holds."""
    card, features = game.card, game.spec.features
    for column, feature in enumerate(card.slots.features):
        weights = card.weights[card.slots.of(column)]
        if (feature.role == "manipulable" or feature.withhold_cost) and weights.any():
            return True
    roles = ({features[name].role for name in rule.features} for rule in game.response.referee.rules)
    return any("manipulable" in own and len(own) > 1 for own in roles)


def find_cuts(margins: Margins, settings: Settings) -> np.ndarray:
    """Return a threshold in the middle of each gap between margins, where rounding cannot matter."""
    every = bool(limits(settings.goal)) or settings.responsive_share < 1
    distinct = {id(own): own for key, own in margins.items() if key != BEST and (every or key != STAY)}
    ordered = np.sort(np.concatenate(list(distinct.values())))
    gaps = np.flatnonzero(np.diff(ordered) > 1e-9)
    middles = (ordered[gaps] + ordered[gaps + 1]) / 2
    if settings.goal.max_recourse_gap is not None:
        middles = middles[:: 1 + len(middles) // MOST_GROUP_CUTS]
    return np.concatenate([[min(ordered[0], margins[STAY].min()) - 1], middles, [ordered[-1] + 1]])


def even_cuts(margins: Margins) -> np.ndarray:
    """Return a coarse grid of thresholds, good enough to rank candidates."""
    scores, highest = margins[STAY], max(own.max() for key, own in margins.items() if key != BEST)
    thinned = np.sort(
        np.concatenate([own[:: 1 + len(own) // 1000] for key, own in margins.items() if key[0] == "all"])
    )
    low, high = thinned[len(thinned) // 50], thinned[-1 - len(thinned) // 50]
    grid = np.linspace(low - 1e-6, high + 1e-6, GRID_CUTS)
    return np.concatenate([[scores.min() - 1], grid, [highest + 1]])


@dataclass(frozen=True)
class Counts:
    """The weight of people at or above each cut. Those of two parts add up."""

    totals: np.ndarray  # (label,)
    above: dict[Key, np.ndarray]  # (label, cuts)
    scores_above: dict[Key, np.ndarray]  # the same, times the score; only for Eq. 5
    groups: dict[tuple[str, str], np.ndarray]  # unfavorable people who can improve their way in, then all

    def __add__(self, other: "Counts") -> "Counts":
        def merged(mine: dict, theirs: dict) -> dict:
            return {key: mine.get(key, 0) + theirs.get(key, 0) for key in mine | theirs}

        return Counts(
            self.totals + other.totals,
            merged(self.above, other.above),
            merged(self.scores_above, other.scores_above),
            merged(self.groups, other.groups),
        )


def count(
    margins: Margins, cuts: np.ndarray, people: People, settings: Settings, budget: float, even: bool = False
) -> Counts:
    """Count people at each cut. `even` says that the cuts came from `even_cuts`, which saves a search."""
    labels, places = people.favorable * (len(cuts) + 1), {}
    for own in margins.values():
        if id(own) not in places:
            places[id(own)] = labels + (_passed_even if even else _passed)(own, cuts)

    def above(key: Key, weights: np.ndarray) -> np.ndarray:
        cells = np.bincount(places[id(margins[key])], weights, 2 * len(cuts) + 2).reshape(2, -1)
        return np.cumsum(cells[:, :0:-1], axis=1)[:, ::-1]

    scores_above = {}
    if settings.response == "ideal" and 0 < settings.direction_penalty < np.inf:
        scores_above = {key: above(key, people.weights * margins[STAY]) for key in margins}
    groups: dict[tuple[str, str], np.ndarray] = {}
    for name, column in people.groups.items() if settings.goal.max_recourse_gap is not None else ():
        keys, codes = group_codes(column)
        for code, key in enumerate(keys):
            weights = people.weights * ((codes == code) & ~people.favorable)
            own = np.append(above(("improvable", budget), weights)[0], weights.sum())
            groups[name, match_key(key)] = groups.get((name, match_key(key)), 0) + own
    totals = np.bincount(people.favorable, people.weights, 2)
    return Counts(totals, {key: above(key, people.weights) for key in margins}, scores_above, groups)


def _passed(margins: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Count the cuts that each margin reaches. Searching in sorted order is kinder to the cache."""
    if np.isinf(margins).all():
        return np.full(len(margins), len(cuts))
    order, passed = np.argsort(margins), np.empty(len(margins), np.intp)
    passed[order] = np.searchsorted(cuts, margins[order], "right")
    return passed


def _passed_even(margins: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return np.clip((margins - cuts[1]) / (cuts[2] - cuts[1]) + 2, 1, len(cuts) - 1).astype(np.intp)


def figures(
    counts: Counts, cuts: np.ndarray, game: Game, settings: Settings, factors: np.ndarray
) -> dict[str, np.ndarray]:
    """Return figures at each cut. The objective and accuracy take class weights; rates and limits do not."""
    above, totals, share = counts.above, counts.totals, settings.responsive_share
    ratio = settings.goal.loss_ratio or 1.0

    def approved(using: str, budget: float) -> np.ndarray:
        return (
            above[using, budget] if share == 1 else share * above[using, budget] + (1 - share) * above[STAY]
        )

    objectives, accuracies, recourse = [], [], []
    for budget in settings.budgets(game.spec):
        gaming, improving = approved("all", budget), approved("improvable", budget)
        wrongly_in, wrongly_out = factors[0] * gaming[0], factors[1] * (totals[1] - gaming[1])
        objective = (
            1
            - 2 * (ratio * wrongly_in + wrongly_out) / (1 + ratio)
            + settings.recourse_weight * (factors @ improving)
        )
        if counts.scores_above:
            movers, scores = (sums["all", budget] - sums[STAY] for sums in (above, counts.scores_above))
            objective -= (
                share
                * settings.direction_penalty
                * _forbidden_rate(game)
                * (factors @ (cuts * movers - scores))
            )
        objectives.append(objective)
        accuracies.append(1 - wrongly_in - wrongly_out)
        recourse.append(improving[0] / totals[0])
    locked = np.maximum(totals.sum() - above[BEST].sum(axis=0), 0)
    result = {
        "objective": np.min(objectives, axis=0),
        "accuracy": np.min(accuracies, axis=0),
        "recourse_fraction": np.min(recourse, axis=0),
        # With nothing to improve, being locked out is only being denied, which the objective already weighs.
        "locked_share": locked / totals.sum() * bool(game.spec.names("improvable")),
    }
    budget = game.spec.budget if ("all", game.spec.budget) in above else settings.budgets(game.spec)[0]
    gaming = above["all", budget]
    result["approval_rate"] = gaming.sum(axis=0) / totals.sum()
    if limits(settings.goal):
        denied = totals.sum() - above[STAY].sum(axis=0)
        result["locked_out"] = np.divide(
            locked, denied, out=np.zeros(len(cuts)), where=denied > 1e-12 * totals.sum()
        )
        result["only_by_gaming"] = (
            result["approval_rate"] - above["improvable", budget].sum(axis=0) / totals.sum()
        )
        result["bad_rate"] = gaming[0] / np.maximum(gaming.sum(axis=0), 1e-300)
        result["burden"] = np.full(len(cuts), np.nan)  # it is no count, so it is measured only where needed
        result["recourse_gap"] = _widest_gap(counts.groups, len(cuts))
    return result


def gap(counts: Counts, settings: Settings, factors: np.ndarray) -> float:
    """Bound what a threshold between two cuts could add: it changes only the people who lie between them."""
    unscored = (BEST, STAY) if settings.responsive_share == 1 else (BEST,)
    between = (
        np.max(-np.diff(factors @ above)) for key, above in counts.above.items() if key not in unscored
    )
    return float(max(between) * (2 if settings.goal.loss_ratio else 1) * (1 + settings.recourse_weight))


def _widest_gap(groups: dict[tuple[str, str], np.ndarray], cuts: int) -> np.ndarray:
    widest = np.zeros(cuts)
    for column in {name for name, _ in groups}:
        if shares := [own[:-1] / own[-1] for (name, _), own in groups.items() if name == column and own[-1]]:
            widest = np.maximum(widest, np.ptp(shares, axis=0))
    return widest


def _forbidden_rate(game: Game) -> float:
    """Return how far an ideal mover goes in forbidden ways, in unit_change, for each unit of shortfall."""
    direction = game.response.actions.cost_matrix("all") @ game.card.slopes
    signs = np.array(
        [{"up": -1, "down": 1}.get(f.direction or "", 0) * f.actionable for f in game.card.slots.features]
    )
    forbidden = np.maximum(signs * direction, 0) / np.where(game.referee.units > 0, game.referee.units, 1)
    return float(forbidden.sum() / (game.card.slopes @ direction or 1))
