"""Say what people can change and at what cost."""

from upstep.spec.costs import CostBlock
from upstep.spec.feature import Feature, Role
from upstep.spec.names import Level, match_key, show, suggest
from upstep.spec.privacy import ColumnSummary
from upstep.spec.resolve import resolve
from upstep.spec.spec import Knockout, Rule, Spec

__all__ = [
    "ColumnSummary",
    "CostBlock",
    "Feature",
    "Knockout",
    "Level",
    "Role",
    "Rule",
    "Spec",
    "match_key",
    "resolve",
    "show",
    "suggest",
]
