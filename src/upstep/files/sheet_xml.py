"""What a sheet's XML says of its cells beyond their values: formats, types and formulas."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile

_BUILT_IN_PERCENT = {"9", "10"}
_LITERAL = r'"[^"]*"|[\\_*].|\[[^\]]*\]'  # in a number format, a % inside these multiplies nothing
_MAYBE_UNSAVED = re.compile(rb"(?:f>|<(?:\w+:)?f\b[^>]*/>)\s*(?!<(?:\w+:)?v>(?!0?<))<")


@dataclass(frozen=True)
class Marks:
    """For each kind of cell, the rows that hold one in each column. Both count from 0 at A1."""

    percent: dict[int, list[int]] = field(default_factory=dict)
    text: dict[int, list[int]] = field(default_factory=dict)
    unsaved: dict[int, list[int]] = field(default_factory=dict)  # formulas whose value was never worked out
    merged: dict[int, list[tuple[int, int]]] = field(default_factory=dict)  # first and last rows


def find_marks(archive: ZipFile, sheet: str, needs_text: bool) -> Marks:
    """Go through a sheet's cells, unless a glance shows that none is of interest."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    percent, marks, path = _percent_styles(archive), Marks(), _sheet_path(archive, book, sheet)
    xml = archive.read(path)
    for letters, first, last in re.findall(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"', xml):
        marks.merged.setdefault(_column(letters.decode()), []).append((int(first) - 1, int(last) - 1))
    if not (percent or needs_text or _MAYBE_UNSAVED.search(xml)):
        return marks
    # A program that cannot work formulas out saves 0 for each, and asks the spreadsheet to do it on opening.
    stale = any(own.get("fullCalcOnLoad") in ("1", "true") for own in book.iterfind("{*}calcPr"))
    row, namespace = -1, book.tag.removesuffix("workbook")
    with archive.open(path) as stream:
        for _, line in ElementTree.iterparse(stream):
            if line.tag != namespace + "row":
                continue
            row, column = int(line.get("r", row + 2)) - 1, -1
            for cell in line:
                column = _column(cell.attrib["r"].rstrip("0123456789")) if "r" in cell.attrib else column + 1
                is_text, value = cell.get("t") in ("s", "str", "inlineStr"), cell.findtext(namespace + "v")
                has_no_value = value is None or (value == "" and not is_text) or (value == "0" and stale)
                if has_no_value and cell.find(namespace + "f") is not None:
                    marks.unsaved.setdefault(column, []).append(row)
                elif is_text or cell.get("s") in percent:
                    (marks.text if is_text else marks.percent).setdefault(column, []).append(row)
            line.clear()
    return marks


@cache
def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _percent_styles(archive: ZipFile) -> set[str]:
    """Return the styles that show a stored 0.35 as 35%."""
    if "xl/styles.xml" not in archive.namelist():
        return set()
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    formats = _BUILT_IN_PERCENT | {
        own.attrib["numFmtId"]
        for own in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in re.sub(_LITERAL, "", own.get("formatCode", ""))
    }
    used = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(place) for place, style in used if style.get("numFmtId") in formats}


def _sheet_path(archive: ZipFile, book: ElementTree.Element, sheet: str) -> str:
    entry = next(own for own in book.iterfind("{*}sheets/{*}sheet") if own.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(own.attrib["Target"] for own in links if own.get("Id") == link)
    return str(PurePosixPath("xl", target)).lstrip("/")
