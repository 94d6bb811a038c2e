"""Write a card and its scores with the real scorecardpy, on synthetic applicants.

scorecardpy does not run on pandas 3, so the tests read what this script left. To run it again:

    uv run --no-project --with scorecardpy==0.1.9.7 --with "pandas<2.2" --with "numpy<2" \
        --with "setuptools<80" tests/models/scorecardpy_card/make.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
import scorecardpy as sc
from sklearn.linear_model import LogisticRegression

random, rows = np.random.default_rng(0), 600
jobs = {"clerk": 0.1, "own business, small": 0.9, "driver": 1, "nurse": -1, "teacher": -0.9, "none": 2}
people = pd.DataFrame(
    {
        "Debt": random.integers(0, 600, rows) / 10,
        "Months": random.integers(0, 60, rows),
        "Late": random.integers(0, 6, rows),
        "Job": random.choice(list(jobs), rows),
        "Home": random.choice(["own", "rent", "family"], rows),
    }
)
risk = people.Debt / 20 - people.Months / 25 + people.Late / 3 + people.Job.map(jobs) - (people.Home == "own")
people["bad"] = (risk + random.logistic(size=rows) > 1.5).astype(int)
people.loc[::11, "Debt"] = np.nan
people.loc[1::13, "Late"] = -9
people.loc[2::17, "Late"] = -8
people.loc[3::12, "Job"] = np.nan
people.loc[4::14, "Home"] = np.nan

bins = sc.woebin(
    people,
    "bad",
    breaks_list={"Debt": ["15%,%missing", 30, 45.5], "Home": ["own", "rent%,%family%,%missing"]},
    special_values={"Late": [-9, -8]},
    no_cores=1,
)
woe = sc.woebin_ply(people, bins, no_cores=1).drop(columns="bad").sort_index(axis=1)
card = sc.scorecard(bins, LogisticRegression().fit(woe, people["bad"]), woe.columns)
pd.concat(card).to_csv(Path(__file__).with_name("card.csv"))
people["score"] = sc.scorecard_ply(people, card)["score"]
people.head(200).to_csv(Path(__file__).with_name("scored.csv"), index=False)
