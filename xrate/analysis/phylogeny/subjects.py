"""What a search is about: each partition's columns with its grammar, the rows that count, and a first tree."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from xrate.analysis.batch import settled
from xrate.analysis.grammars import PhyloGrammar, only_grammar
from xrate.analysis.loading import GrammarLike, as_grammar
from xrate.analysis.phylogeny.model_choice import first_model
from xrate.analysis.phylogeny.model_strings import ModelString, parse_model
from xrate.analysis.phylogeny.rows import FEWEST_ROWS, with_rows
from xrate.analysis.preparation import Preparer
from xrate.analysis.trees import TreeOptions
from xrate.learn.scopes import PARTITION, units_of
from xrate.learn.search.joint_fit import JointFit
from xrate.learn.search.partition import Partition
from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError, GrammarError, TreeError, XrateError, plural, some_of
from xrate.model.grammar import Grammar
from xrate.model.tree import Tree
from xrate.runtime.memory import usable_memory

log = logging.getLogger("xrate")


@dataclass(frozen=True, eq=False)
class Subject:
    """One partition, with all its rows. It has no `model` if the user gave a grammar."""

    name: str
    columns: np.ndarray
    alignment: Alignment
    model: ModelString | None
    source: PhyloGrammar

    @property
    def grammar(self) -> Grammar:
        return only_grammar(self.source.expand([self.alignment]))

    @property
    def variable_only(self) -> bool:
        return bool(self.model and self.model.ascertainment)

    def under(self, model: ModelString) -> "Subject":
        return self if model == self.model else replace(self, model=model, source=model.grammar())

    def partition(self, rows: Sequence[str], tree: Tree) -> Partition:
        alignment = with_rows(self.alignment, rows).with_tree(tree)
        return Partition(self.grammar, alignment, self.source.max_span, self.source.fixed, self.variable_only)


def _model_strings(model: str | None, parts: Mapping[str, Alignment]) -> list[ModelString]:
    if model is None:
        return list(map(first_model, parts.values()))
    models = list(map(parse_model, [model] if "{" in model else model.split(",")))
    if len(models) not in (1, len(parts)):
        raise XrateError(f"{len(models)} models are given for {plural(len(parts), 'partition')}; give one, or one each")
    return models * (len(parts) // len(models))


def _with_fixed(
    sources: Sequence[PhyloGrammar], fix: Mapping[str, float | None], sample: Alignment
) -> list[PhyloGrammar]:
    """Each takes the parameters that it has, and the first refuses any that none has."""
    names = [set(source.expand([sample])[0].parameters.values) for source in sources]
    names[0] |= set(fix).difference(*names)
    fixed = []
    for source, own in zip(sources, names, strict=True):
        values = {name: value for name, value in fix.items() if name in own and value is not None}
        fixed.append(source.with_fixed(*own.intersection(fix).difference(values), **values))
    return fixed


def _check_rows(subjects: Sequence[Subject]) -> None:
    alignment = subjects[0].alignment
    if len(alignment.rows) < FEWEST_ROWS:
        cause = f"{alignment.name} has {plural(len(alignment.rows), 'row')}, but a search needs at least {FEWEST_ROWS}"
        raise AlignmentError(cause, alignment.origin)
    has_data = np.zeros(len(alignment.rows), bool)
    for subject in subjects:
        alphabet = subject.grammar.alphabet
        has_data |= (np.ptp(alphabet.weights, axis=1) > 0)[subject.alignment.encode(alphabet)].any(axis=1)
    if not has_data.any():
        raise AlignmentError(f"{alignment.name} has only gaps and missing data", alignment.origin)
    if empty := [name for name, is_filled in zip(alignment.rows, has_data, strict=True) if not is_filled]:
        log.warning(
            alignment.origin.locate(f"there are no data in {some_of(empty)}, so the place in the tree is arbitrary")
        )


def subjects_of(
    alignment: Alignment,
    model: str | None,
    grammar: GrammarLike | None,
    fix: Mapping[str, float | None],
    trees: TreeOptions,
    ignore_annotation: bool,
) -> list[Subject]:
    """With neither a `model` nor a `grammar`, each has the model that its choice starts from."""
    if model is not None and grammar is not None:
        raise XrateError("give a model with -m or a grammar with -g, not both")
    if fix and model is None and grammar is None:
        raise XrateError("--fix needs a model: give one with -m")
    parts = {name: alignment.partition(name) for name in alignment.partitions} or {"": alignment}
    models: Sequence[ModelString | None]
    if grammar is None:
        models = _model_strings(model, parts)
        loaded = {each: each.grammar() for each in dict.fromkeys(models) if each}
        sources = [loaded[each] for each in models if each]
    else:
        models, sources = [None] * len(parts), [as_grammar(grammar)] * len(parts)
    if len({each and each.is_protein for each in models}) == 1:
        # Faults are found in the whole, where the columns have the user's numbers.
        compiled = sources[0].models([alignment])[0]
        alignment.encode(compiled.grammar.alphabet)
        if alignment.partitions:
            units_of(alignment, 0, {"*": PARTITION}, compiled.machine.period)
    if fix:
        sources = _with_fixed(sources, fix, alignment)

    subjects = []
    for (name, part), own_model, source in zip(parts.items(), models, sources, strict=True):
        preparer = Preparer([source], trees, ignore_annotation)
        part = preparer.evidence(preparer.cleaned(part))
        columns = alignment.partitions.get(name, np.arange(alignment.width))[: part.width]  # a final stop may have gone
        subjects.append(Subject(name, columns, part, own_model, source))
    _check_rows(subjects)
    return subjects


def require_searchable(grammar: Grammar, tree: Tree | None, rows: Sequence[str], fixed: bool = False) -> None:
    if grammar.hybrids and not fixed:
        cause = f"{grammar.name} differs between the lineages of a given tree, so no other tree can be sought under it"
        raise GrammarError(cause, grammar.origin)
    if tree and (inner := {name for name, below in zip(tree.names, tree.children, strict=True) if below} & set(rows)):
        raise TreeError(f"a search needs every row at a leaf, but the tree has {some_of(sorted(inner))} inside")


def first_tree(subjects: Sequence[Subject], rows: Sequence[str], trees: TreeOptions) -> Tree:
    """The given tree on these rows, with usable lengths, or else that of neighbour joining."""
    widest = max(subjects, key=lambda each: each.alignment.width)
    alike = [each.alignment for each in subjects if each.grammar.alphabet == widest.grammar.alphabet]
    first, *others = (replace(with_rows(each, rows), gc={}) for each in alike)
    source = widest.source.holding(widest.grammar)
    preparer = Preparer([source], replace(trees, refit=None), joint=True, fit_branches=True)
    (prepared,) = settled(preparer.each([first.followed_by(*others)]), None)
    assert prepared.alignment.tree
    return prepared.alignment.tree


def first_fit(partitions: Sequence[Partition], shortest: float) -> JointFit:
    """As they are, once it is sure that they can be searched."""
    for partition in partitions:
        partition.require_possible()
    fit = JointFit.starting(partitions, shortest)
    if fit.sites.bytes_needed > usable_memory():
        alignment = partitions[0].problem.alignment
        cause = f"a search of {alignment.name} needs {fit.sites.bytes_needed / 1e9:,.0f} GB of memory"
        raise AlignmentError(f"{cause}; use fewer columns, or fewer classes of sites", alignment.origin)
    return fit
