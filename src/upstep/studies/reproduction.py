"""Set our figures beside the paper's, as means and standard deviations over splits."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from upstep.display import Grid, Result, number, percent
from upstep.studies import printed

_CLASSIFIERS = {0: "Baseline", 1: "Recourse"}  # by λ


@dataclass(frozen=True)
class Example:
    """Table 2's person, and their move and its cost under each of its two rules."""

    seed: int
    original: np.ndarray
    moved: np.ndarray
    costs: np.ndarray


@dataclass(frozen=True, repr=False)
class Reproduction(Result):
    runs: pl.DataFrame  # a row for each seed, λ and η. `lowering` is the share who lower their education
    example: Example

    @property
    def table_1(self) -> pl.DataFrame:
        theirs = pl.DataFrame(
            [
                (float(weight), eta, *(round(cell / 100, 4) for cell in cells[2 * weight : 2 * weight + 2]))
                for eta, cells in printed.TABLE_1.items()
                for weight in _CLASSIFIERS
            ],
            ["recourse_weight", "eta", "paper_accuracy", "paper_recourse"],
            orient="row",
        )
        return self._over_splits().join(theirs, ["recourse_weight", "eta"]).sort("eta", "recourse_weight")

    @property
    def table_2(self) -> pl.DataFrame:
        ours = np.vstack([self.example.original, self.example.moved]).T.tolist()
        columns = ["original", *(f"eta_{eta}" for eta in printed.TABLE_2_ETAS)]
        return pl.DataFrame(
            [
                (name, role, *own, *theirs)
                for (name, (role, *theirs)), own in zip(printed.TABLE_2.items(), ours, strict=False)
            ],
            ["feature", "role", *columns, *(f"paper_{name}" for name in columns)],
            orient="row",
        )

    @property
    def sweep(self) -> pl.DataFrame:
        return self._over_splits().filter(eta=0).drop("eta").sort("recourse_weight")

    def to_polars(self) -> pl.DataFrame:
        return self.table_1

    def grids(self) -> list[Grid]:
        return [self._table_1_grid(), self._eta_grid(), self._table_2_grid(), self._figure_1_grid()]

    def draw(self, ax: Axes) -> None:
        """Draw Figure 1, with the two points that the paper's Table 1 gives for it."""
        sweep, theirs = self.sweep, self.table_1.filter(eta=0)
        for name, label, colour, style in (
            ("accuracy", "Accuracy", "#c0392b", "--"),
            ("recourse", "Recourse fraction", "#2f6db5", "-"),
        ):
            weights, mean, spread = sweep["recourse_weight"], sweep[name], sweep[f"{name}_sd"]
            ax.plot(weights, mean, style, marker=".", color=colour, label=label)
            ax.fill_between(weights, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
            points = theirs["recourse_weight"], theirs[f"paper_{name}"]
            ax.plot(*points, "x", color=colour, label=f"{label} in the paper's Table 1")
        title = f"Figure 1, with η = 0: mean ± standard deviation over {self._splits} splits"
        ax.set(xlabel="λ, as in Eq. 4", ylim=(0, 1.03), title=title)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.legend(frameon=False, loc="lower right")

    @property
    def _splits(self) -> int:
        return self.runs["seed"].n_unique()

    def _over_splits(self) -> pl.DataFrame:
        figures = self.runs.columns[3:]
        return self.runs.group_by("recourse_weight", "eta").agg(
            own for name in figures for own in (pl.mean(name), pl.std(name).alias(f"{name}_sd"))
        )

    def _table_1_grid(self) -> Grid:
        def cells(eta: int, suffix: str = "") -> list[str]:
            return [
                f"{_spread(row, name + suffix)} ({percent(row[f'paper_{name}'], 2)})"
                for row in self.table_1.filter(eta=eta).iter_rows(named=True)
                for name in ("accuracy", "recourse")
            ]

        rows = [[str(eta), *cells(eta)] for eta in printed.TABLE_1]
        rows.append(["0, budget 1", *cells(0, "_at_budget_1")])
        note = f"""\
Each cell is our mean ± standard deviation over {self._splits} random splits (the paper's one figure).
- The paper's gain in accuracy over its baseline is not reproduced: here recourse costs accuracy.
- The recourse classifier has λ = 1 in Eq. 4, which is 0.5 in Eq. 2. The paper says 1 in Eq. 2, but there \
approving everyone is optimal.
- We train and judge with a budget of 2. The authors' code, published for a later version of the paper, \
trains with 2 and judges with 1. The last row judges our rules so.
- With one budget and λ = 0, any classifier keeps its accuracy if its threshold is raised by everyone's \
reach. So the paper's baselines of 51% to 57% are not the optimum of its objective.
- We split before resampling. The authors resample first, so half of their test rows are training rows."""
        header = ["η", "Baseline accuracy", "Baseline recourse", "Accuracy", "Recourse"]
        return Grid("Table 1", header, rows, note)

    def _eta_grid(self) -> Grid:
        """Compare each rule with that of the same split and λ at η = 0."""
        paired = self.runs.join(self.runs.filter(eta=0), ["seed", "recourse_weight"], suffix="_0")
        rows = []
        for weight, name in _CLASSIFIERS.items():
            for eta in printed.TABLE_1:
                own = paired.filter(recourse_weight=weight, eta=eta)
                accuracy, recourse, objective = (
                    (own[key] - own[f"{key}_0"]).to_numpy() for key in ("accuracy", "recourse", "objective")
                )
                counts = (
                    f"{np.count_nonzero(each)} of {self._splits}" for each in (own["lowering"], objective)
                )
                changes = [percent(np.abs(each).max()) for each in (accuracy, recourse)]
                rows.append([f"{name}, η = {eta}", *counts, *changes, number(np.abs(objective).max(), 3)])
        note = """\
The first two columns count the splits in which anyone lowers their education, and in which the result \
differs from that at η = 0. The others give the largest difference in any split. Education is the one \
feature with a forbidden direction, and people lower it only if its weight is negative. That weight is \
near zero, and its sign differs from split to split. η lifts a negative weight toward zero, and has \
nothing to penalise in a positive one. It also sends the local search to other rules, which differ more \
in accuracy and recourse than in Eq. 2."""
        header = [
            "Classifier",
            "Education is lowered",
            "η has an effect",
            "On accuracy",
            "On recourse",
            "On Eq. 2",
        ]
        return Grid("What η does", header, rows, note)

    def _table_2_grid(self) -> Grid:
        rows = [
            [name, role, *(f"{number(a)} ({b})" for a, b in zip(cells[:3], cells[3:], strict=True))]
            for name, role, *cells in self.table_2.iter_rows()
        ]
        rows.append(["Cost", "", "", *map(number, self.example.costs)])
        lowering = self.runs.filter(pl.col("lowering") > 0, recourse_weight=1, eta=0).height
        note = f"""\
Each cell is our person's (the paper's person's). Ours is the clearest case, not a typical one: of all \
held-out people who default, have the paper's education level and move under both rules, the one who ends \
with least education at η = 0 (seed {self.example.seed}). The paper's point, that η stops advice to lower \
it, can show only in the {lowering} of {self._splits} splits where that rule lowers anyone's. The paper \
prints whole numbers, but Theorem 1 moves every feature that has a weight by a real amount, and obeys no \
bounds. One that stays has no weight."""
        header = ["Feature", "Role", "Original", *(f"η = {eta}" for eta in printed.TABLE_2_ETAS)]
        return Grid("Table 2", header, rows, note)

    def _figure_1_grid(self) -> Grid:
        rows = [
            [
                *(f"{row['recourse_weight'] / scale:g}" for scale in (1, 2)),
                *(_spread(row, name) for name in ("accuracy", "recourse")),
            ]
            for row in self.sweep.iter_rows(named=True)
        ]
        note = (
            "The paper prints no values for its figure, and speaks of a trade-off past λ = 1. "
            "From Eq. 4's λ = 2 on, approving everyone is optimal."
        )
        return Grid("Figure 1", ["λ in Eq. 4", "λ in Eq. 2", "Accuracy", "Recourse"], rows, note)


def _spread(row: dict[str, float], name: str) -> str:
    return f"{percent(row[name])} ± {100 * row[f'{name}_sd']:.1f}"
