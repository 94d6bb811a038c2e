"""Table 1, Table 2 and Figure 1 of Chen, Wang and Liu, beside what the paper prints."""

from dataclasses import dataclass
from os import PathLike

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from upstep import progress
from upstep.display import Grid, Result, number, percent
from upstep.errors import DataError
from upstep.people.encode import Encoder, People, take
from upstep.people.partitions import Kept, open_labelled
from upstep.people.population import join, summarise
from upstep.policy.policy import Policy
from upstep.spec import Spec
from upstep.training.fit import train
from upstep.training.settings import Settings

PER_CLASS, TEST_SHARE = 10_000, 0.2
SWEEP = (0, 0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.5, 3)  # λ as in Eq. 4, which is twice Eq. 2's
# By η: the baseline's accuracy and recourse fraction, then the recourse classifier's, in percent.
PRINTED_TABLE_1 = {
    0: (50.75, 1.87, 68.10, 48.25),
    1: (57.42, 11.10, 68.19, 32.83),
    10: (55.23, 7.23, 66.77, 55.56),
    100: (70.2, 39.77, 70.1, 39.91),
    1000: (70.2, 39.77, 70.21, 39.77),
}
# By feature: its role, the person's value, and where the paper moves it with η = 0 and η = 100.
PRINTED_TABLE_2 = {
    "EducationLevel": ("improvable", 3, 2, 3),
    "TotalOverdueCounts": ("improvable", 1, 1, 1),
    "TotalMonthsOverdue": ("improvable", 1, 1, 0),
    "MaxBillAmountOverLast6Months": ("manipulable", 0, 0, 0),
    "MaxPaymentAmountOverLast6Months": ("manipulable", 0, 0, 0),
    "MonthsWithZeroBalanceOverLast6Months": ("manipulable", 0, 0, 0),
    "MonthsWithLowSpendingOverLast6Months": ("manipulable", 6, 5, 6),
    "MonthsWithHighSpendingOverLast6Months": ("manipulable", 0, 0, 0),
    "MostRecentBillAmount": ("manipulable", 0, 0, 0),
    "MostRecentPaymentAmount": ("manipulable", 0, 0, 0),
}
# The paper does not print these for its person. Overdue payments imply the history flag.
UNACTIONABLE = {
    "Married": 0,
    "Single": 1,
    "Age_lt_25": 0,
    "Age_in_25_to_40": 1,
    "Age_in_40_to_59": 0,
    "Age_geq_60": 0,
    "HistoryOfOverduePayments": 1,
}

_TABLE_1_NOTE = """\
Each cell is ours (the paper's). The recourse classifier has λ = 1 in Eq. 4, which is λ = 0.5 in Eq. 2.
Why they differ:
- With λ = 0 the best rule is an ordinary classifier shifted by everyone's reach, so it keeps its static \
accuracy whatever η is. The paper's baselines of 51% to 57% are failures of its optimiser.
- The objective is nearly flat along Figure 1's curve, so rules of about equal worth can lie far apart. At \
λ = 1 ours gives up more accuracy for more recourse; the paper's point lies on our curve near λ = 0.5.
- We split before resampling. The authors resample first, so half of their test rows are training rows.
- We train and judge with a budget of 2. The authors' code judges with 1, which lowers recourse.
- Ideal people reach negative overdue counts, and keep HistoryOfOverduePayments set at zero counts. No row \
shows either state."""
_TABLE_2_NOTE = """\
Each cell is ours (the paper's). The paper prints whole numbers, but Theorem 1 moves every feature that has
a weight by a real amount. It does not print the unactionable features: ours is single, 25 to 40, with a
history of overdue payments."""


@dataclass(frozen=True, repr=False)
class Reproduction(Result):
    table_1: pl.DataFrame
    table_2: pl.DataFrame
    sweep: pl.DataFrame
    costs: tuple[float, ...]  # of Table 2's two moves

    def to_polars(self) -> pl.DataFrame:
        return self.table_1

    def grids(self) -> list[Grid]:
        first = [
            [
                f"{eta:g}",
                *(
                    f"{percent(ours)} ({percent(printed)})"
                    for ours, printed in zip(cells[:4], cells[4:], strict=True)
                ),
            ]
            for eta, *cells in self.table_1.iter_rows()
        ]
        second = [
            [name, role, f"{start:g}", f"{number(a)} ({c:g})", f"{number(b)} ({d:g})"]
            for name, role, start, a, b, c, d in self.table_2.iter_rows()
        ]
        second.append(["Cost", "", "", *map(number, self.costs)])
        third = [
            [f"{weight:g}", f"{weight / 2:g}", percent(accuracy), percent(recourse)]
            for weight, accuracy, recourse in self.sweep.iter_rows()
        ]
        figure_note = (
            "The paper prints no values for its figure, only a trade-off past λ = 1. From Eq. 4's λ = 2 on, "
            "approving everyone is optimal."
        )
        return [
            Grid(
                "Table 1",
                ["η", "Baseline accuracy", "Baseline recourse", "Accuracy", "Recourse"],
                first,
                _TABLE_1_NOTE,
            ),
            Grid("Table 2", ["Feature", "Role", "Original", "η = 0", "η = 100"], second, _TABLE_2_NOTE),
            Grid("Figure 1", ["λ in Eq. 4", "λ in Eq. 2", "Accuracy", "Recourse"], third, figure_note),
        ]

    def draw(self, ax: Axes) -> None:
        """Draw Figure 1, with the two points that the paper's Table 1 gives for it."""
        printed = np.array(PRINTED_TABLE_1[0]).reshape(2, 2) / 100
        series = (
            ("accuracy", "Accuracy", "#c0392b", "--"),
            ("recourse_fraction", "Recourse fraction", "#2f6db5", "-"),
        )
        for (name, label, colour, style), theirs in zip(series, printed.T, strict=True):
            ax.plot(
                self.sweep["recourse_weight"], self.sweep[name], style, marker=".", color=colour, label=label
            )
            ax.plot([0, 1], theirs, "x", color=colour, label=f"{label} in the paper's Table 1")
        ax.set(xlabel="λ, as in Eq. 4", ylim=(0, 1.03), title="Figure 1, with η = 0")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.legend(frameon=False, loc="lower right")


def paper_spec() -> Spec:
    """Return the roles of Table 2. The paper's costs are upstep's defaults."""
    features = {name: {"role": role, "direction": "any"} for name, (role, *_) in PRINTED_TABLE_2.items()}
    features["EducationLevel"]["direction"] = "up"
    features |= {name: {"role": "unactionable"} for name in UNACTIONABLE}
    return Spec.model_validate({"label": "NoDefaultNextMonth", "favorable": 1, "features": features})


def reproduce(data: str | PathLike[str], seed: int = 0) -> Reproduction:
    spec = paper_spec()
    people = join(
        list(open_labelled(data, None, None, spec).map(lambda part: Encoder(spec).admit(part, labelled=True)))
    )
    training, test = _split_then_resample(people, np.random.default_rng(seed))
    population = summarise(Kept([training]), spec)
    wanted = {(weight, eta) for eta in PRINTED_TABLE_1 for weight in (0, 1)} | {
        (weight, 0) for weight in SWEEP
    }
    policies: dict[tuple[float, float], Policy] = {}
    with progress.task("Reproducing the paper", len(wanted)) as advance:
        for weight, eta in sorted(wanted):
            policies[weight, eta] = train(population, Settings(weight / 2, "ideal", None, eta)).policy
            advance(1)

    def judge(weight: float, eta: float) -> tuple[float, float]:
        figures = policies[weight, eta].evaluate(test.values, test.favorable)
        return figures.accuracy, figures.recourse_fraction

    names = ["baseline_accuracy", "baseline_recourse", "accuracy", "recourse"]
    first = [
        (eta, *judge(0, eta), *judge(1, eta), *(cell / 100 for cell in printed))
        for eta, printed in PRINTED_TABLE_1.items()
    ]
    person = np.array(
        [[start for _, start, *_ in PRINTED_TABLE_2.values()] + list(UNACTIONABLE.values())], float
    )
    moved = [policies[1, eta].respond(person, budget=np.inf) for eta in (0, 100)]
    second = [
        (name, role, start, moved[0][0, j], moved[1][0, j], *printed)
        for j, (name, (role, start, *printed)) in enumerate(PRINTED_TABLE_2.items())
    ]
    return Reproduction(
        pl.DataFrame(first, ["eta", *names, *(f"paper_{name}" for name in names)], orient="row"),
        pl.DataFrame(
            second,
            ["feature", "role", "original", "eta_0", "eta_100", "paper_eta_0", "paper_eta_100"],
            orient="row",
        ),
        pl.DataFrame(
            [(float(weight), *judge(weight, 0)) for weight in SWEEP],
            ["recourse_weight", "accuracy", "recourse_fraction"],
            orient="row",
        ),
        tuple(float(policies[1, 0].game.referee.cost(person, after)[0]) for after in moved),
    )


def _split_then_resample(people: People, random: np.random.Generator) -> tuple[People, People]:
    sides: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    for label in (False, True):
        rows = random.permutation(np.flatnonzero(people.favorable == label))
        if len(rows) < 10:
            raise DataError("the table has too few rows of one class to be the Credit table.")
        held = round(TEST_SHARE * len(rows))
        sides[0].append(random.choice(rows[held:], round((1 - TEST_SHARE) * PER_CLASS)))
        sides[1].append(random.choice(rows[:held], round(TEST_SHARE * PER_CLASS)))
    return take(people, np.concatenate(sides[0])), take(people, np.concatenate(sides[1]))
