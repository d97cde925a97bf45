"""Alignments drawn from a grammar with tapes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from xrate.analysis.simulator import columns_at, rule_chances
from xrate.infer.model import Model, Setting
from xrate.model.alignment import Alignment
from xrate.model.errors import TreeError
from xrate.model.grammar import Grammar
from xrate.model.tree import Tree
from xrate.parse.sampling import ParseSampler

Array = np.ndarray


def _branches(tree: Tree) -> Array:
    """From each of two or three leaves to the point between them."""
    is_above = np.array([[node <= leaf < end for node, end in enumerate(tree.subtree_ends)] for leaf in tree.leaves])
    apart = (is_above[:, None] != is_above)[:, :, 1:] @ tree.lengths[1:]
    if len(apart) == 2:
        return np.full(2, apart[0, 1] / 2)
    return np.maximum(apart.sum(axis=1) - apart.sum() / 4, 0.0)


def _draw(rng: "np.random.Generator", chances: Array) -> Array:
    """One of each row of [draw, outcome]."""
    running = np.cumsum(chances, axis=1)
    return (running < (1 - rng.random((len(running), 1))) * running[:, -1:]).sum(axis=1)


def simulate_tapes(
    grammar: Grammar, template: Alignment, count: int, columns: int | None, seed: int
) -> Iterator[Alignment]:
    """Each leaf of the template's tree is a tape, in order."""
    assert grammar.tapes
    tree = template.tree
    names = [tree.names[leaf] for leaf in tree.leaves] if tree else []
    if not tree or len(names) != grammar.tapes.number or not all(names) or not (tree.lengths[1:] >= 0).all():
        cause = f"the grammar {grammar.name} needs a tree of {grammar.tapes.number} named leaves, with branch lengths"
        raise TreeError(cause, template.origin)
    branches = _branches(tree)
    if grammar.tapes.distance:
        grammar = grammar.with_values({grammar.tapes.distance: 2 * float(branches.mean())})
    if grammar.training.penalty is not None:
        grammar = replace(grammar, global_weights=True)
    model = Model(grammar)
    setting: Setting = model.as_written
    sampler = ParseSampler(model.machine, rule_chances(setting), columns, grammar.global_weights)
    characters = np.array([*grammar.alphabet.tokens, template.gaps[:1] or "-"])
    rng = np.random.default_rng(seed)
    for number in range(1, count + 1):
        parse = sampler.sample(rng)
        letters = np.full((len(names), parse.columns), len(characters) - 1)
        for state, emission in model.emissions.items():
            chain = grammar.chain_of(emission)
            process = setting.processes[model.components(chain)[0]]
            nodes = np.flatnonzero(parse.states == state)
            ancestors = _draw(rng, np.tile(process.initial, (len(nodes), 1)))
            for tape in emission.tapes:
                drawn = ancestors
                if len(emission.tapes) > 1:
                    drawn = _draw(rng, process.exponential.transitions(branches[[tape]])[0][ancestors])
                for slot, (side, offset) in emission.offsets.items():
                    terminal = chain.terminals.index(slot.terminal)
                    tokens = np.array([chain.space.token_at(each, terminal) for each in range(chain.space.size)])[drawn]
                    shown = grammar.alphabet.complements[tokens] if slot.complemented else tokens
                    letters[tape, columns_at(parse, nodes, side, offset)] = shown
        rows = {name: "".join(row) for name, row in zip(names, characters[letters], strict=True)}
        yield Alignment(rows, tree, gaps=template.gaps, number=number)
