"""One person's cheapest move by SCIP, for the few that the compiled search gives up on."""

import os
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from pyscipopt import Model, quicksum

from upstep.response.memory import Memory
from upstep.response.moves import BUDGET_TOLERANCE, Request
from upstep.response.search.problem import LINEAR, Problem
from upstep.response.search.runner import Layout
from upstep.response.search.workspace import Spot
from upstep.response.tolerances import FAR, FINE_GAP
from upstep.spec.decimals import WHOLE_TOLERANCE
from upstep.threads import POLL_SECONDS, result_of

MAGNIFIED = 1000  # rules are scaled up, so that SCIP's tolerance cannot close the gap that stands for `<`
FAINT = 1e-7  # of the steepest gain: SCIP may take a smaller one for zero, and then proves nothing

# SCIP runs on one thread a process: its nonlinear helpers are not safe on several, and whoever waits for it
# must be free to hear Ctrl-C.
_THREADS: dict[int, ThreadPoolExecutor] = {}


class Answer(NamedTuple):
    cost: float  # infinite if SCIP found no move
    proved: bool
    seconds: float  # to build and solve, without the wait for other people
    solving: float  # of those, to solve
    spots: np.ndarray | None = None  # its move


def solve_with_scip(
    problem: Memory[Problem],
    layout: Layout,
    need: float,
    excess: float,
    headroom: np.ndarray,
    request: Request,
) -> Answer:
    """Solve for the request's one person.

    The gain must pass the need by `excess`, in units of the steepest slope, and a move must clear open ends
    and strict rows by as much.
    """
    running: list[Model] = []

    def solve() -> Answer:
        start = time.perf_counter()
        program = _Program(problem, layout, excess)
        model = program.pose(need, headroom, request)
        built, gap = time.perf_counter(), FINE_GAP if program.levers["fine"].sum() > 1 else 0.0
        left = np.clip(request.time_left(0) - (built - start), 0, 1e9)
        model.setParams({"limits/time": left, "limits/gap": 2 * gap, "misc/catchctrlc": False})
        running.append(model)
        try:
            model.optimizeNogil()
        except Exception:  # pyscipopt has no narrower class for numerical trouble
            return Answer(np.inf, False, time.perf_counter() - start, time.perf_counter() - built)
        finally:
            running.clear()
        settled = model.getStatus() in ("optimal", "gaplimit", "infeasible")
        cost, spots, end = np.inf, None, time.perf_counter()
        if model.getNSols():
            cost, spots = max(model.getObjVal(), 0.0) ** 0.5, program.spots()
        return Answer(cost, settled and not program.has_faint_gains, end - start, end - built, spots)

    future = _THREADS.setdefault(os.getpid(), ThreadPoolExecutor(1, "scip")).submit(solve)
    try:
        return result_of(future)
    finally:
        while not (future.cancel() or future.done()):  # SCIP forgets a request that comes before it starts
            with suppress(Exception):  # and refuses one between some of its stages
                running[0].interruptSolve()
            wait([future], POLL_SECONDS)


class _Program:
    """The levers as variables: a position each, and a switch for each segment where there are several."""

    def __init__(self, problem: Memory[Problem], layout: Layout, excess: float) -> None:
        self.model, self.problem, self.excess = Model(), problem.arrays, excess
        self.choices = layout.choices
        self.levers = self.problem["levers"][self.choices["lever"]]
        self.segments = [
            layout.segments[choice["first"] : choice["last"] + 1].copy() for choice in self.choices
        ]
        for own in self.segments:
            inset = np.minimum(excess, (own["high"] - own["low"]) / 2)
            own["low"] += inset * (own["open_low"] & (own["low"] != 0))
            own["high"] -= inset * (own["open_high"] & (own["high"] != 0))
        # SCIP's tolerances are absolute, so measure gains against the steepest.
        gains = [np.empty(0)]
        for own, lever in zip(self.segments, self.levers, strict=True):
            gains.append(np.abs(own["base"]) + np.abs(own["slope"]) / lever["scale"])
        steepness = np.concatenate(gains)
        self.gain_unit = float(steepness.max(initial=0)) or 1.0
        self.has_faint_gains = bool(((steepness > 0) & (steepness < FAINT * self.gain_unit)).any())
        self.positions: list[Any] = []
        self.units: list[Any] = []  # positions in cost units, which keep the quadratic well scaled
        self.switches: list[list[Any]] = []
        self.gain, self.effort = quicksum([]), quicksum([])
        for lever, segments in zip(self.levers, self.segments, strict=True):
            self._add_lever(lever, segments)
        curvature = self.problem["curvature"]
        for first, second in zip(*np.nonzero(np.triu(curvature, 1)), strict=True):
            self.effort += 2 * float(curvature[first, second]) * self.units[first] * self.units[second]

    def pose(self, need: float, headroom: np.ndarray, request: Request) -> Model:
        """Add what is asked of the person, and return the finished model."""
        model, budget = self.model, float(np.max(request.budget)) * (1 + BUDGET_TOLERANCE)
        model.hideOutput()
        model.addCons(self.gain >= need / self.gain_unit + self.excess)
        self._add_rules(headroom)
        if request.max_changes or request.earlier is not None:
            self._limit_changes(
                request.max_changes or len(self.choices),
                [] if request.earlier is None else request.earlier[0],
            )
        effort = model.addVar(ub=budget**2 if budget < np.inf else None)
        model.addCons(self.effort <= effort)
        model.setObjective(effort)
        return model

    def _add_lever(self, lever: Any, segments: np.ndarray) -> None:
        model = self.model
        position = self._variable(
            segments["low"].min(), segments["high"].max(), "I" if lever["whole"] else "C"
        )
        units = position * float(lever["scale"])
        if lever["fine"]:
            units = model.addVar(lb=None)
            model.addCons(units / float(lever["scale"]) == position)
            model.markDoNotAggrVar(units)
            model.markDoNotMultaggrVar(units)
        self.units.append(units)
        switches = [model.addVar(vtype="B") for _ in segments] if len(segments) > 1 else []
        if not lever["follower"] and lever["curve"]:
            self.effort += units * units
        if not switches:
            self.gain += float(segments[0]["slope"] / lever["scale"] / self.gain_unit) * units
        else:
            model.addCons(quicksum(switches) == 1)
            shares = [self._variable(min(own["low"], 0), max(own["high"], 0), "C") for own in segments]
            model.addCons(quicksum(shares) == position)
            for own, switch, share in zip(segments, switches, shares, strict=True):
                for end, sign in ((own["low"], -1), (own["high"], 1)):
                    if abs(end) < FAR:
                        model.addCons(sign * share <= sign * float(end) * switch)
                    else:
                        model.addConsIndicator(sign * share <= 0, switch, activeone=False)
                self.gain += (float(own["base"]) * switch + float(own["slope"]) * share) / self.gain_unit
                self.effort += float(own["fee"]) * switch
        self.positions.append(position)
        self.switches.append(switches)

    def _variable(self, low: float, high: float, kind: str) -> Any:
        return self.model.addVar(vtype=kind, lb=low if low > -FAR else None, ub=high if high < FAR else None)

    def _add_rules(self, headroom: np.ndarray) -> None:
        model, problem = self.model, self.problem
        for clause in problem["clauses"][~problem["clauses"]["block"]]:
            cases = [range(*case) for case in problem["cases"][clause["first_case"] : clause["end_case"]]]
            if np.isnan(headroom[cases[0][0]]):
                continue
            cases = [rows for rows in cases if all(headroom[row] > -FAR for row in rows)]
            switches = [model.addVar(vtype="B") for _ in cases]
            model.addCons(quicksum(switches) >= 1)
            for rows, switch in zip(cases, switches, strict=True):
                for row, room in (
                    (problem["rows"][row], headroom[row]) for row in rows if headroom[row] < FAR
                ):
                    terms = problem["terms"][row["first_term"] : row["end_term"]]
                    if terms[0]["levels"] != LINEAR:
                        model.addCons(self._is_listed(terms[0]) >= switch)
                    else:
                        within = self._row(terms, float(room - self.excess * (row["strict"] and room != 0)))
                        model.addCons(within) if len(cases) == 1 else model.addConsIndicator(within, switch)

    def _is_listed(self, term: Any) -> Any:
        allowed = self.problem["allowed"][
            term["levels"] + self.segments[term["lever"]]["raw_low"].astype(int)
        ]
        switches = self.switches[term["lever"]] or [1]
        return quicksum(switch for switch, listed in zip(switches, allowed, strict=True) if listed)

    def _row(self, terms: np.ndarray, room: float) -> Any:
        """Write a row in whole numbers where it can be, which keeps `<` apart from `<=` at any tolerance."""
        levers, rises = terms["lever"], terms["rise"]
        least = np.abs(rises).min()
        whole = np.rint(rises / least)
        if self.levers["whole"][levers].all() and np.allclose(whole, rises / least, rtol=1e-12):
            rise = quicksum(
                factor * self.positions[k] for factor, k in zip(whole.tolist(), levers, strict=True)
            )
            return rise <= float(np.floor(room / least + WHOLE_TOLERANCE))
        factors = (MAGNIFIED * rises / self.levers["scale"][levers]).tolist()
        return (
            quicksum(factor * self.units[k] for factor, k in zip(factors, levers, strict=True))
            <= MAGNIFIED * room
        )

    def _limit_changes(self, max_changes: int, earlier: Any) -> None:
        model, stays = self.model, {}
        for choice, lever, position, switches in zip(
            self.choices, self.levers, self.positions, self.switches, strict=True
        ):
            if choice["counts"]:
                stay = stays[lever["column"]] = model.addVar(vtype="B")
                model.addConsIndicator(position <= 0, stay)
                model.addConsIndicator(-position <= 0, stay)
                if switches:
                    model.addCons(stay <= switches[choice["stay"] - choice["first"]])
        model.addCons(quicksum(stays.values()) >= len(stays) - max_changes)
        for columns in map(np.flatnonzero, earlier):
            if all(column in stays for column in columns):
                model.addCons(quicksum(stays[column] for column in columns) >= 1)

    def spots(self) -> np.ndarray:
        spots = np.empty(len(self.choices), Spot.dtype)
        for spot, choice, position, switches in zip(
            spots, self.choices, self.positions, self.switches, strict=True
        ):
            value = self.model.getVal(position)
            spot["position"] = round(value) if choice["whole"] or abs(value) < 1e-6 else value
            spot["segment"] = choice["first"] + np.argmax([self.model.getVal(s) for s in switches] or [1])
        return spots
