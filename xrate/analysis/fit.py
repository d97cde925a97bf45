"""A trained grammar, and how well it fits."""

import math
import os
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xrate.analysis.arguments import PathLike
from xrate.analysis.fit_counts import Counts, labelled_counts, training_record
from xrate.analysis.grammars import PhyloGrammar, RateMatrix
from xrate.formats.files import write_text
from xrate.formats.newick import format_newick
from xrate.formats.tables import html_table
from xrate.infer.model import Setting
from xrate.infer.problem import Problem
from xrate.language.writer import TrainingRecord, format_grammars
from xrate.learn.criteria import aic, bic
from xrate.learn.degrees_of_freedom import degrees_of_freedom
from xrate.learn.scopes import Unit, scope_of
from xrate.learn.standard_errors import standard_errors
from xrate.learn.substitution_units import Rescaling
from xrate.learn.training import Round, Trainer
from xrate.model.alignment import Alignment
from xrate.model.errors import plural
from xrate.model.grammar import Grammar
from xrate.model.pack import Pack
from xrate.model.units import LOG_2
from xrate.runtime.threads import parallel_map

__all__ = ["Counts", "Fit"]

_SHOWN_PARAMETERS = 20


class _Size(NamedTuple):
    """The number of columns, and what the 1/k of ambiguity codes takes from each alignment's score."""

    columns: int
    ambiguity_costs: np.ndarray


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """All logs are natural. During training, `is_best` says whether no earlier round was better.

    Like other programs, `log_likelihood` reads an ambiguity code as "any of its tokens". `score` and those of `history`
    give each of its k tokens 1/k, as `xrate.score` does.
    """

    source: PhyloGrammar
    inputs: Sequence[Alignment]
    trainer: Trainer
    reached: Round
    scores: tuple[float, ...]
    is_best: bool = True
    rescaling: Rescaling | None = None

    @property
    def history(self) -> np.ndarray:
        """The score at the start and after each round."""
        return np.array(self.scores)

    @property
    def rounds(self) -> int:
        return len(self.scores) - 1

    @property
    def score(self) -> float:
        return self.reached.estimate.log_likelihood

    @property
    def free_energy(self) -> float | None:
        return self.reached.objective if self.trainer.options.variational else None

    @property
    def conditional_objective(self) -> float | None:
        return self.reached.objective if self.trainer.objective.contrast else None

    def _grammar_at(self, values: np.ndarray, tree: int) -> Grammar:
        model = self.trainer.data.model
        grammar = model.weights.written_into(model.grammar, values)
        speeds = self.rescaling.branch_speeds[tree] if self.rescaling else grammar.branch_speeds
        return replace(grammar, branch_speeds=speeds, training=replace(grammar.training, fitted_trees={}))

    @cached_property
    def grammar(self) -> PhyloGrammar:
        """A parameter that differs between alignments has its mean here, but each is annotated with its own."""
        data = self.trainer.data
        values = self.reached.values
        first_tree = min(data.trees_with_branches, default=0)
        mean = self._grammar_at(values.mean(axis=0), first_tree)
        if any(unit.partition is not None for unit in data.space.units):
            return replace(self.source.holding(mean), has_partition_values=True)
        own: dict[str, dict[str, Grammar]] = {}
        for number, unit in enumerate(data.space.units):
            if unit.alignment is not None:
                alignment = self.inputs[unit.alignment]
                by_name = own.setdefault(alignment.digest, {})
                by_name[alignment.name] = self._grammar_at(values[number], unit.alignment)
        return self.source.holding(mean, own=own)

    @cached_property
    def _trees_by_input(self) -> list[int]:
        """The number in the corpus of each input, or of the pack that holds it."""
        numbers = []
        for number, item in enumerate(self.trainer.corpus.alignments):
            inputs_held = len(item.members) if isinstance(item, Pack) else 1
            numbers += [number] * inputs_held
        return numbers

    @cached_property
    def alignments(self) -> list[Alignment]:
        """The inputs with their trees, which have new lengths if those were fitted."""
        lengths = self.rescaling.lengths if self.rescaling else self.reached.estimate.lengths
        found = []
        for alignment, number in zip(self.inputs, self._trees_by_input, strict=True):
            if alignment.tree and lengths[number] is not alignment.tree.lengths and len(alignment.tree) > 1:
                alignment = alignment.with_tree(alignment.tree.with_lengths(lengths[number]))
            found.append(alignment)
        return found

    @cached_property
    def _size(self) -> _Size:
        columns, costs = self.trainer.corpus.measure()
        power = self.reached.estimate.values[0, self.trainer.data.model.weights.power]
        return _Size(columns, costs * power)

    @property
    def log_likelihood(self) -> float:
        return self.score + float(self._size.ambiguity_costs.sum())

    def _of_sequences_in(self, pack: Pack, setting: Setting) -> np.ndarray:
        alphabet = setting.model.grammar.alphabet
        (symbols,) = pack.encode(alphabet)
        running_costs = np.append(0.0, np.cumsum(alphabet.ambiguity_costs[symbols]))
        costs = np.diff(running_costs[pack.records])[:, 0]
        return Problem(setting.model, pack).record_scores(setting) + setting.power * costs

    @cached_property
    def log_likelihoods(self) -> np.ndarray:
        """For each alignment; -inf for one that the grammar cannot produce, which was left out."""
        corpus = self.trainer.corpus
        estimate = self.reached.estimate
        used = {piece.owner for piece in corpus.pieces}
        setting = Setting(corpus.model, estimate.values[0])
        costs = self._size.ambiguity_costs

        def of_item(number: int) -> np.ndarray:
            item = corpus.alignments[number]
            if isinstance(item, Pack):
                return self._of_sequences_in(item, setting)
            if number not in used:
                return np.array([-np.inf])
            return np.array([estimate.trees[number].log_likelihood + costs[number]])

        def is_light(number: int) -> bool:
            return not isinstance(corpus.alignments[number], Pack)

        by_item = parallel_map(of_item, range(len(corpus.alignments)), is_light)
        return np.concatenate(list(by_item))

    @cached_property
    def _distinct_names(self) -> list[str]:
        """Alignments that share a name get their numbers too."""
        counts = Counter(each.name for each in self.inputs)
        return [each.name if counts[each.name] == 1 else f"{each.name} {k}" for k, each in enumerate(self.inputs, 1)]

    def _label(self, name: str, owner: Unit) -> str:
        described = owner.describe(self._distinct_names)
        return f"{name}[{described}]" if described else name

    @cached_property
    def parameters(self) -> dict[str, float]:
        """The named parameters, and the plain numbers that training may change.

        One that is not shared comes once for each alignment or partition, as in `omega[adh]`.
        """
        data = self.trainer.data
        by_unit = self.reached.values[:, data.source.first_parameter :].T.tolist()
        groups = [group.names for group in data.source.groups]
        groups += [tuple(group.words) for group in data.model.grammar.parameters.counted]
        scopes = {name: scope_of(names, data.options.scopes) for names in groups for name in names}
        found = {}
        for name, values in zip(data.source.names, by_unit, strict=True):
            if name not in data.undetermined:
                for unit, value in zip(data.space.units, values, strict=True):
                    found[self._label(name, unit.under(scopes.get(name, "")))] = value
        return found

    @property
    def _free_names(self) -> list[str]:
        return list(map(self._label, self.trainer.space.names, self.trainer.space.owners))

    @property
    def estimates(self) -> dict[str, float]:
        """Those of `parameters` that were free."""
        return {name: self.parameters[name] for name in self._free_names}

    @cached_property
    def free_parameters(self) -> int:
        return degrees_of_freedom(self.trainer.data)

    @property
    def sites(self) -> int:
        """Columns, or codons for a grammar that emits only codons."""
        return self._size.columns // self.trainer.data.model.machine.period

    @property
    def aic(self) -> float:
        return aic(self.log_likelihood, self.free_parameters)

    @property
    def bic(self) -> float:
        return bic(self.log_likelihood, self.free_parameters, self.sites)

    @property
    def chains(self) -> list[RateMatrix]:
        return self.grammar.chains

    @cached_property
    def counts(self) -> list[Counts]:
        return labelled_counts(self.trainer.data.model, self.reached.estimate)

    def standard_errors(self) -> dict[str, float]:
        """For each free parameter; inf where the data do not determine it. Each costs two passes over the data."""
        space = self.trainer.space
        objective = self.trainer.objective
        values = space.free_values(self.reached.values)
        best = objective.at(values, self.reached.estimate.lengths)
        # The others are measured against the rate that is held, so it is the one that the data say most about.
        precisions = (best.curvature * best.position**2)[: len(space)]
        sets_time = np.zeros(len(space), bool)
        for clock in self.trainer.data.idle_clocks:
            sets_time[np.argmax(precisions * (clock.exponents != 0))] = True
        errors = standard_errors(objective, best, sets_time)
        # The free probabilities of a group are shares of what its fixed members leave.
        errors *= space.gather(np.ones(space.start.shape), power=1) / space.sharers
        names = self._free_names
        return {names[number]: float(errors[number]) for number in np.flatnonzero(~sets_time)}

    def cheeseman_stutz(self) -> float:
        from xrate.learn.bayes import MeanField

        estimate = self.reached.estimate
        field = MeanField(self.trainer.space, self.trainer.pseudocounts)
        return field.cheeseman_stutz(self.log_likelihood, estimate.values, estimate.emitted)

    def summary(self, *, standard_errors: bool = False, cheeseman_stutz: bool = False) -> dict[str, Any]:
        """What `--json` writes."""
        summary: dict[str, Any] = {
            "grammar": self.trainer.data.model.grammar.name,
            "options": self.source.options_given,
            "log_likelihood": self.log_likelihood,
            "params": self.parameters,
        }
        if standard_errors:
            summary["standard_errors"] = {name: _finite(error) for name, error in self.standard_errors().items()}
        summary |= {"free_parameters": self.free_parameters, "sites": self.sites, "aic": self.aic, "bic": self.bic}
        summary["rounds"] = self.rounds
        if self.free_energy is not None:
            summary["free_energy"] = self.free_energy + self.log_likelihood - self.score
        if self.conditional_objective is not None:
            summary["conditional_objective"] = self.conditional_objective
        if cheeseman_stutz:
            summary["cheeseman_stutz"] = self.cheeseman_stutz()
        summary["alignments"] = [
            {"id": each.name, "log_likelihood": _finite(score), "tree": format_newick(each.tree) if each.tree else None}
            for each, score in zip(self.alignments, self.log_likelihoods.tolist(), strict=True)
        ]
        return summary

    def record(self, notes: tuple = ()) -> TrainingRecord:
        """The expected counts, as a written grammar holds them."""
        return training_record(self.trainer.space, self.reached.estimate, notes)

    def to_resume(self, sources: Sequence[str] = ()) -> tuple[Grammar, TrainingRecord]:
        """The grammar with the trees that were fitted, and a record of its training on the files `sources`."""
        fitted = self.trainer.data.branches.nodes
        trees = {
            alignment.digest: format_newick(alignment.tree)
            for alignment, number in zip(self.alignments, self._trees_by_input, strict=True)
            if number in fitted and alignment.tree
        }
        grammar = self.grammar.definition
        notes: list[tuple] = [("unix-time", str(int(time.time()))), ("final-bits", f"{self.score / LOG_2:.4f}")]
        notes.append(("alignment-filename", *sources))
        if self.trainer.options.scopes:
            own_values = [(name, f"{value:.12g}") for name, value in self.parameters.items() if "[" in name]
            notes.append(("own-values", *own_values))
        with_trees = replace(grammar, training=replace(grammar.training, fitted_trees=trees))
        return with_trees, self.record(tuple(notes))

    def write(self, path: PathLike) -> None:
        """Write what `-t` does: the grammar, its expected counts, and any fitted trees, from which training resumes."""
        grammar, record = self.to_resume()
        write_text(os.fspath(path), format_grammars([grammar], [record]))

    def __repr__(self) -> str:
        name = self.trainer.data.model.grammar.name
        return f"<Fit {name}: log-likelihood {self.log_likelihood:.4f} after {plural(self.rounds, 'round')}>"

    def _repr_html_(self) -> str:
        rows = [(name, f"{value:.6g}") for name, value in self.parameters.items()]
        if len(rows) > _SHOWN_PARAMETERS:
            rows[_SHOWN_PARAMETERS:] = [(f"and {len(rows) - _SHOWN_PARAMETERS:,} more", "")]
        return html_table([("parameter", "value"), *rows], repr(self)[1:-1])
