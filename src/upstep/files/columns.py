"""Find the spec's columns among a table's own."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

from upstep.errors import DataError
from upstep.spec import Feature, Spec, match_key, suggest


@dataclass(frozen=True)
class Columns:
    """The columns to read, and what the spec knows of them."""

    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    features: dict[str, Feature] = field(default_factory=dict)
    order: tuple[str, ...] = ()  # names for a file with no header
    label: str | None = None
    weight: str | None = None
    everything: bool = False  # also keep the columns that are not named here

    @classmethod
    def of(cls, spec: Spec, required: Iterable[str | None] = (), optional: Iterable[str | None] = ()) -> Self:
        """Want the spec's features, and these other columns."""
        needed = tuple(dict.fromkeys([*spec.features, *filter(None, required)]))
        extra = tuple(dict.fromkeys(name for name in optional if name and name not in needed))
        return cls(needed, extra, spec.features, spec.columns, spec.label, spec.weight)

    @property
    def names(self) -> tuple[str, ...]:
        return self.required + self.optional

    def is_number(self, name: str) -> bool:
        """Whether the column is wanted as numbers; labels, IDs, groups and categories are kept as text."""
        return name == self.weight or (name in self.features and not self.features[name].categorical)

    def may_be_number(self, name: str) -> bool:
        return self.is_number(name) or (self.everything and name not in self.required)

    def may_be_text(self, name: str) -> bool:
        return name not in self.features or self.features[name].may_have_levels

    def without_need_of(self, names: Collection[str]) -> Self:
        """Want the same columns, but do without these."""
        required = tuple(name for name in self.required if name not in names)
        return replace(self, required=required, optional=tuple(n for n in self.names if n not in required))


@lru_cache(maxsize=4096, typed=True)
def header_key(name: object) -> str:
    """Return what "Loan Amount", "loan_amount" and "LoanAmount" share."""
    return re.sub(r"[\s_\ufeff]|(?<=\w)-(?=[^\W\d])", "", match_key(name))


def locate(header: Sequence[object], wanted: Columns) -> dict[str, int]:
    """Return the position of each wanted column. An exact spelling beats a loose one."""
    found: dict[str, int] = {}
    for key in (str, match_key, header_key):
        places: dict[str, list[int]] = {}
        taken = set(found.values())
        for position, name in enumerate(header):
            if position not in taken:
                places.setdefault(key(name), []).append(position)
        for name in wanted.names:
            if name in found or key(name) not in places:
                continue
            first, *others = places.pop(key(name))
            if others:
                raise DataError(
                    f"columns {first + 1} and {others[0] + 1} are both named {name!r}; rename one."
                )
            found[name] = first
        if len(found) == len(wanted.names):
            return found
    if absent := [name for name in wanted.required if name not in found]:
        names = [str(name) for name in header]
        hint = suggest(absent[0], set(names) - set(found)) or f" It has {listing(names)}."
        raise DataError(f"the table has no column {listing(absent)}.{hint}")
    return found


def place_all(header: Sequence[str], wanted: Columns) -> dict[str, int]:
    """Return the position of each column to read, in the table's order."""
    places = locate(header, wanted)
    if wanted.everything:
        others = [name for position, name in enumerate(header) if position not in places.values()]
        places = locate(header, Columns((*places, *dict.fromkeys(others))))
    return dict(sorted(places.items(), key=lambda item: item[1]))


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values, for an error message."""
    quoted = [repr(str(value)[:60]) for value in values]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")
