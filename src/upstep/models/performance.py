"""How a score did on rows whose labels are known."""

from typing import Annotated

import numpy as np
from pydantic import Field

from upstep.models.evidence import effective_counts, total
from upstep.people.ranking import auc_and_ks
from upstep.spec.document import Document

Share = Annotated[float, Field(ge=0, le=1)]


class Performance(Document):
    bad_rate: Share
    auc: Share | None  # None without both classes
    approved: Annotated[float, Field(ge=0, allow_inf_nan=False)]  # as a plain sample that would be as sure
    approved_bad_rate: Share | None


def measure_performance(
    scores: np.ndarray, labels: np.ndarray, weighed: np.ndarray | None
) -> Performance | None:
    """`labels` are 1 if favorable, 0 if not, and NaN if unknown. `weighed` is from `evidence.weigh`."""
    good, bad = labels == 1, labels == 0
    weights = (np.ones(len(scores)) if weighed is None else weighed[0]) * (good | bad)
    if not weights.any():
        return None
    approved = effective_counts(np.column_stack([total(own & (scores >= 0), weighed) for own in (good, bad)]))
    with np.errstate(invalid="ignore"):
        figures = {
            "bad_rate": weights @ bad / weights.sum(),
            "auc": auc_and_ks(scores, good, weights)[0],
            "approved": approved.sum(),
            "approved_bad_rate": approved[1] / approved.sum(),
        }
    return Performance.model_validate(
        {k: None if np.isnan(v) else round(float(v), 9) for k, v in figures.items()}
    )
