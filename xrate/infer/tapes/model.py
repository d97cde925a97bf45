"""A grammar with tapes, compiled once for any sequences."""

import math
from typing import NamedTuple

import numpy as np

from xrate.infer.model import Model
from xrate.model.errors import GrammarError
from xrate.model.grammar import Emission
from xrate.parse.graphs import components, is_cycle
from xrate.parse.lattice_hmm import NONE, TABLE_GROUP, Graph
from xrate.parse.machine import END, FIRST_EDGE, FIRST_HALF, LAST_EDGE, LEAST, SECOND_HALF
from xrate.runtime.lazy import lazy

# The distances at which weights are worked out, in the chains' unit of time.
DISTANCES = 0.01 * np.sqrt(2) ** np.arange(19)
_FIRST_GUESS = 1.0


def nearest_step(distance: float) -> int:
    """Its place among the DISTANCES."""
    step = 2 * math.log2(max(distance, DISTANCES[0]) / DISTANCES[0])
    return min(round(step), len(DISTANCES) - 1)


class Shape(NamedTuple):
    """Which tapes a state emits to, and how many letters each gets on the left and on the right."""

    tapes: tuple[int, ...]
    left: int
    right: int

    @staticmethod
    def of(emission: Emission) -> "Shape":
        return Shape(emission.tapes, *emission.widths)

    @property
    def needs_table(self) -> bool:
        """Otherwise its weight depends on one place of one tape."""
        return len(self.tapes) > 1 or self.right > 0


class TapeModel:
    """A `stride` of letters, such as a codon, is the least that any state takes, and places are counted in strides.

    `groups` holds the states whose tables are read together. Posteriors are reported for the `channels`: the shapes
    that align letters, or that break the frame of the first chain, whose words have `word_length` letters.
    `votes` gives, for each tape and run of offsets, the states that read a word there and their profiles.
    """

    def __init__(self, model: Model) -> None:
        grammar = model.grammar
        if not grammar.tapes:
            raise GrammarError(f"the grammar {grammar.name} has no tapes", grammar.origin)
        self.model = model
        self.grammar = grammar
        self.machine = model.machine
        self.tapes = grammar.tapes
        self.stride = model.machine.period
        self.shapes = {state: Shape.of(emission) for state, emission in model.emissions.items()}
        if not any(len(shape.tapes) > 1 for shape in self.shapes.values()):
            raise GrammarError("no rule emits to more than one tape, so the grammar aligns nothing", grammar.origin)
        self.word_length = grammar.chains[0].space.width
        self.is_context_free = self.machine.direction is None
        if self.is_context_free and (self.tapes.number > 2 or self.stride > 1):
            cause = "a context-free grammar can have only two tapes, and needs a rule that emits single letters"
            raise GrammarError(cause, grammar.origin)

        shapes = list(dict.fromkeys(self.shapes.values()))
        self.channels = [each for each in shapes if len(each.tapes) > 1 or each.left % self.word_length]
        self.groups: list[tuple[Shape, list[int]]] = []
        for shape in filter(lambda each: each.needs_table, shapes):
            states = [state for state, own in self.shapes.items() if own == shape]
            self.groups += [(shape, states[first:][:TABLE_GROUP]) for first in range(0, len(states), TABLE_GROUP)]
        self.table_of = np.full(len(self.machine.states), NONE)
        for number, (_, states) in enumerate(self.groups):
            self.table_of[states] = TABLE_GROUP * number + np.arange(len(states))
        self.takes = np.zeros((len(self.machine.states), 3), np.int64)
        for state, shape in self.shapes.items():
            self.takes[state, list(shape.tapes)] = shape.left // self.stride
        self.votes = self._votes()
        # Within each state's edges, one that ends the parse comes last.
        self.edge_order = np.lexsort((self.machine.targets == END, self.machine.sources))
        self.order = self._order() if self.is_context_free else np.arange(len(self.machine.states))

    def _votes(self) -> dict[tuple[int, tuple[int, ...]], list[tuple[int, str]]]:
        found: dict[tuple[int, tuple[int, ...]], list[tuple[int, str]]] = {}
        for state, (name, role) in enumerate(self.machine.states):
            nonterminal = self.machine.nonterminals.get(name or "")
            if not nonterminal or not nonterminal.votes:
                continue
            if role == "exit":
                raise GrammarError(f"{name} is in a null cycle, so it cannot have votes", nonterminal.origin)
            for vote in nonterminal.votes:
                found.setdefault((vote.tape or 0, vote.left), []).append((state, vote.profile))
        return found

    def _order(self) -> np.ndarray:
        """States after those that they read from the same first cell."""
        table = self.machine.table

        def read_by(state: int) -> list[int]:
            first_half = int(table[state, FIRST_HALF])
            if first_half >= 0:
                is_ever_empty = table[first_half, LEAST] == 0
                return [state, int(table[state, SECOND_HALF])] if is_ever_empty else [first_half]
            if state in self.shapes:
                return []
            return self.machine.targets[table[state, FIRST_EDGE] : table[state, LAST_EDGE]].tolist()

        found = components(range(len(table)), read_by)
        for states in found:
            if is_cycle(states, read_by):
                nonterminal = self.machine.nonterminals[str(self.machine.states[states[0]].name)]
                cause = "with tapes, the first half of a bifurcation must emit before it ends or comes back to it"
                raise GrammarError(f"{nonterminal.name}: {cause}", nonterminal.origin)
        return np.concatenate(found)

    @lazy
    def graph(self) -> Graph:
        machine = self.machine
        count = len(machine.states)
        can_end = np.bincount(machine.sources[machine.targets == END], minlength=count)
        channels = np.full(count, NONE)
        for state, shape in self.shapes.items():
            if shape in self.channels:
                channels[state] = self.channels.index(shape)
        first_edges, last_edges = machine.table[:, [FIRST_EDGE, LAST_EDGE]].T
        states = np.column_stack([self.takes, first_edges, last_edges - can_end, last_edges, self.table_of, channels])
        recurring = machine.start if machine.starts_once else count
        return Graph(states, machine.targets[self.edge_order], machine.start, recurring, len(self.channels))

    @lazy
    def reach(self) -> int:
        """How many letters from a place any word can lie."""
        offsets = [abs(offset) + 1 for _, offsets in self.votes for offset in offsets]
        return max(*offsets, *(max(shape.left, shape.right) for shape in self.shapes.values()), self.word_length)

    @property
    def first_guess(self) -> float:
        """Of the distance between two sequences."""
        return self.grammar.parameters.values.get(self.tapes.distance, _FIRST_GUESS)

    @property
    def at_each_distance(self) -> list[dict[str, float]]:
        """What the DISTANCES change among the parameters."""
        name = self.tapes.distance
        return [{name: distance} if name else {} for distance in DISTANCES.tolist()]

    @lazy
    def values(self) -> np.ndarray:
        """[distance, weight] as the grammar is written."""
        written = self.grammar.parameters.values
        return np.array([self.model.weights.at({**written, **changed}) for changed in self.at_each_distance])
