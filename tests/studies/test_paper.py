"""What `reproduce` says of its figures is true of them."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from upstep.studies.paper import EDUCATION, reproduce


@pytest.fixture(scope="module")
def result(shared):
    return reproduce(shared / "data/credit.csv", 12)


def test_the_baseline_keeps_an_ordinary_classifier_s_accuracy(result, credit):
    X, y = credit.iloc[:, 1:], credit.iloc[:, 0]
    X = (X - X.mean()) / X.std()
    static = balanced_accuracy_score(y, LogisticRegression(class_weight="balanced").fit(X, y).predict(X))
    baseline = result.table_1.filter(recourse_weight=0)
    assert baseline["accuracy"].to_list() == pytest.approx([static] * 5, abs=0.01)


def test_recourse_is_bought_with_accuracy_until_everyone_is_approved(result):
    sweep = result.sweep.filter(pl.col("recourse_weight") % 0.5 == 0)
    assert (np.diff(sweep["recourse"]) > 0).all()
    assert (np.diff(sweep["accuracy"]) < 0).all()
    assert sweep["recourse"][-1] == 1


def test_eta_stops_people_lowering_their_education_and_little_else(result):
    for weight in (0, 1):
        free, penalised = (result.runs.filter(recourse_weight=weight, eta=eta) for eta in (0, 1000))
        assert 0 < (free["lowering"] > 0).sum() < len(free)
        assert penalised["lowering"].max() == 0
        assert penalised["objective"].to_list() == pytest.approx(free["objective"].to_list(), abs=0.01)


def test_the_person_of_table_2_shows_the_paper_s_point(result):
    person = result.example
    free, penalised = person.moved[:, EDUCATION]
    assert free < person.original[EDUCATION] <= penalised
    assert ((person.costs > 0) & (person.costs <= 2)).all()


def test_the_command_writes_means_and_spreads_of_its_runs(upstep, shared, tmp_path):
    command = f"reproduce --data {shared}/data/credit.csv --out {tmp_path}"
    printed = upstep(f"{command} --splits 2")
    runs, table = (
        pl.read_csv(tmp_path / f"{name}.csv").filter(recourse_weight=0, eta=0) for name in ("runs", "table_1")
    )
    mean, spread = runs["accuracy"].mean(), runs["accuracy"].std()
    assert table.select("accuracy", "accuracy_sd").row(0) == pytest.approx((mean, spread))
    assert f"{mean:.1%} ± {100 * spread:.1f} (50.75%)" in printed
    assert (tmp_path / "figure_1.png").stat().st_size > 10_000
    assert "at least 2 splits" in upstep(f"{command} --splits 1", 1)
