"""The best move of one linked group at a given price: a small quadratic program.

    minimise ½·zᵀHz − price·slopeᵀz   subject to   low <= z <= high   and   Az <= limit

This is the dual active-set method of Goldfarb and Idnani. It starts from the best point that ignores the
rows, and brings in the most violated constraint until none is left. Groups are small, so each step solves
its optimality conditions afresh in place of updating a factorisation.
"""

import numpy as np

from upstep.response.jit import Array, helper, inlined

# The rows of `Workspace.vectors`. The first group has an entry a lever, the second an entry an active row.
Z, LOW, HIGH, SLOPE, SIDE, FORCE, NORMAL, Z_RATE, FORCE_RATE = range(9)
LIMIT, TENSION, TENSION_RATE = range(9, 12)
# The columns of `Workspace.active`, and the rows of `Workspace.indices`.
ROW, GROUP, WORKING = range(3)
FREE, TIGHT = range(2)

SOLVED, INFEASIBLE, STUCK = range(3)
TOLERANCE = 1e-11
BULK_ROUNDS = 4


@helper
def solve_group(
    curvature: Array,
    factors: Array,
    vectors: Array,
    active: Array,
    system: Array,
    indices: Array,
    levers: tuple[int, int],
    rows: tuple[int, int],
) -> int:
    """Take `vectors[Z]` from the unconstrained optimum to the constrained one.

    On entry, levers clipped to a bound have their SIDE (±1) and the multiplier of that bound as FORCE.
    """
    for row in range(rows[0], rows[1]):
        active[row, WORKING] = False
    lever, row, side, steps = -1, -1, 0.0, 0
    while True:
        lever, row, side, violation = most_violated(factors, vectors, active, levers, rows)
        if violation <= 0:
            return SOLVED
        for index in range(levers[0], levers[1]):
            vectors[NORMAL, index] = factors[active[row, ROW], index] if row >= 0 else side * (index == lever)
        multiplier, far = 0.0, violation > 100
        while violation > 0:
            steps += 1
            stiffness = _direction(curvature, factors, vectors, active, system, indices, levers, rows)
            if steps > 20 * (levers[1] - levers[0] + rows[1] - rows[0]) or stiffness != stiffness:
                return STUCK
            full = violation / stiffness if stiffness > 1e-20 else np.inf
            step, released, slackened = _ratio_test(vectors, active, levers, rows, full)
            if step == np.inf:
                return INFEASIBLE if violation > 100 * TOLERANCE else SOLVED
            for index in range(levers[0], levers[1]):
                vectors[Z, index] += step * vectors[Z_RATE, index] * (full < np.inf)
                vectors[FORCE, index] += step * vectors[FORCE_RATE, index]
            for index in range(rows[0], rows[1]):
                if active[index, WORKING]:
                    vectors[TENSION, index] += step * vectors[TENSION_RATE, index]
            multiplier += step
            violation = 0.0 if step == full else max(violation - step * stiffness, 1e-300)
            if released >= 0:
                vectors[SIDE, released] = 0
            elif slackened >= 0:
                active[slackened, WORKING] = False
        if row >= 0:
            active[row, WORKING], vectors[TENSION, row] = True, multiplier
        else:
            vectors[SIDE, lever], vectors[FORCE, lever] = side, multiplier
            vectors[Z, lever] = vectors[HIGH, lever] if side > 0 else vectors[LOW, lever]
        if far and rows[0] < rows[1]:
            _repair(curvature, factors, vectors, active, system, indices, levers, rows)


@helper
def clamp_in_bulk(
    curvature: Array,
    factors: Array,
    vectors: Array,
    active: Array,
    system: Array,
    indices: Array,
    levers: tuple[int, int],
    price: float,
) -> None:
    """Give correlated levers a head start, by bringing in all broken bounds at once and not one a step.

    Those whose multipliers turn out below zero are let go again, so `solve_group` can go on from here.
    """
    for _ in range(BULK_ROUNDS):
        unsettled = False
        for index in range(levers[0], levers[1]):
            inside = min(max(vectors[Z, index], vectors[LOW, index]), vectors[HIGH, index])
            if inside != vectors[Z, index]:
                vectors[SIDE, index], vectors[Z, index] = np.sign(vectors[Z, index] - inside), inside
                unsettled = True
        if not unsettled:
            return
        while unsettled:
            free = _assemble(curvature, factors, vectors, active, system, indices, levers, (0, 0))[0]
            for i in range(free):
                vectors[Z, indices[FREE, i]] = 0.0
            for i in range(free):
                system[i, free] = _force(curvature, vectors, levers, indices[FREE, i], price)
            _eliminate(system, free)
            for i in range(free):
                vectors[Z, indices[FREE, i]] = system[i, free]
            unsettled = False
            for index in range(levers[0], levers[1]):
                force = vectors[SIDE, index] * _force(curvature, vectors, levers, index, price)
                if force < 0 and vectors[LOW, index] < vectors[HIGH, index]:
                    vectors[SIDE, index], force, unsettled = 0.0, 0.0, True
                vectors[FORCE, index] = force


@inlined
def _force(curvature: Array, vectors: Array, levers: tuple[int, int], index: int, price: float) -> float:
    """Return how hard the objective pushes a lever upward."""
    force = price * vectors[SLOPE, index]
    for other in range(levers[0], levers[1]):
        force -= curvature[index, other] * vectors[Z, other]
    return force


@inlined
def most_violated(
    factors: Array, vectors: Array, active: Array, levers: tuple[int, int], rows: tuple[int, int]
) -> tuple[int, int, float, float]:
    """Return a lever and its side, or else a row, and the violation: 0 if there is none."""
    lever, row, side, worst = -1, -1, 0.0, 0.0
    for index in range(levers[0], levers[1]):
        above, below = vectors[Z, index] - vectors[HIGH, index], vectors[LOW, index] - vectors[Z, index]
        if max(above, below) > max(worst, TOLERANCE):
            lever, side, worst = index, 1.0 if above > below else -1.0, max(above, below)
    for place in range(rows[0], rows[1]):
        excess, size = -vectors[LIMIT, place], 1.0
        for index in range(levers[0], levers[1]):
            term = factors[active[place, ROW], index] * vectors[Z, index]
            excess += term
            size += 1e-3 * abs(term)
        if excess > max(worst, TOLERANCE * size) and not active[place, WORKING]:
            row, worst = place, excess
    return lever, row, side, worst


@inlined
def _assemble(
    curvature: Array,
    factors: Array,
    vectors: Array,
    active: Array,
    system: Array,
    indices: Array,
    levers: tuple[int, int],
    rows: tuple[int, int],
) -> tuple[int, int]:
    """Write the optimality conditions, with zeros on the right. Count the free levers and the tight rows."""
    free = tight = 0
    for index in range(levers[0], levers[1]):
        indices[FREE, free] = index
        free += vectors[SIDE, index] == 0
    for place in range(rows[0], rows[1]):
        if active[place, WORKING] and tight < free:
            indices[TIGHT, tight] = place
            tight += 1
    for i in range(free + tight):
        for j in range(free, free + tight + 1):
            system[i, j] = 0.0
    for i in range(free):
        for j in range(free):
            system[i, j] = curvature[indices[FREE, i], indices[FREE, j]]
        for j in range(tight):
            factor = factors[active[indices[TIGHT, j], ROW], indices[FREE, i]]
            system[i, free + j] = system[free + j, i] = factor
    return free, tight


@inlined
def _direction(
    curvature: Array,
    factors: Array,
    vectors: Array,
    active: Array,
    system: Array,
    indices: Array,
    levers: tuple[int, int],
    rows: tuple[int, int],
) -> float:
    """Find how z and the multipliers change as the new constraint pushes. Return how fast it is met."""
    free, tight = _assemble(curvature, factors, vectors, active, system, indices, levers, rows)
    size = free + tight
    for i in range(free):
        system[i, size] = -vectors[NORMAL, indices[FREE, i]]
    _eliminate(system, size)

    for index in range(levers[0], levers[1]):
        vectors[Z_RATE, index] = 0.0
    for i in range(free):
        vectors[Z_RATE, indices[FREE, i]] = system[i, size] if tight < free else 0.0
    for j in range(tight):
        vectors[TENSION_RATE, indices[TIGHT, j]] = system[free + j, size]
    stiffness = 0.0
    for index in range(levers[0], levers[1]):
        push = 0.0
        for i in range(free):
            push += curvature[index, indices[FREE, i]] * vectors[Z_RATE, indices[FREE, i]]
        stiffness += push * vectors[Z_RATE, index]
        for j in range(tight):
            push += factors[active[indices[TIGHT, j], ROW], index] * system[free + j, size]
        vectors[FORCE_RATE, index] = -vectors[SIDE, index] * (push + vectors[NORMAL, index])
    return stiffness


@inlined
def _repair(
    curvature: Array,
    factors: Array,
    vectors: Array,
    active: Array,
    system: Array,
    indices: Array,
    levers: tuple[int, int],
    rows: tuple[int, int],
) -> None:
    """Put z back on the tight rows. A long step leaves a rounding error that would pass for a violation."""
    free, tight = _assemble(curvature, factors, vectors, active, system, indices, levers, rows)
    size = free + tight
    for j in range(tight):
        system[free + j, size] = vectors[LIMIT, indices[TIGHT, j]]
        for index in range(levers[0], levers[1]):
            system[free + j, size] -= factors[active[indices[TIGHT, j], ROW], index] * vectors[Z, index]
    _eliminate(system, size)
    for i in range(free):
        vectors[Z, indices[FREE, i]] += system[i, size]


@inlined
def _ratio_test(
    vectors: Array, active: Array, levers: tuple[int, int], rows: tuple[int, int], step: float
) -> tuple[float, int, int]:
    """Shorten the step to where a multiplier reaches zero. Return it, and that bound or row."""
    released = slackened = -1
    for index in range(levers[0], levers[1]):
        rate = vectors[FORCE_RATE, index]
        if (
            rate < -1e-13
            and vectors[LOW, index] < vectors[HIGH, index]
            and -vectors[FORCE, index] / rate < step
        ):
            step, released = max(0.0, -vectors[FORCE, index] / rate), index
    for place in range(rows[0], rows[1]):
        rate = vectors[TENSION_RATE, place]
        if active[place, WORKING] and rate < -1e-13 and -vectors[TENSION, place] / rate < step:
            step, released, slackened = max(0.0, -vectors[TENSION, place] / rate), -1, place
    return step, released, slackened


@inlined
def _eliminate(system: Array, size: int) -> None:
    """Solve an augmented system in place, with partial pivoting. LAPACK's call overhead would dominate."""
    for column in range(size):
        pivot = column
        for i in range(column + 1, size):
            if abs(system[i, column]) > abs(system[pivot, column]):
                pivot = i
        for j in range(column, size + 1):
            system[column, j], system[pivot, j] = system[pivot, j], system[column, j]
        for i in range(column + 1, size):
            if system[i, column] != 0:
                ratio = system[i, column] / system[column, column]
                for j in range(column + 1, size + 1):
                    system[i, j] -= ratio * system[column, j]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            system[i, size] -= system[i, j] * system[j, size]
        system[i, size] /= system[i, i]
