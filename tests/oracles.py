"""Slow, plain calculations straight from the definitions. They share no arithmetic with the package."""

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from builders import rate_matrix
from scipy.linalg import expm

CODES = {"a": "a", "c": "c", "g": "g", "t": "t", "r": "ag", "y": "ct", "n": "acgt"}
COMPLEMENT = str.maketrans("acgtry", "tgcayr")


def letter_weights(letter):
    """An ambiguity code shares its weight among its bases. A gap is missing data."""
    if letter not in CODES:
        return np.ones(4)
    bases = CODES[letter]
    return np.array([1 / len(bases) if base in bases else 0.0 for base in "acgt"])


def word_weights(word):
    """The first letter varies fastest."""
    weights = np.ones(1)
    for letter in word:
        weights = np.kron(letter_weights(letter), weights)
    return weights


def node_weights(tree, words, states):
    """For each node, the weight that its own row gives to each state. `words` maps a name to what its row shows."""
    return [word_weights(words[name]) if name in words else np.ones(states) for name in tree.names]


def generator(rates):
    rates = np.array(rates, float)
    np.fill_diagonal(rates, 0)
    return rates - np.diag(rates.sum(axis=1))


def ancestor_weights(initial, rates, tree, words):
    """Every assignment of states to all nodes, with its weight."""
    matrices = {node: expm(generator(rates) * tree.lengths[node]) for node in range(1, len(tree))}
    observed = node_weights(tree, words, len(initial))
    possible_states = [np.flatnonzero(weights) for weights in observed]
    for states in product(*possible_states):
        weight = initial[states[0]]
        for node, state in enumerate(states):
            weight *= observed[node][state]
        for node, matrix in matrices.items():
            weight *= matrix[states[tree.parents[node]], states[node]]
        yield states, weight


def pruned_log_likelihood(initial, rates, tree, words):
    """Felsenstein's algorithm, rescaled at every step."""

    @cache
    def transitions(length):
        return np.maximum(expm(generator(rates) * length), 0)

    partials = node_weights(tree, words, len(initial))
    log_scale = 0.0
    for node in range(len(tree) - 1, 0, -1):
        parent = tree.parents[node]
        merged = partials[parent] * (transitions(tree.lengths[node]) @ partials[node])
        if not merged.any():
            return -math.inf
        log_scale += math.log(merged.max())
        partials[parent] = merged / merged.max()
    return log_scale + math.log(initial @ partials[0])


def leaf_distances(tree):
    """The length of the path between each two leaves, in order of their names."""
    depths = [0.0]
    lineages = [{0}]
    for node in range(1, len(tree)):
        parent = tree.parents[node]
        depths.append(depths[parent] + tree.lengths[node])
        lineages.append(lineages[parent] | {node})

    def distance(one, other):
        ancestor = max(lineages[one] & lineages[other])
        return depths[one] + depths[other] - 2 * depths[ancestor]

    leaves = sorted(tree.leaves, key=lambda leaf: tree.names[leaf])
    return np.array([[distance(one, other) for other in leaves] for one in leaves])


def slot_columns(emission, start, end):
    """The column that each slot reads. Context lies outside the span."""
    first_on_left = start - sum(slot.context for slot in emission.left)
    first_on_right = end - sum(not slot.context for slot in emission.right)
    columns = {}
    for column, slot in enumerate(emission.left, first_on_left):
        columns[slot] = column
    for column, slot in enumerate(emission.right, first_on_right):
        columns[slot] = column
    return columns


def column_likelihood(chain, alignment, columns):
    """`columns` maps slots to the columns that they read. The chain's other terminals are missing data."""
    words = {}
    for name, row in alignment.rows.items():
        letters = dict.fromkeys(chain.terminals, "-")
        for slot, column in columns.items():
            if 0 <= column < len(row):
                letter = row[column]
                letters[slot.terminal] = letter.translate(COMPLEMENT) if slot.complemented else letter
        words[name] = "".join(letters.values())
    initial = np.array([chain.initial.get(state, 0.0) for state in range(chain.space.size)])
    return math.exp(pruned_log_likelihood(initial, rate_matrix(chain), alignment.tree, words))


def labels_agree(label, marks):
    return all(one == other or "." in (one, other) for one, other in zip(label, marks, strict=True))


def emission_weight(grammar, alignment, emission, start, end):
    chain = grammar.chain_of(emission)
    columns = slot_columns(emission, start, end)
    weight = column_likelihood(chain, alignment, columns)
    context = {slot: column for slot, column in columns.items() if slot.context}
    if context:
        weight /= column_likelihood(chain, alignment, context)
    for annotation in emission.annotations:
        if annotation.row in alignment.gc:
            marks = [alignment.gc[annotation.row][columns[slot]] for slot in emission.emitted]
            weight *= sum(chance for label, chance in annotation.labels.items() if labels_agree(label, marks))
    return weight


class Parse(NamedTuple):
    weight: float
    nodes: tuple  # of (nonterminal, start, end), in preorder


def all_parses(grammar, alignment, band=None):
    """Every parse with a weight above zero. The grammar may have no null cycle."""
    by_name = {each.name: each for each in grammar.nonterminals}

    def is_allowed(nonterminal, start, end):
        length = end - start
        is_infix = start > 0 and end < alignment.width
        if band is not None and is_infix and length > band:
            return False
        if nonterminal.max_length is not None and length > nonterminal.max_length:
            return False
        return length >= nonterminal.min_length

    def by_splitting(nonterminal, start, end):
        first_half, second_half = nonterminal.split
        # The first half of every test grammar's bifurcation emits, which keeps this recursion finite.
        for middle in range(start + 1, end + 1):
            for first, second in product(derive(first_half, start, middle), derive(second_half, middle, end)):
                yield Parse(first.weight * second.weight, first.nodes + second.nodes)

    def by_rules(nonterminal, start, end):
        emission = nonterminal.emission
        left, right = emission.widths if emission else (0, 0)
        if left + right > end - start:
            return
        emitted = emission_weight(grammar, alignment, emission, start, end) if emission else 1.0
        for target, rule_weight in nonterminal.rules.items():
            for rest in derive(target, start + left, end - right):
                yield Parse(emitted * rule_weight * rest.weight, rest.nodes)

    @cache
    def derive(name, start, end):
        if name is None:
            return [Parse(1.0, ())] if start == end else []
        nonterminal = by_name[name]
        if not is_allowed(nonterminal, start, end):
            return []
        expand = by_splitting if nonterminal.split else by_rules
        node = (name, start, end)
        return [Parse(weight, (node, *below)) for weight, below in expand(nonterminal, start, end) if weight > 0]

    return derive(grammar.nonterminals[0].name, 0, alignment.width)
