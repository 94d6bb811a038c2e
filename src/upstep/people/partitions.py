"""One interface to a table in memory, in files or on a cluster: apply a function to each part."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Generic, TypeVar

from upstep.errors import DataError, UpstepWarning
from upstep.files.columns import Columns
from upstep.files.opening import open_files
from upstep.files.options import ReadOptions, Source
from upstep.files.part import Part
from upstep.forks import check_threads
from upstep.people.encode import LABEL, WEIGHT
from upstep.people.frames import frame_part, to_column
from upstep.spec import Spec
from upstep.threads import in_order

T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V")

KEPT_BYTES = 2**25  # files up to this size are read once and kept in memory


class Partitions(ABC, Generic[T]):
    """Parts of a table, or of something derived from it. Functions must be picklable."""

    @abstractmethod
    def map(self, function: Callable[[T], U], task: str = "") -> Iterator[U]:
        """Yield the function's result for each part, in order, and report progress on the named task."""

    @abstractmethod
    def derive(self, function: Callable[[T], U]) -> "Partitions[U]":
        """Return the results as new partitions, which stay where these are."""

    def each(self, task: str = "") -> Iterator[T]:
        """Yield the parts themselves, in order."""
        return self.map(lambda part: part, task)

    def pool(self, pick: Callable[[T], U], combine: Callable[[list[U]], V]) -> "Partitions[V]":
        """Return one part, combined from a small pick of each."""
        return Kept([combine(list(self.map(pick)))])

    def apply(self, function: Callable[[T], U]) -> U:
        """Return the function's result for the only part."""
        (result,) = self.map(function)
        return result


class Kept(Partitions[T]):
    """Parts in memory."""

    def __init__(self, parts: list[T]) -> None:
        self.parts = parts

    def map(self, function: Callable[[T], U], task: str = "") -> Iterator[U]:
        if len(self.parts) == 1:
            return iter([function(self.parts[0])])
        jobs = ((partial(function, part), 1.0) for part in self.parts)
        return in_order(jobs, task, len(self.parts))

    def derive(self, function: Callable[[T], U]) -> Partitions[U]:
        return Kept(list(self.map(function)))


class Streamed(Partitions[T]):
    """Parts that are read again on every pass, so that only a few are in memory at once."""

    def __init__(
        self,
        parts: Callable[[], Iterator[tuple[Part, float]]],
        size: float,
        steps: tuple[Callable[[Any], Any], ...] = (),
    ) -> None:
        self.parts, self.size, self.steps = parts, size, steps

    def map(self, function: Callable[[T], U], task: str = "") -> Iterator[U]:
        def run(part: Any) -> U:
            for step in self.steps:
                part = step(part)
            return function(part)

        return in_order(
            ((partial(run, part), size) for part, size in self.parts()), task or "Reading", self.size
        )

    def derive(self, function: Callable[[T], U]) -> Partitions[U]:
        return Streamed(self.parts, self.size, (*self.steps, function))


def open_table(
    data: Any,
    wanted: Columns,
    beside: Mapping[str, Any] | None = None,
    client: Any = None,
    growth: int = 1,
) -> Partitions[Part]:
    """Open a frame, records, an array, a path, a folder, a glob, a `Source` or a Dask frame.

    `beside` holds further columns, such as labels, for a table in memory. Work that needs `growth` times
    the usual memory gets parts that are so much smaller.
    """
    data, options = (data.path, data.options) if isinstance(data, Source) else (data, ReadOptions())
    beside = {name: values for name, values in (beside or {}).items() if values is not None}
    is_path = isinstance(data, str | PathLike)
    if beside and (is_path or (client is not None and not is_lazy(data))):
        raise DataError("with a path or a client, name the label and weight columns in the spec.")
    if client is not None or is_lazy(data):
        from upstep.people.cluster import open_on_cluster  # needs the dask extra

        return open_on_cluster(data, wanted, beside, client, options)
    if not is_path:
        return Kept(with_columns(frame_part(data, wanted), beside).split(growth))

    check_threads()
    pieces, noted = open_files(data, wanted, options), set[str]()

    def parts() -> Iterator[tuple[Part, float]]:
        first_row = 0
        for piece, whole in zip(
            pieces, in_order(((piece.read, 0.0) for piece in pieces), ahead=2), strict=True
        ):
            pass_on(whole.notes, noted)
            for part in whole.split(growth):
                yield replace(part, first_row=first_row), piece.size * part.rows / max(whole.rows, 1)
                first_row += part.rows

    size = sum(piece.size for piece in pieces)
    return Streamed(parts, size) if size > KEPT_BYTES else Kept([part for part, _ in parts()])


def pass_on(notes: Iterable[str], noted: set[str]) -> None:
    """Give the user each note once, however often and wherever its part is read."""
    for note in notes:
        if note not in noted:
            noted.add(note)
            warnings.warn(note, UpstepWarning, stacklevel=1)


def is_lazy(data: Any) -> bool:
    """Whether this is a Dask collection."""
    return hasattr(type(data), "__dask_graph__")


def with_columns(part: Part, beside: Mapping[str, Any]) -> Part:
    """Add columns that were given beside the table."""
    if not beside:
        return part
    columns = {name: to_column(values) for name, values in beside.items()}
    for name, column in columns.items():
        if len(column) != part.rows:
            raise DataError(f"the table has {part.rows:,} rows, but {len(column):,} {name.strip(chr(0))}s.")
    return replace(part, columns=part.columns | columns)


def open_labelled(
    data: Any,
    labels: Any,
    weights: Any,
    spec: Spec,
    client: Any = None,
    needs_weights: bool = True,
    also: str | None = None,
) -> Partitions[Part]:
    """Open a table whose labels and weights are given beside it, or else are the spec's columns."""
    if labels is None and spec.label is None:
        raise DataError("there are no labels: pass y, or name the label column in the spec.")
    required = [
        spec.label if labels is None else None,
        spec.weight if weights is None and needs_weights else None,
        also,
    ]
    wanted = Columns.of(spec, required, [spec.weight, spec.id, *spec.groups])
    return open_table(data, wanted, {LABEL: labels, WEIGHT: weights}, client)
