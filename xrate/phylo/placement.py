"""Grafting a row that is not in the tree onto the node where it is most likely."""

from dataclasses import replace

import numpy as np

from xrate.model.tree import Tree
from xrate.phylo.evolution import Evolution
from xrate.phylo.process import Process
from xrate.phylo.sites import Sites
from xrate.phylo.topology import Topology
from xrate.runtime.jit import kernel
from xrate.runtime.simd import WIDTH, load, log, maximum, splat, store

GRAFT_TIMES = 6 * 8  # a whole number of vectors of any width

_POSTERIORS_AT_ONCE = 1 << 22


@kernel
def _add_scores(posteriors: np.ndarray, messages: np.ndarray, uses: np.ndarray, scores: np.ndarray) -> None:
    """Add the log-likelihood of the new row, if it hung from each node by a branch of each length:

    chance[node, site, time] = sum over states of posteriors[node, state, site] * messages[site, state, time]
    scores[node, time] += sum over sites of uses[site] * log(chance[node, site, time])
    """
    for node in range(len(scores)):
        for site in range(len(uses)):
            for time in range(0, scores.shape[1], WIDTH):
                chance = splat(0.0)
                for state in range(messages.shape[1]):
                    chance = chance + load(messages, (site, state, time)) * posteriors[node, state, site]
                gain = log(maximum(chance, 1e-300)) * uses[site]
                store(scores, (node, time), load(scores, (node, time)) + gain)


def _grafted(tree: Tree, node: int, name: str, length: float, shortest: float) -> Tree:
    """`tree` with a new leaf below `node`. If that is a leaf, the last `shortest` of its branch is split off first."""
    parents = list(tree.parents)
    names = list(tree.names)
    lengths = tree.lengths.tolist()
    supports = list(tree.supports or [""] * len(tree))
    labels = list(tree.labels or [""] * len(tree))

    def add_leaf(leaf_name: str, leaf_length: float, label: str) -> None:
        parents.append(node)
        names.append(leaf_name)
        lengths.append(leaf_length)
        supports.append("")
        labels.append(label)

    if not tree.children[node]:
        add_leaf(names[node], shortest, labels[node])
        names[node] = ""
        if node != 0:
            lengths[node] = max(lengths[node] - shortest, shortest)
    add_leaf(name, length, "")
    grafted = Tree.from_links(parents, names, lengths, supports if tree.supports else (), labels)
    return replace(grafted, rooted=tree.rooted)


def attach_row(
    tree: Tree,
    rows: list[str],
    name: str,
    process: Process,
    sites: Sites,
    vectors: np.ndarray,
    uses: np.ndarray,
    times: np.ndarray,
) -> Tree:
    """The new branch gets the best of the GRAFT_TIMES `times`, and no label.

    A row that joins a leaf becomes its sibling, and both pieces of the leaf's branch keep its label.
    """
    evolution = Evolution(Topology(tree, rows, every_node=True), tree.lengths, [process])
    row = np.array([rows.index(name)])
    tips = vectors @ process.exponential.transitions(times).mT  # [time, code, state]
    scores = np.zeros((len(tree), len(times)))
    batch = max(_POSTERIORS_AT_ONCE // (len(tree) * len(process.initial)), 16)
    for chosen in np.split(np.arange(len(sites)), range(batch, len(sites), batch)):
        with np.errstate(invalid="ignore"):
            posteriors = evolution.node_posteriors(sites, vectors, chosen)[: len(tree)]
        (codes,) = sites.codes(row, chosen)
        messages = np.ascontiguousarray(tips[:, codes].transpose(1, 2, 0))
        _add_scores(posteriors, messages, uses[chosen], scores)
    node, best = divmod(int(scores.argmax()), len(times))
    return _grafted(tree, node, name, float(times[best]), float(times[0]))
