"""Turn the cells of a file of any format into parts, in which numbers are numbers."""

import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from upstep.errors import UpstepWarning
from upstep.files.cells import CODE, YES_NO, count_numbers, to_words, typed_numbers
from upstep.files.columns import Columns
from upstep.files.notation import Evidence, Notation, gather, settle
from upstep.files.options import ReadOptions
from upstep.files.part import Part, Piece, naming
from upstep.threads import in_order

_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|totale|totaal|sum|summe|suma|somme|gesamt)\b", re.IGNORECASE)
_MEAN = re.compile(r"(?:average|avg|mean)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Cells:
    """A run of rows as the file holds them. Columns go by position, and hold text, numbers or both."""

    rows: int
    text: dict[int, pl.Series]  # null where a number is stored
    stored: dict[int, pl.Series] = field(default_factory=dict)
    percent: dict[int, pl.Series] = field(default_factory=dict)  # flags where 0.35 is shown as 35%
    broken: pl.Series | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Block:
    """A run of rows that is yet to be read.

    `read` takes the positions of the columns to give, and of those among them whose text may be given as
    stored numbers if it is all plain.
    """

    read: Callable[[Collection[int], Collection[int]], Cells]
    size: float


@dataclass(frozen=True)
class Table:
    """One file, once its layout is known."""

    name: str
    places: dict[str, int]  # of the wanted columns
    head: Block  # the leading rows
    blocks: Sequence[Block]
    last_row: Sequence[str] | None = None  # of a file that people may have typed a total into
    delimiter: str = ""
    types: Mapping[int, object] = field(
        default_factory=dict
    )  # of columns that the format does not hold as text
    plain: bool = False  # whether a glance shows that any numbers are written as programs write them


def table_pieces(table: Table, wanted: Columns, options: ReadOptions) -> list[Piece]:
    """Settle all that depends on the whole file, so that each piece can then be read on its own."""
    numeric, spelled = _kinds(table, wanted)
    blocks = () if table.plain else table.blocks
    jobs = ((partial(_evidence, numeric, wanted, block), block.size) for block in blocks)
    evidence = sum(in_order(jobs, "Surveying", sum(block.size for block in blocks)), Evidence())
    notation = settle(evidence, wanted.features, options, table.delimiter)
    reader = _Reader(table.name, table.places, frozenset(numeric), frozenset(spelled), notation)
    pieces = [Piece(partial(reader, block), block.size) for block in table.blocks]
    if (last := _find_totals(table, notation)) is not None:
        note = f"{table.name}: the last row holds the sums or means of the columns, so it was left out."
        warnings.warn(note, UpstepWarning, stacklevel=1)
        pieces[last] = replace(pieces[last], read=partial(_without_last, pieces[last].read))
    return pieces


def worded_flags(table: Table, wanted: Columns) -> set[str]:
    """Return the yes/no features whose leading cells are words or booleans, and not 0 and 1."""
    flags = {
        name: table.places[name] for name, f in wanted.features.items() if f.yes_no and name in table.places
    }
    head = table.head.read(flags.values(), ()) if flags else Cells(0, {})
    return {
        name
        for name, place in flags.items()
        if to_words(_as_written(head, place).cast(pl.String)).is_in(list(YES_NO)).any()
    }


def _kinds(table: Table, wanted: Columns) -> tuple[dict[str, int], list[str]]:
    """Return the columns to read as numbers, and those of them whose spelling may matter, like 007's."""
    numeric = {name: place for name, place in table.places.items() if wanted.may_be_number(name)}
    unsure = {name: place for name, place in numeric.items() if wanted.may_be_text(name)}
    head, spelled = table.head.read(unsure.values(), ()) if unsure else Cells(0, {}), []
    for name, text in ((name, head.text[place]) for name, place in unsure.items() if place in head.text):
        numbers, words = (1, 0) if wanted.is_number(name) else count_numbers(text)
        if numbers + head.stored.get(unsure[name], pl.Series()).count() < words:
            del numeric[name]
        elif text.str.contains(CODE).any() or text.cast(pl.Float64, strict=False).count() < text.count():
            spelled.append(name)
    return numeric, spelled


def _evidence(numeric: Mapping[str, int], wanted: Columns, block: Block) -> Evidence:
    cells = block.read(numeric.values(), ())
    text = {name: cells.text[place] for name, place in numeric.items() if place in cells.text}
    percentages = {
        name: 100 * cells.stored[place].filter(cells.percent[place])
        for name, place in numeric.items()
        if place in cells.percent
    }
    return gather(text, percentages, wanted.features)


@dataclass(frozen=True)
class _Reader:
    source: str
    places: dict[str, int]
    numeric: frozenset[str]
    spelled: frozenset[str]
    notation: Notation

    def __call__(self, block: Block) -> Part:
        plain = {self.places[name] for name in self.numeric - self.spelled if self.notation.decimal == "."}
        with naming(self.source):
            cells = block.read(self.places.values(), plain)
        notes = tuple(f"{self.source}: {note}" for note in cells.notes)
        part = Part({}, cells.rows, self.source, broken=cells.broken, notes=notes)
        for name, place in self.places.items():
            if name not in self.numeric:
                part.columns[name] = _as_written(cells, place)
                continue
            fraction = name in self.notation.fractions
            part.columns[name], unreadable = _numbers(cells, place, self.notation.decimal, fraction)
            if place in cells.text:
                part.written[name] = _as_written(cells, place)
            if unreadable is not None:
                part.unreadable[name] = unreadable
        return part


def _numbers(cells: Cells, place: int, decimal: str, fraction: bool) -> tuple[pl.Series, pl.Series | None]:
    if place not in cells.stored:
        return typed_numbers(cells.text[place], decimal, fraction)
    stored = cells.stored[place]
    if place in cells.percent and not fraction:
        stored = (stored * 100).round_sig_figs(15).zip_with(cells.percent[place], stored)
    if place not in cells.text:
        return stored, None
    values, unreadable = typed_numbers(cells.text[place], decimal, fraction)
    return stored.fill_null(values), unreadable


def _as_written(cells: Cells, place: int) -> pl.Series:
    if place not in cells.text or place not in cells.stored:
        return cells.text[place] if place in cells.text else cells.stored[place]
    return cells.text[place].fill_null(cells.stored[place].cast(pl.String).str.strip_suffix(".0"))


def _find_totals(table: Table, notation: Notation) -> int | None:
    """Return the block that ends in a row of totals: one that says so, and holds the sums or means."""
    if not any(_TOTAL.match(cell.strip()) or _MEAN.match(cell.strip()) for cell in table.last_row or ()):
        return None
    places = range(len(table.last_row or ()))
    totals, rows, last_block, last = np.zeros((2, len(places))), 0, 0, np.zeros(len(places))
    for number, block in enumerate(table.blocks):
        if (cells := block.read(places, ())).rows:
            columns = (_numbers(cells, place, notation.decimal, True)[0] for place in places)
            values = np.column_stack([column.cast(pl.Float64).to_numpy() for column in columns])
            totals += np.nansum(values, axis=0), np.isfinite(values).sum(axis=0)
            rows, last_block, last = rows + cells.rows, number, values[-1]
    telling = np.isfinite(last) & (last != 0)  # a sum of zero proves nothing
    last, (sums, counts) = last[telling], totals[:, telling]
    expected = sums - last
    if any(_MEAN.match(cell.strip()) for cell in table.last_row or ()):
        expected /= np.maximum(counts - 1, 1)
    agree = np.abs(expected - last) <= 0.005 + 1e-9 * np.abs(last)  # it may be rounded to cents
    return (
        last_block
        if rows > 2 and agree.any() and (agree.all() or agree.sum() >= max(2, len(agree) / 2))
        else None
    )


def _without_last(read: Callable[[], Part]) -> Part:
    part = read()
    return part.slice(0, part.rows - 1)
