"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import sys
from collections.abc import Sequence
from typing import Any

from cyclopts import App, Group, Parameter

from upstep.cli import auditing, building, choosing, cutting, importing, learning, serving
from upstep.cli.jobs import with_jobs
from upstep.cli.terminal import running


def _version() -> str:
    from importlib.metadata import version

    return version("upstep")


app = App(
    name="upstep",
    help="Train an approve/deny rule that stays accurate when gamed, and tell those denied what to change.",
    default_parameter=Parameter(negative=()),
    version=_version,
    help_format="plaintext",
)

_COMMANDS: dict[str, list[Any]] = {
    "Start here": [learning.demo, learning.reproduce],
    "Make a rule": [building.init, building.check, building.fit, choosing.frontier, importing.import_],
    "Choose its cutoff": [cutting.cutoffs, cutting.recut],
    "Use it": [serving.decide, serving.flipsets, serving.explain, serving.export],
    "Defend it": [auditing.evaluate, auditing.audit, auditing.compare, auditing.report, auditing.monitor],
}
for _order, (_title, _functions) in enumerate(_COMMANDS.items()):
    _group = Group(_title, sort_key=_order)
    for _place, _function in enumerate(_functions):
        _command = _function if _function is serving.export else with_jobs(_function)
        app.command(_command, name=_function.__name__.rstrip("_"), group=_group, sort_key=_place)


def main(arguments: Sequence[str] | None = None) -> None:
    with running():
        command, given, _ = app.parse_args(arguments)
        if status := command(*given.args, **given.kwargs):
            sys.exit(status)
