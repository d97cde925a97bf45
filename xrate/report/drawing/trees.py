"""A tree drawn beside the rows of its alignment."""

from collections.abc import Collection

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from xrate.model.tree import Tree
from xrate.report.drawing.sheet import FAINT, INK, SMALL, round_down, write


def lined_nodes(tree: Tree, rows: Collection[str]) -> list[int]:
    """The nodes that get a line of their own, from the top: leaves, and ancestors that have a row."""
    return [node for node, name in enumerate(tree.display_names) if not tree.children[node] or name in rows]


def draw_tree(axes: Axes, tree: Tree, nodes: list[int], line_height: float) -> None:
    """`nodes` lie at 0, 1, 2 and so on. A tree that lacks lengths is drawn with equal ones, and no scale."""
    has_lengths = bool(np.isfinite(tree.lengths[1:]).all() and tree.lengths[1:].any())
    x, y = np.zeros(len(tree)), np.full(len(tree), np.nan)
    y[nodes] = np.arange(len(nodes))
    for node in range(1, len(tree)):
        x[node] = x[tree.parents[node]] + (tree.lengths[node] if has_lengths else 1)
    for node in np.flatnonzero(np.isnan(y))[::-1].tolist():
        y[node] = (y[tree.children[node][0]] + y[tree.children[node][-1]]) / 2
    depth, parents = x.max() or 1.0, list(tree.parents[1:])
    elbows = np.stack([[x[parents], y[parents]], [x[parents], y[1:]], [x[1:], y[1:]]]).transpose(2, 0, 1)
    guides = np.stack([[x[nodes], y[nodes]], [np.full(len(nodes), depth), y[nodes]]]).transpose(2, 0, 1)
    thickness = min(0.8, max(line_height * 30, 0.15))
    axes.add_collection(LineCollection(list(guides), colors=FAINT, linewidths=thickness))
    axes.add_collection(LineCollection(list(elbows), colors=INK, linewidths=thickness, clip_on=False, label="tree"))
    axes.set_xlim(0, depth)
    if has_lengths:
        bar, above = round_down(depth / 2), -0.5 - 0.1 / line_height
        axes.plot([0, bar], [above, above], color=INK, linewidth=0.8, clip_on=False, scalex=False, scaley=False)
        write(axes, bar + depth * 0.04, above, f"{bar:g}", SMALL)
