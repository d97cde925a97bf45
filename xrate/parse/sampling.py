"""Random parses of a grammar, freely or with a given number of columns."""

import math
from typing import NamedTuple

import numpy as np

from xrate.model.errors import GrammarError
from xrate.parse.chart import NO_ROOM, Lookup
from xrate.parse.machine import END, FIRST_EDGE, FIRST_HALF, LAST_EDGE, LEAST, LEFT, MOST, RIGHT, SECOND_HALF, Machine
from xrate.parse.scfg import ScfgChart
from xrate.parse.spans import ANY_PLACE, Spans
from xrate.runtime.jit import kernel, step

MAX_NODES = 5_000_000

_NODES_PER_FAILURE = 100  # what a failed attempt costs beside its own nodes, so that tiny parses also give up

Array = np.ndarray


class Derivation(NamedTuple):
    """The nodes of parses in preorder, each with its span. `records` holds the [start, end] of each parse."""

    states: Array
    starts: Array
    ends: Array
    records: Array

    @property
    def columns(self) -> int:
        return int(self.records[-1, 1])


class _Choices(NamedTuple):
    states: Array  # as `Machine.table`
    targets: Array  # [edge]
    probabilities: Array  # [edge]
    start: int


class _Nodes(NamedTuple):
    """The first node of each parse has the parent -1."""

    states: Array
    parents: Array

    @staticmethod
    def empty(count: int) -> "_Nodes":
        return _Nodes(np.empty(count, np.int64), np.empty(count, np.int64))


@step
def _push(stack: _Nodes, depth: int, state: int, parent: int) -> int:
    """Return the new depth."""
    stack.states[depth] = state
    stack.parents[depth] = parent
    return depth + 1


@step
def _pick_target(choices: _Choices, state: int, draw: float) -> int:
    edge = choices.states[state, FIRST_EDGE]
    while draw >= choices.probabilities[edge] and edge + 1 < choices.states[state, LAST_EDGE]:
        draw -= choices.probabilities[edge]
        edge += 1
    return choices.targets[edge]


@kernel
def _grow(choices: _Choices, count: int, draws: Array, stack: _Nodes, nodes: _Nodes) -> int:
    """Fill `nodes` with `count` parses, using one uniform draw for each node. Return their number, or NO_ROOM."""
    filled = 0
    for _ in range(count):
        depth = _push(stack, 0, choices.start, -1)
        while depth:
            depth -= 1
            state = stack.states[depth]
            if state == END:
                continue
            if filled == len(draws):
                return NO_ROOM
            nodes.states[filled] = state
            nodes.parents[filled] = stack.parents[depth]
            if choices.states[state, FIRST_HALF] >= 0:
                depth = _push(stack, depth, choices.states[state, SECOND_HALF], filled)
                depth = _push(stack, depth, choices.states[state, FIRST_HALF], filled)
            else:
                depth = _push(stack, depth, _pick_target(choices, state, draws[filled]), filled)
            filled += 1
    return filled


@kernel
def _find_spans(table: Array, nodes: _Nodes, starts: Array, lengths: Array) -> None:
    """Both arrays begin as zeros. Starts are counted from that of each node's own parse.

    length[node] = what it emits + the lengths of its children
    start[first child] = start[node] + what the node emits on the left
    start[second child] = start[node] + length[first child]
    """
    for node in range(len(nodes.states) - 1, -1, -1):
        state = nodes.states[node]
        lengths[node] += table[state, LEFT] + table[state, RIGHT]
        if nodes.parents[node] >= 0:
            lengths[nodes.parents[node]] += lengths[node]
    for node in range(len(nodes.states)):
        parent = nodes.parents[node]
        if parent < 0:
            continue
        first_child = parent + 1
        if node == first_child:
            starts[node] = starts[parent] + table[nodes.states[parent], LEFT]
        else:
            starts[node] = starts[parent] + lengths[first_child]


def _normalise_choices(machine: Machine, weights: Array) -> Array:
    """Each state's edges as probabilities. An edge to the exit of a null cycle first takes on the exit's own weight."""
    is_exit = np.array([state.role == "exit" for state in machine.states])
    totals = np.bincount(machine.sources, weights, len(machine.states))
    weights = weights * np.where(is_exit, totals, 1.0)[machine.targets]
    totals = np.bincount(machine.sources, weights)
    return weights / np.maximum(totals[machine.sources], 1e-300)


def _chart_of_lengths(machine: Machine, weights: Array, columns: int) -> ScfgChart:
    """The weight with which each state derives each number of columns."""
    no_scores = Lookup(
        first=np.zeros(len(machine.states) + 1, np.int64),
        factors=np.zeros((0, 2), np.int64),
        rows=np.zeros((0, 0), np.int32),
    )
    return ScfgChart(machine, Spans(machine, columns, ANY_PLACE), no_scores, np.zeros(0), weights, best=False)


class ParseSampler:
    """Weights are normalised at each choice, unless they are `global_weights`, which need a number of `columns`.

    Parses that break a length bound are drawn again.
    """

    def __init__(self, machine: Machine, rule_weights: Array, columns: int | None, global_weights: bool) -> None:
        self.machine = machine
        self.origin = next(iter(machine.nonterminals.values())).origin
        self.weights = machine.edge_weights(rule_weights)
        if not global_weights:
            self.weights = _normalise_choices(machine, self.weights)
        elif columns is None:
            raise GrammarError("only whole parses of this grammar have weights, so it needs --columns", self.origin)
        self.chart = None
        if columns is not None:
            self.chart = _chart_of_lengths(machine, self.weights, columns)
            if self.chart.log_weight == -math.inf:
                raise GrammarError(f"the grammar cannot make an alignment of {columns} columns", self.origin)

    def _endless(self) -> GrammarError:
        cause = "sampled parses grow without end, or keep breaking the length bounds; fix the length with --columns"
        return GrammarError(cause, self.origin)

    def _draw_nodes(self, rng: "np.random.Generator", count: int) -> _Nodes:
        if self.chart is None:
            return self._grow_freely(rng, count)
        states = []
        parents = []
        earlier_nodes = 0
        for _ in range(count):
            parse = self.chart.sample_parse(rng)
            states.append(parse.states)
            parents.append(np.where(parse.parents >= 0, parse.parents + earlier_nodes, -1))
            earlier_nodes += len(parse.states)
        return _Nodes(np.concatenate(states, dtype=np.int64), np.concatenate(parents, dtype=np.int64))

    def _grow_freely(self, rng: "np.random.Generator", count: int) -> _Nodes:
        """If the draws run out, they are lengthened and not replaced, so that long parses are not passed over."""
        choices = _Choices(self.machine.table, self.machine.targets, self.weights, self.machine.start)
        draws = rng.random(256 * count)
        while True:
            stack = _Nodes.empty(len(draws) + 2)
            nodes = _Nodes.empty(len(draws))
            filled = _grow(choices, count, draws, stack, nodes)
            if filled != NO_ROOM:
                return _Nodes(nodes.states[:filled], nodes.parents[:filled])
            if len(draws) >= MAX_NODES:
                raise self._endless()
            more = min(3 * len(draws), MAX_NODES - len(draws))
            draws = np.append(draws, rng.random(more))

    def _lay_side_by_side(self, nodes: _Nodes, gap: int) -> Derivation | None:
        """Those of the parses that keep to the length bounds, if any do."""
        table = self.machine.table
        starts = np.zeros(len(nodes.states), np.int64)
        lengths = np.zeros(len(nodes.states), np.int64)
        _find_spans(table, nodes, starts, lengths)
        is_root = nodes.parents < 0
        parse_of_node = np.cumsum(is_root) - 1
        breaks_bounds = (lengths < table[nodes.states, LEAST]) | (lengths > table[nodes.states, MOST])
        is_valid = np.bincount(parse_of_node, breaks_bounds) == 0
        if not is_valid.any():
            return None
        sizes = lengths[is_root]
        room_taken = np.where(is_valid, sizes + gap, 0)
        firsts = np.cumsum(room_taken) - room_taken
        starts += firsts[parse_of_node]
        records = np.column_stack([firsts, firsts + sizes])[is_valid]
        kept = is_valid[parse_of_node]
        return Derivation(nodes.states[kept], starts[kept], (starts + lengths)[kept], records)

    def sample(self, rng: "np.random.Generator", most: int = 1, gap: int = 0) -> Derivation:
        """At least one parse and at `most` so many, side by side with `gap` columns between them."""
        nodes_left = MAX_NODES
        while nodes_left > 0:
            nodes = self._draw_nodes(rng, most)
            derivation = self._lay_side_by_side(nodes, gap)
            if derivation is not None:
                return derivation
            nodes_left -= len(nodes.states) + _NODES_PER_FAILURE
        raise self._endless()
