"""Many expressions evaluated together, and differentiated in reverse mode.

The expressions share one graph, in which equal subexpressions are one node. Operations that have the same operator
and the same depth in the graph form a step, which is one call of NumPy.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xrate.model.expression import CONST, PRODUCT, SUM, Expression
from xrate.model.operators import OPERATORS
from xrate.runtime.jit import kernel

Array = np.ndarray


class _Step(NamedTuple):
    operator: str
    results: Array  # node numbers [operation]
    operands: tuple[Array, ...]  # for each operand, node numbers [operation]


class _Edges(NamedTuple):
    """Every link from a result to a varying operand, in the order of the steps."""

    results: Array
    operands: Array
    is_const: Array


def _halves(operator: str, terms: list[Expression]) -> list[Expression]:
    """A long sum or product as two operands, so that its depth is the logarithm of its length."""
    middle = (len(terms) + 1) // 2
    return [(operator, *half) if len(half) > 1 else half[0] for half in (terms[:middle], terms[middle:])]


class _Graph:
    """Numbers the distinct subexpressions of what is added to it. The parameters come first."""

    def __init__(self, parameters: Sequence[str]) -> None:
        self.constants = [0.0] * len(parameters)  # for each node; zero unless it is a plain number
        self._depths = [0] * len(parameters)
        self._nodes: dict[Expression, int] = {name: node for node, name in enumerate(parameters)}
        # For each depth and operator, rows of a result's node and its operands' nodes.
        self._operations: dict[tuple[int, str], list[tuple[int, ...]]] = defaultdict(list)

    def add(self, expression: Expression) -> int:
        node = self._nodes.get(expression)
        if node is not None:
            return node
        if isinstance(expression, tuple):
            node = self._add_operation(expression[0], list(expression[1:]))
        else:
            node = self._new_node(depth=0, constant=float(expression))
        self._nodes[expression] = node
        return node

    def _add_operation(self, operator: str, operands: list[Expression]) -> int:
        if operator in (SUM, PRODUCT) and len(operands) > 2:
            operands = _halves(operator, operands)
        operand_nodes = [self.add(operand) for operand in operands]
        depth = 1 + max(self._depths[node] for node in operand_nodes)
        result = self._new_node(depth, constant=0.0)
        self._operations[depth, operator].append((result, *operand_nodes))
        return result

    def _new_node(self, depth: int, constant: float) -> int:
        self._depths.append(depth)
        self.constants.append(constant)
        return len(self._depths) - 1

    def steps(self) -> list[_Step]:
        """In an order in which every operand is ready before it is used."""
        steps = []
        for (_, operator), rows in sorted(self._operations.items()):
            results, *operands = np.array(rows, np.int64).T.copy()
            steps.append(_Step(operator, results, tuple(operands)))
        return steps


def _edges_of(steps: list[_Step]) -> _Edges:
    results = [np.empty(0, np.int64)]
    operands = [np.empty(0, np.int64)]
    is_const = [np.empty(0, bool)]
    for step in steps:
        for operand in step.operands[: OPERATORS[step.operator].varying]:
            results.append(step.results)
            operands.append(operand)
            is_const.append(np.full(len(operand), step.operator == CONST))
    return _Edges(np.concatenate(results), np.concatenate(operands), np.concatenate(is_const))


class Tape:
    """Expressions, made ready to be evaluated at many values of the parameters that they name."""

    def __init__(self, expressions: Sequence[Expression], parameters: Sequence[str]) -> None:
        graph = _Graph(parameters)
        self.parameter_count = len(parameters)
        self.outputs = np.array([graph.add(expression) for expression in expressions], np.int64)
        self._constants = np.array(graph.constants)
        self._steps = graph.steps()

    @cached_property
    def _edges(self) -> _Edges:
        return _edges_of(self._steps)

    def run(self, parameters: Array) -> "Trace":
        """Evaluate at one vector of parameters, or at an array [unit, parameter] of them."""
        parameters = np.asarray(parameters)
        unit_shape = parameters.shape[:-1]
        if unit_shape in ((), (1,)):
            # NumPy indexes a vector faster than an array of one column.
            nodes = self._constants.copy()
            nodes[: self.parameter_count] = parameters
        else:
            nodes = np.repeat(self._constants[:, None], len(parameters), axis=1)
            nodes[: self.parameter_count] = parameters.T
        with np.errstate(all="ignore"):
            for step in self._steps:
                operands = [nodes[operand] for operand in step.operands]
                nodes[step.results] = OPERATORS[step.operator].value(*operands)
        return Trace(self, nodes, unit_shape)


class Trace:
    """One evaluation of a tape. `values` is [expression], or [unit, expression] if the parameters had units."""

    def __init__(self, tape: Tape, nodes: Array, unit_shape: tuple[int, ...]) -> None:
        self._tape = tape
        self._nodes = nodes  # [node] for one unit, and otherwise [node, unit]
        self._unit_shape = unit_shape
        self._unit_count = unit_shape[0] if unit_shape else 1
        by_unit = np.ascontiguousarray(nodes[tape.outputs].T)
        self.values = by_unit.reshape(*unit_shape, len(tape.outputs))

    @cached_property
    def _slopes(self) -> Array:
        """[edge, unit]: the slope of each edge's result with respect to its operand."""
        nodes = self._nodes
        edge_count = len(self._tape._edges.results)
        slopes = np.empty((edge_count, *nodes.shape[1:]))
        filled = 0
        with np.errstate(all="ignore"):
            for step in self._tape._steps:
                operands = [nodes[operand] for operand in step.operands]
                for slope in OPERATORS[step.operator].slopes(nodes[step.results], *operands):
                    slopes[filled : filled + len(step.results)] = slope
                    filled += len(step.results)
        return slopes.reshape(edge_count, self._unit_count)

    def pull_back(self, seeds: Array, power: int = 1, through_const: bool = True) -> Array:
        """For each parameter, the sum over expressions of the seed times the slope raised to `power`.

        `seeds` has the shape of `values`, and the answer that of the parameters. A sum that is not finite becomes 0.
        """
        tape = self._tape
        slopes = self._slopes
        if power != 1:
            with np.errstate(all="ignore"):
                slopes = slopes**power
        seeds = np.ascontiguousarray(seeds, float).reshape(self._unit_count, len(tape.outputs))
        adjoints = np.zeros((len(self._nodes), self._unit_count))
        edges = tape._edges
        _reverse_sweep(
            seeds, tape.outputs, edges.results, edges.operands, edges.is_const, slopes, through_const, adjoints
        )
        sums = np.ascontiguousarray(adjoints[: tape.parameter_count].T)
        sums[~np.isfinite(sums)] = 0.0
        return sums.reshape(*self._unit_shape, tape.parameter_count)


@kernel
def _reverse_sweep(
    seeds: Array,
    outputs: Array,
    results: Array,
    operands: Array,
    is_const: Array,
    slopes: Array,
    through_const: bool,
    adjoints: Array,
) -> None:
    """Seed the outputs, then adjoint[operand] += adjoint[result] * slope for each edge, from the last to the first."""
    unit_count = adjoints.shape[1]
    for unit in range(unit_count):
        for expression in range(len(outputs)):
            adjoints[outputs[expression], unit] += seeds[unit, expression]
    for edge in range(len(results) - 1, -1, -1):
        if is_const[edge] and not through_const:
            continue
        for unit in range(unit_count):
            adjoints[operands[edge], unit] += adjoints[results[edge], unit] * slopes[edge, unit]
