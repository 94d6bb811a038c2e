"""The report's plots. Each draws on a matplotlib `ax`, or on a new figure, and returns the axes."""

import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from upstep.audit.audit import Audit
from upstep.audit.breakdown import sizeable_groups
from upstep.audit.cutoffs import VIEWS, Cutoffs
from upstep.policy.game import OUTCOMES
from upstep.training.frontier import FALSE_POSITIVE_RATES, RECUT, Frontier

T = TypeVar("T")

BLUE, GREEN, ORANGE, GREY, INK = "#2f6db5", "#2a9d78", "#e08a1e", "#b9bfc7", "#22272e"
MOST_BARS = 12
LINE = 36  # the letters of a bar's name that fit on a line, in small type
# Names from the data stay text: without this, "$5 to $10" would be read as a formula.
STYLE: dict[Any, Any] = {"text.parse_math": False, "font.size": 9, "legend.frameon": False}


def _plot(draw: Callable[[T, Axes], None]) -> Callable[..., Axes]:
    @wraps(draw)
    def plot(result: T, ax: Axes | None = None) -> Axes:
        with mpl.rc_context(STYLE):
            if ax is None:
                from matplotlib import pyplot

                ax = pyplot.subplots(figsize=(5.5, 3.6), layout="constrained")[1]
            ax.spines[["top", "right"]].set_visible(False)
            draw(result, ax)
        return ax

    return plot


def _legend_above(ax: Axes, columns: int, of: Axes | None = None) -> None:
    ax.legend(
        *(of or ax).get_legend_handles_labels(),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        borderaxespad=0.2,
        handlelength=1.2,
        columnspacing=1,
    )


def _name_bars(ax: Axes, names: list[str]) -> None:
    fitting = [name if len(name) <= 2 * LINE else f"{name[:LINE]}…{name[-LINE // 2 :]}" for name in names]
    size = "small" if any(len(name) > LINE / 2 for name in names) else "medium"
    ax.set_yticks(
        range(len(names)), [textwrap.fill(name, LINE) for name in fitting], size=size, linespacing=0.9
    )
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


@_plot
def plot_outcomes(audit: Audit, ax: Axes) -> None:
    """Draw the outcome split for everyone and by true label."""
    labels_seen = np.count_nonzero(audit.evaluation.sums[:, :4].sum(axis=1))
    slices = list(audit.split.iter_slices(len(OUTCOMES)))[: 1 + labels_seen]
    shares = np.array([own["share"] for own in slices])
    for place, (outcome, colour) in enumerate(zip(OUTCOMES, (BLUE, GREEN, ORANGE, GREY), strict=True)):
        own = shares[:, place]
        bars = ax.barh(
            range(len(own)),
            own,
            0.65,
            shares[:, :place].sum(axis=1),
            color=colour,
            label=outcome.capitalize(),
        )
        labels = [f"{share:.0%}" if share >= 0.06 else "" for share in own]
        ax.bar_label(bars, labels, label_type="center", color="white" if place < 2 else INK)
    _name_bars(ax, [own["value"][0] for own in slices])
    ax.set_xlim(0, 1)
    _legend_above(ax, 2)


@_plot
def plot_frontier(frontier: Frontier, ax: Axes) -> None:
    """Draw held-out accuracy against recourse, with one standard error, beside the baselines."""
    ax.plot(FALSE_POSITIVE_RATES, frontier.reference_accuracy, color=GREY, label="ROC curve, if nobody moved")
    names = ("recourse_fraction", "accuracy", "accuracy_error", "recourse_fraction_error")
    x, y, y_error, x_error = ([getattr(point, name) for point in frontier.points] for name in names)
    ax.errorbar(x, y, y_error, x_error, "o-", color=BLUE, ms=3, elinewidth=0.6, label="upstep, as λ rises")
    baselines = {point.rule: point for point in frontier.baselines}
    for (rule, point), marker, colour in zip(baselines.items(), "s^D", (ORANGE, GREEN, INK), strict=False):
        style: dict[str, Any] = {"color": colour, "ms": 5, "zorder": 3}
        ax.plot(point.recourse_fraction, point.accuracy, marker, label=rule.capitalize(), **style)
        if recut := baselines.get(rule + RECUT):
            ax.plot(recut.recourse_fraction, recut.accuracy, marker, mfc="white", **style)
    if any(rule.endswith(RECUT) for rule in baselines):
        ax.plot([], [], " ", label="Hollow: re-cut")
    ax.set(xlabel="Recourse fraction", ylabel=f"Accuracy after gaming\n(classes {frontier.classes})")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    _legend_above(ax, 2)


@_plot
def plot_costs(audit: Audit, ax: Axes) -> None:
    """Draw the share of denied people who can get in at each cost."""
    curves, game = audit.measures.cost_curves, audit.policy.game
    ax.plot(curves["cost"], curves["gaming"], color=ORANGE, label="By any means")
    ax.plot(curves["cost"], curves["improving"], color=GREEN, label="By improving")
    budgets = np.array(game.budgets(game.budget))
    ax.vlines(budgets, 0, 1.02, INK, ":", label="Budget" + "s" * (len(budgets) > 1), linewidth=0.8)
    ax.set(xlabel="Cost", ylabel="Denied people who can get in", ylim=(0, 1.02), xlim=(0, None))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend_above(ax, 3)


@_plot
def plot_effort(audit: Audit, ax: Axes) -> None:
    """Draw the features that carry the effort when people may game."""
    effort = audit.measures.effort.head(MOST_BARS).with_row_index()
    for role, colour in (("improvable", GREEN), ("manipulable", ORANGE)):
        own = effort.filter(role=role)
        if own.height:
            ax.barh(own["index"].to_list(), own["share"], 0.65, color=colour, label=role.capitalize())
    _name_bars(ax, effort["feature"].to_list())
    ax.set_xlabel("Share of effort")
    if effort.height:
        _legend_above(ax, 2)


@_plot
def plot_groups(audit: Audit, ax: Axes) -> None:
    """Draw approval, recourse and lock-out for the largest groups."""
    groups = list(sizeable_groups(audit.evaluation))
    largest = sorted(sorted(range(len(groups)), key=lambda place: -groups[place][2].rows)[:MOST_BARS])
    series = (
        ("approved_as_is", "Approved", BLUE),
        ("recourse_fraction", "Recourse", GREEN),
        ("locked_out", "Locked out", INK),
    )
    for offset, (name, label, colour) in enumerate(series, -1):
        shares = [getattr(groups[place][2], name) for place in largest]
        ax.barh(np.arange(len(shares)) + 0.26 * offset, shares, 0.24, color=colour, label=label)
    _name_bars(ax, [f"{groups[place][0]}: {groups[place][1]}" for place in largest])
    _legend_above(ax, 3)


@_plot
def plot_sensitivity(audit: Audit, ax: Axes) -> None:
    """Draw the figures when costs are from a quarter to four times those stated."""
    table = audit.measures.sensitivity.filter(responsive_share=audit.evaluation.responsive_share)
    for name, label, colour in (
        ("accuracy", "Accuracy", BLUE),
        ("recourse_fraction", "Recourse", GREEN),
        ("only_by_gaming", "Only by gaming", ORANGE),
    ):
        ax.plot(range(table.height), table[name], "o-", color=colour, markersize=4, label=label)
    ax.set_xticks(range(table.height), [f"× {factor:g}" for factor in table["cost_factor"]])
    ax.set(xlabel="True costs, against those stated", ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend_above(ax, 3)


@_plot
def plot_scores(audit: Audit, ax: Axes) -> None:
    """Draw scores before and after gaming. Movers pile up just above zero."""
    table = audit.measures.histogram
    edges = [*table["low"], table["high"][-1]]
    ax.stairs(table["before"], edges, fill=True, color=GREY, label="As they stand")
    ax.stairs(table["after"], edges, color=ORANGE, linewidth=1.4, label="After gaming")
    ax.axvline(0, color=INK, linewidth=0.8, linestyle=":", label="Threshold")
    ax.set(xlabel="Score", ylabel="Share of people")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend_above(ax, 3)


@_plot
def plot_cutoffs(cutoffs: Cutoffs, ax: Axes) -> None:
    """Draw the approval rate, the bad rate and the profit at each cutoff, in three panels that fill `ax`."""
    table, now = cutoffs.table, cutoffs.current["points"]
    titles = "Approved", "Bad rate", f"Profit per applicant\n(loss ratio {cutoffs.loss_ratio:g})"
    panels = [ax.inset_axes((0, bottom, 1, 0.3)) for bottom in (0.7, 0.35, 0)]
    ax.set_axis_off()
    for place, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        drawn = set()
        for (view, names), colour in zip(VIEWS.items(), (BLUE, ORANGE, GREEN), strict=True):
            if names[place] not in drawn:
                panel.plot(
                    table["points"], table[names[place]], ".-", ms=3, color=colour, label=view.capitalize()
                )
            drawn.add(names[place])
            if place == 2 and (best := cutoffs.best.get(view)):
                panel.plot(best["points"], best[names[place]], "*", ms=11, color=colour, mec=INK, mew=0.5)
        panel.axvline(now, color=INK, linewidth=0.8, linestyle=":", label=f"Current cutoff, {now:.4g}")
        panel.set_ylabel(title)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", color=GREY, linewidth=0.3)
    for panel in panels[:2]:
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.set(xlim=panels[2].get_xlim(), ylim=(0, None))
        panel.tick_params(labelbottom=False)
    panels[2].plot([], [], "*", ms=9, color="white", mec=INK, mew=0.5, label="Most profitable")
    panels[2].set_xlabel(f"Cutoff, in points\n({cutoffs.people})")
    _legend_above(ax, 2, panels[2])
