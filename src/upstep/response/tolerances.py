"""How near is near enough, for the solvers and for the rules that they keep.

A *cost unit* is the change in one feature that costs 1. A rule is scaled so that a move of cost 1 changes it
by at most 1, which puts it in cost units too.
"""

# How far above the optimal cost a move may be, relatively. With two or more features of a thousand steps,
# closing the last of the gap is a lattice problem, which took up to 250 times as long with two.
EXACT_GAP, FINE_GAP = 1e-9, 7e-4
STRICT_GAP = 1e-7  # in cost units: how far past a strict inequality or an open end a move lands
RULE_TOLERANCE = 1e-8  # in cost units: the most that solving for a row may miss it by
ROW_NOISE = 1e-12  # in cost units: a point that misses a row by more is solved for again, if it can be
SUM_NOISE = 1e-11  # in cost units: what adding a row's terms in another order can change
POSITION_NOISE = 1e-12  # in positions: an empty range that is this short is a rounded point
NO_MOVE = 1e-14  # in positions: what is left of zero after solving a system
PROFIT_NOISE = 1e-13  # of a profit: what rounding can add to it
INSIDE = 1 - 1e-12  # of a squared budget: what to aim for, so that rounding does not overspend

FAR = 1e100  # stands for infinity in products. As headroom, the row always holds; as minus that, never
