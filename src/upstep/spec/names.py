"""How names and category values are matched and shown."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

Level = str | bool | int | float

_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)(\.\d*)?")


def match_key(value: object) -> str:
    """Return what the spellings of one value share: "Owner " and "owner", or 3, 3.0 and "3".

    Leading zeros are kept, since "01" and "1" may be different codes.
    """
    return _text_key(str(value))


@lru_cache(maxsize=8192)
def _text_key(written: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", written).casefold().split())
    if _NUMBER.fullmatch(text):
        digits = format(Decimal(text), "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return text.removesuffix(".") or text


def show(value: object) -> str:
    """Write a value as people would, with no digit lost: 3 for 3.0, and "missing" for NaN or None."""
    if value is None or value != value:
        return "missing"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(float(value))
    return str(value)


def suggest(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" if a known name is close, and otherwise nothing."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
