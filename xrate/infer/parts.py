"""The parts of the score table that depend on weights. Each fills its entries, and turns their uses into counts."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from xrate.infer.model import Emitter, Setting, Tally
from xrate.model.chain import Chain, HybridChain
from xrate.model.grammar import GapModel
from xrate.phylo.evolution import Evolution, Flows
from xrate.phylo.gap_model import GapHistories
from xrate.phylo.sites import Sites
from xrate.phylo.voting import RowVotes
from xrate.runtime.lazy import lazy

_NEGLIGIBLE_USE = 1e-11


@dataclass
class Pass:
    """One evaluation. `weights` and `branches` say which gradients are wanted."""

    setting: Setting
    lengths: np.ndarray
    evolutions: dict[Chain | HybridChain, Evolution]
    weights: bool = False
    branches: bool = False

    @property
    def moves_chains(self) -> bool:
        return self.branches or (self.weights and not self.setting.model.chains_are_fixed)


class Part(Protocol):
    def fill(self, table: np.ndarray, now: Pass) -> None: ...

    def count(self, table: np.ndarray, uses: np.ndarray, now: Pass) -> Tally: ...


def _scaled(logs: np.ndarray, factor: float) -> np.ndarray:
    return logs if factor == 1 else np.multiply(logs, factor, out=np.full(len(logs), -np.inf), where=logs > -np.inf)


def _power_counts(setting: Setting, uses: np.ndarray, logs: np.ndarray) -> Tally:
    if setting.model.grammar.prediction.emission_power == 1:
        return Tally()
    return Tally(0.0, {("power",): np.array([uses.sum(), (uses * logs).sum()])})


@dataclass
class SitePart:
    """An emitter's likelihoods, from entry `first` of the table on. Only the `needed` sites can be in any parse."""

    emitter: Emitter
    sites: Sites
    needed: np.ndarray
    first: int
    row: int
    _kept: tuple[np.ndarray, np.ndarray] | None = field(default=None, repr=False)

    @lazy
    def entries(self) -> np.ndarray:
        return self.first + self.needed

    def vectors(self, setting: Setting) -> np.ndarray:
        return self.sites.vectors(self.emitter.chain.space.size, *setting.reading)

    def fill(self, table: np.ndarray, now: Pass) -> None:
        if self._kept and self._kept[0] is now.lengths:
            logs = self._kept[1]
        else:
            logs = now.evolutions[self.emitter.chain].log_likelihoods(
                self.sites, self.vectors(now.setting), self.needed
            )
            self._kept = (now.lengths, logs) if now.setting.model.chains_are_fixed else None
        table[self.entries] = _scaled(logs, self.emitter.sign * now.setting.power)

    def count(self, table: np.ndarray, uses: np.ndarray, now: Pass) -> Tally:
        """If chains move, this also fills the entries that are used."""
        used = np.flatnonzero(uses[self.entries] > _NEGLIGIBLE_USE)
        tally, setting, entries = Tally(), now.setting, self.entries[used]
        if now.moves_chains:
            evolution, vectors = now.evolutions[self.emitter.chain], self.vectors(setting)
            flows = evolution.flows(self.sites, vectors, self.needed[used], uses[entries] * setting.power)
            table[entries] = _scaled(flows.log_likelihoods, self.emitter.sign * setting.power)
            if now.weights:
                self._count_weights(tally, evolution, flows, setting)
            if now.branches and evolution.topology.size:
                sign, emissions = self.emitter.sign, uses[entries].sum()
                tally.add(("lengths",), sign * evolution.length_gradient(flows, len(now.lengths)))
                tally.add(("traffic",), sign * emissions * evolution.mean_rates(len(now.lengths)))
                tally.add(("emissions",), emissions * (sign > 0))
        tally.absorb(_power_counts(setting, uses[entries], table[entries]))
        return tally

    def _count_weights(self, tally: Tally, evolution: Evolution, flows: Flows, setting: Setting) -> None:
        numbers, sign = setting.model.components(self.emitter.chain), self.emitter.sign
        tally.add(("initial", numbers[evolution.root_process], sign), flows.initial)
        for position, projected in evolution.projections(flows).items():
            tally.add(("rates", numbers[position], sign), projected)
        if setting.model.grammar.reading.residue_error != 0:
            # The vectors are polynomials in the two chances, so a tiny imaginary step gives their exact slopes.
            right, wrong = setting.reading
            states = self.emitter.chain.space.size
            slopes = evolution.vector_gradient(flows)
            steps = self.sites.vectors(states, right + 1e-30j, wrong), self.sites.vectors(states, right, wrong + 1e-30j)
            tally.add(("reading", sign), np.array([(slopes * step.imag).sum() * 1e30 for step in steps]))


@dataclass
class DrawPart:
    """A single sequence has no branches, so this stands in for all its site parts of one `sign`.

    Entry `entries[owners[k]]` of the table gains `shares[k]` times the initial probability `weights[k]`.
    """

    sign: int
    entries: np.ndarray
    owners: np.ndarray
    weights: np.ndarray
    shares: np.ndarray

    def _terms(self, setting: Setting) -> tuple[np.ndarray, np.ndarray]:
        """Variational training weighs by means that sum to less than one, which a context must not undo."""
        terms = (setting.values if self.sign > 0 else setting.exit_values)[self.weights] * self.shares
        return terms, np.bincount(self.owners, terms, len(self.entries))

    def fill(self, table: np.ndarray, now: Pass) -> None:
        with np.errstate(divide="ignore"):
            table[self.entries] = _scaled(np.log(self._terms(now.setting)[1]), self.sign * now.setting.power)

    def count(self, table: np.ndarray, uses: np.ndarray, now: Pass) -> Tally:
        setting, used = now.setting, uses[self.entries]
        tally, (terms, chances) = (
            _power_counts(setting, used[used > 0], table[self.entries[used > 0]]),
            self._terms(setting),
        )
        draws = terms * (setting.power * used / np.maximum(chances, 1e-300))[self.owners]
        tally.add(("draws", self.sign), np.bincount(self.weights, draws, setting.model.weights.generative.stop))
        return tally


@dataclass
class LabelPart:
    """A probabilistic annotation. `agreement[label, word]` says which labels explain each word of the row."""

    key: tuple[str, str]
    agreement: np.ndarray
    entries: slice

    def _values(self, now: Pass) -> np.ndarray:
        return now.setting.values[now.setting.model.weights.labels[self.key]]

    def fill(self, table: np.ndarray, now: Pass) -> None:
        with np.errstate(divide="ignore"):
            table[self.entries] = np.log(self._values(now) @ self.agreement)

    def count(self, table: np.ndarray, uses: np.ndarray, now: Pass) -> Tally:
        shares = uses[self.entries] / np.maximum(self._values(now) @ self.agreement, 1e-300)
        return Tally(0.0, {("labels", *self.key): self._values(now) * (self.agreement @ shares)})


@dataclass
class GapPart:
    model: GapModel
    histories: GapHistories
    entries: slice

    def fill(self, table: np.ndarray, now: Pass) -> None:
        table[self.entries] = self.histories.log_weights(self.model, now.lengths)

    def count(self, table: np.ndarray, uses: np.ndarray, now: Pass) -> Tally:
        if not now.branches:
            return Tally()
        return Tally(0.0, {("lengths",): self.histories.length_gradient(self.model, now.lengths, uses[self.entries])})


@dataclass
class VotePart:
    """All the profiles that are read through places of one shape. Their entries are [site, profile]."""

    profiles: tuple[str, ...]
    votes: RowVotes
    entries: slice

    def fill(self, table: np.ndarray, now: Pass) -> None:
        table[self.entries] = self.votes.averages(now.setting.profile_logs(self.profiles)).ravel()

    def count(self, table: np.ndarray, uses: np.ndarray, now: Pass) -> Tally:
        if not now.weights:
            return Tally()
        return Tally(
            0.0, {("words", self.profiles): self.votes.word_counts(uses[self.entries].reshape(-1, len(self.profiles)))}
        )
