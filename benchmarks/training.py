"""Training time, beside logistic regression and the authors' method."""

import tracemalloc
from functools import partial

import numpy as np
from common import best_time, gaussian, seconds, table, times, verdict
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from upstep import StrategicClassifier, frontier, report
from upstep.display import Grid


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def bare_authors_method(spec, X, y):
    """The authors' method on arrays, without the checks, calibration and summaries of `upstep.baselines`."""
    random, size = np.random.default_rng(0), min(8000, len(X))
    rows = np.concatenate([random.choice(np.flatnonzero(y == label), size) for label in (0, 1)])
    Z, signs = standardised(X)[rows], 2 * y[rows] - 1
    improving = np.array([feature.role == "improvable" for feature in spec.features.values()], float)
    gaming = improving + [5 * (feature.role == "manipulable") for feature in spec.features.values()]

    def loss(point):
        scores = Z @ point[:-1] + point[-1]
        gamed, improved = (
            expit(scores + 2 * np.sqrt(costs @ point[:-1] ** 2)) for costs in (gaming, improving)
        )
        return 0.5 * point @ point - np.mean((2 * gamed - 1) * signs + 0.5 * improved)

    start = LogisticRegression(max_iter=1000).fit(Z, signs)
    return minimize(loss, np.append(start.coef_, start.intercept_), method="L-BFGS-B").x


def arrays(name):
    spec, frame = table(name)
    return (
        spec,
        frame.select(spec.names()).to_numpy().astype(float),
        frame[spec.label].cast(float).to_numpy().astype(int),
    )


def fit_time(spec, X, y, response, n_jobs=1):
    return best_time(lambda: StrategicClassifier(spec, response=response, n_jobs=n_jobs).fit(X, y), 9)


def line(task, case, response, peer, work, most):
    """Time a fit and its peer on one thread each, and the fit on all cores too."""
    with threadpool_limits(1):
        theirs = best_time(work, 9)
    own, on_all_cores = fit_time(*case, response), fit_time(*case, response, n_jobs=-1)
    cells = [
        seconds(own),
        peer,
        seconds(theirs),
        times(own / theirs),
        times(most),
        verdict(own / theirs <= most),
    ]
    return [f"{response.capitalize()}, {task}", *cells, seconds(on_all_cores)]


def measure():
    rows = []
    fit_time(*arrays("credit_rules"), "feasible")  # so that no compiling is timed
    for name in ("credit", "spambase"):
        case = arrays(name)
        rows.append(line(name, case, "ideal", "authors", partial(bare_authors_method, *case), 0.5))
    spec, X, y = arrays("credit")
    logistic = partial(LogisticRegression().fit, standardised(X), y)
    for name, most in (("credit", 100), ("credit_rules", 500)):
        rows.append(line(name, arrays(name), "feasible", "logistic", logistic, most))
    large = gaussian(1_000_000)
    logistic = partial(LogisticRegression().fit, *large[1:])
    for response, most in (("ideal", 3), ("feasible", 30)):
        rows.append(line("synthetic 1,000,000 × 50", large, response, "logistic", logistic, most))
    header = ["Fit", "upstep", "Peer", "Its time", "Ratio", "At most", "", "upstep on all cores"]
    yield Grid("Time to fit, on one thread", header, rows)

    tracemalloc.start()
    StrategicClassifier(large[0], response="ideal").fit(*large[1:])
    memory = 1 + tracemalloc.get_traced_memory()[1] / large[1].nbytes
    tracemalloc.stop()
    policy = StrategicClassifier(spec).fit(X, y).policy_
    plain = fit_time(spec, X, y, "feasible")
    size = len(report(policy, X, y).encode())
    reporting = best_time(lambda: report(policy, X, y, n_jobs=1)) / plain
    tracing = best_time(lambda: frontier(spec, X, y, n_jobs=1), 1) / 5 / plain
    on_adult = best_time(partial(frontier, *table("adult")), 1)
    rows = [
        [
            "Peak memory of the ideal 1,000,000 × 50 fit, with the array, over the array",
            times(memory),
            "2.5×",
            verdict(memory < 2.5),
        ],
        [
            "A frontier of 20 points on credit, for each fold, over one fit",
            times(tracing),
            "5×",
            verdict(tracing <= 5),
        ],
        ["The frontier on adult, on all cores", seconds(on_adult), "15 s", verdict(on_adult <= 15)],
        ["The report on credit, over one fit", times(reporting), "3×", verdict(reporting <= 3)],
        ["The size of that report", f"{size / 1000:.0f} kB", "1 MB", verdict(size < 10**6)],
    ]
    yield Grid("Memory, the frontier and the report", ["Measure", "upstep", "At most", ""], rows)
