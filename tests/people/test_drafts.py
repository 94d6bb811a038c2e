"""What `init` leaves out, and what drafts, models and reports keep to themselves."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from upstep import Policy, Spec, StrategicClassifier, baselines, draft_spec


@pytest.mark.parametrize("saves", [1, 2])
@pytest.mark.parametrize("sample", [{"frac": 0.8}, {"frac": 0.02}, {"frac": 1, "replace": True}])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_index_that_pandas_wrote_is_left_out(tmp_path, loans, sample, kind, saves):
    table = loans.drop("ApplicantID").to_pandas()
    table = table.reset_index(names="Unnamed: 0") if saves == 2 else table
    getattr(table.sample(**sample, random_state=0), f"to_{kind}")(tmp_path / "table")
    text = draft_spec(tmp_path / "table", "Repaid", "yes")
    assert list(tomllib.loads(text)["features"]) == loans.columns[1:-1]
    assert text.count("it looks like the row number") == saves


def test_serial_numbers_are_an_id_whatever_their_name(loans):
    table = (
        loans.drop("ApplicantID").with_row_index("Case", 70_000).sample(fraction=0.2, shuffle=True, seed=0)
    )
    assert tomllib.loads(draft_spec(table, "Repaid", "yes"))["id"] == "Case"


@pytest.mark.parametrize("name", ["Savings", "Contract", "Owner"])
def test_a_draft_runs_beside_a_failed_formula_and_says_so(upstep, folder, loans, name):
    table = loans.with_columns(Owner=np.where(np.arange(len(loans)) % 3, "yes", "no")).cast(pl.String)
    table[7, name] = "#DIV/0!"
    table.write_csv("bad.csv")
    assert f"In {name}, the cell in row 7 cannot be read" in upstep(
        "init bad.csv --label Repaid --favorable yes --force"
    )
    assert "3,999 training rows" in upstep("fit bad.csv --spec spec.toml --out model.json", 4)
    feature = Policy.load("model.json").spec.features[name]
    assert (feature.missing, feature.other, feature.categorical) == (False, None, name == "Contract")


@pytest.mark.parametrize("role", ["unactionable", "improvable"])
def test_no_file_holds_an_extreme_or_a_rare_category(upstep, folder, loans, role):
    table = loans[:2000].cast({"Income": pl.Float64})
    table[5, "Income"], table[6, "Income"], table[5, "StatedPurpose"] = 987654, -4321.5, "Lighthouse"
    table.write_csv("past.csv")
    upstep("init past.csv --label Repaid --favorable yes --out draft.toml")
    features = {name: {"role": role} for name in ("Income", "StatedPurpose", "Savings")}
    Path("bare.toml").write_text(Spec(label="Repaid", favorable="yes", features=features).to_toml())
    for spec in ("draft", "bare"):
        printed = upstep(f"fit past.csv --spec {spec}.toml --out model.json")
        upstep("report model.json past.csv --out report.html")
        for text in (
            printed,
            *(Path(name).read_text() for name in ("draft.toml", "model.json", "report.html")),
        ):
            assert not re.search(r"Lighthouse|987,?654|-4,?32[12]", text)
        stated = json.loads(Path("model.json").read_text())["spec"]["features"]["Income"]
        assert -4321.5 < stated["min"] < 15_000 < 150_000 < stated["max"] < 500_000


def test_rare_and_new_categories_share_a_weight_unless_the_spec_names_them(loans, loan_spec):
    table = loans.clone()
    table[5, "StatedPurpose"], table[6, "StatedPurpose"], table[7, "StatedPurpose"] = "Boat", "Kiln", "Tax"
    spec = loan_spec.replace_features({"StatedPurpose": {"categories": "auto"}})
    spec = spec.replace(rules=[{"when": "StatedPurpose == 'tax'", "require": "Savings >= 0"}])
    policy = StrategicClassifier(spec).fit(table).policy_
    assert list(policy.weights["StatedPurpose"]) == [
        "Business",
        "Car",
        "Consolidation",
        "Home",
        "Tax",
        "(other)",
    ]
    scores = {
        policy.score(table[0].with_columns(StatedPurpose=pl.lit(own)))[0] for own in ("Boat", "Kiln", "New")
    }
    assert len(scores) == 1
    assert np.isfinite(scores.pop())


def test_a_model_holds_nobodys_own_median_or_decile():
    amounts = np.random.default_rng(0).lognormal(3, 1, 501)
    table = pl.DataFrame({"debt": [*amounts, *[None] * 20], "good": [0, 1] * 260 + [1]})
    features = {"debt": {"role": "improvable", "disclose_cost": 1}}
    policy = baselines.logistic_regression(Spec(label="good", favorable=1, features=features), table)
    disclosed, edges = policy.spec.features["debt"].disclose_value, policy.reference.features["debt"].edges
    assert not np.isin([disclosed, *edges], amounts).any()
    assert not np.isin(policy.reference.band_tops, policy.score(table[:501])).any()
    shares = [np.mean(amounts <= own) for own in (disclosed, *edges)]
    assert shares == pytest.approx([0.5, *np.arange(1, 10) / 10], abs=0.015)
