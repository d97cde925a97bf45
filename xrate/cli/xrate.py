"""The `xrate` command, and `xgram`, `xfold` and `xprot`, which differ only in their defaults."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from xrate.analysis.agreement import Agreement
from xrate.analysis.alignments import Alignments, Genome, first_of, write_trees
from xrate.analysis.annotation import annotate
from xrate.analysis.grammars import PhyloGrammar, side_by_side
from xrate.analysis.loading import load_grammar, only_preset
from xrate.analysis.outputs import Outputs, offer_of
from xrate.analysis.preparation import evidence_in, with_trees
from xrate.analysis.result import Result
from xrate.analysis.trees import TreeOptions
from xrate.cli import inputs
from xrate.cli.arguments import is_given, refuse
from xrate.cli.bars import with_bar
from xrate.cli.inputs import Data
from xrate.cli.outputs import RESULT_OPTIONS, destinations, output_format, wanted_outputs
from xrate.cli.pages import check_plotting, start_report
from xrate.model.errors import XrateError, some_of
from xrate.report.paths import STDOUT, check_formats
from xrate.report.results import Destinations, Style, write_results

if TYPE_CHECKING:
    from xrate.analysis.fit import Fit

log = logging.getLogger("xrate")

_STOPPING_RULES = ("mininc", "forgive")
_FOR_TRAINING = ("penalty", "partitions", "pseudinitial", "pseudmutate", "pseudtime")
_ABOUT_THE_MODEL = ("expand", "json", "write_trees", "write_model", "report")
_ON_ALIGNMENTS = ("json", "write_trees", "output_format", "constrain")


def _fitting() -> ModuleType:
    """Loading all that trains would be a good part of a short run that does not."""
    return import_module("xrate.cli.fitting")


def _check(arguments: SimpleNamespace, name: str, stack: ExitStack) -> None:
    from xrate.analysis.checking import check_grammar

    data = inputs.read_files(arguments, stack) if arguments.files else Alignments([])
    found = check_grammar(name, data, **inputs.grammar_keywords(arguments))
    print("\n".join(found.description))
    print("\n".join(f"problem: {text}" for text in found.problems) or "no problems found")
    if found.error:
        raise found.error
    if report := start_report(arguments, [], found.grammar):
        report.write(arguments.report)


def _refuse_idle_options(arguments: SimpleNamespace) -> None:
    inputs.check_json_extras(arguments)
    if arguments.check:
        for_runs = (*RESULT_OPTIONS, *_ON_ALIGNMENTS, *inputs.TRAINING_SWITCHES, *inputs.MAKING_TREES)
        refuse(arguments, (*for_runs, "expand", "write_model"), "does not go with --check, which runs nothing")
    if not inputs.trains(arguments):
        for_training = "is for training: add -t FILE or --fit-branches"
        refuse(arguments, _FOR_TRAINING, for_training)
        # The original stops its fits of branch lengths by these rules too. Ours converge, which meets any of them.
        if not (arguments.optimize_branch_lengths or arguments.tree_grammar):
            refuse(arguments, _STOPPING_RULES, for_training)
    if arguments.fit_each:
        one_fit_only = ("train", "training_log", "write_model", "expand", "output_format", "constrain", "report")
        refuse(arguments, one_fit_only + RESULT_OPTIONS, "does not go with --fit-each, which prints only fits")
    if inputs.has_partition_values(arguments):
        reason = "needs one value of each parameter for all partitions"
        refuse(arguments, (*RESULT_OPTIONS, "report", "write_model"), reason)


def _only_writes_grammar(arguments: SimpleNamespace) -> bool:
    if not (arguments.expand or arguments.write_model) or arguments.files or inputs.trains(arguments):
        return False
    needing_data = ("score", "maxscore", "null", "table", "gff", "bed", "wiggle", "bedgraph", "pairs", "report")
    if any(is_given(arguments, key) for key in needing_data + _ON_ALIGNMENTS):
        return False
    return sys.stdin.isatty() or not sys.stdin.buffer.peek().strip()  # type: ignore[union-attr]


def _write_grammar(arguments: SimpleNamespace, grammar: PhyloGrammar) -> None:
    """With no alignments to work on."""
    expanded = grammar.for_data([])
    if arguments.expand:
        expanded.write(arguments.expand)
    if arguments.write_model:
        expanded.write_model(arguments.write_model, arguments.newick)


def _with_decoding(arguments: SimpleNamespace, grammar: PhyloGrammar) -> PhyloGrammar:
    if arguments.decode is None and arguments.gamma is None and arguments.pseudoknots is None:
        return grammar
    method: Any = arguments.decode or "posterior"
    return grammar.with_decoding(method, gamma=arguments.gamma, pseudoknots=arguments.pseudoknots)


def _predicts_afresh(arguments: SimpleNamespace, grammar: PhyloGrammar, data: Data) -> bool:
    if arguments.constrain and arguments.ignore_annotation:
        raise XrateError("give only one of --constrain and --ignore-annotation")
    if arguments.constrain:
        sample = first_of(data) if isinstance(data, Genome) else data
        if not data.labels and not any(evidence_in(each, grammar) for each in sample):
            rows = some_of(offer_of(grammar.expand(first_of(data))).rows) or "that the grammar annotates"
            raise XrateError(f"--constrain needs a #=GC row {rows} in the input, and one that xrate did not predict")
        return False
    is_default = arguments.ignore_annotation is None and arguments.afresh_by_default and data.labels is None
    return bool(arguments.ignore_annotation or is_default)


def _with_agreement_logged(results: Iterable[Result]) -> Iterator[Result]:
    totals: dict[str, Agreement] = {}
    for result in results:
        for tag, found in result.agreement.items():
            totals[tag] = totals[tag].plus(found) if tag in totals else found
        yield result
    for tag, total in totals.items():
        log.info(f"#=GC {tag} was predicted afresh, and the input's is kept beside it: {total}")


def _with_progress(results: Iterator[Result], data: Data, files: Destinations) -> Iterator[Result]:
    if STDOUT in files and sys.stdout.isatty():  # the results themselves show the progress
        return results
    total = None if isinstance(data, Genome) else sum(each.width for each in data)
    return with_bar(results, "Annotating", "columns", total, lambda result: result.input.width)


def _has_new_trees(given: Data, data: Data) -> bool:
    if isinstance(data, Genome):
        return False
    given_trees = {id(each.tree) for each in given}
    return any(id(each.tree) not in given_trees for each in data)


def _are_several(arguments: SimpleNamespace, data: Data) -> bool:
    """Single sequences are only the records of one FASTA file."""
    if isinstance(data, Genome) or (data.unaligned and arguments.output_format == "fasta"):
        return False
    return len(data) > 1


class _Run:
    """One grammar file on some data. All that the options ask for is checked before any work."""

    def __init__(
        self, arguments: SimpleNamespace, source: PhyloGrammar, null: PhyloGrammar | None, data: Data, stack: ExitStack
    ) -> None:
        self.arguments = arguments
        self.null = null
        self.stack = stack
        self.given = data
        sample = source.for_data(first_of(data))
        offer = offer_of(sample.definitions)
        is_genome = isinstance(data, Genome)
        has_fit = inputs.trains(arguments) or bool(arguments.json or arguments.write_model)
        self.files = destinations(arguments, offer, is_genome, has_fit)
        self.style = Style(output_format(arguments), offer, _are_several(arguments, data), is_genome, arguments.query)
        self.outputs = wanted_outputs(arguments, self.style, self.files, source.path)
        self.afresh = _predicts_afresh(arguments, sample, data)
        check_formats(self.style, sample, arguments.write_model)

    def _has_news(self, data: Data) -> bool:
        if not self.files.alignments:
            return any(self.files)
        was_asked = self.arguments.newick or self.arguments.output_format
        return bool(self.outputs != Outputs(annotation=False) or was_asked or _has_new_trees(self.given, data))

    def finish(self, grammar: PhyloGrammar, data: Data, fits: Sequence["Fit"]) -> None:
        """The data have their trees by now."""
        arguments = self.arguments
        if arguments.write_trees:
            write_trees(first_of(data) if isinstance(data, Genome) else data, arguments.write_trees)
        if arguments.write_model:
            grammar.for_data(data).write_model(arguments.write_model, first_of(data)[0].tree)
        report = start_report(arguments, data, grammar, fits, ignore_annotation=self.afresh)
        if self._has_news(data):
            results = annotate(
                grammar,
                data,
                outputs=self.outputs,
                null=self.null,
                ignore_annotation=self.afresh,
                trees=TreeOptions(min_branch=arguments.branch_min),
                in_stretches=True,
                on_error=arguments.on_error,
            )
            if self.afresh:
                results = _with_agreement_logged(results)
            results = _with_progress(results, data, self.files)
            if report:
                results = report.following(results)
            may_start_again = isinstance(data, Genome) and bool(data.guess)
            write_results(results, self.files, self.style, self.stack, hold_back=may_start_again)
        if report:
            report.write(arguments.report)


def _only_annotates(arguments: SimpleNamespace, grammars: Iterable[PhyloGrammar | None]) -> bool:
    """Then a row for a species that a genome turns out to lack changes nothing."""
    if inputs.trains(arguments) or any(getattr(arguments, key) for key in _ABOUT_THE_MODEL):
        return False
    return all(each.ignores_blank_rows for each in grammars if each)


def run(arguments: SimpleNamespace, stack: ExitStack) -> None:
    name = arguments.grammar or only_preset(arguments.preset)
    check_plotting(arguments)
    _refuse_idle_options(arguments)
    if arguments.check:
        return _check(arguments, name, stack)
    trains = inputs.trains(arguments)
    if inputs.has_partition_values(arguments):
        arguments.annotate = False

    null = None
    if arguments.null:  # --set is not for it
        null = load_grammar(arguments.null, genetic_code=arguments.genetic_code, max_span=arguments.length)
    (grammar,), tree_grammar = inputs.open_with_tree_grammar(arguments, [name], null)
    grammar = _with_decoding(arguments, grammar)
    if _only_writes_grammar(arguments):
        return _write_grammar(arguments, grammar)
    data = inputs.read_data(arguments, grammar, stack)
    trees = inputs.tree_options(arguments, tree_grammar, data, stack, trains)
    if arguments.fit_each:
        return _fitting().fit_apart(arguments, grammar, data, trees)

    this_run = _Run(arguments, grammar, null, data, stack)
    if isinstance(data, Genome) and _only_annotates(arguments, [grammar, null]):
        return data.in_one_pass(lambda genome: this_run.finish(grammar, with_trees(genome, grammar, trees=trees), []))
    fits: list[Fit] = []
    if trains:
        fits = _fitting().fit_together(arguments, grammar, data, trees, stack)
        data = data.without_labels()
        if isinstance(data, Alignments):
            data = data.holding(fits[0].alignments)
        elif arguments.fit_branches:
            data = data.with_tree(fits[0].alignments[0].tree or data.tree)
    else:
        data = with_trees(data, grammar, trees=trees, ignore_annotation=this_run.afresh, on_error=arguments.on_error)
        inputs.require_some(data)
    if arguments.expand:
        grammar.for_data(data).write(arguments.expand)
    if arguments.json:
        _fitting().write_summaries(arguments, fits, grammar, data, this_run.afresh)
    if fits:
        grammar = side_by_side([fit.grammar for fit in fits])
    this_run.finish(grammar, data, fits)
