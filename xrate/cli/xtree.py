"""The `xtree` command."""

import logging
from contextlib import ExitStack
from types import SimpleNamespace

from xrate.analysis.alignments import Alignment, Genome
from xrate.analysis.batch import attempt, settled
from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.phylogeny.results import Phylogeny
from xrate.analysis.phylogeny.search import search_tree
from xrate.analysis.trees import TreeOptions
from xrate.cli import inputs
from xrate.cli.arguments import refuse
from xrate.cli.bars import Steps
from xrate.cli.pages import check_plotting
from xrate.cli.paths import takes_stdout
from xrate.model.errors import XrateError
from xrate.report import phylogeny as text
from xrate.report.fits import write_json

log = logging.getLogger("xrate")

_FOR_GRAMMARS = ("set", "start", "genetic_code", "mask_stops", "length", "ignore_annotation")
_FOR_ONE_ALIGNMENT = ("checkpoint", "ancestors", "alternatives", "site_rates", "report")


def _grammar(arguments: SimpleNamespace) -> PhyloGrammar | None:
    if not arguments.grammar:
        refuse(arguments, _FOR_GRAMMARS, "needs a grammar: give one with -g")
        return None
    arguments.motif = None
    return inputs.open_grammars(arguments, [arguments.grammar])[0]


def _search(arguments: SimpleNamespace, grammar: PhyloGrammar | None, alignment: Alignment) -> Phylogeny:
    trees = TreeOptions(
        attach=bool(arguments.attach), drop_unplaced=bool(arguments.drop_unplaced), min_branch=arguments.branch_min
    )
    with Steps() as steps:
        return search_tree(
            alignment,
            arguments.model,
            grammar=grammar,
            fix=None if grammar else dict(arguments.fix),
            fixed=bool(arguments.fixed),
            fast=bool(arguments.fast),
            alrt=arguments.alrt,
            bootstrap=arguments.bootstrap,
            full_bootstrap=arguments.full_bootstrap,
            compare=arguments.compare,
            outgroup=arguments.outgroup,
            midpoint=bool(arguments.midpoint),
            ignore_annotation=bool(arguments.ignore_annotation),
            trees=trees,
            seed=arguments.seed,
            checkpoint=arguments.checkpoint,
            on_progress=steps.advance,
        )


def _write_files(arguments: SimpleNamespace, found: Phylogeny) -> None:
    if arguments.ancestors:
        text.write_ancestors(found, arguments.ancestors)
    if arguments.alternatives:
        text.write_alternatives(found, arguments.alternatives)
    if arguments.site_rates:
        text.write_site_rates(found, arguments.site_rates)
    if arguments.report:
        from xrate.report.phylogeny_page import write_page

        write_page(found, arguments.report, arguments.command)


def run(arguments: SimpleNamespace, stack: ExitStack) -> None:
    check_plotting(arguments)
    if arguments.fixed:
        refuse(arguments, ["fast"], "does not go with --fixed, which searches for nothing")
    grammar = _grammar(arguments)
    arguments.reference = arguments.region = None
    data = inputs.read_files(arguments, stack, partitions=arguments.partitions, on_error=arguments.on_error)
    if isinstance(data, Genome):
        raise XrateError("xtree does not read MAF; give it the columns as one alignment")
    inputs.require_some(data)
    if len(data) > 1:
        refuse(arguments, _FOR_ONE_ALIGNMENT, f"is for one alignment, but there are {len(data):,}")

    summaries = []
    outcomes = (attempt(lambda each: _search(arguments, grammar, each), alignment) for alignment in data)
    for found in settled(outcomes, arguments.on_error):
        log.info(text.summary_text(found))
        if not takes_stdout(arguments):
            print(found.newick, flush=True)
        _write_files(arguments, found)
        if arguments.json:
            summaries.append(found.summary())
    if summaries:
        write_json(summaries if len(data) > 1 else summaries[0], arguments.json)
