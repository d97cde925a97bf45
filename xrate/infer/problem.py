"""One alignment under one model: its chart at any setting, and its E-step."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from xrate.infer.factors import Factors
from xrate.infer.lineages import choose_components
from xrate.infer.model import Model, Setting, Tally
from xrate.infer.parts import Part, Pass
from xrate.infer.skipping import as_read
from xrate.model.alignment import Alignment
from xrate.model.chain import Chain, HybridChain
from xrate.model.errors import AlignmentError
from xrate.model.grammar import Emission
from xrate.model.pack import Pack
from xrate.model.tree import Tree
from xrate.parse.chart import Chart, Lookup
from xrate.parse.hmm import HmmChart
from xrate.parse.liveness import Live, live_nodes
from xrate.parse.scfg import ScfgChart
from xrate.parse.spans import Spans
from xrate.phylo.evolution import Evolution
from xrate.phylo.sites import Columns
from xrate.phylo.topology import Topology
from xrate.runtime.lazy import lazy
from xrate.runtime.memory import usable_memory
from xrate.runtime.threads import parallel_map

R = TypeVar("R")

NO_TREE = Tree((-1,), ("",), np.zeros(1))


def _check_memory(model: Model, alignment: Alignment, spans: Spans) -> None:
    layouts = {emitter.layout for emitter in model.emitters}
    needed = 20 * int((spans.upper - spans.lower).sum()) + spans.count * (len(spans.lower) + 24 * len(layouts) + 24)
    if needed > usable_memory() or spans.count >= 2**31:
        remedy = "split the alignment" if spans.direction else "limit the span of a structure with -l, as in -l 300"
        cause = (
            f"{alignment.name} has {alignment.width:,} columns, which need {needed / 1e9:,.0f} GB of memory; {remedy}"
        )
        raise AlignmentError(cause, alignment.origin)


class Problem:
    """Everything that does not change with the weights or the branch lengths is worked out here, once.

    `data` is the alignment less any columns that the grammar skips, and `kept` numbers its columns in the original.
    """

    def __init__(self, model: Model, alignment: Alignment, prune: bool = True) -> None:
        self.model, self.alignment = model, alignment
        self.tree = alignment.tree or NO_TREE
        self.data, self._kept = as_read(model.grammar, alignment)
        records = self.data.records if isinstance(self.data, Pack) else None
        self.spans = Spans(model.machine, self.data.width, model.band, records)
        _check_memory(model, alignment, self.spans)
        self.topology = Topology(self.tree, list(alignment.rows))
        self.columns = Columns(self.data.encode(model.grammar.alphabet), model.grammar.alphabet)
        self.factors = Factors(model, self.data, self.tree, self.columns, self.spans, prune)
        self.choices: dict[Chain | HybridChain, np.ndarray] = {
            hybrid: choose_components(hybrid, self.tree, alignment) for hybrid in model.grammar.hybrids
        }

    @lazy
    def kept(self) -> np.ndarray:
        return np.arange(self.data.width) if self._kept is None else self._kept

    def evolution(
        self, chain: Chain | HybridChain, setting: Setting, lengths: np.ndarray, topology: Topology
    ) -> Evolution:
        processes = [setting.processes[number] for number in self.model.components(chain)]
        return Evolution(topology, lengths, processes, self.choices.get(chain))

    def emitted_columns(self, emission: Emission, cells: np.ndarray | slice) -> list[np.ndarray]:
        """For each terminal that is emitted, its column of `data` at each of these cells."""
        return [
            self.spans.anchors(side)[cells] + offset
            for side, offset in map(emission.offsets.__getitem__, emission.emitted)
        ]

    def _pass(self, setting: Setting, lengths: np.ndarray, weights: bool = False, branches: bool = False) -> Pass:
        chains = (emitter.chain for emitter in self.model.emitters if not self.factors.single)
        return Pass(
            setting,
            lengths,
            {chain: self.evolution(chain, setting, lengths, self.topology) for chain in chains},
            weights,
            branches,
        )

    def _map_parts(self, function: Callable[[Part], R], now: Pass, sites: bool = True) -> list[R]:
        """Threads share out the parts, unless a chain has enough sites for them to share out instead."""
        sites = sites and not self.factors.single
        parts = [part for part in self.factors.site_parts if len(part.needed)] if sites else []
        chunks = [len(part.needed) / now.evolutions[part.emitter.chain].chunk_size() for part in parts]
        by_part = sum(chunks) > 0.5 and max(chunks) < len(parts)
        return list((parallel_map if by_part else map)(function, [*parts, *self.factors.other_parts]))

    def _table(self, now: Pass, sites: bool = True) -> np.ndarray:
        table = self.factors.fixed.copy()
        self._map_parts(lambda part: part.fill(table, now), now, sites)
        return table

    def table(self, setting: Setting) -> np.ndarray:
        return self._table(self._pass(setting, self.tree.lengths))

    def chart(
        self, table: np.ndarray, edge_weights: np.ndarray, best: bool = False, lookup: Lookup | None = None
    ) -> Chart:
        arguments = self.model.machine, self.spans, lookup or self.factors.lookup, table, edge_weights, best
        return HmmChart(*arguments, live=self._live) if self.spans.direction else ScfgChart(*arguments)

    def record_scores(self, setting: Setting) -> np.ndarray:
        """The log-likelihood of each record of a pack."""
        return self.chart(self.table(setting), setting.summed_edges).log_weights

    @lazy
    def _live(self) -> Live | None:
        if not self.spans.is_packed:
            return None
        return live_nodes(self.model.machine, self.spans, self.factors.lookup, self.factors.fixed)

    @lazy
    def _only_parse(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The counts of edges and entries if just one parse is possible, so that no round need parse again."""
        if self._live and len(self._live.states) > 2.5 * self.spans.count:  # it is not worth finding out
            return None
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
        now, tally, edges = self._pass(setting, lengths, weights, branches), Tally(), setting.summed_edges
        table = self._table(now, sites=not (self._only_parse and now.moves_chains))
        if self._only_parse:
            edge_counts, table_counts = self._only_parse
        else:
            chart = self.chart(table, edges) if cooling == 1 else self.chart(table * cooling, edges**cooling)
            if chart.log_weight == -math.inf:
                return Tally(-math.inf)
            chart.count()
            tally.log_likelihood, edge_counts, table_counts = chart.log_weight, chart.edge_counts, chart.table_counts
        tally.add(("rules",), self.model.machine.rule_counts(edge_counts, setting.values[self.model.weights.rules]))
        for found in self._map_parts(lambda part: part.count(table, table_counts, now), now):
            tally.absorb(found)
        if self._only_parse:
            with np.errstate(divide="ignore"):
                logs, uses = np.concatenate([table, np.log(edges)]), np.concatenate([table_counts, edge_counts])
            tally.log_likelihood = cooling * float((logs[uses > 0] * uses[uses > 0]).sum())
        return tally if tally.log_likelihood > -math.inf else Tally(-math.inf)
