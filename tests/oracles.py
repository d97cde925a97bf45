"""Slow, plain calculations straight from the definitions. They share no arithmetic with the package."""

import math
from functools import cache
from itertools import product

import numpy as np
from builders import rate_matrix
from scipy.linalg import expm

CODES = {"a": "a", "c": "c", "g": "g", "t": "t", "r": "ag", "y": "ct", "n": "acgt"}
COMPLEMENT = str.maketrans("acgtry", "tgcayr")


def letter_weights(letter):
    tokens = CODES.get(letter)
    return np.array([(token in tokens) / len(tokens) for token in "acgt"]) if tokens else np.ones(4)


def word_weights(word):
    weights = np.ones(1)
    for letter in word:
        weights = np.kron(letter_weights(letter), weights)
    return weights


def generator(rates):
    rates = np.array(rates, float)
    np.fill_diagonal(rates, 0)
    return rates - np.diag(rates.sum(axis=1))


def ancestor_weights(initial, rates, tree, words):
    """The weight of every assignment of states to all nodes. `words` maps a name to what its row shows."""
    steps = [None, *(expm(generator(rates) * length) for length in tree.lengths[1:])]
    seen = [word_weights(words[name]) if name in words else np.ones(len(initial)) for name in tree.names]
    for states in product(*(np.flatnonzero(weights) for weights in seen)):
        weight = initial[states[0]] * math.prod(weights[state] for weights, state in zip(seen, states, strict=True))
        yield states, weight * math.prod(steps[n][states[tree.parents[n]], states[n]] for n in range(1, len(tree)))


def pruned_log_likelihood(initial, rates, tree, words):
    below = [word_weights(words[name]) if name in words else np.ones(len(initial)) for name in tree.names]
    step = cache(lambda length: np.maximum(expm(generator(rates) * length), 0))
    log_scale = 0.0
    for node in range(len(tree) - 1, 0, -1):
        merged = below[tree.parents[node]] * (step(tree.lengths[node]) @ below[node])
        if not merged.any():
            return -math.inf
        log_scale += math.log(merged.max())
        below[tree.parents[node]] = merged / merged.max()
    return log_scale + math.log(initial @ below[0])


def emission_weight(grammar, alignment, emission, start, end):
    chain = grammar.chain_of(emission)
    initial = np.array([chain.initial.get(state, 0.0) for state in range(chain.space.size)])
    before, after = sum(slot.context for slot in emission.left), sum(slot.context for slot in emission.right)
    columns = {slot: start - before + k for k, slot in enumerate(emission.left)}
    columns |= {slot: end + after - len(emission.right) + k for k, slot in enumerate(emission.right)}
    slots = sorted(columns, key=lambda slot: chain.terminals.index(slot.terminal))

    def likelihood(shown):
        def letter(row, slot):
            seen = row[columns[slot]] if slot in shown and 0 <= columns[slot] < len(row) else "-"
            return seen.translate(COMPLEMENT) if slot.complemented else seen

        words = {name: "".join(letter(row, slot) for slot in slots) for name, row in alignment.rows.items()}
        return math.exp(pruned_log_likelihood(initial, rate_matrix(chain), alignment.tree, words))

    weight = likelihood(slots) / (likelihood([slot for slot in slots if slot.context]) if before or after else 1)
    for note in (note for note in emission.annotations if note.row in alignment.gc):
        marks = [alignment.gc[note.row][columns[slot]] for slot in emission.emitted]
        fits = [
            all("." in pair or pair[0] == pair[1] for pair in zip(text, marks, strict=True)) for text in note.labels
        ]
        weight *= np.dot(fits, list(note.labels.values()))
    return weight


def all_parses(grammar, alignment, band=None):
    """Every parse, as its weight and its (nonterminal, start, end) nodes. The grammar may have no null cycle."""
    by_name, width = {each.name: each for each in grammar.nonterminals}, alignment.width

    @cache
    def derive(name, start, end):
        if name is None:
            return [(1.0, ())] if start == end else []
        each, length = by_name[name], end - start
        too_long = each.max_length is not None and length > each.max_length
        if length < each.min_length or too_long or (band is not None and length > band and start and end < width):
            return []
        if each.split:
            # The first half of every test grammar's bifurcation emits, which keeps this recursion finite.
            found = [
                (left * right, first + second)
                for middle in range(start + 1, end + 1)
                for left, first in derive(each.split[0], start, middle)
                for right, second in derive(each.split[1], middle, end)
            ]
        else:
            left, right = each.emission.widths if each.emission else (0, 0)
            if left + right > length:
                return []
            factor = emission_weight(grammar, alignment, each.emission, start, end) if each.emission else 1.0
            rest = [(weight, derive(target, start + left, end - right)) for target, weight in each.rules.items()]
            found = [(factor * weight * inner, nodes) for weight, parses in rest for inner, nodes in parses]
        return [(weight, ((name, start, end), *nodes)) for weight, nodes in found if weight > 0]

    return derive(grammar.nonterminals[0].name, 0, width)
