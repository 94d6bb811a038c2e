"""Partitions that stay on the workers of a Dask cluster."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

from upstep import progress, threads
from upstep.errors import UpstepError
from upstep.files.columns import Columns
from upstep.files.opening import open_files
from upstep.files.options import ReadOptions
from upstep.files.part import Part
from upstep.people.frames import frame_part
from upstep.people.partitions import Partitions, T, U, V, is_lazy, pass_on, with_columns

try:
    import dask
    import distributed
except ImportError:
    raise UpstepError("Running on a cluster needs the dask extra: install upstep[dask].") from None


class OnCluster(Partitions[T]):
    """Each part is a future. Dask recomputes the parts of a worker that dies."""

    def __init__(self, client: distributed.Client, parts: list[Any]) -> None:
        self.client, self.parts = client, parts

    def map(self, function: Callable[[T], U], task: str = "") -> Iterator[U]:
        # A window keeps results from piling up on the workers while the consumer writes them out.
        window = 8 * max(1, sum(self.client.nthreads().values()))
        running: list[Any] = []
        with progress.task(task, len(self.parts)) as advance:
            for start in range(0, len(self.parts) + window, window):
                earlier, running = running, self._submit(function, self.parts[start : start + window])
                while earlier:
                    yield earlier.pop(0).result()
                    advance(1)

    def derive(self, function: Callable[[T], U]) -> Partitions[U]:
        return OnCluster(self.client, self._submit(function, self.parts))

    def pool(self, pick: Callable[[T], U], combine: Callable[[list[U]], V]) -> Partitions[V]:
        return OnCluster(
            self.client,
            [self.client.submit(partial(_call, combine), self._submit(pick, self.parts), pure=False)],
        )

    def _submit(self, function: Callable[[Any], Any], parts: list[Any]) -> list[Any]:
        return list(self.client.map(partial(_call, function), parts, pure=False, key="upstep"))


def connect(address: str) -> distributed.Client:
    """Connect to a scheduler."""
    try:
        return distributed.Client(address, timeout=10, set_as_default=False)
    except OSError:
        raise UpstepError(f"No Dask scheduler answers at {address}.") from None


def open_on_cluster(
    data: Any,
    wanted: Columns,
    beside: Mapping[str, Any],
    client: distributed.Client | None,
    options: ReadOptions,
) -> Partitions[Part]:
    """Have the workers read a table. They must see the same paths as this process."""
    if client is None:
        try:
            client = distributed.get_client()
        except ValueError:
            raise UpstepError("A Dask frame needs a dask.distributed client: pass client=...") from None
    if is_lazy(data):
        if not all(is_lazy(values) and values.npartitions == data.npartitions for values in beside.values()):
            raise UpstepError(
                "Labels and weights beside a Dask frame must be Dask series, partitioned as it is."
            )
        read = dask.delayed(partial(_read_frame, wanted, list(beside)), pure=False)
        parts = client.compute(
            [read(frame) for frame in (data.assign(**beside) if beside else data).to_delayed()]
        )
    elif isinstance(data, str | PathLike):
        parts = [client.submit(piece.read, pure=False) for piece in open_files(data, wanted, options)]
    else:
        whole = frame_part(data, wanted)
        parts = [client.submit(partial(_numbered, part, 0), pure=False) for part in whole.split()]

    first_rows, noted = [0], set[str]()
    for rows, notes in OnCluster[Part](client, parts).map(_count, "Reading"):
        first_rows.append(first_rows[-1] + rows)
        pass_on(notes, noted)
    return OnCluster(client, client.map(_numbered, parts, first_rows[:-1], pure=False))


def _call(function: Callable[[T], U], part: T) -> U:
    """Run a task on one thread, since Dask shares the cores among tasks."""
    with threads.limit(1):
        return function(part)


def _read_frame(wanted: Columns, names: list[str], frame: Any) -> Part:
    return with_columns(frame_part(frame, wanted), {name: frame[name] for name in names})


def _count(part: Part) -> tuple[int, tuple[str, ...]]:
    return part.rows, part.notes


def _numbered(part: Part, first_row: int) -> Part:
    return replace(part, first_row=first_row)
