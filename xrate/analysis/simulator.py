"""Alignments drawn from a grammar on a tree."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xrate.infer.lineages import branch_speeds, choose_components
from xrate.infer.model import Model, Setting, layout_of, refuse_tapes
from xrate.language.writer import format_chain_counts
from xrate.model.alignment import Alignment
from xrate.model.chain import Chain, HybridChain
from xrate.model.counts import ChainCounts
from xrate.model.errors import GrammarError, TreeError
from xrate.model.grammar import UNLABELLED, Emission, Grammar
from xrate.model.text import code_points, from_code_points
from xrate.model.tree import Tree
from xrate.parse.sampling import Derivation, ParseSampler
from xrate.phylo.gap_model import draw_presence
from xrate.phylo.histories import (
    NO_COLUMN,
    NO_CONTEXT,
    Branches,
    Chains,
    Emissions,
    Emitters,
    Histories,
    ImpossibleContext,
    draw_histories,
)
from xrate.scale.packs import margin_needed

_COLUMNS_AT_ONCE = 100_000


class _Draw(NamedTuple):
    rows: list[str]  # one for each node of the tree, empty if it has no name
    annotation: dict[str, str]
    histories: Histories


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / (weights.sum() or 1.0)


def _padded_stack(arrays: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The arrays along a new first axis, each filled out with zeros to this `shape`."""
    stack = np.zeros((len(arrays), *shape))
    for padded, array in zip(stack, arrays, strict=True):
        corner = tuple(slice(extent) for extent in array.shape)
        padded[corner] = array
    return stack


def _spelling(grammar: Grammar, emission: Emission) -> np.ndarray:
    """[state of the chain, terminal] the letter that is written in the terminal's column."""
    space = grammar.chain_of(emission).space
    by_terminal = []
    for terminal, place in enumerate(layout_of(grammar, emission)):
        tokens = np.array([space.token_at(state, terminal) for state in range(space.size)])
        if place and place.complemented:
            tokens = grammar.alphabet.complements[tokens]
        by_terminal.append(tokens)
    return np.column_stack(by_terminal)


def columns_at(parse: Derivation, nodes: np.ndarray, side: int, offset: int) -> np.ndarray:
    """For each of the parse's `nodes`, the column at `offset` from its span's start (side 0) or end (side 1)."""
    anchors = parse.ends if side else parse.starts
    return anchors[nodes] + offset


def _chain_counts(grammar: Grammar, histories: Histories) -> list[ChainCounts]:
    counts = []
    for chain, roots, events in zip(grammar.chains, histories.root_counts, histories.events, strict=True):
        size = chain.space.size
        changes = {(i, j): events[i, j] for i, j in np.argwhere(events).tolist() if i != j}
        counts.append(ChainCounts(roots[:size], events.diagonal()[:size], changes))
    return counts


def rule_chances(setting: Setting) -> np.ndarray:
    """Each nonterminal's sum to one, unless only whole parses have probabilities."""
    rules = setting.rule_weights
    if setting.model.grammar.global_weights:
        return rules
    return np.concatenate([_normalised(rules[own]) for own in setting.model.weights.rules_of.values()])


class Simulator:
    """`template` gives the tree, the gap characters, and any `#=GS` lines that hybrid chains read."""

    def __init__(self, grammar: Grammar, template: Alignment, columns: int | None = None) -> None:
        tree = template.tree
        if tree is None or not (tree.lengths[1:] >= 0).all():
            raise TreeError("simulation needs a tree with a length of zero or more on every branch", template.origin)
        if not any(tree.names):
            raise TreeError("no node of the tree has a name, so there would be no rows", template.origin)
        refuse_tapes(grammar)
        self.grammar = grammar
        self.template = template
        self.tree = tree
        self.model = Model(grammar)
        self.setting = self.model.as_written
        self.sampler = ParseSampler(self.model.machine, rule_chances(self.setting), columns, grammar.global_weights)

        speeds = branch_speeds(grammar, tree, template)
        self.branches = Branches(
            parents=np.array(tree.parents),
            lengths=tree.lengths if speeds is None else tree.lengths * speeds,
            has_row=np.array([bool(name) for name in tree.names]),
        )
        self._most_states = max((len(process.initial) for process in self.setting.processes), default=0)
        self.emitters, chains_with_context = self._tabulate_emitters()
        self.chains = self._tabulate_chains(chains_with_context)

    def _chains_by_node(self, chain: Chain | HybridChain) -> np.ndarray:
        """The number of the chain that the branch above each node uses."""
        components = np.array(self.model.components(chain))
        if isinstance(chain, HybridChain):
            return components[choose_components(chain, self.tree, self.template)]
        return np.full(len(self.tree), components[0])

    def _tabulate_emitters(self) -> tuple[Emitters, list[np.ndarray]]:
        """Also returns, for each set of transition matrices that is needed, the chain of each node."""
        count = len(self.model.machine.states)
        most_terminals = max((len(emission.slots) for emission in self.model.emissions.values()), default=0)
        emitters = Emitters(
            sizes=np.zeros(count, np.int64),
            widths=np.zeros(count, np.int64),
            is_context=np.zeros((count, most_terminals), bool),
            chains=np.zeros((count, len(self.tree)), np.int64),
            spellings=np.zeros((count, self._most_states, most_terminals), np.uint8),
            by_context=np.zeros((count, self._most_states), np.int64),
            matrix_sets=np.full(count, NO_CONTEXT),
            token_count=len(self.grammar.alphabet.tokens),
        )
        with_context: dict[Chain | HybridChain, np.ndarray] = {}
        for emitter, emission in self.model.emissions.items():
            chain = self.grammar.chain_of(emission)
            spelling = _spelling(self.grammar, emission)
            size, width = spelling.shape
            emitters.sizes[emitter] = size
            emitters.widths[emitter] = width
            emitters.chains[emitter] = self._chains_by_node(chain)
            emitters.spellings[emitter, :size, :width] = spelling
            context = sorted(chain.terminals.index(slot.terminal) for slot in emission.slots if slot.context)
            if context:
                emitters.is_context[emitter, context] = True
                emitters.by_context[emitter, :size] = np.lexsort(spelling.T[context[::-1]])
                with_context[chain] = emitters.chains[emitter]
                emitters.matrix_sets[emitter] = list(with_context).index(chain)
        return emitters, list(with_context.values())

    def _tabulate_chains(self, chains_with_context: list[np.ndarray]) -> Chains:
        processes = self.setting.processes
        size = self._most_states
        initial = _padded_stack([process.initial for process in processes], (size,))
        if len(self.tree) == 1:  # with no branches, no rate matrix need be built
            return Chains(initial, np.zeros((len(processes), 0, 0)), np.zeros((len(chains_with_context), 1, 0, 0)))
        generators = _padded_stack([process.generator for process in processes], (size, size))
        matrices = np.zeros((len(chains_with_context), len(self.tree), size, size))
        for matrix_set, chain_of_node in enumerate(chains_with_context):
            for node in range(1, len(self.tree)):
                exponential = processes[chain_of_node[node]].exponential
                (matrix,) = exponential.transitions(self.branches.lengths[node : node + 1])
                matrices[matrix_set, node, : len(matrix), : len(matrix)] = matrix
        return Chains(initial, generators, matrices)

    def _emissions(self, parse: Derivation) -> Emissions:
        emissions = self.model.emissions
        columns = np.zeros((len(parse.states), self.emitters.is_context.shape[1]), np.int64)
        for emitter, emission in emissions.items():
            terminals = self.grammar.chain_of(emission).terminals
            nodes = np.flatnonzero(parse.states == emitter)
            for slot, (side, offset) in emission.offsets.items():
                columns[nodes, terminals.index(slot.terminal)] = columns_at(parse, nodes, side, offset)
        columns[(columns < 0) | (columns >= parse.columns)] = NO_COLUMN

        # Context on the left is drawn first in preorder, and context on the right by going from right to left.
        looks_left = any(slot.context for emission in emissions.values() for slot in emission.left)
        order = np.arange(len(parse.states)) if looks_left else np.argsort(-parse.ends, kind="stable")
        order = order[self.emitters.sizes[parse.states[order]] > 0]
        return Emissions(parse.states[order], columns[order])

    def _draw_histories(self, parse: Derivation, rng: "np.random.Generator") -> Histories:
        seed = int(rng.integers(2**32))
        try:
            return draw_histories(
                seed, self.branches, self.chains, self.emitters, self._emissions(parse), parse.columns
            )
        except ImpossibleContext as problem:
            chain = self.grammar.chain_of(self.model.emissions[problem.emitter])
            cause = "this chain has no initial state that fits where the parse uses it"
            raise GrammarError(cause, chain.origin) from None

    def _draw_labels_and_gaps(
        self, parse: Derivation, letters: np.ndarray, rng: "np.random.Generator"
    ) -> dict[str, str]:
        """Return the annotation rows, and put the gaps of any gap model into `letters`."""
        states = self.model.machine.states
        rows = {tag: np.full(parse.columns, ord(UNLABELLED)) for tag in self.grammar.annotation_rows}
        # A run of repeats shares the gaps of the node that it follows.
        is_repeat = np.array([state.role == "repeat" for state in states])[parse.states]
        run_starts = np.maximum.accumulate(np.where(is_repeat, 0, np.arange(len(is_repeat))))
        emitters_by_name: dict[str, list[int]] = {}
        for emitter in self.model.emissions:
            emitters_by_name.setdefault(str(states[emitter].name), []).append(emitter)

        for name, emitters in emitters_by_name.items():
            emission = self.model.emissions[emitters[0]]
            nodes = np.flatnonzero(np.isin(parse.states, emitters))
            columns = np.column_stack([columns_at(parse, nodes, *emission.offsets[slot]) for slot in emission.emitted])
            for annotation in emission.annotations:
                weights = self.setting.values[self.model.weights.labels[name, annotation.row]]
                labels = [code_points(label) for label in annotation.labels]
                rows[annotation.row][columns] = rng.choice(labels, len(nodes), p=_normalised(weights + 1e-300))
            if emission.gap_model:
                runs, run_of_node = np.unique(run_starts[nodes], return_inverse=True)
                present = draw_presence(emission.gap_model, self.tree, len(runs), rng)[:, run_of_node, None]
                gap = len(self.grammar.alphabet.tokens)
                letters[:, columns] = np.where(present, letters[:, columns], gap)
        return {tag: from_code_points(row) for tag, row in rows.items()}

    def _draw(self, parse: Derivation, rng: "np.random.Generator") -> _Draw:
        histories = self._draw_histories(parse, rng)
        annotation = self._draw_labels_and_gaps(parse, histories.letters, rng)
        gap = self.template.gaps[:1] or "-"
        characters = code_points("".join(self.grammar.alphabet.tokens) + gap)
        rows = [
            from_code_points(characters.take(letters, mode="clip")) if name else ""
            for name, letters in zip(self.tree.names, histories.letters, strict=True)
        ]
        return _Draw(rows, annotation, histories)

    def sequences(self, rng: "np.random.Generator", most: int) -> Iterator[tuple[str, dict[str, str]]]:
        """Some sequences from the root, each with its annotation rows. They are drawn side by side."""
        parse = self.sampler.sample(rng, most, margin_needed(self.model))
        draw = self._draw(parse, rng)
        for start, end in parse.records.tolist():
            annotation = {tag: labels[start:end] for tag, labels in draw.annotation.items()}
            yield draw.rows[0][start:end], annotation

    def sample(self, rng: "np.random.Generator") -> Alignment:
        """The alignment has a row for every named node, and the true counts of events among its `#=GF` lines."""
        draw = self._draw(self.sampler.sample(rng), rng)
        count_lines = format_chain_counts(self.grammar, _chain_counts(self.grammar, draw.histories))
        return replace(
            self.template,
            rows={name: row for name, row in zip(self.tree.names, draw.rows, strict=True) if name},
            gf=tuple(("expected-chain-counts", line.strip()) for line in count_lines),
            gr={},
            gc=draw.annotation,
        )


def simulate(grammar: Grammar, template: Alignment, count: int, columns: int | None, seed: int) -> Iterator[Alignment]:
    simulator = Simulator(grammar, template, columns)
    rng = np.random.default_rng(seed)
    for number in range(1, count + 1):
        yield replace(simulator.sample(rng), number=number)


def simulate_sequences(grammar: Grammar, count: int, columns: int | None, seed: int) -> Iterator[Alignment]:
    """Each is an alignment of one row, with no tree."""
    lone_root = Tree((-1,), ("root",), np.zeros(1))
    simulator = Simulator(grammar, Alignment({}, lone_root), columns)
    rng = np.random.default_rng(seed)
    done = 0
    columns_drawn = 0
    while done < count:
        # The batches grow with what is known of the sequences' lengths.
        likely_to_fit = _COLUMNS_AT_ONCE * done // (columns_drawn + 1) + 1
        batch = min(count - done, 4 * done + 1, likely_to_fit)
        for row, annotation in simulator.sequences(rng, batch):
            done += 1
            columns_drawn += len(row) + 1
            name = f"{grammar.name}_{done}"
            yield Alignment({name: row}, gf=(("ID", name),), gc=annotation, number=done)
