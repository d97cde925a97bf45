"""The `simgram` command."""

import sys
from contextlib import ExitStack
from types import SimpleNamespace

from xrate.cli.inputs import check_settings, macro_context
from xrate.formats.files import display_path, read_text
from xrate.formats.newick import parse_newick
from xrate.formats.stockholm import format_stockholm, parse_stockholm
from xrate.language.reader import GrammarFile
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, Origin, XrateError
from xrate.tasks.simulate import simulate


def _template(arguments: SimpleNamespace) -> Alignment:
    text, path = read_text(arguments.tree), display_path(arguments.tree)
    if text.lstrip().startswith("# STOCKHOLM"):
        return next(parse_stockholm(text.split("\n"), path, arguments.gapchar))
    tree = parse_newick(text, Origin(path))
    blank = (arguments.gapchar[:1] or "*") * (arguments.columns or 0)
    return Alignment(dict.fromkeys(filter(None, tree.names), blank), tree, gaps=arguments.gapchar, origin=Origin(path))


def run(arguments: SimpleNamespace, stack: ExitStack) -> None:
    if not arguments.grammar or not arguments.tree or arguments.files:
        raise XrateError("simgram takes a grammar (-g) and a tree (-t), and no other files; see --help")
    file, template = GrammarFile.open(arguments.grammar), _template(arguments)
    grammar, *others = file.grammars(macro_context(arguments, [template]))
    check_settings(arguments, [file])
    if others:
        raise GrammarError("simgram needs a file with one grammar", others[0].origin)
    for alignment in simulate(grammar, template, arguments.nalign, arguments.columns, arguments.seed):
        sys.stdout.write(format_stockholm(alignment))
