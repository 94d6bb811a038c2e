"""A score that is no scorecard goes through everything, given only a `Model` and a `Response`."""

from itertools import product

import numpy as np
import polars as pl
import pytest

import upstep
from upstep import ModelError, Policy, Spec
from upstep.display import Grid
from upstep.files.columns import Columns
from upstep.models.reference import describe_sample
from upstep.people.partitions import open_table
from upstep.people.population import load_population
from upstep.response.actions import ActionSet
from upstep.response.interface import response_to
from upstep.response.moves import Moves, affordable
from upstep.response.referee import Referee
from upstep.spec import resolve

SPEC = resolve(
    Spec(
        label="repaid",
        favorable=True,
        budget=2,
        responsive_share=1,
        budget_spread=1,
        features={
            "savings": {"role": "improvable", "min": 0, "max": 10, "step": 0, "unit_change": 2},
            "debts": {"role": "improvable", "min": 0, "max": 6, "step": 1, "unit_change": 1},
            "claimed": {"role": "manipulable", "min": 0, "max": 5, "step": 1, "unit_change": 2},
            "age": {"role": "unactionable", "min": 18, "max": 70, "step": 1},
        },
    ),
    None,
)
SAVINGS, DEBTS, CLAIMED, AGE = range(4)
# A node is (column, threshold, the branch below it, the branch from it up). Savings count most with few
# debts, and the young have no way in but by their claim.
TREES = [
    (DEBTS, 2.5, (SAVINGS, 6.123456789, -1.0, 1.5), -1.5),
    (AGE, 24.5, -2.0, (SAVINGS, 3.3333333, -0.5, 0.25)),
    (CLAIMED, 3.5, 0.0, (DEBTS, 4.5, 2.0, 0.5)),
]


def splits(node):
    return [] if isinstance(node, float) else [node[:2], *splits(node[2]), *splits(node[3])]


def leaf(node, values):
    if isinstance(node, float):
        return np.full(len(values), node)
    return np.where(values[:, node[0]] < node[1], leaf(node[2], values), leaf(node[3], values))


class Trees:
    spec, kind, slopes, piecewise = SPEC, "a tree ensemble", np.zeros(4), [0, 1, 2, 3]

    cutoff = 0.0

    def with_cutoff(self, score):
        moved = Trees()
        moved.cutoff = self.cutoff + score
        return moved

    def thresholds(self, column):
        return sorted(at for tree in TREES for own, at in splits(tree) if own == column)

    def pieces(self, column, values):
        return np.searchsorted(self.thresholds(column), values, "right")

    def score(self, values):
        return sum(leaf(tree, values) for tree in TREES) - self.cutoff

    def terms(self, values):
        """Each feature's term is what the score gains as it leaves a base value, in spec order."""
        base = np.array([10.0, 0, 0, 40])
        return np.diff([self.score(np.where(np.arange(4) < n, values, base)) for n in range(5)], axis=0)

    def holds_beyond(self, column, value, upward):
        return (column, upward) in [(SAVINGS, True), (DEBTS, False)]

    def grid(self):
        return Grid("Three small trees", ["Tree", "Splits"], [["", str(len(splits(own)))] for own in TREES])


class BruteForce:
    """Tries every whole number and threshold."""

    actions, referee, ignores_limits = ActionSet(SPEC), Referee(SPEC), False

    def cheapest(self, model, values, scores, using, request):
        moves = Moves(values.copy(), np.full(len(values), np.inf), np.ones(len(values), bool))
        for person, old in enumerate(values):
            new, own = self.all_moves(model, old, using), request.of(np.array([person]))
            cost, used = self.referee.cost(old[None], new), new != old
            allowed = (model.score(new) >= own.margin) & affordable(cost, own.budget)
            allowed &= used.sum(axis=1) <= (own.max_changes or len(old))
            if own.frozen is not None:
                allowed &= ~(used & own.frozen).any(axis=1)
            for plan in () if own.earlier is None else own.earlier[0]:
                allowed &= ~used[:, plan].all(axis=1)
            if allowed.any():
                best = np.where(allowed, cost, np.inf).argmin()
                moves.values[person], moves.cost[person] = new[best], cost[best]
        return moves

    def reach(self, model, values, using, budget, gap=0.0):
        def best(old):
            new = self.all_moves(model, old, using)
            return model.score(new[affordable(self.referee.cost(old[None], new), budget)]).max()

        return np.array(list(map(best, values))) - model.score(values)

    def all_moves(self, model, old, using):
        choices = [[value] for value in old]
        for shift in self.actions.shifts(using):
            whole = range(int(shift.limits.low), int(shift.limits.high) + 1)
            choices[shift.column] += whole if shift.limits.step else model.thresholds(shift.column)
        return np.array(list(product(*choices)))


response_to.register(Trees, lambda model, name: BruteForce())


@pytest.fixture(scope="module")
def table():
    """Synthetic applicants."""
    random, rows = np.random.default_rng(0), 300
    whole = {"debts": (0, 7), "claimed": (0, 6), "age": (18, 45)}
    columns = {"savings": random.uniform(0, 10, rows).round(2)}
    frame = pl.DataFrame(columns | {name: random.integers(*ends, rows) for name, ends in whole.items()})
    return frame.with_columns(repaid=pl.col("savings") - pl.col("debts") + random.logistic(size=rows) > 2)


@pytest.fixture(scope="module")
def policy(table):
    population = load_population(open_table(table, Columns.of(SPEC)), SPEC, labelled=False)
    return Policy(Trees(), reference=population.sample.apply(lambda own: describe_sample(Trees(), own)))


def test_decisions_have_reasons(policy, table):
    decisions = policy.decisions(table)
    scores = Trees().score(table.select(SPEC.names()).to_numpy())
    assert decisions["score"].to_list() == scores.tolist()
    assert decisions["reason_1"].is_null().to_list() == (scores >= 0).tolist()
    explanation = policy.explain({"savings": 9, "debts": 6, "claimed": 0, "age": 40})
    assert [reason.feature for reason in explanation.reasons][:1] == ["debts"]
    assert str(explanation.flipset) == "Lower debts from 6 to 2 or below (cost 4, over budget)."


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_plans_win_as_printed_and_as_stored(policy, table, dtype):
    table = table.cast({"savings": dtype})
    advice = policy.flipsets(table, "all", alternatives=2)
    plans = [(person.row, plan) for person in advice for plan in person.plans]
    moved = [table.row(row, named=True) | {c.feature: c.new for c in plan.changes} for row, plan in plans]
    assert len(plans) > len(advice.denied)
    assert policy.decide(pl.DataFrame(moved, infer_schema_length=None).cast({"savings": dtype})).all()
    person = policy.flipsets({"savings": 5, "debts": 3, "claimed": 0, "age": 40})[0]
    assert [change.new for change in person.changes] == [6.124, 2]


def test_figures_agree_with_responses_and_advice(policy, table):
    figures, status = policy.evaluate(table), policy.flipsets(table).status
    assert figures.by_improving == pytest.approx(np.mean(status == "within_budget"))
    assert figures.locked_out == pytest.approx(np.sum(status == "locked_out") / np.sum(status != "approved"))
    assert figures.approval_rate == pytest.approx(policy.decide(policy.respond(table)).mean())
    assert min(figures.by_improving, figures.only_by_gaming, figures.locked_out) > 0


def test_the_audit_report_comparison_and_monitor_run(policy, table):
    audit = upstep.audit_policy(policy, table)
    assert set(audit.measures.effort["feature"]) == {"savings", "debts", "claimed"}
    assert 0 < audit.measures.manipulation_share < 1
    linear = Policy.from_linear([1, -1, 0, 0], -2, SPEC)
    assert upstep.compare(linear, policy, table).new == audit.evaluation
    assert "Three small trees" in upstep.report(policy, table)
    assert upstep.check(policy, table).relations == ()
    assert not upstep.monitor(policy, table).alarm
    assert upstep.monitor(policy, table.with_columns(debts=0)).drifted == ["debts"]


def test_its_cutoff_can_be_judged_and_moved(policy, table):
    line = upstep.cutoffs(policy, table, scores=[1.75]).table.row(1, named=True)
    figures = policy.with_cutoff(table, points=line["points"] - 1e-6).evaluate(table)
    assert (line["approval_rate"], line["bad_rate"]) == pytest.approx(
        (figures.approval_rate, figures.bad_rate)
    )
    assert figures.approval_rate < policy.evaluate(table).approval_rate


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (Policy.points_table, "a points table"),
        (Policy.to_sql, "SQL"),
        (lambda policy: policy.weights, "reading weights"),
        (lambda policy: policy.save("never.json"), "a model file"),
    ],
)
def test_what_only_a_scorecard_has_is_refused_by_name(policy, use, name):
    with pytest.raises(ModelError, match=f"{name} needs a scorecard, but this model is a tree ensemble"):
        use(policy)


def test_a_model_with_no_solver_decides_but_gives_no_advice(table):
    methods = {name: own for name, own in vars(Trees).items() if not name.startswith("__")}
    policy = Policy(type("Unsolved", (), methods)())
    assert policy.decide(table).any()
    with pytest.raises(ModelError, match="no solver for a tree ensemble"):
        policy.flipsets(table)


def test_rounding_never_takes_a_cost_past_a_persons_budget(policy, monkeypatch):
    budgets = np.array([(6.123456789 - 5) / 2 + 1e-4, 2])
    monkeypatch.setattr(type(policy.game), "budget_of", lambda game, people: budgets)
    tight, loose = policy.flipsets([{"savings": 5, "debts": 0, "claimed": 0, "age": 40}] * 2)
    assert (tight.status, tight.changes[0].new, loose.changes[0].new) == ("within_budget", 6.1235, 6.124)
