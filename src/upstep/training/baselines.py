"""The rules that a modeller would use without upstep, and the paper's own."""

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
from upstep.people.encode import People
from upstep.people.labels import ClassWeight, weigh_classes
from upstep.people.partitions import open_labelled
from upstep.people.population import Population, Sample, load_population
from upstep.policy.policy import Policy
from upstep.response.actions import ActionSet
from upstep.response.interface import ResponseName, make_response
from upstep.response.relaxed.norm import cost_metric
from upstep.spec import Spec
from upstep.training.criterion import Criterion
from upstep.training.fit import train, trainable_spec
from upstep.training.margins import NO_DEAL, Deal
from upstep.training.publishing import publish
from upstep.training.selection import misses, off_target
from upstep.training.settings import Settings

RESAMPLED_ROWS = 8000
RECUT = ", re-cut"
REGRESSIONS = {"logistic regression": True, "logistic, no manipulable": False}  # whether they use those

Method = Callable[[Design, Settings, People], np.ndarray]  # returns the parameters (θ, offset)


def logistic_regression(
    spec: Spec,
    X: Any,
    y: Any = None,
    *,
    recut: bool = False,
    recourse_weight: float = 0.25,
    response: ResponseName = "feasible",
    class_weight: ClassWeight = "balanced",
    n_jobs: int | None = None,
) -> Policy:
    """Fit scikit-learn's logistic regression on standardised features, as if nobody moved.

    With `recut`, keep its weights and take the threshold with the best objective once people respond.
    """
    with threads.limit(n_jobs):
        return _train(_load(spec, X, y), Settings(recourse_weight, response, class_weight), logistic, recut)


def logistic_without_manipulable(
    spec: Spec,
    X: Any,
    y: Any = None,
    *,
    recut: bool = False,
    recourse_weight: float = 0.25,
    response: ResponseName = "feasible",
    class_weight: ClassWeight = "balanced",
    n_jobs: int | None = None,
) -> Policy:
    """Do as `logistic_regression` does, on the improvable and unactionable features alone."""
    settings = Settings(recourse_weight, response, class_weight)
    with threads.limit(n_jobs):
        return _train(_load(spec, X, y), settings, partial(logistic, manipulable=False), recut)


def best_recut(
    spec: Spec,
    X: Any,
    y: Any = None,
    *,
    recourse_weight: float = 0.25,
    response: ResponseName = "feasible",
    class_weight: ClassWeight = "balanced",
    n_jobs: int | None = None,
) -> tuple[str, Policy]:
    """Return the name and the policy of the re-cut regression with the better objective on these rows."""
    with threads.limit(n_jobs):
        return best_recut_on(_load(spec, X, y), Settings(recourse_weight, response, class_weight))


def best_recut_on(population: Population, settings: Settings) -> tuple[str, Policy]:
    """Do as `best_recut` does, on a table that is loaded. The cut comes as near to the goal as it can."""
    rules = {
        name + RECUT: _fit(population, settings, partial(logistic, manipulable=uses), recut=True)
        for name, uses in REGRESSIONS.items()
    }
    name = max(rules, key=lambda name: rules[name][1])
    return name, rules[name][0]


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
    settings = Settings(response=response, class_weight=class_weight)
    with threads.limit(n_jobs):
        policy = train(_load(spec, X, y), replace(settings, recourse_weight=0)).policy
    return replace(policy, recourse_weight=settings.recourse_weight)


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
        return _train(_load(spec, X, y), Settings(recourse_weight, response), partial(authors, seed=seed))


def _load(spec: Spec, X: Any, y: Any) -> Population:
    return load_population(open_labelled(X, y, None, spec), spec, labelled=True)


def _train(population: Population, settings: Settings, method: Method, recut: bool = False) -> Policy:
    return _fit(population, settings, method, recut)[0]


def _fit(population: Population, settings: Settings, method: Method, recut: bool) -> tuple[Policy, float]:
    """Return the policy and, if it is re-cut, its objective on the sample."""
    settings.check()
    slots = Slots(trainable_spec(population, settings, plain=True))

    def on_sample(sample: Sample) -> tuple[Policy, float]:
        design = Design(slots, population.census.moments, sample.people)
        with threads.one_blas_thread:
            parameters, objective = method(design, settings, sample.people), np.nan
            if recut:
                criterion = Criterion(settings, design, make_response(settings.response, slots))
                parameters, objective = with_best_cut(criterion, parameters, sample.people)
            card = design.scorecard(parameters[:-1], parameters[-1])
            return publish(card, settings, population.census, sample, "baseline" + RECUT * recut), objective

    return population.sample.apply(on_sample)


def with_best_cut(
    criterion: Criterion, parameters: np.ndarray, people: People, deal: Deal = NO_DEAL
) -> tuple[np.ndarray, float]:
    """Keep θ, and take the offset with the best objective once these people respond. Return that too."""
    counts = criterion.exact_counts(parameters[:-1], people, deal)
    figures = criterion.figures(counts)
    missed = misses(criterion.settings.goal, figures) + off_target(criterion.settings.goal, figures)
    objective = np.where(missed <= missed.min(), figures["objective"], -np.inf)
    return np.append(parameters[:-1], -counts.cuts[objective.argmax()]), float(objective.max())


def regression(matrix: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return logistic regression's weights and then its intercept, for a matrix with a row a person."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    model = LogisticRegression(max_iter=1000).fit(matrix, labels, weights)
    return np.append(model.coef_[0], model.intercept_)


def logistic(design: Design, settings: Settings, people: People, manipulable: bool = True) -> np.ndarray:
    weights = weigh_classes(settings.class_weight, design.slots.spec, people.favorable, people.weights)
    matrix = design.matrix(people.values).T.astype(float)
    if not manipulable:
        matrix[:, design.of_role("manipulable")] = 0
    return regression(matrix, people.favorable, weights * len(people))


def authors(design: Design, settings: Settings, people: People, seed: int = 0) -> np.ndarray:
    random, actions = np.random.default_rng(seed), ActionSet(design.slots.spec)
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
        objective = np.mean((2 * gaming - 1) * signs + 2 * settings.recourse_weight * improving)
        return float(0.5 * parameters @ parameters - objective)

    return minimize(loss, regression(matrix, signs), method="L-BFGS-B").x
