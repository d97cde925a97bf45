"""Alignments drawn from a grammar on a tree."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from xrate.infer.lineages import choose_components
from xrate.infer.model import Model, layout_of
from xrate.language.writer import format_chain_counts
from xrate.model.alignment import Alignment
from xrate.model.chain import HybridChain
from xrate.model.counts import ChainCounts
from xrate.model.errors import GrammarError, TreeError
from xrate.model.grammar import UNLABELLED, Grammar
from xrate.model.text import code_points, from_code_points
from xrate.model.tree import Tree
from xrate.parse.sampling import Derivation, ParseSampler
from xrate.phylo import histories
from xrate.phylo.gap_model import draw_presence
from xrate.scale.packs import margin_needed

_COLUMNS_AT_ONCE = 100_000


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / (weights.sum() or 1.0)


class Simulator:
    """`template` gives the tree, the gap characters, and any `#=GS` lines that hybrid chains read."""

    def __init__(self, grammar: Grammar, template: Alignment, columns: int | None = None) -> None:
        tree = template.tree
        if tree is None or not (tree.lengths[1:] >= 0).all():
            raise TreeError("simulation needs a tree with a length of zero or more on every branch", template.origin)
        if not any(tree.names):
            raise TreeError("no node of the tree has a name, so there would be no rows", template.origin)
        self.template, self.tree, self.model = template, tree, Model(grammar)
        self.setting, weights = self.model.as_written, self.model.weights
        rules = self.setting.values[weights.rules]
        if not grammar.global_weights:
            rules = np.concatenate([_normalised(rules[part]) for part in weights.rules_of.values()])
        self.sampler = ParseSampler(self.model.machine, rules, columns, grammar.global_weights)
        self._tabulate_chains()

    def _tabulate_chains(self) -> None:
        """Kernels take rectangular arrays, so every chain is padded to the size of the largest."""
        model, tree, processes, alphabet = self.model, self.tree, self.setting.processes, self.model.grammar.alphabet
        size = max((len(process.initial) for process in processes), default=0)
        rated = size if len(tree) > 1 else 0
        self.initial, self.generators = np.zeros((len(processes), size)), np.zeros((len(processes), rated, rated))
        for number, process in enumerate(processes):
            own = len(process.initial)
            self.initial[number, :own] = process.initial
            if rated:
                self.generators[number, :own, :own] = process.generator
        width = max((len(emission.slots) for emission in model.emissions.values()), default=0)
        self.spellings = np.zeros((len(model.machine.states), size, width), np.uint8)
        self.by_context = np.zeros((len(model.machine.states), size), np.int64)
        self.choices = np.zeros((len(model.machine.states), len(tree)), np.int64)
        self.matrix_sets: dict[object, int] = {}
        matrices: list[np.ndarray] = []
        for state, emission in model.emissions.items():
            chain = model.grammar.chain_of(emission)
            chosen = choose_components(chain, tree, self.template) if isinstance(chain, HybridChain) else 0
            self.choices[state] = np.array(model.components(chain))[chosen]
            for k, place in enumerate(layout_of(model.grammar, emission)):
                tokens = np.array([chain.space.token_at(each, k) for each in range(chain.space.size)])
                self.spellings[state, : len(tokens), k] = (
                    alphabet.complements[tokens] if place and place.complemented else tokens
                )
            if looks := [k for k, place in enumerate(layout_of(model.grammar, emission, emitted=False)) if place]:
                self.by_context[state, : chain.space.size] = np.lexsort(
                    self.spellings[state, : chain.space.size, looks[::-1]]
                )
            if looks and chain not in self.matrix_sets:
                self.matrix_sets[chain] = len(matrices)
                matrices.append(np.zeros((len(tree), rated, rated)))
                for node in range(1, len(tree)):
                    matrix = processes[self.choices[state, node]].exponential.transitions(
                        tree.lengths[node : node + 1]
                    )[0]
                    matrices[-1][node, : len(matrix), : len(matrix)] = matrix
        self.matrices = np.array(matrices).reshape(len(matrices), len(tree), rated, rated)

    def _uses(self, parse: Derivation) -> tuple[np.ndarray, np.ndarray]:
        """A row for each emission, in an order that draws each context before the columns that look at it."""
        model, columns = self.model, parse.records[-1, 1]
        uses = np.zeros((len(parse.states), histories.TERMINALS + 2 * self.spellings.shape[2]), np.int64)
        for state, emission in model.emissions.items():
            chain, here = model.grammar.chain_of(emission), np.flatnonzero(parse.states == state)
            uses[here, : histories.TERMINALS] = (
                state,
                self.matrix_sets.get(chain, -1),
                chain.space.size,
                chain.space.width,
            )
            for slot, (side, offset) in emission.offsets.items():
                at = histories.TERMINALS + 2 * chain.terminals.index(slot.terminal)
                column = (parse.ends if side else parse.starts)[here] + offset
                uses[here, at], uses[here, at + 1] = np.where(column < columns, column, -1), slot.context
        looks_left = any(slot.context for emission in model.emissions.values() for slot in emission.left)
        order = np.arange(len(uses)) if looks_left else np.argsort(-parse.ends, kind="stable")
        order = order[uses[order, histories.SIZE] > 0]
        return uses[order], parse.states[order]

    def _draw_letters(self, parse: Derivation, rng: "np.random.Generator") -> tuple[np.ndarray, list[ChainCounts]]:
        tree, size, grammar = self.tree, self.initial.shape[1], self.model.grammar
        letters = np.full((len(tree), parse.records[-1, 1]), histories.UNDRAWN, np.uint8)
        starts, events = np.zeros_like(self.initial), np.zeros_like(self.generators)
        uses, states = self._uses(parse)
        failed = histories.draw_histories(
            *(
                int(rng.integers(2**32)),
                uses,
                states,
                self.spellings,
                self.by_context,
                len(grammar.alphabet.tokens),
                self.choices,
            ),
            *(self.initial, self.generators, self.matrices, np.array(tree.parents), tree.lengths),
            *(np.array([bool(name) for name in tree.names]), letters, starts, events),
            *(np.empty(len(tree), np.int64), np.empty((len(tree), size)), np.ones(size), *histories.path_buffers()),
        )
        if failed >= 0:
            chain = grammar.chain_of(self.model.emissions[states[failed]])
            raise GrammarError("this chain has no initial state that fits where the parse uses it", chain.origin)
        counts = []
        for own, (roots, matrix) in zip(
            (chain.space.size for chain in grammar.chains), zip(starts, events, strict=True), strict=True
        ):
            changes = {(i, j): matrix[i, j] for i, j in np.argwhere(matrix).tolist() if i != j}
            counts.append(ChainCounts(roots[:own], matrix.diagonal()[:own], changes))
        return letters, counts

    def _draw_marks(self, parse: Derivation, letters: np.ndarray, rng: "np.random.Generator") -> dict[str, str]:
        """Return the annotation rows, and put the gaps of any gap model into `letters`."""
        model, alphabet = self.model, self.model.grammar.alphabet
        rows = {tag: np.full(parse.records[-1, 1], ord(UNLABELLED)) for tag in model.grammar.annotation_rows}
        repeats = np.array([state.role == "repeat" for state in model.machine.states])[parse.states]
        run_starts = np.maximum.accumulate(np.where(repeats, 0, np.arange(len(repeats))))
        for name in dict.fromkeys(model.machine.states[state].name for state in model.emissions):
            states = [state for state in model.emissions if model.machine.states[state].name == name]
            emission, here = model.emissions[states[0]], np.flatnonzero(np.isin(parse.states, states))
            places = [emission.offsets[slot] for slot in emission.emitted]
            columns = np.column_stack(
                [(parse.ends if side else parse.starts)[here] + offset for side, offset in places]
            )
            for note in emission.annotations:
                chances = _normalised(self.setting.values[model.weights.labels[str(name), note.row]] + 1e-300)
                rows[note.row][columns] = rng.choice(
                    [code_points(label) for label in note.labels], len(here), p=chances
                )
            if emission.gap_model:
                runs, run_of = np.unique(run_starts[here], return_inverse=True)
                present = draw_presence(emission.gap_model, self.tree, len(runs), rng)[:, run_of, None]
                letters[:, columns] = np.where(present, letters[:, columns], len(alphabet.tokens))
        return {tag: from_code_points(row) for tag, row in rows.items()}

    def _draw(
        self, parse: Derivation, rng: "np.random.Generator"
    ) -> tuple[list[str], dict[str, str], list[ChainCounts]]:
        """A row for each node of the tree, the annotation rows, and the events."""
        letters, counts = self._draw_letters(parse, rng)
        marks = self._draw_marks(parse, letters, rng)
        spelling = code_points("".join(self.model.grammar.alphabet.tokens) + (self.template.gaps[:1] or "-"))
        rows = [
            from_code_points(spelling.take(row, mode="clip")) if name else ""
            for name, row in zip(self.tree.names, letters, strict=True)
        ]
        return rows, marks, counts

    def sequences(self, rng: "np.random.Generator", most: int) -> Iterator[tuple[str, dict[str, str]]]:
        """Some sequences from the root, each with its annotation rows. They are drawn side by side."""
        parse = self.sampler.sample(rng, most, margin_needed(self.model))
        (row, *_), marks, _ = self._draw(parse, rng)
        for start, end in parse.records.tolist():
            yield row[start:end], {tag: labels[start:end] for tag, labels in marks.items()}

    def sample(self, rng: "np.random.Generator") -> Alignment:
        """The alignment has a row for every named node, and the true counts of events among its `#=GF` lines."""
        grammar, (rows, marks, counts) = self.model.grammar, self._draw(self.sampler.sample(rng), rng)
        return replace(
            self.template,
            rows={name: row for name, row in zip(self.tree.names, rows, strict=True) if name},
            gf=tuple(("expected-chain-counts", line.strip()) for line in format_chain_counts(grammar, counts)),
            gr={},
            gc=marks,
        )


def simulate(grammar: Grammar, template: Alignment, count: int, columns: int | None, seed: int) -> Iterator[Alignment]:
    simulator, rng = Simulator(grammar, template, columns), np.random.default_rng(seed)
    for number in range(1, count + 1):
        yield replace(simulator.sample(rng), number=number)


def simulate_sequences(grammar: Grammar, count: int, columns: int | None, seed: int) -> Iterator[Alignment]:
    """Each is an alignment of one row, with no tree."""
    lone = Alignment({}, Tree((-1,), ("root",), np.zeros(1)))
    simulator, rng, done, drawn = Simulator(grammar, lone, columns), np.random.default_rng(seed), 0, 0
    while done < count:
        # The batches grow with what is known of the sequences' lengths.
        most = min(count - done, 4 * done + 1, _COLUMNS_AT_ONCE * done // (drawn + 1) + 1)
        for row, marks in simulator.sequences(rng, most):
            done, drawn = done + 1, drawn + len(row) + 1
            name = f"{grammar.name}_{done}"
            yield Alignment({name: row}, gf=(("ID", name),), gc=marks, number=done)
