"""The numbers of a grammar with tapes for some sequences, and the counts of its weights from their uses.

A rule that emits to several tapes draws a state of its chain, which then evolves along a branch to each of them. One
that emits to a single tape shows the state as it was drawn.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from xrate.infer.counts import Counts, Expectation, Sums
from xrate.infer.model import Setting
from xrate.infer.tapes.model import DISTANCES, nearest_step
from xrate.infer.tapes.texts import Texts
from xrate.parse.lattice_hmm import TABLE_GROUP
from xrate.runtime.lazy import lazy

Array = np.ndarray
Spacing = tuple[int, ...]  # for each tape, the place among the DISTANCES of twice the branch that leads to it

_TABLES_KEPT = 40_000_000  # entries


def spacing_of(distances: Sequence[float]) -> Spacing:
    """From the distance of two sequences, or those of the three pairs of a triple."""
    if len(distances) == 1:
        return (nearest_step(distances[0]),) * 2
    return tuple(nearest_step(sum(distances) - 2 * opposite) for opposite in reversed(distances))


def _rule_step(spacing: Spacing) -> int:
    """Rules see the mean distance of the pairs."""
    return spacing[0] if len(set(spacing)) == 1 else nearest_step(DISTANCES[list(spacing)].mean())


def _joint(initial: Array, leaves: Sequence[Array]) -> Array:
    """The sum over states s of initial[s] * the product of each leaf's [s, word], flattened."""
    product = initial[:, None]
    for leaf in leaves[:-1]:
        product = (product[:, :, None] * leaf[:, None, :]).reshape(len(initial), -1)
    return (product.T @ leaves[-1]).ravel()


def _from_others(slopes: Array, leaves: Sequence[Array], own: int) -> Array:
    """[state, word of the `own` leaf] the sum over the other leaves' words of `slopes` times their weights."""
    product = np.ones((len(leaves[0]), 1))
    for leaf in (*leaves[:own], *leaves[own + 1 :]):
        product = (product[:, :, None] * leaf[:, None, :]).reshape(len(leaf), -1)
    by_word = slopes.reshape([leaf.shape[1] for leaf in leaves])
    return product @ np.moveaxis(by_word, own, -1).reshape(-1, by_word.shape[own])


@dataclass
class TapeUses:
    """How often edges and table entries were used at each spacing, and states at each [tape, state, place]."""

    factors: Array
    edges: Sums[Spacing] = field(default_factory=Sums)
    tables: Sums[Spacing] = field(default_factory=Sums)


class TapeSetting:
    """`values` is [distance, weight]. Only the weights of rules differ between distances."""

    def __init__(self, texts: Texts, values: Array | None = None) -> None:
        self.texts = texts
        self.model = texts.model
        self.values = self.model.values if values is None else values
        self.setting = Setting(self.model.model, self.values[0])
        self._tables: dict[Spacing, Array] = {}
        self._edges: dict[tuple[int, bool], Array] = {}
        self._transitions: dict[tuple[int, int], Array] = {}

    def _rule_weights(self, step: int) -> Array:
        return self.values[step, self.model.model.weights.rules]

    def edges(self, spacing: Spacing, best: bool = False) -> Array:
        step = _rule_step(spacing)
        if (step, best) not in self._edges:
            self._edges[step, best] = self.model.machine.edge_weights(self._rule_weights(step), best)
        return self._edges[step, best]

    def _transition(self, chain: int, step: int) -> Array:
        if (chain, step) not in self._transitions:
            exponential = self.setting.processes[chain].exponential
            self._transitions[chain, step] = exponential.transitions(DISTANCES[[step]] / 2)[0]
        return self._transitions[chain, step]

    def _leaves(self, state: int, spacing: Spacing) -> list[Array]:
        """For each of its tapes, [state of the chain, word] the chance of the word."""
        chain, vectors = self.texts.emitters[state]
        tapes = self.model.shapes[state].tapes
        if len(tapes) == 1:
            return [vectors.T]
        return [self._transition(chain, spacing[tape]) @ vectors.T for tape in tapes]

    def _initial(self, state: int) -> Array:
        return self.setting.processes[self.texts.emitters[state][0]].initial

    def _entries(self, state: int) -> slice:
        group, rank = divmod(self.model.table_of[state], TABLE_GROUP)
        bounds = self.texts.table_bounds
        return slice(bounds[group] + rank, bounds[group + 1], TABLE_GROUP)

    def tables(self, spacing: Spacing) -> Array:
        found = self._tables.get(spacing)
        if found is None:
            found = np.zeros(self.texts.table_bounds[-1])
            for _, states in self.model.groups:
                for state in states:
                    found[self._entries(state)] = _joint(self._initial(state), self._leaves(state, spacing))
            if len(found) * len(self._tables) < _TABLES_KEPT:
                self._tables[spacing] = found
        return found

    def _untabled(self) -> list[tuple[int, int, Array]]:
        """Each state that emits one word to one tape, with that tape and the word at each place."""
        shapes = self.model.shapes.items()
        return [(state, each.tapes[0], self.texts.sides(each)[0].at) for state, each in shapes if not each.needs_table]

    @lazy
    def factors(self) -> Array:
        """[tape, state, place] what votes, and emissions to one tape, weigh."""
        found = np.zeros((self.model.tapes.number, len(self.model.machine.states), self.texts.size))
        for (tape, offsets), voters in self.model.votes.items():
            for state, profile in voters:
                logs = np.append(self.setting.profile_logs((profile,)), 0.0)
                found[tape, state] += logs[self.texts.profile_words[offsets]]
        np.exp(found, out=found)
        for state, tape, words in self._untabled():
            found[tape, state] *= (self.texts.emitters[state][1] @ self._initial(state))[words]
        return found

    @lazy
    def _ruler_logs(self) -> Array:
        """[pair of words, distance] under the first chain."""
        vectors, _ = self.texts.ruler
        process = self.setting.processes[0]
        leaves = process.exponential.transitions(DISTANCES / 2) @ vectors.T
        joint = (leaves.mT * process.initial) @ leaves
        return np.log(np.maximum(joint, 1e-300)).reshape(len(DISTANCES), -1).T.copy()

    def distance(self, places: Array, other_places: Array, weights: Array) -> float:
        """The likeliest under the first chain, if the words at these places are aligned so many times."""
        vectors, words = self.texts.ruler
        counts = np.bincount(words[places] * len(vectors) + words[other_places], weights, len(vectors) ** 2)
        logs = (counts @ self._ruler_logs).tolist()
        if max(logs) - min(logs) < 1e-9:
            return self.model.first_guess
        step = logs.index(max(logs))
        if step in (0, len(logs) - 1):
            return float(DISTANCES[step])
        below, at, above = logs[step - 1 : step + 2]
        vertex = (below - above) / (2 * (below - 2 * at + above))
        return float(DISTANCES[step]) * math.sqrt(2) ** vertex

    def no_uses(self) -> TapeUses:
        return TapeUses(np.zeros(self.factors.shape))

    def _add_chain_slopes(self, counts: Counts, state: int, spacing: Spacing, uses: Array, weights: Array) -> None:
        chain, vectors = self.texts.emitters[state]
        slopes = np.divide(uses, weights, out=np.zeros(len(uses)), where=weights > 0)
        leaves = self._leaves(state, spacing)
        from_others = [_from_others(slopes, leaves, own) for own in range(len(leaves))]
        counts.emitted.initial.add(chain, (from_others[0] * leaves[0]).sum(axis=1))
        if len(leaves) > 1:
            times = DISTANCES[[spacing[tape] for tape in self.model.shapes[state].tapes]] / 2
            flows = self._initial(state)[:, None] * np.array(from_others) @ vectors
            counts.emitted.transitions.add(chain, self.setting.processes[chain].exponential.project(times, flows))

    def expectation(self, uses: TapeUses) -> Expectation:
        """[distance, weight] counts. All but those of rules are put at the first distance."""
        counts = Counts()
        for spacing, table_uses in uses.tables.items():
            tables = self.tables(spacing)
            for state in (state for _, states in self.model.groups for state in states):
                entries = self._entries(state)
                self._add_chain_slopes(counts, state, spacing, table_uses[entries], tables[entries])
        for state, tape, words in self._untabled():
            weights = self.texts.emitters[state][1] @ self._initial(state)
            self._add_chain_slopes(counts, state, (), np.bincount(words, uses.factors[tape, state]), weights)
        for (tape, offsets), voters in self.model.votes.items():
            for state, profile in voters:
                size = len(self.setting.profile_logs((profile,)))
                by_word = np.bincount(self.texts.profile_words[offsets], uses.factors[tape, state], size + 1)
                counts.words.add((profile,), by_word[:size, None])

        found = Expectation.zeros(*self.values.shape)
        found.counts[0], found.dwell_times[0] = self.setting.statistics(counts).emitted
        for spacing, edge_uses in uses.edges.items():
            step = _rule_step(spacing)
            rule_counts = self.model.machine.rule_counts(edge_uses, self._rule_weights(step))
            found.counts[step, self.model.model.weights.rules] += rule_counts
        return found


def tape_pairs(count: int) -> list[tuple[int, int]]:
    return list(combinations(range(count), 2))
