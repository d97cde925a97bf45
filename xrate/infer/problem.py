"""One alignment under one model: its chart at any setting, and its E-step."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeVar

import numpy as np

from xrate.infer.factors import Factors, SitePart
from xrate.infer.lineages import choose_components
from xrate.infer.model import Model, Setting, Tally
from xrate.model.alignment import Alignment
from xrate.model.chain import Chain, HybridChain
from xrate.model.errors import AlignmentError
from xrate.model.tree import Tree
from xrate.parse.chart import Chart
from xrate.parse.hmm import HmmChart
from xrate.parse.scfg import ScfgChart
from xrate.parse.spans import Spans
from xrate.phylo.evolution import Evolution, Flows
from xrate.phylo.sites import Columns
from xrate.phylo.topology import Topology
from xrate.runtime.memory import physical_memory
from xrate.runtime.threads import parallel_map

R = TypeVar("R")
Evolutions = dict[Chain | HybridChain, Evolution]

_NEGLIGIBLE_USE = 1e-11
_NO_TREE = Tree((-1,), ("",), np.zeros(1))


def _check_memory(model: Model, alignment: Alignment, spans: Spans) -> None:
    layouts = {emitter.layout for emitter in model.emitters}
    needed = 20 * int((spans.upper - spans.lower).sum()) + spans.count * (len(spans.lower) + 24 * len(layouts) + 24)
    if needed > physical_memory() or spans.count >= 2**31:
        remedy = "split the alignment" if spans.direction else "limit the span of a structure with -l, as in -l 300"
        cause = (
            f"{alignment.name} has {alignment.width:,} columns, which need {needed / 1e9:,.0f} GB of memory; {remedy}"
        )
        raise AlignmentError(cause, alignment.origin)


class Problem:
    """Everything that does not change with the weights or the branch lengths is worked out here, once."""

    def __init__(self, model: Model, alignment: Alignment, prune: bool = True) -> None:
        self.model, self.alignment = model, alignment
        self.tree = alignment.tree or _NO_TREE
        self.spans = Spans(model.machine, alignment.width, model.band)
        _check_memory(model, alignment, self.spans)
        self.topology = Topology(self.tree, list(alignment.rows))
        self.columns = Columns(alignment.encode(model.grammar.alphabet), model.grammar.alphabet)
        self.factors = Factors(model, alignment, self.tree, self.columns, self.spans, prune)
        self.choices: dict[Chain | HybridChain, np.ndarray] = {
            hybrid: choose_components(hybrid, self.tree, alignment) for hybrid in model.grammar.hybrids
        }

    def evolution(
        self, chain: Chain | HybridChain, setting: Setting, lengths: np.ndarray, topology: Topology
    ) -> Evolution:
        processes = [setting.processes[number] for number in self.model.components(chain)]
        return Evolution(topology, lengths, processes, self.choices.get(chain))

    def _evolutions(self, setting: Setting, lengths: np.ndarray) -> Evolutions:
        return {chain: self.evolution(chain, setting, lengths, self.topology) for chain, _, _ in self.model.emitters}

    def _map_parts(self, function: Callable[[SitePart], R], evolutions: Evolutions) -> Iterator[tuple[SitePart, R]]:
        """Threads share out the chains, unless a chain has enough sites for them to share out instead."""
        parts = [part for part in self.factors.site_parts if len(part.needed)]
        chunks = [len(part.needed) / evolutions[part.emitter.chain].chunk_size() for part in parts]
        by_chain = sum(chunks) > 0.5 and max(chunks) < len(parts)
        return zip(parts, (parallel_map if by_chain else map)(function, parts), strict=True)

    def _fill_non_sites(self, setting: Setting, lengths: np.ndarray) -> np.ndarray:
        table = self.factors.fixed.copy()
        for labels in self.factors.label_parts:
            with np.errstate(divide="ignore"):
                table[labels.entries] = np.log(setting.values[self.model.weights.labels[labels.key]] @ labels.agreement)
        for gaps in self.factors.gap_parts:
            table[gaps.entries] = gaps.histories.log_weights(gaps.model, lengths)
        return table

    @staticmethod
    def _signed(part: SitePart, logs: np.ndarray) -> np.ndarray:
        return logs if part.emitter.sign > 0 else np.where(logs > -np.inf, -logs, -np.inf)

    def _table(self, setting: Setting, lengths: np.ndarray, evolutions: Evolutions) -> np.ndarray:
        def likelihoods(part: SitePart) -> np.ndarray:
            return evolutions[part.emitter.chain].log_likelihoods(part.sites, part.vectors, part.needed)

        table = self._fill_non_sites(setting, lengths)
        for part, logs in self._map_parts(likelihoods, evolutions):
            table[part.entries] = self._signed(part, logs)
        return table

    def table(self, setting: Setting) -> np.ndarray:
        return self._table(setting, self.tree.lengths, self._evolutions(setting, self.tree.lengths))

    def chart(self, table: np.ndarray, edge_weights: np.ndarray, best: bool = False) -> Chart:
        kind = HmmChart if self.spans.direction else ScfgChart
        return kind(self.model.machine, self.spans, self.factors.lookup, table, edge_weights, best)

    @cached_property
    def _only_parse(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The counts of edges and entries if just one parse is possible, so that no round need parse again."""
        chart = self.chart(self.factors.fixed, np.ones(len(self.model.machine.targets)))
        if not abs(chart.log_weight) < 0.1:
            return None
        chart.count()
        return chart.edge_counts, chart.table_counts

    def expect(
        self,
        setting: Setting,
        lengths: np.ndarray,
        *,
        weights: bool = True,
        branches: bool = False,
        cooling: float = 1.0,
    ) -> Tally:
        """The log-likelihood, with what is needed for its gradient in the `weights` and the `branches`.

        A `cooling` below 1 flattens the posterior over parses by that power.
        """
        evolutions, tally, edges = self._evolutions(setting, lengths), Tally(), setting.summed_edges
        if self._only_parse:
            table, (edge_counts, table_counts) = self._fill_non_sites(setting, lengths), self._only_parse
        else:
            table = self._table(setting, lengths, evolutions)
            chart = self.chart(table, edges) if cooling == 1 else self.chart(table * cooling, edges**cooling)
            if chart.log_weight == -math.inf:
                return Tally(-math.inf)
            chart.count()
            tally.log_likelihood, edge_counts, table_counts = chart.log_weight, chart.edge_counts, chart.table_counts

        def count(part: SitePart) -> tuple[np.ndarray, np.ndarray, Tally]:
            used = np.flatnonzero(table_counts[part.entries] > _NEGLIGIBLE_USE)
            evolution, uses = evolutions[part.emitter.chain], table_counts[part.entries[used]]
            flows = evolution.flows(part.sites, part.vectors, part.needed[used], uses)
            return used, flows.log_likelihoods, self._tally_flows(part, evolution, flows, uses.sum(), weights, branches)

        for part, (used, logs, found) in self._map_parts(count, evolutions):
            table[part.entries[used]] = self._signed(part, logs)
            tally.absorb(found)
        if self._only_parse:
            with np.errstate(divide="ignore"):
                logs, uses = np.concatenate([table, np.log(edges)]), np.concatenate([table_counts, edge_counts])
            tally.log_likelihood = cooling * float((logs[uses > 0] * uses[uses > 0]).sum())
            if tally.log_likelihood == -math.inf:
                return Tally(-math.inf)
        tally.add(("edges",), edge_counts)
        for labels in self.factors.label_parts:
            values = setting.values[self.model.weights.labels[labels.key]]
            shares = table_counts[labels.entries] / np.maximum(values @ labels.agreement, 1e-300)
            tally.add(("labels", *labels.key), values * (labels.agreement @ shares))
        for gaps in self.factors.gap_parts if branches else ():
            tally.add(("lengths",), gaps.histories.length_gradient(gaps.model, lengths, table_counts[gaps.entries]))
        return tally

    def _tally_flows(
        self, part: SitePart, evolution: Evolution, flows: Flows, uses: float, weights: bool, branches: bool
    ) -> Tally:
        tally, sign, numbers = Tally(), part.emitter.sign, self.model.components(part.emitter.chain)
        if weights:
            tally.add(("initial", numbers[evolution.root_process], sign), flows.initial)
            for position, projected in evolution.projections(flows).items():
                tally.add(("rates", numbers[position], sign), projected)
        if branches and self.topology.size:
            tally.add(("lengths",), sign * evolution.length_gradient(flows, len(self.tree)))
            tally.add(("traffic",), sign * uses * evolution.mean_rates(len(self.tree)))
            tally.add(("emissions",), np.array(uses if sign > 0 else 0.0))
        return tally
