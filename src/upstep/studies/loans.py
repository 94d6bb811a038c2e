"""Synthetic loan applicants. No row describes a real person."""

from importlib.resources import files

import numpy as np
import polars as pl


def loan_spec_text() -> str:
    return files("upstep.studies").joinpath("loans.toml").read_text(encoding="utf-8")


def synthetic_applicants(rows: int, seed: int = 0) -> pl.DataFrame:
    """Draw applicants whose repayment depends on their finances and on an unseen prudence.

    The manipulable features reflect prudence and cause nothing, so they predict well until they are gamed.
    """
    random = np.random.default_rng(seed)
    prudence, noise = random.normal(size=rows), lambda spread: random.normal(0, spread, rows)
    region = random.choice(3, rows, p=[0.45, 0.35, 0.2])
    income = np.round(np.exp(10.75 - 0.08 * region + noise(0.4)), -2)
    debt = np.clip(np.round(2 * (33 - 4 * prudence + noise(9))) / 2, 0, 80)
    savings = 50 * np.round(np.minimum(income * np.exp(-2.6 + 0.3 * prudence + noise(0.7)), 40_000) / 50)
    months = np.clip(np.round(19 + 4 * prudence + noise(10)), 0, 36)
    contract = np.digitize(0.3 * prudence + noise(1), [-1.1, -0.3])
    history = np.round(random.gamma(3, 3, rows))
    no_file = random.random(rows) < 0.06
    log_odds = (
        1.2
        - 0.075 * (debt - 33)
        + 0.00012 * (savings - 4500)
        + 0.05 * (months - 19)
        + 0.45 * (contract - 1.5)
        + 0.7 * np.log(income / 45_000)
        + np.where(no_file, -0.5, 0.05 * (history - 9))
        + 0.7 * prudence
    )
    purposes = np.array(["Business", "Consolidation", "Car", "Home"])
    return pl.DataFrame(
        {
            "ApplicantID": "S" + pl.int_range(rows, eager=True).cast(pl.String).str.zfill(6),
            "Region": np.array(["North", "South", "Coast"])[region],
            "Income": income.astype(int),
            "YearsOfHistory": pl.Series(np.where(no_file, np.nan, history), nan_to_null=True).cast(pl.Int64),
            "DebtToIncome": debt,
            "Savings": savings.astype(int),
            "MonthsSinceLatePayment": months.astype(int),
            "Contract": np.array(["Casual", "Temporary", "Permanent"])[contract],
            "CardUtilisation": np.clip(np.round(48 - 20 * prudence + noise(12)), 0, 100).astype(int),
            "RecentInquiries": random.poisson(np.exp(0.5 - 0.5 * prudence)),
            "StatedPurpose": purposes[np.digitize(prudence + noise(1.2), [-1.4, 0, 1.2])],
            "Repaid": np.where(random.logistic(size=rows) < log_odds, "yes", "no"),
        }
    )
