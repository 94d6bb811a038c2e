"""How tables of coefficients and points write intervals, groups of categories and formula terms."""

import ast
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from upstep.errors import ModelError
from upstep.models.scorecard import CAPPED

JOINER = "%,%"  # between the members of one bin in scorecardpy

_NUMBER = r"[+-]?(?:inf(?:inity)?|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)"
_END = rf"\s*({_NUMBER})\s*"
_INTERVAL = re.compile(rf"([(\[]){_END},{_END}([)\]])|([<>]=?){_END}", re.IGNORECASE)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BARE = rf"{_NUMBER}|True|False|nan|None|<NA>|\.\.\."
_OPENING = re.compile(r"(?:<\w+>\s*|\w*(?:Index|array)\()?\[\s*")
_CLOSING = re.compile(r"\](?:\s*(?:Length|Categories|,\s*dtype|\)).*)?", re.DOTALL)
# pandas does not escape a quote, so a member ends only at one that another member or the end follows.
_NEXT = rf"""\)?(?:\s*\]|[\s,]+(?:['"]|np\.|(?:{_BARE})(?:[\s,\]])))"""
_MEMBER = re.compile(
    rf"""(?:np\.\w+\()?(?P<cell>(?P<quote>['"]).*?(?P=quote)(?={_NEXT})|(?:{_BARE})(?![\w.-]))\)?[\s,]*""",
    re.DOTALL,
)
_NAME = rf"Q\((?P<quoted>{_QUOTED})\)|`(?P<ticked>[^`]+)`|(?P<plain>[^,()\[\]]+)"
_CODED = re.compile(r"C\((?P<name>Q\(.+?['\"]\)|`.+?`|[^,]+?)(?:,(?P<options>.*))?\)")
_DUMMY = re.compile(r"(?P<factor>C\(.+?\)|.+?)\[(?:T\.)?(?P<level>.*)\]")
_OTHER_CONTRASTS = re.compile(r"\b(?:sum|diff|helmert|poly)\b", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class Interval:
    """The floats in (low, high]."""

    low: float
    high: float


def read_interval(label: str) -> Interval | None:
    if not (match := _INTERVAL.fullmatch(label)):
        return None
    opening, low, high, closing, test, end = match.groups()
    if test:
        opening, closing = ("[", "]") if "=" in test else ("(", ")")
        low, high = (end, "inf") if ">" in test else ("-inf", end)
    ends = [(float(low), opening == "["), (float(high), closing == ")")]
    return Interval(
        *(float(np.nextafter(v, -np.inf)) if lower and np.isfinite(v) else v for v, lower in ends)
    )


def read_cap(label: str) -> tuple[float, float] | None:
    """Return the ends in a label such as "per unit, capped to [0, 9500]"."""
    match = re.fullmatch(rf"{CAPPED}\[{_END},{_END}\]", label, re.IGNORECASE)
    return (float(match[1]), float(match[2])) if match else None


def read_array(label: str) -> list[str] | None:
    """Return the members of a list, a NumPy array or a pandas array, as any of them prints."""
    if not (match := _OPENING.match(label)):
        return None
    members, end = [], match.end()
    while match := _MEMBER.match(label, end):
        members.append(match["cell"])
        end = match.end()
    if not _CLOSING.fullmatch(label, end):
        return None
    if "..." in members:
        raise ModelError(
            f"a bin was cut short with '...' when the table was saved: {' '.join(label.split())[:60]!r}. "
            "Pass the table as a frame, or the fitted Scorecard."
        )
    return list(map(_unquoted, members))


def read_formula_term(term: str) -> tuple[str, str | None]:
    """Split a term such as Q('Loan amount') or C(Job, Treatment('Office'))[T.Sales] into name and level."""
    dummy = _DUMMY.fullmatch(term)
    factor, level = (dummy["factor"], dummy["level"]) if dummy else (term, None)
    if level is not None and re.search(r"\]:.*\[", level):
        raise ModelError(f"{term!r} is an interaction, but a rule has one term for each feature.")
    if level is not None and (coded := _CODED.fullmatch(factor)):
        factor = coded["name"].strip()
        if _OTHER_CONTRASTS.search(re.sub(_QUOTED, "", coded["options"] or "")):
            raise ModelError(f"{term!r} is not a plain dummy. Fit the model with treatment coding.")
    if name := re.fullmatch(_NAME, factor):
        factor = _unquoted(name["quoted"]) if name["quoted"] else name["ticked"] or name["plain"]
    return factor, level


def _unquoted(text: str) -> str:
    """Undo Python's quoting, or else that of pandas, which escapes nothing."""
    if text[0] not in "'\"":
        return text
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        if isinstance(plain := ast.literal_eval(text), str) and repr(plain) == text:
            return plain
    return text[1:-1]
