import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from plain import PAPERS_PEOPLE
from randomness import as_table, random_case

from upstep import ModelError, Policy

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize("seed", range(20))
def test_any_policy_survives_its_file_and_a_points_table(tmp_path, seed):
    policy, values = random_case(seed, continuous=True, size=6, people=200)
    table = as_table(policy.spec, values)
    policy.save(tmp_path / "model.json")
    loaded = Policy.load(tmp_path / "model.json")
    assert (loaded.spec, loaded.weights, loaded.intercept) == (policy.spec, policy.weights, policy.intercept)
    again = Policy.from_table(policy.points_table(), policy.spec)
    np.testing.assert_allclose(again.score(table), policy.score(table) * 20 / np.log(2), atol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_a_points_table_keeps_the_ties(seed):
    policy, values = random_case(seed, size=6, people=200)
    tied = Policy.from_linear(policy.coef, -replace(policy.card, intercept=0).score(values)[0], policy.spec)
    table = as_table(policy.spec, values[:1])
    assert tied.score(table)[0] == 0
    assert Policy.from_table(tied.points_table(), tied.spec).decide(table)[0]


def test_points_double_the_odds_where_they_say(loan_policy, loans):
    points = loan_policy.points_table(base_points=500, base_odds=4, double_odds=30)
    totals = Policy.from_table(points, loan_policy.spec, cutoff=0).score(loans)
    chance = loan_policy.favorable_probability(loans)
    np.testing.assert_allclose(totals, 500 + 30 * np.log2(chance / (1 - chance) / 4), atol=1e-6)


def test_a_trained_policy_survives_its_file_and_pickling(tmp_path, loan_policy, loans):
    loan_policy.save(tmp_path / "model.json")
    for copy in (Policy.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(loan_policy))):
        assert copy.decisions(loans).equals(loan_policy.decisions(loans))
        assert copy.flipsets(loans).to_polars().equals(loan_policy.flipsets(loans).to_polars())
    with pytest.raises(ValueError, match="read-only"):
        loan_policy.coef[0] = 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_of_each_format_opens_whole(tmp_path, version):
    saved = FORMATS / f"model-{version}.json"
    Policy.load(saved).save(tmp_path / "again.json")
    expected = json.loads(saved.read_text()) | {"version": 2}
    if version == 1:
        expected["spec"] |= PAPERS_PEOPLE
    assert json.loads((tmp_path / "again.json").read_text()) == expected


def test_a_model_of_format_1_keeps_its_scores_advice_and_figures():
    """The answers are those of the release that wrote the model, for synthetic applicants."""
    policy, answers = (
        Policy.load(FORMATS / "model-1.json"),
        json.loads((FORMATS / "answers-1.json").read_text()),
    )
    table, scores, reasons, advice = map(list, zip(*(row.values() for row in answers["rows"]), strict=True))
    assert policy.score(table).tolist() == scores
    assert list(map(list, policy.decisions(table).select("^reason_.*$").rows())) == reasons
    assert list(map(str, policy.flipsets(table, alternatives=2))) == advice
    assert policy.evaluate(table).figures() == pytest.approx(
        answers["figures"] | {"referred": 0} | PAPERS_PEOPLE
    )


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda model: model.pop("intercept"), "intercept: this key is required"),
        (lambda model: model.update(version=3), "version 3, which needs a newer upstep"),
        (lambda model: model.pop("format"), "not an upstep model"),
        (lambda model: model.update(intercept=float("nan")), "intercept.*finite"),
        (lambda model: model["weights"]["Contract"].pop("Casual"), "Contract has no weight for 'Casual'"),
        (lambda model: model["spec"]["features"]["Savings"].pop("step"), "lacks"),
        (lambda model: model["reference"]["features"]["Income"]["counts"].pop(), "counts of Income"),
    ],
)
def test_a_damaged_model_names_its_fault(folder, damage, cause):
    model = json.loads(Path("model.json").read_text())
    damage(model)
    Path("model.json").write_text(json.dumps(model))
    with pytest.raises(ModelError, match=cause):
        Policy.load("model.json")


@pytest.mark.parametrize("contents", [b"", b'{"format": "ups', pickle.dumps([1]), b"[" * 100_000])
def test_a_file_that_is_no_model_is_refused(tmp_path, contents):
    (tmp_path / "model.json").write_bytes(contents)
    with pytest.raises(ModelError, match="not valid JSON"):
        Policy.load(tmp_path / "model.json")
