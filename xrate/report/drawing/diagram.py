"""A grammar's nonterminals and rules as a state diagram."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Arc, FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from xrate.infer.weights import Weights
from xrate.model.grammar import Grammar, Nonterminal
from xrate.report.drawing.changes import joint_name
from xrate.report.drawing.network import Edge, inside, place_boxes, route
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

MOST_BOXES, MOST_ARROWS, _MOST_NUMBERS, _WIDEST_FAN = 40, 90, 45, 5
_KINDS = {"emits": SKY, "emits on both sides": ORANGE, "bifurcates": GREEN, "silent": "#cccccc"}
_LINE = 0.135  # inches


class _Box(NamedTuple):
    lines: list[str]
    kind: str
    loops: bool


def _kind(nonterminal: Nonterminal) -> str:
    if nonterminal.emission:
        return "emits on both sides" if all(nonterminal.emission.widths) else "emits"
    return "bifurcates" if nonterminal.split else "silent"


def _stem(pattern: str) -> Callable[[Nonterminal], str]:
    return lambda each: (found[0] if (found := re.match(pattern, each.name)) else "") + "…"


# Ever coarser ways to name a nonterminal. Those of one kind with the same name share a box.
_NAMINGS: Sequence[Callable[[Nonterminal], str]] = (
    lambda each: each.name,
    lambda each: re.sub(r"\d+", "#", each.name),
    _stem(r"[^a-z]*[a-z]+[^a-z\d]*[a-z]*"),
    _stem(r"[^a-z]*[a-z]+"),
    _stem(r".{1,2}"),
    _stem(r"."),
    lambda each: "…",
)


def _families(grammar: Grammar) -> dict[tuple[str, str], list[Nonterminal]]:
    """The start symbol comes first, and alone."""
    start, *others = grammar.nonterminals
    for naming in _NAMINGS:
        families = defaultdict(list, {(start.name, ""): [start]})
        for each in others:
            families[naming(each), _kind(each)].append(each)
        if len(families) <= MOST_BOXES:
            break
    return families


def _flows(grammar: Grammar, families: Sequence[Sequence[Nonterminal]]) -> Iterator[Counter[int | None]]:
    """For each family, its members' mean weight of going on to each family, or to the end."""
    weights = Weights(grammar)
    values = weights.as_written()
    number: dict[str | None, int] = {each.name: k for k, family in enumerate(families) for each in family}
    for family in families:
        flows: dict = Counter()
        for each in family:
            rules = zip(each.rules, values[weights.rules_of[each.name]].tolist(), strict=True)
            for target, weight in [(half, 1.0) for half in each.split] if each.split else rules:
                flows[number.get(target)] += weight / len(family)
        yield +Counter(flows)


def _number(weight: float) -> str:
    """A weight just under 1 keeps enough digits to show how far under it is."""
    digits = 2 - int(np.log10(1 - weight)) if 0.9 < weight < 1 - 1e-7 else 2
    return f"{weight:.{digits}g}" if weight < 100 else f"{weight:.0f}"


def _production(nonterminal: Nonterminal) -> str:
    if nonterminal.split:
        return "→ " + " ".join(nonterminal.split)
    if not (emission := nonterminal.emission):
        return ""
    left, right = (
        joint_name(["~" * slot.complemented + slot.terminal for slot in side if not slot.context])
        for side in (emission.left, emission.right)
    )
    labels = [next(iter(note.labels)) for note in emission.annotations if len(note.labels) == 1]
    return " ".join(filter(None, [left, right and "…", right, *(f"“{label}”" for label in labels[:2])]))


def _box(name: str, family: Sequence[Nonterminal], start: float, stay: float, end: float) -> _Box:
    lines = [family[0].name, _production(family[0])] if len(family) == 1 else [name, f"{len(family):,} nonterminals"]
    for weights in ({"stay": stay}, {"start": start, "end": end}):
        lines.append(", ".join(f"{what} {_number(weight)}" for what, weight in weights.items() if weight))
    return _Box([plain(line, 32) for line in lines if line], _kind(family[0]), stay > 0)


def _graph(grammar: Grammar) -> tuple[list[_Box], dict[Edge, float], bool]:
    """Boxes, arrows, and whether the start symbol has a box. One that only fans out would cover all with arrows."""
    families = _families(grammar)
    flows = list(_flows(grammar, list(families.values())))
    only_fans_out = _kind(grammar.nonterminals[0]) == "silent" and not any(own[0] for own in flows)
    skip = int(only_fans_out and len(flows[0]) > _WIDEST_FAN)
    boxes = [
        _box(name, family, flows[0][k] * skip, flows[k][k], flows[k][None])
        for k, ((name, _), family) in enumerate(families.items())
    ]
    edges: dict[Edge, float] = {
        (source - skip, target - skip): weight
        for source, own in list(enumerate(flows))[skip:]
        for target, weight in own.items()
        if target is not None and target != source
    }
    return boxes[skip:], edges, not skip


def _heaviest(edges: Mapping[Edge, float]) -> dict[Edge, float]:
    """Every box keeps its heaviest way in and out, so that none seems cut off."""
    ranked = sorted(edges, key=lambda edge: -edges[edge])
    needed = [edge for side in (0, 1) for edge in {edge[side]: edge for edge in reversed(ranked)}.values()]
    return {edge: edges[edge] for edge in list(dict.fromkeys([*needed, *ranked]))[:MOST_ARROWS]}


def _draw_box(axes: Axes, box: _Box, centre: np.ndarray, size: np.ndarray, is_start: bool) -> None:
    fill = 0.35 * np.array(to_rgba(_KINDS[box.kind])) + 0.65
    style = {"facecolor": tuple(fill), "edgecolor": INK if is_start else _KINDS[box.kind], "zorder": 3}
    rim = FancyBboxPatch(tuple(centre - size / 2), size[0], size[1], "round,pad=0,rounding_size=0.06")
    rim.set(linewidth=1.8 if is_start else 0.8, **style)
    axes.add_patch(rim)
    for k, line in enumerate(box.lines):
        y = centre[1] + ((len(box.lines) - 1) / 2 - k) * _LINE
        write(axes, centre[0], y, line, SMALL if k else NORMAL, ha="center", weight="normal" if k else "bold", zorder=4)
    if box.loops:
        axes.add_patch(Arc(tuple(centre + size / 2 - 0.02), 0.2, 0.2, color=INK, linewidth=0.9))


def _write_weights(axes: Axes, curves: Mapping[Edge, np.ndarray], texts: Mapping[Edge, str], boxes: np.ndarray) -> None:
    """Each goes on its own arrow, where it is clear of boxes, other numbers and, as far as may be, other arrows."""
    for edge, text in texts.items():
        size, points = np.array([text_width(text, SMALL) + 0.04, 0.12]), curves[edge]
        others = np.concatenate([np.empty((0, 2)), *(curve for other, curve in curves.items() if other != edge)])
        cost = 100 * inside(points, boxes[:, 0], boxes[:, 1] + size).sum(axis=1)
        cost = cost + inside(others, points, size).sum(axis=0) / 4 + np.abs(np.linspace(-1, 1.4, len(points)))
        x, y = place = points[np.argmin(cost)]
        backing = {"facecolor": "white", "linewidth": 0, "pad": 0.6}
        write(axes, x, y, text, SMALL, ha="center", bbox=backing, zorder=5)
        boxes = np.concatenate([boxes, [[place, size]]])


def draw_diagram(grammar: Grammar) -> Figure:
    boxes, every_edge, has_start = _graph(grammar)
    edges, is_merged = _heaviest(every_edge), len(grammar.nonterminals) > MOST_BOXES
    is_numbered = len(edges) <= _MOST_NUMBERS and not is_merged

    widths = [max(text_width(line, SMALL if k else NORMAL * 1.15) for k, line in enumerate(box.lines)) for box in boxes]
    sizes = np.column_stack([widths, [_LINE * len(box.lines) for box in boxes]]) + np.array([0.16, 0.1])
    centres = place_boxes(sizes, list(edges), 0.6 if is_numbered else 0.4)
    curves = {edge: route(centres, sizes, edge, edge[::-1] in edges) for edge in edges}
    everything = np.concatenate([centres - sizes / 2, centres + sizes / 2, *curves.values()])
    low, high = everything.min(axis=0) - 0.12, everything.max(axis=0) + 0.12

    sheet = Sheet()
    axes = sheet.panel(0, 0, high[0] - low[0], high[1] - low[1], plain(grammar.name), bare=True)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    for k, box in enumerate(boxes):
        _draw_box(axes, box, centres[k], sizes[k], is_start=has_start and k == 0)
    for edge, points in curves.items():
        is_split, share = boxes[edge[0]].kind == "bifurcates", min(edges[edge], 1.0)
        arrow = FancyArrowPatch(path=Path(points), arrowstyle="-|>", mutation_scale=8, label="rule")
        arrow.set(color=GREEN if is_split else INK if share >= 0.05 else GREY, linewidth=0.5 + 1.1 * share)
        axes.add_patch(arrow)
    if is_numbered:
        texts = {edge: _number(weight) for edge, weight in edges.items() if weight != 1}
        _write_weights(axes, curves, texts, np.stack([centres, sizes], axis=1))

    notes = ["The start symbol has a black rim."] * has_start
    notes += ["An arrow with no number has weight 1." if is_numbered else "Thicker arrows weigh more."] * bool(edges)
    notes += [f"The {len(grammar.nonterminals):,} nonterminals are grouped by name, with mean weights."] * is_merged
    notes += [f"The heaviest {len(edges)} of {len(every_edge):,} arrows are drawn."] * (len(edges) < len(every_edge))
    foot = sheet.panel(0, high[1] - low[1] + 0.1, 0.1, 0.2, bare=True)
    kinds = {kind: colour for kind, colour in _KINDS.items() if any(box.kind == kind for box in boxes)}
    add_key(foot, kinds, bbox_to_anchor=(0, 1), ncols=len(kinds), borderpad=0)
    write(foot, 0, 0, "\n".join(notes), SMALL, va="top")
    return sheet.trimmed()
