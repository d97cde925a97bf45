"""A grammar and its training data, made ready: what is free, where it starts, and what the data can determine."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xrate.infer.lineages import choose_components
from xrate.infer.model import Setting
from xrate.infer.problem import NO_TREE
from xrate.language.counted_groups import independent_counts
from xrate.learn.branch_lengths import FreeLengths, LengthBounds
from xrate.learn.identifiability import is_unmarked, lineage_speeds, only_in_rates, unused_parameters
from xrate.learn.options import TrainingOptions
from xrate.learn.parameter_space import Compiled, Parameterisation, ParameterSpace
from xrate.learn.scopes import SHARED, Unit, check_scopes, scope_of, units_of
from xrate.learn.time_scale import RateResponse
from xrate.model.alignment import Alignment
from xrate.model.chain import Chain
from xrate.model.errors import TreeError, some_of
from xrate.model.grammar import Grammar
from xrate.scale.corpus import Corpus, Estimate, pieces_of
from xrate.scale.packs import Packer
from xrate.scale.screening import Fault, faults_in, impossible_pieces, suspects_in_packs

CountedValues = Callable[[Sequence[Alignment]], Mapping[str, float]]


class Clock(NamedTuple):
    """Trees that share one unit of time, and the exponents of the free values that set it."""

    trees: list[int]
    exponents: np.ndarray


def mean_rate(setting: Setting) -> float:
    """Roughly the substitutions per site in a unit of length, without knowing how much each chain is used."""
    rates = [process.mean_rate for process in setting.processes]
    return float(np.mean(rates)) if rates else 0.0


class TrainingSet:
    """`free_lengths` marks the branches to fit in each alignment that has any. `counted` counts frequencies.

    The corpus is without the data that have `faults`, and `start` is None if that leaves nothing. `undetermined`
    names the parameters that are held because the likelihood cannot depend on them.
    """

    def __init__(
        self,
        grammar: Grammar,
        band: int | None,
        alignments: Sequence[Alignment],
        options: TrainingOptions,
        free_lengths: Mapping[Alignment, np.ndarray] | None = None,
        counted: CountedValues | None = None,
        discriminative: bool = False,
        compiled: Compiled | None = None,
    ) -> None:
        self.source = Parameterisation(grammar, band, discriminative, compiled)
        self.model = self.source.model
        self.alignments = alignments
        self.options = options
        self._free_lengths = free_lengths or {}
        self.faults: list[Fault] = []
        self.undetermined: list[str] = []

        check_scopes(options.scopes, self.source.scopable_names(options.fixed))
        period = self.model.machine.period
        self._data_by_unit = [units_of(each, number, options.scopes, period) for number, each in enumerate(alignments)]
        self._unit_numbers = {unit: number for number, unit in enumerate(self._units())}
        self._given = self._counted_apart(counted)
        self.space = self._space(options.fixed)
        self.start = self._screen()
        if self.start and not self.trees_with_branches:
            self._hold(only_in_rates(self.space))
        elif self.start and grammar.hybrids:
            self._hold(self._undetermined_by_lineages())

    def _units(self) -> list[Unit]:
        return list(dict.fromkeys(unit for by_unit in self._data_by_unit for unit in by_unit))

    def _counted_apart(self, counted: CountedValues | None) -> list[dict[str, float]]:
        """Each unit's own values for the counted frequencies that are not shared."""
        given: list[dict[str, float]] = [{} for _ in self._unit_numbers]
        self.counted_count = self.model.grammar.parameters.counted_count
        for group in self.model.grammar.parameters.counted:
            scope = scope_of(group.words, self.options.scopes)
            if scope == SHARED or counted is None:
                continue
            data = defaultdict(list)
            for by_unit in self._data_by_unit:
                for unit, alignment in by_unit.items():
                    data[unit.under(scope)].append(alignment)
            values = {owner: counted(alignments) for owner, alignments in data.items()}
            for unit, own in zip(self._unit_numbers, given, strict=True):
                own.update({name: values[unit.under(scope)][name] for name in group.words})
            self.counted_count += (len(data) - 1) * independent_counts([group])
        return given

    def _space(self, fixed: Collection[str]) -> ParameterSpace:
        return ParameterSpace(self.source, fixed, self.options.scopes, list(self._unit_numbers), self._given)

    def _build_corpus(self, apart: Collection[Alignment] = ()) -> None:
        """Single sequences are packed side by side, except those to keep `apart`."""
        if self.options.scopes:
            pieces = [
                piece
                for owner, by_unit in enumerate(self._data_by_unit)
                for unit, data in by_unit.items()
                for piece in pieces_of(self.model, data, owner, self._unit_numbers[unit])
            ]
            self.corpus = Corpus(self.model, self.alignments, pieces)
        else:
            self.corpus = Corpus(self.model, list(Packer([self.model]).packed(self.alignments, apart)))
        self._free_branches()

    def _free_branches(self) -> None:
        used = {piece.owner for piece in self.corpus.pieces}
        masks = [self._free_lengths.get(each) if k in used else None for k, each in enumerate(self.corpus.alignments)]
        rate = mean_rate(self.model.as_written) if self._free_lengths else 1.0
        shortest = self.options.min_branch
        bounds = LengthBounds.for_rate(rate, shortest and shortest / (rate or 1.0))
        self.branches = FreeLengths([tree.lengths for tree in self.corpus.trees], masks, bounds)
        self.trees_with_branches = [k for k in sorted(used) if len(self.corpus.trees[k]) > 1]

    def _as_written(self) -> Estimate:
        lengths = self.branches.given if self.options.max_rounds == 0 else self.branches.start()
        return self.corpus.estimate(self.space.as_written(), lengths)

    def _screen(self) -> Estimate | None:
        self._build_corpus()
        start = self._as_written()
        if suspects := suspects_in_packs(self.corpus, start):
            self._build_corpus(suspects)
            start = self._as_written()
        if start.log_likelihood > -math.inf:
            return start
        self.faults = list(faults_in(self.corpus, start))
        self.corpus = self.corpus.without_pieces(set(impossible_pieces(start)))
        self._free_branches()
        is_hopeless = not self.corpus.pieces or any(fault.is_fatal for fault in self.faults)
        return None if is_hopeless else self._as_written()

    def chains_on_branches(self, tree: int) -> np.ndarray:
        """[emitter, node] the number of the chain that each emitter uses on the branch above each node."""
        alignment = self.corpus.alignments[tree]
        shape = alignment.tree or NO_TREE
        found = np.empty((len(self.model.emitters), len(shape)), int)
        for row, (chain, _, _) in zip(found, self.model.emitters, strict=True):
            chosen = 0 if isinstance(chain, Chain) else choose_components(chain, shape, alignment)
            row[:] = np.array(self.model.components(chain))[chosen]
        return found

    def _undetermined_by_lineages(self) -> list[str]:
        branch_kinds: dict[frozenset[int], bool] = {}
        for tree in self.trees_with_branches:
            free = set(self.branches.nodes.get(tree, np.zeros(0)).tolist())
            for node, chains in enumerate(self.chains_on_branches(tree).T.tolist()[1:], 1):
                kind = frozenset(chains)
                branch_kinds[kind] = branch_kinds.get(kind, True) and node in free
        unused = unused_parameters(self.space, branch_kinds)
        if unused and is_unmarked(self.model.grammar, branch_kinds) and self.options.max_rounds != 0:
            cause = f"no branch of the tree is marked, so {some_of(unused)} cannot be fitted"
            remedy = "mark branches with #1 or with #=GS lines, or name them, as in --set clade=A::B"
            raise TreeError(f"{cause}; {remedy}", self.alignments[0].origin)
        return unused + lineage_speeds(self.space, branch_kinds)

    def _hold(self, undetermined: list[str]) -> None:
        self.undetermined = undetermined
        if undetermined:
            self.space = self._space({*self.options.fixed, *undetermined})

    @cached_property
    def time_exponents(self) -> np.ndarray | None:
        return RateResponse(self.space).time_exponents() if self.trees_with_branches else None

    @property
    def fits_all_lengths(self) -> bool:
        return len(self.branches) > 0 and all(map(self.branches.are_all_of, self.trees_with_branches))

    @cached_property
    def clocks(self) -> list[Clock]:
        exponents = self.time_exponents
        if exponents is None:
            return []
        owners = np.array([-1 if owner.alignment is None else owner.alignment for owner in self.space.owners])
        if (owners[exponents != 0] < 0).any():
            return [Clock(self.trees_with_branches, exponents)]
        return [Clock([tree], exponents * (owners == tree)) for tree in self.trees_with_branches]

    @property
    def idle_clocks(self) -> list[Clock]:
        """Those whose job the fitted lengths can do. A gap model's rates are fixed, so they set a unit of their own."""
        if not len(self.branches) or self.model.has_gap_model:
            return []
        return [clock for clock in self.clocks if all(map(self.branches.are_all_of, clock.trees))]
