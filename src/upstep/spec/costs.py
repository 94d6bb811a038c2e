"""Correlated costs: `S = D R D`, with `D` scaled so that one `unit_change` alone costs 1."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import FiniteFloat, field_validator, model_validator

from upstep.spec.document import Document


class CostBlock(Document):
    """Features of one role whose changes go together: with a positive correlation, raising both is cheap."""

    features: tuple[str, ...]
    correlation: tuple[tuple[FiniteFloat, ...], ...] | Literal["data"]

    @field_validator("correlation", mode="before")
    @classmethod
    def _accept_arrays(cls, value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.features:
            raise ValueError("a cost block needs features")
        if self.correlation != "data":
            what = f"the correlation of {', '.join(self.features)}"
            matrix = positive_definite(self.correlation, len(self.features), what)
            if not np.allclose(np.diag(matrix), 1):
                raise ValueError(f"{what} must have ones on its diagonal; unit_change sets the scale")
        return self

    def curvature(self) -> NDArray[np.float64]:
        """Return `H` such that cost² = zᵀHz, for a move `z` measured in `unit_change`."""
        return unit_diagonal(np.linalg.inv(np.array(self.correlation)))


def positive_definite(values: ArrayLike, size: int, what: str) -> NDArray[np.float64]:
    """Return the values as a matrix, or say why they cannot describe a cost."""
    rows = np.array(values, dtype=object)
    if rows.shape != (size, size):
        raise ValueError(f"{what} must be {size} × {size}, one row and column a feature")
    matrix = rows.astype(float)
    if not np.isfinite(matrix).all():
        raise ValueError(f"{what} holds NaN or infinity")
    if (np.diag(matrix) <= 0).any():
        raise ValueError(f"{what} is not positive definite: its diagonal must be above zero")
    scaled = unit_diagonal(matrix)
    if not np.allclose(scaled, scaled.T):
        raise ValueError(f"{what} is not symmetric")
    if (smallest := np.linalg.eigvalsh(scaled)[0]) < 1e-9:
        raise ValueError(f"{what} is not positive definite: its smallest eigenvalue is {smallest:.3g}")
    return matrix


def unit_diagonal(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    scale = np.sqrt(np.diag(matrix))
    return matrix / np.outer(scale, scale)
