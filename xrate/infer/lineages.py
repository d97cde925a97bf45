"""Which component of a hybrid chain each branch of a tree uses, and how fast time runs on it."""

import numpy as np

from xrate.model.alignment import Alignment
from xrate.model.chain import HybridChain
from xrate.model.errors import TreeError, suggestion
from xrate.model.grammar import Grammar
from xrate.model.tree import Tree

BY_NAME = "?"
ONE_BRANCH = "="
CLADE = ":"
BY_LABEL = "#"
BACKGROUND = "0"
FOREGROUND = "1"

# A hybrid chain's row, and the label of one of its components.
Lineage = tuple[str, str]
EVERY_BRANCH: Lineage = ("", "")


def named_node(row: str) -> str:
    """The node that a hybrid chain's row names, or "" if it names none."""
    return row[1:] if row[0] in (ONE_BRANCH, CLADE) else ""


def tops_of(name: str, tree: Tree) -> list[int]:
    """The node with this name, or else those whose branches have it as their label."""
    node = tree.find(name)
    if node is not None:
        return [node]
    return [node for node, label in enumerate(tree.labels) if name in (label, BY_LABEL + label)]


def _named_lineage(row: str, tree: Tree, alignment: Alignment) -> list[str]:
    name = named_node(row)
    tops = tops_of(name, tree)
    if not tops and name not in tree.pruned_lineages:
        cause = f"the tree of {alignment.name} has no node {name}{suggestion(name, tree.names)}"
        raise TreeError(cause, alignment.origin)
    marked = np.zeros(len(tree), bool)
    for top in tops:
        marked[tree.subtree(top) if row[0] == CLADE else top] = True
    return [FOREGROUND if is_marked else BACKGROUND for is_marked in marked]


def _marked_lineages(hybrid: HybridChain, tree: Tree, alignment: Alignment) -> list[str]:
    """From the tree's own labels, and from `#=GS` lines."""
    labels = list(tree.labels or [""] * len(tree))
    if set(hybrid.components) == {BACKGROUND, FOREGROUND}:
        labels = [FOREGROUND if label else BACKGROUND for label in labels]
    nodes = {name: node for node, name in enumerate(tree.names)}
    for name, tag, text in alignment.gs:
        if tag == hybrid.row:
            node = nodes[name] if name in nodes else tree.find(name)
            if node is not None:
                labels[node] = text
    return labels


def choose_components(hybrid: HybridChain, tree: Tree, alignment: Alignment) -> np.ndarray:
    """For each node, a position among the hybrid's components. Unmatched nodes get the first."""
    if hybrid.row == BY_NAME:
        labels = list(tree.names)
    elif named_node(hybrid.row):
        labels = _named_lineage(hybrid.row, tree, alignment)
    else:
        labels = _marked_lineages(hybrid, tree, alignment)
    positions = {label: position for position, label in enumerate(hybrid.components)}
    return np.array([positions.get(label, 0) for label in labels])


def lineages(grammar: Grammar, tree: Tree, alignment: Alignment) -> dict[Lineage, np.ndarray]:
    """Whether the branch above each node is in each lineage."""
    found = {EVERY_BRANCH: np.ones(len(tree), bool)}
    for hybrid in grammar.hybrids:
        chosen = choose_components(hybrid, tree, alignment)
        for position, label in enumerate(hybrid.components):
            found.setdefault((hybrid.row, label), chosen == position)
    return found


def branch_speeds(grammar: Grammar, tree: Tree, alignment: Alignment) -> np.ndarray | None:
    """What each branch's length is multiplied by; None if the grammar sets no speeds."""
    if not grammar.branch_speeds:
        return None
    speeds = np.ones(len(tree))
    for lineage, is_member in lineages(grammar, tree, alignment).items():
        speeds[is_member] *= grammar.branch_speeds.get(lineage, 1.0)
    return speeds
