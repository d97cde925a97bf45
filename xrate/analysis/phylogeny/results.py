"""A tree that was searched for, with its model and all that is known of it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xrate.analysis.annotation import annotate
from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.outputs import Outputs
from xrate.analysis.phylogeny.model_choice import Candidate
from xrate.analysis.result import Result
from xrate.formats.newick import format_newick
from xrate.infer.inference import Inference
from xrate.infer.lineages import EVERY_BRANCH
from xrate.infer.substitution_rates import emission_rates
from xrate.learn.criteria import aic, bic
from xrate.model.alignment import Alignment
from xrate.model.errors import plural
from xrate.model.text import code_points, from_code_points
from xrate.model.tree import Tree

LEAST_ALTERNATIVE = 0.01


class PartitionModel(NamedTuple):
    """The fitted `grammar` of the `columns` of one partition, which are its `alignment`, on the tree.

    `speed` is its substitutions per site in a unit of length. `candidates` are the models that were tried, best first.
    """

    name: str
    model: str
    grammar: PhyloGrammar
    alignment: Alignment
    columns: np.ndarray
    log_likelihood: float
    speed: float
    parameters: dict[str, float]
    candidates: list[Candidate]


class TreeTest(NamedTuple):
    """A tree with fitted lengths, how far its log-likelihood is below the best one's, and the AU test's p-value."""

    name: str
    tree: Tree
    log_likelihood: float
    loss: float
    p_value: float


class AncestralSite(NamedTuple):
    """`column` counts from 0. `states` are the residues or codons of at least 1%, likeliest first, given `presence`."""

    node: str
    column: int
    presence: float
    states: list[tuple[str, float]]


@dataclass(frozen=True, eq=False, repr=False)
class Phylogeny:
    """The lengths of `tree` are in substitutions per site, and its inner labels are its `supports`, joined by slashes.

    Each of those has a percentage for each node, or NaN. `identical` maps each row that was set aside to its twin.
    """

    alignment: Alignment
    tree: Tree
    partitions: Sequence[PartitionModel]
    free_parameters: int
    sites: int
    rounds: int
    supports: Mapping[str, np.ndarray] = field(default_factory=dict)
    identical: Mapping[str, str] = field(default_factory=dict)
    tests: Sequence[TreeTest] = ()

    @property
    def log_likelihood(self) -> float:
        return math.fsum(each.log_likelihood for each in self.partitions)

    @property
    def aic(self) -> float:
        return aic(self.log_likelihood, self.free_parameters)

    @property
    def bic(self) -> float:
        return bic(self.log_likelihood, self.free_parameters, self.sites)

    @property
    def model(self) -> str:
        """For several partitions, their models with commas between."""
        return ",".join(each.model for each in self.partitions)

    @property
    def newick(self) -> str:
        return format_newick(self.tree)

    @cached_property
    def _reconstructions(self) -> list[Result]:
        outputs = Outputs(annotation=False, ancestors=True)
        return [next(annotate(each.grammar, each.alignment, outputs=outputs)) for each in self.partitions]

    @property
    def _ancestor_names(self) -> list[str]:
        return [name for name, below in zip(self.tree.display_names, self.tree.children, strict=True) if below]

    def ancestors(self) -> dict[str, str]:
        """The likeliest sequence of each inner node, with gaps. `A::B` names the common ancestor of A and B."""
        rows = {name: np.full(self.alignment.width, ord("-"), np.uint32) for name in self._ancestor_names}
        for partition, result in zip(self.partitions, self._reconstructions, strict=True):
            own = result.with_ancestral_rows().rows
            for name, row in rows.items():
                row[partition.columns] = code_points(own[name])
        return {name: from_code_points(row) for name, row in rows.items()}

    def ancestral_sites(self) -> Iterator[AncestralSite]:
        """Every site of every inner node."""
        for name in self._ancestor_names:
            sites = []
            for partition, result in zip(self.partitions, self._reconstructions, strict=True):
                assert result.ancestors
                posteriors = result.ancestors.posteriors(name)
                columns = partition.columns[result.ancestors.columns[:, 0]].tolist()
                presences = result.ancestors.presence(name).tolist()
                for column, presence, chances in zip(columns, presences, posteriors.values.tolist(), strict=True):
                    states = zip(posteriors.labels[1] or (), chances, strict=True)
                    likely = sorted(
                        (each for each in states if each[1] >= LEAST_ALTERNATIVE), key=lambda each: -each[1]
                    )
                    sites.append(AncestralSite(name, column, presence, likely))
            yield from sorted(sites)

    def site_rates(self) -> np.ndarray:
        """Each column's posterior mean rate, where the tree's lengths are for a rate of 1; NaN if it was skipped."""
        rates = np.full(self.alignment.width, np.nan)
        for partition in self.partitions:
            (model,) = partition.grammar.models([])
            inference = Inference(model.as_written, partition.alignment)
            own = np.zeros(partition.alignment.width)
            for state, emission in model.emissions.items():
                rate = emission_rates(model.as_written, emission)[0] * model.machine.period / len(emission.emitted)
                own += rate * sum(inference.column_posteriors(state, slot) for slot in emission.emitted)
            kept = inference.problem.kept
            rates[partition.columns[kept]] = own[kept] * model.grammar.branch_speeds.get(EVERY_BRANCH, 1.0)
        return rates

    def summary(self) -> dict[str, Any]:
        """What `--json` writes."""
        branches = []
        for node in range(1, len(self.tree)):
            known = {kind: float(values[node]) for kind, values in self.supports.items() if not np.isnan(values[node])}
            if known:
                branches.append({"node": self.tree.display_names[node], "length": self.tree.lengths[node], **known})
        partitions = [
            {
                "name": each.name,
                "model": each.model,
                "columns": len(each.columns),
                "log_likelihood": each.log_likelihood,
                "speed": each.speed,
                "params": each.parameters,
                "candidates": [candidate._asdict() for candidate in each.candidates],
            }
            for each in self.partitions
        ]
        return {
            "id": self.alignment.name,
            "tree": self.newick,
            "model": self.model,
            "log_likelihood": self.log_likelihood,
            "free_parameters": self.free_parameters,
            "sites": self.sites,
            "aic": self.aic,
            "bic": self.bic,
            "rounds": self.rounds,
            "partitions": partitions,
            "identical": dict(self.identical),
            "supports": branches,
            "tests": [test._asdict() | {"tree": format_newick(test.tree)} for test in self.tests],
        }

    def __repr__(self) -> str:
        size = plural(len(self.tree.leaves), "row")
        return f"<Phylogeny of {size} under {self.model}: log-likelihood {self.log_likelihood:.4f}>"
