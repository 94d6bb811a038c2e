"""Reach when every step can be taken in part, for many people at once. It gives training its gradients."""

import numpy as np

from upstep.response.jit import Array, inlined, vector_kernel

LANES = 256  # people handled together; every inner loop runs over them, so that it vectorises
OCTAVES, HALVINGS = 20, 10
LOW, HIGH, TRIAL, COST, LOW_COST, HIGH_COST, BEST, FEE, PICK, GAIN = range(10)
ZERO, ONE = np.float32(0), np.float32(1)


@vector_kernel
def water_fill(
    slopes: Array,
    caps: Array,
    rooms: Array,
    gains: Array,
    fees: Array,
    ends: Array,
    budget: float,
    top_price: float,
    work: Array,
    moves: Array,
    shares: Array,
    reach: Array,
) -> None:
    """Bisect on each person's price of score until their best move spends the budget (a cost²).

    All arrays are float32, with people last. In: `slopes` and `caps` (levers), `rooms` (down or up, levers,
    people), `gains` and `fees` (options, people), and where each menu's options end. Out: `moves` (levers,
    people), the `shares` in which options are taken, and `reach`. The price stops at `top_price`, which
    rounds off the kink that reach has where a weight is zero.
    """
    spend, top = np.float32(min(budget, 1e30)), np.float32(top_price)
    for start in range(0, len(reach), LANES):
        lanes = slice(start, min(start + LANES, len(reach)))
        count = lanes.stop - start
        low = work[LOW, :count]
        high = work[HIGH, :count]
        trial = work[TRIAL, :count]
        cost = work[COST, :count]
        low_cost, high_cost, gain = work[LOW_COST, :count], work[HIGH_COST, :count], work[GAIN, :count]
        for i in range(count):
            low[i], high[i], low_cost[i], gain[i] = ZERO, top, ZERO, ZERO
        _spend(slopes, caps, rooms, gains, fees, ends, lanes, high, high_cost, work)
        for halving in range(HALVINGS if budget < np.inf else 0):
            drop = np.float32(2.0 ** (-OCTAVES / 2 ** (halving + 1)))
            for i in range(count):
                trial[i] = high[i] * drop
            _spend(slopes, caps, rooms, gains, fees, ends, lanes, trial, cost, work)
            for i in range(count):
                over = cost[i] > spend
                high[i], high_cost[i] = (trial[i] if over else high[i]), (cost[i] if over else high_cost[i])
                low[i], low_cost[i] = (low[i] if over else trial[i]), (low_cost[i] if over else cost[i])

        mix = cost  # how far from the low price's move to the high one's the budget goes
        for i in range(count):
            over = high_cost[i] > spend
            mix[i] = (
                (spend - low_cost[i]) / max(high_cost[i] - low_cost[i], np.float32(1e-20)) if over else ONE
            )
        for lever in range(len(slopes)):
            slope, cap = abs(slopes[lever]), caps[lever]
            room, move = rooms[int(slopes[lever] > 0), lever, lanes], moves[lever, lanes]
            way = np.float32(np.sign(slopes[lever]))
            for i in range(count):
                most = min(room[i], cap)
                near, far = min(low[i] * slope, most), min(high[i] * slope, most)
                move[i] = way * (near + mix[i] * (far - near))
                gain[i] += slope * (near + mix[i] * (far - near))
        for menu in range(len(ends) - 1):
            for side in (LOW, HIGH):
                _choose(gains, fees, ends[menu], ends[menu + 1], lanes, work[side, :count], work)
                pick = work[PICK, :count]
                for option in range(ends[menu], ends[menu + 1]):
                    share, own = shares[option, lanes], gains[option, lanes]
                    for i in range(count):
                        part = (
                            (mix[i] if side == HIGH else ONE - mix[i])
                            if pick[i] == np.float32(option)
                            else ZERO
                        )
                        share[i] = part + (share[i] if side == HIGH else ZERO)
                        gain[i] += part * own[i]
        result = reach[lanes]
        for i in range(count):
            result[i] = gain[i] - min(high_cost[i], spend) / (top + top)


@inlined
def _spend(
    slopes: Array,
    caps: Array,
    rooms: Array,
    gains: Array,
    fees: Array,
    ends: Array,
    lanes: slice,
    price: Array,
    cost: Array,
    work: Array,
) -> None:
    """Find the cost² of each person's most profitable move at their price."""
    for i in range(len(cost)):
        cost[i] = ZERO
    for lever in range(len(slopes)):
        slope, cap, room = abs(slopes[lever]), caps[lever], rooms[int(slopes[lever] > 0), lever, lanes]
        if slope > 0 and cap > 0:
            for i in range(len(cost)):
                move = min(price[i] * slope, min(room[i], cap))
                cost[i] += move * move
    for menu in range(len(ends) - 1):
        _choose(gains, fees, ends[menu], ends[menu + 1], lanes, price, work)
        paid = work[FEE, : len(cost)]
        for i in range(len(cost)):
            cost[i] += paid[i]


@inlined
def _choose(gains: Array, fees: Array, first: int, end: int, lanes: slice, price: Array, work: Array) -> None:
    """Leave each person's most profitable option, or -1, and its fee in `work`."""
    best, paid, pick = work[BEST, : len(price)], work[FEE, : len(price)], work[PICK, : len(price)]
    for i in range(len(price)):
        best[i], paid[i], pick[i] = ZERO, ZERO, -ONE
    for option in range(first, end):
        gain, fee, name = gains[option, lanes], fees[option, lanes], np.float32(option)
        for i in range(len(price)):
            profit = (price[i] + price[i]) * gain[i] - fee[i]
            better = np.float32(profit > best[i])  # a blend, since a conditional store does not vectorise
            best[i] = max(best[i], profit)
            paid[i] = better * fee[i] + (ONE - better) * paid[i]
            pick[i] = better * name + (ONE - better) * pick[i]
