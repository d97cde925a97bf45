"""One self-contained HTML page on a run: the fit, the results and the model."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from xrate import __version__
from xrate.api import Alignment, Fit, PhyloGrammar, Result, XrateError, annotate
from xrate.api.alignments import AlignmentsLike, as_alignments
from xrate.api.annotation import collected
from xrate.api.grammars import PathLike, as_grammar
from xrate.formats.files import write_text
from xrate.infer.model import Model
from xrate.model.alignment import NO_DATA
from xrate.model.errors import plural
from xrate.model.text import code_points
from xrate.model.units import LOG_2
from xrate.report import figures, page
from xrate.report.drawing.rna import structure_tags
from xrate.report.drawing.sites import OMEGA
from xrate.report.drawing.tracks import Overview
from xrate.tasks.annotate import Annotated
from xrate.tasks.check import describe
from xrate.tasks.comparison import comparison_table, ratio_tests

# These bound the page's size, and the work that it adds to a run.
MOST_DRAWN, MOST_LISTED, MOST_GRAMMARS = 3, 200, 4
_MOST_PARAMETERS, _UNFOLDED = 300, 15
_MOST_CELLS, _MOST_FOLDED_COLUMNS, _MOST_COLUMNS = 10_000_000, 2_500, 100_000
_GENOME_SAMPLE, _CLOSE_UP = 20_000, 300


def _picture(draw: Callable[[], Figure], caption: str) -> str:
    """A figure that cannot be drawn costs only itself."""
    try:
        return page.picture(draw(), caption)
    except XrateError as problem:
        return page.note(f"A figure is left out: {problem}.")


def _long_table(header: Sequence[str], rows: Sequence[Sequence[str]], total: int, noun: str) -> str:
    shown = plural(total, noun) if len(rows) == total else f"The first {len(rows):,} of {plural(total, noun)}"
    return page.table(header, rows) if total <= _UNFOLDED else page.folded(shown, page.table(header, rows))


def _bits(score: float) -> str:
    return f"{score / LOG_2:.4f}"


def _close_up(result: Result) -> Figure:
    """The stretch where the first track is highest or, if there is none, where most rows are aligned."""
    if (values := next(iter(result.tracks.values()), None)) is None:
        blanks = code_points(result.alignment.gaps + NO_DATA)
        values = np.sum([~np.isin(code_points(row), blanks) for row in result.alignment.rows.values()], axis=0)
    start = int(np.convolve(values, np.ones(min(_CLOSE_UP, len(values))), "valid").argmax())
    return figures.alignment(result, columns=(start, start + _CLOSE_UP))


class Report:
    """A page on `grammar` and `alignments`, and on any `fits`. Without a grammar, that of the best fit by AIC is used.

    `names` are those of the fits, and `command` is quoted at the top. To get every alignment's scores and a whole
    genome's tracks onto the page, pass the run's results through `following` before calling `write`:

        report = Report(data, grammar, fits=fits, command="xrate ...")
        write_results(report.following(annotate_parts(...)), files)
        report.write("run.html")

    The first few alignments are annotated again here, for their posteriors, so the run need not compute any.
    """

    def __init__(
        self,
        alignments: AlignmentsLike,
        grammar: PhyloGrammar | PathLike | None = None,
        *,
        fits: Sequence[Fit] = (),
        names: Sequence[str] = (),
        command: str = "",
    ) -> None:
        self._data, self._fits, self._command = as_alignments(alignments), list(fits), command
        self._names = list(names) or [fit.grammar.name for fit in fits]
        self._chosen, self._is_trained = "", any(len(fit.history) > 1 for fit in fits)
        if grammar is None:
            if not fits:
                raise XrateError("a report needs a grammar or a fit")
            best = min(self._fits, key=lambda fit: fit.aic)
            grammar, self._chosen = best.grammar, self._names[self._fits.index(best)]
            if not self._data.genome:
                self._data = replace(self._data, held=best.alignments, has_trees=True, labels=None)
        self._grammar = as_grammar(grammar).for_data(self._data)
        self._overview = Overview()
        self._run_results: dict[tuple, Result] = {}
        self._listed: list[tuple[Alignment, dict[str, float]]] = []
        self._totals: dict[str, float] = {}
        self._seen: Counter[str] = Counter()

    def following(self, parts: Iterable[Annotated]) -> Iterator[Annotated]:
        """Yield the results of `tasks.annotate.annotate_parts` unchanged, keeping a bounded summary of them."""
        for part in parts:
            for tag, score in part.score_lines():
                self._totals[tag] = self._totals.get(tag, 0.0) + score
            self._seen.update(columns=part.alignment.width, wholes=int(part.is_last))
            if self._data.genome:
                figures.add_to_overview(self._overview, part)
            elif (whole := part.whole) and len(self._listed) < MOST_LISTED:
                self._listed.append((whole.alignment, dict(whole.score_lines())))
                if len(self._listed) <= MOST_DRAWN and not self._is_cheap(whole.alignment):
                    self._run_results[whole.alignment.origin, whole.alignment.number] = next(collected([part]))
            yield part

    def _is_cheap(self, alignment: Alignment) -> bool:
        models = [Model(each, self._grammar.max_span) for each in self._grammar.definitions]
        is_linear = all(model.machine.direction or (model.band or math.inf) <= 300 for model in models)
        longest = _MOST_COLUMNS if is_linear else _MOST_FOLDED_COLUMNS
        return alignment.width <= longest and alignment.width * len(alignment.rows) <= _MOST_CELLS

    def _models(self) -> list[tuple[str, PhyloGrammar]]:
        if self._fits:
            return [(name, fit.grammar) for name, fit in zip(self._names, self._fits, strict=True)]
        return [(each.name, self._grammar.holding(each)) for each in self._grammar.definitions]

    def _fit_section(self) -> Iterator[str]:
        if not self._fits:
            return
        details = [fit.detail for fit in self._fits]
        tests = ratio_tests(details)
        header, *rows = (row if any(tests) else row[:5] for row in comparison_table(self._names, details, tests))
        yield page.table(["grammar", "log-likelihood (nats)", "free parameters", *header[3:]], rows)
        if any(tests):
            yield page.note("A p-value is valid only if the grammar that it is against is a special case of this one.")
        if left_out := sum(score == -math.inf for score in self._fits[0].log_likelihoods):
            yield page.note(f"{plural(left_out, 'alignment')} could not be produced, and took no part in training.")
        if self._is_trained:
            caption = "Training: the score after each round, and how far that is below the best."
            yield _picture(lambda: figures.training_curve(*self._fits, names=self._names), caption)

    def _score_tables(self) -> Iterator[str]:
        if self._data.genome:
            if self._seen:
                yield page.element(
                    "p", f"{plural(self._seen['columns'], 'column')} in {plural(self._seen['wholes'], 'region')}."
                )
        elif self._totals:
            tags = list(self._totals)
            rows = [[*_sizes(each), *(_bits(scores[tag]) for tag in tags)] for each, scores in self._listed]
            header = ["alignment", "rows", "columns", *(f"{tag} (bits)" for tag in tags)]
            yield _long_table(header, rows, self._seen["wholes"], "alignment")
        else:
            held = self._data.held
            fits = {
                name: fit for name, fit in zip(self._names, self._fits, strict=True) if len(fit.alignments) == len(held)
            }
            columns = [fit.log_likelihoods for fit in fits.values()]
            rows = [[*_sizes(each), *(f"{own[k]:.4f}" for own in columns)] for k, each in enumerate(held[:MOST_LISTED])]
            header = ["alignment", "rows", "columns", *(f"{name} (nats)" for name in fits)]
            yield _long_table(header, rows, len(held), "alignment")
        if self._totals and (self._data.genome or self._seen["wholes"] > 1):
            yield page.table(["score", "total (bits)"], ([tag, _bits(total)] for tag, total in self._totals.items()))

    def _annotated(self, alignment: Alignment) -> Result:
        return next(annotate(self._grammar, replace(self._data, held=[alignment], genome=())))

    def _genome_figures(self) -> Iterator[str]:
        if self._overview.sequences:
            yield _picture(self._overview.figure, "Tracks, and the share of positions in segments, along the genome.")
        else:
            yield page.note("This run made no tracks or segments, so none are drawn along the genome.")
        first = self._data.held[0]
        sample = first.section(0, min(first.width, _GENOME_SAMPLE))
        caption = f"A stretch from the first {plural(sample.width, 'column')}, which were annotated alone."
        yield _picture(lambda: _close_up(self._annotated(sample)), caption)

    def _alignment_figures(self, alignment: Alignment) -> Iterator[str]:
        yield page.element("h3", alignment.name)
        shown: Result | Alignment = alignment
        try:
            if self._is_cheap(alignment):
                shown = self._annotated(alignment)
            else:
                shown = self._run_results.get((alignment.origin, alignment.number), alignment)
                yield page.note(
                    "This alignment is too large to annotate a second time, so only the run's results show."
                )
            if isinstance(shown, Result) and shown.impossible:
                raise shown.impossible
        except XrateError as problem:
            shown = alignment
            yield page.note(f"It could not be annotated: {problem}.")
        if tags := figures.evidence_in(alignment, self._grammar.definitions):
            yield page.note(f"The input's {tags} is evidence, so it is not predicted.")
        result = shown if isinstance(shown, Result) else None
        if result and OMEGA in result.tracks:
            yield _picture(lambda: figures.selection(result), "Selection at each codon, at the grammar's parameters.")
        yield _picture(lambda: figures.alignment(shown), "The alignment, with any tree, annotation and tracks.")
        has_pairs = result is not None and len(result.pairs) > 0
        if has_pairs or structure_tags(result.alignment if result else alignment):
            yield _picture(
                lambda: figures.arcs(shown), "The structure" + ", above its probable pairs" * has_pairs + "."
            )
        if result and has_pairs and alignment.width <= _MOST_FOLDED_COLUMNS:
            yield _picture(
                lambda: figures.dot_plot(result), "Pair probabilities, with the structure below the diagonal."
            )

    def _results_section(self) -> Iterator[str]:
        if not self._data:
            return
        yield from self._score_tables()
        if len(self._fits) > 1 and self._chosen:
            yield page.note(f"The figures are under {self._chosen}, which has the lowest AIC.")
        if self._data.genome:
            yield from self._genome_figures()
            return
        if len(self._data.held) > MOST_DRAWN:
            yield page.note(
                f"The first {MOST_DRAWN} of {len(self._data.held):,} are drawn; xrate-plot draws any other."
            )
        for alignment in self._data.held[:MOST_DRAWN]:
            yield from self._alignment_figures(alignment)

    def _model_section(self) -> Iterator[str]:
        models = self._models()
        if len(models) > MOST_GRAMMARS:
            yield page.note(f"The first {MOST_GRAMMARS} of {len(models)} grammars are shown.")
        for name, grammar in models[:MOST_GRAMMARS]:
            yield from _model_parts(name, grammar)

    def html(self) -> str:
        names = ", ".join(name for name, _ in self._models()[:MOST_GRAMMARS])
        opening = page.element("pre", self._command[:2000]) * bool(self._command) + page.note(f"xrate {__version__}")
        if not self._is_trained:
            opening += page.note("Nothing was trained in this run: all results are at the grammar's values as given.")
        sections = {"Fit": self._fit_section(), "Results": self._results_section(), "Model": self._model_section()}
        return page.document(f"xrate: {names}", opening, {name: list(parts) for name, parts in sections.items()})

    def write(self, path: PathLike) -> None:
        """An older file is replaced only by a whole new one."""
        write_text(os.fspath(path), self.html())


def _sizes(alignment: Alignment) -> list[str]:
    return [alignment.name[:200], f"{len(alignment.rows):,}", f"{alignment.width:,}"]


def _model_parts(name: str, grammar: PhyloGrammar) -> Iterator[str]:
    definition = grammar.definition
    yield page.element("h3", name)
    lines = describe(definition)
    shown = page.element("pre", "\n".join(lines[:_MOST_PARAMETERS] + ["  …"] * (len(lines) > _MOST_PARAMETERS)))
    yield shown if len(lines) <= _UNFOLDED else page.folded(lines[0], shown)
    for is_constant, noun in ((False, "parameter"), (True, "constant")):
        own = [each for group in definition.parameters.groups if group.constant == is_constant for each in group.names]
        rows = [[each, f"{definition.parameters.values[each]:.6g}"] for each in own[:_MOST_PARAMETERS]]
        if own:
            yield _long_table([noun, "value"], rows, len(own), noun)
    yield _picture(lambda: figures.state_diagram(grammar), "The nonterminals and their rules.")
    yield _picture(lambda: figures.rates(grammar, names=[name]), "Substitution rates. A circle's area is its rate.")
