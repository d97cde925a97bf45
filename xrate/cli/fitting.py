"""The ways in which `xrate` fits a grammar: to all the alignments together, or to each apart."""

import sys
from contextlib import ExitStack
from types import SimpleNamespace

from xrate.analysis.alignments import Genome, first_of, write_trees
from xrate.analysis.evaluation import evaluate
from xrate.analysis.fit import Fit
from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.training import TrainingKeywords, fit_each, train
from xrate.analysis.trees import TreeOptions
from xrate.cli.bars import with_bar
from xrate.cli.inputs import JSON_EXTRAS, Data, has_partition_values
from xrate.cli.paths import takes_stdout
from xrate.model.errors import GrammarError, XrateError
from xrate.report.checkpoints import training_files
from xrate.report.fits import failure_summary, fit_table, log_estimates, log_round, write_json


def training_keywords(arguments: SimpleNamespace, trees: TreeOptions) -> TrainingKeywords:
    scopes = dict(arguments.scope)
    if arguments.partitions and not has_partition_values(arguments):
        raise XrateError("--partitions needs a parameter to differ between them, as in --scope mu=partition")
    return TrainingKeywords(
        fit_branches=bool(arguments.fit_branches),
        variational=bool(arguments.variational),
        anneal=bool(arguments.anneal),
        discriminative=bool(arguments.discriminative),
        max_rounds=arguments.maxrounds,
        min_gain=arguments.mininc,
        forgive=arguments.forgive,
        pseudocounts=(arguments.pseudinitial, arguments.pseudmutate, arguments.pseudtime),
        restarts=arguments.restarts,
        penalty=arguments.penalty,
        seed=arguments.seed,
        scopes=scopes,
        ignore_annotation=bool(arguments.ignore_annotation),
        trees=trees,
    )


def summary_keywords(arguments: SimpleNamespace) -> dict[str, bool]:
    return {key: bool(getattr(arguments, key)) for key in JSON_EXTRAS}


def fit_together(
    arguments: SimpleNamespace, source: PhyloGrammar, data: Data, trees: TreeOptions, stack: ExitStack
) -> list[Fit]:
    """Each grammar of the file in turn. The later ones get the trees of the first."""
    untrained = source.expand(first_of(data))
    if arguments.fit_branches and len(untrained) > 1:
        raise GrammarError("--fit-branches needs a file with one grammar", untrained[1].origin)
    keywords = training_keywords(arguments, trees)
    fits: list[Fit] = []
    # On the command's stack, so that an interrupt during a long kernel still saves the best so far.
    with stack.enter_context(ExitStack()) as own:
        sources = arguments.files or ["-"]
        files = own.enter_context(training_files(untrained, arguments.train, arguments.training_log, sources))

        def watch(fit: Fit) -> None:
            log_round(fit)
            files.watch(fit)

        for grammar in source.each(first_of(data)):
            fit = train(grammar, data, on_round=watch, on_error=arguments.on_error, **keywords)
            files.keep(fit)
            log_estimates(fit)
            fits.append(fit)
            if not isinstance(data, Genome):
                data = data.holding(fit.alignments)
                keywords["trees"] = TreeOptions(min_branch=trees.min_branch)
    return fits


def fit_apart(arguments: SimpleNamespace, grammar: PhyloGrammar, data: Data, trees: TreeOptions) -> None:
    """Only the summaries are kept, since each fit holds its data in the engine's form."""
    if isinstance(data, Genome):
        raise XrateError("--fit-each is not for MAF files")
    extras = summary_keywords(arguments)
    unreadable = list(map(failure_summary, arguments.failures.seen.values()))
    outcomes = fit_each(grammar, data, **training_keywords(arguments, trees))
    summaries = []
    estimated: dict[str, float] = {}
    with_fitted_trees = []
    for outcome in with_bar(outcomes, "Fitting", "alignments", len(data), lambda _: 1):
        if isinstance(outcome, XrateError):
            arguments.failures.add(outcome)
            summaries.append(failure_summary(outcome))
            continue
        summaries.append({"id": outcome.alignments[0].name} | outcome.summary(**extras))
        estimated |= outcome.estimates
        with_fitted_trees += outcome.alignments
    summaries += unreadable
    if arguments.json:
        write_json(summaries, arguments.json)
    if arguments.write_trees:
        write_trees(with_fitted_trees, arguments.write_trees)
    if not takes_stdout(arguments):
        sys.stdout.write(fit_table(summaries, estimated))


def write_summaries(
    arguments: SimpleNamespace, fits: list[Fit], grammar: PhyloGrammar, data: Data, ignore_annotation: bool
) -> None:
    """Of the `fits` or, if there are none, of the grammars as they are given."""
    extras = summary_keywords(arguments)
    if fits:
        first, *others = (fit.summary(**extras) for fit in fits)
    else:
        trees = TreeOptions(min_branch=arguments.branch_min)
        keywords = TrainingKeywords(trees=trees, ignore_annotation=ignore_annotation)
        grammars = grammar.each(first_of(data))
        first, *others = (evaluate(each, data, keywords, arguments.on_error, **extras) for each in grammars)
    if others:
        first["other_grammars"] = others
    write_json(first, arguments.json)
