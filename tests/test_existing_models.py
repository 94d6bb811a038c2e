import numpy as np
import pandas as pd
import pytest
from plain import apply_lines, feature
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier
from sklearn.pipeline import make_pipeline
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

TEXT, NUMBERS = (make_column_selector(**{key: "number"}) for key in ("dtype_exclude", "dtype_include"))


def bins(**options):
    return KBinsDiscretizer(6, quantile_method="averaged_inverted_cdf", **options)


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
