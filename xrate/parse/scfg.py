"""Inside-Outside and CYK, with all the spans of one length along the SIMD lanes.

Values are logs. A sum is its largest term, which is all that CYK needs, plus a vectorised correction. Nothing can
overflow or underflow, so deep alignments need neither scaling nor a second attempt.
"""

import math
from typing import NamedTuple

import numpy as np

from xrate.parse.chart import (
    NO_ROOM,
    NODE_CELL,
    NODE_PARENT,
    NODE_STATE,
    OFFSET,
    ROW,
    Chart,
    Expectations,
    Lookup,
    Parse,
)
from xrate.parse.machine import END, FIRST_EDGE, FIRST_HALF, LAST_EDGE, LEAST, LEFT, MOST, RIGHT, SECOND_HALF
from xrate.parse.spans import ANY_PLACE
from xrate.runtime.jit import kernel, step
from xrate.runtime.simd import (
    WIDTH,
    Lanes,
    any_above,
    exp,
    fetch,
    gather,
    load,
    log,
    maximum,
    splat,
    store,
    total,
    where_above,
)

_NEGLIGIBLE_POSTERIOR = 1e-15
_LOG_NEGLIGIBLE_POSTERIOR = math.log(_NEGLIGIBLE_POSTERIOR)
_LOG_NEGLIGIBLE_TERM = -36.0  # beside the largest, it would be lost in rounding
_LANE_NUMBERS = np.arange(WIDTH, dtype=float)
_OUTSIDE_BAND = -1
_NO_EDGE = -1

# The columns of a list of terms. A term is the sum of the chart's values at two places, and an edge's log weight.
# A rule's second place is 0, where the end state keeps its zeros. A bifurcation has _NO_EDGE, and a split: the length
# of its first half.
_PLACE, _SECOND_PLACE, _EDGE, _SPLIT = range(4)
# The columns of a traceback's stack.
_STATE, _START, _LENGTH, _PARENT = range(4)

Array = np.ndarray


class _Rules(NamedTuple):
    states: Array  # as `Machine.table`
    targets: Array  # [edge]
    log_weights: Array  # [edge + 1] so that _NO_EDGE has a place, where it weighs nothing


class _Cells(NamedTuple):
    """A state's value at a cell is at the place `homes[state] + cell` of the chart."""

    homes: Array
    first_cell: Array  # [length] as in `Spans`
    band: int
    columns: int


@step
def _cell(cells: _Cells, start: int, length: int) -> int:
    """A span's cell, or _OUTSIDE_BAND."""
    if cells.band == ANY_PLACE:
        return length
    if length <= cells.band or start == 0:
        return fetch(cells.first_cell, length) + start
    if start + length == cells.columns:
        return fetch(cells.first_cell, length) + 1
    return _OUTSIDE_BAND


@step
def _run(cells: _Cells, number: int) -> tuple[int, int, int]:
    """A run of adjacent spans of one length: that length, the first start, and how many spans there are.

    Each length has two runs. Within the band the first has all the spans. Beyond it, the first has the prefix and the
    second the suffix.
    """
    length = number // 2
    last_start = cells.columns - length
    if number % 2 == 0:
        count = last_start + 1 if length <= cells.band else 1
        return length, 0, count
    has_own_suffix = length > cells.band and cells.band != ANY_PLACE and last_start > 0
    count = 1 if has_own_suffix else 0
    return length, last_start, count


@step
def _list_terms(rules: _Rules, cells: _Cells, state: int, start: int, length: int, terms: Array) -> int:
    """Fill `terms` with the ways in which a state can derive a span, and return their number."""
    states = rules.states
    count = 0
    one = states[state, FIRST_HALF]
    other = states[state, SECOND_HALF]
    if one < 0:
        rest = length - states[state, LEFT] - states[state, RIGHT]
        cell = _cell(cells, start + states[state, LEFT], rest)
        for edge in range(states[state, FIRST_EDGE], states[state, LAST_EDGE]):
            target = rules.targets[edge]
            if cell >= 0 and states[target, LEAST] <= rest <= states[target, MOST]:
                terms[count, _PLACE] = cells.homes[target] + cell
                terms[count, _SECOND_PLACE] = 0
                terms[count, _EDGE] = edge
                count += 1
        return count

    split = max(states[one, LEAST], length - states[other, MOST])
    last_split = min(states[one, MOST], length - states[other, LEAST])
    while split <= last_split:
        first_half = _cell(cells, start, split)
        second_half = _cell(cells, start + split, length - split)
        if first_half < 0:  # and so is every longer one but the whole span
            split = max(split + 1, length)
        elif second_half < 0:  # until it is short enough for the band
            split = max(split + 1, length - cells.band)
        else:
            terms[count, _PLACE] = cells.homes[one] + first_half
            terms[count, _SECOND_PLACE] = cells.homes[other] + second_half
            terms[count, _EDGE] = _NO_EDGE
            terms[count, _SPLIT] = split
            count += 1
            split += 1
    return count


@step
def _term(inside: Array, log_weights: Array, terms: Array, k: int, shift: int) -> Lanes:
    """Term k, for the spans that start `shift` and more columns after the one that it was listed for."""
    first = load(inside, fetch(terms, (k, _PLACE)) + shift)
    second = load(inside, fetch(terms, (k, _SECOND_PLACE)) + shift)
    return first + second + fetch(log_weights, fetch(terms, (k, _EDGE)) + 1)


@step
def _scores(lookup: Lookup, table: Array, state: int, cell: int, count: int) -> Lanes:
    """A state's own log weight at `count` cells, and -inf in any lanes after those."""
    scores = where_above(float(count), load(_LANE_NUMBERS, 0), 0.0, -np.inf)
    for factor in range(fetch(lookup.first, state), fetch(lookup.first, state + 1)):
        row = fetch(lookup.factors, (factor, ROW))
        offset = fetch(lookup.factors, (factor, OFFSET))
        scores = scores + gather(table, offset, lookup.rows, (row, cell), count)
        if not any_above(scores, -np.inf):
            break
    return scores


@kernel
def _inside(
    rules: _Rules, cells: _Cells, lookup: Lookup, table: Array, is_summed: Array, inside: Array, terms: Array
) -> None:
    """Inside, or CYK for the states that are not summed. For the span from i to j, shortest first, and in logs:

    inside[state, i, j] = score[state, i, j] * the sum or the largest of its terms, which are
        for each edge:        weight[edge] * inside[its target, i + emitted on the left, j - emitted on the right]
        for each split at k:  inside[first half, i, k] * inside[second half, k, j]
    """
    for run in range(2 * (cells.columns + 1)):
        length, start, count = _run(cells, run)
        if count == 0:
            continue
        cell = _cell(cells, start, length)
        for state in range(1, len(rules.states)):
            if not rules.states[state, LEAST] <= length <= rules.states[state, MOST]:
                continue
            term_count = _list_terms(rules, cells, state, start, length, terms)
            for shift in range(0, count, WIDTH):
                score = _scores(lookup, table, state, cell + shift, count - shift)
                combined = splat(-np.inf)
                if any_above(score, -np.inf):
                    for k in range(term_count):
                        combined = maximum(_term(inside, rules.log_weights, terms, k, shift), combined)
                    if is_summed[state] and term_count > 1:
                        sum_over_largest = splat(0.0)
                        for k in range(term_count):
                            log_ratio = _term(inside, rules.log_weights, terms, k, shift) - combined
                            if any_above(log_ratio, _LOG_NEGLIGIBLE_TERM):
                                sum_over_largest = sum_over_largest + exp(log_ratio)
                        combined = combined + log(sum_over_largest)
                store(inside, cells.homes[state] + cell + shift, score + combined)


@step
def _count_entries(lookup: Lookup, expected: Expectations, state: int, cell: int, place: int, count: int) -> None:
    """Add a state's posteriors at `count` cells to the entries of the table that scored it there."""
    for factor in range(fetch(lookup.first, state), fetch(lookup.first, state + 1)):
        row = fetch(lookup.factors, (factor, ROW))
        offset = fetch(lookup.factors, (factor, OFFSET))
        for lane in range(count):
            entry = offset + fetch(lookup.rows, (row, cell + lane))
            expected.table_counts[np.uint64(entry)] += fetch(expected.posteriors, place + lane)


@kernel
def _outside(
    rules: _Rules, cells: _Cells, lookup: Lookup, table: Array, inside: Array, terms: Array, expected: Expectations
) -> None:
    """The outside pass, on posteriors (inside * outside / whole weight) so that it needs no logs. Longest first:

    uses[term] = posterior[state, i, j] * score[state, i, j] * term / inside[state, i, j]
    posterior[each place that the term reads] += uses[term]
    """
    posteriors = expected.posteriors
    for run in range(2 * (cells.columns + 1) - 1, -1, -1):
        length, start, count = _run(cells, run)
        if count == 0:
            continue
        cell = _cell(cells, start, length)
        for state in range(len(rules.states) - 1, 0, -1):
            if not rules.states[state, LEAST] <= length <= rules.states[state, MOST]:
                continue
            term_count = _list_terms(rules, cells, state, start, length, terms)
            is_bifurcation = rules.states[state, FIRST_HALF] >= 0
            first_place = cells.homes[state] + cell
            for shift in range(0, count, WIDTH):
                place = first_place + shift
                remaining = count - shift
                posterior = where_above(float(remaining), load(_LANE_NUMBERS, 0), load(posteriors, place), 0.0)
                if not any_above(posterior, _NEGLIGIBLE_POSTERIOR):
                    continue
                score = _scores(lookup, table, state, cell + shift, remaining)
                log_share = score - load(inside, place) + log(posterior)
                log_share = where_above(posterior, _NEGLIGIBLE_POSTERIOR, log_share, -np.inf)
                for k in range(term_count):
                    log_uses = _term(inside, rules.log_weights, terms, k, shift) + log_share
                    if any_above(log_uses, _LOG_NEGLIGIBLE_POSTERIOR):
                        uses = exp(log_uses)
                        first = fetch(terms, (k, _PLACE)) + shift
                        second = fetch(terms, (k, _SECOND_PLACE)) + shift
                        store(posteriors, first, load(posteriors, first) + uses)
                        if is_bifurcation:
                            store(posteriors, second, load(posteriors, second) + uses)
                        else:
                            expected.edge_counts[terms[k, _EDGE]] += total(uses)
                if len(expected.table_counts):
                    _count_entries(lookup, expected, state, cell + shift, place, min(WIDTH, remaining))


@step
def _one_term(inside: Array, log_weights: Array, terms: Array, k: int) -> float:
    return inside[terms[k, _PLACE]] + inside[terms[k, _SECOND_PLACE]] + log_weights[terms[k, _EDGE] + 1]


@step
def _push(stack: Array, depth: int, state: int, start: int, length: int, parent: int) -> int:
    """Return the new depth."""
    stack[depth, _STATE] = state
    stack[depth, _START] = start
    stack[depth, _LENGTH] = length
    stack[depth, _PARENT] = parent
    return depth + 1


@kernel
def _trace_back(
    rules: _Rules, cells: _Cells, inside: Array, terms: Array, draws: Array, stack: Array, depth: int, nodes: Array
) -> int:
    """Expand the `depth` spans on the `stack` until only end states are left.

    With no `draws`, follow the largest terms. Otherwise take each with probability term / inside[state, i, j], by one
    uniform draw for each node.
    """
    states = rules.states
    count = 0
    while depth:
        depth -= 1
        state = stack[depth, _STATE]
        start = stack[depth, _START]
        length = stack[depth, _LENGTH]
        if state == END:
            continue
        if count + 2 >= len(nodes):
            return NO_ROOM
        cell = _cell(cells, start, length)
        nodes[count, NODE_STATE] = state
        nodes[count, NODE_CELL] = cell
        nodes[count, NODE_PARENT] = stack[depth, _PARENT]

        term_count = _list_terms(rules, cells, state, start, length, terms)
        chosen = 0
        if len(draws):
            remaining = draws[count]
            for k in range(term_count):
                term = _one_term(inside, rules.log_weights, terms, k)
                if remaining >= 0 and term > -np.inf:
                    remaining -= math.exp(term - inside[cells.homes[state] + cell])
                    chosen = k
        else:
            largest = -np.inf
            for k in range(term_count):
                term = _one_term(inside, rules.log_weights, terms, k)
                if term > largest:
                    largest = term
                    chosen = k

        if states[state, FIRST_HALF] >= 0:
            split = terms[chosen, _SPLIT]
            depth = _push(stack, depth, states[state, SECOND_HALF], start + split, length - split, count)
            depth = _push(stack, depth, states[state, FIRST_HALF], start, split, count)
        else:
            target = rules.targets[terms[chosen, _EDGE]]
            rest = length - states[state, LEFT] - states[state, RIGHT]
            depth = _push(stack, depth, target, start + states[state, LEFT], rest, count)
        count += 1
    return count


class ScfgChart(Chart):
    """One flat array holds the cells of each state in turn, with room for a last vector to overhang."""

    def _run_inside(self, edge_weights: Array) -> Array:
        machine = self.machine
        spans = self.spans
        with np.errstate(divide="ignore"):
            log_weights = np.log(np.concatenate([[1.0], edge_weights]))
        self._rules = _Rules(machine.table, machine.targets, log_weights)
        ends = np.cumsum(spans.upper - spans.lower + WIDTH)
        self._cells = _Cells(ends - WIDTH - spans.upper, spans.first_cell, spans.band, spans.columns)
        self._values = np.full(ends[-1], -np.inf)
        self._values[: ends[END]] = 0.0
        self._terms = np.empty((max(spans.columns + 1, len(log_weights)), 4), np.int64)
        _inside(self._rules, self._cells, self.lookup, self.table, self.is_summed, self._values, self._terms)

        fits = (spans.lower[machine.start] <= spans.wholes) & (spans.wholes < spans.upper[machine.start])
        by_record = np.full(len(fits), -np.inf)
        by_record[fits] = self.log_values(machine.start, spans.wholes[fits])
        return by_record

    def _run_outside(self) -> None:
        self._posteriors = np.zeros(len(self._values))
        if self.possible.any():
            self._posteriors[self._cells.homes[self.machine.start] + self.spans.wholes[self.possible]] = 1.0
            expected = Expectations(self._posteriors, self.edge_counts, self.table_counts)
            _outside(self._rules, self._cells, self.lookup, self.table, self._values, self._terms, expected)

    def _trace_back(self, nodes: Array, rng: "np.random.Generator | None" = None) -> int:
        starts, ends = self.spans.records[self.possible][::-1].T  # the first record goes on top
        depth = len(starts)
        stack = np.empty((len(nodes) + depth + 1, 4), np.int64)
        stack[:depth, _STATE] = self.machine.start
        stack[:depth, _START] = starts
        stack[:depth, _LENGTH] = ends - starts
        stack[:depth, _PARENT] = -1
        draws = rng.random(len(nodes)) if rng else np.zeros(0)
        return _trace_back(self._rules, self._cells, self._values, self._terms, draws, stack, depth, nodes)

    def sample_parse(self, rng: "np.random.Generator") -> Parse:
        """For a summed chart whose states have no scores."""
        return self._parse_by(lambda nodes: self._trace_back(nodes, rng))

    def log_values(self, states: Array | int, cells: Array) -> Array:
        return self._values[self._cells.homes[states] + cells]

    def posteriors(self, state: int) -> Array:
        home = self._cells.homes[state]
        return self._posteriors[home + self.spans.lower[state] : home + self.spans.upper[state]]
