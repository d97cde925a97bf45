"""Which states of an HMM a parse can be in at each cell."""

import math
from typing import NamedTuple

import numpy as np

from xrate.parse.chart import NO_ROOM, Lookup
from xrate.parse.machine import FIRST_EDGE, LAST_EDGE, LEAST, LEFT, MOST, RIGHT, Machine
from xrate.parse.spans import Spans
from xrate.runtime.jit import kernel
from xrate.runtime.simd import fetch, highest_bit

_FEWEST_STATES = 8
_MOST_STATES = 2048

Array = np.ndarray


class Live(NamedTuple):
    """The nodes of cell c are those from `first[c]` up to `first[c + 1]`, and `states` gives theirs, in order."""

    first: Array
    states: Array


class _Moves(NamedTuple):
    """Here and below, a set of states is a row of 64-bit words."""

    states: Array  # as `Machine.table`
    advances: Array  # [state] how many cells its emission takes up
    successors: Array  # [state, word]


class _Constraints(NamedTuple):
    """At a cell, each row of a `Lookup` permits the states `permitted[homes[row] + rows[row, cell]]`."""

    lengths: Array  # [cell]
    rows: Array
    homes: Array
    permitted: Array


@kernel
def _mark_reachable(states: Array, targets: Array, allowed: Array, reached: Array) -> None:
    """reached[target, cell - width[state]] |= reached[state, cell] and allowed[state, cell], for each edge."""
    for cell in range(allowed.shape[1] - 1, -1, -1):
        for state in range(len(states) - 1, 0, -1):
            if reached[state, cell] and allowed[state, cell]:
                rest = cell - states[state, LEFT] - states[state, RIGHT]
                for edge in range(states[state, FIRST_EDGE], states[state, LAST_EDGE]):
                    reached[np.uint64(fetch(targets, edge)), np.uint64(rest)] = True


def reachable(machine: Machine, allowed: Array) -> Array:
    """[state, cell] where a parse can arrive, if it may go on only from those that are `allowed`."""
    reached = np.zeros_like(allowed)
    reached[machine.start, -1] = True
    _mark_reachable(machine.table, machine.targets, allowed, reached)
    return reached


@kernel
def _list_live(moves: _Moves, constraints: _Constraints, reached: Array, live: Live) -> int:
    """From the last cell and the last state down, a state is live if it is reached and permitted, and then

    reached[cell - advance[state]] |= successors[state]

    `live.states` fills from its end. Return where it begins, or NO_ROOM.
    """
    words = reached.shape[1]
    free = len(live.states)
    for cell in range(len(constraints.lengths) - 1, -1, -1):
        live.first[cell + 1] = free
        length = fetch(constraints.lengths, cell)
        for word in range(words - 1, -1, -1):
            untried = ~np.uint64(0)
            for row in range(len(constraints.homes)):
                entry = fetch(constraints.homes, row) + fetch(constraints.rows, (row, cell))
                untried &= fetch(constraints.permitted, (entry, word))
            # A null state adds to its own cell, so that is read afresh each time.
            while fetch(reached, (cell, word)) & untried != 0:
                bit = highest_bit(fetch(reached, (cell, word)) & untried)
                untried ^= np.uint64(1) << np.uint64(bit)
                state = 64 * word + bit
                if fetch(moves.states, (state, LEAST)) <= length <= fetch(moves.states, (state, MOST)):
                    if free == 0:
                        return NO_ROOM
                    free -= 1
                    live.states[free] = state
                    rest = np.uint64(cell - fetch(moves.advances, state))
                    for other_word in range(words):
                        reached[rest, other_word] |= fetch(moves.successors, (state, other_word))
    live.first[0] = free
    return free


def _as_words(flags: Array) -> Array:
    return np.packbits(flags, axis=1, bitorder="little").view("<u8")


def _constraints(spans: Spans, lookup: Lookup, fixed: Array, words: int) -> _Constraints:
    entry_counts = lookup.rows.max(axis=1).astype(np.int64) + 1
    homes = np.cumsum(entry_counts) - entry_counts
    permitted = np.ones((entry_counts.sum(), 64 * words), bool)
    owners = np.repeat(np.arange(len(lookup.first) - 1), np.diff(lookup.first))
    for state, (row, offset) in zip(owners.tolist(), lookup.factors.tolist(), strict=True):
        home = homes[row]
        count = entry_counts[row]
        permitted[home : home + count, state] &= fixed[offset : offset + count] > -np.inf
    return _Constraints(spans.lengths, lookup.rows, homes, _as_words(permitted))


def live_nodes(machine: Machine, spans: Spans, lookup: Lookup, fixed: Array) -> Live | None:
    """None unless the zeros among the log weights `fixed` leave so few states that listing them pays."""
    state_count = len(machine.states)
    if not _FEWEST_STATES <= state_count <= _MOST_STATES:
        return None
    words = -(-state_count // 64)
    successors = np.zeros((state_count, 64 * words), bool)
    successors[machine.sources, machine.targets] = True
    moves = _Moves(machine.table, machine.widths // spans.stride, _as_words(successors))
    reached = np.zeros((spans.count, words), np.uint64)
    start_word, start_bit = divmod(machine.start, 64)
    reached[spans.wholes, start_word] = 1 << start_bit

    # A listed node looks at all those of the next cell, where an unlisted one looks only along its edges.
    room = spans.count * math.isqrt(state_count + len(machine.targets))
    live = Live(np.empty(spans.count + 1, np.int32), np.empty(min(room, 2**31 - 1), np.uint16))
    begin = _list_live(moves, _constraints(spans, lookup, fixed, words), reached, live)
    if begin == NO_ROOM:
        return None
    return Live(live.first - np.int32(begin), live.states[begin:].copy())
