"""The `xrate-compare` command."""

import logging
import sys
from contextlib import ExitStack
from types import SimpleNamespace

from xrate.cli.data import Data
from xrate.cli.inputs import check_outputs, check_settings, macro_context, training_options
from xrate.cli.progress import report_round
from xrate.formats.files import write_text
from xrate.language.reader import GrammarFile
from xrate.model.errors import XrateError
from xrate.tasks.report import format_comparison, format_json, summarise
from xrate.tasks.train import train

log = logging.getLogger("xrate")


def run(arguments: SimpleNamespace, stack: ExitStack) -> None:
    if not arguments.grammar:
        raise XrateError("name the grammars to compare, each with -g; see --help")
    check_outputs(arguments, [arguments.json])
    files = [GrammarFile.open(name) for name in arguments.grammar]
    tree_file = GrammarFile.open(arguments.tree_grammar) if arguments.tree_grammar else files[0]
    data = Data(arguments, stack)
    alignments = data.prepare(files[0], tree_file)
    entrants = []
    for name, file in zip(arguments.grammar, files, strict=True):
        grammars = file.grammars(macro_context(arguments, alignments))
        entrants += [(f"{name}:{grammar.name}" if len(grammars) > 1 else name, grammar) for grammar in grammars]
    check_settings(arguments, [*files, tree_file])
    fits = []
    for name, grammar in entrants:
        log.info(f"Training {name}")
        fits.append(
            train(grammar, data.for_training(grammar), training_options(arguments), arguments.length, report_round)
        )
    if len({tuple(score > float("-inf") for score in fit.log_likelihoods) for fit in fits}) > 1:
        raise XrateError("some alignments are impossible under only some of the grammars, so their fits do not compare")
    if arguments.json:
        write_text(
            arguments.json,
            format_json([summarise(fit, arguments.standard_errors, arguments.cheeseman_stutz) for fit in fits]),
        )
    sys.stdout.write(format_comparison([name for name, _ in entrants], fits))
