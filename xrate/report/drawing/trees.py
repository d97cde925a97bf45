"""A tree drawn beside the rows of its alignment."""

from collections.abc import Collection

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from xrate.model.tree import Tree
from xrate.report.drawing.sheet import FAINT, INK, SMALL, polylines, round_down, write


def lined_nodes(tree: Tree, rows: Collection[str]) -> list[int]:
    """The nodes that get a line of their own, from the top: leaves, and ancestors that have a row."""
    return [node for node, name in enumerate(tree.display_names) if not tree.children[node] or name in rows]


def _depths(tree: Tree, lengths: np.ndarray) -> np.ndarray:
    depths = np.zeros(len(tree))
    for node in range(1, len(tree)):
        depths[node] = depths[tree.parents[node]] + lengths[node]
    return depths


def _lines(tree: Tree, lined: list[int]) -> np.ndarray:
    """A node with no line of its own lies midway between its first and last children."""
    lines = np.full(len(tree), np.nan)
    lines[lined] = np.arange(len(lined))
    for node in reversed(range(len(tree))):
        if np.isnan(lines[node]):
            children = tree.children[node]
            lines[node] = (lines[children[0]] + lines[children[-1]]) / 2
    return lines


def _draw_scale_bar(axes: Axes, tree_depth: float, line_height: float) -> None:
    length = round_down(tree_depth / 2)
    y = -0.5 - 0.1 / line_height
    axes.plot([0, length], [y, y], color=INK, linewidth=0.8, clip_on=False, scalex=False, scaley=False)
    write(axes, length + tree_depth * 0.04, y, f"{length:g}", SMALL)


def draw_tree(axes: Axes, tree: Tree, lined: list[int], line_height: float) -> None:
    """The `lined` nodes lie at 0, 1, 2 and so on. A tree that lacks lengths is drawn with equal ones, and no scale."""
    has_lengths = bool(np.isfinite(tree.lengths[1:]).all() and tree.lengths[1:].any())
    x = _depths(tree, tree.lengths if has_lengths else np.ones(len(tree)))
    y = _lines(tree, lined)
    tree_depth = x.max() or 1.0

    parents = list(tree.parents[1:])
    branches = polylines((x[parents], y[parents]), (x[parents], y[1:]), (x[1:], y[1:]))
    guides = polylines((x[lined], y[lined]), (np.full(len(lined), tree_depth), y[lined]))
    thickness = float(np.clip(line_height * 30, 0.15, 0.8))
    axes.add_collection(LineCollection(guides, colors=FAINT, linewidths=thickness))
    axes.add_collection(LineCollection(branches, colors=INK, linewidths=thickness, clip_on=False, label="tree"))
    axes.set_xlim(0, tree_depth)
    if has_lengths:
        _draw_scale_bar(axes, tree_depth, line_height)
