import os
import shlex
import tomllib
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from upstep import Spec, StrategicClassifier, baselines
from upstep.cli import main
from upstep.studies.loans import loan_spec_text, synthetic_applicants

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public tables and their specs, which is kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the public tables are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def credit(shared):
    return pd.read_csv(shared / "data/credit.csv")


@pytest.fixture(scope="session")
def loans():
    """Synthetic applicants, with categories, missing values, an ID and a group."""
    return synthetic_applicants(4000)


@pytest.fixture(scope="session")
def loan_spec():
    return Spec.model_validate(tomllib.loads(loan_spec_text()))


@pytest.fixture(scope="session")
def loan_policy(loans, loan_spec):
    return StrategicClassifier(loan_spec).fit(loans).policy_


@pytest.fixture(scope="session")
def usual_policy(loans, loan_spec):
    """Logistic regression, which is easy to game."""
    return baselines.logistic_regression(loan_spec, loans)


@pytest.fixture
def folder(tmp_path, monkeypatch, loans, loan_policy):
    """A working folder with loans.csv, spec.toml and model.json."""
    monkeypatch.chdir(tmp_path)
    loans.write_csv("loans.csv")
    Path("spec.toml").write_text(loan_spec_text())
    loan_policy.save("model.json")
    return tmp_path


@pytest.fixture
def upstep(capsys):
    """Run a command line and return what it printed, checking its exit status."""

    def run(line, status=0):
        try:
            with mock.patch.dict(os.environ):  # a command sets the sizes of thread pools there
                main(shlex.split(line))
            code = 0
        except SystemExit as stop:
            code = stop.code or 0
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.out if status in (0, 3, 4) else printed.err

    return run
