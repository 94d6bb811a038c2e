"""What a lender asks of a default rule: that a refit gives it again, and that it beats their scorecard."""

from itertools import combinations

import numpy as np
from common import folds, table, verdict, with_error
from sklearn.linear_model import LogisticRegression

from upstep import Policy, StrategicClassifier, baselines
from upstep.display import Grid

LARGE = ("heloc", "hmeq", "credit", "credit_rules", "credit_raw", "adult", "loans")
SMALL = ("spambase", "credit_scoring", "german", "student")  # under 5,000 rows, and so without a target


def steadiness():
    lines = []
    for name in (*LARGE, *SMALL):
        spec, rows = table(name)
        draws = [rows.sample(fraction=0.8, seed=seed) for seed in range(10)]
        ours = _spread([StrategicClassifier(spec).fit(draw).policy_.decide(rows) for draw in draws])
        theirs = _spread([baselines.best_recut(spec, draw)[1].decide(rows) for draw in draws])
        met = verdict(ours[0] <= 0.05 and ours[1] >= 0.96) if name in LARGE else ""
        cells = [
            cell for gap, agreement in (ours, theirs) for cell in (f"{100 * gap:.1f}", f"{agreement:.1%}")
        ]
        lines.append([name, f"{len(rows):,}", *cells, met])
    header = ["Table", "Rows", "Range", "Agreement", "Baseline's range", "Its agreement", ""]
    return Grid("Ten fits on 80% samples", header, lines, "The target is at most 5 points, and at least 96%.")


def _spread(decisions):
    agreement = np.mean([np.mean(first == second) for first, second in combinations(decisions, 2)])
    return np.ptp(np.mean(decisions, axis=1)), agreement


def scorecard(spec, rows, names):
    """Return optbinning's default scorecard on some features, with a bin for each special code."""
    from optbinning import BinningProcess, Scorecard

    X = rows.select(names).to_pandas()
    bad = (rows[spec.label].cast(str) != str(spec.favorable)).to_numpy().astype(int)
    codes = {str(code): [code] for name in names for code in spec.features[name].special}
    weights = dict.fromkeys(("metric_special", "metric_missing"), "empirical")
    card = Scorecard(
        BinningProcess(names, special_codes=codes or None),
        LogisticRegression(max_iter=1000),
        scaling_method="pdo_odds",
        scaling_method_params={"pdo": 20, "odds": 50, "scorecard_points": 600},
    ).fit(X, bad, **weights)
    roles = spec.replace_features({name: {"bins": None, "monotone": None} for name in spec.features})
    return Policy.from_table(card, roles, rows, cutoff=float(np.median(card.score(X))))


def bad_rate_at(policy, rows, approval_rate):
    """Interpolate between the two cutoffs whose approval rates, once people respond, lie around this one."""
    ends, figures = [-20.0, 20.0], {}
    for _ in range(14):
        middle = sum(ends) / 2
        found = policy.with_cutoff(rows, score=middle * np.nanstd(policy.score(rows))).evaluate(rows)
        side = int(found.approval_rate < approval_rate)
        ends[side], figures[side] = middle, (found.approval_rate, found.bad_rate)
    return np.interp(approval_rate, *zip(figures[1], figures[0], strict=True))


def scorecards():
    lines = []
    for name in ("heloc", "hmeq"):
        spec, rows = table(name)
        rivals, results = (spec.names(), spec.names("improvable", "unactionable")), []
        for past, test in folds(rows):
            ours = StrategicClassifier(spec).fit(past).policy_.evaluate(test)
            theirs = [bad_rate_at(scorecard(spec, past, names), test, ours.approval_rate) for names in rivals]
            results.append([ours.approval_rate, ours.bad_rate, *theirs])
        approval, own, *theirs = np.transpose(results)
        excess = own - min(theirs, key=np.mean)
        met = excess.mean() <= excess.std(ddof=1) / np.sqrt(len(excess))
        rates = [f"{np.mean(values):.1%}" for values in (approval, own, *theirs)]
        lines.append([name, *rates, with_error(excess, "+"), verdict(met)])
    header = ["Table", "Approved", "upstep", "optbinning", "Without manipulable", "Over the better", ""]
    return Grid("Held-out bad rate after responses, at the same approval rate", header, lines)


def unlocking():
    lines = []
    for name in ("credit", "heloc", "hmeq"):
        (spec, rows), cells = table(name), []
        for limit in (None, 0.2, 0.02):
            model = StrategicClassifier(spec, max_locked_out=limit)
            figures = [model.fit(past).evaluate(test) for past, test in folds(rows)]
            cells.append(
                "{:.4f}, {:.1%}".format(*np.mean([(e.objective, e.locked_out) for e in figures], axis=0))
            )
        lines.append([name, *cells])
    return Grid(
        "Held-out objective and lock-out, by `max_locked_out`", ["Table", "Default", "0.2", "0.02"], lines
    )


def measure():
    yield steadiness()
    yield scorecards()
    yield unlocking()
