"""Weights by name, as people and model files give them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from upstep.errors import ModelError
from upstep.files.columns import listing
from upstep.models.scorecard import SLOPE, Scorecard, Slots
from upstep.spec import Spec, match_key, suggest


def named_weights(card: Scorecard) -> dict[str, dict[str, float]]:
    slots = card.slots
    return {
        name: dict(zip(slots.labels(column), card.weights[slots.of(column)].tolist(), strict=True))
        for column, name in enumerate(slots.spec.features)
    }


def make_scorecard(spec: Spec, coef: Any, intercept: Any) -> Scorecard:
    """Check weights against a resolved spec. They come in spec order, or by feature and then by label."""
    for name, feature in spec.features.items():
        undisclosed = feature.disclose_cost and feature.disclose_value is None
        if undisclosed or "auto" in (feature.bins, feature.categories):
            raise ModelError(f"{name} leaves its bins, categories or disclose_value to training. State them.")
    if any(block.correlation == "data" for block in spec.cost_blocks):
        raise ModelError('a cost block has correlation = "data", which needs reference data.')
    slots = Slots(spec)
    if hasattr(coef, "iloc") and coef.ndim == 1 and coef.index.dtype.kind not in "iu":
        coef = coef.to_dict()
    try:
        weights = np.array(_in_order(slots, coef) if isinstance(coef, Mapping) else coef, float).ravel()
        constant = float(np.asarray(intercept, float).item())
    except ModelError:
        raise
    except (TypeError, ValueError) as error:
        raise ModelError(f"the weights and the intercept must be numbers ({error}).") from None
    if len(weights) != slots.size:
        tabled = [spec.names()[column] for column in slots.tabled]
        hint = f" {listing(tabled)} have bins, categories, codes or missing values." if tabled else ""
        raise ModelError(f"the spec needs {slots.size} weights, but {len(weights)} were given.{hint}")
    if not (np.abs([*weights, constant]) < 1e100).all():
        raise ModelError(
            "the weights or the intercept hold NaN, infinity or a value too large to score with."
        )
    weights.flags.writeable = False
    return Scorecard(slots, weights, constant)


def _in_order(slots: Slots, coef: Mapping[str, Any]) -> list[float]:
    features = slots.spec.features
    for name in coef.keys() - features.keys():
        raise ModelError(
            f"there is a weight for {name!r}, which the spec does not list.{suggest(str(name), features)}"
        )
    weights = []
    for column, name in enumerate(features):
        given = coef.get(name, {})
        own = {match_key(k): v for k, v in (given if isinstance(given, Mapping) else {SLOPE: given}).items()}
        labels = slots.labels(column)
        if absent := [label for label in labels if match_key(label) not in own]:
            raise ModelError(f"{name} has no weight for {listing(absent)}.")
        if len(own) > len(labels):
            raise ModelError(f"{name} has weights for {listing(own)}, but the spec has {listing(labels)}.")
        weights += [own[match_key(label)] for label in labels]
    return weights
