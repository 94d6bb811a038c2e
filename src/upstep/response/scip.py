"""One person's cheapest move by SCIP, for the few that the compiled search gives up on."""

import os
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import numpy as np
from pyscipopt import Model, quicksum

from upstep.response.search.records import FAR, FINE_GAP, LINEAR, PINNED, Problem, Workspace
from upstep.spec.decimals import WHOLE_TOLERANCE
from upstep.threads import POLL_SECONDS, result_of

MAGNIFIED = 1000  # rules are scaled up, so that SCIP's tolerance cannot close the gap that stands for `<`

# SCIP runs on one thread a process: its nonlinear helpers are not safe on several, and whoever waits for it
# must be free to hear Ctrl-C.
_THREADS: dict[int, ThreadPoolExecutor] = {}


def solve_with_scip(
    problem: Problem,
    work: Workspace,
    need: float,
    excess: float,
    headroom: np.ndarray,
    earlier: np.ndarray,
    budget: float,
    max_changes: int,
    time_limit: float,
) -> tuple[float, bool]:
    """Solve the person laid out in the workspace, and leave the move there as the pinned point.

    The gain must pass the need by `excess`, in units of the steepest slope, and a move must clear open ends
    and strict rows by as much. Return SCIP's cost, infinite if it found no move, and whether it is proved.
    """
    running: list[Model] = []

    def solve() -> tuple[float, bool]:
        program = _Program(problem, work, excess)
        model = program.model
        model.hideOutput()
        gap = FINE_GAP if program.levers["fine"].sum() > 1 else 0.0
        model.setParams(
            {"limits/time": min(time_limit, 1e9), "limits/gap": 2 * gap, "misc/catchctrlc": False}
        )
        model.addCons(program.gain >= need / program.gain_unit + excess)
        program.add_rules(headroom)
        if max_changes < len(program.choices) or len(earlier):
            program.limit_changes(max_changes, earlier)
        cost = model.addVar(ub=budget if budget < np.inf else None)
        model.addCons(program.cost <= cost)
        model.setObjective(cost)
        running.append(model)
        try:
            model.optimizeNogil()
        except Exception:  # pyscipopt has no narrower class for numerical trouble
            return np.inf, False
        finally:
            running.clear()
        proved = model.getStatus() in ("optimal", "gaplimit", "infeasible")
        if not model.getNSols():
            return np.inf, proved
        program.read_into(work.points[PINNED])
        return max(model.getObjVal(), 0.0) ** 0.5, proved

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

    def __init__(self, problem: Problem, work: Workspace, excess: float) -> None:
        self.model, self.problem, self.excess = Model(), problem, excess
        self.choices = work.choices[: work.goal[0]["levers"]]
        self.levers = problem.levers[self.choices["lever"]]
        self.segments = [
            work.segments[choice["first"] : choice["last"] + 1].copy() for choice in self.choices
        ]
        for own in self.segments:
            inset = np.minimum(excess, (own["high"] - own["low"]) / 2)
            own["low"] += inset * (own["open_low"] & (own["low"] != 0))
            own["high"] -= inset * (own["open_high"] & (own["high"] != 0))
        # SCIP's tolerances are absolute, so measure gains against the steepest.
        steepness = (
            np.abs(own["base"]) + np.abs(own["slope"]) / lever["scale"]
            for own, lever in zip(self.segments, self.levers, strict=True)
        )
        self.gain_unit = max((float(own.max()) for own in steepness), default=0.0) or 1.0
        self.positions: list[Any] = []
        self.units: list[Any] = []  # positions in cost units, which keep the quadratic well scaled
        self.switches: list[list[Any]] = []
        self.gain, self.cost = quicksum([]), quicksum([])
        for lever, segments in zip(self.levers, self.segments, strict=True):
            self._add_lever(lever, segments)
        for first, second in zip(*np.nonzero(np.triu(problem.curvature, 1)), strict=True):
            self.cost += 2 * float(problem.curvature[first, second]) * self.units[first] * self.units[second]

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
            self.cost += units * units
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
                self.cost += float(own["fee"]) * switch
        self.positions.append(position)
        self.switches.append(switches)

    def _variable(self, low: float, high: float, kind: str) -> Any:
        return self.model.addVar(vtype=kind, lb=low if low > -FAR else None, ub=high if high < FAR else None)

    def add_rules(self, headroom: np.ndarray) -> None:
        model, problem = self.model, self.problem
        for clause in problem.clauses:
            cases = [
                range(case["first"], case["end"]) for case in problem.cases[clause["first"] : clause["end"]]
            ]
            if np.isnan(headroom[cases[0][0]]):
                continue
            cases = [rows for rows in cases if all(headroom[row] > -FAR for row in rows)]
            switches = [model.addVar(vtype="B") for _ in cases]
            model.addCons(quicksum(switches) >= 1)
            for rows, switch in zip(cases, switches, strict=True):
                for row in (row for row in rows if headroom[row] < FAR):
                    if problem.rows[row]["levels"] != LINEAR:
                        model.addCons(self._is_listed(problem.rows[row]) >= switch)
                    else:
                        inset = self.excess * (problem.rows[row]["strict"] and headroom[row] != 0)
                        within = self._row(problem.factors[row], float(headroom[row] - inset))
                        model.addCons(within) if len(cases) == 1 else model.addConsIndicator(within, switch)

    def _is_listed(self, row: Any) -> Any:
        allowed = self.problem.levels[row["levels"] + self.segments[row["lever"]]["raw_low"].astype(int)]
        switches = self.switches[row["lever"]] or [1]
        return quicksum(switch for switch, listed in zip(switches, allowed, strict=True) if listed)

    def _row(self, factors: np.ndarray, room: float) -> Any:
        """Write a row in whole numbers where it can be, which keeps `<` apart from `<=` at any tolerance."""
        levers = np.flatnonzero(factors)
        per_step = factors[levers] * self.levers["scale"][levers]
        least = np.abs(per_step).min()
        whole = np.rint(per_step / least)
        if self.levers["whole"][levers].all() and np.allclose(whole, per_step / least, rtol=1e-12):
            rise = quicksum(
                float(factor) * self.positions[k] for factor, k in zip(whole, levers, strict=True)
            )
            return rise <= float(np.floor(room / least + WHOLE_TOLERANCE))
        return quicksum(MAGNIFIED * float(factors[k]) * self.units[k] for k in levers) <= MAGNIFIED * room

    def limit_changes(self, max_changes: int, earlier: np.ndarray) -> None:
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

    def read_into(self, point: np.ndarray) -> None:
        for spot, choice, position, switches in zip(
            point, self.choices, self.positions, self.switches, strict=False
        ):
            value = self.model.getVal(position)
            spot["position"] = round(value) if choice["whole"] or abs(value) < 1e-6 else value
            spot["segment"] = choice["first"] + np.argmax([self.model.getVal(s) for s in switches] or [1])
