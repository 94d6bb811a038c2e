"""The scikit-learn front door."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from upstep import threads
from upstep.errors import UpstepError
from upstep.people.frames import aligned, as_records, column_names, has_names
from upstep.people.labels import ClassWeight, is_favorable, label_key
from upstep.people.partitions import is_lazy, open_labelled
from upstep.people.population import load_population
from upstep.policy.evaluation import Evaluation
from upstep.policy.policy import Policy
from upstep.response.interface import ResponseName
from upstep.spec import Feature, Spec
from upstep.training.fit import fit
from upstep.training.goal import Goal
from upstep.training.settings import Settings

REFERRED_SCORE = -50.0  # scikit-learn's metrics need a number: log-odds as sure of denial as a double can be


class StrategicClassifier(ClassifierMixin, BaseEstimator):
    """A linear rule that stays accurate when people game it, and rewards real improvement.

    It maximises `P[right after gaming] + recourse_weight · P[approved after improving]`, the paper's Eq. 2.
    Give it raw values: it scales them itself, and an earlier scaler would change what moves cost.

    Parameters
    ----------
    spec
        What people can change, and at what cost. With None, nobody can move.
    recourse_weight
        The paper's λ, from 0 to below 1.
    response
        "feasible" people obey the spec's limits. "ideal" people, the paper's, move anywhere.
    class_weight
        "balanced" weighs each class to one half, None takes rows as given, and a dict weighs by label.
    direction_penalty
        The paper's η, for ideal people. Infinity forbids weights that would move anyone a forbidden way.
    max_locked_out
        The largest share of denied training rows that may have no improving path.
    goal
        Further targets and limits.
    responsive_share
        The share of people who respond at all, in place of the spec's `responsive_share`.
    budget_range
        A lowest and a highest budget. The worst objective over them is maximised.
    n_jobs
        How many threads to fit and predict on. None or -1 is all cores, and -2 all but one.

    Attributes
    ----------
    policy_
        The published rule. Its scores point toward approval.
    coef_, intercept_
        Its weights in raw units and spec order, pointing toward `classes_[1]`.
    classes_
        The two labels, or False and True (favorable) if the labels are more than two or stay in a file.
    objective_, threshold_gap_
        The objective on the training rows, and the most that a threshold between those tried could add.
    """

    def __init__(
        self,
        spec: Spec | None = None,
        recourse_weight: float = 0.25,
        response: ResponseName = "feasible",
        class_weight: ClassWeight = "balanced",
        *,
        direction_penalty: float = math.inf,
        max_locked_out: float | None = None,
        goal: Goal | None = None,
        responsive_share: float | None = None,
        budget_range: tuple[float, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.spec = spec
        self.recourse_weight = recourse_weight
        self.response = response
        self.class_weight = class_weight
        self.direction_penalty = direction_penalty
        self.max_locked_out = max_locked_out
        self.goal = goal
        self.responsive_share = responsive_share
        self.budget_range = budget_range
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, client: Any = None) -> Self:
        """Train on any table that `Policy` takes. Without `y`, the labels are the spec's label column."""
        settings = self._settings()
        if self.spec is None:
            X, y = validate_data(self, X, y, dtype=np.float64)
            check_classification_targets(y)
            names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(X.shape[1])])
            spec = self._spec_of_columns(names)
        elif isinstance(self.spec, Spec):
            spec = self.spec
            self._note_columns(X, spec)
        else:
            raise UpstepError(f"spec must be a Spec or None, not {self.spec!r}. Use Spec.from_toml(path).")
        labels = self._distinct_labels(X, y, spec)
        if spec.favorable is None and labels is not None and len(labels):
            spec = spec.replace(
                favorable=labels.tolist()[-1] if labels.dtype.kind != "M" else str(labels[-1])
            )
        with threads.limit(self.n_jobs):
            table = open_labelled(X, y, sample_weight, spec, client)
            result = fit(load_population(table, spec, labelled=True), settings)
        self._adopt(result.policy, labels)
        self.objective_, self.threshold_gap_ = result.objective, result.threshold_gap
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return scores that are above zero exactly where `predict` gives `classes_[1]`."""
        scores = np.nan_to_num(self._scores(X), nan=REFERRED_SCORE)
        return np.where(scores == 0, np.finfo(float).tiny, scores) * self._sign

    def predict(self, X: Any) -> np.ndarray:
        """Return the favorable label for rows that are approved as they stand, and the other for the rest."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities that cross 0.5 at the threshold. `favorable_probability` is calibrated."""
        margins = self.decision_function(X)
        second = expit(np.sign(margins) * np.maximum(np.abs(margins), 1e-15))
        return np.column_stack([1 - second, second])

    def favorable_probability(self, X: Any) -> np.ndarray:
        """Return the calibrated chance of a favorable label, for unmoved rows and without class weights."""
        check_is_fitted(self)
        return self.policy_.favorable_probability(self._rows(X), n_jobs=self.n_jobs)

    def evaluate(self, X: Any, y: Any = None, sample_weight: Any = None) -> Evaluation:
        """Return the policy's figures after people respond, under this estimator's class weights."""
        check_is_fitted(self)
        X, policy = self._rows(X), self.policy_
        if y is not None and not is_lazy(y) and self._pooled and np.asarray(y).dtype == bool:
            policy = policy.with_spec(favorable=True)
        return policy.evaluate(
            X, y, sample_weight=sample_weight, class_weight=self.class_weight, n_jobs=self.n_jobs
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return accuracy after gaming, under this estimator's class weights."""
        return self.evaluate(X, y, sample_weight).accuracy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = self.spec is not None
        return tags

    def _spec_of_columns(self, names: Iterable[str]) -> Spec:
        return Spec(features=dict.fromkeys(names, Feature(role="unactionable", step=0)))

    def _settings(self) -> Settings:
        goal = Goal() if self.goal is None else self.goal
        if self.max_locked_out is not None:
            goal = replace(goal, max_locked_out=self.max_locked_out)
        settings = Settings(
            self.recourse_weight,
            self.response,
            self.class_weight,
            self.direction_penalty,
            goal,
            self.responsive_share,
            self.budget_range,
        )
        settings.check()
        return settings

    def _note_columns(self, X: Any, spec: Spec) -> None:
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = len(spec.features)
        if has_names(X, spec.features):
            self.feature_names_in_ = np.array(column_names(X), object)
            self.n_features_in_ = len(self.feature_names_in_)

    def _distinct_labels(self, X: Any, y: Any, spec: Spec) -> np.ndarray | None:
        if is_lazy(X) or isinstance(X, str | PathLike):
            return None
        if y is None and has_names(X, spec.features) and spec.label in column_names(X):
            y = _column(X, spec.label)
        if y is None:
            return None
        labels = np.asarray(y.unique() if isinstance(y, pl.Series) else y).ravel()
        if labels.dtype.kind in "fO":  # a row without a label is referred
            distinct = dict.fromkeys(labels.tolist() if labels.dtype.kind == "O" else np.unique(labels))
            labels = np.array([own for own in distinct if is_favorable(own, ()) is not None], labels.dtype)
        try:
            return np.unique(labels)
        except TypeError:  # text mixed with numbers
            return None

    def _adopt(self, policy: Policy, labels: np.ndarray | None) -> None:
        spellings = {} if labels is None else {label_key(label): place for place, label in enumerate(labels)}
        self._pooled = labels is None or len(spellings) != 2
        self.classes_ = (
            np.array([False, True]) if labels is None or self._pooled else labels[sorted(spellings.values())]
        )
        self._sign = 1 if self._pooled or is_favorable(self.classes_[1], policy.spec.favorable) else -1
        self.policy_ = policy
        self.coef_ = self._sign * policy.coef[None]
        self.intercept_ = np.array([self._sign * policy.intercept])

    def _rows(self, X: Any) -> Any:
        return validate_data(self, X, reset=False, dtype=np.float64) if self.spec is None else X

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.policy_.score(self._rows(X), n_jobs=self.n_jobs)


def _column(X: Any, name: Any) -> Any:
    if isinstance(X, pl.LazyFrame):
        return X.select(pl.selectors.by_name(name)).collect().to_series()
    records = as_records(X)
    X = aligned(X) if records is None and isinstance(X, Mapping) else X
    return X[name] if records is None else [record.get(name) for record in records]


def strategic_scorer(estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
    """Score a model by Eq. 2 after people respond. Pass this function as `scoring`.

    It takes the estimator's own λ and class weights, so compare only models that share them; to choose
    among values of λ, use `upstep.frontier`.
    """
    while isinstance(estimator, Pipeline):
        X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
    return estimator.evaluate(X, y, sample_weight).objective
