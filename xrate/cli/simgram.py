"""The `simgram` command."""

from contextlib import ExitStack
from types import SimpleNamespace

from xrate.analysis.alignments import write_alignments, write_sequences
from xrate.analysis.simulation import simulate
from xrate.cli.inputs import open_grammars
from xrate.cli.pages import check_plotting, start_report
from xrate.model.errors import XrateError
from xrate.report.paths import STDOUT


def run(arguments: SimpleNamespace, stack: ExitStack) -> None:
    if not arguments.grammar or bool(arguments.tree) == bool(arguments.unaligned) or arguments.files:
        cause = "simgram takes a grammar (-g) and either a tree (-t) or --unaligned, and no other files"
        raise XrateError(f"{cause}; see --help")
    check_plotting(arguments)
    (grammar,) = open_grammars(arguments, [arguments.grammar])
    drawn = simulate(
        grammar,
        arguments.tree,
        count=arguments.nalign,
        columns=arguments.columns,
        seed=arguments.seed,
        gaps=arguments.gapchar,
    )
    kept = list(drawn) if arguments.report else []
    if arguments.unaligned and arguments.output_format in (None, "fasta"):
        write_sequences(kept or drawn, STDOUT)
    else:
        write_alignments(kept or drawn, STDOUT, arguments.output_format or "stockholm")
    if report := start_report(arguments, kept, grammar):
        report.write(arguments.report)
