"""Sums, best parses and posteriors of a context-free grammar over two tapes.

The cells of an envelope are numbered so that a move always leads to a later one, and a span is a pair of cells. Values
are kept as [state][first cell][last cell], with the last cells along the SIMD lanes. They are plain numbers, so the
caller must scale the weights of the letters to keep the whole near 1.
"""

from typing import NamedTuple

import numpy as np

from xrate.parse.machine import END, FIRST_EDGE, FIRST_HALF, LAST_EDGE, RIGHT, SECOND_HALF
from xrate.runtime.jit import kernel, step
from xrate.runtime.memory import scratch
from xrate.runtime.simd import WIDTH, any_above, fetch, load, maximum, splat, store

Array = np.ndarray


class Rules(NamedTuple):
    """A `Machine`'s table and targets. In `order`, a state follows those that it reads from the same first cell."""

    table: Array
    targets: Array
    order: Array
    edges: Array


class Ends(NamedTuple):
    """What a state does at the two ends of a span. Unless otherwise said, these are [state, cell].

    Its letters on the left lead from a cell to the one `after`, and those on the right to the one `before`, or to -1.
    It weighs `left` at its first cell. If it emits on both sides it also weighs `tables[left code + right code]`, and
    `folds[tape, first place, last place]` for each tape that it `takes[state, tape]`. `places` is [tape, cell].
    """

    after: Array
    before: Array
    left: Array
    left_codes: Array
    right_codes: Array
    tables: Array
    takes: Array
    places: Array
    folds: Array


class EndUses(NamedTuple):
    """Expected counts, shaped like the weights of the same names. `right` is like `left`, by the last cell."""

    edges: Array
    left: Array
    right: Array
    tables: Array
    folds: Array


@step
def _row(cells: int, first: int) -> int:
    """The span (first, last) lies at this plus `last`. Each row ends with WIDTH spare values."""
    return first * (cells + WIDTH) - first * (first + 1) // 2


@step
def _paired_weight(ends: Ends, state: int, first: int, last: int) -> float:
    weight = 1.0
    for tape in range(2):
        if fetch(ends.takes, (state, tape)):
            weight *= fetch(ends.folds, (tape, fetch(ends.places, (tape, first)), fetch(ends.places, (tape, last))))
            if not weight:
                return 0.0
    return weight * fetch(ends.tables, fetch(ends.left_codes, (state, first)) + fetch(ends.right_codes, (state, last)))


@step
def _over_edges(rules: Rules, inside: Array, state: int, span: int, best: bool) -> float:
    whole = 0.0
    for edge in range(rules.table[state, FIRST_EDGE], rules.table[state, LAST_EDGE]):
        term = rules.edges[edge] * inside[rules.targets[edge], span]
        whole = max(whole, term) if best else whole + term
    return whole


@step
def _add_row(
    inside: Array, state: int, row: int, source: int, first: int, cells: int, weight: float, best: bool
) -> None:
    """Add `weight` times the spans of the state `source` that start at the cell `first`."""
    source_row = _row(cells, first)
    for last in range(first, cells, WIDTH):
        term = load(inside, (source, source_row + last)) * weight
        so_far = load(inside, (state, row + last))
        store(inside, (state, row + last), maximum(so_far, term) if best else so_far + term)


@kernel
def _inside(rules: Rules, ends: Ends, inside: Array, best: bool) -> None:
    """inside[X, a, b] = emission(X, a, b) * the sum over edges X -> Y of weight * inside[Y, after(a), before(b)]

    or, for a bifurcation into Y and Z, the sum over m of inside[Y, a, m] * inside[Z, m, b]. With `best`, each sum is a
    maximum. END derives only empty spans.
    """
    cells = ends.after.shape[1]
    for first in range(cells - 1, -1, -1):
        row = _row(cells, first)
        for state in rules.order:
            for last in range(first, cells, WIDTH):
                store(inside, (state, row + last), splat(0.0))
            store(inside, (state, row + cells), splat(0.0))
            inner = ends.after[state, first]
            weight = ends.left[state, first]
            first_half = rules.table[state, FIRST_HALF]
            if state == END:
                inside[state, row + first] = 1.0
            elif inner < 0 or not weight:
                continue
            elif first_half >= 0:
                for middle in range(first + 1, cells):
                    half = fetch(inside, (first_half, row + middle))
                    if half:
                        _add_row(
                            inside, state, row, rules.table[state, SECOND_HALF], middle, cells, weight * half, best
                        )
            elif rules.table[state, RIGHT]:
                for last in range(inner, cells):
                    paired = _paired_weight(ends, state, first, last)
                    if paired and ends.before[state, last] >= inner:
                        span = _row(cells, inner) + ends.before[state, last]
                        inside[state, row + last] = weight * paired * _over_edges(rules, inside, state, span, best)
            else:
                for edge in range(rules.table[state, FIRST_EDGE], rules.table[state, LAST_EDGE]):
                    target = rules.targets[edge]
                    if target == END:
                        term = weight * rules.edges[edge]
                        so_far = inside[state, row + inner]
                        inside[state, row + inner] = max(so_far, term) if best else so_far + term
                    else:
                        _add_row(inside, state, row, target, inner, cells, weight * rules.edges[edge], best)


@step
def _share_split(
    rules: Rules, inside: Array, flows: Array, state: int, span: tuple[int, int, int], posterior: float, best: bool
) -> None:
    cells, first, last = span
    row = _row(cells, first)
    first_half = rules.table[state, FIRST_HALF]
    second_half = rules.table[state, SECOND_HALF]
    whole = 0.0
    for middle in range(first + 1, last + 1):
        if fetch(inside, (first_half, row + middle)):
            term = inside[first_half, row + middle] * inside[second_half, _row(cells, middle) + last]
            whole = max(whole, term) if best else whole + term
    for middle in range(first + 1, last + 1):
        if fetch(inside, (first_half, row + middle)):
            term = inside[first_half, row + middle] * inside[second_half, _row(cells, middle) + last]
            if term and not (best and term < whole):
                flows[first_half, row + middle] += posterior * (term / whole)
                flows[second_half, _row(cells, middle) + last] += posterior * (term / whole)
                if best:
                    return


@step
def _share_span(
    rules: Rules,
    ends: Ends,
    inside: Array,
    flows: Array,
    uses: EndUses,
    state: int,
    span: tuple[int, int, int],
    posterior: float,
    best: bool,
) -> None:
    cells, first, last = span
    uses.left[state, first] += posterior
    if rules.table[state, FIRST_HALF] >= 0:
        _share_split(rules, inside, flows, state, span, posterior, best)
        return
    if rules.table[state, RIGHT]:
        uses.right[state, last] += posterior
        uses.tables[ends.left_codes[state, first] + ends.right_codes[state, last]] += posterior
        for tape in range(2):
            if ends.takes[state, tape]:
                uses.folds[tape, ends.places[tape, first], ends.places[tape, last]] += posterior
    inner = _row(cells, ends.after[state, first]) + ends.before[state, last]
    whole = _over_edges(rules, inside, state, inner, best)
    for edge in range(rules.table[state, FIRST_EDGE], rules.table[state, LAST_EDGE]):
        term = rules.edges[edge] * inside[rules.targets[edge], inner]
        if term and not (best and term < whole):
            flows[rules.targets[edge], inner] += posterior * (term / whole)
            uses.edges[edge] += posterior * (term / whole)
            if best:
                return


@kernel
def _outside(rules: Rules, ends: Ends, inside: Array, flows: Array, uses: EndUses, best: bool, floor: float) -> None:
    """Each span's posterior, if above `floor`, goes to the terms of its inside value in proportion to their sizes.

    With `best`, the first of the largest terms has it all.
    """
    cells = ends.after.shape[1]
    for first in range(cells):
        row = _row(cells, first)
        for rank in range(len(rules.order) - 1, 0, -1):
            state = rules.order[rank]
            for lanes in range(first, cells, WIDTH):
                if any_above(load(flows, (state, row + lanes)), floor):
                    for last in range(lanes, min(lanes + WIDTH, cells)):
                        posterior = flows[state, row + last]
                        if posterior > floor:
                            span = cells, first, last
                            _share_span(rules, ends, inside, flows, uses, state, span, posterior, best)


def chart_bytes(states: int, cells: int) -> int:
    return 2 * 8 * states * (_row(cells, cells) + cells)


class SpanChart:
    """The `weight` of all parses or, if `best`, of the heaviest. It holds its thread's scratch memory."""

    def __init__(self, rules: Rules, ends: Ends, start: int, best: bool = False) -> None:
        self._rules = rules
        self._ends = ends
        self._best = best
        self._cells = ends.after.shape[1]
        self._whole = start, self._cells - 1
        self._inside = scratch("lattice", (len(rules.table), _row(self._cells, self._cells) + self._cells))
        _inside(rules, ends, self._inside, best)
        self.weight = float(self._inside[self._whole])

    def uses(self, tolerance: float) -> EndUses:
        """About `tolerance` of the whole is lost on the way."""
        ends = self._ends
        found = EndUses(*map(np.zeros_like, (self._rules.edges, ends.left, ends.left, ends.tables, ends.folds)))
        flows = scratch("span_flows", self._inside.shape)
        flows.fill(0.0)
        flows[self._whole] = self.weight > 0
        _outside(self._rules, ends, self._inside, flows, found, self._best, tolerance / self._cells)
        return found
