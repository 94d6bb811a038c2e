"""Imports of what optbinning, scorecardpy and statsmodels give, against each library's own scores."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

from upstep import DataError, ModelError, Policy, Spec
from upstep.errors import ReferralWarning, UpstepError, UpstepWarning

JOBS = ["clerk", "own business, small", "driver's mate", "nurse", *(f"long trade name {n}" for n in range(6))]
CODES = {"no record": [-9], "no trades": -8}


def spec_of(*names, refer=(), **keys):
    features = {name: {"role": "unactionable"} | keys.get(name, {}) for name in [*names, *keys]}
    return Spec(features=features, refer=[{"when": when, "reason": "knocked out"} for when in refer])


def saved(table, folder, **options):
    table.to_csv(folder / "table.csv", **options)
    return folder / "table.csv"


def written(text, folder):
    (folder / "table.csv").write_text(text)
    return folder / "table.csv"


@pytest.fixture(scope="module")
def people():
    random, rows = np.random.default_rng(0), 1200
    X = pd.DataFrame(
        {
            "Debt": random.integers(0, 60, rows).astype(float),
            "Ratio": random.random(rows) / 3,
            "Late": random.integers(0, 6, rows),
            "Job": random.choice(JOBS, rows),
            "Region": random.integers(1, 5, rows),
            "Owner": random.random(rows) < 0.4,
        }
    )
    risk = X.Debt / 20 + 6 * X.Ratio + X.Late / 3 + X.Job.map(JOBS.index) / 4 + (X.Region > 2) - X.Owner
    X["bad"] = (risk + random.logistic(size=rows) > 4.5).astype(int)
    X.loc[::11, "Debt"], X.loc[3::12, "Job"] = np.nan, None
    X.loc[X.index[X.bad == 1][::7], "Late"], X.loc[2::17, "Late"] = -9, -8
    return X


def fit_scorecard(X, names=("Debt", "Late", "Job", "Region", "Owner"), codes=None, binning=(), **options):
    from optbinning import BinningProcess, Scorecard

    process = BinningProcess(
        list(names),
        categorical_variables=["Job", "Region", "Owner"],
        max_n_bins=3,
        binning_fit_params={"Late": {"special_codes": codes or [-9, -8]}} | dict(binning),
    )
    scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = Scorecard(process, LogisticRegression(), "pdo_odds", scale, **options)
    return card.fit(X, X.bad, metric_special="empirical", metric_missing="empirical")


@pytest.fixture(scope="module", params=["list", "dict"])
def scorecard(request, people):
    if request.param == "list":
        return fit_scorecard(people)
    groups = {"Job": {"user_splits": np.array([JOBS[:3], JOBS[3:]], object)}}
    return fit_scorecard(people, codes=CODES, binning=groups | {"Region": {"user_splits": [[1, 2], [3, 4]]}})


CARD_SPEC = spec_of("Debt", "Job", "Region", "Owner", Late={"special": [-9, -8]})


def assert_scores(policy, X, totals, cutoff):
    np.testing.assert_allclose(policy.score(X), totals - cutoff, atol=1e-9)
    assert (policy.decide(X) == (totals >= cutoff)).all()


@pytest.mark.parametrize("style", ["summary", "detailed"])
@pytest.mark.parametrize("form", ["frame", "csv", "csv without index"])
def test_optbinning_table_as_it_comes(tmp_path, people, scorecard, style, form):
    table, totals = scorecard.table(style), scorecard.score(people)
    table = table if form == "frame" else saved(table, tmp_path, index=form == "csv")
    cutoff = np.sort(totals)[600]  # many rows sit on it
    with pytest.warns(UpstepWarning, match="edges are rounded.*no special codes of 'Debt'"):
        assert_scores(Policy.from_table(table, CARD_SPEC, people, cutoff=cutoff), people, totals, cutoff)
    with warnings.catch_warnings(action="error"):
        Policy.from_table(
            table, CARD_SPEC, people.assign(old=totals.round(1)), cutoff=round(cutoff, 1), scores="old"
        )


@pytest.mark.parametrize(
    "bin",
    [
        np.array(["A", "it's, B"]),
        np.array(["A", "it's, B"], object),
        ["A", "it's, B"],
        list(np.array(["A", "it's, B"])),
        pd.array(["A", "it's, B"], "str"),
        pd.array(["A", "it's, B"], "string[python]"),
        pd.Categorical(["A", "it's, B"], ["A", "C", "it's, B"]),
        pd.Index(["A", "it's, B"]),
        np.array([1, 20]),
        np.array([0.5, 2]),
        pd.array([1, 20]),
        np.array([True, False]),
    ],
    ids=lambda bin: " ".join(str(bin).split()),
)
def test_a_bin_of_categories_however_it_prints(bin):
    table = {"Variable": ["x", "x"], "Bin": [str(bin), "['C']"], "Points": [7, 3]}
    policy = Policy.from_table(table, spec_of("x"), cutoff=0)
    assert policy.score(pd.DataFrame({"x": [*map(str, bin), "C"]})).tolist() == [7, 7, 3]


def test_a_bin_that_pandas_cut_short_is_refused_from_a_file_only(tmp_path):
    trades = pd.array([f"trade {n}" for n in range(150)], "str")
    table = pd.DataFrame({"Variable": "x", "Bin": [trades, trades[:1] + "x"], "Points": [7, 3]})
    assert len(Policy.from_table(table, spec_of("x"), cutoff=0).weights["x"]) == 151
    with pytest.raises(ModelError, match="cut short"):
        Policy.from_table(saved(table, tmp_path), spec_of("x"), cutoff=0)


def test_special_lines_need_their_codes(people, scorecard):
    unlisted, scored = spec_of(*CARD_SPEC.features), people.assign(old=scorecard.score(people))
    with pytest.raises(ModelError, match="does not say which values of Late"):
        Policy.from_table(scorecard.table("detailed"), unlisted, people, cutoff=500)
    with pytest.raises(ModelError, match=rf"row {(people.Late < 0).argmax()} gets .* special codes"):
        Policy.from_table(scorecard.table(), unlisted, scored, cutoff=500, scores="old")


def test_rounded_edges_are_caught_by_the_scores_and_the_fitted_scorecard_is_exact(
    upstep, tmp_path, monkeypatch, people
):
    names = ["Ratio", "Late", "Job"]
    card = fit_scorecard(people, names, CODES)
    scored = people.assign(old=card.score(people))
    assert_scores(Policy.from_table(card, spec_of(*names), cutoff=490), people, scored.old, 490)

    monkeypatch.chdir(tmp_path)
    scored.to_csv("people.csv")
    card.table().to_csv("card.csv")
    Path("spec.toml").write_text(spec_of("Ratio", "Job", Late={"special": [-9, -8]}).to_toml())
    line = "import card.csv --spec spec.toml --data people.csv --cutoff 490 --out model.json"
    assert "rounded edges" in upstep(f"{line} --scores old", 1)
    assert not Path("model.json").exists()
    assert_scores(
        Policy.from_table(card, Spec.from_toml("spec.toml"), "people.csv", cutoff=490),
        people,
        scored.old,
        490,
    )


@pytest.mark.parametrize(
    "options", [{"intercept_based": True, "rounding": True}, {"reverse_scorecard": True}]
)
def test_a_fitted_scorecard_on_float32(people, options):
    X = people.assign(Ratio=(people.Ratio * 3).round(1).astype("float32"))
    card = fit_scorecard(
        X, ["Ratio", "Late", "Job"], binning={"Ratio": {"user_splits": [0.3, 0.7]}}, **options
    )
    totals, sign = card.score(X), -1 if "reverse_scorecard" in options else 1
    cutoff = np.sort(totals)[600]
    policy = Policy.from_table(
        card, spec_of("Ratio", "Late", "Job"), X, cutoff=cutoff, lower_is_better=sign < 0
    )
    assert_scores(policy, X, sign * totals, sign * cutoff)


def test_a_category_with_no_bin_is_never_given_zero(people, scorecard):
    X = people.assign(Job=people.Job.mask(people.index < 30, "pilot"), old=scorecard.score(people))
    listed = CARD_SPEC.replace_features({"Job": {"categories": [*JOBS, "pilot"]}})
    for source in (scorecard, scorecard.table()):
        with pytest.warns(ReferralWarning, match="30 of 1,200") as caught:
            policy = Policy.from_table(source, CARD_SPEC, X, cutoff=500, scores="old")
        assert len(caught) == 1
        assert "pilot" not in policy.weights["Job"]
        with pytest.raises(ModelError, match="pilot"):
            Policy.from_table(source, listed, X, cutoff=500)


@pytest.mark.parametrize("form", ["dict", "frame", "csv"])
def test_scorecardpy_card(form):
    """The real library wrote the card and the scores, on synthetic rows: see scorecardpy_card/make.py."""
    folder = Path(__file__).parent / "scorecardpy_card"
    X, frame = pd.read_csv(folder / "scored.csv"), pd.read_csv(folder / "card.csv", index_col=[0, 1])
    card = {name: lines.droplevel(0) for name, lines in frame.groupby(level=0)}
    source = {"dict": card, "frame": frame, "csv": folder / "card.csv"}[form]
    spec = spec_of("Debt", "Months", "Late", "Job", "Home")
    for reference in (None, X):
        assert_scores(Policy.from_table(source, spec, reference, cutoff=456), X, X.score, 456)
    with pytest.raises(ModelError, match="row 5 gets 312 there and 311 here"):
        Policy.from_table(source, spec, X.assign(score=X.score + (X.index == 5)), cutoff=456, scores="score")
    with pytest.raises(DataError, match="holds no scores"):
        Policy.from_table(source, spec, X.assign(score=np.nan), cutoff=456, scores="score")


def fit_logit(X, formula):
    import statsmodels.formula.api as smf

    return smf.logit(formula, X).fit(disp=0)


@pytest.mark.parametrize(
    "formula",
    [
        "bad ~ Q('Debt ratio') + Job + C(Region) + Owner",
        "bad ~ 0 + C(Job) + C(Region, Treatment(reference=3)) + Q('Debt ratio') + C(Owner)",
        "bad ~ C(Q('Job'), Treatment('nurse')) + Region",
    ],
)
def test_statsmodels_results(tmp_path, people, formula):
    X = people.dropna().rename(columns={"Ratio": "Debt ratio"})
    results = fit_logit(X, formula)
    params, summary = results.params, results.summary2()
    spec = spec_of("Debt ratio", "Job", "Region", Owner={"role": "improvable", "direction": "up"})
    sources = [params, params.to_frame(), params.to_dict(), summary, summary.tables[1]]
    for place, (table, header) in enumerate([(params, True), (params, False), (summary.tables[1], True)]):
        sources.append(saved(table, tmp_path, header=header).rename(tmp_path / f"{place}.csv"))
    for source in sources:
        policy = Policy.from_table(source, spec, X, lower_is_better=True)
        assert_scores(policy, X, -results.fittedvalues, 0)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("bad ~ C(Region, Sum)", "treatment coding"),
        ("bad ~ C(Region) * Owner", "interaction"),
        ("bad ~ np.sqrt(Ratio)", "not a feature"),
        ("bad ~ Ratio:C(Region)", "not a feature"),
    ],
)
def test_a_term_that_is_no_slope_or_dummy_is_refused(people, formula, cause):
    with pytest.raises(ModelError, match=cause):
        Policy.from_table(fit_logit(people, formula).params, spec_of("Ratio", "Region", "Owner"), people)


CARD = "feature,value,points\nbase,,100.1\nAge,< 30,17.6\n,>= 30,20.3\nJob,Office,0.7\n,Sales,-3\n"
FEW = pd.DataFrame({"Age": [25, 25, 45, 45], "Job": ["Office", "Sales"] * 2})


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_an_imported_table_keeps_its_points(upstep, tmp_path, lower_is_better):
    spec = spec_of("Age", "Job")
    policy = Policy.from_table(written(CARD, tmp_path), spec, cutoff=118.4, lower_is_better=lower_is_better)
    policy.with_spec(budget=3).save(tmp_path / "model.json")
    upstep(f"export {tmp_path}/model.json --out {tmp_path}/points.csv")
    assert pl.read_csv(tmp_path / "points.csv")["points"].to_list() == [100.1, 118.4, 17.6, 20.3, 0.7, -3]
    approved = [True, True, False, True] if lower_is_better else [True, False, True, False]  # the first ties
    for rule in (policy, Policy.from_table(tmp_path / "points.csv", spec)):
        assert rule.decide(FEW).tolist() == approved
    with pytest.raises(UpstepError, match="imported in points"):
        policy.points_table(base_points=500)


def test_a_baseline_in_points_is_announced(tmp_path):
    with pytest.warns(UpstepWarning, match="no line for 'Farm', so that gets 0"):
        spec = spec_of("Age", Job={"categories": ["Farm", "Office", "Sales"]})
        assert Policy.from_table(written(CARD, tmp_path), spec, cutoff=0).weights["Job"]["Farm"] == 0


def test_the_pooled_category_survives_a_points_table():
    pooled = spec_of(Job={"categories": ["Office", "Sales", "(other)"], "other": "(other)"})
    policy = Policy.from_linear([1, -1, 2], -1.5, pooled)
    X = pd.DataFrame({"Job": ["Office", "Sales", "Pilot"] * 10 + ["Diver"]})
    for spec, reference in [(pooled, None), (spec_of("Job"), None), (spec_of("Job"), X)]:
        again = Policy.from_table(policy.points_table(), spec, reference)
        assert again.decide(X).tolist() == [False, False, True] * 10 + [True]
        assert "Diver" not in again.weights["Job"]


def test_rare_categories_that_only_the_rows_name_stay_out_of_the_file(tmp_path):
    X = pd.DataFrame({"Job": ["Office"] * 20 + ["Astronaut"], "Town": ["Leeds"] * 20 + ["Tinyville"]})
    with pytest.warns(UpstepWarning, match="Astronaut"):
        policy = Policy.from_table({"const": -1, "Job[T.Office]": 2}, spec_of("Job", "Town"), X)
    assert policy.score(X).tolist() == pytest.approx([1] * 20 + [-1])
    policy.save(tmp_path / "model.json")
    assert {
        name: list(own) for name, own in json.loads((tmp_path / "model.json").read_text())["weights"].items()
    } == {
        "Job": ["Office", "(other)"],
        "Town": ["Leeds", "(other)", "(missing)"],
    }
    with pytest.raises(ModelError, match="under 10 reference rows"):
        Policy.from_linear([1, 2], 0, spec_of("Job"), X)


def test_valid_ranges_and_knock_outs_survive(tmp_path):
    table = written(CARD.replace("base", "basepoints") + "Band,1,5\n,2,6\n", tmp_path)
    X = pd.DataFrame({"Age": [25, 200, 45, 45], "Job": ["Office", "Sales", "Bankrupt", "Sales"], "Band": 1})
    for job in ({}, {"categories": ["Office", "Sales", "Bankrupt"]}):
        spec = spec_of(Age={"valid": [18, 99]}, Job=job, Band={"valid": [1, 2]}, refer=["Job == 'Bankrupt'"])
        with pytest.warns(ReferralWarning, match="2 of 4") as caught:
            policy = Policy.from_table(table, spec, X, cutoff=120)
        assert len(caught) == 1
        with pytest.warns(ReferralWarning):
            decisions = policy.decisions(X)
        assert decisions["decision"].to_list() == ["approve", "refer", "refer", "approve"]
        assert decisions["problem"][2] == "knocked out"
    assert (
        Policy.from_table(table, spec_of("Age", "Job", "Band"), X[::3], cutoff=0).spec.features["Age"].valid
        is None
    )


@pytest.mark.filterwarnings("ignore::upstep.errors.ReferralWarning")
def test_a_knock_out_on_a_number_survives_its_becoming_categories(tmp_path):
    table = written("feature,value,points\nBand,10,5\n,1,6\n,2,7\n", tmp_path)
    policy = Policy.from_table(table, spec_of("Band", refer=["Band > 2"]), cutoff=7)
    decisions = policy.decisions(pd.DataFrame({"Band": [1, 2, 10]}))
    assert decisions["decision"].to_list() == ["deny", "approve", "refer"]


def test_a_table_of_risk_that_is_taken_for_merit_brings_a_warning(loans):
    spec = Spec(label="Repaid", favorable="yes", features={"DebtToIncome": {"role": "unactionable"}})
    risk = {"const": -2.5, "DebtToIncome": 0.07}
    with pytest.warns(UpstepWarning, match="approves the worst applicants"):
        Policy.from_table(risk, spec, loans)
    with warnings.catch_warnings(action="error"):
        Policy.from_table(risk, spec, loans, lower_is_better=True)
