"""A spec and a rule in plain sentences."""

import math

import numpy as np

from upstep.files.columns import listing
from upstep.policy.policy import Policy
from upstep.spec import Feature, Spec, show

NOTHING_ACTIONABLE = (
    "Nothing is actionable: nobody can move, so this is an ordinary classifier and denied people get no "
    'advice. Give some features role = "improvable" or "manipulable" in the spec.'
)


def describe_game(spec: Spec) -> str:
    favorable = spec.favorable
    wanted = " or ".join(map(show, favorable)) if isinstance(favorable, tuple) else show(favorable)
    label = f"A person is favorable when {spec.label or 'the label'} is {wanted}."
    response = (
        "Someone who is denied makes the cheapest change that wins approval, "
        f"if it costs at most {spec.budget:g}."
    )
    return response if favorable is None else f"{label} {response}"


def describe_feature(feature: Feature, budget: float) -> str:
    """Say how a resolved feature can change."""
    if feature.follows:
        parts = ["Cannot be changed, but a rule may drag it along"]
    elif not feature.actionable:
        parts = ["Cannot be changed"]
    else:
        kind = "Can be improved" if feature.role == "improvable" else "Can be gamed"
        parts = [f"{kind} {_switches(feature) if feature.categorical else _moves(feature, budget)}"]
        if feature.direction in ("up", "down"):
            parts.append(f"only {feature.direction}ward")
        if feature.max_change is not None:
            parts.append(f"never by more than {_amount(feature.max_change)}")
    if feature.bins is not None:
        parts.append("scored in bins")
    if feature.monotone:
        parts.append(f"the score can only {'rise' if feature.monotone == 'up' else 'fall'} with it")
    if states := ["missing"] * bool(feature.missing) + [show(code) for code in feature.special]:
        parts.append(
            f"{' and '.join(states)} {'is a state of its' if len(states) == 1 else 'are states of their'} own"
        )
    if feature.valid:
        parts.append(f"referred unless from {' to '.join(map(_amount, feature.valid))}")
    if feature.untrained:
        parts.append(f"referred for {' or '.join(map(show, feature.untrained))}, which no training row had")
    if feature.other is not None:
        parts.append(f"any category that is not listed counts as {show(feature.other)}")
    for verb, cost in (("disclosing", feature.disclose_cost), ("withholding", feature.withhold_cost)):
        if cost:
            parts.append(f"{verb} it costs {cost:.3g}")
    return "; ".join(parts) + "."


def _switches(feature: Feature) -> str:
    among = f"among {listing(map(show, feature.levels), 6)}"
    if isinstance(feature.switch_cost, dict):
        return f"by switching {among}, at the listed costs"
    return f"by switching {among}, at {feature.switch_cost:.3g} a {'level' if feature.ordered else 'switch'}"


def _moves(feature: Feature, budget: float) -> str:
    unit = feature.unit_change or 1.0
    if feature.yes_no:
        return f"by a yes/no flip that costs {1 / unit:.3g}"
    steps = f" in steps of {_amount(feature.step)}" if feature.step else ""
    ends = (("from", feature.min), ("up to", feature.max))
    span = " ".join(f"{word} {_amount(end)}" for word, end in ends if end is not None and math.isfinite(end))
    most = _amount(budget * unit)
    return f"{span or 'without bounds'}{steps}; someone would change it alone by at most {most}"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def advice_directions(policy: Policy) -> list[tuple[str, str]]:
    """Say which way the rule's weights pull each improvable feature."""
    card, lines = policy.card, []
    for column, (name, feature) in enumerate(policy.spec.features.items()):
        if feature.role != "improvable":
            continue
        weights = card.weights[card.slots.of(column)][: card.slots.ordinary(feature)]
        rises = weights if feature.linear else np.diff(weights)
        way = "up" if (rises >= 0).all() else "down" if (rises <= 0).all() else None
        if not rises.any():
            advice = "no change: it has no weight"
        elif way is None or (feature.categorical and not feature.ordered):
            advice = f"toward {card.slots.labels(column)[int(weights.argmax())]}"
        elif feature.direction not in (None, "any", way):
            advice = f"no change: the rule favors {way}, but it may only go {feature.direction}"
        else:
            advice = way
        lines.append((name, advice))
    return lines
