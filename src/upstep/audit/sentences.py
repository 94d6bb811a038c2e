"""A spec and a rule in plain sentences."""

import math

import numpy as np

from upstep.files.columns import listing
from upstep.models.scorecard import Scorecard, as_scorecard
from upstep.policy.policy import Policy
from upstep.response.actions import Action, ActionSet, Jump, Shift
from upstep.spec import Feature, show
from upstep.spec.feature import BLANK

NOTHING_ACTIONABLE = (
    "Nothing is actionable: nobody can move, so this is an ordinary classifier and denied people get no "
    'advice. Give some features role = "improvable" or "manipulable" in the spec.'
)
_BLANK_VERBS = {"disclose": "disclosing", "withhold": "withholding"}


def describe_game(actions: ActionSet, response: str = "feasible") -> str:
    spec, favorable = actions.spec, actions.spec.favorable
    wanted = " or ".join(map(show, favorable)) if isinstance(favorable, tuple) else show(favorable)
    label = f"A person is favorable when {spec.label or 'the label'} is {wanted}."
    moves = (
        f"Of those who are denied, {spec.responders(response).describe(actions.budget)}. "
        "Each makes the cheapest change that wins approval, if it is within their budget."
    )
    return moves if favorable is None else f"{label} {moves}"


def describe_features(actions: ActionSet) -> dict[str, str]:
    """Say how each feature can change."""
    by_column: list[list[Action]] = [[] for _ in actions.columns]
    for action in actions.actions:
        by_column[action.column].append(action)
    return {
        name: _describe(feature, by_column[column], column in actions.followers, actions.budget)
        for column, (name, feature) in enumerate(actions.spec.features.items())
    }


def _describe(feature: Feature, actions: list[Action], follows: bool, budget: float) -> str:
    blanks = [action for action in actions if isinstance(action, Jump) and action.verb in _BLANK_VERBS]
    if not actions:
        parts = ["Cannot be changed, but a rule may drag it along" if follows else "Cannot be changed"]
    else:
        parts = [_ability(action, budget) for action in actions if action not in blanks]
        if feature.direction in ("up", "down"):
            parts.append(f"only {feature.direction}ward")
        if feature.max_change is not None:
            parts.append(f"never by more than {_amount(feature.max_change)}")
    if feature.bins is not None:
        parts.append("scored in bins")
    if feature.cap and feature.capped:
        ends = zip(("below", "above"), feature.cap, strict=True)
        flat = " and ".join(f"{word} {_amount(end)}" for word, end in ends if math.isfinite(end))
        parts.append(f"the score is flat {flat}")
    if feature.monotone:
        parts.append(f"the score can only {'rise' if feature.monotone == 'up' else 'fall'} with it")
    for end, pinned in (("best", feature.best), ("worst", feature.worst)):
        parts += [f"{show(state)} scores as its {end} value" for state in pinned]
    states = [
        show(own) for own in (*[BLANK] * bool(feature.missing), *feature.special) if own not in feature.pins
    ]
    if states:
        parts.append(
            f"{' and '.join(states)} {'is a state of its' if len(states) == 1 else 'are states of their'} own"
        )
    if feature.valid:
        parts.append(f"referred unless from {' to '.join(map(_amount, feature.valid))}")
    if feature.untrained:
        parts.append(f"referred for {' or '.join(map(show, feature.untrained))}, which no training row had")
    if feature.other is not None:
        parts.append(f"any category that is not listed counts as {show(feature.other)}")
    parts += [f"{_BLANK_VERBS[jump.verb]} it costs {jump.table.min():.3g}" for jump in blanks]
    return "; ".join(parts) + "."


def _ability(action: Action, budget: float) -> str:
    how = _moves(action, budget) if isinstance(action, Shift) else _switches(action.feature)
    return f"Can be {'improved' if action.kind == 'improve' else 'gamed'} {how}"


def _switches(feature: Feature) -> str:
    among = f"among {listing(map(show, feature.levels), 6)}"
    if isinstance(feature.switch_cost, dict):
        return f"by switching {among}, at the listed costs"
    return f"by switching {among}, at {feature.switch_cost:.3g} a {'level' if feature.ordered else 'switch'}"


def _moves(shift: Shift, budget: float) -> str:
    limits = shift.limits
    if shift.feature.yes_no:
        return f"by a yes/no flip that costs {1 / limits.unit:.3g}"
    steps = f" in steps of {_amount(limits.step)}" if limits.step else ""
    ends = (("from", limits.low), ("up to", limits.high))
    span = " ".join(f"{word} {_amount(end)}" for word, end in ends if math.isfinite(end))
    most = _amount(budget * limits.unit)
    return f"{span or 'without bounds'}{steps}; someone would change it alone by at most {most}"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def score_direction(card: Scorecard, column: int) -> str | None:
    """Return the way that the score goes as a feature's real values rise, if it goes one way."""
    feature, weights = card.slots.features[column], card.ordinary_weights(column)
    rises = weights if feature.linear else np.diff(weights)
    up, down = (rises > 0).any(), (rises < 0).any()
    return None if up == down or not feature.in_order else "up" if up else "down"


def advice_directions(policy: Policy) -> list[tuple[str, str]]:
    """Say which way the rule's weights pull each improvable feature."""
    card, names, lines = as_scorecard(policy.model, "the direction of advice"), policy.spec.names(), []
    for column in policy.game.actions.changeable("improvable"):
        feature, weights = policy.game.features[column], card.ordinary_weights(column)
        rises = weights if feature.linear else np.diff(weights)
        way = score_direction(card, column)
        if not rises.any():
            advice = "no change: it has no weight"
        elif way is None:
            advice = f"toward {card.slots.labels(column)[int(weights.argmax())]}"
        elif feature.direction not in (None, "any", way):
            advice = f"no change: the rule favors {way}, but it may only go {feature.direction}"
        else:
            advice = way
        unguided = feature.monotone is None and feature.direction is None
        if unguided and way:
            advice += "; check this, and state its direction"
        lines.append((names[column], advice))
    return lines
