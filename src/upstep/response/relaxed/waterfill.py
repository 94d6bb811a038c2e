"""The kernel of separable reach, for many people at once.

At a price p of score, a person maximises `2p · gain − cost²`, which each feature can do alone: a shift of
slope w goes `p·|w|`, or as far as it has room, and a choice takes its most profitable option. The cost rises
with p, so bisection finds the two prices between which it crosses the budget. The answer is the mixture of
their two moves that spends the budget. The price stops at `budget / SMOOTHING`, which rounds off the kink
that reach has where a weight is zero.
"""

import numpy as np

from upstep.response.jit import inlined, vector_kernel
from upstep.response.relaxed.reach import SMOOTHING

LANES = 256  # people handled together; every inner loop runs over them, so that it vectorises
OCTAVES, HALVINGS = 20, 10  # prices span 2^20, and are bisected in the logarithm to within 1.4%
FORBIDDEN = np.float32(1e30)  # the squared cost of an option that a person does not have
FARTHEST = np.float32(1e3)  # in cost units: it stands in for room without end
LARGE_BUDGET = np.float32(20)  # a budget above this raises the top price no further
TIE = np.float32(1 + 1e-6)  # a cost this near the budget is within it, in single precision
ZERO, ONE, TINY = np.float32(0), np.float32(1), np.float32(1e-20)

# The rows of scratch space, each with an entry a lane. After them comes one for each shift's room.
SCRATCH_ROWS = 12
SQUARED_BUDGET, TOP, LOW, HIGH, TRIAL, SPENT, LOW_SPENT, HIGH_SPENT, GAIN, PROFIT, PAID, PICK = range(
    SCRATCH_ROWS
)


@vector_kernel
def water_fill(
    slopes: np.ndarray,
    steps: np.ndarray,
    rooms: np.ndarray,
    gains: np.ndarray,
    squared_costs: np.ndarray,
    ends: np.ndarray,
    budgets: np.ndarray,
    work: np.ndarray,
    moves: np.ndarray,
    shares: np.ndarray,
    reach: np.ndarray,
) -> None:
    """Find each person's best move. Numbers are float32, lengths are in cost units, and people come last.

    In: `slopes` and `steps` (shifts), `rooms` (shifts, down or up, people), `gains` and `squared_costs`
    (options, people), where each choice's options end, and `budgets`. `gains` is overwritten.
    Out: `moves` (shifts, people), the `shares` in which options are taken, and `reach`.
    """
    for start in range(0, len(reach), LANES):
        lanes = slice(start, min(start + LANES, len(reach)))
        count = lanes.stop - start
        _keep_within_budget(slopes, steps, rooms, gains, squared_costs, budgets[lanes], lanes, work)
        squared_budget, top, gain = work[SQUARED_BUDGET, :count], work[TOP, :count], work[GAIN, :count]
        low, high, trial = work[LOW, :count], work[HIGH, :count], work[TRIAL, :count]
        spent, low_spent, high_spent = work[SPENT, :count], work[LOW_SPENT, :count], work[HIGH_SPENT, :count]
        for i in range(count):
            low[i], high[i], low_spent[i], gain[i] = ZERO, top[i], ZERO, ZERO
        _spend(slopes, gains, squared_costs, ends, lanes, high, high_spent, work)
        overspent = 0
        for i in range(count):
            overspent += high_spent[i] > squared_budget[i]
        for halving in range(HALVINGS if overspent else 0):
            drop = np.float32(2.0 ** (-OCTAVES / 2 ** (halving + 1)))
            for i in range(count):
                trial[i] = high[i] * drop
            _spend(slopes, gains, squared_costs, ends, lanes, trial, spent, work)
            for i in range(count):
                over = spent[i] > squared_budget[i]
                high[i], high_spent[i] = (
                    (trial[i] if over else high[i]),
                    (spent[i] if over else high_spent[i]),
                )
                low[i], low_spent[i] = (low[i] if over else trial[i]), (low_spent[i] if over else spent[i])

        mix = spent  # how far from the low price's move to the high one's the budget goes
        for i in range(count):
            left, between = squared_budget[i] - low_spent[i], max(high_spent[i] - low_spent[i], TINY)
            mix[i] = left / between if high_spent[i] > squared_budget[i] else ONE
        for shift in range(len(slopes)):
            slope, way = abs(slopes[shift]), np.float32(np.sign(slopes[shift]))
            room, move = work[SCRATCH_ROWS + shift, :count], moves[shift, lanes]
            for i in range(count):
                near, far = min(low[i] * slope, room[i]), min(high[i] * slope, room[i])
                move[i] = way * (near + mix[i] * (far - near))
                gain[i] += slope * (near + mix[i] * (far - near))
        for choice in range(len(ends) - 1):
            for side in (LOW, HIGH):
                _choose(gains, squared_costs, ends[choice], ends[choice + 1], lanes, work[side, :count], work)
                pick = work[PICK, :count]
                for option in range(ends[choice], ends[choice + 1]):
                    share, own = shares[option, lanes], gains[option, lanes]
                    for i in range(count):
                        part = mix[i] if side == HIGH else ONE - mix[i]
                        part = part if pick[i] == np.float32(option) else ZERO
                        share[i] = part + (share[i] if side == HIGH else ZERO)
                        gain[i] += part * own[i]
        result = reach[lanes]
        for i in range(count):
            result[i] = gain[i] - min(high_spent[i], squared_budget[i]) / (top[i] + top[i])


@inlined
def _keep_within_budget(
    slopes: np.ndarray,
    steps: np.ndarray,
    rooms: np.ndarray,
    gains: np.ndarray,
    squared_costs: np.ndarray,
    budgets: np.ndarray,
    lanes: slice,
    work: np.ndarray,
) -> None:
    """Rule out each step and option that alone costs more than the budget, so that none is taken in part."""
    count = len(budgets)
    squared_budget, top = work[SQUARED_BUDGET, :count], work[TOP, :count]
    for i in range(count):
        squared_budget[i] = min(budgets[i] * budgets[i], FORBIDDEN)
        top[i] = min(budgets[i], LARGE_BUDGET) / np.float32(SMOOTHING) + np.float32(1e-6)
    for shift in range(len(slopes)):
        step, room = steps[shift], rooms[shift, int(slopes[shift] > 0), lanes]
        within = work[SCRATCH_ROWS + shift, :count]
        for i in range(count):
            most = min(budgets[i] * TIE, FARTHEST)
            within[i] = min(room[i], np.floor(most / max(step, TINY)) * step if step > 0 else most)
    for option in range(len(gains)):
        gain, squared_cost = gains[option, lanes], squared_costs[option, lanes]
        for i in range(count):
            gain[i] *= np.float32(squared_cost[i] <= squared_budget[i] * TIE)


@inlined
def _spend(
    slopes: np.ndarray,
    gains: np.ndarray,
    squared_costs: np.ndarray,
    ends: np.ndarray,
    lanes: slice,
    price: np.ndarray,
    spent: np.ndarray,
    work: np.ndarray,
) -> None:
    """Find the squared cost of each person's most profitable move at their price."""
    for i in range(len(spent)):
        spent[i] = ZERO
    for shift in range(len(slopes)):
        slope, room = abs(slopes[shift]), work[SCRATCH_ROWS + shift, : len(spent)]
        if slope > 0:
            for i in range(len(spent)):
                move = min(price[i] * slope, room[i])
                spent[i] += move * move
    for choice in range(len(ends) - 1):
        _choose(gains, squared_costs, ends[choice], ends[choice + 1], lanes, price, work)
        paid = work[PAID, : len(spent)]
        for i in range(len(spent)):
            spent[i] += paid[i]


@inlined
def _choose(
    gains: np.ndarray,
    squared_costs: np.ndarray,
    first: int,
    end: int,
    lanes: slice,
    price: np.ndarray,
    work: np.ndarray,
) -> None:
    """Leave each person's most profitable option, or -1, and its squared cost in `work`."""
    best, paid, pick = work[PROFIT, : len(price)], work[PAID, : len(price)], work[PICK, : len(price)]
    for i in range(len(price)):
        best[i], paid[i], pick[i] = ZERO, ZERO, -ONE
    for option in range(first, end):
        gain, squared_cost, name = gains[option, lanes], squared_costs[option, lanes], np.float32(option)
        for i in range(len(price)):
            profit = (price[i] + price[i]) * gain[i] - squared_cost[i]
            better = np.float32(profit > best[i])  # a blend, since a conditional store does not vectorise
            best[i] = max(best[i], profit)
            paid[i] = better * squared_cost[i] + (ONE - better) * paid[i]
            pick[i] = better * name + (ONE - better) * pick[i]
