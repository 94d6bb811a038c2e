"""Logistic regression with and without manipulable features, λ = 0, and the authors' method."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from upstep import threads
from upstep.models.design import Design
from upstep.models.scorecard import Slots
from upstep.people.labels import ClassWeight, class_factors
from upstep.people.partitions import open_labelled
from upstep.people.population import Population, Sample, load_population
from upstep.policy.policy import Policy
from upstep.response.actions import ActionSet
from upstep.response.interface import ResponseName
from upstep.response.relaxed.norm import cost_metric
from upstep.spec import Spec
from upstep.training.fit import publish, train, trainable_spec
from upstep.training.settings import Settings

RESAMPLED_ROWS = 8000


def logistic_regression(
    spec: Spec,
    X: Any,
    y: Any = None,
    *,
    response: ResponseName = "feasible",
    class_weight: ClassWeight = "balanced",
    n_jobs: int | None = None,
) -> Policy:
    """Fit scikit-learn's logistic regression on standardised features, as if nobody moved."""
    with threads.limit(n_jobs):
        return train_logistic(_load(spec, X, y), Settings(response=response, class_weight=class_weight))


def logistic_without_manipulable(
    spec: Spec,
    X: Any,
    y: Any = None,
    *,
    response: ResponseName = "feasible",
    class_weight: ClassWeight = "balanced",
    n_jobs: int | None = None,
) -> Policy:
    """Fit logistic regression on the improvable and unactionable features alone."""
    with threads.limit(n_jobs):
        return train_fair_logistic(_load(spec, X, y), Settings(response=response, class_weight=class_weight))


def without_recourse(
    spec: Spec,
    X: Any,
    y: Any = None,
    *,
    response: ResponseName = "feasible",
    class_weight: ClassWeight = "balanced",
    n_jobs: int | None = None,
) -> Policy:
    """Train for accuracy after gaming alone, with λ = 0: the paper's baseline."""
    with threads.limit(n_jobs):
        return train_without_recourse(
            _load(spec, X, y), Settings(response=response, class_weight=class_weight)
        )


def authors_method(
    spec: Spec,
    X: Any,
    y: Any = None,
    *,
    recourse_weight: float = 0.25,
    response: ResponseName = "feasible",
    seed: int = 0,
    n_jobs: int | None = None,
) -> Policy:
    """Train as the paper's authors do, for ideal people. `response` is only how the policy is judged."""
    with threads.limit(n_jobs):
        return train_as_authors(_load(spec, X, y), Settings(recourse_weight, response), seed)


def train_logistic(population: Population, settings: Settings) -> Policy:
    return _train(population, settings, partial(_logistic, settings.class_weight, False))


def train_fair_logistic(population: Population, settings: Settings) -> Policy:
    return _train(population, settings, partial(_logistic, settings.class_weight, True))


def train_without_recourse(population: Population, settings: Settings) -> Policy:
    policy = train(population, replace(settings, recourse_weight=0)).policy
    return replace(policy, recourse_weight=settings.recourse_weight)


def train_as_authors(population: Population, settings: Settings, seed: int = 0) -> Policy:
    return _train(population, settings, partial(_authors, settings.recourse_weight, seed))


def _load(spec: Spec, X: Any, y: Any) -> Population:
    return load_population(open_labelled(X, y, None, spec), spec, labelled=True)


def _train(
    population: Population, settings: Settings, solve: Callable[[Design, Sample], np.ndarray]
) -> Policy:
    settings.check()
    slots = Slots(trainable_spec(population, settings))

    def on_sample(sample: Sample) -> Policy:
        design = Design(slots, population.census.moments, sample.people)
        with threads.one_blas_thread:
            parameters = solve(design, sample)
            card = design.scorecard(parameters[:-1], parameters[-1])
            return publish(card, settings, population.census, sample)

    return population.sample.apply(on_sample)


def regression(matrix: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return logistic regression's weights and then its intercept, for a matrix with a row a person."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    model = LogisticRegression(max_iter=1000).fit(matrix, labels, weights)
    return np.append(model.coef_[0], model.intercept_)


def _logistic(class_weight: ClassWeight, fair: bool, design: Design, sample: Sample) -> np.ndarray:
    people = sample.people
    factors = class_factors(class_weight, design.slots.spec, np.bincount(people.favorable, people.weights, 2))
    matrix = design.matrix(people.values).T.astype(float)
    if fair:
        matrix[:, design.of_role("manipulable")] = 0
    return regression(
        matrix, people.favorable, people.weights * factors[people.favorable.astype(int)] * len(people)
    )


def _authors(recourse_weight: float, seed: int, design: Design, sample: Sample) -> np.ndarray:
    people, random, actions = sample.people, np.random.default_rng(seed), ActionSet(design.slots.spec)
    size = min(RESAMPLED_ROWS, len(people))
    rows = np.concatenate(
        [random.choice(np.flatnonzero(people.favorable == label), size) for label in (False, True)]
    )
    matrix, signs = design.matrix(people.values[rows]).T.astype(float), np.repeat([-1.0, 1.0], size)
    metrics = [cost_metric(design, actions, using) for using in ("all", "improvable")]
    budget = actions.budget

    def loss(parameters: np.ndarray) -> float:
        theta = parameters[:-1]
        scores = matrix @ theta + parameters[-1]
        gaming, improving = (expit(scores + budget * np.sqrt(theta @ metric @ theta)) for metric in metrics)
        objective = np.mean((2 * gaming - 1) * signs + 2 * recourse_weight * improving)
        return float(0.5 * parameters @ parameters - objective)

    return minimize(loss, regression(matrix, signs), method="L-BFGS-B").x
