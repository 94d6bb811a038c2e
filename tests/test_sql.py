import sqlite3

import pandas as pd
import pytest
from plain import feature, rule_of
from randomness import as_table, random_case


def test_sql_keeps_names_as_text_and_never_scores_an_unknown():
    name, level = 'x"; DROP TABLE t; --', "O'Neil"
    policy = rule_of([1, -1, 1], 0, **{name: feature(categories=[level, "É"]), "n": feature()})
    table = pd.DataFrame({name: [level, "É", "other", level, level], "n": [0, 0, 0, None, "many"]})
    with sqlite3.connect(":memory:") as database:
        table.to_sql('my "table"', database)
        assert [row[-1] for row in database.execute(policy.to_sql('my "table"'))] == [1, 0, None, None, None]


@pytest.mark.parametrize("seed", range(20))
def test_any_policy_decides_alike_in_sql(seed):
    policy, values = random_case(seed, continuous=True, size=6, people=200)
    table = as_table(policy.spec, values)
    with sqlite3.connect(":memory:") as database:
        table.to_pandas().to_sql("applicants", database)
        assert pd.read_sql(policy.to_sql(), database).approved.tolist() == policy.decide(table).tolist()
