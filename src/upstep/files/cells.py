"""Read one cell as a number: strictly, or as people type it, such as 1.234,5 or $1,200 or (35) or 12%."""

import re
from uuid import UUID

import polars as pl

MISSING_WORDS = ("", "?", "na", "n/a", "<na>", "nan", "null", "\\n")
# Among numbers these can only mean "no value"; among categories they may be real ones.
NO_NUMBER_WORDS = (*MISSING_WORDS, "none", "missing", ".", "-", "--", "–", "—")
YES_NO = {"yes": 1, "no": 0, "true": 1, "false": 0, "y": 1, "n": 0, "t": 1, "f": 0}

CODE = r"^\s*(?:0\d|\d{16})"  # digits that a number would lose: a leading zero, or too many
CURRENCY = r"(?:us|nt|hk|[racs])?\p{Sc}|usd|eur|gbp|chf|jpy|inr|cad|aud"
UNSAVED_FORMULA = "#formula with no saved value!"  # stands for such a cell of a workbook
_FAILED = r"^#(?:\D.+[!?]|[nN]/[aA])$"

Numbers = tuple[pl.Series, pl.Series | None]  # values, null if missing or unreadable; any unreadable cells


def is_spreadsheet_error(key: str) -> bool:
    """Whether a cell is what a failed formula leaves, such as #DIV/0!, #NAME? or #N/A."""
    return re.match(_FAILED, key) is not None


def plain_numbers(column: pl.Series) -> Numbers:
    """Read text that has one meaning anywhere: a number as programs write it, yes or no, or no value."""
    values = column.cast(pl.Float64, strict=False)
    if values.null_count() == column.null_count():
        return values, None
    distinct = column.filter(values.is_null()).drop_nulls().unique()
    words = distinct.str.strip_chars().str.to_lowercase()
    return _completed(column, values, distinct, words, words)


def typed_numbers(column: pl.Series, decimal: str = ".", fraction: bool = False) -> Numbers:
    """Read text as people type it, with this decimal mark. With `fraction`, 35% is 0.35."""
    values = column.cast(pl.Float64, strict=False)
    if decimal == ",":
        values = values.set(column.str.contains(".", literal=True), None)
    if values.null_count() == column.null_count():
        return values, None
    distinct = column.filter(values.is_null()).drop_nulls().unique()
    words = to_words(distinct)
    digits = without_signs(words)
    grouping = r"[,']" if decimal == "." else r"[.']"
    grouped = rf"^-?[1-9]\d{{0,2}}(?:(?:{grouping}| )\d{{2,3}})*(?:{grouping}| )\d{{3}}(?:[{decimal}]\d*)?$"
    digits = digits.str.replace_all(rf"{grouping}| ", "").zip_with(digits.str.contains(grouped), digits)
    if decimal == ",":
        digits = digits.set(digits.str.contains(".", literal=True), None).str.replace(",", ".", literal=True)
    if fraction:
        digits = (digits + "e-2").zip_with(words.str.contains("%"), digits)
    return _completed(column, values, distinct, words, digits)


def _completed(
    column: pl.Series, values: pl.Series, distinct: pl.Series, words: pl.Series, digits: pl.Series
) -> Numbers:
    """Fill the gaps in `values` from the distinct cells that stand there, as words and as bare digits."""
    found = digits.cast(pl.Float64, strict=False).fill_null(
        words.replace_strict(YES_NO, default=None, return_dtype=pl.Float64)
    )
    unreadable = distinct.filter(found.is_null() & ~words.is_in(NO_NUMBER_WORDS))
    if found.null_count() < len(found):
        values = values.fill_null(
            column.replace_strict(distinct, found, default=None, return_dtype=pl.Float64)
        )
    return values, column.is_in(unreadable.to_list()).fill_null(False) if len(unreadable) else None


def count_numbers(column: pl.Series) -> tuple[int, int]:
    """Count a text column's cells that are numbers, with either decimal mark, and those that are words.

    Yes and no are numbers, unless other words are common enough beside them to be categories too. A failed
    formula is neither.
    """
    plain = column.cast(pl.Float64, strict=False)
    if plain.null_count() == column.null_count():
        return int(plain.is_not_nan().sum()), 0
    cells, counts = column.drop_nulls().alias("cell").value_counts()
    words = to_words(cells)
    is_number = words.is_in(list(YES_NO)) | words.cast(pl.Float64, strict=False).is_not_null()
    for decimal in ".,":
        if (words.str.contains("[0-9]") & ~is_number).any():
            is_number |= typed_numbers(cells, decimal)[0].is_not_null()
    is_flag, is_nothing = (
        words.is_in(list(YES_NO)),
        words.is_in(NO_NUMBER_WORDS) | words.str.contains(_FAILED),
    )
    flags, numbers, others = (
        int(counts.filter(own & ~is_nothing).sum()) for own in (is_flag, is_number & ~is_flag, ~is_number)
    )
    return numbers + flags * (20 * others <= flags), others


def to_words(column: pl.Series) -> pl.Series:
    return column.str.normalize("NFKC").str.strip_chars().str.to_lowercase()


def without_signs(words: pl.Series) -> pl.Series:
    """Strip currency and percent signs, and bring any minus to the front."""
    return (
        words.str.replace_many(["−", "–", "’"], ["-", "-", "'"])
        .str.replace(rf"^'?([(+-]?) ?(?:{CURRENCY}) ?", "$1")
        .str.replace(rf" ?(?:{CURRENCY}|%)(\)?)$", "$1")
        .str.replace(r"^\( ?(.*?) ?\)$|^(.*\d)-$", "-$1$2")
    )


def numbers_or_text(column: pl.Series) -> pl.Series:
    """Return a column of any type as one of the two kinds that upstep reads."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.String):
        return column
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(column.name, map(as_text, column.to_list()), pl.String)
    return column.cast(pl.String)


def as_text(cell: object) -> str | None:
    """Write a cell of any type. Bytes that are no text are a UUID if there are 16, and otherwise hex."""
    if not isinstance(cell, bytes):
        return None if cell is None else str(cell)
    text = cell.decode(errors="surrogateescape")
    return text if text.isprintable() else str(UUID(bytes=cell)) if len(cell) == 16 else cell.hex()
