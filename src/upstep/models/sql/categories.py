"""Match a cell to a category in SQL, as the encoder does.

No engine folds Unicode as `match_key` does. The query folds the letters that the categories need, which is
exact for a cell of `SETTLED` characters. Any other cell that matches nothing is referred, and never pooled.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import cache

from upstep.files.cells import MISSING_WORDS, YES_NO
from upstep.models.sql.dialect import SPACES, Dialect, ascii_lower, case
from upstep.people.encode import FAILED_FORMULA, UNSEEN, LevelFinder
from upstep.people.labels import loose_key
from upstep.spec import Feature, match_key

IN_DOUBT = -3  # in place of a category's position, like the encoder's marks

# Characters that NFKC leaves alone, in any order: ASCII, common signs, and the letters of Latin, Greek,
# Cyrillic, Hebrew, Arabic, Japanese, Chinese and Korean.
SETTLED = (
    " -~¡-§°-±À-ıĴ-ľŁ-ňŊ-žƠ-ưȘ-țΆΈ-ώЀ-џҐ-ӿ\u05d0-\u05ea\u0621-\u064aḀ-ẙẞ-ỹ–-—‘-„€≤-≥ぁ-ゖァ-ー一-鿿가-힣"
)
NESTED_CALLS = 8  # in one step, since SQLite's parser has a stack of 100 tokens


def read_category(sql: Dialect, feature: Feature, cell: str, x: str) -> list[str]:
    """Read a cell as a position among the levels, as NULL if it is missing, or as one of the marks above."""
    spellings = _spellings(feature)
    folds = _folds(feature, spellings)
    for position, level in enumerate(feature.levels):
        if match_key(written := _as_folded(str(level), folds)) == match_key(level):
            spellings.setdefault(written, position)
    has_numbers = any(re.fullmatch(r"[+-]?\d[\d.]*(e[+-]\d+)?", key) for key in spellings)

    steps = [sql.as_text(cell)]
    for count, (letter, fold) in enumerate(folds.items(), 1):
        if count % NESTED_CALLS == 0:
            steps.append(x)
        steps[-1] = f"REPLACE({steps[-1]}, {sql.text(letter)}, {sql.text(fold)})"
    digits = f"LTRIM(CASE WHEN {x} LIKE '%.%' THEN RTRIM(RTRIM({x}, '0'), '.') ELSE {x} END, '+')"
    endings = [(sql.is_code_number(x), digits)] if has_numbers else []
    endings.append((f"{x} LIKE '_%.'", f"SUBSTR({x}, 1, LENGTH({x}) - 1)"))
    return [*steps, sql.tidy(x), case(endings, x), _look_up(sql, feature, spellings, has_numbers, x)]


def _look_up(
    sql: Dialect, feature: Feature, spellings: dict[str, int | None], has_numbers: bool, x: str
) -> str:
    by_position: dict[int | None, list[str]] = {}
    for key, position in spellings.items():
        by_position.setdefault(position, []).append(key)
    missing = by_position.pop(None, None)
    branches = [(f"{x} IN {sql.texts(keys)}", str(position)) for position, keys in by_position.items()]
    branches += [
        (f"{x} IS NULL" + (f" OR {x} IN {sql.texts(missing)}" if missing else ""), "NULL"),
        (f"{x} LIKE '#__%!' OR {x} LIKE '#__%?' OR {x} = '#n/a'", str(FAILED_FORMULA)),
    ]
    if feature.other is None:
        return case(branches, str(UNSEEN))
    branches.append((sql.holds(x, f"^{SETTLED}"), str(IN_DOUBT)))
    if has_numbers:  # each engine has its own way to print a very large, small or long double
        doubt = sql.holds(x, "0-9", "e", "+-", "0-9")
        if any(re.search(r"\d\.\d", key) for key in spellings):
            doubt += f" OR LENGTH({x}) > 16 AND {sql.holds(x, '0-9', '.', '0-9')}"
        branches.append((doubt, str(IN_DOUBT)))
    return case(branches, str(feature.position(feature.other)))


def _spellings(feature: Feature) -> dict[str, int | None]:
    """Ask the encoder about each key that it might tell from an unlisted one. None is a missing value."""
    find, spellings = LevelFinder(feature), dict[str, int | None]()
    unlisted = UNSEEN if feature.other is None else feature.position(feature.other)
    listed = [match_key(level) for level in feature.levels]
    for key in [*listed, *_variants(feature), *MISSING_WORDS, *YES_NO]:
        # One full stop is dropped from a cell, so a key that ends in one comes from a cell with two.
        for cell in (key, f"{key}."):
            if match_key(cell) == key and ((found := find(cell)) != unlisted or key in listed):
                spellings[key] = None if math.isnan(found) else int(found)
    return spellings


def _variants(feature: Feature) -> Iterator[str]:
    """Yield each level behind an apostrophe, and in the forms that `loose_key` takes for it."""
    for level in feature.levels:
        yield from (f"'{match_key(level)}", loose_key(level))
        if number := re.fullmatch(r"(-?\d+)(?:\.(\d\d?))?", loose_key(level)):
            whole, fraction = number.groups("")
            yield from (f"{whole},{fraction.ljust(digits, '0')}" for digits in (1, 2))
            yield from (f"{whole[:-1]}.{fraction.ljust(digits, '0')}" for digits in (1, 2, 3))


def _folds(feature: Feature, keys: Collection[str]) -> dict[str, str]:
    """Map each character past ASCII to what it folds to, if a key holds that."""
    own = (letter for level in feature.levels for letter in str(level) + str(level).upper())
    text, folds = "\n".join(keys), {}
    for letter in sorted({*own, *_cased_letters()}):
        fold = unicodedata.normalize("NFKC", letter).casefold()
        if not letter.isascii() and letter not in SPACES and fold != letter and fold in text:
            folds[letter] = fold
    return folds


@cache
def _cased_letters() -> list[str]:
    letters = re.findall(f"[{SETTLED}]", "".join(map(chr, range(2**16))))
    return [letter for letter in letters if letter != letter.casefold()]


def _as_folded(cell: str, folds: dict[str, str]) -> str:
    """Return the query's key for a cell. It is not `match_key`'s if an accent is a character of its own."""
    key = " ".join(ascii_lower(cell.translate(str.maketrans(folds))).split())
    return match_key(key) if key.isascii() else key.removesuffix(".")
