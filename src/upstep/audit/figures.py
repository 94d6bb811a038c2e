"""Turn a plot into an image, without pyplot's global state."""

import io
import re
import warnings
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from upstep.errors import UpstepError
from upstep.files.write import whole_file

# Text stays text, so the file is small and the browser supplies any glyph. The salt fixes the IDs.
_SVG: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "upstep",
    "font.size": 9,
    "text.parse_math": False,
}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def inline_svg(draw: Callable[[Axes], object], tall: bool = False) -> str:
    """Return an `<svg>` element that scales to its container."""
    text = io.StringIO()
    with mpl.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        _figure(draw, (4.8, 6.4 if tall else 3.2)).savefig(text, format="svg", metadata=_NO_METADATA)
    svg = text.getvalue()
    return re.sub(r' (?:width|height|xmlns(?::xlink)?)="[^"]*"', "", svg[svg.index("<svg") :], count=4)


def save_image(path: str | PathLike[str], draw: Callable[[Axes], object], tall: bool = False) -> None:
    """Write a plot in the format that the suffix names."""
    kind = image_format(path)
    with mpl.rc_context(_SVG), whole_file(path) as file:
        _figure(draw, (6.4, 7.2 if tall else 4.2)).savefig(file, format=kind, dpi=150)


def image_format(path: str | PathLike[str]) -> str:
    if (kind := Path(path).suffix.lower()[1:]) not in ("png", "svg", "pdf"):
        raise UpstepError(f"cannot write {path}: a plot must end in .png, .svg or .pdf.")
    return kind


def _figure(draw: Callable[[Axes], object], size: tuple[float, float]) -> Figure:
    figure = Figure(size, layout="constrained")
    draw(figure.subplots())
    return figure
