"""Suiting a tree's shape to an alignment and its grammars: where the root lies, and which leaves are needed.

Nothing here changes what a rooted tree says. An unrooted one gets a root that does not depend on how it was written.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xrate.infer.lineages import BY_NAME, named_node, tops_of
from xrate.infer.model import Model
from xrate.model.alignment import Alignment
from xrate.model.editable_tree import EditableTree
from xrate.model.errors import TreeError, some_of
from xrate.model.tree import ANCESTOR_OF, Tree


def _totals_below(tree: Tree, amounts: Sequence[float] | np.ndarray) -> np.ndarray:
    running = np.concatenate([[0], np.cumsum(amounts)])
    return running[tree.subtree_ends] - running[:-1]


def _leaves_below(tree: Tree) -> np.ndarray:
    return _totals_below(tree, [not below for below in tree.children])


def _rooted_at(tree: Tree, node: int) -> Tree:
    if node == 0:
        return tree
    editable = EditableTree(tree)
    editable.root_at(node)
    return editable.tree()


def _centre(tree: Tree) -> int:
    """The node with no more than half of the leaves on any side. Of two, the one nearer to the first leaf by name."""
    leaves = _leaves_below(tree)
    first_leaf = min(tree.leaves, key=tree.names.__getitem__)
    holds_first = _totals_below(tree, np.arange(len(tree)) == first_leaf)
    is_most = 2 * leaves + holds_first > leaves[0]
    return max(node for node in np.flatnonzero(is_most).tolist() if tree.children[node])


def _with_root_outside(tree: Tree, name: str, alignment: Alignment, may_be_meant: bool) -> Tree:
    """An unrooted tree has no ancestors, so `A::B` is the smallest side of a branch that holds both.

    If the way that the tree was written `may_be_meant`, and says otherwise, the name is ambiguous.
    """
    top = tree.find(name)
    members = name.split(ANCESTOR_OF)
    if top is None or name in tree.names or not set(members) <= set(tree.names):
        outside = 0
    else:
        leaves = _leaves_below(tree)
        lacks_members = _totals_below(tree, [each in members for each in tree.names]) == 0
        # How many leaves each choice of branch would leave out. The top's own branch leaves out those above it.
        left_out = {node: leaves[node] for node in range(top, tree.subtree_ends[top]) if lacks_members[node]}
        left_out[top] = leaves[0] - leaves[top]
        best = [node for node, count in left_out.items() if count == max(left_out.values())]
        if len(best) > 1 or (may_be_meant and top and best != [top]):
            other = next(node for node in best if node != top)
            cause = f"the tree of {alignment.name} is unrooted, so {name} may or may not take in "
            remedy = f"name more leaves, as in A{ANCESTOR_OF}B{ANCESTOR_OF}C, or mark the branch with #1"
            raise TreeError(f"{cause}{some_of(tree.leaves_below(other))}; {remedy}", alignment.origin)
        outside = 0 if best == [top] else best[0]
    if not outside and top and tree.parents[top] == 0 and len(tree.children[0]) == 2:
        # The root would cut the lineage's own branch in two.
        (outside,) = set(tree.children[0]) - {top}
    return _rooted_at(tree, outside)


def _lineage_nodes(alignment: Alignment, models: Sequence[Model]) -> list[str]:
    """The names by which hybrid chains pick out nodes."""
    names: list[str] = []
    for hybrid in (hybrid for model in models for hybrid in model.grammar.hybrids):
        if hybrid.row == BY_NAME:
            names += hybrid.components
        elif named_node(hybrid.row):
            names.append(named_node(hybrid.row))
        else:
            names += [name for name, tag, _ in alignment.gs if tag == hybrid.row]
    return list(dict.fromkeys(names))


def _pruned(tree: Tree, alignment: Alignment, lineage_nodes: list[str], keeps_root: bool) -> Tree:
    """A lineage keeps both ends of its branch, and its name, which may be made of leaves that are going."""
    is_observed = [name in alignment.rows for name in tree.names]
    has_rows = _totals_below(tree, is_observed) > 0
    editable = EditableTree(tree)
    keep = set(np.flatnonzero(is_observed).tolist()) - set(tree.leaves)
    for name in lineage_nodes:
        node = tree.find(name)
        if node is not None and has_rows[node]:
            editable.names[node] = name
            keep |= {node, tree.parents[node]}
    editable.prune([leaf for leaf in tree.leaves if not has_rows[leaf]], keep)
    if not keeps_root:
        editable.drop_stem(keep)
    editable.rooted = not tree.is_unrooted  # the number of the root's children may no longer tell
    pruned = editable.tree()
    lost = {name for name in lineage_nodes if tops_of(name, tree) and not tops_of(name, pruned)}
    return replace(pruned, pruned_lineages=tree.pruned_lineages | lost)


def suited(tree: Tree, alignment: Alignment, models: Sequence[Model], is_new: bool = False) -> Tree:
    """The same object if nothing need change. A tree that `is_new` was made by xrate, and rooted at its midpoint."""

    def root_matters() -> bool:
        return any(model.depends_on_root for model in models)

    lineage_nodes = _lineage_nodes(alignment, models)
    if tree.is_unrooted:
        has_named_ancestors = any(tree.names[node] for node, below in enumerate(tree.children) if below)
        is_centred = not is_new and not has_named_ancestors and len(tree) > 4 and root_matters()
        if is_centred:
            tree = _rooted_at(tree, _centre(tree))
        for name in lineage_nodes:
            tree = _with_root_outside(tree, name, alignment, may_be_meant=not (is_new or is_centred))
    if all(tree.names[leaf] in alignment.rows for leaf in tree.leaves):
        return tree
    return _pruned(tree, alignment, lineage_nodes, root_matters())
