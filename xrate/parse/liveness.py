"""Which states of an HMM a parse can be in at each cell."""

import math
from typing import NamedTuple

import numpy as np

from xrate.parse.chart import Lookup
from xrate.parse.machine import FIRST_EDGE, LAST_EDGE, LEAST, LEFT, MOST, RIGHT, Machine
from xrate.parse.spans import Spans
from xrate.runtime.jit import kernel
from xrate.runtime.simd import fetch, highest_bit

_FEWEST_STATES, _MOST_STATES = 8, 2048

Array = np.ndarray


class Live(NamedTuple):
    """The nodes of cell c are those from `first[c]` up to `first[c + 1]`, and `states` gives theirs, in order."""

    first: Array
    states: Array


@kernel
def _mark_reachable(states: Array, targets: Array, allowed: Array, reached: Array) -> None:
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
def _list_live(
    states: Array,
    steps: Array,
    lengths: Array,
    successors: Array,
    permitted: Array,
    homes: Array,
    index: Array,
    reached: Array,
    first: Array,
    listed: Array,
) -> int:
    """Sets of states are rows of bits. `listed` fills from its end; return where it begins, or -1 if it is full."""
    free = len(listed)
    for cell in range(len(lengths) - 1, -1, -1):
        first[cell + 1], length = free, fetch(lengths, cell)
        for word in range(reached.shape[1] - 1, -1, -1):
            open_states = ~np.uint64(0)
            for row in range(len(homes)):
                open_states &= fetch(permitted, (fetch(homes, row) + fetch(index, (row, cell)), word))
            while fetch(reached, (cell, word)) & open_states != 0:
                bit = highest_bit(fetch(reached, (cell, word)) & open_states)
                open_states ^= np.uint64(1) << np.uint64(bit)
                state = 64 * word + bit
                if fetch(states, (state, LEAST)) <= length <= fetch(states, (state, MOST)):
                    if not free:
                        return -1
                    free -= 1
                    listed[free] = state
                    for other in range(reached.shape[1]):
                        reached[np.uint64(cell - fetch(steps, state)), other] |= fetch(successors, (state, other))
    first[0] = free
    return free


def _as_bits(flags: Array) -> Array:
    return np.packbits(flags, axis=1, bitorder="little").view("<u8")


def live_nodes(machine: Machine, spans: Spans, lookup: Lookup, fixed: Array) -> Live | None:
    """None unless the zeros among the log weights `fixed` leave so few states that listing them pays."""
    count = len(machine.states)
    if not _FEWEST_STATES <= count <= _MOST_STATES:
        return None
    bits, homes = -(-count // 64) * 64, np.cumsum([0, *(lookup.rows.max(axis=1) + 1)])
    successors, permitted = np.zeros((count, bits), bool), np.ones((homes[-1], bits), bool)
    successors[machine.sources, machine.targets] = True
    owners = np.repeat(np.arange(count), np.diff(lookup.first))
    for state, (row, offset) in zip(owners.tolist(), lookup.factors.tolist(), strict=True):
        permitted[homes[row] : homes[row + 1], state] &= fixed[offset : offset + homes[row + 1] - homes[row]] > -np.inf
    reached = np.zeros((spans.count, bits // 64), np.uint64)
    reached[spans.wholes, machine.start // 64] = 1 << machine.start % 64
    # A listed node looks at all those of the next cell, where an unlisted one looks only along its edges.
    room = spans.count * math.isqrt(count + len(machine.targets))
    first, listed = np.empty(spans.count + 1, np.int32), np.empty(min(room, 2**31 - 1), np.uint16)
    begin = _list_live(
        *(machine.table, machine.widths // spans.stride, spans.lengths, _as_bits(successors), _as_bits(permitted)),
        *(homes[:-1], lookup.rows, reached, first, listed),
    )
    return None if begin < 0 else Live(first - np.int32(begin), listed[begin:].copy())
