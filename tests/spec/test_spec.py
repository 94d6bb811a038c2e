import math

import numpy as np
import pandas as pd
import pytest
from plain import feature

from upstep import CostBlock, Feature, Policy, Rule, Spec, SpecError, check
from upstep.response.actions import ActionSet
from upstep.spec.rules import parse_rule

TWO = '[features.a]\nrole = "improvable"\n[features.b]\nrole = "improvable"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TWO + "unit_chnage = 1", r"features\.b\.unit_chnage: unknown key"),
        ("budgett = 1\n" + TWO, "budgett: unknown key"),
        ('[features.a]\nrole = "mutable"', "features.a.role.*mutable"),
        ("[features.a]\nmin = 1", "role: this key is required"),
        (TWO + "min = 3\nmax = 1", "min .3. and max .1."),
        (TWO + "unit_change = nan", "unit_change"),
        (TWO + "unit_change = 1\nmost_change = 2", "not both"),
        (TWO + "bins = [2, 1]", "must rise"),
        (TWO + 'categories = ["x", "X"]', "differ only in case"),
        (TWO + 'categories = ["x", "y"]\ndirection = "up"', "ordered = true"),
        (TWO + 'categories = ["x"]\nswitch_cost = {x = {z = 1}}', "'z' is not one of"),
        (TWO + "follows = true", "only an unactionable"),
        ('groups = ["a"]\n' + TWO, "'a' is a group"),
        ('label = "A"\n' + TWO, "'A' is the label"),
        (
            TWO + '[[cost_blocks]]\nfeatures = ["a", "b"]\ncorrelation = [[1, 2], [2, 1]]',
            "not positive definite",
        ),
        (TWO + '[[cost_blocks]]\nfeatures = ["a", "b"]\ncorrelation = [[1, 0.2], [0, 1]]', "not symmetric"),
        (TWO + '[[cost_blocks]]\nfeatures = ["a", "b"]\ncorrelation = [[1, 0], [0]]', "2 × 2"),
        (TWO + '[[cost_blocks]]\nfeatures = ["a", "z"]\ncorrelation = "data"', "'z' is not a feature"),
        (TWO + '[[rules]]\nrequire = "a * b <= 1"', "not linear"),
        (TWO + '[[rules]]\nrequire = "a <= z"', "'z' is not a feature"),
        (TWO + '[[rules]]\nrequire = "a = b"', "cannot read the rule"),
        (TWO + "[[rules]]\nrequire = \"a <= print('ran')\"", "not linear"),
        (TWO + '[[rules]]\nrequire = "' + " and ".join(["a != 1"] * 12) + '"', "limit of 256 cases"),
        ("".join(f'[features.f{n}]\nrole = "improvable"\n' for n in range(2001)), "limit of 2,000"),
        (TWO + "valid = [5, 1]", "leaves no value"),
        (TWO + "min = 9\nvalid = [0, 5]", "none from min to max"),
        (TWO + 'categories = ["x"]\nother = "y"', "'y' is not one of"),
        (TWO + '[[rules]]\nrequire = "missing(a)"', "only a ..refer.. rule"),
        (TWO + '[[refer]]\nwhen = "a < 0"', "reason: this key is required"),
        (TWO + '[[refer]]\nwhen = "change(a) < 0"\nreason = "x"', "cannot name a change"),
        (TWO + '[[refer]]\nwhen = "missing(z)"\nreason = "x"', "'z' is not a feature"),
        ("label = ", "not valid TOML"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_spec_names_its_fault(tmp_path, text, cause):
    (tmp_path / "spec.toml").write_text(text)
    with pytest.raises(SpecError, match=cause):
        Spec.from_toml(tmp_path / "spec.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_spec_reads_back_from_its_own_text(tmp_path, loan_policy, encoding):
    spec = loan_policy.spec.replace(label="Remboursé", rules=[{"require": "Savings <= Income"}])
    (tmp_path / "spec.toml").write_text(spec.to_toml(), encoding)
    assert Spec.from_toml(tmp_path / "spec.toml") == spec


def test_a_bad_spec_in_python_gets_the_same_error():
    for build, cause in [
        (lambda: Spec(features={"a": {"role": "mutable"}}), r"features\.a\.role.*mutable"),
        (lambda: Spec(feature={}), "feature: unknown key"),
        (lambda: Feature(role="improvable", min=3, max=1), "min .3. and max .1."),
        (lambda: Rule(when="a > 1"), "require: this key is required"),
        (lambda: CostBlock(features=["a"], correlation=[[2]]), "ones on its diagonal"),
    ]:
        with pytest.raises(SpecError, match=cause):
            build()


def test_defaults_come_from_the_data():
    table = pd.DataFrame(
        {"a": [0.5, 3, 7], "b": [10, 20, 60], "flag": [0, 1, 1], "job": list("xyx"), "same": 4}
    )
    features = {name: {"role": "manipulable"} for name in table} | {"a": {"role": "improvable"}}
    resolved = check(Spec(features=features), table).spec.features
    assert (resolved["a"].min, resolved["a"].max, resolved["a"].step) == (0.5, 7, 0)
    assert resolved["a"].unit_change == pytest.approx(np.std(table.a))
    assert (resolved["b"].step, resolved["b"].unit_change) == (
        1,
        pytest.approx(math.sqrt(5) * np.std(table.b)),
    )
    assert 1 / resolved["flag"].unit_change == resolved["job"].switch_cost == pytest.approx(1 / math.sqrt(5))
    assert resolved["job"].categories == ("x", "y")
    assert resolved["same"].min == resolved["same"].max == 4


def test_most_change_is_the_budget_in_units():
    spec = Spec(budget=3, features={"a": {"role": "improvable", "most_change": 12}})
    assert Policy.from_linear([1], 0, spec).spec.features["a"].unit_change == 4


def test_an_improvable_flag_must_state_its_direction():
    with pytest.raises(SpecError, match=r"employed.*direction"):
        check(Spec(features={"employed": {"role": "improvable"}}), pd.DataFrame({"employed": ["yes", "no"]}))


def test_cost_matrices_come_back_exactly():
    improvable = np.array([[4, 1.5], [1.5, 1]])
    spec = Spec(features={"a": feature(), "m": feature("manipulable"), "b": feature()}).with_cost_matrices(
        improvable, [[9]]
    )
    matrix = ActionSet(Policy.from_linear([1, 1, 1], 0, spec).spec).cost_matrix("all")
    np.testing.assert_allclose(matrix, [[4, 0, 1.5], [0, 9, 0], [1.5, 0, 1]], atol=1e-12)
    with pytest.raises(SpecError, match="improvable cost matrix is not positive definite"):
        spec.with_cost_matrices([[1, 2], [2, 1]])


def test_correlations_can_be_measured():
    table = pd.DataFrame(
        np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 500), columns=["a", "b"]
    )
    spec = Spec(
        features={"a": feature(), "b": feature()},
        cost_blocks=[{"features": ["a", "b"], "correlation": "data"}],
    )
    np.testing.assert_allclose(check(spec, table).spec.cost_blocks[0].correlation, table.corr(), atol=1e-8)


def test_rules_are_put_in_normal_form():
    features = Spec(features={"a b": feature(), "c": feature()}).features
    ((inequality,),) = parse_rule(None, "2 * (`a b` - 1) > change(c) / 4 + 3", features).require
    assert (inequality.new, inequality.old) == ({"a b": -2, "c": 0.25}, {"c": -0.25})
    assert (inequality.bound, inequality.strict) == (-5, True)
