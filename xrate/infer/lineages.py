"""Which component of a hybrid chain each branch of a tree uses."""

import logging

import numpy as np

from xrate.model.alignment import Alignment
from xrate.model.chain import HybridChain
from xrate.model.errors import suggestion
from xrate.model.tree import Tree

log = logging.getLogger("xrate")


def _node_labels(tag: str, tree: Tree, alignment: Alignment) -> list[str]:
    if tag == "?":
        return list(tree.names)
    if tag[0] not in "=:":
        labels = [""] * len(tree)
        nodes = {name: node for node, name in enumerate(tree.names)}
        for name, key, text in alignment.gs:
            if key == tag and (node := nodes[name] if name in nodes else tree.find(name)) is not None:
                labels[node] = text
        if not any(labels):
            log.warning(
                alignment.origin.locate(f"no node of the tree has a #=GS {tag} line, so all branches are alike")
            )
        return labels
    if (top := tree.find(tag[1:])) is None:
        cause = f"the tree has no node {tag[1:]}, so no branch has the label 1{suggestion(tag[1:], tree.names)}"
        log.warning(alignment.origin.locate(cause))
        return ["0"] * len(tree)
    marked = range(top, tree.subtree_ends[top] if tag[0] == ":" else top + 1)
    return ["01"[node in marked] for node in range(len(tree))]


def choose_components(hybrid: HybridChain, tree: Tree, alignment: Alignment) -> np.ndarray:
    """For each node, a position among the hybrid's components. Unmatched nodes get the first."""
    positions = {label: position for position, label in enumerate(hybrid.components)}
    return np.array([positions.get(label, 0) for label in _node_labels(hybrid.row, tree, alignment)])
