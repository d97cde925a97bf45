"""Forward-Backward and Viterbi, for grammars that emit on one side and never split. A cell is a span's length.

Each value is a mantissa with its own exponent, in steps of 2^256. So no state can underflow beside another,
however long the alignment, and the inner loop needs neither log nor exp.
"""

import math

import numpy as np

from xrate.parse.chart import Chart
from xrate.parse.machine import END, FIRST_EDGE, LAST_EDGE, LEAST, LEFT, MOST, RIGHT, Machine
from xrate.runtime.jit import kernel, step
from xrate.runtime.simd import fetch

_STEP, _LOW, _HIGH = 2.0**256, 2.0**-128, 2.0**128
_LOG_STEP = math.log(_STEP)
_SHRINK = np.array([1.0, _STEP**-1, _STEP**-2, _STEP**-3, 0.0])
_ZERO = -(2**30)  # the exponent of a zero
_NEGLIGIBLE = 1e-40

Array = np.ndarray


@step
def _shrink(steps: int) -> float:
    return fetch(_SHRINK, min(steps, 4))


@step
def _normalise(mantissa: float, exponent: int) -> tuple[float, int]:
    if _LOW <= mantissa <= _HIGH:
        return mantissa, exponent
    if not mantissa > 0:
        return 0.0, _ZERO
    while mantissa < _LOW:
        mantissa, exponent = mantissa * _STEP, exponent - 1
    if mantissa > _HIGH:
        mantissa, exponent = mantissa / _STEP, exponent + 1
    return mantissa, exponent


@step
def _follow(
    states: Array, targets: Array, weights: Array, mantissas: Array, exponents: Array, state: int, rest: int, add: bool
) -> tuple[float, int, int]:
    """The sum or the largest of a state's ways to derive `rest` more columns, and the edge of the largest."""
    found, top, best = 0.0, _ZERO, -1
    for edge in range(fetch(states, (state, FIRST_EDGE)), fetch(states, (state, LAST_EDGE))):
        target = fetch(targets, edge)
        exponent = int(fetch(exponents, (rest, target)))
        term = fetch(weights, edge) * fetch(mantissas, (rest, target))
        if exponent > top:
            found, top = found * _shrink(exponent - top), exponent
        term *= _shrink(top - exponent)
        if add:
            found += term
        else:
            found, best = max(found, term), edge if term > found else best
    return found, top, best


@kernel
def _fill(
    states: Array,
    targets: Array,
    weights: Array,
    summed: Array,
    first: Array,
    factors: Array,
    index: Array,
    score_mantissas: Array,
    score_exponents: Array,
    mantissas: Array,
    exponents: Array,
) -> None:
    for cell in range(len(mantissas)):
        mantissas[cell, END], exponents[cell, END] = (0.0, _ZERO) if cell else (1.0, 0)
        for state in range(1, len(states)):
            value, exponent = 0.0, _ZERO
            if states[state, LEAST] <= cell <= states[state, MOST]:
                value, exponent = 1.0, 0
                for k in range(first[state], first[state + 1]):
                    entry = fetch(factors, (k, 1)) + fetch(index, (fetch(factors, (k, 0)), cell))
                    value, exponent = _normalise(
                        value * fetch(score_mantissas, entry), exponent + fetch(score_exponents, entry)
                    )
            if value > 0:
                rest = cell - states[state, LEFT] - states[state, RIGHT]
                onward, top, _ = _follow(states, targets, weights, mantissas, exponents, state, rest, summed[state])
                value, exponent = _normalise(value * onward, exponent + top)
            mantissas[cell, state], exponents[cell, state] = value, exponent


@kernel
def _spread(
    states: Array,
    targets: Array,
    weights: Array,
    first: Array,
    factors: Array,
    index: Array,
    mantissas: Array,
    exponents: Array,
    posteriors: Array,
    edge_counts: Array,
    table_counts: Array,
) -> None:
    """Share each state's posterior among its edges, from the whole alignment down."""
    for cell in range(len(mantissas) - 1, -1, -1):
        for state in range(len(states) - 1, 0, -1):
            posterior = fetch(posteriors, (cell, state))
            if posterior < _NEGLIGIBLE:
                continue
            for k in range(fetch(first, state), fetch(first, state + 1)):
                table_counts[np.uint64(fetch(factors, (k, 1)) + fetch(index, (fetch(factors, (k, 0)), cell)))] += (
                    posterior
                )
            rest = cell - fetch(states, (state, LEFT)) - fetch(states, (state, RIGHT))
            onward, top, _ = _follow(states, targets, weights, mantissas, exponents, state, rest, True)
            share = posterior / onward
            for edge in range(fetch(states, (state, FIRST_EDGE)), fetch(states, (state, LAST_EDGE))):
                target = fetch(targets, edge)
                flow = (
                    fetch(weights, edge)
                    * fetch(mantissas, (rest, target))
                    * _shrink(top - fetch(exponents, (rest, target)))
                )
                posteriors[np.uint64(rest), np.uint64(target)] += flow * share
                edge_counts[np.uint64(edge)] += flow * share


@kernel
def _trace(
    states: Array, targets: Array, weights: Array, mantissas: Array, exponents: Array, start: int, nodes: Array
) -> int:
    state, cell, count = start, len(mantissas) - 1, 0
    while state != END:
        if count == len(nodes):
            return -1
        nodes[count, 0], nodes[count, 1], nodes[count, 2] = state, cell, count - 1
        count += 1
        cell -= states[state, LEFT] + states[state, RIGHT]
        state = targets[_follow(states, targets, weights, mantissas, exponents, state, cell, False)[2]]
    return count


@kernel
def _mark_reachable(states: Array, targets: Array, allowed: Array, reached: Array) -> None:
    for cell in range(allowed.shape[1] - 1, -1, -1):
        for state in range(len(states) - 1, 0, -1):
            if reached[state, cell] and allowed[state, cell]:
                rest = cell - states[state, LEFT] - states[state, RIGHT]
                for edge in range(states[state, FIRST_EDGE], states[state, LAST_EDGE]):
                    reached[np.uint64(fetch(targets, edge)), np.uint64(rest)] = True


def reachable(machine: Machine, allowed: np.ndarray) -> np.ndarray:
    """[state, cell] where a parse can arrive, if it may go on only from those that are `allowed`."""
    reached = np.zeros_like(allowed)
    reached[machine.start, -1] = True
    _mark_reachable(machine.table, machine.targets, allowed, reached)
    return reached


class HmmChart(Chart):
    def _fill(self, edge_weights: np.ndarray) -> None:
        machine, shape = self.machine, (self.spans.count, len(self.machine.states))
        # An edge of weight zero must not set the exponent that its siblings are scaled to.
        self._rules = machine.table, np.where(edge_weights > 0, machine.targets, END), edge_weights
        self._values = np.empty(shape), np.empty(shape, np.int32)
        steps = np.rint(np.where(self.table > -np.inf, self.table, 0.0) / _LOG_STEP)
        scores = np.exp(self.table - steps * _LOG_STEP), steps.astype(np.int32)
        _fill(*self._rules, self.summed, *self.lookup, *scores, *self._values)
        mantissa, exponent = (float(part[-1, machine.start]) for part in self._values)
        self.log_weight = math.log(mantissa) + exponent * _LOG_STEP if mantissa else -math.inf

    def _spread(self) -> None:
        self._posteriors = np.zeros_like(self._values[0])
        self._posteriors[-1, self.machine.start] = self.log_weight > -math.inf
        _spread(*self._rules, *self.lookup, *self._values, self._posteriors, self.edge_counts, self.table_counts)

    def _trace(self, nodes: np.ndarray) -> int:
        return _trace(*self._rules, *self._values, self.machine.start, nodes)

    def log_values(self, states: np.ndarray, cells: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self._values[0][cells, states]) + self._values[1][cells, states] * _LOG_STEP

    def posteriors(self, state: int) -> np.ndarray:
        return self._posteriors[self.spans.lower[state] : self.spans.upper[state], state]
