import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from plain import apply_lines, feature
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import LinearSVC

from upstep import ModelError, Policy, Spec, audit_policy
from upstep.errors import ReferralWarning, UpstepWarning

TEXT, NUMBERS = (make_column_selector(**{key: "number"}) for key in ("dtype_exclude", "dtype_include"))


def bins(**options):
    return KBinsDiscretizer(6, **options)


def columns(numbers, text, **options):
    return make_column_transformer(
        (make_pipeline(*numbers), NUMBERS), (make_pipeline(*text), TEXT), **options
    )


PIPELINES = {
    "scaled": lambda: make_pipeline(
        columns([SimpleImputer(add_indicator=True), StandardScaler()], [OneHotEncoder(drop="first")]),
        LogisticRegression(),
    ),
    "binned": lambda: make_pipeline(
        columns(
            [SimpleImputer(strategy="median"), bins()],
            [SimpleImputer(strategy="most_frequent"), OneHotEncoder()],
        ),
        LogisticRegression(),
    ),
    "scaled then binned": lambda: make_pipeline(
        columns(
            [SimpleImputer(), RobustScaler(), bins(encode="ordinal")],
            [OneHotEncoder(handle_unknown="ignore")],
        ),
        RidgeClassifier(),
    ),
    "coded": lambda: make_pipeline(
        columns(
            [SimpleImputer(), SimpleImputer(missing_values=0), MinMaxScaler()],
            [OneHotEncoder(max_categories=3)],
            sparse_threshold=0,
        ),
        SelectKBest(k=8),
        LinearSVC(),
    ),
    "with an indicator beside": lambda: make_pipeline(
        columns([make_union(SimpleImputer(), MissingIndicator()), StandardScaler()], [OneHotEncoder()]),
        LogisticRegression(),
    ),
    "passed through": lambda: make_pipeline(
        make_column_transformer(
            (OneHotEncoder(), ["Contract", "StatedPurpose", "RecentInquiries"]),
            ("drop", ["YearsOfHistory"]),
            remainder="passthrough",
            sparse_threshold=0,
        ),
        LinearDiscriminantAnalysis(),
    ),
}


@pytest.fixture(scope="module")
def table(loans, loan_spec):
    X = loans.to_pandas()[loan_spec.names()]
    X.loc[::17, "StatedPurpose"] = np.nan
    return X, loans["Repaid"].to_numpy()


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize("favorable", ["yes", "no"])
def test_decisions_match_the_pipeline_and_advice_flips_it(table, loan_spec, name, favorable):
    X, y = table
    model, spec = PIPELINES[name]().fit(X, y), loan_spec.replace(favorable=favorable)
    policy = Policy.from_sklearn(model, spec, X)
    assert (policy.decide(X) == (model.predict(X) == favorable)).all()
    np.testing.assert_allclose(np.abs(policy.score(X)), np.abs(model.decision_function(X)), atol=1e-9)
    advice = policy.flipsets(X[:300], "all")
    after = apply_lines(X[:300], advice.to_pandas()).astype(dict.fromkeys(NUMBERS(X), float))
    assert ((model.predict(after) == favorable) == np.isfinite(advice.cost)).all()
    assert audit_policy(policy, X, y).evaluation.static_accuracy == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("favorable", ["yes", "no"])
def test_any_cutoff(table, loan_spec, favorable):
    X, y = table
    model = PIPELINES["scaled"]().fit(X, y)
    policy = Policy.from_sklearn(model, loan_spec.replace(favorable=favorable), X, cutoff=0.8)
    assert (policy.decide(X) == (model.predict_proba(X)[:, int(favorable == "yes")] >= 0.8)).all()


def test_a_bare_classifier_keeps_its_ties():
    X = np.random.default_rng(0).integers(-2, 3, (400, 2)).astype(float)
    model = Perceptron().fit(X, X.sum(axis=1) > 0)
    model.coef_[:], model.intercept_[:] = 1, 0
    assert (
        Policy.from_sklearn(model, Spec(features={"a": feature(), "b": feature()})).decide(X)
        == model.predict(X)
    ).all()


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ([PCA()], "PCA"),
        ([PolynomialFeatures()], "PolynomialFeatures"),
        ([MinMaxScaler(clip=True)], "MinMaxScaler"),
        ([], "RandomForestClassifier"),
    ],
)
def test_an_unsupported_step_is_refused_by_name(steps, name):
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = make_pipeline(*steps, LogisticRegression() if steps else RandomForestClassifier(2)).fit(
        X, X[:, 0] > 0
    )
    with pytest.raises(ModelError, match=name):
        Policy.from_sklearn(model, Spec(features={"a": feature(), "b": feature()}))


def plain_rows(rows=600):
    """Tenths and whole numbers, so that many rows sit on the edges of quantile bins."""
    random = np.random.default_rng(0)
    job = random.choice(np.array(["Office", "Sales", "Farm", None]), rows)
    X = pd.DataFrame(
        {
            "a": random.integers(-8, 14, rows) / 10,
            "k": random.integers(0, 11, rows),
            "Job": pd.Series(job, dtype=object),
        }
    )
    y = X.a + X.k / 5 + (X.Job == "Office") + 2 * X.Job.isna() + random.logistic(size=rows) > 2
    X.loc[::13, "a"] = np.nan
    return X, y.to_numpy()


def plain_spec(*names):
    return Spec(features={name: feature("unactionable") for name in names})


def job_model(*steps):
    return make_pipeline(make_column_transformer((make_pipeline(*steps), ["Job"])), LogisticRegression())


def assert_same(policy, model, X, atol=1e-9):
    np.testing.assert_allclose(policy.score(X), model.decision_function(X), atol=atol)
    assert (policy.decide(X) == model.predict(X)).all()


@pytest.mark.parametrize("blank", [None, np.nan])
@pytest.mark.parametrize("strategy", ["most_frequent", "constant"])
def test_a_blank_category_is_scored_as_the_reference_rows_hold_it(blank, strategy):
    X, y = plain_rows()
    X["Job"] = pd.Series([job or blank for job in X.Job], dtype=object)
    model = job_model(SimpleImputer(strategy=strategy), OneHotEncoder(handle_unknown="ignore")).fit(X, y)
    assert_same(Policy.from_sklearn(model, plain_spec("Job"), X), model, X)


def test_two_kinds_of_blank_that_score_apart_are_refused(tmp_path):
    X, y = plain_rows()
    model = job_model(SimpleImputer(strategy="constant", fill_value="Farm"), OneHotEncoder()).fit(X, y)
    X.to_csv(tmp_path / "rows.csv")
    with pytest.raises(ModelError, match="None and NaN in Job apart"):
        Policy.from_sklearn(model, plain_spec("Job"), tmp_path / "rows.csv")
    with pytest.warns(UpstepWarning, match="A missing value is referred"):
        assert not Policy.from_sklearn(model, plain_spec("Job"), X.dropna()).spec.features["Job"].missing
    X.loc[500, "Job"] = np.nan
    with pytest.raises(ModelError, match=r"row 500 gets .* None and NaN"):
        Policy.from_sklearn(model, plain_spec("Job"), X)


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler(), "passthrough"], ids=str)
@pytest.mark.parametrize(
    "held",
    [
        lambda X: X.astype("float32"),
        lambda X: X.astype({"a": "float32"}),
        lambda X: X.astype({"a": "float32", "k": "int16"}),
        lambda X: X.astype("Float32"),
        lambda X: X.to_numpy("float32"),
        lambda X: pl.from_pandas(X.astype("float32")),
        lambda X: pl.from_pandas(X.astype("float32")).to_arrow(),
    ],
    ids=["float32", "beside int64", "beside int16", "nullable", "array", "polars", "arrow"],
)
def test_rows_on_an_edge_keep_their_bin_in_single_precision(scaler, held):
    X, y = plain_rows()
    X = held(X[["a", "k"]])
    model = make_pipeline(SimpleImputer(strategy="median"), scaler, bins(), LogisticRegression()).fit(X, y)
    assert_same(Policy.from_sklearn(model, plain_spec("a", "k"), X), model, X, atol=1e-5)
    chances = model.predict_proba(X)[:, 1]
    cutoff = float(np.sort(chances)[300])  # many rows sit on it
    policy = Policy.from_sklearn(model, plain_spec("a", "k"), X, cutoff=cutoff)
    assert (policy.decide(X) == (chances >= cutoff)).all()


@pytest.mark.parametrize(
    "cells", [[True, False, None], [1, 2, None], ["?", "NA", ""], [2**60, 2**60 + 1, 3]], ids=str
)
def test_categories_of_any_type(cells):
    X, y = plain_rows()
    X["Job"] = pd.Series([cells[k % 3] for k in X.k], dtype=object if None in cells else None)
    model = job_model(OneHotEncoder()).fit(X, y)
    policy = Policy.from_sklearn(model, plain_spec("Job"), X)
    assert_same(policy, model, X)
    assert (
        Policy.from_table(policy.points_table(), plain_spec("Job"), X).decide(X).tolist()
        == model.predict(X).tolist()
    )


@pytest.mark.parametrize("beside", ["float32", "int64"])
def test_float32_categories(beside):
    X, y = plain_rows()
    X = X[["a", "k"]].astype({"a": "float32", "k": beside})
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, y)
    policy = Policy.from_sklearn(model, plain_spec("a", "k"), X)
    assert_same(policy, model, X)
    assert "0.3" in policy.weights["a"]


class Rounder(StandardScaler):
    def transform(self, X):
        return np.round(super().transform(X))


class Strict(LogisticRegression):
    def predict(self, X):
        return self.decision_function(X) > 0.5


@pytest.mark.parametrize(
    ("steps", "cause"),
    [([Rounder(), LogisticRegression()], r"row \d+ gets"), ([Strict()], r"denies row \d+")],
)
def test_a_model_that_is_not_what_it_seems_fails_the_check(steps, cause):
    X, y = plain_rows()
    with pytest.raises(ModelError, match=cause):
        Policy.from_sklearn(make_pipeline(*steps).fit(X[["k"]], y), plain_spec("k"), X)


def test_referred_rows_are_left_out_of_the_check_and_mentioned_once(tmp_path):
    X, y = plain_rows()
    X, y = X[X.Job.notna()], y[X.Job.notna()]
    model = job_model(OneHotEncoder()).fit(X, y)
    spec = plain_spec("Job", "k").replace_features({"k": {"valid": (0, 10)}})
    spec = spec.replace(refer=[{"when": "Job == 'Bankrupt'", "reason": "bankrupt"}])
    X.iloc[0, 2], X.iloc[1, 2], X.iloc[2, 1] = "Pilot", "Bankrupt", 99
    X.to_csv(tmp_path / "rows.csv")
    for reference in (X, tmp_path / "rows.csv"):
        with pytest.warns(ReferralWarning, match="^3 of") as caught:
            policy = Policy.from_sklearn(model, spec, reference)
        assert len(caught) == 1
        assert_same(policy, model, X[3:])


def test_a_rare_category_that_the_model_does_not_know_is_not_named(tmp_path):
    X, y = plain_rows()
    model = job_model(OneHotEncoder(handle_unknown="ignore")).fit(X, y)
    X.loc[:9, "Job"], X.loc[10:18, "Job"] = "Pilot", "Astronaut"
    with pytest.warns(UpstepWarning, match="not fitted on 'Astronaut', 'Pilot'"):
        policy = Policy.from_sklearn(model, plain_spec("Job"), X)
    assert_same(policy, model, X)
    policy.save(tmp_path / "model.json")
    assert "Pilot" in policy.weights["Job"]
    assert "Astronaut" not in (tmp_path / "model.json").read_text()


WITHOUT_PANDAS = """
import sys

class Absent:
    def find_spec(self, name, *_):
        if name.partition(".")[0] == "pandas":
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
import numpy as np, polars as pl
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from upstep import Policy, Spec

frame = pl.read_parquet(sys.argv[1])
spec = Spec(features={name: {"role": "unactionable"} for name in ("a", "k", "Job")})
for X, numbers, text in ((frame.drop("y"), ["a", "k"], ["Job"]), (frame.drop("y").to_numpy(), [0, 1], [2])):
    scaled = make_pipeline(StandardScaler(), SimpleImputer())
    steps = make_column_transformer((scaled, numbers), (OneHotEncoder(), text))
    model = make_pipeline(steps, LogisticRegression()).fit(X, frame["y"])
    for reference in (X, sys.argv[1], None):
        scores = Policy.from_sklearn(model, spec, reference).score(X)
        np.testing.assert_allclose(scores, model.decision_function(X), atol=1e-9)
"""


def test_a_pipeline_imports_without_pandas(tmp_path):
    X, y = plain_rows()
    pl.from_pandas(X.assign(y=y)).write_parquet(tmp_path / "rows.parquet")
    subprocess.run([sys.executable, "-c", WITHOUT_PANDAS, tmp_path / "rows.parquet"], check=True)


SPEC = Spec(
    features={"Age": feature("unactionable"), "Job": feature(categories=["Office", "Sales", "Other"])}
)
PEOPLE = pd.DataFrame({"Age": [25, 30, 45], "Job": ["Office", "Sales", "Other"]})


@pytest.mark.parametrize(
    ("text", "options", "scores"),
    [
        (
            "feature,coefficient\n(Intercept),-3\nAge,0.1\nJob_Sales,1\nC(Job)[T.Other],-2\n",
            {},
            [-0.5, 1, -0.5],
        ),
        (
            ";Estimate\nconst;-3\nage;0,1\nJob=Sales;1\nJobOther;-2\n",
            {"lower_is_better": True},
            [0.5, -1, 0.5],
        ),
        (
            'variable,bin,points\nbase,,500\nAge,"[-inf, 30)",10\n,"[30, 45)",20\n,>= 45,30\n'
            "Job,Office,5\n,Sales,0\n,Other,-5\n",
            {"cutoff": 520},
            [-5, 0, 5],
        ),
    ],
)
def test_tables_of_coefficients_and_points(tmp_path, text, options, scores):
    (tmp_path / "table.csv").write_text(text)
    assert Policy.from_table(tmp_path / "table.csv", SPEC, **options).score(PEOPLE).tolist() == pytest.approx(
        scores
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("feature,coefficient\nAgee,1\n", "Did you mean 'Age'"),
        ("feature,coefficient\nAge,high\n", "row 0.*'high' is not a number"),
        ("feature,coefficient\nAge,1\nAge,2\n", "twice"),
        ("feature,bin,points\nAge,<= 30,1\nAge,> 30,2\n", "--cutoff"),
        ("feature,bin,weight\nAge,< 30,1\nAge,> 30,2\n", "overlap or leave a gap"),
        ("feature,bin,weight\nJob,Office,1\n", "no line for 'Sales', 'Other'"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, text, cause):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(ModelError, match=cause):
        Policy.from_table(tmp_path / "table.csv", SPEC)
