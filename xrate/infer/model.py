"""A grammar compiled once for any number of alignments, and the numbers that it takes at one setting."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from xrate.infer.weights import Weights
from xrate.model.alignment import Alignment
from xrate.model.chain import Chain, HybridChain
from xrate.model.counts import ChainCounts
from xrate.model.grammar import GAP_IN_WORD, Emission, Grammar
from xrate.parse.machine import Machine
from xrate.parse.spine import recurrent_spine
from xrate.phylo.process import Process
from xrate.phylo.sites import Layout, Place
from xrate.runtime.threads import parallel_map

_LIGHT_WORK = 1_500_000
_STATES_WORTH_A_THREAD = 48


class Emitter(NamedTuple):
    """A chain read through a layout. The likelihood of a context alone divides, so its `sign` is -1."""

    chain: Chain | HybridChain
    layout: Layout
    sign: int


def layout_of(grammar: Grammar, emission: Emission, context: bool = True, emitted: bool = True) -> Layout:
    places = {
        slot.terminal: Place(side, offset, slot.complemented)
        for slot, (side, offset) in emission.offsets.items()
        if (context if slot.context else emitted)
    }
    return tuple(places.get(terminal) for terminal in grammar.chain_of(emission).terminals)


class Model:
    """`emissions` and `emitters` say what each state of the machine emits."""

    def __init__(self, grammar: Grammar, band: int | None = None, cuts: tuple[bool, bool] = (False, False)) -> None:
        self.grammar, self.band = grammar, grammar.reading.span_limit if band is None else band
        self._for_cuts = {cuts: self}
        self.weights = Weights(grammar)
        self.machine = Machine(grammar, self.band, cuts)
        self.emissions: dict[int, Emission] = {}
        self.emitters: dict[Emitter, list[int]] = {}
        for state, (name, _) in enumerate(self.machine.states):
            if name and (emission := self.machine.nonterminals[name].emission):
                self.emissions[state] = emission
                chain = grammar.chain_of(emission)
                self.emitters.setdefault(Emitter(chain, layout_of(grammar, emission), 1), []).append(state)
                if len(emission.emitted) < len(emission.slots):
                    context = Emitter(chain, layout_of(grammar, emission, emitted=False), -1)
                    self.emitters.setdefault(context, []).append(state)
        # Training sets this if no chain can change, and then likelihoods are kept from one round to the next.
        self.chains_are_fixed = False
        # Whether a single sequence's likelihoods are simply initial probabilities.
        self.draws_directly = not grammar.hybrids and grammar.reading.residue_error == 0
        self._products_per_branch = sum(each.chain.space.size * (each.chain.space.size + 12) for each in self.emitters)
        self._chain_numbers = {chain: number for number, chain in enumerate(grammar.chains)}

    def for_cuts(self, cuts: tuple[bool, bool]) -> "Model":
        """The same weights, for a window that is cut on the left or the right."""
        if cuts not in self._for_cuts:
            variant = Model(self.grammar, self.band, cuts)
            variant.chains_are_fixed = self.chains_are_fixed
            self._for_cuts[cuts] = variant
        return self._for_cuts[cuts]

    def __getstate__(self) -> dict:
        """Another machine needs only the grammar."""
        return {
            "grammar": self.grammar,
            "band": self.band,
            "cuts": next(iter(self._for_cuts)),
            "fixed": self.chains_are_fixed,
        }

    def __setstate__(self, state: dict) -> None:
        Model.__init__(self, state["grammar"], state["band"], state["cuts"])
        self.chains_are_fixed = state["fixed"]

    @cached_property
    def spine(self) -> list[str]:
        return recurrent_spine({each.name: each for each in self.grammar.nonterminals}, self.band)

    def is_light(self, alignment: Alignment) -> bool:
        """Whether the kernels would take less time on it than the Python round them."""
        cells = alignment.width * (1 if self.machine.direction else alignment.width // 2)
        pruning = (len(alignment.rows) - 1) * self._products_per_branch / len(self.emitters or [0])
        return cells * (pruning + 40 * len(self.machine.states)) < _LIGHT_WORK

    def components(self, chain: Chain | HybridChain) -> list[int]:
        return [self._chain_numbers[chain]] if isinstance(chain, Chain) else list(chain.components.values())

    @cached_property
    def word_numbers(self) -> dict[str, np.ndarray]:
        """Where each word of a profile lies among all words, the first letter slowest and the gap last."""
        letters = {letter: k for k, letter in enumerate(self.grammar.alphabet.tokens)} | {
            GAP_IN_WORD: len(self.grammar.alphabet.tokens)
        }
        radix = len(self.grammar.alphabet.tokens) + 1
        return {
            name: np.array([sum(letters[letter] * radix**k for k, letter in enumerate(word[::-1])) for word in words])
            for name, words in self.grammar.prediction.profiles.items()
        }

    @cached_property
    def initial_entries(self) -> dict[Chain | HybridChain, np.ndarray]:
        """[hidden class, word] where a chain's initial probabilities lie among the weights; -1 where it has none."""
        found: dict[Chain | HybridChain, np.ndarray] = {}
        for chain, part, states in zip(
            self.grammar.chains, self.weights.initial, self.weights.initial_states, strict=True
        ):
            entries = np.full(chain.space.size, -1)
            entries[states] = np.arange(part.start, part.stop)
            found[chain] = entries.reshape(max(len(chain.space.classes), 1), -1)
        return found

    @cached_property
    def as_written(self) -> "Setting":
        return Setting(self, self.weights.as_written())


@dataclass
class Tally:
    """What an E-step finds. It adds over alignments. Chains are keyed by their number and their emitter's sign."""

    log_likelihood: float = 0.0
    sums: dict[tuple, np.ndarray] = field(default_factory=dict)

    def add(self, key: tuple, amount: np.ndarray) -> None:
        self.sums[key] = self.sums[key] + amount if key in self.sums else amount

    def absorb(self, other: "Tally") -> None:
        self.log_likelihood += other.log_likelihood
        for key, amount in other.sums.items():
            self.add(key, amount)


class Expectation(NamedTuple):
    """For each weight: how often it was used, and for a rate, how long it had the chance."""

    counts: np.ndarray
    exposures: np.ndarray

    def slopes(self, values: np.ndarray) -> np.ndarray:
        """The gradient of the log-likelihood."""
        return np.divide(self.counts, values, out=np.zeros(len(values)), where=values > 0) - self.exposures


class Setting:
    """A model with numbers for its weights. Each rate matrix is decomposed once, for all alignments."""

    def __init__(self, model: Model, values: np.ndarray, exit_values: np.ndarray | None = None) -> None:
        self.model, self.values = model, values
        self.exit_values = values if exit_values is None else exit_values
        self.reading: list[float] = values[model.weights.reading].tolist()
        self.power = float(values[model.weights.power][0])
        self._profile_logs: dict[tuple[str, ...], np.ndarray] = {}

    @cached_property
    def processes(self) -> list[Process]:
        weights, found = self.model.weights, []
        for number, chain in enumerate(self.model.grammar.chains):
            initial = np.zeros(chain.space.size)
            initial[weights.initial_states[number]] = self.values[weights.initial[number]]
            rates = weights.rates[number]
            found.append(Process(initial, weights.rate_pairs[number], self.values[rates], self.exit_values[rates]))
        return found

    @cached_property
    def summed_edges(self) -> np.ndarray:
        return self.model.machine.edge_weights(self.values[self.model.weights.rules])

    @cached_property
    def best_edges(self) -> np.ndarray:
        return self.model.machine.edge_weights(self.values[self.model.weights.rules], best=True)

    def profile_logs(self, names: tuple[str, ...]) -> np.ndarray:
        """[word, profile] log weights. A word that is not listed weighs 1."""
        if names not in self._profile_logs:
            grammar = self.model.grammar
            logs = np.zeros(
                (
                    (len(grammar.alphabet.tokens) + 1) ** len(next(iter(grammar.prediction.profiles[names[0]]))),
                    len(names),
                )
            )
            for k, name in enumerate(names):
                logs[self.model.word_numbers[name], k] = np.log(
                    np.maximum(self.values[self.model.weights.profiles[name]], 1e-300)
                )
            self._profile_logs[names] = logs
        return self._profile_logs[names]

    def _is_small(self, chain: int) -> bool:
        return self.model.grammar.chains[chain].space.size < _STATES_WORTH_A_THREAD

    def _gradient(self, tally: Tally, sign: int, chain: int) -> np.ndarray:
        return np.maximum(self.processes[chain].exponential.gradient(tally.sums["rates", chain, sign]), 0.0)

    def expectation(self, tally: Tally, sign: int = 1) -> Expectation:
        """With a `sign` of -1, the counts of the contexts alone, which the gradient must subtract."""
        weights, values = self.model.weights, self.values
        counts, exposures = np.zeros(len(values)), np.zeros(len(values))
        chains = [key[1] for key in tally.sums if key[0] == "rates" and key[2] == sign]
        gradients = dict(
            zip(chains, parallel_map(partial(self._gradient, tally, sign), chains, self._is_small), strict=True)
        )
        for key, amount in tally.sums.items():
            match key:
                case ("rules",) if sign > 0:
                    counts[weights.rules] = amount
                case ("labels", name, row) if sign > 0:
                    counts[weights.labels[name, row]] = amount
                case ("words", names) if sign > 0:
                    for name, found in zip(names, amount.T, strict=True):
                        counts[weights.profiles[name]] += found[self.model.word_numbers[name]]
                case ("reading", side) if side == sign:
                    counts[weights.reading] = amount * values[weights.reading]
                case ("power",) if sign > 0:
                    # A power has no counts. These give the right slope, and a curvature that grows with the data.
                    counts[weights.power], exposures[weights.power] = (
                        amount[0],
                        (amount[0] - amount[1]) / max(self.power, 1e-300),
                    )
                case ("draws", side) if side == sign:
                    counts[: len(amount)] += amount
                case ("initial", chain, side) if side == sign:
                    counts[weights.initial[chain]] += (
                        amount[weights.initial_states[chain]] * values[weights.initial[chain]]
                    )
                case ("rates", chain, side) if side == sign:
                    gradient = gradients[chain]
                    sources, targets = weights.rate_pairs[chain]
                    counts[weights.rates[chain]] = gradient[sources, targets] * values[weights.rates[chain]]
                    exposures[weights.rates[chain]] = gradient[sources, sources]
        return Expectation(counts, exposures)

    def chain_counts(self, tally: Tally) -> list[ChainCounts]:
        weights, counts, found = self.model.weights, self.expectation(tally).counts, []
        for number, chain in enumerate(self.model.grammar.chains):
            starts, waits = np.zeros((2, chain.space.size))
            starts[weights.initial_states[number]] = counts[weights.initial[number]]
            if ("rates", number, 1) in tally.sums:
                waits = self._gradient(tally, 1, number).diagonal()[: len(waits)]
            changes = zip(chain.rates, counts[weights.rates[number]].tolist(), strict=True)
            found.append(ChainCounts(starts, waits, {pair: count for pair, count in changes if pair[0] != pair[1]}))
        return found
