"""Short ways to build specs and policies, and to apply advice as it is written."""

import numpy as np
import pandas as pd

from upstep import Policy, Spec
from upstep.people.partitions import open_labelled
from upstep.people.population import load_population
from upstep.training.settings import Settings
from upstep.training.trainer import Trainer

PAPERS_PEOPLE = {"responsive_share": 1, "budget_spread": 1}


def feature(role="improvable", **keys):
    return {"role": role, "unit_change": 1} | keys if "categories" not in keys else {"role": role} | keys


def rule_of(weights, intercept, response="feasible", rules=(), **features):
    spec = Spec(
        features=features,
        rules=[{"require": r} if isinstance(r, str) else {"when": r[0], "require": r[1]} for r in rules],
    )
    return Policy.from_linear(weights, intercept, spec, response=response)


def gaussian_table(rows=1500, seed=0):
    """Six synthetic features, two of each role, and a label that they all predict."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 6)), columns=list("abcdef"))
    y = (X @ [1, -0.7, 0.8, 0.5, 0.6, -0.4] + random.logistic(size=rows) > 0).to_numpy().astype(int)
    roles = ["improvable"] * 2 + ["manipulable"] * 2 + ["unactionable"] * 2
    return X, y, Spec(features={name: {"role": role} for name, role in zip(X, roles, strict=True)})


def apply_lines(table, lines):
    """Write the `new` of each line of advice into a pandas table."""
    table = table.astype(object)
    for line in lines.dropna(subset="feature").itertuples():
        table.iloc[line.row, table.columns.get_loc(line.feature)] = line.new
    return table


def trainer_for(spec, X, y=None, **settings):
    loaded = load_population(open_labelled(X, y, None, spec), spec, labelled=True)
    return Trainer(loaded.spec, loaded.census, loaded.sample.parts[0].people, Settings(**settings))
