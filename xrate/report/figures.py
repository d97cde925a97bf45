"""The figures, drawn from what the Python interface gives."""

import logging
import os
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from xrate.api import Alignment, AlignmentError, Comparison, Fit, GrammarError, PhyloGrammar, Result
from xrate.api.alignments import AlignmentsLike, as_alignments
from xrate.api.grammars import STAND_IN, PathLike, as_grammar
from xrate.api.trees import prepared
from xrate.infer.evidence import without_annotation
from xrate.infer.pairs import Pairs
from xrate.model.errors import some_of, suggestion
from xrate.model.grammar import Grammar
from xrate.model.units import LOG_2
from xrate.report.drawing.bubbles import Subject, draw_rates, draw_scatter
from xrate.report.drawing.columns import draw_alignment
from xrate.report.drawing.curves import draw_curves, read_rounds
from xrate.report.drawing.diagram import draw_diagram
from xrate.report.drawing.rna import Structure, draw_arcs, draw_dots, read_structure, structure_tags
from xrate.report.drawing.sites import draw_selection
from xrate.report.drawing.tracks import Overview
from xrate.tasks.annotate import Annotated, annotate_parts
from xrate.tasks.findings import Outputs

log = logging.getLogger("xrate")

GrammarLike = PhyloGrammar | PathLike


def _with_numbers(grammar: GrammarLike) -> PhyloGrammar:
    source = as_grammar(grammar)
    if not source.reads_data:
        return source
    log.warning("this grammar's macros read the data, so one empty column stands in; train it to see real values")
    return source.for_data(STAND_IN)


def _subjects(grammars: Sequence[GrammarLike], names: Sequence[str]) -> list[Subject]:
    subjects = []
    for k, source in enumerate(map(_with_numbers, grammars)):
        for each in source.definitions:
            name = names[k] if k < len(names) and len(source.definitions) == 1 else each.name
            subjects.append(Subject(name, each, source.genetic_code))
    return subjects


def rates(grammar: GrammarLike, *others: GrammarLike, chains: Sequence[str] = (), names: Sequence[str] = ()) -> Figure:
    """Bubble plots of a grammar's chains, beside those of any others. A circle's area is a rate.

    `chains` picks chains by a terminal's name; by default the first that fit on a page are drawn. `names` are titles.
    """
    return draw_rates(_subjects([grammar, *others], names), chains)


def rate_scatter(
    first: GrammarLike, second: GrammarLike, *, chains: Sequence[str] = (), names: Sequence[str] = ()
) -> Figure:
    """Each rate of `second` against the same rate of `first`, on logarithmic axes. The options are those of `rates`."""
    subjects = _subjects([first, second], names)
    if len(subjects) > 2:
        raise GrammarError(f"a scatter compares two grammars, but these files hold {len(subjects)}")
    return draw_scatter(subjects, chains)


def state_diagram(grammar: GrammarLike) -> Figure:
    """A box for each nonterminal and an arrow for each rule. In a large grammar, like names share a box."""
    first, *others = _with_numbers(grammar).definitions
    if others:
        log.warning(f"only {first.name}, the first of the file's {len(others) + 1} grammars, is drawn")
    return draw_diagram(first)


def evidence_in(given: Alignment, grammars: Sequence[Grammar]) -> str:
    """The rows that would make a figure look like a perfect prediction, for a message; empty if there are none."""
    others = without_annotation(given, grammars).gc
    return some_of(f"#=GC {tag}" for tag in given.gc if tag not in others)


def _possible(result: Result) -> Result:
    if result.impossible:
        raise result.impossible
    return result


def alignment(source: Result | Alignment, *, columns: tuple[int, int] | None = None) -> Figure:
    """The rows, the tree and the `#=GC` rows; and of a result, the posteriors of its labels and its tracks.

    `columns` are the start and end of a part to show, counted from 0 and half-open. The axis counts from 1.
    """
    if isinstance(source, Alignment):
        return draw_alignment(as_alignments(source)[0], {}, {}, columns)
    posteriors = {
        tag: dict(zip(table.labels[1] or (), np.nan_to_num(table.values.T), strict=True))
        for tag, table in _possible(source).posteriors.items()
    }
    return draw_alignment(source.alignment, source.tracks, posteriors, columns)


def _pairing(source: Result | Alignment, row: str | None) -> tuple[Alignment, Structure, Pairs | None]:
    """The grammar's own structure is preferred to any that the input has in another row."""
    result, pairs = _possible(source) if isinstance(source, Result) else None, None
    shown = source.alignment if isinstance(source, Result) else as_alignments(source)[0]
    if result and len(result.pairs):
        pairs = Pairs(result.pairs["left"], result.pairs["right"], result.pairs["probability"])
    if row is not None and row not in shown.gc:
        raise AlignmentError(f"{shown.name} has no row #=GC {row}{suggestion(row, shown.gc)}", shown.origin)
    tag = row or min(structure_tags(shown), key=lambda tag: not (result and tag in result.labels), default="")
    if not tag and pairs is None:
        hint = "the grammar finds no pairs" if result else "give a grammar, such as rna-structure, to fold it"
        raise AlignmentError(f"{shown.name} has no #=GC row with brackets; {hint}", shown.origin)
    return shown, read_structure(shown, tag), pairs


def arcs(source: Result | Alignment, *, row: str | None = None) -> Figure:
    """The pairs of the `#=GC` row `row` as arcs; and of a result, the pair probabilities below them."""
    return draw_arcs(*_pairing(source, row))


def dot_plot(result: Result, *, row: str | None = None) -> Figure:
    """Pair probabilities as the areas of squares, and across the diagonal the pairs of the `#=GC` row `row`."""
    shown, structure, pairs = _pairing(result, row)
    if pairs is None:
        raise GrammarError(f"{shown.name} has no pair probabilities; they need a grammar such as rna-structure")
    return draw_dots(shown, structure, pairs)


def selection(result: Result) -> Figure:
    """Each codon's mean dN/dS and its posterior of positive selection, under a fitted site model such as `m2a`."""
    return draw_selection(_possible(result).alignment, result.tracks)


def add_to_overview(overview: Overview, part: Annotated) -> None:
    """Where two grammars have a track or a row of one name, the first is drawn."""
    tracks: dict[str, np.ndarray] = {}
    labels: dict[str, str] = {}
    for found in part.findings[: len(part.grammars)]:
        tracks = tracks | found.tracks | tracks
        labels = found.labels | labels
    segments = [segment for grammar in part.grammars for segment in grammar.reporting.segments]
    overview.add(part.alignment, tracks, labels, segments)


def genome_tracks(grammar: GrammarLike, alignments: AlignmentsLike) -> Figure:
    """A grammar's tracks and segments along each sequence. A genome is streamed, so it may be of any length."""
    source, data = prepared(as_grammar(grammar), as_alignments(alignments))
    grammars, overview = source.definitions, Overview()
    if not any(each.reporting.tracks or each.reporting.segments for each in grammars):
        raise GrammarError("there are no tracks to draw: the grammar needs a (wiggle ...) or a (segment ...) form")
    for part in annotate_parts(grammars, data.labelled(grammars[0]), Outputs(), source.max_span, keep_whole=False):
        add_to_overview(overview, part)
    return overview.figure()


def training_curve(*runs: Fit | Comparison | PathLike, names: Sequence[str] = ()) -> Figure:
    """The score after each round of fits, or of the runs in files written by `-tlog` or `-logfile`."""
    curves: list[tuple[str, Sequence[float]]] = []
    measures = set()
    for run in runs:
        if isinstance(run, (Fit, Comparison)):
            named: Mapping[str, Fit] = (
                {run.grammar.name: run} if isinstance(run, Fit) else dict(zip(run.names, run.fits, strict=True))
            )
            curves += [(name, (fit.history / LOG_2).tolist()) for name, fit in named.items()]
            measures.add("log-likelihood")
        else:
            found, measure = read_rounds(os.fspath(run))
            curves += found
            measures.add(measure)
    curves[: len(names)] = [(name, scores) for name, (_, scores) in zip(names, curves, strict=False)]
    return draw_curves(curves, measures.pop() if len(measures) == 1 else "score")
