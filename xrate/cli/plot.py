"""The `xrate-plot` command."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

from xrate import plot
from xrate.api import Alignment, Alignments, PhyloGrammar, Result, annotate, train
from xrate.api.grammars import STAND_IN, check_options
from xrate.cli.inputs import open_grammar, read_files
from xrate.cli.progress import report_round
from xrate.formats.files import check_writable
from xrate.model.errors import AlignmentError, Origin, XrateError, suggestion
from xrate.report.drawing.sheet import format_of
from xrate.report.figures import evidence_in

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger("xrate")


def _grammars(arguments: SimpleNamespace) -> tuple[list[PhyloGrammar], list[str]]:
    """Two files often hold grammars of one name, so titles are the files' names."""
    names = arguments.files + [arguments.grammar] * bool(arguments.grammar)
    if not names:
        raise XrateError("name a grammar file or a preset; see --help")
    grammars = [open_grammar(arguments, name) for name in names]
    for grammar in grammars:
        grammar.expand([STAND_IN])
    check_options(*grammars)
    short = [os.path.basename(name) for name in names]
    return grammars, short if len(set(short)) == len(short) else names


def _rates(arguments: SimpleNamespace, stack: ExitStack) -> "Figure":
    grammars, names = _grammars(arguments)
    if arguments.scatter and len(grammars) != 2:
        raise XrateError("--scatter needs two grammars")
    draw = plot.rate_scatter if arguments.scatter else plot.rates
    return draw(*grammars, chains=arguments.chain, names=names)


def _diagram(arguments: SimpleNamespace, stack: ExitStack) -> "Figure":
    grammars, _ = _grammars(arguments)
    if len(grammars) > 1:
        raise XrateError("a state diagram is of one grammar")
    return plot.state_diagram(grammars[0])


def _chosen(data: Alignments, wanted: str | None) -> Alignments:
    """One alignment. Of a genome, that is its first fragment, which bounds the work."""
    if data.genome:
        if wanted:
            raise XrateError("--id is not for a MAF; choose a part with --region")
        fragments = data.fragments()
        first = next(fragments)
        if next(fragments, None):
            log.warning(f"only the first {first.width:,} columns are drawn; choose others with --region")
        return replace(data, held=[first], genome=())
    names = [each.name for each in data.held]
    if wanted is None and len(names) > 1:
        log.warning(f"only the first of {len(names):,} alignments is drawn; choose another with --id")
    if wanted in names:
        return replace(data, held=[data.held[names.index(wanted)]])
    if wanted is None or (wanted.isdecimal() and 0 < int(wanted) <= len(names)):
        return replace(data, held=[data.held[int(wanted or 1) - 1]])
    hint = suggestion(wanted, names) or f"; give an ID, or a number up to {len(names):,}"
    raise AlignmentError(f"there is no alignment {wanted!r}{hint}")


def _ready(arguments: SimpleNamespace, data: Alignments, is_genome: bool) -> tuple[PhyloGrammar, Alignments]:
    grammar = open_grammar(arguments, arguments.grammar)
    expanded = grammar.expand([replace(each, tree=each.tree or STAND_IN.tree) for each in data.held])
    check_options(grammar)
    if arguments.ignore_annotation:
        data = data.without_annotation(expanded)
    if tags := evidence_in(data.held[0], expanded):
        log.warning(f"the input's {tags} is evidence; --ignore-annotation predicts afresh")
    if not arguments.fit:
        return grammar, data
    fit = train(grammar, data, fit_branches=not is_genome, seed=arguments.seed, on_round=report_round)
    return fit.grammar, data if data.genome else replace(data, held=fit.alignments, has_trees=True)


def _subject(arguments: SimpleNamespace, stack: ExitStack) -> Result | Alignment:
    if not arguments.grammar and (arguments.fit or arguments.ignore_annotation or arguments.set or arguments.motif):
        raise XrateError("--fit, --ignore-annotation, --set and --motif need a grammar: give one with -g")
    whole = read_files(arguments, stack)
    data = _chosen(whole, arguments.id)
    return next(annotate(*_ready(arguments, data, bool(whole.genome)))) if arguments.grammar else data[0]


def _result(arguments: SimpleNamespace, stack: ExitStack, preset: str) -> Result:
    arguments.grammar = arguments.grammar or preset
    result = _subject(arguments, stack)
    assert isinstance(result, Result)
    return result


def _alignment(arguments: SimpleNamespace, stack: ExitStack) -> "Figure":
    return plot.alignment(_subject(arguments, stack), columns=arguments.columns)


def _arcs(arguments: SimpleNamespace, stack: ExitStack) -> "Figure":
    return plot.arcs(_subject(arguments, stack), row=arguments.row)


def _dots(arguments: SimpleNamespace, stack: ExitStack) -> "Figure":
    return plot.dot_plot(_result(arguments, stack, "rna-structure"), row=arguments.row)


def _selection(arguments: SimpleNamespace, stack: ExitStack) -> "Figure":
    """Posteriors under a preset's starting values would look like a result, so fitting is the default."""
    arguments.fit = arguments.fit is not False
    return plot.selection(_result(arguments, stack, "m2a"))


def _tracks(arguments: SimpleNamespace, stack: ExitStack) -> "Figure":
    arguments.grammar = arguments.grammar or "conserved"
    data = read_files(arguments, stack)
    return plot.genome_tracks(*_ready(arguments, data, bool(data.genome)))


def _training(arguments: SimpleNamespace, stack: ExitStack) -> "Figure":
    if not arguments.files:
        raise XrateError("name a file that was written by -tlog or -logfile")
    return plot.training_curve(*arguments.files)


class _Kind(NamedTuple):
    draw: Callable[[SimpleNamespace, ExitStack], "Figure"]
    options: tuple[str, ...]


_ON_DATA = ("grammar", "fit", "ignore_annotation", "newick", "reference", "region", "format")
_KINDS = {
    "rates": _Kind(_rates, ("grammar", "chain", "scatter")),
    "grammar": _Kind(_diagram, ("grammar",)),
    "alignment": _Kind(_alignment, (*_ON_DATA, "id", "columns")),
    "tracks": _Kind(_tracks, _ON_DATA),
    "arcs": _Kind(_arcs, (*_ON_DATA, "id", "row")),
    "dots": _Kind(_dots, (*_ON_DATA, "id", "row")),
    "selection": _Kind(_selection, (*_ON_DATA, "id")),
    "training": _Kind(_training, ()),
}


def run(arguments: SimpleNamespace, stack: ExitStack) -> None:
    name, *arguments.files = arguments.files or [""]
    if name not in _KINDS:
        hint = suggestion(name, _KINDS) or f"; there are {', '.join(_KINDS)}"
        raise XrateError((f"unknown figure {name!r}" if name else "name a figure") + hint)
    for key in (key for kind in _KINDS.values() for key in kind.options if key not in _KINDS[name].options):
        if getattr(arguments, key):
            raise XrateError(f"--{key.replace('_', '-')} does not apply to xrate-plot {name}")
    if not arguments.output:
        raise XrateError("name the figure's file with -o, as in -o figure.svg")
    format_of(arguments.output)
    check_writable(arguments.output)
    if os.path.realpath(arguments.output) in map(os.path.realpath, arguments.files):
        raise XrateError("this output file is also an input", Origin(arguments.output))
    plot.save(_KINDS[name].draw(arguments, stack), arguments.output)
