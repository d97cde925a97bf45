"""A grammar's rules compiled to the flat arrays that the parsers read."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from xrate.model.errors import GrammarError, some_of
from xrate.model.grammar import Grammar, Nonterminal
from xrate.parse.graphs import components, is_cycle
from xrate.parse.lengths import length_bounds, successors
from xrate.parse.spine import opened, recurrent_spine

END = 0
# The columns of `Machine.table`: how many columns a state emits on each side, the bounds on the length of its spans,
# the halves of a bifurcation (or -1), and the range of its edges.
LEFT, RIGHT, LEAST, MOST, FIRST_HALF, SECOND_HALF, FIRST_EDGE, LAST_EDGE = range(8)

_NO_RULE = -1

Direction = Literal["left", "right"] | None


class State(NamedTuple):
    """A nonterminal may need helpers: a `repeat` of its gap pattern, or an `exit` from its null cycle."""

    name: str | None
    role: Literal["own", "repeat", "exit"] = "own"


class _Edge(NamedTuple):
    """Its weight is that of its rule, if it has one, times `factor`."""

    target: State
    rule: int = _NO_RULE
    factor: float = 1.0


@dataclass
class _NullCycle:
    """Null states that lead to each other. Entering at X and leaving from Y weighs inverse(I - T)[X, Y]."""

    members: list[Nonterminal]
    rules: np.ndarray  # [X, Y] the rule behind T
    edges: np.ndarray  # [X, Y] the edge from X to the exit of Y

    def closure(self, rule_weights: np.ndarray, best: bool) -> np.ndarray:
        """[X, Y] the weight of all the paths from X to Y, or of the `best`."""
        steps = np.where(self.rules == _NO_RULE, 0.0, rule_weights[self.rules])
        if np.abs(np.linalg.eigvals(steps)).max() > 1 - 1e-12:
            names = some_of(member.name for member in self.members)
            cause = f"the null cycle through {names} has weight 1 or more, so its parses have no finite sum"
            raise GrammarError(cause, self.members[0].origin)
        identity = np.eye(len(steps))
        if not best:
            return np.maximum(np.linalg.inv(identity - steps), 0.0)
        paths = np.maximum(steps, identity)
        for via in range(len(steps)):
            paths = np.maximum(paths, np.outer(paths[:, via], paths[via]))
        return paths


def _check_null_cycle(members: list[Nonterminal]) -> None:
    for member in members:
        if member.split:
            cause = f"the bifurcation {member.name} can return to itself without emitting; make both halves emit"
            raise GrammarError(cause, member.origin)
        if member.min_length or member.max_length is not None or "infix" in member.tags:
            raise GrammarError(f"{member.name} is in a null cycle, so it cannot have length bounds", member.origin)


def _direction(table: np.ndarray) -> Direction:
    if (table[:, FIRST_HALF] >= 0).any():
        return None
    if not table[:, RIGHT].any():
        return "left"
    if not table[:, LEFT].any():
        return "right"
    return None


class Machine:
    """States come after those that they read at the same span. State 0 is the end, which derives nothing.

    Rules are numbered through the nonterminals in order. Edges run from `sources` to `targets`. `direction` is "left"
    or "right" for a grammar that emits on that side only and never splits, and otherwise None.
    """

    def __init__(self, grammar: Grammar, band: int | None = None, cuts: tuple[bool, bool] = (False, False)) -> None:
        """With `cuts`, it parses a window that is cut off from the rest of its alignment on the left or the right."""
        self.nonterminals = {each.name: each for each in grammar.nonterminals}
        rules = [(each.name, target) for each in grammar.nonterminals for target in each.rules]
        self._rule_numbers = {rule: number for number, rule in enumerate(rules)}
        if any(cuts):
            spine = recurrent_spine(self.nonterminals, band)
            self.nonterminals, free_to_end = opened(self.nonterminals, spine, cuts)
            for name in free_to_end:
                self._rule_numbers[name, None] = _NO_RULE
        self._bounds = length_bounds(self.nonterminals, band)
        start = next(iter(self.nonterminals.values()))
        if start.name not in self._bounds:
            raise GrammarError(f"no parse from the start symbol {start.name} can ever end", start.origin)

        edges_of, null_cycles = self._lay_out(start.name)
        self.states = list(edges_of)
        self.number = {state: number for number, state in enumerate(self.states)}
        self.start = self.number[State(start.name)]

        rows = []
        edges: list[_Edge] = []
        for state, own_edges in edges_of.items():
            rows.append(self._table_row(state, len(edges), len(edges) + len(own_edges)))
            edges += own_edges
        self.table = np.array(rows)
        self.sources = np.repeat(np.arange(len(self.states)), self.table[:, LAST_EDGE] - self.table[:, FIRST_EDGE])
        self.targets = np.array([self.number[edge.target] for edge in edges], np.int64)
        self._edge_rules = np.array([edge.rule for edge in edges], np.int64)
        self._edge_factors = np.array([edge.factor for edge in edges])
        self._null_cycles = [self._null_cycle(members) for members in null_cycles]

        self.starts_once = not null_cycles and self.start not in self.targets
        self.sum_from = np.array([self._is_sum_from(state) for state in self.states])
        self.widths = self.table[:, LEFT] + self.table[:, RIGHT]
        self.period = int(np.gcd.reduce(self.widths)) or 1  # 3 if it emits only codons
        self.direction = _direction(self.table)

    def _lay_out(self, start: str) -> tuple[dict[State, list[_Edge]], list[list[Nonterminal]]]:
        """The states that `start` reaches, in order and with their edges; and the members of each null cycle."""
        reached: list[str] = []
        for names in components([start], self._live_successors):
            reached += reversed(names)
        edges_of: dict[State, list[_Edge]] = {State(None): []}
        null_cycles = []
        for names in components(reached, self._same_span_successors):
            members = [self.nonterminals[name] for name in names]
            if is_cycle(names, self._same_span_successors):
                null_cycles.append(members)
                edges_of |= self._null_cycle_states(members)
            else:
                edges_of |= self._plain_states(members[0])
        return edges_of, null_cycles

    def _live_successors(self, name: str) -> list[str]:
        """Those that can finish."""
        return [target for target in successors(self.nonterminals[name]) if target and target in self._bounds]

    def _same_span_successors(self, name: str) -> list[str]:
        nonterminal = self.nonterminals[name]
        if nonterminal.split:
            first, second = nonterminal.split
            halves = []
            if self._bounds[second].least == 0:
                halves.append(first)
            if self._bounds[first].least == 0:
                halves.append(second)
            return halves
        if nonterminal.emission:
            return []
        return self._live_successors(name)

    def _rule_number(self, source: str, target: str | None) -> int:
        return self._rule_numbers.get((source, target), _NO_RULE)

    def _edges(self, nonterminal: Nonterminal, factor: float = 1.0, skip: tuple[str, ...] = ()) -> list[_Edge]:
        if nonterminal.split:
            return []
        return [
            _Edge(State(target), self._rule_number(nonterminal.name, target), factor)
            for target in successors(nonterminal)
            if target in self._bounds and target not in skip
        ]

    def _plain_states(self, nonterminal: Nonterminal) -> dict[State, list[_Edge]]:
        own = State(nonterminal.name)
        gap_model = nonterminal.emission and nonterminal.emission.gap_model
        if not gap_model:
            return {own: self._edges(nonterminal)}
        repeat = State(nonterminal.name, "repeat")
        edges = self._edges(nonterminal, gap_model.end_prob)
        edges.append(_Edge(repeat, factor=gap_model.extend_prob))
        return {own: edges, repeat: edges}

    def _null_cycle_states(self, members: list[Nonterminal]) -> dict[State, list[_Edge]]:
        """Each member goes straight to the exit of any member, and an exit has the rules that leave the cycle."""
        _check_null_cycle(members)
        names = tuple(member.name for member in members)
        exits = {State(member.name, "exit"): self._edges(member, skip=names) for member in members}
        to_exits = [_Edge(state) for state in exits]
        return exits | {State(name): to_exits for name in names}

    def _null_cycle(self, members: list[Nonterminal]) -> _NullCycle:
        names = [member.name for member in members]
        rules = [[self._rule_number(source, target) for target in names] for source in names]
        states = [self.number[State(name)] for name in names]
        edges = self.table[states, FIRST_EDGE][:, None] + np.arange(len(members))
        return _NullCycle(members, np.array(rules), edges)

    def _table_row(self, state: State, first_edge: int, last_edge: int) -> list[int]:
        left = right = 0
        first_half = second_half = -1
        if state.name is not None:
            nonterminal = self.nonterminals[state.name]
            if nonterminal.emission:
                left, right = nonterminal.emission.widths
            if nonterminal.split:
                first_half, second_half = (self.number[State(half)] for half in nonterminal.split)
        least, most = self._bounds[state.name]
        return [left, right, least, most, first_half, second_half, first_edge, last_edge]

    def _is_sum_from(self, state: State) -> bool:
        return state.name is not None and "sum-from" in self.nonterminals[state.name].tags

    def edge_weights(self, rule_weights: np.ndarray, best: bool = False) -> np.ndarray:
        """With `best`, a null cycle is crossed by its best path instead of by all of them."""
        with_no_rule = np.append(rule_weights, 1.0)
        weights = with_no_rule[self._edge_rules] * self._edge_factors
        for cycle in self._null_cycles:
            weights[cycle.edges] = cycle.closure(rule_weights, best)
        return weights

    def cycle_entries(self, name: str, rule_weights: np.ndarray) -> dict[int, float]:
        """If `name` is in a null cycle: each of its states, with the weight of its paths that first reach `name`."""
        for cycle in self._null_cycles:
            names = [member.name for member in cycle.members]
            if name in names:
                position = names.index(name)
                all_paths = cycle.closure(rule_weights, best=False)[:, position]
                first_arrivals = all_paths / all_paths[position]
                states = [self.number[State(member)] for member in names]
                return dict(zip(states, first_arrivals, strict=True))
        return {}

    def rule_counts(self, edge_counts: np.ndarray, rule_weights: np.ndarray) -> np.ndarray:
        """The expected uses of each rule. Those inside a null cycle come from the derivative of its closure."""
        with_no_rule = np.bincount(self._edge_rules + 1, edge_counts, len(rule_weights) + 1)
        counts = with_no_rule[1:].astype(float)
        for cycle in self._null_cycles:
            closure = cycle.closure(rule_weights, best=False)
            by_closure = np.divide(edge_counts[cycle.edges], closure, out=np.zeros_like(closure), where=closure > 0)
            by_step = closure.T @ by_closure @ closure.T
            is_rule = cycle.rules != _NO_RULE
            rules = cycle.rules[is_rule]
            counts[rules] += rule_weights[rules] * by_step[is_rule]
        return counts
