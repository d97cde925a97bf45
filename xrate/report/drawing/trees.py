"""A tree, drawn alone or beside the rows of its alignment, and the rates of the sites on it."""

from collections.abc import Collection

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from xrate.model.tree import Tree
from xrate.report.drawing.sheet import (
    BLUE,
    FAINT,
    INK,
    NORMAL,
    POINTS_PER_INCH,
    SMALL,
    Sheet,
    plain,
    polylines,
    round_down,
    write,
)

# In inches.
_WIDTH = 6.0
_LINE_HEIGHT = 0.17
_MOST_HEIGHT = 60.0

_SMALLEST_TEXT = 4  # points
_MOST_STEPS = 2000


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


def draw_tree(
    axes: Axes, tree: Tree, lined: list[int], line_height: float, guides: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The `lined` nodes lie at 0, 1, 2 and so on. A tree that lacks lengths is drawn with equal ones, and no scale.

    The x and the y of every node are returned.
    """
    has_lengths = bool(np.isfinite(tree.lengths[1:]).all() and tree.lengths[1:].any())
    x = _depths(tree, tree.lengths if has_lengths else np.ones(len(tree)))
    y = _lines(tree, lined)
    tree_depth = x.max() or 1.0

    parents = list(tree.parents[1:])
    branches = polylines((x[parents], y[parents]), (x[parents], y[1:]), (x[1:], y[1:]))
    thickness = float(np.clip(line_height * 30, 0.15, 0.8))
    if guides:
        to_rows = polylines((x[lined], y[lined]), (np.full(len(lined), tree_depth), y[lined]))
        axes.add_collection(LineCollection(to_rows, colors=FAINT, linewidths=thickness))
    axes.add_collection(LineCollection(branches, colors=INK, linewidths=thickness, clip_on=False, label="tree"))
    axes.set_xlim(0, tree_depth)
    if has_lengths:
        _draw_scale_bar(axes, tree_depth, line_height)
    return x, y


def draw_phylogram(tree: Tree) -> Sheet:
    """With the leaves' names, and each inner label beside its branch. Past some hundreds of leaves there is no text."""
    leaves = tree.leaves
    line_height = min(_LINE_HEIGHT, _MOST_HEIGHT / len(leaves))
    sheet = Sheet()
    axes = sheet.panel(0, 0, _WIDTH, line_height * len(leaves), bare=True)
    axes.set_ylim(len(leaves) - 0.5, -0.5)
    x, y = draw_tree(axes, tree, leaves, line_height, guides=False)
    size = min(NORMAL, 0.8 * line_height * POINTS_PER_INCH)
    if size >= _SMALLEST_TEXT:
        gap = 0.005 * axes.get_xlim()[1]
        for node, name in enumerate(tree.names):
            if not tree.children[node]:
                write(axes, x[node] + gap, y[node], plain(name, 60), size)
            elif label := name or (tree.supports[node] if tree.supports else ""):
                write(axes, x[node] - gap, y[node], plain(label), 0.75 * size, color=BLUE, ha="right", va="bottom")
    return sheet.trimmed()


def draw_site_rates(rates: np.ndarray) -> Sheet:
    """Past a few thousand columns, each step is the mean of several."""
    edges = np.unique(np.linspace(0, len(rates), _MOST_STEPS + 1).astype(int))
    means = np.add.reduceat(np.nan_to_num(rates), edges[:-1]) / np.diff(edges)
    sheet = Sheet()
    axes = sheet.panel(0, 0, _WIDTH + 2, 1.2)
    axes.stairs(means, edges + 0.5, fill=True, color=BLUE, linewidth=0)
    axes.set(xlabel="column", ylabel="rate", xlim=(0.5, len(rates) + 0.5))
    return sheet.trimmed()
