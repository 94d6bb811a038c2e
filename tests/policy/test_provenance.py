"""What a model says of how it was made, on synthetic applicants."""

from importlib.metadata import version

import numpy as np
import polars as pl
import pytest

from upstep import Goal, ModelError, Policy, Spec, StrategicClassifier, baselines
from upstep.people.hashing import hash_rows

pytestmark = pytest.mark.filterwarnings("ignore::upstep.errors.ReferralWarning")


def with_cell(table, column, row, value):
    return table.with_columns(table[column].clone().scatter(row, value))


def test_the_file_keeps_the_version_and_the_settings(loan_spec, loans, tmp_path):
    asked = {"recourse_weight": 0.1, "class_weight": {"no": np.int64(3)}, "goal": Goal(max_gaming=0.2)}
    StrategicClassifier(loan_spec, **asked).fit(loans[:500]).policy_.save(tmp_path / "model.json")
    made = Policy.load(tmp_path / "model.json").with_cutoff(loans, score=1).provenance
    assert (made.upstep_version, made.method, made.training_rows.count) == (version("upstep"), "upstep", 500)
    expected = asked | {"goal": {"max_gaming": 0.2}, "response": "feasible", "direction_penalty": "inf"}
    assert {name: made.settings[name] for name in expected} == expected


def test_the_same_rows_match_however_they_come(usual_policy, loans, tmp_path, monkeypatch):
    for part, rows in enumerate(loans.sample(fraction=1, shuffle=True, seed=0).iter_slices(1500)):
        rows.select(reversed(loans.columns)).write_csv(tmp_path / f"{part}.csv", separator=";")
    narrow = loans.with_columns(pl.col(pl.Float64).cast(pl.Float32))
    monkeypatch.setattr("upstep.files.part.MAX_PART_ROWS", 700)
    assert all(usual_policy.trained_on(own) for own in (loans, tmp_path, narrow, loans.to_pandas()))
    assert usual_policy.trained_on(loans.drop("Repaid"), loans["Repaid"], sample_weight=np.ones(len(loans)))


def test_any_change_shows(usual_policy, loans):
    other = {"yes": "no", "no": "yes"}[loans["Repaid"][7]]
    changed = [
        loans[1:],
        with_cell(loans, "Income", 7, loans["Income"][7] + 1),
        with_cell(loans, "Repaid", 7, other),
        with_cell(loans, "Income", [7, 8], loans["Income"][[8, 7]]),
        loans.rename({"Income": "Savings", "Savings": "Income"}),
    ]
    assert not any(usual_policy.trained_on(own) for own in changed)
    assert not usual_policy.trained_on(loans, sample_weight=np.full(len(loans), 2))


def test_referred_rows_are_hashed_whatever_the_rule_now_refers(loan_spec, loans):
    table = with_cell(with_cell(loans, "Repaid", 3, None), "StatedPurpose", 3, "Rare")
    policy = baselines.logistic_regression(
        loan_spec.replace_features({"StatedPurpose": {"categories": "auto"}}), table
    )
    stricter = policy.with_spec(refer=[{"when": "DebtToIncome >= 45", "reason": "Too much debt"}])
    assert policy.trained_on(table)
    assert stricter.trained_on(table)
    assert not policy.trained_on(with_cell(table, "Income", 3, 1))


def test_the_hash_never_changes():
    spec = Spec(features={"a": {"role": "unactionable"}, "b": {"role": "unactionable"}})
    for zero, blank in ((0.0, np.nan), (-0.0, -np.nan)):
        values = np.array([[zero, 1.5], [blank, 2]])
        assert hash_rows(spec, values, np.array([True, False]), np.ones(2)) == 8256162727803580635


def test_an_import_has_a_version_but_no_hash(usual_policy, loans):
    policy = Policy.from_table(usual_policy.points_table(), usual_policy.spec, loans)
    assert policy.provenance.upstep_version == version("upstep")
    with pytest.raises(ModelError, match="no hash"):
        policy.trained_on(loans)


def test_the_audit_says_whether_its_table_is_the_training_data(upstep, folder, loans):
    loans[:300].write_csv("some.csv")
    assert "This table is the training data" in upstep("audit model.json loans.csv")
    assert "is not the training data" in upstep("audit model.json some.csv")
