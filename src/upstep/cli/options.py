"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from upstep.errors import UpstepError
from upstep.files.options import ReadOptions, Source
from upstep.training.goal import Goal

if TYPE_CHECKING:
    from upstep.policy.policy import Policy

Model = Annotated[Path, Parameter(help="The model file.")]
Data = Annotated[
    str,
    Parameter(
        help="The table: CSV, TSV, Parquet or xlsx, packed or not, or a folder or quoted glob of such files."
    ),
]
SpecPath = Annotated[Path, Parameter(help="The spec: what people can change, and at what cost.")]
Response = Annotated[
    Literal["feasible", "ideal"],
    Parameter(help="Feasible people obey the spec's limits; the paper's ideal ones move anywhere."),
]
ClassWeight = Annotated[
    Literal["balanced", "none"],
    Parameter(help="Train with each class weighed to one half, or with rows as given."),
]
Balanced = Annotated[
    bool, Parameter(help="Weigh each class to one half, in place of the population as given.")
]
Json = Annotated[bool, Parameter(help="Print JSON in place of tables.")]
Reasons = Annotated[
    Literal["cutoff", "all"],
    Parameter(help="Rank reasons against applicants just above the cutoff, or against all."),
]
Scheduler = Annotated[
    str | None, Parameter(help="The address of a Dask scheduler whose workers do the work.")
]
Reading = Annotated[
    ReadOptions | None, Parameter(name="*", group=Group("Reading an ambiguous file", sort_key=2))
]
Goals = Annotated[
    Goal | None,
    Parameter(
        name="*", group=Group("Goals (of the population as given, by default after responses)", sort_key=1)
    ),
]


@dataclass(frozen=True, kw_only=True)
class AdviceFlags:
    """What is asked of advice.

    Parameters
    ----------
    using
        Which features advice may change.
    max_changes
        The most features that one plan may change.
    freeze
        A feature that nobody can change. Repeat it for several.
    freeze_column
        A column that lists, for each person, the features that they cannot change.
    margin
        The score that a plan must reach, so that it survives a small change of weights.
    time_limit
        Seconds for all of one person's plans, after which they are undecided.
    """

    using: Literal["improvable", "manipulable", "all"] = "improvable"
    max_changes: int | None = None
    freeze: tuple[str, ...] = ()
    freeze_column: str | None = None
    margin: float = 0.0
    time_limit: float = 10.0


Advice = Annotated[AdviceFlags | None, Parameter(name="*", group=Group("Advice", sort_key=1))]


@dataclass(frozen=True, kw_only=True)
class HoldoutFlags:
    """Which rows the verdict is on.

    Parameters
    ----------
    holdout
        The share of rows to judge a second fit on, or 0 for no verdict. The saved model learns from all rows.
    date_column
        Hold out the latest rows by this column, and not rows at random.
    after
        Hold out the rows after this day, month or year, such as 2024-06-30, and not a share.
    date_order
        The order of day, month and year, where dates such as 03/04/2024 leave it open.
    """

    holdout: float = 0.2
    date_column: str | None = None
    after: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None


Holdout = Annotated[HoldoutFlags | None, Parameter(name="*", group=Group("The verdict", sort_key=1))]


def advice_options(advice: AdviceFlags | None) -> dict[str, Any]:
    options = dict(vars(advice or AdviceFlags()))
    return {"frozen": options.pop("freeze"), "frozen_column": options.pop("freeze_column")} | options


def source(data: str, reading: ReadOptions | None) -> Source:
    return Source(data, reading or ReadOptions())


def load(model: Path) -> "Policy":
    from upstep.policy.policy import Policy

    return Policy.load(model)


@contextmanager
def cluster(scheduler: str | None) -> Iterator[Any]:
    """Give a client for the scheduler, or None to work here."""
    if scheduler is None:
        yield None
        return
    from upstep.people.cluster import connect

    with connect(scheduler) as client:
        yield client


def check_output(out: Path | None, *inputs: str | Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    from upstep.files.finding import find_files, may_be_table

    if out is None:
        return
    if out.is_dir() or not out.absolute().parent.is_dir():
        raise UpstepError(
            f"cannot write {out}: {'it is a folder' if out.is_dir() else 'its folder does not exist'}."
        )
    folders = (Path(own).resolve() for own in inputs if own is not None and Path(own).is_dir())
    if any(out.resolve().is_relative_to(folder) for folder in folders) and may_be_table(Path(out.name)):
        raise UpstepError(
            f"{out} is in the input folder, where the next run would read it. Put it elsewhere."
        )
    if out.is_file() and any(
        out.samefile(file) for own in inputs if own is not None for file in find_files(own, quietly=True)
    ):
        raise UpstepError(
            f"{out} is one of the inputs, and writing there would destroy it. Choose another name."
        )


def keep_edits(path: Path, text: str, force: bool) -> None:
    """Refuse to replace a file that someone may have written by hand."""
    if not force and path.is_file() and path.read_bytes() != text.encode():
        raise UpstepError(f"{path} exists and may hold your edits. Choose another --out, or pass --force.")
