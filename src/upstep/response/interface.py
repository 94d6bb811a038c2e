"""The one interface on which training, evaluation and advice all stand."""

from functools import singledispatch
from typing import Literal, Protocol, TypeVar

import numpy as np

from upstep.errors import ModelError, UpstepError
from upstep.models.design import Design
from upstep.models.interface import Model
from upstep.models.scorecard import Scorecard, Slots
from upstep.response.actions import KINDS, ActionSet
from upstep.response.moves import Budget, Moves, Request
from upstep.response.referee import Referee
from upstep.response.relaxed.norm import ForbiddenMoves
from upstep.response.relaxed.reach import RelaxedReach
from upstep.spec import Spec

ResponseName = Literal["feasible", "ideal"]
M = TypeVar("M", bound=Model, contravariant=True)


class Response(Protocol[M]):
    """How people answer a published rule."""

    actions: ActionSet  # what these people may do
    referee: Referee  # which confirms that they did no more
    ignores_limits: bool  # whether their moves may break the bounds, steps and rules of the model's spec

    def reach(
        self, model: M, /, values: np.ndarray, using: str, budget: Budget, gap: float = 0.0
    ) -> np.ndarray:
        """Return the most score that each person can gain within the budget, or up to a share `gap` less."""

    def cheapest(
        self, model: M, /, values: np.ndarray, scores: np.ndarray, using: str, request: Request
    ) -> Moves:
        """Return the cheapest move to `request.margin` for people whose scores are below it."""

    def relaxed_reach(self, design: Design, values: np.ndarray, matrix: np.ndarray) -> RelaxedReach:
        """Return a differentiable stand-in for these people's reach. `matrix` is `design.matrix(values)`."""

    def forbidden_moves(self, design: Design) -> ForbiddenMoves | None:
        """Say how these people move against the directions that the spec allows, if they ever do."""


def check_response(name: str) -> None:
    if name not in ("feasible", "ideal"):
        raise UpstepError(f'response must be "feasible" or "ideal", not {name!r}.')


def check_using(using: str) -> None:
    if using not in KINDS:
        raise UpstepError(f'using must be "all", "improvable" or "manipulable", not {using!r}.')


@singledispatch
def response_to(model: Model, name: str) -> Response:
    """Return the people who answer a model. Each kind of model registers its solver here."""
    raise ModelError(f"upstep has no solver for {model.kind}.")


@response_to.register
def _response_to_scorecard(card: Scorecard, name: str) -> Response:
    return make_response(name, card.slots)


def unbounded_features(name: str, spec: Spec) -> list[str]:
    """List the features that such people take to any value, whatever range the spec gives them."""
    return spec.names("improvable", "manipulable") if name == "ideal" else []


def make_response(name: str, slots: Slots) -> Response:
    # Imported late, so that deciding never waits for Numba. Where nobody can move, the two agree.
    if name == "ideal" or not any(feature.actionable for feature in slots.features):
        from upstep.response.ideal import IdealResponse

        return IdealResponse(slots)
    from upstep.response.feasible import FeasibleResponse

    return FeasibleResponse(slots)
