"""Where a rule came from: the release, the settings and the rows that made it."""

import json
from collections.abc import Mapping
from functools import cache, partial
from numbers import Real
from typing import Any, Self

import numpy as np
from pydantic import Field, JsonValue, NonNegativeInt

from upstep.display import Grid
from upstep.people.encode import People, hash_of
from upstep.people.hashing import HASHES
from upstep.people.partitions import Partitions
from upstep.people.population import Census
from upstep.spec import Spec
from upstep.spec.document import Document


class Rows(Document):
    """A labelled table, with the rows that were referred."""

    count: NonNegativeInt
    hash: str = Field(pattern="^[0-9a-f]{16}$")

    @classmethod
    def of(cls, count: int, hash: int) -> Self:
        return cls(count=count, hash=f"{hash % HASHES:016x}")

    def __str__(self) -> str:
        return f"{self.count:,} rows, hash {self.hash}"


class Provenance(Document):
    upstep_version: str
    method: str  # "upstep", a baseline or an import
    settings: dict[str, JsonValue]
    training_rows: Rows | None = None  # an import has none
    rounded: bool = False  # to whole points, afterwards

    def grid(self, table: Rows, alterations: Mapping[str, str]) -> Grid:
        """Show it with what was done to the rule afterwards, beside the rows of a table in hand."""
        rows = [["upstep version", self.upstep_version], ["Method", self.method]]
        rows += [
            [name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
            for name, value in self.settings.items()
            if value != {}
        ]
        rows += map(list, alterations.items())
        if self.training_rows is None:
            return Grid("How the rule was made", ["", ""], rows)
        rows += [["Trained on", str(self.training_rows)], ["This table", str(table)]]
        same = "This table is the training data, so its figures flatter the rule."
        other = "This table is not the training data, though it may share rows with it."
        return Grid("How the rule was made", ["", ""], rows, same if table == self.training_rows else other)


def record(
    method: str, settings: Mapping[str, Any] | None = None, census: Census | None = None
) -> Provenance:
    """Note that this release made a rule."""
    return Provenance(
        upstep_version=_version(),
        method=method,
        settings=_plain(settings or {}),
        training_rows=Rows.of(census.referrals.rows, census.hash) if census else None,
    )


def hash_table(spec: Spec, people: Partitions[People]) -> Rows:
    counts, hashes = zip((0, 0), *people.map(partial(_hash_part, spec), "Hashing"), strict=True)
    return Rows.of(sum(counts), sum(hashes))


def _hash_part(spec: Spec, people: People) -> tuple[int, int]:
    return people.referrals.rows, hash_of(spec, people)


@cache
def _version() -> str:
    from importlib.metadata import version  # slow to import

    return version("upstep")


def _plain(value: Any) -> Any:
    """Return a setting as JSON can hold it, which has no infinity. What is not set is left out."""
    if isinstance(value, Mapping):
        return {str(key): _plain(own) for key, own in value.items() if own is not None}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(own) for own in value]
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value) if np.isfinite(float(value)) else str(value)
    return value if isinstance(value, bool) else str(value)
