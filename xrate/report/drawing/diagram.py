"""A grammar's nonterminals and rules as a state diagram."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Arc, FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from xrate.model.grammar import Grammar
from xrate.report.drawing.layout import Size, lay_out
from xrate.report.drawing.sheet import (
    GREEN,
    GREY,
    INK,
    NORMAL,
    ORANGE,
    SKY,
    SMALL,
    Sheet,
    add_key,
    plain,
    text_width,
    write,
)
from xrate.report.drawing.states import (
    BIFURCATES,
    EMITS,
    EMITS_PAIRS,
    MOST_BOXES,
    SILENT,
    Box,
    heaviest_arrows,
    state_graph,
    weight_text,
)

_MOST_NUMBERED_ARROWS = 45
_LIGHT_WEIGHT = 0.05  # a lighter arrow is grey
_LONGEST_LINE = 32  # letters
_BOLD_WIDENING = 1.15
_COLOURS = {EMITS: SKY, EMITS_PAIRS: ORANGE, BIFURCATES: GREEN, SILENT: "#cccccc"}

# In inches.
_LINE_HEIGHT = 0.135
_LOOP_DIAMETER = 0.2
_MARGIN = 0.12


def _box_size(box: Box) -> Size:
    name, *details = (plain(line, _LONGEST_LINE) for line in box.lines)
    widths = [text_width(name, NORMAL * _BOLD_WIDENING), *(text_width(line, SMALL) for line in details)]
    return Size(max(widths) + 0.16, _LINE_HEIGHT * len(box.lines) + 0.1)


def _draw_box(axes: Axes, box: Box, centre: np.ndarray, size: Size) -> None:
    x, y = centre
    colour = _COLOURS[box.kind]
    pale = tuple(0.35 * np.array(to_rgba(colour)) + 0.65)
    lower_left = (x - size.width / 2, y - size.height / 2)
    rim = FancyBboxPatch(lower_left, size.width, size.height, "round,pad=0,rounding_size=0.06")
    rim.set(facecolor=pale, edgecolor=colour, linewidth=0.8, zorder=3)
    if box.is_start:
        rim.set(edgecolor=INK, linewidth=1.8)
    axes.add_patch(rim)

    name, *details = (plain(line, _LONGEST_LINE) for line in box.lines)
    top_line = y + len(details) / 2 * _LINE_HEIGHT
    write(axes, x, top_line, name, NORMAL, ha="center", weight="bold", zorder=4)
    for number, line in enumerate(details, 1):
        write(axes, x, top_line - number * _LINE_HEIGHT, line, SMALL, ha="center", zorder=4)

    if box.loops:
        upper_right = (x + size.width / 2 - 0.02, y + size.height / 2 - 0.02)
        axes.add_patch(Arc(upper_right, _LOOP_DIAMETER, _LOOP_DIAMETER, color=INK, linewidth=0.9))


def _draw_arrow(axes: Axes, curve: np.ndarray, weight: float, source: Box) -> None:
    if source.kind == BIFURCATES:
        colour = GREEN
    elif weight < _LIGHT_WEIGHT:
        colour = GREY
    else:
        colour = INK
    arrow = FancyArrowPatch(path=Path(curve), arrowstyle="-|>", mutation_scale=8, label="rule")
    arrow.set(color=colour, linewidth=0.5 + 1.1 * min(weight, 1.0))
    axes.add_patch(arrow)


def _draw_key(sheet: Sheet, top: float, boxes: Sequence[Box], notes: Sequence[str]) -> None:
    axes = sheet.panel(0, top, 0.1, 0.2, bare=True)
    kinds = {box.kind for box in boxes}
    colours = {kind: colour for kind, colour in _COLOURS.items() if kind in kinds}
    add_key(axes, colours, bbox_to_anchor=(0, 1), ncols=len(colours), borderpad=0)
    write(axes, 0, 0, "\n".join(notes), SMALL, va="top")


def draw_diagram(grammar: Grammar) -> Figure:
    boxes, every_arrow = state_graph(grammar)
    arrows = heaviest_arrows(every_arrow)
    is_grouped = len(grammar.nonterminals) > MOST_BOXES
    is_numbered = len(arrows) <= _MOST_NUMBERED_ARROWS and not is_grouped
    numbers = {}
    if is_numbered:
        numbers = {edge: weight_text(weight) for edge, weight in arrows.items() if weight != 1}

    box_sizes = [_box_size(box) for box in boxes]
    number_sizes = {edge: Size(text_width(text, SMALL) + 0.06, _LINE_HEIGHT) for edge, text in numbers.items()}
    layout = lay_out(box_sizes, list(arrows), number_sizes)

    sheet = Sheet()
    width = layout.size.width + 2 * _MARGIN
    height = layout.size.height + 2 * _MARGIN
    axes = sheet.panel(0, 0, width, height, plain(grammar.name), bare=True)
    axes.set(xlim=(-_MARGIN, width - _MARGIN), ylim=(-_MARGIN, height - _MARGIN))
    for box, centre, size in zip(boxes, layout.centres, box_sizes, strict=True):
        _draw_box(axes, box, centre, size)
    for edge, weight in arrows.items():
        _draw_arrow(axes, layout.curves[edge], weight, boxes[edge.source])
    backing = {"facecolor": "white", "linewidth": 0, "pad": 0.3}
    for edge, text in numbers.items():
        x, y = layout.label_centres[edge]
        write(axes, x, y, text, SMALL, ha="center", bbox=backing, zorder=5)

    notes = []
    if boxes[0].is_start:
        notes.append("The start symbol has a black rim.")
    if arrows:
        notes.append("An arrow with no number has weight 1." if is_numbered else "Thicker arrows weigh more.")
    if is_grouped:
        notes.append(f"The {len(grammar.nonterminals):,} nonterminals are grouped by name, with mean weights.")
    if len(arrows) < len(every_arrow):
        notes.append(f"The heaviest {len(arrows)} of {len(every_arrow):,} arrows are drawn.")
    _draw_key(sheet, height + 0.1, boxes, notes)
    return sheet.trimmed()
