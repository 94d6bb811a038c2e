"""The coordinates that training works in, which do not depend on units or on the order of columns."""

from dataclasses import dataclass

import numpy as np

from upstep.models.pins import with_pins
from upstep.models.scorecard import Scorecard, Slots
from upstep.people.encode import People
from upstep.people.survey import Moments, measure_column
from upstep.spec import Role
from upstep.spec.privacy import FEWEST_ROWS

INDICATOR = 2.0  # an even split then varies as a standardised number does, and a rare level is shrunk more


@dataclass(frozen=True)
class Block:
    """One feature's coordinates."""

    column: int
    span: slice
    codes: np.ndarray  # (the feature's slots, its coordinates), centred; a slope's own entry is left at 0
    mean: float
    deviation: float  # 0 where there is no slope to learn


class Design:
    """Maps parameters θ to a scorecard, and rows to a matrix Z, such that score = θᵀZ + offset, but for pins.

    Z is rounded to single precision. That halves the memory, and it wipes out the last-digit differences
    that a change of units leaves, which an optimiser would magnify.
    """

    def __init__(self, slots: Slots, moments: Moments, sample: People) -> None:
        self.slots = slots
        self.blocks: list[Block] = []
        self._rare: dict[int, np.ndarray] = {}
        amounts = np.nan_to_num(slots.within_caps(sample.values), copy=False)
        means, deviations = moments.mean.copy(), moments.deviations()
        for column in slots.capped:
            rows = ~slots.features[column].in_state(sample.values[:, column])
            own = measure_column(amounts[column, rows], sample.weights[rows])
            means[column], deviations[column] = own.mean, own.deviation
        signs = np.where(sample.favorable, sample.weights, -sample.weights)
        signs -= sample.weights * signs.sum() / sample.weights.sum()
        codes = [self._codes(column, sample) for column in range(len(slots.features))]
        # Features are ordered by how they bear on the label, which no reordering of columns can change.
        bearing = np.divide(
            amounts @ signs, deviations * sample.weights.sum(), out=np.zeros(len(codes)), where=deviations > 0
        )
        self.size = 0
        for column in sorted(range(len(codes)), key=lambda j: (round(bearing[j], 9), slots.spec.names()[j])):
            span = slice(self.size, self.size + codes[column].shape[1])
            deviation = deviations[column] * slots.features[column].linear
            self.blocks.append(Block(column, span, codes[column], means[column], deviation))
            self.size = span.stop
        # A feature that is only a slope has one coordinate and one weight, so all those are handled at once.
        self._tabled = [block for block in self.blocks if block.column in slots.tabled]
        plain = [block for block in self.blocks if block.column not in slots.tabled]
        self._columns = np.array([block.column for block in plain], int)
        self._places = np.array([block.span.start for block in plain], int)
        self._means = np.array([block.mean for block in plain])
        self._deviations = np.array([block.deviation or np.inf for block in plain])

    def _codes(self, column: int, sample: People) -> np.ndarray:
        feature, own = self.slots.features[column], self.slots.of(column)
        codes = INDICATOR * np.eye(own.stop - own.start)
        if column not in self.slots.tabled:
            return 0 * codes
        found = self.slots.find(column, sample.values[:, column])
        shares = np.bincount(found, sample.weights, len(codes))
        repeated = (sample.weights == np.rint(sample.weights)).all()
        rare = (shares if repeated else np.bincount(found, minlength=len(codes))) < FEWEST_ROWS
        rare[self._stairs(column)] = False
        if feature.linear:
            codes[0, 0] = 0
        elif self._stairs(column):
            # Each coordinate is the rise from one bin to the next, so a sign on it makes the steps monotone.
            steps = self._stairs(column)
            stairs = INDICATOR * np.tri(len(steps))
            stairs -= shares[steps] @ stairs / (shares[steps].sum() or 1)
            stairs[:, 0] = 0
            codes[np.ix_(steps, steps)] = stairs
        if (common := shares * ~rare).any():
            # A level that few people have starts from the others' mean, and may only fall short of it.
            codes[rare] += common @ codes / common.sum()
            self._rare[column] = rare
        return codes - shares @ codes / shares.sum()

    def _stairs(self, column: int) -> list[int]:
        """List the slots that are in an order which training should know of."""
        feature = self.slots.features[column]
        if feature.categorical:
            states = {feature.position(code) for code in feature.special}
            return [k for k in range(len(feature.levels)) if k not in states] if feature.ordered else []
        return list(range(len(feature.edges) + 1))

    def matrix(self, values: np.ndarray) -> np.ndarray:
        """Return Z, with shape (coordinates, rows)."""
        matrix = np.empty((self.size, len(values)), np.float32)
        size = max(256, 2**16 // max(len(self._columns), 1))
        for start in range(0, len(values), size):
            rows = self.slots.within_caps(values[start : start + size])[self._columns]
            rows -= self._means[:, None]
            matrix[self._places, start : start + size] = np.divide(rows, self._deviations[:, None], out=rows)
        for block in self._tabled:
            matrix[block.span] = self.encode(block, values[:, block.column]).T
        return matrix

    def overshoots(self, values: np.ndarray) -> list[np.ndarray]:
        """Return how far people stand past the cap of each feature that can move, which Z does not show."""
        features = self.slots.features
        blocks = [
            b for b in self.blocks if b.deviation and features[b.column].capped and features[b.column].movable
        ]
        past = (
            (values[:, b.column] - features[b.column].within_cap(values[:, b.column])) / b.deviation
            for b in blocks
        )
        return [np.nan_to_num(own).clip(-1e30, 1e30).astype(np.float32) for own in past]

    def encode(self, block: Block, values: np.ndarray) -> np.ndarray:
        """Return one feature's coordinates for some of its values, with shape (values, coordinates)."""
        found = self.slots.find(block.column, values)
        codes = block.codes.astype(np.float32)[found]
        if block.deviation:
            amounts = self.slots.features[block.column].within_cap(values)
            codes[:, 0] = np.where(found == 0, (amounts - block.mean) / block.deviation, 0)
        return codes

    def scorecard(self, theta: np.ndarray, offset: float = 0.0) -> Scorecard:
        weights, slopes = np.zeros(self.slots.size), theta[self._places] / self._deviations
        weights[self.slots.starts[self._columns]], offset = slopes + 0.0, offset - slopes @ self._means
        for block in self._tabled:
            table = block.codes @ theta[block.span]
            slope = theta[block.span.start] / block.deviation if block.deviation else 0.0
            if self.slots.features[block.column].linear:
                level = table[0] - slope * block.mean  # the term at a value of 0 moves to the intercept
                table -= level
                table[0], offset = slope, offset + level
            weights[self.slots.of(block.column)] = table + 0.0
        return with_pins(Scorecard(self.slots, weights, float(offset)))

    def of_role(self, role: Role) -> np.ndarray:
        """Flag the coordinates of the features with a role."""
        return self.of_columns([j for j, feature in enumerate(self.slots.features) if feature.role == role])

    def of_columns(self, columns: list[int]) -> np.ndarray:
        """Flag the coordinates of some features."""
        flags = np.zeros(self.size, bool)
        for block in self.blocks:
            flags[block.span] = block.column in columns
        return flags

    def bounds(self) -> np.ndarray:
        """Return the (low, high) of each coordinate: monotone signs, rare levels and constant columns."""
        bounds = np.tile([-np.inf, np.inf], (self.size, 1))
        for block in self.blocks:
            feature, own = self.slots.features[block.column], bounds[block.span]
            if feature.monotone:
                own[self._stairs(block.column), 0 if feature.monotone == "up" else 1] = 0
            own[self._rare.get(block.column, []), 1] = 0
            if feature.linear and not block.deviation:
                own[0] = 0
        return bounds
