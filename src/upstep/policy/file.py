"""The model file: versioned, readable JSON."""

import json
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, ValidationError

from upstep.errors import ModelError, UpstepError
from upstep.models.reference import Reference, check_reference
from upstep.models.scales import Calibration, Points
from upstep.models.scorecard import Scorecard
from upstep.models.weights import make_scorecard
from upstep.policy.provenance import Provenance
from upstep.response.interface import ResponseName
from upstep.spec import Spec, resolve
from upstep.spec.document import Document, explain, read_document

FORMAT_VERSION = 2


class ModelFile(Document):
    format: Literal["upstep-model"]
    version: Literal[1, 2]
    provenance: Provenance | None = None
    response: ResponseName
    recourse_weight: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    intercept: FiniteFloat
    weights: dict[str, dict[str, FiniteFloat]]
    calibration: Calibration | None
    points: Points | None = None
    cutoff_moved: FiniteFloat = 0.0
    spec: Spec
    reference: Reference | None

    def text(self) -> str:
        plain = json.loads(self.model_dump_json(exclude_defaults=True))
        plain["spec"] = {"budget": self.spec.budget} | plain["spec"]
        return json.dumps(plain, indent=2, ensure_ascii=False) + "\n"


def read_model(path: str | PathLike[str]) -> tuple[ModelFile, Scorecard]:
    try:
        plain = json.loads(read_document(Path(path), ModelError))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ModelError(f"{path} is damaged, or not a model file: it is not valid JSON ({error}).") from None
    if not isinstance(plain, dict) or plain.get("format") != "upstep-model":
        raise ModelError(f"{path} is not an upstep model file: it has no format key that says so.")
    if isinstance(version := plain.get("version"), int) and version > FORMAT_VERSION:
        raise ModelError(f"{path} has format version {version}, which needs a newer upstep.")
    try:
        model = ModelFile.model_validate(plain)
        if model.version == 1:  # whose people were all the paper's
            model = model.model_copy(update={"spec": model.spec.replace(responsive_share=1, budget_spread=1)})
        if "budget" not in plain["spec"] or resolve(model.spec, None) != model.spec:
            raise ModelError("its spec lacks the budget, or a feature's bounds, step or cost")
        card = make_scorecard(model.spec, model.weights, model.intercept)
        if model.reference is not None:
            check_reference(model.reference, card)
    except (ValidationError, UpstepError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise ModelError(f"{path} is damaged: {cause}") from None
    return model, card
