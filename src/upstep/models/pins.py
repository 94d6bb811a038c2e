"""Give a pinned code or blank the score of its feature's best or worst real value.

Training fits each state a weight of its own, and the pin then replaces it. Recoding first let the rows that
are pinned against their outcomes bend the other weights: on HELOC, with -9 as worst, that lost 0.013.
"""

from dataclasses import replace

import numpy as np

from upstep.models.scorecard import Scorecard


def with_pins(card: Scorecard, whole: bool = False) -> Scorecard:
    """With `whole`, the pins are rounded outward to whole points."""
    slots, weights = card.slots, card.weights.copy()
    for column in slots.pinned:
        feature, own = slots.features[column], weights[slots.of(column)]
        real = card.ordinary_weights(column)
        if feature.linear and real[0]:
            real = real[0] * np.array(feature.line_ends)
        elif feature.categorical:
            real = np.delete(real, np.array(feature.codes, int))
        own[slots.find(column, feature.encoded(feature.best))] = (
            np.ceil(real.max()) + 0.0 if whole else real.max()
        )
        own[slots.find(column, feature.encoded(feature.worst))] = (
            np.floor(real.min()) + 0.0 if whole else real.min()
        )
    weights.flags.writeable = False
    return replace(card, weights=weights)
