"""The figure that everything is drawn on, its colours and text, and writing it to a file."""

import io
import logging
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path

from xrate.formats.files import replacing
from xrate.model.errors import Origin, XrateError

log = logging.getLogger("xrate")

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
SKY = "#56b4e9"
PURPLE = "#cc79a7"
YELLOW = "#f0e442"
PALETTE = (BLUE, ORANGE, GREEN, RED, SKY, PURPLE, YELLOW)

# Greys, from dark to light.
INK = "#222222"
GREY = "#999999"
SILVER = "#c4c4c4"
FAINT = "#e6e6e6"

# Sizes of text, in points.
SMALL = 7
NORMAL = 8
LARGE = 10
POINTS_PER_INCH = 72

_MARGIN = 0.1  # inches
_DOTS_PER_INCH = 192
_CSS_PIXELS_PER_INCH = 112  # more than the usual 96, to make small text easy to read
# Without dates, the same figure is always the same file.
_METADATA: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "png": {}, "pdf": {"CreationDate": None}}
_TEXT_AS_TEXT: Any = {"svg.fonttype": "none", "svg.hashsalt": "xrate", "pdf.fonttype": 42}
_MISSING_GLYPH = "Glyph .* missing from|Matplotlib currently does not support"


def plain(text: str, most: int = 40) -> str:
    """A user's text, made safe to draw: printable, never read as mathematics, and shortened in the middle."""
    if len(text) > most:
        head_length = most // 2
        tail_length = most - head_length - 1
        text = text[:head_length] + "…" + text[len(text) - tail_length :]
    printable = "".join(letter if letter.isprintable() else "?" for letter in text)
    return printable.replace("$", r"\$")


def text_width(text: str, size: float) -> float:
    """In inches."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH)
        points, _, _ = text_to_path.get_text_width_height_descent(text, FontProperties(size=size), ismath=False)
    return points / POINTS_PER_INCH


def round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    for step in (5, 2):
        if step * power <= value:
            return step * power
    return power


def polylines(*corners: tuple[np.ndarray, np.ndarray]) -> list[np.ndarray]:
    """Lines for a LineCollection. Each corner is the x and the y at which every line passes it."""
    by_corner = np.array(corners)  # [corner, axis, line]
    return list(by_corner.transpose(2, 0, 1))


def write(axes: Axes, x: float, y: float, text: str, size: float = NORMAL, **style: Any) -> None:
    style = {"color": INK, "va": "center"} | style
    axes.text(x, y, text, size=size, **style)


def add_key(axes: Axes, colours: Mapping[str, str], **placing: Any) -> None:
    """A legend of colours, by default to the right of the axes. The names must be `plain` already."""
    placing = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0, **placing}
    patches = [Patch(color=colour) for colour in colours.values()]
    names = [f" {name}" for name in colours]  # a legend drops a name that begins with an underscore
    axes.legend(
        patches,
        names,
        fontsize=NORMAL,
        frameon=False,
        handlelength=0.9,
        handletextpad=0.2,
        columnspacing=1,
        labelspacing=0.3,
        **placing,
    )


class Sheet(Figure):
    """Panels are placed in inches from the top left, and `trimmed` then fits the figure round them and their labels.

    So text keeps its size however much is drawn. A notebook shows a sheet without any help from pyplot.
    """

    def __init__(self) -> None:
        super().__init__(figsize=(1, 1), dpi=100, facecolor="white")
        self.set_layout_engine("none")
        FigureCanvasAgg(self)

    def panel(self, left: float, top: float, width: float, height: float, title: str = "", bare: bool = False) -> Axes:
        axes = self.add_axes((left, -top - height, width, height), facecolor="none")
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(GREY)
        axes.tick_params(which="both", labelsize=NORMAL, color=GREY, labelcolor=INK)
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set(size=NORMAL, color=INK)
        if title:
            axes.set_title(title, loc="left", size=LARGE, color=INK, y=1)
        if bare:
            axes.set_axis_off()
        return axes

    def anchor(self, left: float, top: float) -> Axes:
        """A small invisible panel, for text that belongs to no other."""
        return self.panel(left, top, 0.1, 0.1, bare=True)

    def trimmed(self) -> "Sheet":
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _MISSING_GLYPH)
            extent = self.get_tightbbox().padded(_MARGIN)
        self.set_size_inches(extent.width, extent.height)
        for axes in self.axes:
            # The figure was one inch square, so a position as a share of it was also in inches.
            left, bottom, width, height = axes.get_position().bounds
            new_left = (left - extent.x0) / extent.width
            new_bottom = (bottom - extent.y0) / extent.height
            axes.set_position((new_left, new_bottom, width / extent.width, height / extent.height))
        return self

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return rendered(self, "png"), {"width": screen_width(self)}


def screen_width(figure: Figure) -> int:
    """In CSS pixels."""
    return round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH)


def rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with rc_context(_TEXT_AS_TEXT), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(buffer, format=kind, dpi=_DOTS_PER_INCH, metadata=_METADATA[kind])
    lacks_glyphs = any("missing from" in str(warning.message) for warning in caught)
    if lacks_glyphs and kind != "svg":
        log.warning("the font lacks some letters of the names, which are drawn as boxes; an SVG keeps them")
    return buffer.getvalue()


def format_of(path: str) -> str:
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in _METADATA:
        raise XrateError("a figure's name must end in .svg, .png or .pdf", Origin(path))
    return kind


def save(figure: Figure, path: str | Path) -> None:
    """Write SVG, PNG or PDF, by the name's ending. An older file is replaced only by a whole new one."""
    content = rendered(figure, format_of(str(path)))
    with replacing(str(path)) as handle:
        try:
            handle.buffer.write(content)
        except OSError as problem:
            raise XrateError(f"cannot write the file: {problem.strerror}", Origin(str(path))) from problem
