"""The `xrate-compare` command."""

from contextlib import ExitStack
from types import SimpleNamespace

from xrate.analysis.comparison import compare
from xrate.cli import inputs
from xrate.cli.fitting import summary_keywords, training_keywords
from xrate.cli.pages import check_plotting, start_report
from xrate.cli.paths import takes_stdout
from xrate.model.errors import XrateError
from xrate.report.fits import log_estimates, log_round, write_json


def run(arguments: SimpleNamespace, stack: ExitStack) -> None:
    if not arguments.grammar:
        raise XrateError("name the grammars to compare, each with -g; see --help")
    check_plotting(arguments)
    inputs.check_json_extras(arguments)
    grammars, tree_grammar = inputs.open_with_tree_grammar(arguments, arguments.grammar)
    data = inputs.read_data(arguments, grammars[0], stack)
    trees = inputs.tree_options(arguments, tree_grammar, data, stack, in_training=True)
    comparison = compare(
        zip(arguments.grammar, grammars, strict=True),
        data,
        on_round=log_round,
        on_error=arguments.on_error,
        **training_keywords(arguments, trees),
    )
    for fit in comparison.fits:
        log_estimates(fit)
    if arguments.json:
        write_json(comparison.summaries(**summary_keywords(arguments)), arguments.json)
    if not takes_stdout(arguments):
        print(comparison)
    afresh = bool(arguments.ignore_annotation)
    if report := start_report(arguments, data, None, comparison.fits, names=comparison.names, ignore_annotation=afresh):
        report.write(arguments.report)
