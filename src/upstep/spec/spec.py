"""The spec: the label, the features, and the costs and rules that join them."""

import re
import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, ValidationError, field_validator, model_validator

from upstep.errors import SpecError
from upstep.spec.conditions import Condition, named_in, parse_condition, tests
from upstep.spec.costs import CostBlock, positive_definite, unit_diagonal
from upstep.spec.document import Document, explain, read_document
from upstep.spec.feature import Feature, Role
from upstep.spec.limits import MAX_FEATURES, MAX_RULES, MAX_SPREAD, MAX_WEIGHTS
from upstep.spec.names import Level, match_key, suggest
from upstep.spec.responders import MIXED, PAPER, Responders
from upstep.spec.rules import ParsedRule, knockout_rules, parse_rule


class Rule(Document):
    """A linear relation that every move keeps, always or only `when` another holds."""

    when: str | None = None
    require: str

    def __str__(self) -> str:
        return f"when {self.when}, {self.require}" if self.when else self.require


class Knockout(Document):
    """A `[[refer]]` rule: whoever meets the condition is referred, whatever their score."""

    when: str
    reason: Annotated[str, Field(min_length=1)]


class Spec(Document):
    """What people can change and at what cost. Columns that it does not list are never scored."""

    label: str | None = None
    favorable: Level | tuple[Level, ...] | None = None
    budget: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 2.0
    responsive_share: Annotated[float, Field(ge=0, le=1)] | None = None
    budget_spread: Annotated[float, Field(ge=1, le=MAX_SPREAD)] | None = None
    id: str | None = None
    weight: str | None = None
    groups: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    features: dict[str, Feature]
    cost_blocks: tuple[CostBlock, ...] = ()
    rules: tuple[Rule, ...] = ()
    refer: tuple[Knockout, ...] = ()

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        """Read a spec file."""
        try:
            return cls.model_validate(tomllib.loads(read_document(Path(path), SpecError)))
        except tomllib.TOMLDecodeError as error:
            raise SpecError(f"{path} is not valid TOML: {error}") from None
        except ValidationError as error:
            raise SpecError(f"{path}: {explain(error)}") from None

    def to_toml(self) -> str:
        """Return the text of a file that `from_toml` reads back as this spec."""
        import tomli_w

        return tomli_w.dumps({"budget": self.budget} | self.model_dump(exclude_defaults=True))

    def replace(self, **changes: Any) -> Self:
        """Return a checked copy with some top-level keys changed."""
        try:
            return self.model_validate(dict(self) | changes)
        except ValidationError as error:
            raise SpecError(explain(error)) from None

    def replace_features(self, changes: dict[str, dict[str, Any]]) -> Self:
        """Return a checked copy with some keys of some features changed."""
        changed = {name: vars(self.features[name]) | keys for name, keys in changes.items()}
        return self.replace(features=self.features | changed)

    def with_cost_matrices(
        self, improvable: ArrayLike | None = None, manipulable: ArrayLike | None = None
    ) -> Self:
        """Return a copy whose costs are the paper's S_I and S_M, in raw units and in spec order."""
        spec = self
        given: dict[Role, ArrayLike | None] = {"improvable": improvable, "manipulable": manipulable}
        for role, values in given.items():
            names = self.names(role)
            if values is None or not (names or np.size(values)):
                continue
            try:
                matrix = positive_definite(values, len(names), f"the {role} cost matrix")
            except ValueError as error:
                raise SpecError(str(error)) from None
            correlation = unit_diagonal(matrix)
            units = np.sqrt(np.diag(matrix) / np.diag(np.linalg.inv(correlation)))
            blocks = [block for block in spec.cost_blocks if block.features[0] not in names]
            if np.count_nonzero(matrix) > len(names):
                blocks.append(CostBlock(features=tuple(names), correlation=correlation.tolist()))
            pairs = zip(names, units.tolist(), strict=True)
            spec = spec.replace(cost_blocks=blocks).replace_features(
                {name: {"unit_change": unit, "most_change": None} for name, unit in pairs}
            )
        return spec

    def names(self, *roles: Role) -> list[str]:
        """List the features with any of these roles (all features, if none is given), in spec order."""
        return [name for name, feature in self.features.items() if not roles or feature.role in roles]

    def responders(self, response: str) -> Responders:
        """Say who responds. By default feasible people differ, and ideal ones are the paper's."""
        usual = PAPER if response == "ideal" else MIXED
        share = usual.share if self.responsive_share is None else self.responsive_share
        return Responders(share, self.budget_spread or usual.spread)

    def parsed_rules(self) -> list[ParsedRule]:
        return [parse_rule(rule.when, rule.require, self.features) for rule in self.rules]

    def move_rules(self) -> list[ParsedRule]:
        """Return what a move must keep: the rules, and then the cases of the knock-outs."""
        cases = (rule for knockout in self.refer for rule in knockout_rules(knockout.when, self.features))
        return [*self.parsed_rules(), *cases]

    def knockouts(self) -> list[Condition]:
        """Return the condition of each `[[refer]]` rule."""
        return [parse_condition(knockout.when, self.features) for knockout in self.refer]

    def mentions(self, name: str) -> set[str]:
        """Return the `match_key` of each value that is written in a feature's keys, or in any rule."""
        feature = self.features[name]
        costs = feature.switch_cost if isinstance(feature.switch_cost, dict) else {}
        values = [
            *feature.special,
            feature.disclose_value,
            *costs,
            *(to for own in costs.values() for to in own),
        ]
        for text in [*map(str, self.rules), *(knockout.when for knockout in self.refer)]:
            values += map(
                "".join, re.findall(r""""([^"]*)"|'([^']*)'|(-?\b[\d.]+)""", text) if name in text else ()
            )
        return {match_key(value) for value in values if value is not None}

    @field_validator("features", "rules", "refer", mode="before")
    @classmethod
    def _check_size(cls, value: Any, info: Any) -> Any:
        limit = MAX_FEATURES if info.field_name == "features" else MAX_RULES
        if isinstance(value, dict | list | tuple) and len(value) > limit:
            raise ValueError(f"{len(value):,} {info.field_name} is over the limit of {limit:,}")
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.features:
            raise ValueError("the spec lists no features")
        weights = sum(max(len(f.levels), len(f.edges) + 1) for f in self.features.values())
        if weights > MAX_WEIGHTS:
            raise ValueError(
                f"{weights:,} features, categories and bins is over the limit of {MAX_WEIGHTS:,}"
            )
        self._check_columns()
        self._check_blocks()
        for rule, parsed in zip(self.rules, self.parsed_rules(), strict=True):
            self._check_rule(rule, parsed)
        for knockout, condition in zip(self.refer, self.knockouts(), strict=True):
            names = named_in(condition)
            # Alone in its test, a value that can only be disclosed is either blank or under the knock-out.
            alone = len(names) == 1 and not self.features[min(names)].withhold_cost
            if not alone:
                self._check_names(knockout.when, names)
            if any(test.old for test in tests(condition)):
                raise ValueError(f"[[refer]] sees one application, so {knockout.when!r} cannot name a change")
            knockout_rules(knockout.when, self.features)  # which refuses one with too many cases
        return self

    def _check_columns(self) -> None:
        uses = [("the label", self.label), ("the id", self.id), ("the weight", self.weight)]
        scored = {match_key(name) for name in self.features}
        for use, name in uses + [("a group", name) for name in self.groups]:
            if name is not None and match_key(name) in scored:
                raise ValueError(f"{name!r} is {use}, so it cannot be a feature too")

    def _check_blocks(self) -> None:
        seen: set[str] = set()
        for block in self.cost_blocks:
            for name in block.features:
                if name not in self.features:
                    raise ValueError(f"cost block: {name!r} is not a feature.{suggest(name, self.features)}")
                feature = self.features[name]
                if name in seen:
                    raise ValueError(f"{name!r} stands twice in the cost blocks")
                if not feature.actionable or feature.categorical or feature.changes_state:
                    raise ValueError(
                        f"cost block: {name!r} must be an actionable number, "
                        "without disclose_cost or withhold_cost"
                    )
                seen.add(name)
            if len({self.features[name].role for name in block.features}) > 1:
                raise ValueError(f"the cost block {list(block.features)} mixes roles; use one block a role")

    def _check_names(self, rule: str, names: set[str]) -> None:
        if not names:
            raise ValueError(f"the rule {rule!r} names no feature")
        for name in sorted(names):
            if self.features[name].changes_state:
                raise ValueError(f"{name!r} can be disclosed or withheld, so it cannot be in a rule")

    def _check_rule(self, rule: Rule, parsed: ParsedRule) -> None:
        self._check_names(str(rule), parsed.features)
        for inequality in (inequality for case in parsed.require for inequality in case):
            followers = [name for name in inequality.new if self.features[name].follows]
            if len(followers) > 1 or (followers and len(parsed.require) > 1):
                raise ValueError(
                    f"the rule {str(rule)!r} does not say how far {' and '.join(followers)} must follow; "
                    "use one follower a comparison, and no `or` or `!=`"
                )
