"""What a column looks like: an ID, a protected trait, a leak of the label, or a number with codes in it."""

import re

import numpy as np
import polars as pl

from upstep.people.ranking import auc_and_ks
from upstep.spec import match_key

LEAKING_AUC = 0.95
MOST_CATEGORIES = 100

_PROTECTED = {
    "sex": "sex gender male female pregnant pregnancy orientation",
    "race or origin": "race ethnic ethnicity nationality native foreign citizenship origin immigrant caste",
    "religion": "religion religious",
    "marital status": "marital married marriage single divorced widowed spouse relationship",
    "age": "age birth birthdate birthday dob born",
    "disability": "disability disabled",
    "where someone lives, which can stand in for race": "zip zipcode postcode postal",
}
_PROTECTED_VALUES = {
    "sex": {"male", "female"},
    "race or origin": {"white", "black"},
    "marital status": {"divorced", "widowed"},
}
_ID_WORDS = {"id", "uuid", "guid", "key", "ref", "index", "ssn"}


def words(name: str) -> set[str]:
    """Split "ForeignWorker" or "native-country" into words."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def protected_trait(name: str, column: pl.Series) -> str | None:
    for trait, marks in _PROTECTED.items():
        if words(name) & set(marks.split()) and not words(name) & {"account", "credit", "line", "loan", "cl"}:
            return trait
    if column.dtype == pl.String and column.n_unique() <= MOST_CATEGORIES:
        values = {match_key(value) for value in column.unique()}
        return next((trait for trait, marks in _PROTECTED_VALUES.items() if marks <= values), None)
    return None


def is_identifier(name: str, column: pl.Series) -> bool:
    named, distinct = bool(words(name) & _ID_WORDS), column.n_unique()
    if distinct < len(column) or len(column) < 10:
        return named and distinct > len(column) / 2
    if named or column.dtype == pl.String:
        return named or not is_date(column)
    values = column.drop_nulls().to_numpy()
    # Among amounts this close together, ten pairs would be equal by chance. Serial numbers never are.
    return bool(
        (values == np.rint(values)).all() and np.ptp(values) < max(len(values) ** 2 / 20, len(values))
    )


def are_numbered(names: list[str]) -> bool:
    """Whether these are the names that a file with no header gets."""
    return all(name == f"column_{place}" for place, name in enumerate(names, 1))


def is_row_number(name: str, names: list[str], column: pl.Series) -> bool:
    """Whether this is the index that pandas or R writes, which a sample may shuffle, thin out or repeat."""
    unnamed = re.fullmatch(r"column_[12]|Unnamed: [\d.]+|__index_level_\d__|level_\d|index|\.\.\.1|", name)
    if not unnamed or are_numbered(names) or column.dtype == pl.String:
        return False
    return bool((column == column.round()).all()) and column.n_unique() > len(column) / 10


def is_date(column: pl.Series) -> bool:
    pattern = r"^\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}"
    return column.dtype == pl.String and 2 * column.str.contains(pattern).sum() > len(column)


def is_sampling_weight(name: str) -> bool:
    return bool(words(name) & {"fnlwgt", "wgt"}) or {"sample", "weight"} <= words(name)


def label_auc(column: pl.Series, favorable: np.ndarray) -> float:
    """Return how well one column alone ranks the label, on rows that its rates were not taken from."""
    stride = 1 + len(column) // 100_000
    column, favorable = column.gather_every(stride), favorable[::stride]
    ranks = column.rank("min").fill_null(0).to_numpy().astype(np.intp)
    cells = ranks if column.dtype == pl.String else -(-ranks * 20 // len(ranks))
    odd = np.arange(len(cells)) % 2 == 1
    rates = np.empty(len(cells))
    for half in (odd, ~odd):
        good, everyone = (
            np.bincount(cells[~half], own[~half], cells.max() + 1) for own in (favorable, np.ones(len(cells)))
        )
        rates[half] = ((good + favorable.mean()) / (everyone + 1))[cells[half]]
    return auc_and_ks(rates, favorable, np.ones(len(cells)))[0]


def special_codes(values: np.ndarray) -> list[int]:
    """Find values such as 99999 or -9 that stand apart from the rest of a column."""
    distinct, counts = np.unique(values, return_counts=True)
    repeated = set(distinct[(counts > 1) & (distinct == np.rint(distinct))].tolist())
    negative, rest = distinct[distinct < 0], distinct[distinct >= 0]
    codes = []
    few_negative = 0 < len(negative) <= 3 < len(rest) and set(negative.tolist()) <= repeated
    if few_negative and all(re.fullmatch(r"-(\d|9+[6-9]|8+|7+)", f"{value:.0f}") for value in negative):
        codes += negative.tolist()
    top = len(rest)
    while (
        top > 3 and re.fullmatch(r"9+[6-9]|888+|777+", f"{rest[top - 1]:.0f}") and rest[top - 1] in repeated
    ):
        top -= 1
    if top < len(rest) and rest[top] > 1.5 * rest[top - 1]:
        codes += rest[top:].tolist()
    return [int(code) for code in codes]
