"""Laying out a directed graph with Graphviz's `dot`. Lengths are in inches, and y runs upwards."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.bezier import BezierSegment

from xrate.model.errors import XrateError
from xrate.report.drawing.sheet import POINTS_PER_INCH

_WIDEST = 13.0  # a page


class Size(NamedTuple):
    width: float
    height: float


class Edge(NamedTuple):
    source: int
    target: int


class Layout(NamedTuple):
    """It fills the rectangle from the origin to `size`."""

    size: Size
    centres: np.ndarray  # [box, axis]
    curves: dict[Edge, np.ndarray]  # [point, axis], close together from the source's rim to the target's
    label_centres: dict[Edge, np.ndarray]  # on the curves


def _blank_label(size: Size) -> str:
    """Only room for a label: the text is ours to draw, so the layout needs no fonts."""
    width = round(size.width * POINTS_PER_INCH)
    height = round(size.height * POINTS_PER_INCH)
    table = f'BORDER="0" CELLSPACING="0" CELLPADDING="0" WIDTH="{width}" HEIGHT="{height}"'
    return f"<<TABLE {table}><TR><TD></TD></TR></TABLE>>"


def _inches(points: str) -> np.ndarray:
    """Graphviz writes coordinates in points, between commas."""
    return np.array(points.split(","), float) / POINTS_PER_INCH


def _points_along(spline: str) -> np.ndarray:
    """Graphviz gives a first point, and then three more for each cubic Bézier segment."""
    controls = np.array([_inches(point) for point in spline.split()])
    steps = np.linspace(0, 1, 21)[1:]
    segments = [BezierSegment(controls[first : first + 4]) for first in range(0, len(controls) - 1, 3)]
    return np.concatenate([controls[:1], *(segment(steps) for segment in segments)])


def _run_dot(boxes: Sequence[Size], edges: Sequence[Edge], labels: Mapping[Edge, Size], direction: str) -> Layout:
    try:
        from pygraphviz import AGraph
    except ImportError:
        cause = "state diagrams need pygraphviz: install it, or xrate's extra with pip install '.[plot]'"
        raise XrateError(cause) from None

    gap = 0.28 if labels else 0.15  # half of a label hangs over each side of its curve
    graph = AGraph(directed=True, rankdir=direction, nodesep=gap, ranksep=0.3)
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    graph.edge_attr.update(arrowhead="none")  # so that each curve runs from rim to rim
    for number, box in enumerate(boxes):
        graph.add_node(number, width=box.width, height=box.height)
    for edge in edges:
        if edge in labels:
            graph.add_edge(*edge, label=_blank_label(labels[edge]))
        else:
            graph.add_edge(*edge)
    graph.layout("dot")

    _, _, width, height = _inches(graph.graph_attr["bb"]).tolist()
    centres = np.array([_inches(graph.get_node(number).attr["pos"]) for number in range(len(boxes))])
    curves = {}
    label_centres = {}
    for edge in edges:
        attributes = graph.get_edge(*edge).attr
        curves[edge] = _points_along(attributes["pos"])
        if edge in labels:
            # Graphviz leaves room beside the curve, but a label there could be read as the next curve's.
            distances = np.linalg.norm(curves[edge] - _inches(attributes["lp"]), axis=1)
            label_centres[edge] = curves[edge][distances.argmin()]
    return Layout(Size(width, height), centres, curves, label_centres)


def lay_out(boxes: Sequence[Size], edges: Sequence[Edge], labels: Mapping[Edge, Size]) -> Layout:
    """Places for boxes, for curves that go round them, and for the labels of some.

    The graph flows downwards, unless it is then too wide for a page and is narrower when it flows to the right.
    """
    downwards = _run_dot(boxes, edges, labels, "TB")
    if downwards.size.width <= _WIDEST:
        return downwards
    rightwards = _run_dot(boxes, edges, labels, "LR")
    return rightwards if rightwards.size.width < downwards.size.width else downwards
