"""Time for each denied person, beside SCIP on the same problem and beside other recourse libraries."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import ROOT, best_time, seconds, table, times, verdict

from upstep import Policy, Spec, baselines
from upstep.display import Grid
from upstep.response.moves import Request

SOLVED_BY_SCIP = 40
PEERS = {"actionable-recourse": "actionable_recourse_peer.py", "DiCE": "dice_peer.py"}


def credit_policy(name):
    spec, frame = table(name.replace("correlated", "credit"))
    if name == "correlated":
        spec = spec.replace(
            cost_blocks=[
                {"features": spec.names(role), "correlation": "data"}
                for role in ("improvable", "manipulable")
            ]
        )
    return baselines.logistic_regression(spec, frame), frame.select(spec.names()).to_numpy().astype(float)


def wide_policy():
    """Synthetic: 500 features, of which 100 are improvable flags or counts with costs of their own."""
    random = np.random.default_rng(0)
    highs = random.choice([1, 1, 4, 10], 100)
    X = np.column_stack([random.integers(0, highs + 1, (4000, 100)), random.normal(size=(4000, 400))])
    features = {f"f{j}": {"role": "unactionable"} for j in range(500)}
    for j, high in enumerate(highs):
        features[f"f{j}"] = {
            "role": "improvable",
            "direction": "any",
            "unit_change": np.sqrt(high) * random.uniform(0.6, 1.6),
        }
    weights = random.normal(size=500) / X.std(axis=0)
    return Policy.from_linear(weights, -np.median(X @ weights), Spec(features=features), X), X


def scip_times(policy, people, using):
    """Return SCIP's cost for each person, its seconds in all, and those of solving alone."""
    ask = policy.game.response.ask_scip
    scored = zip(people, policy.score(people), strict=True)
    answers = [ask(policy.card, person, score, using, Request(time_limit=3)) for person, score in scored]
    return np.transpose([(answer.cost, answer.seconds, answer.solving) for answer in answers])


def against_scip(name, policy, X, using, least, people=SOLVED_BY_SCIP):
    """Return a row for the table of batches, and one for that of people alone."""
    denied, advise = X[~policy.decide(X)], partial(policy.flipsets, using=using, n_jobs=1)
    batch = best_time(partial(advise, denied)) / len(denied)
    costs, *spent = scip_times(policy, denied[:people], using)
    alone = np.median([best_time(partial(advise, person[None])) for person in denied[:people]])
    whole, solving = np.median(spent, axis=1)
    excess = np.max(advise(denied[:people]).cost / costs - 1, where=np.isfinite(costs), initial=0)

    def row(own, target):
        ratios = [seconds(solving), times(solving / own), seconds(whole), times(whole / own)]
        return [name, using, seconds(own), *ratios, times(target), verdict(whole / own >= target)]

    return row(batch, least), [*row(alone, 20), f"{excess:.3%}"]


def against_peers():
    policy, X = credit_policy("credit")
    people, rows = X[~policy.decide(X)][:30], []
    best = policy.flipsets(people, "all").cost

    def line(name, spent, after):
        flips = policy.decide(after)
        valid = flips & ~policy.game.referee.breaks_limits(people, after)
        ratio = np.median(policy.game.referee.cost(people, after)[flips] / best[flips])
        return [name, seconds(spent), f"{flips.mean():.0%}", f"{valid.mean():.0%}", times(ratio)]

    spent = best_time(lambda: [policy.flipsets(person[None], "all", n_jobs=1) for person in people])
    rows.append(line("upstep", spent / len(people), policy.respond(people, budget=np.inf)))
    with tempfile.TemporaryDirectory() as folder:
        task = {
            "features": policy.spec.model_dump()["features"],
            "coef": policy.coef.tolist(),
            "intercept": policy.intercept,
        }
        Path(folder, "task.json").write_text(
            json.dumps(task | {"table": X.tolist(), "people": people.tolist()})
        )
        for name, script in PEERS.items():
            offline = ["--offline"] * ("--install-peers" not in sys.argv)
            done = subprocess.run(
                ["uv", "run", *offline, "--script", ROOT / "benchmarks/peers" / script, folder],
                capture_output=True,
                text=True,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
            )
            if done.returncode:
                print(done.stderr[-1500:], file=sys.stderr)
                rows.append([name, "did not run", "", "", ""])
                continue
            result = json.loads(Path(folder, "result.json").read_text())
            rows.append(line(name, result["seconds"] / len(people), np.array(result["after"], float)))
    header = [
        "Library",
        "Time a person",
        "Wins approval",
        "And obeys the spec",
        "Median cost over the cheapest",
    ]
    return Grid("30 denied people on credit, with all features, a call each", header, rows)


def measure():
    rows = []
    for name, least in (("credit", 2000), ("credit_rules", 200), ("correlated", 10)):
        rows += [against_scip(name, *credit_policy(name), using, least) for using in ("all", "improvable")]
    rows.append(against_scip("wide", *wide_policy(), "improvable", 100, people=15))
    batches, alone = map(list, zip(*rows, strict=True))
    header = ["Spec", "Using", "upstep", "SCIP solves", "Ratio", "With building", "Ratio", "At least", ""]
    yield Grid("Flipsets in a batch, for each denied person", header, batches)
    yield Grid("Flipsets for one person alone", [*header, "Cost over SCIP's"], alone)
    yield against_peers()
