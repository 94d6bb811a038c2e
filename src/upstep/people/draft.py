"""Draft a commented spec from a table."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from upstep.errors import DataError
from upstep.files.cells import is_spreadsheet_error
from upstep.files.columns import Columns, listing
from upstep.files.options import Source
from upstep.files.part import Part
from upstep.people import guesses
from upstep.people.encode import MAX_GROUP_LEVELS
from upstep.people.frames import column_names
from upstep.people.labels import is_comparison, is_favorable, label_key
from upstep.people.partitions import open_table
from upstep.people.read import holds_numbers, whole_text
from upstep.people.survey import category_keys, summarise_values
from upstep.people.trends import trend
from upstep.spec import Level, show
from upstep.spec.decimals import round_toward
from upstep.spec.limits import MAX_FEATURES
from upstep.spec.privacy import FEWEST_ROWS

MOST_CELLS = 20_000_000  # of a larger table only the first rows are read, and ranges are left to `fit`

UNREADABLE_NOTE = "# Mend:"
_GUIDE = """\
# Every feature starts as "unactionable", because only you know the roles. Change those that people can move:
#   role = "improvable"    a change makes the person a truly better applicant
#   role = "manipulable"   a change only games the rule
# Then state the cost: most_change is the most that someone would change that feature alone to be approved.
# direction is the only way that people may move it, drafted from the data. Check it, and delete it from a
# manipulable feature that can be gamed either way.
# `upstep check` reads the spec back in plain sentences.
"""


@dataclass
class _Draft:
    features: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    groups: list[str] = field(default_factory=list)
    id: str | None = None


def draft_spec(data: Any, label: str, favorable: Level | list[Level] | tuple[Level, ...]) -> str:
    """Return the text of a spec that runs as it stands, with each guess explained in a comment."""
    parts, complete = _leading_parts(data, label)
    names = list(parts[0].columns)
    wanted, verdicts, note = _read_labels(whole_text(parts, label), favorable)
    draft = _Draft()
    for name in (name for name in names if name != label):
        column, unreadable = _column(parts, name)
        if guesses.is_row_number(name, names, column):
            draft.left_out[name] = "it looks like the row number"
        elif reason := _reason_to_leave_out(name, column, verdicts, draft):
            draft.left_out[name] = reason
        else:
            draft.features[name] = _unreadable_note(unreadable) + _describe(
                name, column.filter(~unreadable), verdicts[~unreadable], complete
            )
    if not 0 < len(draft.features) <= MAX_FEATURES:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in list(draft.left_out.items())[:5])
        count = len(draft.features)
        raise DataError(f"{count:,} columns can be scored, but a spec takes 1 to {MAX_FEATURES:,}. {reasons}")

    lines = [_GUIDE, f"label = {_toml(label)}", f"favorable = {_toml(wanted)}{note}", "budget = 2.0"]
    if draft.id:
        lines.append(f"id = {_toml(draft.id)}  # carried into every output")
    if draft.groups:
        lines.append(f"groups = {_toml(draft.groups)}  # audited, never scored")
    if guesses.are_numbered(names) or (isinstance(data, Source) and data.options.columns):
        lines.append(f"columns = {_toml(names)}  # for files with no header")
    if draft.left_out:
        lines += [
            "",
            "# Left out. To score one, give it a [features] table, and take it out of id or groups.",
        ]
        lines += [f"#   {_key(name)}: {reason}" for name, reason in draft.left_out.items()]
    for name, keys in draft.features.items():
        lines += ["", f"[features.{_key(name)}]", 'role = "unactionable"', *keys]
    return "\n".join(lines) + "\n"


def _leading_parts(data: Any, label: str) -> tuple[list[Part], bool]:
    others = () if isinstance(data, str | PathLike) else tuple(map(str, column_names(data)))
    wanted = Columns((label,), tuple(name for name in others if name != label), everything=True)
    parts: list[Part] = []
    for part in open_table(data, wanted).each():
        if part.first_row * len(part.columns) > MOST_CELLS:
            return parts, False
        parts.append(part)
    return parts, True


def _column(parts: list[Part], name: str) -> tuple[pl.Series, np.ndarray]:
    """Return a column as numbers if most cells are, or else as text, and flags for the unreadable cells."""
    if not holds_numbers(parts, name):
        cells = whole_text(parts, name)
        failed = cells.is_in(
            [cell for cell in cells.filter(cells.str.starts_with("#")) if is_spreadsheet_error(cell)]
        )
        return cells, failed.fill_null(False).to_numpy()
    read = [part.numbers(name) for part in parts]
    flags = [np.zeros(len(values), bool) if unreadable is None else unreadable for values, unreadable in read]
    return pl.Series(np.concatenate([values for values, _ in read]), nan_to_null=True), np.concatenate(flags)


def _unreadable_note(unreadable: np.ndarray) -> list[str]:
    if not len(rows := np.flatnonzero(unreadable)):
        return []
    which = f"the cell in row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} cells, from row {rows[0]} on,"
    return [f"{UNREADABLE_NOTE} {which} cannot be read. Such a row is referred, and left out of training."]


def _read_labels(labels: pl.Series, favorable: Any) -> tuple[Any, np.ndarray, str]:
    """Return `favorable` as the spec should state it, each row's verdict, and a comment."""
    wanted = tuple(favorable) if isinstance(favorable, list | tuple) else favorable
    distinct = labels.unique().to_list()
    verdicts = (
        labels.is_in([cell for cell in distinct if is_favorable(cell, wanted)]).fill_null(False).to_numpy()
    )
    keys = sorted({label_key(cell) for cell in distinct if is_favorable(cell, wanted) is not None})
    if not len(labels):
        raise DataError("the table has no rows.")
    if verdicts.all() or not verdicts.any():
        how_many = "every" if verdicts.any() else "no"
        raise DataError(
            f"{how_many} row is favorable by {favorable!r}. The labels are {listing(map(show, distinct))}."
        )
    if len(keys) > 2 and not isinstance(wanted, tuple) and not is_comparison(wanted):
        others = [key for key in keys if not is_favorable(key, wanted)]
        return [wanted], verdicts, f"  # the other labels, {listing(others)}, all count as unfavorable"
    return wanted, verdicts, f"  # {verdicts.mean():.0%} of rows"


def _reason_to_leave_out(name: str, column: pl.Series, favorable: np.ndarray, draft: _Draft) -> str | None:
    distinct = column.n_unique()
    if distinct == 1:
        return "it is empty" if column.null_count() else "it never varies"
    if guesses.is_identifier(name, column):
        draft.id = draft.id or name
        return "it looks like an ID"
    if trait := guesses.protected_trait(name, column):
        if distinct <= (MAX_GROUP_LEVELS // 4 if column.dtype == pl.String else 12):
            draft.groups.append(name)
        return f"it looks protected ({trait})"
    if guesses.is_sampling_weight(name):
        return f"it looks like a sampling weight; to use it as one, set weight = {_toml(name)}"
    if guesses.is_date(column):
        return "it holds dates; turn them into durations first"
    if column.dtype == pl.String and distinct > guesses.MOST_CATEGORIES:
        return f"it has {distinct:,} different texts, too many for categories"
    if len(column) >= 50 and (auc := guesses.label_auc(column, favorable)) >= guesses.LEAKING_AUC:
        return f"it may leak the label: alone it has an AUC of {auc:.2f}"
    return None


def _describe(name: str, column: pl.Series, favorable: np.ndarray, complete: bool) -> list[str]:
    if column.dtype == pl.String:
        keys = category_keys(
            name, Counter(dict(column.drop_nulls().alias("cell").value_counts().iter_rows())), ()
        )
        lines = [f"categories = {_toml(keys['categories'] if complete else 'auto')}"]
        if complete and "other" in keys:
            why = f"stands for those with under {FEWEST_ROWS} rows, and for any new one"
            lines.append(f"other = {_toml(keys['other'])}  # {why}")
        return [*lines, "# ordered = true  # if you list them lowest first"]
    values = column.to_numpy()
    ordinary = np.isfinite(values)
    missing = column.null_count() / len(column)
    lines = [f"# {missing:.1%} missing, which gets a weight of its own"] if missing else []
    if codes := guesses.special_codes(values[ordinary]):
        lines.append(f"special = {_toml(codes)}  # these look like codes, not amounts")
        lines.append(
            f"# worst = {_toml(codes)}  # or best: to score a code as that value, and not by its rows"
        )
        ordinary &= ~np.isin(values, codes)
    values, favorable = values[ordinary], favorable[ordinary]
    if not len(values):
        return lines
    summary = summarise_values(values)
    (low, high), whole = summary.bounds, summary.whole
    low = low if low == summary.low else round_toward(low, 1, summary.deviation / 10)
    high = high if high == summary.high else max(round_toward(high, -1, summary.deviation / 10), low)
    lines += [f"min = {show(low)}", f"max = {show(high)}"] if complete else []
    lines.append("step = 1" if whole else "step = 0  # continuous")
    usual = summary.takes_in(values)
    if way := trend(values[usual], favorable[usual], np.ones(usual.sum())):
        better = "higher" if way == "up" else "lower"
        lines.append(f'direction = "{way}"  # rows with {better} values are more often favorable')
    else:
        lines.append('# direction = "up"  # no clear trend: if improvable, say "up", "down" or "any"')
    if whole and (low, high) == (0, 1):
        return lines
    typical = float(f"{2 * summary.deviation:.2g}")
    lines.append(f"# most_change = {show(float(max(round(typical), 1)) if whole else typical)}")
    if whole and low >= 0 and high <= 9:
        levels = [int(value) for value in np.unique(values)]
        lines.append(f"# categories = {_toml(levels)}  # if these are codes, in place of the keys above")
    return lines


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML too."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)
