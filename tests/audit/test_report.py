import os
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure
from plain import feature

from upstep import (
    Goal,
    Policy,
    Spec,
    StrategicClassifier,
    audit_policy,
    baselines,
    frontier,
    report,
    round_points,
)
from upstep.audit import plots

HOSTILE = "<img src=x onerror=\"document.title='ran'\"> $a^$ &"


@pytest.fixture(scope="module")
def page(loans, loan_spec, usual_policy):
    """A full report, in which a feature, a category and a group all have markup for a name."""
    table = loans.rename({"Savings": HOSTILE}).with_columns(
        pl.col("Region", "StatedPurpose").replace(["North", "Car"], [HOSTILE, HOSTILE])
    )
    features = {
        HOSTILE if name == "Savings" else name: feature for name, feature in loan_spec.features.items()
    }
    spec = loan_spec.replace(features=features).replace_features({"StatedPurpose": {"categories": "auto"}})
    policy = StrategicClassifier(spec).fit(table).policy_
    return report(
        policy, table, frontier=frontier(spec, table, points=4, folds=2), incumbent=policy, title=HOSTILE
    )


def test_the_page_is_whole_and_keeps_names_as_text(page):
    soup = BeautifulSoup(page, "html.parser")
    assert len(soup.select("#summary li")) == 5
    assert len(soup.select("figure svg")) == 8
    assert soup.h1.text == HOSTILE
    assert not soup.select("img, script, link, [src], [onerror]")
    assert not re.search(r"https?:|url\((?!#)", page)
    assert len(page.encode()) < 1_000_000


def test_no_individual_appears_unless_asked(loan_policy, loans):
    assert not re.search(r"S\d{6}", page := report(loan_policy, loans))
    assert page == report(loan_policy, loans)
    assert len(re.findall(r"S\d{6}", report(loan_policy, loans, individuals=2))) == 2
    alone = loans.with_columns(loans["Region"].clone().scatter(0, "Lighthouse"))
    assert "Lighthouse" not in report(loan_policy, alone)


@pytest.mark.parametrize("rows", [1, 30])
def test_a_tiny_table_gets_a_report(loan_policy, loans, rows):
    assert f"of {rows} applicants" in (page := report(loan_policy, loans[:rows]))
    assert "too few rows of one class to fit a baseline" in page


def figures(page, label):
    cells = BeautifulSoup(page, "html.parser").find("td", string=label).find_next_siblings()
    return [float(cell.text.rstrip("%")) for cell in cells if cell.text]


def test_a_moved_cutoff_is_set_against_a_baseline_that_approves_as_many(usual_policy, loans):
    moved = usual_policy.with_cutoff(loans, approval_rate_as_is=0.15)
    page = report(moved, loans, loss_ratio=7)
    ours, theirs = figures(page, "Approved after responses")
    assert theirs == pytest.approx(ours, abs=1.5)
    assert all(words in page for words in ("a bad one loses 7.", "these very rows", "whose cutoff was moved"))
    base, cutoff = moved.points_table()["points"][:2]
    assert f"approves a total of {cutoff:.6g} points or more" in page
    assert figures(page, "Base") == pytest.approx([base, moved.intercept], rel=1e-3)


@pytest.mark.parametrize(
    ("goal", "label"),
    [(Goal(approval_rate_as_is=0.2), "Approved as is"), (Goal(bad_rate=0.15), "Bad rate, after responses")],
)
def test_the_baseline_is_held_to_the_rules_goal(loan_spec, loans, goal, label):
    page = report(StrategicClassifier(loan_spec, goal=goal).fit(loans).policy_, loans)
    ours, theirs = figures(page, label)
    assert theirs == pytest.approx(ours, abs=2)
    assert "the goal that this rule was trained to" in page


def test_the_page_owns_up_to_a_better_baseline_and_gives_the_worst_ratio():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 1000))
    table = pl.DataFrame({"a": a, "b": b, "y": b > 0, "side": np.where(a + b > 0, "East", "West")})
    features = {"a": feature(), "b": feature("unactionable")}
    policy = Policy.from_linear(
        [1, 0], 0, Spec(label="y", favorable=True, groups=["side"], features=features), table
    )
    page, gaps = report(policy, table), audit_policy(policy, table).gaps
    assert all(words in page for words in ("does worse than the baseline", "whose cutoff came with it"))
    before, after = gaps.row(0)[1:3]
    assert before < after - 0.02
    assert f"{before:.0%} of the highest as people stand, and {after:.0%} once they respond" in page


def test_composites_have_the_costs_of_their_thirds_and_nobodys_values(usual_policy, loans):
    costs = usual_policy.flipsets(loans).cost
    costs = costs[(costs > 0) & np.isfinite(costs)]
    people = audit_policy(usual_policy, loans).measures.composites.values()
    assert [np.mean(costs < own.cost) for own in people] == pytest.approx([1 / 6, 1 / 2, 5 / 6], abs=0.1)
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(600, 3)))
    spec = Spec(features=dict.fromkeys(noise.columns, feature()))
    policy = Policy.from_linear([1, 1, 1], 0, spec, noise)
    people = audit_policy(policy, noise, np.arange(600) % 2).measures.composites.values()
    shown = [change.old for own in people for change in own.changes]
    assert len(shown) == 9
    assert not np.isin(shown, noise.to_numpy()).any()


def test_the_audit_says_what_was_done_to_the_rule_afterwards(usual_policy, loans):
    def made(policy):
        return dict(audit_policy(policy, loans[:200]).sections()["provenance"].rows)

    was, moved = usual_policy.points_scale().cutoff, usual_policy.with_cutoff(loans, points=537)
    assert not {"Cutoff moved", "Rounded"} & set(made(usual_policy))
    assert made(moved)["Cutoff moved"] == f"from {was:.5g} to 537 points"
    assert {"Cutoff moved", "Rounded"} <= set(made(round_points(moved, loans).policy))


def test_groups_are_named_in_full_and_in_one_order(usual_policy, loans):
    long = "Far North-West Highlands"
    regions = loans["Region"].cast(pl.String).replace("North", long).scatter(0, "Lighthouse")
    audit = audit_policy(usual_policy, loans.with_columns(regions))
    groups, costs = (audit.sections()[name] for name in ("groups", "costs"))
    assert [line[0] for line in costs.rows[3:]] == [line[0] for line in groups.rows]
    assert groups.note == "1 group with fewer than 10 rows is not shown."
    labels = plots.plot_groups(audit, Figure().subplots()).get_yticklabels()
    assert f"Region: {long}" in [label.get_text() for label in labels]


def test_whole_points_are_written_without_decimals(upstep, folder, usual_policy, loans):
    (policy := round_points(usual_policy, loans).policy).save("whole.json")
    upstep("export whole.json --out card.csv")
    points = pl.read_csv("card.csv", infer_schema=False)["points"]
    assert points.str.contains(".", literal=True).any()
    assert not points.str.ends_with(".0").any()
    assert points.cast(float).to_list() == policy.points_table()["points"].to_list()


@pytest.mark.parametrize("classes", [None, {False: 3}, {"no": 3}])
def test_the_baseline_has_the_objective_that_the_rule_was_trained_for(loan_spec, loans, classes):
    policy = baselines.logistic_regression(loan_spec, loans[:1000], class_weight=classes)
    soup = BeautifulSoup(report(policy, fresh := loans[1000:2000]), "html.parser")
    shown = soup.find("td", string=re.compile("Objective.*classes")).find_next_sibling().text
    assert shown == f"{policy.evaluate(fresh, class_weight=classes).objective:.3f}"
    assert "these very rows" not in soup.text


@pytest.mark.parametrize("copies", [1, 3])
def test_the_baseline_is_judged_on_applicants_that_it_has_not_seen(copies):
    """Forty columns of noise fit a hundred labels well, and predict nothing."""
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(100, 40)))
    table = pl.concat([noise.with_row_index().with_columns(y=pl.col("index") % 2)] * copies)
    spec = Spec(
        label="y", favorable=1, id="index", features=dict.fromkeys(noise.columns, feature("unactionable"))
    )
    soup = BeautifulSoup(report(baselines.logistic_regression(spec, table), table), "html.parser")
    in_sample, cross_fitted = (
        float(cell.text) for cell in soup.find("td", string="AUC").find_next_siblings()
    )
    assert cross_fitted < 0.65 < 0.8 < in_sample


@pytest.mark.parametrize("name", ["outcomes", "costs", "effort", "groups", "sensitivity", "scores"])
def test_each_plot_draws_on_the_axes_that_it_is_given(usual_policy, loans, name):
    ax = Figure().subplots()
    assert getattr(plots, f"plot_{name}")(audit_policy(usual_policy, loans), ax) is ax
    assert ax.has_data()


@pytest.mark.parametrize("width", [1200, 375])
def test_the_page_fits_in_chromium(page, tmp_path, width):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    (tmp_path / "report.html").write_text(page, "utf-8")
    # The report allows no script, so an outer page frames it at this width and measures it.
    (tmp_path / "frame.html").write_text(
        f"""<iframe src="report.html" width="{width}" height="900" onload="
        const page = this.contentDocument, root = page.documentElement;
        const sizes = [...page.querySelectorAll('svg')].map(svg => svg.getBoundingClientRect().width);
        const overflow = root.scrollWidth - root.clientWidth;
        document.body.textContent = [overflow, Math.min(...sizes), page.title == 'ran'];
        "></iframe>"""
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]
    flags += [
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}/profile",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    done = subprocess.run(
        [chromium, *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=60,
    )
    overflow, narrowest, ran = BeautifulSoup(done.stdout, "html.parser").body.text.strip().split(",")
    assert (overflow, ran) == ("0", "false")
    assert float(narrowest) > 300
