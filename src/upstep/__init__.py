"""Approve/deny rules that stay accurate when people game them, and advice that really wins approval."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import upstep.baselines as baselines
    from upstep.audit.audit import audit_policy
    from upstep.audit.bins import bin_table
    from upstep.audit.checks import check
    from upstep.audit.comparison import compare
    from upstep.audit.cutoffs import cutoffs
    from upstep.audit.monitoring import monitor
    from upstep.audit.report import report
    from upstep.audit.verdict import verdict
    from upstep.errors import (
        DataError,
        GoalError,
        ModelError,
        ReferralWarning,
        SpecError,
        UpstepError,
        UpstepWarning,
    )
    from upstep.estimator import StrategicClassifier, strategic_scorer
    from upstep.files.options import ReadOptions, Source
    from upstep.people.draft import draft_spec
    from upstep.people.read import read_table
    from upstep.policy.policy import Policy
    from upstep.policy.rounding import round_points
    from upstep.spec import CostBlock, Feature, Knockout, Rule, Spec
    from upstep.training.frontier import frontier
    from upstep.training.goal import Goal

# Names load on first use, so that the command line starts quickly.
_HOMES = {
    "audit.audit": ["audit_policy"],
    "audit.bins": ["bin_table"],
    "audit.checks": ["check"],
    "audit.comparison": ["compare"],
    "audit.cutoffs": ["cutoffs"],
    "audit.monitoring": ["monitor"],
    "audit.report": ["report"],
    "audit.verdict": ["verdict"],
    "errors": [
        "DataError",
        "GoalError",
        "ModelError",
        "ReferralWarning",
        "SpecError",
        "UpstepError",
        "UpstepWarning",
    ],
    "estimator": ["StrategicClassifier", "strategic_scorer"],
    "policy.policy": ["Policy"],
    "policy.rounding": ["round_points"],
    "spec": ["CostBlock", "Feature", "Knockout", "Rule", "Spec"],
    "people.draft": ["draft_spec"],
    "files.options": ["ReadOptions", "Source"],
    "people.read": ["read_table"],
    "training.frontier": ["frontier"],
    "training.goal": ["Goal"],
}

__all__ = [
    "CostBlock",
    "DataError",
    "Feature",
    "Goal",
    "GoalError",
    "Knockout",
    "ModelError",
    "Policy",
    "ReadOptions",
    "ReferralWarning",
    "Rule",
    "Source",
    "Spec",
    "SpecError",
    "StrategicClassifier",
    "UpstepError",
    "UpstepWarning",
    "audit_policy",
    "baselines",
    "bin_table",
    "check",
    "compare",
    "cutoffs",
    "draft_spec",
    "frontier",
    "monitor",
    "read_table",
    "report",
    "round_points",
    "strategic_scorer",
    "verdict",
]


def __getattr__(name: str) -> Any:
    if name == "baselines":
        return import_module("upstep.baselines")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"upstep.{home}"), name)
    raise AttributeError(f"module 'upstep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
