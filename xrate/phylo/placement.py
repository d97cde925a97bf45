"""Grafting a row that is not in the tree onto the node where it is most likely."""

import numpy as np

from xrate.model.tree import Tree
from xrate.phylo.evolution import Evolution
from xrate.phylo.process import Process
from xrate.phylo.sites import Sites
from xrate.phylo.topology import Topology

_BATCH_NUMBERS = 1 << 22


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
    """The new branch gets the best of `times`. A row that joins a leaf becomes its sibling."""
    evolution = Evolution(Topology(tree, rows, every_node=True), tree.lengths, [process])
    tips = vectors @ process.exponential.transitions(times).transpose(0, 2, 1)
    scores = np.zeros((len(tree), len(times)))
    batch = max(_BATCH_NUMBERS // (len(tree) * max(len(process.initial), len(times))), 16)
    for chosen in np.split(np.arange(len(sites)), range(batch, len(sites), batch)):
        with np.errstate(invalid="ignore"):
            posteriors = evolution.node_posteriors(sites, vectors, chosen)[: len(tree)]
        below = tips[:, sites.codes(np.array([rows.index(name)]), chosen)[0]]
        chances = posteriors.transpose(2, 0, 1) @ below.transpose(1, 2, 0)
        scores += np.tensordot(uses[chosen], np.log(np.maximum(chances, 1e-300)), 1)
    node, best = divmod(int(scores.argmax()), len(times))

    parents, names, lengths, supports = list(tree.parents), list(tree.names), tree.lengths.tolist(), list(tree.supports)
    added = [(name, float(times[best]))]
    if not tree.children[node]:
        added.insert(0, (names[node], float(times[0])))
        names[node], lengths[node] = "", max(lengths[node] - times[0], times[0]) if node else lengths[node]
    for label, length in added:
        parents.append(node)
        names.append(label)
        lengths.append(length)
    return Tree.from_links(parents, names, lengths, supports and supports + [""] * len(added))
