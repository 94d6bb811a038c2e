# /// script
# requires-python = "==3.11.*"
# dependencies = ["dice-ml==0.12", "pandas<3"]
# ///
"""Advise the people in FOLDER/task.json with DiCE's default method, and write FOLDER/result.json."""

import json
import sys
import time
from pathlib import Path

import dice_ml
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

folder = Path(sys.argv[1])
task = json.loads((folder / "task.json").read_text())
names = list(task["features"])
table, people = (pd.DataFrame(task[key], columns=names).astype(int) for key in ("table", "people"))
model = LogisticRegression()
model.coef_, model.intercept_, model.classes_ = (
    np.array([task["coef"]]),
    np.array([task["intercept"]]),
    np.arange(2),
)
data = dice_ml.Data(
    dataframe=table.assign(y=model.predict(table)), continuous_features=names, outcome_name="y"
)
explainer = dice_ml.Dice(data, dice_ml.Model(model=model, backend="sklearn"))
movable = {name: feature for name, feature in task["features"].items() if feature["role"] != "unactionable"}

start, after = time.perf_counter(), []
for row in range(len(people)):
    person = people[row : row + 1]
    ranges = {
        name: [int(person[name].iloc[0]) if f["direction"] == "up" else f["min"], f["max"]]
        for name, f in movable.items()
    }
    found = explainer.generate_counterfactuals(
        person, 1, desired_class=1, features_to_vary=list(movable), permitted_range=ranges, random_seed=1
    )
    example = found.cf_examples_list[0]
    best = example.final_cfs_df if example.final_cfs_df_sparse is None else example.final_cfs_df_sparse
    after.append(best[names].iloc[0].astype(float).tolist())
(folder / "result.json").write_text(json.dumps({"seconds": time.perf_counter() - start, "after": after}))
