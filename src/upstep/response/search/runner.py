"""Call the compiled search from Python, and keep its time."""

import threading
import time

import numpy as np

from upstep.models.scorecard import Scorecard
from upstep.response.memory import Memory
from upstep.response.moves import BUDGET_TOLERANCE, Request
from upstep.response.search.driver import ABANDON, FINISHED, GO_ON, START, Batch, search
from upstep.response.search.translate import Translation
from upstep.response.search.workspace import Workspace, workspace
from upstep.threads import check_interrupt

NO_ROWS, _NO_PLANS = np.empty((0, 2)), np.empty((1, 0, 0), bool)


class Runner:
    """Searches one problem, from any number of threads."""

    def __init__(self, translation: Translation) -> None:
        self.translation, self.problem = translation, translation.problem
        self._scratch = threading.local()
        self._unfrozen = np.zeros((1, self.problem.fields["features"]), bool)

    @property
    def work(self) -> Memory[Workspace]:
        """This thread's workspace, which holds the last person whom it searched."""
        if not hasattr(self._scratch, "work"):
            self._scratch.work = workspace(self.problem)
        return self._scratch.work

    def run(
        self,
        card: Scorecard,
        values: np.ndarray,
        needs: np.ndarray,
        headroom: np.ndarray,
        request: Request,
        max_operations: float,
        pinned: bool = False,
        judge_ties: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each person's cost or reach, and whether it is proved. The arrays are those of `Batch`.

        A person is on the clock from their first pause, so that an easy one's result never depends on it.
        """
        work, levers = self.work, len(self.translation.columns)
        batch = Batch(
            values,
            needs,
            np.array(request.budget * (1 + BUDGET_TOLERANCE), float, ndmin=1),
            headroom,
            self._unfrozen if request.frozen is None else np.ascontiguousarray(request.frozen),
            _NO_PLANS if request.earlier is None else np.ascontiguousarray(request.earlier),
            np.array(card.terms(values).T, order="C") if judge_ties else NO_ROWS,
            np.empty(len(values)),
            np.empty(len(values), bool),
        )
        if judge_ties:
            work.fields["intercept"], work.fields["margin"] = card.intercept, request.margin
        limits = min(request.max_changes or levers, levers), float(request.gap), float(max_operations), pinned
        weights, command, slow = np.array(card.weights), START, None
        while command != FINISHED:
            start = time.perf_counter()
            command = search(self.problem.address, work.address, weights, batch, *limits, command)
            if slow is not None:
                request.charge(slow, time.perf_counter() - start)
            slow = int(work.fields["person"]) if command == GO_ON else None
            if slow is not None and request.time_left(slow) <= 0:
                command = ABANDON
            check_interrupt()
        return batch.results, batch.proved
