"""The published rule, and all that serving needs."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from upstep import threads
from upstep.display import Grid, Result
from upstep.errors import DataError, ModelError, UpstepError
from upstep.files.columns import Columns
from upstep.files.part import Part
from upstep.files.write import write_table, write_text
from upstep.models.imports.checked import import_sklearn, import_table, import_weights
from upstep.models.interface import Model
from upstep.models.points import USUAL_SCALE, Scale, points_scale, points_table
from upstep.models.reasons import benchmarks
from upstep.models.reference import ReasonMethod, Reference
from upstep.models.scales import Calibration, Points
from upstep.models.scorecard import SLOPE, Scorecard, as_scorecard
from upstep.models.weights import make_scorecard, named_weights
from upstep.people.encode import Encoder, People
from upstep.people.frames import frame_part
from upstep.people.labels import ClassWeight
from upstep.people.partitions import Partitions, open_labelled, open_table
from upstep.people.population import load_applicants
from upstep.people.referrals import accounted
from upstep.people.rewriting import with_values
from upstep.people.survey import discover
from upstep.policy.advice import STATUSES, AdviceOptions, frozen_masks
from upstep.policy.answers import part_advice, part_advice_frame, part_approvals, part_scores, strictly
from upstep.policy.decisions import (
    DECISIONS,
    Explanation,
    decision_frame,
    explain_person,
    find_person,
)
from upstep.policy.evaluation import Evaluation, judge, play, setting_of
from upstep.policy.file import ModelFile, read_model
from upstep.policy.flipsets import Flipsets
from upstep.policy.game import Game
from upstep.policy.provenance import Provenance, hash_table, record
from upstep.policy.recutting import asked_cutoff, new_reference, score_that_approves
from upstep.response.actions import Using
from upstep.response.interface import ResponseName, check_response, check_using
from upstep.spec import Spec, resolve

Dialect = Literal["sqlite", "duckdb", "postgres", "postgresql"]
Path = str | PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Result):
    """An approve/deny rule, with the spec that says how people can answer it.

    Wherever a method takes a table `X`, that is a pandas, polars or Arrow frame, a dict or a list of dicts,
    an array in spec order, a path (a file, a folder or a glob), a `Source` or a Dask frame. With a
    `dask.distributed` `client`, the work is done on its workers. `n_jobs` is how many threads to work on
    here: all cores by default, or counted back from -1 as in scikit-learn. Results do not depend on it.
    """

    model: Model
    response: ResponseName = "feasible"
    recourse_weight: float = 0.25  # the λ at which `evaluate` gives the objective
    calibration: Calibration | None = None
    reference: Reference | None = None
    points: Points | None = None  # the scale of the points table that it was imported from or rounded to
    cutoff_moved: float = 0.0  # by `with_cutoff`, in units of the score, since it was trained or imported
    provenance: Provenance | None = None  # the release, the settings and the rows that made it

    def __post_init__(self) -> None:
        check_response(self.response)

    @classmethod
    def from_linear(
        cls, coef: Any, intercept: Any, spec: Spec, reference: Any = None, response: ResponseName = "feasible"
    ) -> Self:
        """Wrap a rule that approves when `coef · x + intercept >= 0`.

        `coef` is in spec order or keyed by feature; a feature with several weights takes a mapping like
        those in `Policy.weights`. `reference` is a table of applicants, from which the spec's gaps are
        filled and reasons are judged.
        """
        card, summary = import_weights(coef, intercept, spec, reference)
        return cls(card, response, reference=summary, provenance=record("import of weights"))

    @classmethod
    def from_sklearn(
        cls,
        model: Any,
        spec: Spec,
        reference: Any = None,
        *,
        cutoff: float | None = None,
        response: ResponseName = "feasible",
    ) -> Self:
        """Wrap a fitted linear classifier, alone or at the end of a pipeline.

        The spec's `favorable` picks the class (by default `classes_[1]`). `cutoff` is the least probability
        of that class that is approved, or the least margin if the model has no probabilities; by default
        decisions are those of `predict`. The import is checked against the model on the reference rows.
        """
        card, summary = import_sklearn(model, spec, reference, cutoff)
        return cls(card, response, reference=summary, provenance=record("import from scikit-learn"))

    @classmethod
    def from_table(
        cls,
        table: Any,
        spec: Spec,
        reference: Any = None,
        *,
        cutoff: float | None = None,
        lower_is_better: bool = False,
        scores: str | None = None,
        response: ResponseName = "feasible",
    ) -> Self:
        """Wrap a table of coefficients or points, which approves totals from `cutoff` up (or down).

        It may be optbinning's fitted Scorecard or its table, scorecardpy's card, or statsmodels' `params` or
        `summary2()`. `scores` names a column of the reference that holds the original's totals, as a check.
        """
        card, summary, points = import_table(table, spec, reference, cutoff, lower_is_better, scores)
        return cls(card, response, reference=summary, points=points, provenance=record("import of a table"))

    @classmethod
    def load(cls, path: Path) -> Self:
        file, card = read_model(path)
        kept = ("calibration", "reference", "points", "cutoff_moved", "provenance")
        return cls(card, file.response, file.recourse_weight, **{name: getattr(file, name) for name in kept})

    def save(self, path: Path) -> None:
        card = as_scorecard(self.model, "a model file")
        file = ModelFile(
            format="upstep-model",
            version=2,
            provenance=self.provenance,
            response=self.response,
            recourse_weight=self.recourse_weight,
            intercept=card.intercept,
            weights=named_weights(card),
            calibration=self.calibration,
            points=self.points,
            cutoff_moved=self.cutoff_moved,
            spec=self.spec,
            reference=self.reference,
        )
        write_text(path, file.text())

    @property
    def spec(self) -> Spec:
        """The spec, with every value that came from the data filled in."""
        return self.model.spec

    @property
    def card(self) -> Scorecard:
        return as_scorecard(self.model, "reading weights")

    @property
    def weights(self) -> dict[str, dict[str, float]]:
        """Each feature's weights by label: "per unit", a bin, a category, "code -9" or "(missing)"."""
        return named_weights(self.card)

    @property
    def coef(self) -> np.ndarray:
        """All weights in spec order and raw units, pointing toward approval."""
        return self.card.weights

    @property
    def intercept(self) -> float:
        return self.card.intercept

    @cached_property
    def game(self) -> Game:
        return Game(self.model, self.response)

    def with_response(self, response: ResponseName) -> Self:
        """Return the same rule, to be judged with the other kind of people."""
        return replace(self, response=response)

    def with_spec(self, **changes: Any) -> Self:
        """Return the same rule with other top-level keys in its spec, such as `budget` or `rules`."""
        spec = resolve(self.spec.replace(**changes), None)
        card = as_scorecard(self.model, "changing the spec")
        return replace(self, model=make_scorecard(spec, named_weights(card), card.intercept))

    def with_cutoff(
        self,
        X: Any = None,
        *,
        score: float | None = None,
        points: float | None = None,
        approval_rate_as_is: float | None = None,
        scale: tuple[float, float, float] = USUAL_SCALE,
        sample_weight: Any = None,
        client: Any = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Return the same rule, cut at one of its scores, a total of points, or a share of the table `X`.

        Everyone keeps their points and their probability, and scores shift so that the new cutoff is 0.
        `X` becomes the reference for reasons and monitoring, which depend on who stands near the cutoff.
        `scale` holds the arguments of `points_table`.
        """
        asked = asked_cutoff(score, points, approval_rate_as_is)
        cutoff = float(asked if points is None else self.points_scale(*scale).score_of(points))
        if X is None and approval_rate_as_is is None and self.reference is None:
            return self._cut_at(cutoff)
        if X is None:
            raise DataError(
                "moving this cutoff needs a table of applicants, such as the one that the rule was made on: "
                "approval rates, reasons and monitoring depend on who stands near the cutoff."
            )
        with threads.limit(n_jobs):
            population = load_applicants(self.spec, X, sample_weight, client)
            if approval_rate_as_is is not None:
                cutoff = score_that_approves(self.model, approval_rate_as_is, population)
            moved = self._cut_at(cutoff)
            return replace(moved, reference=new_reference(moved.model, population))

    def score(self, X: Any, *, client: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Return each row's score, or NaN if it is referred. Approval takes 0 or more."""
        with threads.limit(n_jobs):
            return np.concatenate(
                strictly(self._open(X, client).map(partial(part_scores, self.game), "Scoring"))
            )

    def decide(self, X: Any, *, client: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Return whether each row is approved as it stands.

        A referred row is not, and brings a warning. A cell that cannot be read is an error here, since
        False would pass for a denial; `decisions` refers its row.
        """
        with threads.limit(n_jobs):
            return np.concatenate(
                strictly(self._open(X, client).map(partial(part_approvals, self.game), "Deciding"))
            )

    def favorable_probability(self, X: Any, *, client: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Return the calibrated chance of a favorable label, for people who have not moved."""
        if self.calibration is None:
            raise ModelError("this policy was not trained by upstep, so it has no calibrated probabilities.")
        log_odds = (
            self.calibration.slope * self.score(X, client=client, n_jobs=n_jobs) + self.calibration.intercept
        )
        return 0.5 + 0.5 * np.tanh(log_odds / 2)

    def decisions(
        self,
        X: Any,
        *,
        reasons: ReasonMethod | None = "cutoff",
        client: Any = None,
        n_jobs: int | None = None,
    ) -> pl.DataFrame:
        """Return each row's ID, decision, score, problem if referred, and up to four reasons if denied."""
        with threads.limit(n_jobs):
            return pl.concat(self._decision_frames(X, reasons, client))

    def write_decisions(
        self,
        X: Any,
        path: Path,
        *,
        reasons: ReasonMethod | None = "cutoff",
        client: Any = None,
        n_jobs: int | None = None,
    ) -> dict[str, int]:
        """Stream `decisions` to a file, in bounded memory. Return how many got each decision."""
        counts = {"approved": 0, "denied": 0, "referred": 0}

        def counted(frame: pl.DataFrame) -> pl.DataFrame:
            for name, decision in zip(counts, DECISIONS, strict=True):
                counts[name] += int((frame["decision"] == decision).sum())
            return frame

        with threads.limit(n_jobs):
            write_table(path, map(counted, self._decision_frames(X, reasons, client)))
        return counts

    def respond(
        self, X: Any, using: Using = "all", budget: float | None = None, *, n_jobs: int | None = None
    ) -> Any:
        """Return a table in memory as it stands after everyone's exact best response."""
        check_using(using)
        budget = _checked(budget)
        if isinstance(X, str | PathLike):
            raise DataError("respond takes a frame or an array. For a file, use flipsets.")
        parts = frame_part(X, Columns.of(self.spec)).split()
        everyone = strictly((own, own.referrals) for own in map(self.game.encoder, parts))
        old = np.concatenate([people.values for people in everyone])
        with threads.limit(n_jobs):
            new = np.concatenate([self.game.respond(people, using, budget) for people in everyone])
        return with_values(X, self.spec, old, new)

    def flipsets(
        self,
        X: Any,
        using: Using = "improvable",
        *,
        max_changes: int | None = None,
        alternatives: int = 1,
        frozen: Mapping[str, Any] | Collection[str] | None = None,
        frozen_column: str | None = None,
        margin: float = 0.0,
        time_limit: float = 10.0,
        client: Any = None,
        n_jobs: int | None = None,
    ) -> Flipsets:
        """Return each denied person's cheapest change that wins approval, at any cost.

        Parameters
        ----------
        using
            Which features advice may change.
        max_changes
            The most features that one plan may change, not counting followers.
        alternatives
            How many plans to give, in order of cost. None contains all the features of an earlier one.
        frozen
            Features that nobody can change, or a mapping from a feature to one flag a row.
        frozen_column
            A column that lists, for each person, the features that they cannot change.
        margin
            The score that a plan must reach, so that it survives a small change of weights.
        time_limit
            Seconds for all of one person's plans, after which they are `undecided`.
        """
        masks = frozen_masks(frozen, self.spec)
        asked = AdviceOptions(using, max_changes, alternatives, margin, time_limit, masks, frozen_column)
        with threads.limit(n_jobs):
            result = Flipsets(self.game, list(self._advise(X, asked, part_advice, client)))
        for name, mask in masks.items():
            if not isinstance(mask, bool) and len(mask) != len(result):
                raise DataError(f"frozen[{name!r}] has {len(mask):,} values for {len(result):,} rows.")
        return result

    def write_flipsets(
        self, X: Any, path: Path, *, client: Any = None, n_jobs: int | None = None, **options: Any
    ) -> dict[str, int]:
        """Stream `flipsets(X, **options)` to a file, in bounded memory. Return how many have each status."""
        asked = AdviceOptions.of(self.spec, **options)
        counts = np.zeros(len(STATUSES), int)

        def counted(result: tuple[pl.DataFrame, np.ndarray]) -> pl.DataFrame:
            counts[:] += result[1]
            return result[0]

        with threads.limit(n_jobs):
            write_table(path, map(counted, self._advise(X, asked, part_advice_frame, client)))
        return dict(zip(STATUSES, counts.tolist(), strict=True))

    def explain(
        self,
        X: Any,
        row: int | None = None,
        *,
        id: object = None,
        reasons: ReasonMethod = "cutoff",
        n_jobs: int | None = None,
        **options: Any,
    ) -> Explanation:
        """Explain one person, picked by row (from 0) or by ID. `options` are those of `flipsets`."""
        asked = AdviceOptions.of(self.spec, **{"alternatives": 3} | options)
        if id is not None and self.spec.id is None:
            raise UpstepError("the spec names no id column, so pick the person by row.")
        with threads.limit(n_jobs):
            table = self._open(X, None, asked.frozen_column, self.spec.id if id is not None else None)
            part = find_person(table, self.spec, row, id)
            return explain_person(self.game, self._benchmarks(reasons), reasons, asked, part)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        class_weight: ClassWeight = None,
        budget: float | None = None,
        recourse_weight: float | None = None,
        client: Any = None,
        n_jobs: int | None = None,
    ) -> Evaluation:
        """Judge the rule with exact responses, by default on the population as given.

        Without `y`, the labels are the spec's label column. `class_weight="balanced"` weighs each class to
        one half.
        """
        budget = _checked(budget)
        weight = self.recourse_weight if recourse_weight is None else recourse_weight
        with threads.limit(n_jobs):
            spec, people = self.labelled(X, y, sample_weight, client)
            tallies = people.map(partial(play, self.game, budget), "Evaluating")
            return judge(tallies, spec, class_weight, **setting_of(self.game, weight, budget))

    def trained_on(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        client: Any = None,
        n_jobs: int | None = None,
    ) -> bool:
        """Check a table's values, labels and weights against the hash of the training rows, in any order."""
        if self.provenance is None or self.provenance.training_rows is None:
            raise ModelError("this model was imported or is of format 1, so it has no hash of training rows.")
        with threads.limit(n_jobs):
            return hash_table(*self.labelled(X, y, sample_weight, client)) == self.provenance.training_rows

    def labelled(
        self, X: Any, y: Any = None, sample_weight: Any = None, client: Any = None
    ) -> tuple[Spec, Partitions[People]]:
        """Encode a table with its labels. Return the spec too, which by then names the favorable label."""
        table = open_labelled(X, y, sample_weight, self.spec, client, needs_weights=False)
        spec = self.spec if self.spec.favorable is not None else discover(table, self.spec, features=False)
        return spec, table.derive(partial(Encoder(spec).admit, labelled=True))

    def points_table(
        self, base_points: float = 600, base_odds: float = 50, double_odds: float = 20
    ) -> pl.DataFrame:
        """Return the points as imported, or else with `base_points` at favorable odds of `base_odds` to 1."""
        scale = self.points_scale(base_points, base_odds, double_odds)
        return points_table(as_scorecard(self.model, "a points table"), scale, self.points)

    def points_scale(self, base_points: float = 600, base_odds: float = 50, double_odds: float = 20) -> Scale:
        """Return how scores turn into the totals of `points_table`."""
        odds = self.calibration
        if odds is None or odds.slope <= 0:  # then the score that the rule came with stands for log-odds
            odds = Calibration(slope=1, intercept=self.cutoff_moved)
        return points_scale(odds, self.points, (base_points, base_odds, double_odds))

    def to_sql(
        self,
        table: str = "applicants",
        *,
        dialect: Dialect = "sqlite",
        reasons: ReasonMethod | None = "cutoff",
    ) -> str:
        """Return a query that adds the columns of `decisions` to a table's, the score as `upstep_score`."""
        from upstep.models.sql import to_sql

        return to_sql(as_scorecard(self.model, "SQL"), self._benchmarks(reasons), table, dialect)

    def to_polars(self) -> pl.DataFrame:
        """Return a line a weight. A slope's line also has the ends of its cap, if it has one."""
        features = self.spec.features
        rows = [
            (
                name,
                features[name].role,
                label,
                weight,
                *((label == SLOPE and features[name].cap) or (None, None)),
            )
            for name, own in self.weights.items()
            for label, weight in own.items()
        ]
        texts, numbers = ["feature", "role", "value"], ["weight", "cap_low", "cap_high"]
        return pl.DataFrame(
            rows, dict.fromkeys(texts, pl.String) | dict.fromkeys(numbers, pl.Float64), orient="row"
        )

    def grids(self) -> list[Grid]:
        return [self.model.grid()]

    def _cut_at(self, score: float) -> Self:
        odds, points = self.calibration, self.points
        return replace(
            self,
            model=self.model.with_cutoff(score),
            calibration=odds and Calibration(slope=odds.slope, intercept=odds.intercept + odds.slope * score),
            points=points and points.model_copy(update={"cutoff": points.cutoff + points.sign * score}),
            cutoff_moved=self.cutoff_moved + score,
        )

    def _open(self, X: Any, client: Any, *required: str | None, growth: int = 1) -> Partitions[Part]:
        return open_table(X, Columns.of(self.spec, required, [self.spec.id]), client=client, growth=growth)

    def _advise(
        self, X: Any, asked: AdviceOptions, make: Callable[[Game, AdviceOptions, Part], Any], client: Any
    ) -> Iterator[Any]:
        table = self._open(X, client, asked.frozen_column, growth=asked.growth(self.game))
        return accounted(table.map(partial(make, self.game, asked), "Advising"))

    def _decision_frames(self, X: Any, reasons: ReasonMethod | None, client: Any) -> Iterator[pl.DataFrame]:
        decide = partial(decision_frame, self.game, self._benchmarks(reasons))
        return accounted(self._open(X, client).map(decide, "Deciding"))

    def _benchmarks(self, method: ReasonMethod | None) -> np.ndarray | None:
        if method not in ("cutoff", "all", None):
            raise UpstepError(f'reasons must be "cutoff", "all" or None, not {method!r}.')
        return benchmarks(self.reference, method) if self.reference and method else None


def _checked(budget: float | None) -> float | None:
    if budget is not None and not 0 <= budget <= math.inf:
        raise UpstepError(f"budget must be zero or more, not {budget}.")
    return None if budget is None else float(budget)
