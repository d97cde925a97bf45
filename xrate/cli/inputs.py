"""From arguments to what the analyses take: grammars, data and options."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

from xrate.analysis.alignments import Alignments, Genome, read_alignments
from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.loading import load_grammars
from xrate.analysis.preparation import without_evidence
from xrate.analysis.trees import TreeOptions
from xrate.cli.arguments import refuse
from xrate.cli.bars import Progress
from xrate.model.errors import XrateError

Data = Alignments | Genome

JSON_EXTRAS = ("standard_errors", "cheeseman_stutz")
_KINDS_OF_TRAINING = ("fit_branches", "fit_each", "scope", "variational", "discriminative", "anneal", "restarts")
TRAINING_SWITCHES = ("train", "training_log", *_KINDS_OF_TRAINING)
MAKING_TREES = (
    "tree_grammar",
    "neighbor_joining",
    "optimize_branch_lengths",
    "point_sub",
    "attach",
    "fit_branches",
    "search",
)
_ABOUT_TREES = (*MAKING_TREES, "drop_unplaced", "write_trees", "branch_min", "ancrec_cyk_map", "ancrec_postprob")


def grammar_keywords(arguments: SimpleNamespace) -> dict[str, Any]:
    return {
        "options": dict(arguments.set),
        "motif": arguments.motif,
        "genetic_code": arguments.genetic_code,
        "max_span": getattr(arguments, "length", None),
        "mask_stops": bool(getattr(arguments, "mask_stops", False)),
        "start": dict(getattr(arguments, "start", ())),
        "fix": dict(getattr(arguments, "fix", ())),
    }


def open_grammars(
    arguments: SimpleNamespace, names: Sequence[str], null: PhyloGrammar | None = None
) -> list[PhyloGrammar]:
    return load_grammars(names, null=null, **grammar_keywords(arguments))


def open_with_tree_grammar(
    arguments: SimpleNamespace, names: Sequence[str], null: PhyloGrammar | None = None
) -> tuple[list[PhyloGrammar], PhyloGrammar | None]:
    if not arguments.tree_grammar:
        return open_grammars(arguments, names, null), None
    *grammars, tree_grammar = open_grammars(arguments, [*names, arguments.tree_grammar], null)
    return grammars, tree_grammar


def read_files(arguments: SimpleNamespace, stack: ExitStack, **more: Any) -> Data:
    """With the input options that every command has, and any `more` of `read_alignments`."""
    if not arguments.files and sys.stdin.isatty():
        raise XrateError("no alignment was given: name a file, or pipe one in; see --help")
    data = read_alignments(
        arguments.files or "-",
        format=arguments.format,
        gaps=arguments.gapchar,
        tree=arguments.newick,
        reference=arguments.reference,
        region=arguments.region,
        **more,
    )
    if isinstance(data, Genome):
        stack.callback(data.close)
        refuse(arguments, ["gapchar"], "does not apply: a MAF's gaps are dashes")
    return data


def read_data(arguments: SimpleNamespace, grammar: PhyloGrammar, stack: ExitStack) -> Data:
    if arguments.unaligned:
        refuse(arguments, _ABOUT_TREES, "does not apply: unaligned sequences have no tree")
    data = read_files(
        arguments,
        stack,
        unaligned=bool(arguments.unaligned),
        genome_tree=grammar.tree,
        labels=arguments.labels,
        partitions=arguments.partitions,
        on_error=arguments.on_error,
    )
    if isinstance(data, Genome):
        for_one_alignment = [key for key in MAKING_TREES if key != "fit_branches"]
        refuse(arguments, for_one_alignment, "does not apply: a MAF's tree is used as given")
    require_some(data)
    if arguments.labels and arguments.ignore_annotation:  # then the labels are the only evidence
        arguments.ignore_annotation = False
        return without_evidence(data, grammar)
    return data


def require_some(data: Data) -> None:
    if not data:
        raise XrateError("every alignment failed")


def tree_options(
    arguments: SimpleNamespace, tree_grammar: PhyloGrammar | None, data: Data, stack: ExitStack, in_training: bool
) -> TreeOptions:
    """As in the original, -e alone refits the lengths that were given, and -nj alone fits none."""
    refit = arguments.optimize_branch_lengths
    if refit is None and arguments.neighbor_joining and (tree_grammar or not in_training):
        refit = False
    elif refit is None and tree_grammar:
        refit = True
    count = None if isinstance(data, Genome) else len(data)
    progress = stack.enter_context(Progress("Trees", "alignments", count))
    return TreeOptions(
        grammar=tree_grammar,
        refit=refit,
        point_sub=bool(arguments.point_sub),
        attach=bool(arguments.attach),
        drop_unplaced=bool(arguments.drop_unplaced),
        build=arguments.neighbor_joining is not False,
        min_branch=arguments.branch_min,
        max_rounds=arguments.maxrounds,
        on_tree=progress.advance,
        search=bool(arguments.search),
        seed=arguments.seed,
    )


def has_partition_values(arguments: SimpleNamespace) -> bool:
    return any("partition" in scope for scope in dict(arguments.scope).values())


def trains(arguments: SimpleNamespace) -> bool:
    return any(getattr(arguments, switch) for switch in TRAINING_SWITCHES)


def check_json_extras(arguments: SimpleNamespace) -> None:
    if not arguments.json:
        refuse(arguments, JSON_EXTRAS, "is written to the JSON, so it needs --json FILE")
