"""Fill in what a spec leaves to the training data."""

import math
from collections.abc import Mapping
from typing import Any

from upstep.errors import SpecError
from upstep.spec.feature import BLANK, Feature
from upstep.spec.privacy import ColumnSummary
from upstep.spec.spec import Spec

# The paper's S_M = 5·S_I: manipulation goes √5 times as far for the same cost.
MANIPULATION_EASE = math.sqrt(5)


def resolve(spec: Spec, summaries: Mapping[str, ColumnSummary] | None) -> Spec:
    """Return the spec with its costs, bounds, steps and missing states all stated.

    Without summaries, values are unbounded and continuous unless the spec says otherwise.
    """
    return spec.replace_features(
        {
            name: _resolved_keys(name, feature, summaries[name] if summaries else None, spec.budget)
            for name, feature in spec.features.items()
        }
    )


def _resolved_keys(
    name: str, feature: Feature, summary: ColumnSummary | None, budget: float
) -> dict[str, Any]:
    keys: dict[str, Any] = {"most_change": None}
    if feature.missing is None:
        keys["missing"] = (
            feature.changes_state or BLANK in feature.pins or bool(summary and summary.has_missing)
        )
    unit = feature.most_change / budget if feature.most_change and budget else feature.unit_change
    ease = MANIPULATION_EASE if feature.role == "manipulable" else 1.0
    if feature.categorical:
        if feature.actionable and feature.switch_cost is None:
            keys |= {"switch_cost": 1 / (unit or ease), "unit_change": None}
        return keys
    if not feature.movable:
        # The range binds nobody, but it tells a reader whether 35% means 35 or 0.35.
        unstated = summary and feature.min is None and feature.max is None
        return keys | dict(zip(("min", "max"), summary.bounds, strict=True)) if summary and unstated else keys

    low, high = summary.bounds if summary else (-math.inf, math.inf)
    if feature.follows and summary and (low, high) != (0, 1):
        low, high = -math.inf, math.inf  # the oldest applicant seen can still grow older
    low = min(low, math.inf if feature.max is None else feature.max) if feature.min is None else feature.min
    high = max(high, low) if feature.max is None else feature.max
    # A move that ended outside the valid range would be referred.
    least, most = feature.valid or (-math.inf, math.inf)
    keys["min"], keys["max"] = min(max(low, least), most), max(min(high, most), least)
    keys["step"] = float(bool(summary and summary.whole)) if feature.step is None else feature.step
    yes_no = (keys["min"], keys["max"], keys["step"]) == (0, 1, 1)
    if yes_no and feature.role == "improvable" and feature.direction is None:
        raise SpecError(
            f'{name} is an improvable yes/no feature, so it must state its direction: "up" (no to yes), '
            '"down" or "any". Otherwise the rule may advise a change for the worse.'
        )
    if unit is None and summary is None and feature.actionable and not yes_no:
        raise SpecError(f"{name} has no unit_change. State one in the spec, or give reference data.")
    spread = summary.deviation if summary and not yes_no else 1.0
    return keys | {"unit_change": unit or ease * (spread or 1.0)}
