"""A neutral model: a grammar of independent columns of bases, with its tree."""

import os
from dataclasses import dataclass, replace

import numpy as np

from xrate.analysis.alignments import as_tree
from xrate.analysis.arguments import PathLike
from xrate.analysis.grammars import STAND_IN, PhyloGrammar
from xrate.analysis.loading import GrammarLike, as_grammar
from xrate.formats.newick import format_newick
from xrate.formats.trees import parse_tree
from xrate.infer.lineages import BACKGROUND, tops_of
from xrate.infer.model import Model
from xrate.model.errors import GrammarError, Origin, TreeError, XrateError, plural, some_of, suggestion
from xrate.model.tree import Tree
from xrate.scale.pattern_counts import counts_suffice

DEFAULT_GRAMMAR = "gtr:pi=counted"  # as phyloFit has it
_GRAMMAR_ENDING = ".eg"
_STORED_AS = "neutral"


@dataclass(frozen=True, eq=False, repr=False)
class NeutralModel:
    """If it was fitted here, that was on `sites` of the `neutral_sites` found, and it has their `log_likelihood`."""

    grammar: PhyloGrammar
    tree: Tree
    log_likelihood: float | None = None
    sites: int | None = None
    neutral_sites: int | None = None

    def write(self, path: PathLike) -> None:
        """With its tree, as a grammar if the name ends in `.eg`, or else as `PhyloGrammar.write_model` does."""
        if not os.fspath(path).lower().endswith(_GRAMMAR_ENDING):
            return self.grammar.write_model(path, self.tree)
        grammar = self.grammar.definition
        training = replace(grammar.training, fitted_trees={_STORED_AS: format_newick(self.tree)})
        self.grammar.holding(replace(grammar, training=training)).write(path)

    def __repr__(self) -> str:
        return f"<NeutralModel on a tree of {plural(len(self.tree.leaves), 'tip')}>"


def check_model_file(grammar: PhyloGrammar, path: str) -> None:
    """Whether such a model, once it is fitted, can be written to this file."""
    from xrate.analysis.model_files import model_text

    if not path.lower().endswith((_GRAMMAR_ENDING, ".mod")):
        raise XrateError("the name of a neutral model's file must end in .mod (PHAST) or .eg", Origin(path))
    if path.lower().endswith(".mod"):
        try:
            model_text(grammar.expand([STAND_IN])[0], path, STAND_IN.tree)
        except GrammarError as problem:
            raise GrammarError(f"{problem.cause}; write it as .eg", Origin(path)) from None


def require_neutral(model: Model) -> None:
    grammar = model.grammar
    is_of_bases = len(grammar.alphabet.tokens) == 4 and all(
        grammar.alphabet.token_number(b) is not None for b in "acgt"
    )
    if not (is_of_bases and counts_suffice(model)):
        cause = f"{grammar.name} cannot be a neutral model, which must be of single columns of bases"
        raise GrammarError(f"{cause} that each choose their class afresh, as in gtr, hky85:gamma=4 or cpg")


def has_lengths(tree: Tree | None) -> bool:
    return tree is not None and not np.isnan(tree.lengths[1:]).any()


def own_tree(grammar: PhyloGrammar) -> Tree | None:
    """That of a PHAST model, or the one that a grammar was fitted with."""
    if grammar.tree or grammar.needs_data:
        return grammar.tree
    stored = list(grammar.definition.training.fitted_trees.values())
    return parse_tree(stored[0], Origin(grammar.path)) if len(stored) == 1 else None


def _with_marks_of(marked: Tree, tree: Tree) -> Tree:
    """And with its names for ancestors. Nodes are matched by the leaves below them."""
    shared = set(marked.leaves_below(0)) & set(tree.leaves_below(0))
    clades = [shared.intersection(tree.leaves_below(node)) for node in range(len(tree))]
    labels = [""] * len(tree)
    names = list(tree.names)
    for node, label in enumerate(marked.labels or [""] * len(marked)):
        clade = shared.intersection(marked.leaves_below(node))
        matches = [number for number, each in enumerate(clades) if clade and each == clade]
        if label and clade and not matches:
            raise TreeError(f"the neutral model's tree has no branch above just {some_of(sorted(clade))}")
        for match in matches:
            labels[match] = labels[match] or label
        if matches and marked.children[node] and tree.children[matches[-1]]:
            names[matches[-1]] = marked.names[node] or names[matches[-1]]
    return replace(tree, names=tuple(names), labels=tuple(labels) if any(labels) else tree.labels)


def load_neutral(source: "NeutralModel | GrammarLike", tree: Tree | PathLike | None = None) -> NeutralModel:
    """From a `.mod` or `.eg` file, or any grammar. A `tree` replaces its own, or if it has no lengths, marks it."""
    model = source if isinstance(source, NeutralModel) else None
    grammar = source.grammar if isinstance(source, NeutralModel) else as_grammar(source)
    own = model.tree if model else own_tree(grammar)
    given = as_tree(tree)
    if not has_lengths(given):
        if own is None or not has_lengths(own):
            cause = (
                "this neutral model has no tree with branch lengths: give one with --newick FILE, or tree= in Python"
            )
            raise TreeError(cause, Origin(grammar.path))
        given = _with_marks_of(given, own) if given else own
    assert given is not None
    return replace(model, tree=given) if model else NeutralModel(grammar, given)


def lineage_of(tree: Tree, clade: str | None, branch: str | None) -> np.ndarray | None:
    """Whether the branch above each node is in the lineage that is named, or else marked; None if there is none."""
    if clade and branch:
        raise XrateError("give only one of --clade and --branch")
    is_member = np.zeros(len(tree), bool)
    if names := clade or branch:
        for name in [names] if tops_of(names, tree) else names.split(","):
            if not (tops := tops_of(name, tree)):
                raise TreeError(f"the tree has no node {name}{suggestion(name, tree.names)}")
            for top in tops:
                is_member[tree.subtree(top) if clade else top] = True
    elif marked := [node for node, label in enumerate(tree.labels) if label not in ("", BACKGROUND)]:
        is_member[marked] = True
    else:
        return None
    if is_member[1:].all() or not is_member[1:].any():
        raise TreeError("a lineage must have some of the tree's branches, but not all: is the root where you meant it?")
    return is_member
