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

from upstep import Spec, StrategicClassifier, audit_policy, baselines, frontier, report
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


def test_the_page_has_the_cutoffs_and_owns_up_to_a_better_baseline(usual_policy, loans):
    page = report(usual_policy.with_cutoff(loans, score=-3), loans, loss_ratio=7)
    assert all(words in page for words in ("a bad one loses 7.", "This rule does worse than the baseline"))
    assert all(words in page for words in ("trained on these very rows", "moved by -3 in the score"))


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
