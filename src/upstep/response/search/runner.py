"""Call the compiled search from Python, and keep its time."""

import time
from typing import NamedTuple

import numpy as np

from upstep.models.scorecard import Scorecard
from upstep.response.memory import Memory
from upstep.response.moves import BUDGET_TOLERANCE, Request
from upstep.response.search.driver import ABANDON, FINISHED, GO_ON, START, Batch, search
from upstep.response.search.translate import Translation
from upstep.response.search.workspace import Workspace, workspace
from upstep.threads import check_interrupt

NO_ROWS, _NO_PLANS = np.empty((0, 2)), np.empty((1, 0, 0), bool)


class Layout(NamedTuple):
    """One person's options, as workspace.py describes them."""

    choices: np.ndarray
    segments: np.ndarray


class Runner:
    """Searches one problem, from any number of threads."""

    def __init__(self, translation: Translation) -> None:
        self.translation, self.problem = translation, translation.problem
        self._idle: list[Memory[Workspace]] = []
        self._unfrozen = np.zeros((1, self.problem.fields["features"]), bool)

    def lay_out(self, card: Scorecard, values: np.ndarray, headroom: np.ndarray, request: Request) -> Layout:
        """Return the options of a batch's one person, without searching them."""
        work = self._take_workspace()
        self._search(work, card, self._batch(values, NO_ROWS, headroom, request), request, -1, False)
        layout = Layout(
            work.arrays["choices"][: work.fields["levers"]].copy(), work.arrays["segments"].copy()
        )
        self._idle.append(work)
        return layout

    def run(
        self,
        card: Scorecard,
        values: np.ndarray,
        needs: np.ndarray,
        headroom: np.ndarray,
        request: Request,
        max_operations: float,
        pinned: np.ndarray | None = None,
        judge_ties: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each person's cost or reach, and whether it is proved. The arrays are those of `Batch`.

        With `pinned` spots, the batch's one person keeps those discrete choices.
        """
        work, batch = self._take_workspace(), self._batch(values, needs, headroom, request)
        if pinned is not None:
            work.arrays["pinned"][: len(pinned)] = pinned
        if judge_ties:
            work.fields["intercept"], work.fields["margin"] = card.intercept, request.margin
            batch = batch._replace(terms=np.array(card.terms(values).T, order="C"))
        self._search(work, card, batch, request, max_operations, pinned is not None)
        self._idle.append(work)
        return batch.results, batch.proved

    def _batch(self, values: np.ndarray, needs: np.ndarray, headroom: np.ndarray, request: Request) -> Batch:
        return Batch(
            values,
            needs,
            np.array(request.budget * (1 + BUDGET_TOLERANCE), float, ndmin=1),
            headroom,
            self._unfrozen if request.frozen is None else np.ascontiguousarray(request.frozen),
            _NO_PLANS if request.earlier is None else np.ascontiguousarray(request.earlier),
            NO_ROWS,
            np.empty(len(values)),
            np.empty(len(values), bool),
        )

    def _search(
        self,
        work: Memory[Workspace],
        card: Scorecard,
        batch: Batch,
        request: Request,
        operations: float,
        pinned: bool,
    ) -> None:
        """A person is on the clock from their first pause, so an easy one's result never depends on it."""
        levers = len(self.translation.columns)
        limits = min(request.max_changes or levers, levers), float(request.gap), float(operations), pinned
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

    def _take_workspace(self) -> Memory[Workspace]:
        try:
            return self._idle.pop()
        except IndexError:
            return workspace(self.problem)
