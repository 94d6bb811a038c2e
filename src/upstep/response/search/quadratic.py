"""A small quadratic program, which knows nothing of the search.

    minimise ½·zᵀHz − price·slopeᵀz   subject to   low <= z <= high   and   Az <= limit

This is the dual active-set method of Goldfarb and Idnani. It starts from the best point that ignores the
rows, and brings in the most violated constraint until none is left. Throughout, z is optimal for the
constraints that are held tight, whose multipliers are at least zero. Programs are small, so each step solves
its optimality conditions afresh in place of updating a factorisation.
"""

from typing import Any

import numpy as np

from upstep.response.jit import helper, inlined
from upstep.response.memory import Record, Vector

SOLVED, INFEASIBLE, STUCK = range(3)
VIOLATION = 1e-11  # in units of z: a constraint that is missed by less holds
FALLING = -1e-13  # a multiplier whose rate is above this is steady, up to rounding
FLAT = 1e-20  # a constraint that is met more slowly than this depends on the tight ones
LONG_STEP = 100  # in units of z: a longer step leaves an error that could pass for a violation
BULK_ROUNDS = 4
MOST_OPERATIONS = 5e8  # for one program, which cannot be paused


class Variable(Record):
    low: float
    high: float
    slope: float
    coupled: bool  # H joins it to other variables
    z: float
    side: float  # 1 or -1 while it is held at its upper or lower bound, and otherwise 0
    multiplier: float  # of that bound
    normal: float  # its factor in the constraint that is being brought in
    z_rate: float  # how these change as that constraint's multiplier grows
    multiplier_rate: float


class Constraint(Record):
    limit: float
    tight: bool
    multiplier: float
    multiplier_rate: float


class Program(Record):
    """It is made of the variables from `first` to `end` and the rows from `first_row` to `end_row`."""

    first: int
    end: int
    first_row: int
    end_row: int
    variables: Vector[Variable]
    constraints: Vector[Constraint]
    curvature: Vector[Vector[float]]  # H
    inverse: Vector[Vector[float]]
    factors: Vector[Vector[float]]  # A
    operations: float
    # The optimality conditions: an unknown for each free variable, then one for each tight row.
    free_count: int
    tight_count: int
    free: Vector[int]
    tight: Vector[int]
    system: Vector[Vector[float]]


def program_memory(variables: int, rows: int) -> dict[str, Any]:
    sizes = {"variables": variables, "constraints": rows, "free": variables + 1, "tight": variables + 1}
    square, unknowns = (variables, variables), 2 * variables + 1
    return sizes | {
        "curvature": square,
        "inverse": square,
        "factors": (rows, variables),
        "system": (unknowns, unknowns),
    }


@helper
def solve(program: Program, price: float) -> int:
    """Leave the optimum in each variable's z, and return SOLVED, INFEASIBLE or STUCK."""
    program.operations = 0.0
    for row in range(program.first_row, program.end_row):
        program.constraints[row].tight = False
    if _start(program, price):
        _clamp_in_bulk(program, price)
    for _ in range(20 * (program.end - program.first + program.end_row - program.first_row)):
        index, row, side, violation = _most_violated(program)
        if violation <= 0:
            return SOLVED
        for other in range(program.first, program.end):
            program.variables[other].normal = (
                program.factors[row][other] if row >= 0 else side * (other == index)
            )
        multiplier, left = _bring_in(program, violation)
        if not (multiplier >= 0 and program.operations < MOST_OPERATIONS):
            break
        if left > 0:
            return INFEASIBLE if left > 100 * VIOLATION else SOLVED
        if row >= 0:
            program.constraints[row].tight, program.constraints[row].multiplier = True, multiplier
        else:
            own = program.variables[index]
            own.side, own.multiplier, own.z = side, multiplier, own.high if side > 0 else own.low
        if violation > LONG_STEP and program.first_row < program.end_row:
            _return_to_rows(program)
    return STUCK


@inlined
def _start(program: Program, price: float) -> bool:
    """Put each variable where it would go without rows, and coupled ones without bounds too.

    Return whether any are coupled.
    """
    any_coupled = False
    for index in range(program.first, program.end):
        own = program.variables[index]
        own.side = own.multiplier = own.z = 0.0
        if own.coupled:
            any_coupled = True
            for other in range(program.first, program.end):
                own.z += price * program.inverse[index][other] * program.variables[other].slope
            continue
        free = price * own.slope * program.inverse[index][index]
        own.z = min(max(free, own.low), own.high)
        if free != own.z or own.low == own.high:
            own.side, own.multiplier = (
                1.0 if free > own.z else -1.0,
                abs(free - own.z) * program.curvature[index][index],
            )
    return any_coupled


@inlined
def _clamp_in_bulk(program: Program, price: float) -> None:
    """Gain a head start: bring in all broken bounds at once, and let go of those that pull inward."""
    for _ in range(BULK_ROUNDS):
        unsettled = False
        for index in range(program.first, program.end):
            own = program.variables[index]
            inside = min(max(own.z, own.low), own.high)
            if inside != own.z:
                own.side, own.z, unsettled = 1.0 if own.z > inside else -1.0, inside, True
        if not unsettled:
            return
        while unsettled:
            size = _assemble(program)
            for i in range(size):
                program.variables[program.free[i]].z = 0.0
            for i in range(size):
                program.system[i][size] = _descent(program, program.free[i], price)
            _eliminate(program, size)
            for i in range(size):
                program.variables[program.free[i]].z = program.system[i][size]
            unsettled = False
            for index in range(program.first, program.end):
                own = program.variables[index]
                own.multiplier = own.side * _descent(program, index, price)
                if own.multiplier < 0 and own.low < own.high:
                    own.side, own.multiplier, unsettled = 0.0, 0.0, True


@inlined
def _descent(program: Program, index: int, price: float) -> float:
    """Return how fast the objective falls as a variable rises."""
    rate = price * program.variables[index].slope
    for other in range(program.first, program.end):
        rate -= program.curvature[index][other] * program.variables[other].z
    return rate


@inlined
def _most_violated(program: Program) -> tuple[int, int, float, float]:
    """Return a variable or else a row, the variable's side, and the violation: 0 if there is none."""
    variable, row, side, worst = -1, -1, 0.0, 0.0
    for index in range(program.first, program.end):
        own = program.variables[index]
        above, below = own.z - own.high, own.low - own.z
        if max(above, below) > max(worst, VIOLATION):
            variable, side, worst = index, 1.0 if above > below else -1.0, max(above, below)
    for place in range(program.first_row, program.end_row):
        excess, size = -program.constraints[place].limit, 1.0
        for index in range(program.first, program.end):
            term = program.factors[place][index] * program.variables[index].z
            excess += term
            size += 1e-3 * abs(term)  # the rounding error of a sum grows with its terms
        if excess > max(worst, VIOLATION * size) and not program.constraints[place].tight:
            row, worst = place, excess
    program.operations += (program.end - program.first) * (1 + program.end_row - program.first_row)
    return variable, row, side, worst


@inlined
def _bring_in(program: Program, violation: float) -> tuple[float, float]:
    """Raise a new constraint's multiplier until it holds, releasing others whose multipliers reach zero.

    Return that multiplier, NaN if the system was singular, and the violation that no step could remove.
    """
    multiplier = 0.0
    while program.operations < MOST_OPERATIONS:
        speed = _find_rates(program)
        if speed != speed:
            break
        full = violation / speed if speed > FLAT else np.inf
        step, variable, row = _ratio_test(program, full)
        if step == np.inf:
            return multiplier, violation
        for index in range(program.first, program.end):
            own = program.variables[index]
            own.z += step * own.z_rate * (full < np.inf)
            own.multiplier += step * own.multiplier_rate
        for place in range(program.first_row, program.end_row):
            constraint = program.constraints[place]
            if constraint.tight:
                constraint.multiplier += step * constraint.multiplier_rate
        multiplier += step
        if variable >= 0:
            program.variables[variable].side = 0.0
        elif row >= 0:
            program.constraints[row].tight = False
        else:
            return multiplier, 0.0
        violation = max(violation - step * speed, 1e-300)
    return np.nan, violation


@inlined
def _find_rates(program: Program) -> float:
    """Find how z and the multipliers change as the new multiplier grows. Return how fast that closes in."""
    size, variables = _assemble(program), program.variables
    free, tight = program.free_count, program.tight_count
    for i in range(free):
        program.system[i][size] = -variables[program.free[i]].normal
    _eliminate(program, size)

    for index in range(program.first, program.end):
        variables[index].z_rate = 0.0
    for i in range(free if tight < free else 0):
        variables[program.free[i]].z_rate = program.system[i][size]
    for j in range(tight):
        program.constraints[program.tight[j]].multiplier_rate = program.system[free + j][size]
    speed = 0.0
    for index in range(program.first, program.end):
        own, push = variables[index], 0.0
        for i in range(free):
            push += program.curvature[index][program.free[i]] * variables[program.free[i]].z_rate
        speed += push * own.z_rate
        for j in range(tight):
            push += program.factors[program.tight[j]][index] * program.system[free + j][size]
        own.multiplier_rate = -own.side * (push + own.normal)
    return speed


@inlined
def _ratio_test(program: Program, step: float) -> tuple[float, int, int]:
    """Shorten a step to where a multiplier reaches zero. Return it, and that variable or else that row."""
    variable = row = -1
    for index in range(program.first, program.end):
        own = program.variables[index]
        if (
            own.multiplier_rate < FALLING
            and own.low < own.high
            and -own.multiplier / own.multiplier_rate < step
        ):
            step, variable = max(0.0, -own.multiplier / own.multiplier_rate), index
    for place in range(program.first_row, program.end_row):
        held = program.constraints[place]
        if held.tight and held.multiplier_rate < FALLING and -held.multiplier / held.multiplier_rate < step:
            step, variable, row = max(0.0, -held.multiplier / held.multiplier_rate), -1, place
    return step, variable, row


@inlined
def _return_to_rows(program: Program) -> None:
    """Put z back on the tight rows."""
    size = _assemble(program)
    for j in range(program.tight_count):
        row = program.tight[j]
        room = program.constraints[row].limit
        for index in range(program.first, program.end):
            room -= program.factors[row][index] * program.variables[index].z
        program.system[program.free_count + j][size] = room
    _eliminate(program, size)
    for i in range(program.free_count):
        program.variables[program.free[i]].z += program.system[i][size]


@helper
def _assemble(program: Program) -> int:
    """Write the optimality conditions, with zeros on the right. Return how many unknowns they have."""
    free = tight = 0
    for index in range(program.first, program.end):
        program.free[free] = index
        free += program.variables[index].side == 0
    for place in range(program.first_row, program.end_row):
        if program.constraints[place].tight and tight < free:
            program.tight[tight] = place
            tight += 1
    system = program.system
    for i in range(free + tight):
        for j in range(free, free + tight + 1):
            system[i][j] = 0.0
    for i in range(free):
        for j in range(free):
            system[i][j] = program.curvature[program.free[i]][program.free[j]]
        for j in range(tight):
            system[i][free + j] = system[free + j][i] = program.factors[program.tight[j]][program.free[i]]
    program.free_count, program.tight_count = free, tight
    return free + tight


@helper
def _eliminate(program: Program, size: int) -> None:
    """Solve the system in place, with partial pivoting. LAPACK's call overhead would dominate."""
    system, operations = program.system, 2 * size * size + 20
    for column in range(size):
        pivot = column
        for i in range(column + 1, size):
            if abs(system[i][column]) > abs(system[pivot][column]):
                pivot = i
        upper = system[pivot]
        system[pivot], system[column] = system[column], upper
        for i in range(column + 1, size):
            lower = system[i]
            if lower[column] != 0:
                ratio = lower[column] / upper[column]
                for j in range(column + 1, size + 1):
                    lower[j] -= ratio * upper[j]
                operations += (size - column) // 4
    for done in range(size):
        i = size - 1 - done
        for j in range(i + 1, size):
            system[i][size] -= system[i][j] * system[j][size]
        system[i][size] /= system[i][i]
    program.operations += operations
