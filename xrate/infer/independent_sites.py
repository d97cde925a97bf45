"""Grammars in which each site draws its class afresh. They need no parser:

log L = the sum over patterns of weight * log(the sum over classes of share * L[class, pattern])
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from xrate.model.alignment import SiteCounts
from xrate.model.grammar import Grammar
from xrate.parse.chart import Lookup
from xrate.parse.machine import END, Machine, State
from xrate.parse.spans import Spans
from xrate.runtime.numbering import number_columns

_MOST_NULL_STATES = 12  # the paths through more could be too many to list


@dataclass(frozen=True)
class SiteClasses:
    """The emitting `states` are the classes. Each path of edges leads to a class or, after those, to the end.

    `edges[path, edge]` says which edges a path takes. The first `given_sites` are emitted with no path before them.
    """

    states: list[int]
    edges: np.ndarray
    outcomes: np.ndarray
    given_sites: int

    def _path_weights(self, edge_weights: np.ndarray) -> np.ndarray:
        return np.where(self.edges, edge_weights, 1.0).prod(axis=1)

    def weights(self, edge_weights: np.ndarray) -> np.ndarray:
        """Each class's share, and last the weight of ending."""
        return np.bincount(self.outcomes, self._path_weights(edge_weights), len(self.states) + 1)

    def edge_counts(self, edge_weights: np.ndarray, outcome_counts: np.ndarray) -> np.ndarray:
        totals = self.weights(edge_weights)
        per_weight = np.divide(outcome_counts, totals, out=np.zeros(len(totals)), where=totals > 0)
        return (self._path_weights(edge_weights) * per_weight[self.outcomes]) @ self.edges


def _chooser(machine: Machine, name: str) -> str:
    """The nonterminal whose rules choose what follows this one, once any certain steps have been taken."""
    rules = machine.nonterminals[name].rules
    if len(rules) == 1:
        ((target, weight),) = rules.items()
        if target is not None and weight == 1 and not machine.nonterminals[target].emission:
            return _chooser(machine, target)
    return name


def _paths(machine: Machine, state: int) -> Iterator[list[int]]:
    """The ways from a state to the next emission, or to the end."""
    for edge in np.flatnonzero(machine.sources == state).tolist():
        target = int(machine.targets[edge])
        if target == END or machine.widths[target]:
            yield [edge]
        else:
            yield from ([edge, *rest] for rest in _paths(machine, target))


def site_classes(grammar: Grammar, machine: Machine) -> SiteClasses | None:
    """None unless the same choice of class is made before every site, and all sites are equally wide."""
    states = np.flatnonzero(machine.widths).tolist()
    used = [machine.nonterminals[name] for name, _ in machine.states if name]
    if (
        not machine.direction
        or set(machine.widths[states].tolist()) != {machine.period}
        or len(used) - len(states) > _MOST_NULL_STATES
        or grammar.reading.fold_string_tag
        or any(role != "own" for _, role in machine.states)
        or any(each.votes or each.min_length or each.max_length is not None or "infix" in each.tags for each in used)
    ):
        return None
    starts_with_site = machine.start in states
    if starts_with_site and len(states) > 1:
        return None
    first, *others = dict.fromkeys(_chooser(machine, str(machine.states[k].name)) for k in [*states, machine.start])
    rules_can_part = grammar.training.update_rules and not grammar.training.parametric
    if any(rules_can_part or machine.nonterminals[name].rules != machine.nonterminals[first].rules for name in others):
        return None

    paths = list(_paths(machine, machine.number[State(first)]))
    edges = np.zeros((len(paths), len(machine.targets)), bool)
    for taken, path in zip(edges, paths, strict=True):
        taken[path] = True
    outcomes = [[*states, END].index(machine.targets[path[-1]]) for path in paths]
    return SiteClasses(states, edges, np.array(outcomes), int(starts_with_site))


class SitePatterns:
    """An alignment's distinct sites. `weights` says how often each occurs, and `pattern_of` which each site is.

    If the columns are `counted` ones, those of weight 0 are no sites.
    """

    def __init__(
        self, classes: SiteClasses, spans: Spans, lookup: Lookup, width: int, counted: SiteCounts | None = None
    ) -> None:
        self.classes = classes
        cells = np.arange(width, spans.columns + 1, width)
        if spans.direction == "left":
            cells = cells[::-1]
        site_weights = None
        if counted:
            cells = cells[counted.weights > 0]
            site_weights = counted.weights[counted.weights > 0]
        self.records = counted.records if counted else 1
        seen = lookup.rows.take(cells, axis=1)
        self.pattern_of, firsts = number_columns(seen, int(seen.max()) + 1)
        self.weights = np.bincount(self.pattern_of, site_weights).astype(float)

        # A class's log-likelihood is the sum of some factors, and each reads one entry of the table for a pattern.
        factors = [lookup.factors[lookup.first[state] : lookup.first[state + 1]] for state in classes.states]
        rows, offsets = np.concatenate(factors).T
        self._entries = seen[:, firsts][rows] + offsets[:, None]
        self._class_of_factor = np.repeat(np.arange(len(factors)), [len(each) for each in factors])

    def log_likelihoods(self, table: np.ndarray) -> np.ndarray:
        """[class, pattern]"""
        factors = table[self._entries]
        if len(factors) == len(self.classes.states):
            return factors
        return np.add.reduceat(factors, np.flatnonzero(np.diff(self._class_of_factor, prepend=-1)))

    def table_counts(self, uses: np.ndarray, size: int) -> np.ndarray:
        """From the uses of each [class, pattern] to those of the table's entries."""
        return np.bincount(self._entries.ravel(), uses[self._class_of_factor].ravel(), size)


def mix(log_likelihoods: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pattern's log-likelihood under the mixture, and the posterior of each [class, pattern]."""
    with np.errstate(divide="ignore", invalid="ignore"):
        joint = log_likelihoods + np.log(shares)[:, None]
        peaks = np.maximum(joint.max(axis=0), -1e300)
        joint -= peaks
        posteriors = np.exp(joint, out=joint)
        totals = posteriors.sum(axis=0)
        posteriors /= totals
        return peaks + np.log(totals), posteriors


class Mixture:
    """Stands in for a parser's chart, with the same `log_weight` and the same counts."""

    def __init__(self, patterns: SitePatterns, table: np.ndarray, edge_weights: np.ndarray) -> None:
        self._patterns = patterns
        self._table_size = len(table)
        self._edge_weights = edge_weights
        weights = patterns.classes.weights(edge_weights)
        shares = weights[:-1]
        ending = weights[-1]
        self.log_weight = -math.inf
        if ending > 0 and shares.any():
            logs, self._posteriors = mix(patterns.log_likelihoods(table), shares)
            given = patterns.classes.given_sites * math.log(shares.sum())
            self.log_weight = float(patterns.weights @ logs) + patterns.records * (math.log(ending) - given)

    def count(self) -> None:
        patterns = self._patterns
        uses = self._posteriors * patterns.weights
        choices = uses.sum(axis=1) - patterns.records * patterns.classes.given_sites
        self.edge_counts = patterns.classes.edge_counts(self._edge_weights, np.append(choices, patterns.records))
        self.table_counts = patterns.table_counts(uses, self._table_size)
