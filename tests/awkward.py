"""Random specs on which floats and tolerances go wrong, and a judge that works in exact fractions.

They have decimal steps that land on edges and bounds, units from 1e-9 to 1e12, costs that equal the budget,
followers, blanks and codes inside rules, long lists of categories, valid ranges and knock-outs.
"""

import itertools
import math
import re
from fractions import Fraction
from functools import cache

import numpy as np
from randomness import ROLES

from upstep import Policy, Spec

# `@3` is the value three tenths up the scale, and `#3` a change of three tenths. `g` follows, `k` is fixed.
RULES = [
    (None, "{a} <= {b}"),
    (None, "{a} <= k"),
    (None, "change({a}) + change({b}) <= #3"),
    (None, "change({a}) + change({b}) == 0"),
    ("{a} > @3", "{b} >= @4"),
    ("{a} >= k", "{b} <= @2 or {b} >= @5"),
    ("job in {jobs}", "{a} <= @3"),
    ("job not in {jobs} and sector in {sectors}", "change({a}) >= #1"),
    ("old(job) in {jobs}", "job not in {more}"),
    ("{a} not in [@1, @4, @2]", "job in {jobs}"),
    (None, "job in {jobs} or {a} >= @4"),
]
DRAGS = [
    ("change({a}) >= #1", "change(g) >= #20"),
    ("{a} <= @3", "change(g) >= #500"),
    ("job in {jobs}", "change(g) >= #3"),
    ("{a} > {b}", "g >= k"),
    ("change({b}) < 0", "change(g) <= -#2"),
    (None, "change(g) >= 2 * change({a})"),
    (None, "g >= {b}"),
]
KNOCKOUTS = [
    "{a} > @4",
    "{a} <= @1",
    "{a} in [@3, @5, CODE]",
    "{a} not in [@0, @2, @3, @4, @6] and {b} > @2",
    "{a} - {b} >= #2",
    "missing({b}) and {a} >= @3",
    "not missing(k) and {a} < @2 or {b} == @6",
    "{b} == CODE and job in {jobs}",
    "not ({a} <= @3) and {b} != @2",
    "job in {jobs} and sector not in {sectors}",
    "job not in {jobs} and {a} > k",
    "g >= @9",
]


def awkward_case(seed, continuous=False, people=8):
    """Return a policy, and people who are not referred, as numbers and category positions."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def amount(tenths):
        return float(Fraction(tenths) * tenth)

    def some(levels):
        return str([str(level) for level in rng.choice(levels, rng.integers(1, len(levels)), replace=False)])

    tenth, origin = Fraction(10) ** pick(-1, -1, 0, *range(-10, 12)), pick(0, 0, -3, 1000)
    features, starts, code = {}, {}, amount(origin - 99)
    for name in "xygk":
        keys, starts[name] = {"role": "unactionable"}, [amount(origin + tenths) for tenths in range(8)]
        if name in "xy":
            keys = {
                "role": pick("improvable", "improvable", "manipulable"),
                "direction": pick("any", "any", "up", "down"),
                "min": amount(origin),
                "max": amount(origin + 6),
                "step": 0 if continuous and rng.random() < 0.7 else amount(pick(1, 1, 1, 2, 3, "1/2")),
                "unit_change": amount(pick("1/2", 1, "3/2", 2, 5)),
                "max_change": pick(None, None, amount(1), amount(3)),
                "bins": pick(None, None, [amount(origin + 1), amount(origin + 3)]),
                "valid": pick(None, None, None, (amount(origin + 1), amount(origin + 5))),
            }
            if not keys["bins"] and rng.random() < 0.4:
                keys["cap"] = (amount(origin + pick(-5, 1, 2)), amount(origin + pick(3, 4, 9)))
        if name == "g":
            keys |= {"follows": True, "step": amount(pick(0, 1, 2, 500))}
            keys |= pick(
                {}, {}, {"max": amount(origin + 600)}, {"valid": (amount(origin), amount(origin + 25))}
            )
        if rng.random() < 0.25:
            keys["special"] = [code]
            starts[name] += [code] * 2
        if rng.random() < 0.25:
            keys["missing"] = True
            starts[name] += [np.nan] * 2
        features[name] = keys
    jobs, sectors = [f"j{n}" for n in range(pick(3, 5, 14))], [f"s{n}" for n in range(30)]
    features["job"] = {
        "role": pick("improvable", "improvable", "manipulable"),
        "categories": jobs,
        "switch_cost": pick(0.6, 1, 2),
        "other": pick(None, jobs[-1]),
        "special": pick([], [], jobs[:1]),
        "missing": pick(False, False, True),
    }
    features["sector"] = {"role": "unactionable", "categories": sectors}
    starts |= {"job": [*range(len(jobs)), *[np.nan] * features["job"]["missing"]], "sector": range(30)}

    def written(text):
        a, b = rng.permutation(["x", "y"])
        text = text.format(a=a, b=b, jobs=some(jobs), more=some(jobs), sectors=some(sectors))
        text = re.sub(r"([@#])(\d+)", lambda at: repr(amount(int(at[2]) + origin * (at[1] == "@"))), text)
        return text.replace("CODE", repr(code))

    drawn = [pick(*options) for options in (RULES, DRAGS) for _ in range(pick(0, 1, 1, 2))]
    texts = [written(f"{when or ''}|{require}").split("|") for when, require in drawn]
    spec = Spec(
        features=features,
        rules=[{"when": when or None, "require": require} for when, require in texts],
        refer=[{"when": written(pick(*KNOCKOUTS)), "reason": "no"} for _ in range(pick(0, 1, 1, 2))],
    )
    round_weights, weights = rng.random() < 0.3, []
    for name, f in spec.features.items():
        count = len(f.levels) or len(f.edges) + 1 + len(f.special)
        own = rng.normal(size=count + bool(f.missing))
        own = np.rint(2 * own) if round_weights else own
        if f.linear:  # the origin must not swamp the other weights
            own[0] *= pick(1, 0.01) if name == "g" else 1
            own[1:] += own[0] * origin
            own[0] /= amount(1)
        weights += list(own)
    values = np.array([rng.choice(starts[name], 6 * people) for name in features], float).T
    level = np.quantile(Policy.from_linear(weights, 0, spec).card.score(values), 0.8) + rng.uniform(0, 2)
    policy = Policy.from_linear(weights, -round(level) if round_weights else -level, spec)
    admitted = [not is_referred(spec, exact(spec, row)) for row in values]
    return policy, values[admitted][:people]


def fraction(number):
    return Fraction(repr(float(number)))


def exact(spec, row):
    """Return a person by name: fractions, category names, and None for a blank."""
    return {
        name: None if value != value else f.levels[int(value)] if f.categorical else fraction(value)
        for (name, f), value in zip(spec.features.items(), row, strict=True)
    }


def encoded(spec, person):
    return [
        np.nan
        if person[name] is None
        else f.levels.index(person[name])
        if f.categorical
        else float(person[name])
        for name, f in spec.features.items()
    ]


def in_state(feature, value):
    return value is None or (value if feature.categorical else float(value)) in feature.special


class NoAmount:
    """A blank or a code. It equals only itself, and no comparison of amounts holds for it."""

    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return self.value == other

    __lt__ = __le__ = __gt__ = __ge__ = lambda self, other: False
    __sub__ = __rsub__ = lambda self, other: self


@cache
def _code(text):
    text = re.sub(r"not \((\w+) <= ", r"(\1 > ", text)  # the opposite of an inequality is an inequality
    text = re.sub(r"change\((\w+)\)", r"(\1 - old(\1))", text)
    text = re.sub(r"(old|missing)\((\w+)\)", r"\1_\2", text)
    return compile(re.sub(r"\b\d[\d.]*(e[-+]\d+)?", r"number('\g<0>')", text), "rule", "eval")


def run(text, old, new):
    """Let Python run a condition's text, which the package never does."""
    return eval(_code(text), {"number": _number}, new | {f"old_{name}": value for name, value in old.items()})


_number = cache(Fraction)


def is_referred(spec, person):
    seen = {f"missing_{name}": value is None for name, value in person.items()}
    for name, feature in spec.features.items():
        value, state = person[name], in_state(feature, person[name])
        if feature.valid and not state and not feature.valid[0] <= float(value) <= feature.valid[1]:
            return True
        seen[name] = NoAmount(value) if state else value
    return any(run(knockout.when, {}, seen) for knockout in spec.refer)


def excess(test, old, new):
    """Return by how much one test fails: 0 or less if it holds."""
    if " in " in test:
        return 0 if run(test, old, new) else 1
    left, sign, right = re.split(" (<=|>=|==) ", test)
    difference = run(f"{left} - ({right})", old, new)
    return {"<=": difference, ">=": -difference, "==": abs(difference)}[sign]


def demands(spec, old):
    """List the rules that apply to a person, as `when` and the excess allowed in each test of `require`."""
    found = []
    for rule in spec.rules:
        named = [name for name in spec.features if re.search(rf"\b{name}\b", str(rule))]
        if not any(in_state(spec.features[name], old[name]) for name in named):
            when, tests = (
                rule.when or "True",
                {test: excess(test, old, old) for test in rule.require.split(" or ")},
            )
            broken = run(when, old, old) and min(tests.values()) > 0
            found.append((when, {test: was if broken else 0 for test, was in tests.items()}))
    return found


def followed(spec, rules, old, new):
    """Move the follower as little as the rules need."""
    drag, step = 0, fraction(spec.features["g"].step)
    for when, tests in rules:
        for test, allowed in tests.items():
            if re.search(r"\bg\b", test) and run(when, old, new):
                short = max(excess(test, old, new) - allowed, 0)
                short = math.ceil(short / step) * step if step else short
                drag = max(drag, short if ">=" in test else -short, key=abs)
    return new | {"g": old["g"] + drag} if drag else new


def within_limits(feature, old, new):
    if new == old:
        return True
    if in_state(feature, old) or in_state(feature, new) or new == feature.other:
        return False
    return feature.categorical or (
        min(feature.min, float(old)) <= float(new) <= max(feature.max, float(old))
        and feature.direction != ("down" if new > old else "up")
        and (feature.max_change is None or abs(new - old) <= fraction(feature.max_change))
        and (not feature.step or (new - old) % fraction(feature.step) == 0)
    )


def is_allowed(spec, rules, old, new):
    return (
        all(within_limits(feature, old[name], new[name]) for name, feature in spec.features.items())
        and all(
            not run(when, old, new) or any(excess(test, old, new) <= most for test, most in tests.items())
            for when, tests in rules
        )
        and not is_referred(spec, new)
    )


def squared_cost(spec, old, new):
    return sum(
        (fraction(f.switch_cost) if f.categorical else (new[name] - old[name]) / fraction(f.unit_change)) ** 2
        for name, f in spec.features.items()
        if f.actionable and new[name] != old[name]
    )


def every_exact_move(policy, row, using, tenth=None):
    """List (cost², score, changed names, values) for all that a person may do. Smooth moves go by `tenth`."""
    spec, old = policy.spec, exact(policy.spec, row)
    menus = {}
    for name, f in spec.features.items():
        if f.role in ROLES[using] and old[name] is not None:
            values = f.levels or [old[name] + n * (fraction(f.step) or tenth) for n in range(-14, 15)]
            menus[name] = [value for value in values if within_limits(f, old[name], value)]
    rules, moves = demands(spec, old), []
    for choice in itertools.product(*menus.values()):
        new = followed(spec, rules, old, old | dict(zip(menus, choice, strict=True)))
        if is_allowed(spec, rules, old, new):
            changed = {name for name in menus if new[name] != old[name]}
            moves.append((squared_cost(spec, old, new), changed, encoded(spec, new)))
    scores = policy.card.score(np.array([new for *_, new in moves]))
    return [(cost, score, changed, new) for (cost, changed, new), score in zip(moves, scores, strict=True)]
