import itertools

import numpy as np
import pytest
from plain import gaussian_table
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from upstep import Policy, Spec, StrategicClassifier, strategic_scorer


class WithMovers(StrategicClassifier):
    """The checks make up tables of any width, so their columns take the three roles in turn."""

    def _spec_of_columns(self, names):
        roles = itertools.cycle(["improvable", "manipulable", "unactionable"])
        return Spec(features={name: {"role": next(roles), "step": 0, "direction": "any"} for name in names})

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # the checks judge accuracy on rows that have not moved
        return tags


@pytest.mark.filterwarnings("ignore::upstep.UpstepWarning")
@parametrize_with_checks([StrategicClassifier(), WithMovers(), WithMovers(response="ideal")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_people_do_move_in_those_checks():
    X, y, _ = gaussian_table(300)
    figures = WithMovers().fit(X, y).evaluate(X, y)
    assert figures.by_improving > 0.1


def test_it_works_in_a_pipeline_a_search_and_cross_validation():
    X, y, spec = gaussian_table(600)
    pipeline = make_pipeline(FunctionTransformer(), StrategicClassifier(spec))
    search = GridSearchCV(pipeline, {"strategicclassifier__recourse_weight": [0.8, 0]}, cv=3).fit(X, y)
    assert search.best_params_ == {"strategicclassifier__recourse_weight": 0}
    assert (
        search.score(X, y)
        == search.best_estimator_[-1].policy_.evaluate(X, y, class_weight="balanced").accuracy
    )
    scores = cross_validate(
        pipeline, X, y, scoring={"objective": strategic_scorer, "unmoved": "accuracy"}, cv=3
    )
    assert (scores["test_objective"] > scores["test_unmoved"] + 0.05).all()


@pytest.mark.parametrize(
    ("bad", "good"), [(0, 1), (1, 0), (-1, 1), ("repaid", "default"), ("bad", "good"), (True, False)]
)
def test_the_favorable_class_is_the_one_approved(bad, good):
    X, y, spec = gaussian_table(500)
    plain = StrategicClassifier(spec).fit(X, y)
    model = StrategicClassifier(spec.replace(favorable=good)).fit(X, np.where(y, good, bad))
    sign = 1 if good > bad else -1
    assert model.policy_.weights == plain.policy_.weights
    assert ((model.predict(X) == good) == model.policy_.decide(X)).all()
    assert model.coef_.shape == (1, 6)
    np.testing.assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_, atol=1e-12)
    np.testing.assert_allclose(model.decision_function(X), sign * model.policy_.score(X))
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == model.predict(X)).all()
    assert model.favorable_probability(X).mean() == pytest.approx(y.mean(), abs=0.005)


@pytest.mark.parametrize("favorable", [0, 1])
def test_a_tie_is_approved_by_predict_too(favorable):
    X, y, spec = gaussian_table(200)
    model = StrategicClassifier(spec.replace(favorable=favorable)).fit(X, y)
    model.policy_ = Policy.from_linear(np.ones(6), 0, model.policy_.spec)
    assert model.predict(X * 0)[0] == model.classes_[model.predict_proba(X * 0)[0].argmax()] == favorable


def test_favorable_may_be_a_list_or_a_comparison():
    X, y, spec = gaussian_table(500)
    grades = 7 * y + np.arange(500) % 3
    models = [StrategicClassifier(spec.replace(favorable=own)).fit(X, grades) for own in ([7, 8, 9], ">= 7")]
    assert (
        models[0].policy_.weights
        == models[1].policy_.weights
        == StrategicClassifier(spec).fit(X, y).policy_.weights
    )
    assert models[0].classes_.tolist() == [False, True]
    assert models[1].score(X, grades) == models[1].score(X, grades >= 7)
