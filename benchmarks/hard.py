"""Synthetic rules and people that are hard for the search. Each function returns a policy and denied rows."""

from itertools import pairwise

import numpy as np

from upstep import Policy, Spec


def _denied(random, features, rules, X, weights=None, share=0.5):
    """Weigh standardised columns at random, and deny a share of the rows."""
    if weights is None:
        weights = random.normal(size=X.shape[1]) / np.maximum(X.std(axis=0), 0.3)
    rules = [
        {"require": own} if isinstance(own, str) else {"when": own[0], "require": own[1]} for own in rules
    ]
    spec = Spec(features={f"f{j}": own for j, own in enumerate(features)}, rules=rules)
    policy = Policy.from_linear(weights, -np.quantile(X @ weights, share) - 1e-4, spec)
    return policy, X[~policy.decide(X)].astype(float)


def _numbers(random, count, high, step=1, spread=0.5):
    units = (
        np.sqrt(high * (high + 2) / 12)
        * (2 if high == 1 else 1)
        * random.uniform(1 - spread, 1 + spread, count)
    )
    keys = {"role": "improvable", "direction": "any", "min": 0, "max": high, "step": step}
    return [keys | {"unit_change": unit} for unit in units.tolist()]


def whole_numbers(count, high=100, rows=400, seed=0, spread=0.5, weights=None):
    random = np.random.default_rng(seed)
    X = random.integers(0, high + 1, (rows, count))
    return _denied(random, _numbers(random, count, high, 1, spread), [], X, weights)


def flags(kind, count=48, size=6, rows=400, seed=0, spread=0.5, share=0.9, amounts=0):
    """Flags in sets of which one is set, in thermometer codes, or joined at random by if-then rules."""
    random = np.random.default_rng(seed)
    sets = [[f"f{j}" for j in range(first, first + size)] for first in range(0, count, size)]
    levels = random.integers(0, size, (rows, len(sets), 1))
    if kind == "one-hot":
        X, rules = levels == np.arange(size), [" + ".join(own) + " == 1" for own in sets]
    elif kind == "thermometer":
        X = levels > np.arange(size)
        rules = [f"{low} >= {high}" for own in sets for low, high in pairwise(own)]
    else:
        pairs = sorted({tuple(sorted(random.choice(count, 2, replace=False))) for _ in range(count * 5 // 6)})
        X, rules = random.random((rows, count)) < 0.3, [(f"f{a} >= 1", f"f{b} >= 1") for a, b in pairs]
        for a, b in pairs:
            X[:, b] |= X[:, a]
    X = np.column_stack([X.reshape(rows, count), random.uniform(0, 10, (rows, amounts))])
    features = _numbers(random, count, 1, 1, spread) + _numbers(random, amounts, 10, 0)
    return _denied(random, features, rules, X, share=share)


def ruled(kind, rules, count, high=10, step=1, rows=200, seed=0, share=0.9):
    """Numbers joined in pairs, in a chain or at random, by rules that some people break as they stand."""
    random = np.random.default_rng(seed)
    pairs = [random.choice(count, 2, replace=False) for _ in range(rules)]
    if rules < count:
        pairs = [(j, j + 1) for j in range(rules)]
    texts = {
        "sums": lambda a, b: f"f{a} + f{b} <= {1.4 * high:g}",
        "orders": lambda a, b: f"f{a} <= f{b} + {0.2 * high:g}",
        "if-then": lambda a, b: (f"f{a} >= {0.6 * high:g}", f"f{b} >= {0.4 * high:g}"),
    }
    X = random.integers(0, high + 1, (rows, count)) if step else random.uniform(0, high, (rows, count))
    return _denied(
        random, _numbers(random, count, high, step), [texts[kind](*pair) for pair in pairs], X, share=share
    )
