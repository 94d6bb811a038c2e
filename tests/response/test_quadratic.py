"""The quadratic program, against trying every set of tight constraints."""

from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import linprog

from upstep.response.jit import kernel
from upstep.response.memory import Memory
from upstep.response.search.quadratic import INFEASIBLE, SOLVED, Program, program_memory, solve


@kernel
def solve_at(address, price):
    return solve(Program(address), price)


def solved(curvature, slope, low, high, factors, limits, price=1.0):
    """Return the status and z. The program lies among other variables and rows, which hold NaN."""
    size, rows = len(slope), len(limits)
    spans = {"first": 2, "end": 2 + size, "first_row": 1, "end_row": 1 + rows}
    program = Memory(Program, **spans, **program_memory(size + 3, rows + 2))
    arrays, own, its = program.arrays, slice(2, 2 + size), slice(1, 1 + rows)
    for name in ("curvature", "inverse", "factors"):
        arrays[name][:] = np.nan
    arrays["curvature"][own, own], arrays["inverse"][own, own] = curvature, np.linalg.inv(curvature)
    arrays["factors"][its, own], arrays["constraints"]["limit"][its] = factors, limits
    variables = arrays["variables"][own]
    variables["low"], variables["high"], variables["slope"] = low, high, slope
    variables["coupled"] = np.count_nonzero(curvature, axis=0) > 1
    return solve_at(program.address, price), variables["z"].copy()


def by_enumeration(curvature, slope, low, high, factors, limits, price):
    size = len(slope)
    normals, ends = np.vstack([factors, np.eye(size), -np.eye(size)]), np.concatenate([limits, high, -low])
    found = []
    for count in range(size + 1):
        for tight in map(list, combinations(range(len(ends)), count)):
            system = np.block([[curvature, normals[tight].T], [normals[tight], np.zeros((count, count))]])
            if np.linalg.matrix_rank(system) == len(system):
                z = np.linalg.solve(system, np.append(price * slope, ends[tight]))[:size]
                found += [z] * bool((normals @ z <= ends + 1e-9).all())
    return min(found, key=lambda z: z @ curvature @ z / 2 - price * slope @ z, default=None)


@pytest.mark.parametrize("seed", range(150))
def test_random_programs_match_enumeration(seed):
    """Small whole factors make many rows parallel, repeated or tight at once."""
    rng = np.random.default_rng(seed)
    size, rows, coupled = rng.integers(1, 5), rng.integers(0, 5), rng.integers(0, 5)
    curvature = np.eye(size)
    block = np.atleast_2d(np.corrcoef(rng.normal(size=(size, size + 3))))
    curvature[:coupled, :coupled] = block[:coupled, :coupled]
    low = rng.integers(-3, 1, size).astype(float)
    factors = rng.integers(-1, 2, (rows, size)) if seed % 2 else rng.normal(size=(rows, size))
    limits, price = rng.integers(-2, 3, rows), rng.choice([0, 0.5, 3, 1e4])
    program = curvature, rng.normal(size=size), low, low + rng.integers(0, 5, size), factors, limits, price
    (status, z), expected = solved(*program), by_enumeration(*program)
    assert status == (INFEASIBLE if expected is None else SOLVED)
    assert expected is None or z == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_at_a_high_price_a_large_program_is_a_linear_one(seed):
    rng = np.random.default_rng(seed)
    slope, factors, limits = rng.normal(size=30), rng.normal(size=(40, 30)) / 5, rng.uniform(0, 1, 40)
    status, z = solved(np.eye(30), slope, -np.ones(30), np.ones(30), factors, limits, 1e7)
    assert status == SOLVED
    assert z == pytest.approx(linprog(-slope, factors, limits, bounds=(-1, 1)).x, abs=1e-6)


def test_a_variable_of_almost_no_curvature_gives_way_just_enough():
    status, z = solved(np.diag([1, 1e-11]), [2, 0], [0, 0], [9, 1e6], [[3, -1]], [1])
    assert (status, z.tolist()) == (SOLVED, pytest.approx([2, 5]))
