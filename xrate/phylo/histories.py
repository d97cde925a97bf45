"""Random substitution histories on a tree, one emission at a time (Gillespie's method).

Kernels take rectangular arrays, so every chain is padded to the size of the largest. An emitter is a state of the
grammar that emits, and a state here is always one of a chain.
"""

import math
from typing import NamedTuple

import numpy as np

from xrate.runtime.jit import kernel, step
from xrate.runtime.simd import fetch

UNDRAWN = 255  # a letter that has not been drawn yet
NO_COLUMN = -1  # for context beyond the ends of the alignment
NO_CONTEXT = -1

_NO_STATE = -1
_MAX_TRIES = 100_000
_MAX_JUMPS = 10_000

Array = np.ndarray


class Branches(NamedTuple):
    """A tree in preorder."""

    parents: Array
    lengths: Array
    has_row: Array  # [node] whether its letters are shown, and so count as context


class Chains(NamedTuple):
    initial: Array  # [chain, state]
    generators: Array  # [chain, from, to]
    matrices: Array  # [set, node, from, to] transition matrices, for emitters with context


class Emitters(NamedTuple):
    sizes: Array  # [emitter] the number of states of its chain
    widths: Array  # [emitter] the number of terminals
    is_context: Array  # [emitter, terminal]
    chains: Array  # [emitter, node] the chain on the branch above the node
    spellings: Array  # [emitter, state, terminal] the letter that the state puts in the terminal's column
    by_context: Array  # [emitter, rank] the states, sorted by the context that they spell
    matrix_sets: Array  # [emitter] its entry in `Chains.matrices`, or NO_CONTEXT
    token_count: int


class Emissions(NamedTuple):
    """What a parse emits, in an order that draws each context before the columns that look at it."""

    emitters: Array  # [emission]
    columns: Array  # [emission, terminal]


class Histories(NamedTuple):
    letters: Array  # [node, column]
    root_counts: Array  # [chain, state]
    events: Array  # [chain, from, to] counts of jumps, with the dwell times on the diagonal


class _Workspace(NamedTuple):
    states: Array  # [node]
    partials: Array  # [node, state] in proportion to the likelihood of the context below the node
    ones: Array  # [state]
    path: Array  # [jump] the states visited along one branch
    dwell_times: Array  # [jump]


@step
def _pick(weights: Array, scales: Array, size: int, skip: int) -> int:
    """A state other than `skip`, in proportion to `weights * scales`; _NO_STATE if they are all zero."""
    total = 0.0
    for state in range(size):
        if state != skip:
            total += weights[state] * scales[state]
    remaining = np.random.random() * total
    picked = _NO_STATE
    for state in range(size):
        if remaining >= 0 and state != skip and weights[state] * scales[state] > 0:
            remaining -= weights[state] * scales[state]
            picked = state
    return picked


@step
def _prune_context(
    tree: Branches, emitters: Emitters, emitter: int, columns: Array, letters: Array, matrices: Array, partials: Array
) -> None:
    """Fill `partials` by pruning, with the context that has been drawn as the only data."""
    size = emitters.sizes[emitter]
    spelling = emitters.spellings[emitter]
    for node in range(len(tree.parents)):
        for state in range(size):
            partials[node, state] = 1.0
        for terminal in range(emitters.widths[emitter]):
            column = columns[terminal]
            is_context = emitters.is_context[emitter, terminal] and column != NO_COLUMN
            if is_context and tree.has_row[node] and letters[node, column] != UNDRAWN:
                for state in range(size):
                    if spelling[state, terminal] != letters[node, column]:
                        partials[node, state] = 0.0
    for node in range(len(tree.parents) - 1, 0, -1):
        parent = tree.parents[node]
        largest = 1e-300
        for state in range(size):
            message = 0.0
            for end in range(size):
                message += matrices[node, state, end] * partials[node, end]
            partials[parent, state] *= message
            largest = max(largest, partials[parent, state])
        for state in range(size):
            partials[parent, state] /= largest


@step
def _pick_for_lone_row(
    emitters: Emitters, emitter: int, columns: Array, row: Array, initial: Array, work: _Workspace
) -> int:
    """With no branches and a whole context, only the few states that spell it need be weighed. Otherwise _NO_STATE."""
    context = 0
    fitting = emitters.sizes[emitter]
    for terminal in range(emitters.widths[emitter]):
        if emitters.is_context[emitter, terminal]:
            column = columns[terminal]
            if column == NO_COLUMN or row[column] == UNDRAWN:
                return _NO_STATE
            context = context * emitters.token_count + fetch(row, column)
            fitting //= emitters.token_count
    first = context * fitting
    weights = work.partials[0]
    for rank in range(fitting):
        weights[rank] = initial[emitters.by_context[emitter, first + rank]]
    picked = _pick(weights, work.ones, fitting, _NO_STATE)
    if picked == _NO_STATE:
        return _NO_STATE
    return emitters.by_context[emitter, first + picked]


@step
def _walk(generator: Array, size: int, state: int, time: float, work: _Workspace) -> int:
    """Fill the path and its dwell times for one branch, and return the number of jumps."""
    for jumps in range(_MAX_JUMPS):
        dwell_time = -math.log(1.0 - np.random.random()) / abs(generator[state, state])
        work.path[jumps] = state
        if not dwell_time < time:
            work.dwell_times[jumps] = time
            return jumps
        work.dwell_times[jumps] = dwell_time
        time -= dwell_time
        state = _pick(generator[state], work.ones, size, state)
    return _MAX_JUMPS - 1


@step
def _draw_branch(
    generator: Array, size: int, start: int, end: int, time: float, events: Array, work: _Workspace
) -> int:
    """Add one history to `events`, and return its last state. If an `end` is given, try until a history ends in it."""
    jumps = 0
    for _ in range(_MAX_TRIES):
        jumps = _walk(generator, size, start, time, work)
        if end == _NO_STATE or work.path[jumps] == end:
            break
    for k in range(jumps + 1):
        events[work.path[k], work.path[k]] += work.dwell_times[k]
        if k > 0:
            events[work.path[k - 1], work.path[k]] += 1
    return work.path[jumps] if end == _NO_STATE else end


@kernel
def _draw_histories(
    seed: int,
    tree: Branches,
    chains: Chains,
    emitters: Emitters,
    emissions: Emissions,
    histories: Histories,
    work: _Workspace,
) -> int:
    """Draw the root's state and then each node's, given its parent's and any context:

    P(root = a) is in proportion to initial[a] * partials[root, a]
    P(node = b | parent = a) is in proportion to matrices[node, a, b] * partials[node, b]

    Without context the partials are all 1, and a node's state is simply where its branch's history ends.
    """
    np.random.seed(seed)
    letters = histories.letters
    nodes = len(tree.parents)
    for emission in range(len(emissions.emitters)):
        emitter = emissions.emitters[emission]
        columns = emissions.columns[emission]
        size = emitters.sizes[emitter]
        matrix_set = emitters.matrix_sets[emitter]
        root_chain = emitters.chains[emitter, 0]
        initial = chains.initial[root_chain]

        root = _NO_STATE
        if matrix_set == NO_CONTEXT:
            root = _pick(initial, work.ones, size, _NO_STATE)
        else:
            if nodes == 1:
                root = _pick_for_lone_row(emitters, emitter, columns, letters[0], initial, work)
            if root == _NO_STATE:
                _prune_context(tree, emitters, emitter, columns, letters, chains.matrices[matrix_set], work.partials)
                root = _pick(initial, work.partials[0], size, _NO_STATE)
        if root == _NO_STATE:
            return emission
        work.states[0] = root
        histories.root_counts[root_chain, root] += 1

        for node in range(1, nodes):
            chain = emitters.chains[emitter, node]
            start = work.states[tree.parents[node]]
            end = _NO_STATE
            if matrix_set != NO_CONTEXT:
                end = _pick(chains.matrices[matrix_set, node, start], work.partials[node], size, _NO_STATE)
            events = histories.events[chain]
            work.states[node] = _draw_branch(
                chains.generators[chain], size, start, end, tree.lengths[node], events, work
            )

        for terminal in range(emitters.widths[emitter]):
            if not emitters.is_context[emitter, terminal]:
                for node in range(nodes):
                    letters[node, columns[terminal]] = emitters.spellings[emitter, work.states[node], terminal]
    return -1


class ImpossibleContext(Exception):
    """No initial state of the emitter's chain fits the letters around it."""

    def __init__(self, emitter: int) -> None:
        super().__init__(emitter)
        self.emitter = emitter


def draw_histories(
    seed: int, tree: Branches, chains: Chains, emitters: Emitters, emissions: Emissions, columns: int
) -> Histories:
    """The letters of every node in all the `columns`, and the counts of the events that led to them."""
    nodes = len(tree.parents)
    states = chains.initial.shape[1]
    histories = Histories(
        letters=np.full((nodes, columns), UNDRAWN, np.uint8),
        root_counts=np.zeros_like(chains.initial),
        events=np.zeros_like(chains.generators),
    )
    work = _Workspace(
        states=np.empty(nodes, np.int64),
        partials=np.empty((nodes, states)),
        ones=np.ones(states),
        path=np.empty(_MAX_JUMPS, np.int64),
        dwell_times=np.empty(_MAX_JUMPS),
    )
    failed = _draw_histories(seed, tree, chains, emitters, emissions, histories, work)
    if failed >= 0:
        raise ImpossibleContext(int(emissions.emitters[failed]))
    return histories
