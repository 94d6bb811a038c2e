import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from plain import apply_lines

from upstep import Policy, Spec, draft_spec


def test_the_demo_leaves_a_folder_to_copy_from(upstep, tmp_path):
    printed = upstep(f"demo --out {tmp_path}")
    assert all(words in printed for words in ("synthetic", "Logistic regression", "Best baseline", "budget"))
    assert {"applicants.csv", "spec.toml", "model.json", "report.html"} <= {
        file.name for file in tmp_path.iterdir()
    }
    assert "is denied" in upstep(printed.splitlines()[-1].replace("upstep ", "", 1))
    (tmp_path / "spec.toml").write_text("mine")
    assert "may hold your edits" in upstep(f"demo --out {tmp_path}", 1)


def test_fit_gives_the_model_that_the_library_does(upstep, folder, loan_policy):
    assert "Which way it will advise" in upstep("fit loans.csv --spec spec.toml --out new.json")
    assert Policy.load("new.json").weights == loan_policy.weights
    assert (
        json.loads(upstep("evaluate new.json loans.csv --json"))
        == loan_policy.evaluate("loans.csv").to_dict()
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_advice_as_written_wins_approval(upstep, folder, loans, suffix):
    read = getattr(pd, f"read_{suffix.replace('xlsx', 'excel')}")
    upstep(f"flipsets model.json loans.csv --out advice.{suffix} --max-changes 2 --freeze Savings")
    advice = read(f"advice.{suffix}")
    assert advice.dropna(subset="feature").groupby("row").size().max() == 2
    assert "Savings" not in set(advice.feature)
    apply_lines(loans.to_pandas(), advice).to_csv("after.csv")
    upstep(f"decide model.json after.csv --out decisions.{suffix}")
    decisions = read(f"decisions.{suffix}")
    assert decisions.ApplicantID.tolist() == loans["ApplicantID"].to_list()
    assert (decisions.approved == (advice.groupby("row").status.first() != "locked_out")).all()


def test_choosing_and_defending_a_rule(upstep, folder, loans, loan_policy):
    printed = upstep(
        "frontier loans.csv --spec spec.toml --folds 2 --out f.json --plot f.png "
        "--max-accuracy-loss 0.03 --model picked.json"
    )
    assert f"Picked λ = {Policy.load('picked.json').recourse_weight:g}" in printed
    upstep("report picked.json loans.csv --out report.html --frontier f.json --incumbent model.json")
    assert "Against the incumbent" in Path("report.html").read_text()
    assert "swapped in" in upstep("compare model.json picked.json loans.csv")
    assert "If the assumptions are wrong" in upstep("audit model.json loans.csv")
    assert "Can be gamed" in upstep("check loans.csv --spec spec.toml")
    assert "No alarm" in upstep("monitor model.json loans.csv --fail-on-alarm")
    loan_policy.respond(loans).write_csv("gamed.csv")
    assert "BUNCHING" in upstep("monitor model.json gamed.csv --fail-on-alarm", 3)


def test_export_then_import(upstep, folder, loans, loan_policy):
    upstep("export model.json --out points.csv")
    upstep("import points.csv --spec spec.toml --data loans.csv --out imported.json")
    assert (
        Policy.load("imported.json")
        .decisions(loans)
        .drop("score")
        .equals(loan_policy.decisions(loans).drop("score"))
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("decide model.json absent.csv", "absent.csv: no such file"),
        ("decide absent.json loans.csv", "absent.json: No such file"),
        ("decide spec.toml loans.csv", "not a model file"),
        ("decide model.json loans.csv --out loans.csv", "one of the inputs"),
        ("decide model.json loans.csv --out no/such.csv", "folder does not exist"),
        ("decide model.json . --out today.csv", "in the input folder"),
        ("fit loans.csv --spec spec.toml", "model.json exists"),
        ("fit loans.csv --spec spec.toml --out m.json --recourse-weight 1", "below 1"),
        ("fit loans.csv --spec spec.toml --out m.json --bad-rate 0.9", "At the nearest"),
        ("fit loans.csv --spec spec.toml --out m.json --max-gaming 7", "share from 0 to 1"),
        ("flipsets model.json loans.csv --max-changes 0", "max_changes"),
        ("explain model.json loans.csv --row 99999", "no row 99999"),
        ("init loans.csv --label Repaid --favorable yes", "may hold your edits"),
        ("init loans.csv --label Repaid --favorable paid --out s.toml", "no row is favorable"),
        ("init loans.csv --label Repayed --favorable yes --out s.toml", "Did you mean 'Repaid'"),
    ],
)
def test_bad_input_gets_a_message_and_loses_nothing(upstep, folder, line, cause):
    before = {file: file.read_bytes() for file in folder.iterdir()}
    assert cause in upstep(line, 1)
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_init_guesses_what_it_can_and_says_why(tmp_path, loans):
    random = np.random.default_rng(0)
    table = loans.with_columns(
        pl.when(pl.int_range(pl.len()) % 50 == 0).then(9999999).otherwise("Income").alias("Income"),
        Gender=random.choice(["F", "M"], len(loans)),
        WrittenOff=pl.when(Repaid="no").then(pl.col("Savings") + 1).otherwise(0),
        Opened=pl.lit("2024-01-") + pl.Series(random.integers(10, 28, len(loans))).cast(pl.String),
        **{'odd "name"\n[x]': random.choice(["A", "T"], len(loans))},
    )
    (tmp_path / "spec.toml").write_text(text := draft_spec(table, "Repaid", "yes"))
    spec = Spec.from_toml(tmp_path / "spec.toml")
    assert (spec.id, spec.groups, spec.features["Income"].special) == ("ApplicantID", ("Gender",), (9999999,))
    assert (spec.features['odd "name"\n[x]'].categories, spec.features["Savings"].step) == (("A", "T"), 1)
    assert not spec.names("improvable", "manipulable")
    assert all(
        words in text
        for words in ("WrittenOff: it may leak", "Gender: it looks protected", "Opened: it holds dates")
    )


@pytest.mark.parametrize(
    ("line", "heavy"),
    [
        ("--help", "numpy polars pydantic"),
        ("fit --help", "numpy"),
        ("decide model.json loans.csv", "numba scipy sklearn pandas dask"),
    ],
)
def test_commands_import_no_more_than_they_need(folder, line, heavy):
    script = (
        f"import sys, upstep.cli; upstep.cli.main({line.split()}); "
        f"sys.exit(set({heavy.split()}) & set(sys.modules) or None)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
