"""The states of every node of the tree, given the best parse."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from xrate.infer.inference import Inference
from xrate.model.chain import Chain, HybridChain
from xrate.model.grammar import Emission
from xrate.model.text import code_points
from xrate.phylo.topology import Topology

_BATCH_NUMBERS = 1 << 22


@dataclass
class NodeStates:
    """Some uses of one emit rule. `columns[use, k]` is the kth emitted column; `posteriors` is [node, state, use]."""

    nonterminal: str
    emission: Emission
    chain: Chain | HybridChain
    columns: np.ndarray
    posteriors: np.ndarray

    def _positions(self) -> list[int]:
        return [self.chain.terminals.index(slot.terminal) for slot in self.emission.emitted]

    def letters(self, complement: tuple[str, ...]) -> np.ndarray:
        """[state, k] the code point that each state shows in the kth emitted column."""
        space, states = self.chain.space, range(self.chain.space.size)
        spelt = (
            code_points(
                "".join(
                    (complement if slot.complemented else space.tokens)[space.token_at(s, position)] for s in states
                )
            )
            for slot, position in zip(self.emission.emitted, self._positions(), strict=True)
        )
        return np.column_stack(list(spelt))

    def class_posteriors(self) -> np.ndarray:
        """[node, class, use]"""
        nodes, _, uses = self.posteriors.shape
        return self.posteriors.reshape(nodes, len(self.chain.space.classes), -1, uses).sum(axis=2)

    def class_letters(self) -> np.ndarray:
        """[class, k]"""
        return np.array([code_points(label)[self._positions()] for label in self.chain.space.classes])


class Ancestors:
    """`names` are the tree's nodes in preorder, and then any rows that are not in the tree."""

    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        tree, rows = inference.problem.tree, list(inference.alignment.rows)
        self.topology = Topology(tree, rows, every_node=True)
        self.names = [*tree.display_names, *(rows[row] for row in self.topology.loose_rows)]

    def __iter__(self) -> Iterator[NodeStates]:
        inference, problem, model = self.inference, self.inference.problem, self.inference.model
        parts = {
            state: part
            for part in problem.factors.site_parts
            if part.emitter.sign > 0
            for state in model.emitters[part.emitter]
        }
        for state, emission, all_cells in inference.emissions_used:
            part, name = parts[state], str(model.machine.states[state].name)
            chain = part.emitter.chain
            evolution = problem.evolution(chain, inference.setting, problem.tree.lengths, self.topology)
            batch = max(_BATCH_NUMBERS // (len(self.names) * chain.space.size), 16)
            for cells in np.split(all_cells, range(batch, len(all_cells), batch)):
                posteriors = evolution.node_posteriors(
                    part.sites, part.vectors(inference.setting), problem.factors.lookup.rows[part.row, cells]
                )
                columns = inference.columns_of(emission, cells)
                yield NodeStates(name, emission, chain, columns, posteriors[:, : chain.space.size])
