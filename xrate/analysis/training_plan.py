"""The keywords of training, checked, and the trees that they call for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

from xrate.analysis.alignments import AlignmentsLike, Genome, as_data, first_of
from xrate.analysis.arguments import require_amounts, require_counts
from xrate.analysis.batch import OnError, settled
from xrate.analysis.grammars import PhyloGrammar, only_grammar
from xrate.analysis.preparation import Preparer
from xrate.analysis.site_counts import count_sites
from xrate.analysis.trees import Prepared, TreeOptions
from xrate.learn.options import SEED, TrainingOptions
from xrate.learn.priors import Pseudocounts
from xrate.model.alignment import Alignment
from xrate.model.errors import XrateError
from xrate.model.grammar import Grammar
from xrate.scale.pattern_counts import counts_suffice
from xrate.scale.storage import stored_regions


class TrainingKeywords(TypedDict, total=False):
    """The options of the command. `pseudocounts` are for an initial state, a mutation and a waiting time.

    `scopes` maps a parameter, or a pattern such as `pi_*`, to "partition", "alignment" or "alignment-partition".
    """

    fit_branches: bool
    max_rounds: int | None
    min_gain: float | None
    forgive: int | None
    pseudocounts: tuple[float, float, float]
    restarts: int
    anneal: bool
    variational: bool
    discriminative: bool
    penalty: float | None
    min_branch: float | None
    seed: int
    scopes: Mapping[str, str]
    ignore_annotation: bool
    trees: TreeOptions


def _counted(genome: Genome, preparer: Preparer, on_error: OnError) -> Alignment:
    """All its regions have one tree, so to fit that they are made one alignment."""
    models = preparer.models(genome.first_fragment)
    if genome.labels or not all(map(counts_suffice, models)):
        cause = "only a grammar of independent columns, such as gtr, can --fit-branches on a MAF, and with no labels"
        raise XrateError(f"{cause}; for any other, a MAF's tree is used as given")

    def count(guessed: Genome) -> Alignment:
        ready = preparer.genome(guessed)
        return count_sites(ready.fragments, ready.species, ready.tree, models, on_error=on_error).alignment

    return genome.in_one_pass(count)


@dataclass(frozen=True)
class TrainingPlan:
    """The keywords, checked."""

    options: TrainingOptions
    trees: TreeOptions
    fit_branches: bool
    ignore_annotation: bool

    @staticmethod
    def of(keywords: TrainingKeywords) -> "TrainingPlan":
        if unknown := keywords.keys() - TrainingKeywords.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        trees = keywords.get("trees") or TreeOptions()
        if keywords.get("min_branch") is not None:
            trees = replace(trees, min_branch=keywords["min_branch"])
        options = TrainingOptions(
            max_rounds=keywords.get("max_rounds"),
            min_gain=keywords.get("min_gain"),
            forgive=keywords.get("forgive"),
            pseudocounts=Pseudocounts(*keywords.get("pseudocounts", ())),
            variational=keywords.get("variational", False),
            anneal=keywords.get("anneal", False),
            restarts=keywords.get("restarts", 0),
            discriminative=keywords.get("discriminative", False),
            penalty=keywords.get("penalty"),
            seed=keywords.get("seed", SEED),
            min_branch=trees.min_branch,
            scopes=dict(keywords.get("scopes", {})),
        )
        require_counts(
            max_rounds=options.max_rounds, forgive=options.forgive, restarts=options.restarts, seed=options.seed
        )
        require_amounts(min_gain=options.min_gain, penalty=options.penalty, pseudocounts=min(options.pseudocounts))
        fit_branches = keywords.get("fit_branches", False)
        ignore_annotation = keywords.get("ignore_annotation", False)
        return TrainingPlan(options, trees, fit_branches, ignore_annotation)

    def is_only_discriminative(self, grammar: Grammar) -> bool:
        return grammar.training.penalty is not None and self.options.max_rounds != 0

    def check(self, grammar: Grammar) -> None:
        options = self.options
        discriminative = options.discriminative or self.is_only_discriminative(grammar)
        if options.variational and (self.fit_branches or discriminative):
            raise XrateError("variational training cannot also fit branch lengths or be discriminative")
        if self.is_only_discriminative(grammar) and (self.fit_branches or options.anneal or options.restarts):
            cause = f"{grammar.name} is trained discriminatively"
            raise XrateError(f"{cause}, so not with branch lengths, annealing or restarts")
        if options.scopes and discriminative:
            raise XrateError("in discriminative training, every parameter is shared")
        if options.penalty is not None and not (options.discriminative or grammar.training.penalty is not None):
            raise XrateError("--penalty is for --discriminative training")

    def refits_made_lengths(self, grammar: Grammar) -> bool:
        """Not if the user or the grammar has chosen another model for them, or the objective has no place for them."""
        if self.options.variational or self.is_only_discriminative(grammar) or self.options.max_rounds == 0:
            return False
        if self.fit_branches:
            return True
        trees = self.trees
        has_other_model = trees.grammar is not None or trees.point_sub or grammar.training.point_sub
        return not has_other_model and trees.refit is not False

    def preparer(self, grammars: Sequence[PhyloGrammar], sample: Sequence[Alignment]) -> Preparer:
        first = only_grammar(grammars[0].expand(sample))
        joint = self.refits_made_lengths(first)
        # With no rounds to run, a given length stays, though it still counts as a parameter.
        fit_branches = self.fit_branches and self.options.max_rounds != 0
        return Preparer(grammars, self.trees, self.ignore_annotation, joint, fit_branches)

    def prepare(
        self, grammars: Sequence[PhyloGrammar], alignments: AlignmentsLike, on_error: OnError
    ) -> list[Prepared]:
        data = as_data(alignments)
        if not data:
            raise XrateError("there is no alignment to train on")
        for grammar in grammars:
            self.check(only_grammar(grammar.expand(first_of(data))))
        preparer = self.preparer(grammars, first_of(data))
        if not isinstance(data, Genome):
            return list(settled(preparer.each(data), on_error))
        if self.fit_branches:
            return list(settled(preparer.each([_counted(data, preparer, on_error)]), on_error=None))
        genome = preparer.genome(data)
        fragments: Iterable[Alignment] = genome.fragments
        if genome.labels:
            fragments = genome.labels.as_rows(fragments, grammars[0].expand(first_of(genome))[0])
        return list(map(Prepared, stored_regions(fragments)))
