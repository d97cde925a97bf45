"""Random trees and site patterns for the tests of tree search."""

from itertools import product

import numpy as np
from oracles import generator, word_weights
from scipy.linalg import expm

from xrate.phylo.tree_likelihood import SiteBlock
from xrate.phylo.unrooted import UnrootedTree

ROWS = [f"r{number:03}" for number in range(700)]


def random_unrooted(rng, leaves):
    ends = [[0, leaves], [1, leaves], [2, leaves]]
    for leaf in range(3, leaves):
        cut = ends[rng.integers(len(ends))]
        joint = leaves + leaf - 2
        ends += [[joint, cut[1]], [leaf, joint]]
        cut[1] = joint
    return UnrootedTree.from_ends(ends, rng.uniform(0.03, 0.2, len(ends)))


def _evolved(rng, tree, initial, rates, sites):
    states = {0: rng.choice(len(initial), sites, p=initial)}
    for branch, node in tree.walk():
        chances = expm(rates * tree.lengths[branch])[states[tree.far_end(branch, node)]]
        states[node] = (chances.cumsum(axis=1) < rng.random((sites, 1))).sum(axis=1)
    return np.array([states[leaf] for leaf in range(tree.leaf_count)])


def mixture(rng, leaves, sites, speeds=(1,), width=1, changed=0.4, tree=None):
    """A block, and what each row shows at each of its sites. Without a `tree`, rows are noisy copies of one."""
    words = ["".join(word) for word in product("acgtr-", repeat=width)]
    size = 4**width
    initials = rng.dirichlet(np.full(size, 8.0), len(speeds))
    exchanges = rng.gamma(3, 0.2, (len(speeds), size, size))
    generators = np.array(
        list(map(generator, (exchanges + exchanges.mT) * initials[:, None] * np.reshape(speeds, (-1, 1, 1))))
    )
    if tree is None:
        is_changed = rng.random((leaves, sites)) < changed
        codes = np.where(is_changed, rng.integers(len(words), size=(leaves, sites)), rng.integers(4, size=sites))
    else:
        codes = _evolved(rng, tree, initials[0], generators[0], sites)
    vectors = np.array(list(map(word_weights, words)))
    weights = rng.integers(1, 4, sites).astype(float)
    block = SiteBlock(codes, vectors, weights, rng.dirichlet(np.full(len(speeds), 5.0)), initials, generators)
    return block, [{name: words[code] for name, code in zip(ROWS, column, strict=False)} for column in codes.T]
