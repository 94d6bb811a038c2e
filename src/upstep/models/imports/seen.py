"""What the reference rows of an import hold, before anything is known of the rule."""

import re
from collections import Counter
from functools import cached_property, partial
from typing import Any

import polars as pl

from upstep.files.cells import MISSING_WORDS
from upstep.files.columns import Columns, locate
from upstep.files.part import Part
from upstep.people.frames import column_names, has_names
from upstep.people.partitions import open_table
from upstep.people.survey import as_levels, discover
from upstep.spec import Level, Spec, match_key
from upstep.spec.limits import MAX_LEVELS
from upstep.spec.privacy import FEWEST_ROWS


class Seen:
    """The spec as it was stated, and the reference rows, if there are any."""

    def __init__(self, spec: Spec, reference: Any) -> None:
        self.spec, self.reference = spec, reference
        self.categorical = {name for name, feature in spec.features.items() if feature.categorical}
        self.single: set[str] = set()  # the columns that are held in single precision
        self._cells: dict[str, Counter[str]] = {name: Counter() for name in spec.features}
        self._gaps: set[str] = set()
        if reference is None:
            return
        table = open_table(reference, Columns.of(spec))
        # Rules may name categories that only the model knows.
        found = discover(table, spec.replace(rules=(), refer=()))
        self.categorical = {name for name, feature in found.features.items() if feature.categorical}
        for columns in table.map(partial(_count, spec.names())):
            for name, (cells, has_nulls, is_single) in columns.items():
                self._cells[name] = Counter(dict((self._cells[name] + cells).most_common(2 * MAX_LEVELS)))
                self._gaps |= {name} if has_nulls else set()
                self.single |= {name} if is_single else set()

    def levels(self, name: str) -> list[Level]:
        """List the categories that the spec states or else the rows hold, then the special codes."""
        feature = self.spec.features[name]
        if feature.levels:
            return list(feature.levels)
        codes = {match_key(code): code for code in feature.special}
        texts = (text for text, _ in self._cells[name].most_common() if match_key(text) not in codes)
        return [*as_levels(texts), *codes.values()]

    def has_gaps(self, name: str) -> bool:
        return name in self._gaps or any(match_key(text) in MISSING_WORDS for text in self._cells[name])

    def private(self, name: str) -> set[str]:
        """Return the keys of the rare categories that only the rows name."""
        feature, counts = self.spec.features[name], Counter[str]()
        for text, count in self._cells[name].items():
            counts[match_key(text)] += count
        costs = feature.switch_cost if isinstance(feature.switch_cost, dict) else {}
        stated = [*feature.levels, *feature.special, feature.disclose_value, *costs]
        stated += [level for targets in costs.values() for level in targets]
        rare = {key for key, count in counts.items() if count < FEWEST_ROWS}
        return rare - set(map(match_key, stated)) - self._literals

    @cached_property
    def _literals(self) -> set[str]:
        """The keys of the words and numbers in the spec's conditions."""
        texts = [*map(str, self.spec.rules), *(knockout.when for knockout in self.spec.refer)]
        found = re.findall(r"""'([^']*)'|"([^"]*)"|(?<!\w)(-?[\d.]+)""", "\n".join(texts))
        return {match_key("".join(groups)) for groups in found}

    def column(self, name: str) -> Any:
        """Return a feature's cells with the types that a frame or array gives them, or else None."""
        rows, names = self.reference, self.spec.names()
        library = type(rows).__module__.partition(".")[0]
        if library not in ("numpy", "pandas", "polars", "pyarrow") or len(getattr(rows, "shape", ())) != 2:
            return None
        if not has_names(rows, names):
            return getattr(rows, "iloc", rows)[:, names.index(name)]
        header = column_names(rows)
        return rows[header[locate(header, Columns((name,)))[name]]]


def _count(names: list[str], part: Part) -> dict[str, tuple[Counter[str], bool, bool]]:
    found = {}
    for name in names:
        cells = part.text(name).alias("cell")
        counts = cells.drop_nulls().value_counts(sort=True).head(2 * MAX_LEVELS).cast({"cell": pl.String})
        found[name] = (
            Counter(dict(counts.iter_rows())),
            cells.has_nulls(),
            part.is_single(name),
        )
    return found
