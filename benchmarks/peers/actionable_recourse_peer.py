# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "actionable-recourse==1.0.1", "numpy<2", "pandas<2", "cplex", "mip", "matplotlib", "setuptools",
# ]
# ///
"""Advise the people in FOLDER/task.json with actionable-recourse, and write FOLDER/result.json."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from recourse import ActionSet, RecourseBuilder

folder = Path(sys.argv[1])
task = json.loads((folder / "task.json").read_text())
actions = ActionSet(pd.DataFrame(task["table"], columns=list(task["features"])))
for name, feature in task["features"].items():
    actions[name].actionable = feature["role"] != "unactionable"
    actions[name].bounds = (feature["min"], feature["max"])
    actions[name].step_direction = {"up": 1, "down": -1}.get(feature["direction"], 0)
rule = {"coefficients": np.array(task["coef"]), "intercept": task["intercept"]}
actions.set_alignment(rule["coefficients"])

start, after = time.perf_counter(), []
for person in np.array(task["people"]):
    found = RecourseBuilder(action_set=actions, x=person, **rule).fit()
    after.append((person + np.nan_to_num(found["actions"])).tolist())
(folder / "result.json").write_text(json.dumps({"seconds": time.perf_counter() - start, "after": after}))
