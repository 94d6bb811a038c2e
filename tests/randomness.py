"""Random specs, rules and people, and a slow judge that shares no code with the package."""

import itertools
import math

import numpy as np
import polars as pl

from upstep import Policy, Spec

ROLES = {"all": ("improvable", "manipulable"), "improvable": ("improvable",), "manipulable": ("manipulable",)}
RULES = [
    (None, "{a} <= {b}"),
    (None, "{a} + {b} <= 5"),
    (None, "{a} + 2 * {b} - {c} >= 1"),
    (None, "change({a}) + change({b}) == 0"),
    (None, "{a} + {b} == 3"),
    ("{a} >= 2", "{b} >= 2"),
    ("change({a}) > 0", "change({b}) == 0"),
    ("{a} > {b} and {c} >= 1", "change({c}) <= -1"),
    ("old({a}) <= 1", "{a} <= 2 or {b} >= 3"),
]


def random_feature(rng, continuous):
    """Return a feature's keys, and the values that people may start from."""
    role = str(rng.choice(["improvable", "manipulable", "unactionable"], p=[0.5, 0.35, 0.15]))
    keys = {"role": role, "direction": str(rng.choice(["any", "any", "up", "down"]))}
    if rng.random() < 0.25:
        keys["categories"] = list("pqrs")
        if rng.random() < 0.5:
            return keys | {"ordered": True, "switch_cost": float(rng.choice([0.5, 1]))}, [0, 1, 2, 3]
        table = {
            a: {b: float(rng.uniform(0.3, 2)) for b in "pqrs" if b != a and rng.random() < 0.7}
            for a in "pqrs"
        }
        return keys | {"direction": "any", "switch_cost": table if rng.random() < 0.5 else 1.0}, [0, 1, 2, 3]
    keys |= {
        "min": 0,
        "max": int(rng.integers(1, 5)),
        "unit_change": float(rng.choice([1, 2, rng.uniform(0.4, 3)])),
    }
    keys["step"] = 0 if continuous and rng.random() < 0.5 else float(rng.choice([1, 1, 1, 0.5, 2]))
    starts = [0, 0, 0, *range(keys["max"] + 1), keys["max"] + 1]
    if rng.random() < 0.2:
        keys["max_change"] = int(rng.integers(1, 3))
    if rng.random() < 0.25:
        keys["bins"] = [0.5, 2.0]
    elif rng.random() < 0.35:
        keys["cap"] = [float(rng.choice([-np.inf, 0.7, 1])), float(rng.choice([1.6, 2, 3, np.inf]))]
    if rng.random() < 0.15:
        keys["special"] = [3]
    if rng.random() < 0.15:
        keys["missing"] = True
        starts.append(np.nan)
    return keys, starts


def random_case(seed, continuous=False, linked=True, size=4, people=12):
    """Return a policy, and people as an array of numbers and category positions."""
    rng = np.random.default_rng(seed)
    drawn = {f"f{j}": random_feature(rng, continuous) for j in range(size)}
    features = {name: keys for name, (keys, _) in drawn.items()}
    numbers = [name for name, keys in features.items() if "categories" not in keys]
    rules, blocks = [], []
    for _ in range(rng.integers(0, 4) if linked and len(numbers) >= 3 else 0):
        names = dict(zip("abc", rng.permutation(numbers), strict=False))
        when, require = RULES[rng.integers(len(RULES))]
        rules.append({"when": when and when.format(**names), "require": require.format(**names)})
    for name, keys in features.items():
        if linked and keys.get("ordered") and numbers and rng.random() < 0.5:
            rules.append({"when": f"change({name}) >= 1", "require": f"change({numbers[0]}) >= 1"})
    for role in ROLES["all"]:
        names = [name for name in numbers if features[name]["role"] == role]
        if linked and len(names) >= 2 and rng.random() < 0.4:
            correlation = np.corrcoef(rng.normal(size=(len(names), len(names) + 3)))
            blocks.append({"features": names, "correlation": correlation})
    taken = str(rules) + str([block["features"] for block in blocks])
    for name, keys in features.items():
        if keys.get("missing") and keys["role"] != "unactionable" and name not in taken:
            keys |= {"withhold_cost": 0.7, "disclose_cost": 0.4, "disclose_value": 1}
    spec = Spec(features=features, rules=rules, cost_blocks=blocks)

    count = sum(
        len(f.levels) or len(f.edges) + 1 + len(f.special) + bool(f.missing) for f in spec.features.values()
    )
    whole = rng.random() < 0.5
    weights = rng.integers(-2, 3, count) if whole else rng.normal(size=count) * (rng.random(count) < 0.85)
    values = np.array([rng.choice(starts, people) for _, starts in drawn.values()], float).T
    level = np.quantile(Policy.from_linear(weights, 0, spec).card.score(values), 0.8) + rng.uniform(0, 3)
    return Policy.from_linear(weights, -round(level) if whole else -level, spec), values


def as_table(spec, values):
    columns = {}
    for (name, feature), column in zip(spec.features.items(), values.T, strict=True):
        levels = [None if v != v else feature.levels[int(v)] for v in column] if feature.categorical else None
        columns[name] = column if levels is None else pl.Series(levels, dtype=pl.String)
    return pl.DataFrame(columns)


def options(feature, old, using):
    """List each value that a stepped feature may take, with the fee for it."""
    found = [(old, 0.0)]
    moves = feature.role in ROLES[using]
    if old != old:
        return found + [(feature.disclose_value, feature.disclose_cost)] * bool(
            moves and feature.disclose_cost
        )
    if old in feature.special:
        return found
    if feature.withhold_cost and using != "improvable":
        found.append((np.nan, feature.withhold_cost))
    steps = range(-12, 13) if moves else ()
    for new in (old + count * (feature.step or 1) for count in steps if count):
        wrong_way = feature.direction == ("down" if new > old else "up")
        if wrong_way or abs(new - old) > (feature.max_change or math.inf) or new in feature.special:
            continue
        if not feature.categorical:
            found += [(new, 0.0)] * bool(min(feature.min, old) <= new <= max(feature.max, old))
        elif 0 <= new < len(feature.levels):
            fee = feature.switch_cost
            if isinstance(fee, dict):
                fee = fee[feature.levels[int(old)]].get(feature.levels[int(new)])
            found += [(new, fee * (abs(new - old) if feature.ordered else 1))] if fee else []
    return found


def cost_of(spec, old, new, fees):
    names, total = list(spec.features), sum(fee**2 for fee in fees)
    moves = {
        name: 0 if f.categorical or not f.actionable or math.isnan(b - a) else b - a
        for (name, f), a, b in zip(spec.features.items(), old, new, strict=True)
    }
    for block in spec.cost_blocks:
        correlation = np.array(block.correlation)
        units = np.array([spec.features[name].unit_change for name in block.features])
        scale = np.diag(units * np.sqrt(np.diag(np.linalg.inv(correlation))))
        move = np.array([moves[name] for name in block.features])
        total += move @ np.linalg.solve(scale @ correlation @ scale, move)
        names = [name for name in names if name not in block.features]
    return math.sqrt(total + sum((moves[n] / spec.features[n].unit_change) ** 2 for n in names if moves[n]))


def keeps_rules(spec, old, new):
    """Judge the rules by letting Python run their text, which the package never does."""
    before, after = (dict(zip(spec.features, row, strict=True)) for row in (old, new))

    def value(text, now):
        for name in spec.features:
            text = text.replace(f"change({name})", f"({name} - {before[name]})").replace(
                f"old({name})", f"{before[name]}"
            )
        return eval(text, {}, now)

    def no_worse(comparison):
        left, test, right = next((*comparison.partition(t),) for t in ("<=", ">=", "==") if t in comparison)
        was, now = (value(f"{left} - ({right})", row) for row in (before, after))
        return (test == ">=" or now <= max(was, 0)) and (test == "<=" or now >= min(was, 0))

    for rule in spec.rules:
        named = [name for name in spec.features if name in str(rule)]
        if any(before[name] != before[name] or before[name] in spec.features[name].special for name in named):
            continue
        if not value(rule.when or "True", after) or value(rule.require, after):
            continue
        was_broken = value(rule.when or "True", before) and not value(rule.require, before)
        if not (was_broken and any(map(no_worse, rule.require.split(" or ")))):
            return False
    return True


def every_move(policy, old, using):
    """List (cost, score, changed columns, values) for all that one person may do."""
    spec = policy.spec
    moves = []
    for choice in itertools.product(*map(options, spec.features.values(), old, itertools.repeat(using))):
        new, fees = zip(*choice, strict=True)
        if keeps_rules(spec, old, new):
            changed = {
                j for j, (a, b) in enumerate(zip(old, new, strict=True)) if a != b and (a == a or b == b)
            }
            moves.append((cost_of(spec, old, new, fees), changed, new))
    scores = policy.card.score(np.array([new for _, _, new in moves], float))
    return [(cost, score, changed, new) for (cost, changed, new), score in zip(moves, scores, strict=True)]
