"""Special codes and blanks that score as their feature's best or worst value."""

import numpy as np
import pandas as pd
import pytest

from upstep import Policy, Spec, SpecError, StrategicClassifier, baselines, read_table, round_points

pytestmark = pytest.mark.filterwarnings("ignore::upstep.errors.ReferralWarning")
ROWS = 2000


def table(way=1):
    """Synthetic months since a delinquency, whose codes and blanks are all middling risks."""
    random = np.random.default_rng(0)
    months, other = random.integers(0, 80, ROWS).astype(float), random.normal(size=ROWS)
    months[:600] = 40
    good = way * (months - 40) / 20 + other + random.logistic(size=ROWS) > 0
    months[:600] = np.tile([-7, -9, np.nan], 200)
    return pd.DataFrame({"Months": months, "Other": other, "good": good * 1})


def spec_of(**keys):
    pinned = {"role": "unactionable", "special": [-7, -8, -9], "best": [-7, -8], "worst": [-9, "missing"]}
    return Spec(label="good", features={"Months": pinned | keys, "Other": {"role": "improvable"}})


def scores(policy, months):
    return policy.score(pd.DataFrame({"Months": months, "Other": 0.0}))


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("response", ["feasible", "ideal"])
@pytest.mark.parametrize(
    "keys",
    [{}, {"role": "improvable"}, {"bins": "auto"}, {"bins": [20, 60]}, {"categories": list(range(80))}],
)
def test_a_pinned_state_scores_as_the_best_or_worst_real_value(keys, response, way):
    X = table(way)
    model = StrategicClassifier(spec_of(**keys), response=response).fit(X)
    real = scores(model.policy_, np.arange(-3 * ("categories" not in keys), 200))
    best, worst = np.nanmax(real), np.nanmin(real)
    assert best > worst
    assert scores(model.policy_, [-7, -8, -9, np.nan]).tolist() == [best, best, worst, worst]
    rounded = round_points(model.policy_, X).policy
    real, (top, bottom) = scores(rounded, np.arange(200)), scores(rounded, [-7, -9])
    assert bottom <= np.nanmin(real) < np.nanmax(real) <= top
    assert model.objective_ == pytest.approx(model.policy_.evaluate(X, class_weight="balanced").objective)


def test_pins_hold_in_a_baseline_and_a_file_and_need_no_rows(tmp_path):
    baselines.logistic_regression(spec_of(), table()[600:]).save(tmp_path / "model.json")
    policy = Policy.load(tmp_path / "model.json")
    assert scores(policy, [-7, np.nan]).tolist() == scores(policy, [79, 0]).tolist()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"best": [-6]}, "not -6"),
        ({"best": [-9]}, "twice"),
        ({"missing": False}, "missing = false"),
        ({"untrained": [-7]}, "untrained"),
        ({"categories": [-7, -9]}, "not a special code"),
        ({"cap": [0, np.inf], "valid": [0, np.inf]}, "its line must end"),
    ],
)
def test_a_pin_that_makes_no_sense_is_refused(keys, said):
    with pytest.raises(SpecError, match=said):
        StrategicClassifier(spec_of(**keys)).fit(table())


@pytest.mark.parametrize("remedy", ["pin", "refer"])
def test_heloc_with_bins_ranks_never_delinquent_first_and_approves_no_empty_record(shared, remedy):
    spec = Spec.from_toml(shared / "specs/heloc.toml")
    X = read_table(shared / "data/heloc.csv", spec).to_pandas()
    keys = {name: {"bins": "auto", "worst": [-9] * (remedy == "pin")} for name in spec.features}
    keys["MSinceMostRecentDelq"] |= {"best": [-7], "monotone": "up"}
    refer = [{"when": "NumTotalTrades == -9", "reason": "No bureau record"}] * (remedy == "refer")
    policy = StrategicClassifier(spec.replace_features(keys).replace(refer=refer)).fit(X).policy_
    weights = policy.weights["MSinceMostRecentDelq"]
    assert weights["code -7"] == max(weight for label, weight in weights.items() if "code" not in label)
    empty = X[X.NumTotalTrades.astype(float) == -9]
    assert set(policy.decisions(empty)["decision"]) == {"deny" if remedy == "pin" else "refer"}
