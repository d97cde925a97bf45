"""The figure that everything is drawn on, its colours and text, and writing it to a file."""

import io
import logging
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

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
BLUE, ORANGE, GREEN, RED, SKY, PURPLE, YELLOW = PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00"),
    *("#56b4e9", "#cc79a7", "#f0e442"),
)
INK, GREY, FAINT = "#222222", "#999999", "#e6e6e6"
SMALL, NORMAL, LARGE = 7, 8, 10  # points
POINTS_PER_INCH = 72

_MARGIN = 0.1
_DOTS_PER_INCH = 192
# Without dates, the same figure is always the same file.
_METADATA: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "png": {}, "pdf": {"CreationDate": None}}
_TEXT_AS_TEXT: Any = {"svg.fonttype": "none", "svg.hashsalt": "xrate", "pdf.fonttype": 42}
_MISSING_GLYPH = "Glyph .* missing from|Matplotlib currently does not support"


def plain(text: str, most: int = 40) -> str:
    """A user's text, made safe to draw: printable, never read as mathematics, and shortened in the middle."""
    if len(text) > most:
        text = text[: most // 2] + "…" + text[len(text) - (most - 1) // 2 :]
    return "".join(letter if letter.isprintable() else "?" for letter in text).replace("$", r"\$")


def text_width(text: str, size: float) -> float:
    """In inches."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH)
        return text_to_path.get_text_width_height_descent(text, FontProperties(size=size), False)[0] / POINTS_PER_INCH


def round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * max((step for step in (2, 5) if step * power <= value), default=1)


def write(axes: Axes, x: float, y: float, text: str, size: float = NORMAL, **style: Any) -> None:
    axes.text(x, y, text, **{"size": size, "color": INK, "va": "center", **style})


def add_key(axes: Axes, colours: Mapping[str, str], title: str | None = None, **placing: Any) -> None:
    """A legend of colours, by default to the right of the axes. The names must be `plain` already."""
    placing = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0, **placing}
    patches = [Patch(color=colour) for colour in colours.values()]
    # Legends drop a label that begins with an underscore.
    names = [f" {name}" for name in colours]
    style: dict[str, Any] = {"handlelength": 0.9, "handletextpad": 0.2, "columnspacing": 1, "labelspacing": 0.3}
    axes.legend(patches, names, title=title, title_fontsize=NORMAL, fontsize=NORMAL, frameon=False, **style, **placing)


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
            left, bottom, width, height = axes.get_position().bounds
            left, bottom = left - extent.x0, bottom - extent.y0
            axes.set_position(
                (left / extent.width, bottom / extent.height, width / extent.width, height / extent.height)
            )
        return self

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return rendered(self, "png"), {"width": screen_width(self)}


def screen_width(figure: Figure) -> int:
    """In CSS pixels, of which a screen needs more than 96 to the inch to make small text easy to read."""
    return round(figure.get_figwidth() * 112)


def rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with rc_context(_TEXT_AS_TEXT), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(buffer, format=kind, dpi=_DOTS_PER_INCH, metadata=_METADATA[kind])
    if kind != "svg" and any("missing from" in str(each.message) for each in caught):
        log.warning("the font lacks some letters of the names, which are drawn as boxes; an SVG keeps them")
    return buffer.getvalue()


def format_of(path: str) -> str:
    if (kind := Path(path).suffix.lower()[1:]) not in _METADATA:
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
