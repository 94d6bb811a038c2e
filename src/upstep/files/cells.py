"""Read numbers as people type them: 1.234,5 or $1,200 or (35) or 12% or yes."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from upstep.errors import DataError
from upstep.files.options import ReadOptions
from upstep.spec import Feature

MISSING_WORDS = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
# Among numbers these can only mean "no value"; among categories they may be real ones.
NO_NUMBER_WORDS = (*MISSING_WORDS, "none", "missing", ".", "-", "--", "–", "—")
YES_NO = {"yes": 1, "no": 0, "true": 1, "false": 0, "y": 1, "n": 0, "t": 1, "f": 0}

CODE = r"^\s*(?:0\d|\d{16})"  # digits that a number would lose: a leading zero, or too many

_CURRENCY = r"(?:us|nt|hk|[racs])?\p{Sc}|usd|eur|gbp|chf|jpy|inr|cad|aud"


def is_spreadsheet_error(key: str) -> bool:
    """Whether a lower-case cell is what a failed formula leaves, such as #DIV/0! or #NAME?."""
    return key[:1] == "#" and key[-1] in "!?" and len(key) > 3


@dataclass(frozen=True)
class Notation:
    """How a table writes its numbers."""

    decimal: str = "."
    fractions: frozenset[str] = frozenset()  # the columns in which 35% is 0.35


def to_numbers(column: pl.Series, decimal: str = ".", fraction: bool = False) -> tuple[pl.Series, pl.Series]:
    """Return a text column's values (null where missing or unreadable) and which cells are unreadable."""
    if decimal == ".":
        plain = column.cast(pl.Float64, strict=False)
        if plain.null_count() == column.null_count():
            return plain, pl.repeat(False, len(column), eager=True)
    distinct = column.drop_nulls().unique()
    words = _words(distinct)
    digits = _bare(words)
    grouping = r"[,']" if decimal == "." else r"[.']"
    grouped = rf"^-?[1-9]\d{{0,2}}(?:(?:{grouping}| )\d{{2,3}})*(?:{grouping}| )\d{{3}}(?:[{decimal}]\d*)?$"
    digits = digits.str.replace_all(rf"{grouping}| ", "").zip_with(digits.str.contains(grouped), digits)
    if decimal == ",":
        digits = digits.set(digits.str.contains(".", literal=True), None).str.replace(",", ".", literal=True)
    if fraction:
        digits = (digits + "e-2").zip_with(words.str.contains("%"), digits)
    values = digits.cast(pl.Float64, strict=False).fill_null(
        words.replace_strict(YES_NO, default=None, return_dtype=pl.Float64)
    )
    unreadable = distinct.filter(values.is_null() & ~words.is_in(NO_NUMBER_WORDS))
    return (
        column.replace_strict(distinct, values, default=None, return_dtype=pl.Float64),
        column.is_in(unreadable.implode()).fill_null(False),
    )


def count_numbers(column: pl.Series) -> tuple[int, int]:
    """Count a text column's cells that are numbers, with either decimal mark, and those that are words.

    Yes and no count as neither: alone they are numbers, and beside other words they are categories.
    """
    column = (
        column.filter(~_words(column).is_in(list(YES_NO)))
        if column.str.contains("(?i)[yntf]").any()
        else column
    )
    values, unreadable = to_numbers(column)
    words = int(to_numbers(column.filter(unreadable), ",")[1].sum())
    return int(values.is_not_nan().sum()) + int(unreadable.sum()) - words, words


def settle_notation(
    columns: Mapping[str, pl.Series],
    features: Mapping[str, Feature],
    options: ReadOptions,
    delimiter: str = ",",
) -> Notation:
    """Work out the notation from text columns of numbers, or name the cell that leaves it open."""
    decimal = options.decimal or _decimal_mark(columns, features, delimiter)
    fractions = [
        name
        for name, column in columns.items()
        if column.str.contains("[%％]").any()
        and _means_fraction(name, column, features.get(name), decimal, options.percent)
    ]
    return Notation(decimal, frozenset(fractions))


def largest_size(feature: Feature | None) -> float | None:
    """Return how large the spec lets a feature's values be, if it says."""
    return None if feature is None or feature.max is None else max(abs(feature.max), abs(feature.min or 0))


def _words(column: pl.Series) -> pl.Series:
    return column.str.normalize("NFKC").str.strip_chars().str.to_lowercase()


def _bare(words: pl.Series) -> pl.Series:
    """Strip currency and percent signs, and bring any minus to the front."""
    return (
        words.str.replace_many(["−", "–", "’"], ["-", "-", "'"])
        .str.replace(rf"^'?([(+-]?) ?(?:{_CURRENCY}) ?", "$1")
        .str.replace(rf" ?(?:{_CURRENCY}|%)(\)?)$", "$1")
        .str.replace(r"^\( ?(.*?) ?\)$|^(.*\d)-$", "-$1$2")
    )


def _decimal_mark(columns: Mapping[str, pl.Series], features: Mapping[str, Feature], delimiter: str) -> str:
    if not columns:
        return "."
    cells = pl.concat(list(columns.values()))
    if not cells.str.contains("[,，]" if delimiter == "," else "[.,，]").any():
        return "."
    digits = _bare(_words(cells.drop_nulls().unique()))
    votes = {}
    for mark, other in ((".", ","), (",", ".")):
        fraction = rf"^-?[\d '{other}]*[{mark}]\d+(?:e[+-]?\d+)?$"
        proves = digits.str.contains(fraction) & ~digits.str.contains(_thousands(mark))
        votes[mark] = (proves | digits.str.contains(rf"^-?\d+(?:[{other}]\d{{2,3}}){{2,}}$")).sum()
    if any(votes.values()):
        return "," if votes[","] > votes["."] else "."

    doubt = None
    for name, column in columns.items():
        digits = _bare(_words(column.drop_nulls()))
        for mark, other in ((",", "."), (".", ","))[: 1 if delimiter == "," else 2]:
            either_way = digits.filter(digits.str.contains(_thousands(mark)))
            if either_way.is_empty():
                continue
            # No program writes both 850 and 1,200 for decimals: it pads all with zeros, or none.
            padded_beside_plain = (
                either_way.str.ends_with("0").any() and digits.str.contains(r"^-?\d+$").any()
            )
            step = features[name].step if name in features else None
            if padded_beside_plain or (step and step % 1 == 0 and not either_way.str.ends_with("000").all()):
                return other
            if mark == "," or delimiter == ";":
                doubt = doubt or (name, either_way[0], mark)
    if doubt:
        name, cell, mark = doubt
        raise DataError(
            f"column {name!r} holds {cell!r}, in which {mark!r} may mark decimals or thousands. "
            "Say which the decimal mark is with --decimal . or --decimal ,"
        )
    return "."


def _thousands(mark: str) -> str:
    return rf"^-?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"


def _means_fraction(
    name: str, column: pl.Series, feature: Feature | None, decimal: str, stated: str | None
) -> bool:
    if stated:
        return stated == "fraction"
    largest = largest_size(feature)
    sizes = to_numbers(column.filter(column.str.contains("[%％]")), decimal)[0].abs().drop_nulls()
    if largest is None or largest > 10 or 2 * (sizes > largest).sum() <= (sizes > 0).sum():
        return False
    if largest > 1.5:
        raise DataError(
            f"column {name!r} holds percentages above its max of {largest:g}. "
            "Say whether 35% means 35 or 0.35 with --percent number or --percent fraction."
        )
    return True
