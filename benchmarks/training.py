"""Training time, beside logistic regression and the authors' method."""

import tracemalloc

import numpy as np
from common import best_time, gaussian, peer_times, seconds, table, times, verdict
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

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


def fit_time(spec, X, y, response):
    return best_time(lambda: StrategicClassifier(spec, response=response).fit(X, y), 9)


def line(task, own, peer, peers, most):
    ratios = [own / time for time in peers]
    return [
        task,
        seconds(own),
        peer,
        *map(seconds, peers),
        *map(times, ratios),
        times(most),
        verdict(max(ratios) <= most),
    ]


def measure():
    rows = []
    for name in ("credit", "spambase"):
        case = arrays(name)
        rows.append(
            line(
                f"Ideal, {name}",
                fit_time(*case, "ideal"),
                "authors",
                peer_times(lambda case=case: bare_authors_method(*case), 9),
                0.5,
            )
        )
    spec, X, y = arrays("credit")
    Z = standardised(X)
    logistic, plain = peer_times(lambda: LogisticRegression().fit(Z, y)), fit_time(spec, X, y, "feasible")
    rows.append(line("Feasible, credit", plain, "logistic", logistic, 100))
    rows.append(
        line(
            "Feasible, credit_rules", fit_time(*arrays("credit_rules"), "feasible"), "logistic", logistic, 500
        )
    )
    large = gaussian(1_000_000)
    logistic = peer_times(lambda: LogisticRegression().fit(*large[1:]), 3)
    for response, most in (("ideal", 3), ("feasible", 30)):
        rows.append(
            line(
                f"{response.capitalize()}, synthetic 1,000,000 × 50",
                fit_time(*large, response),
                "logistic",
                logistic,
                most,
            )
        )
    header = [
        "Fit",
        "upstep",
        "Peer",
        "As installed",
        "One thread",
        "Ratio",
        "One-thread ratio",
        "At most",
        "",
    ]
    yield Grid("Time to fit", header, rows)

    tracemalloc.start()
    StrategicClassifier(large[0], response="ideal").fit(*large[1:])
    memory = 1 + tracemalloc.get_traced_memory()[1] / large[1].nbytes
    tracemalloc.stop()
    policy = StrategicClassifier(spec).fit(X, y).policy_
    size = len(report(policy, X, y).encode())
    reporting = best_time(lambda: report(policy, X, y)) / plain
    tracing = best_time(lambda: frontier(spec, X, y), 1) / 5 / plain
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
        ["The report on credit, over one fit", times(reporting), "3×", verdict(reporting <= 3)],
        ["The size of that report", f"{size / 1000:.0f} kB", "1 MB", verdict(size < 10**6)],
    ]
    yield Grid("Memory, the frontier and the report", ["Measure", "upstep", "At most", ""], rows)
