"""Scoring and annotating alignments of any length."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import tee

import numpy as np

from xrate.analysis.ancestors import with_ancestors, without_ancestors
from xrate.formats.tracks import sequence_id, wiggle_header, wiggle_text
from xrate.infer.model import Model
from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError, Origin, TreeError, XrateError
from xrate.model.grammar import Grammar
from xrate.model.pack import Pack
from xrate.model.units import LOG_2
from xrate.scale.packs import Packer, unpacked
from xrate.scale.windows import Window, cut_up, examine_windows, plan_windows
from xrate.tasks.findings import (
    Findings,
    Outputs,
    can_be_packed,
    examine,
    examine_pack,
    needs_whole_alignments,
    stitched,
)

log = logging.getLogger("xrate")

FAULTS_OF_DATA = (AlignmentError, TreeError)  # the errors that are about one alignment, and spare the others
PAIR_HEADER = "alignment\tleft\tright\tprobability"


def naming(alignment: Alignment, problem: XrateError) -> XrateError:
    """The same error, sure to say which alignment of a database it is about."""
    if alignment.name in problem.cause:
        return problem
    return type(problem)(f"{alignment.name}: {problem.cause}", Origin(problem.path, problem.line))


def format_score(score: float) -> str:
    return f"{round(score / LOG_2, 4) + 0.0:.4f} bits"


@dataclass(slots=True)
class Annotated:
    """An alignment, or a part of one whose last part may carry the `whole`. `findings` go with `grammars`.

    If there is a null grammar, its findings come last.
    """

    alignment: Alignment
    grammars: Sequence[Grammar]
    findings: list[Findings]
    is_last: bool = True
    whole: "Annotated | None" = None

    def score_lines(self) -> Iterator[tuple[str, float]]:
        null = self.findings[-1].summed_score if len(self.findings) > len(self.grammars) else None
        for grammar, found in zip(self.grammars, self.findings, strict=False):
            if found.best_score is not None:
                yield f"SC_max_{grammar.name}", found.best_score
            if (score := found.summed_score) is not None:
                yield f"SC_sum_{grammar.name}", score
                if null is not None:
                    yield f"SC_odds_{grammar.name}", score - null if score > -math.inf else score

    def tracks(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each track's name, positions counted from 0, and values."""
        for name, values in (track for found in self.findings for track in found.tracks.items()):
            yield name, self.alignment.boundaries[:-1][self.alignment.placed], values[self.alignment.placed]

    def pair_table(self) -> list[str]:
        """Lines under PAIR_HEADER, with columns counted from 1."""
        name, tables = sequence_id(self.alignment.name), (found.pairs for found in self.findings if found.pairs)
        rows = (row for pairs in tables for row in zip(*(part.tolist() for part in pairs), strict=True))
        return [f"{name}\t{left + 1}\t{right + 1}\t{posterior:.6g}" for left, right, posterior in rows]

    def marked_up(self, gff: Iterable[str] = (), inline_wiggle: bool = True) -> Alignment:
        """The alignment with the findings added. They replace those that an earlier run left in it."""
        alignment = self.alignment
        gc = dict(alignment.gc)
        gf = [(tag, format_score(score)) for tag, score in self.score_lines()]
        for found in reversed(self.findings):  # where two grammars write the same row, the first has it
            gc |= found.labels
            if found.ancestors:
                alignment = with_ancestors(
                    alignment,
                    found.ancestors,
                    sequences=found.outputs.ancestors,
                    classes=found.outputs.hidden_classes,
                    threshold=found.outputs.ancestor_threshold,
                )
        for name, positions, values in self.tracks() if inline_wiggle else ():
            text = wiggle_header(name) + "".join(wiggle_text(alignment.name, positions, values, None))
            gf += [("WIG", line) for line in text.splitlines()]
        gf += [("GFF", line) for line in gff]
        return replace(alignment, gf=(*_not_superseded(alignment.gf, gf), *gf), gc=gc)


def _kinds(lines: Iterable[tuple[str, str]]) -> Iterator[tuple]:
    """What each `#=GF` line is a result of: a score, a track, or a source and type of feature."""
    track = ""
    for tag, text in lines:
        track = text if tag == "WIG" and text.startswith("track") else track
        yield (tag, track) if tag == "WIG" else (tag, *text.split("\t")[1:3]) if tag == "GFF" else (tag,)


def _not_superseded(old: Sequence[tuple[str, str]], new: list[tuple[str, str]]) -> list[tuple[str, str]]:
    fresh = set(_kinds(new)) if old else set()
    return [line for line, kind in zip(old, _kinds(old), strict=True) if kind not in fresh]


Jobs = list[tuple[Model, Outputs]]


class _Examined:
    """Every grammar's findings in one window, or its `failure`. Each sees the input, not the others' findings.

    A pack has the findings or the failure of each of its `members` instead.
    """

    def __init__(self, jobs: Jobs, window: Window) -> None:
        self.findings: list[Findings] = []
        self.failure: XrateError | None = None
        self.members: list[list[Findings] | XrateError] = []
        pack = window.alignment if isinstance(window.alignment, Pack) else None
        try:
            if pack:
                by_grammar = [examine_pack(model, pack, outputs) for model, outputs in jobs]
                self.members = [_refusal(jobs, found) or found for found in map(list, zip(*by_grammar, strict=True))]
            else:
                self.findings = [examine(model, window, outputs) for model, outputs in jobs]
                self.failure = _refusal(jobs, self.findings)
        except FAULTS_OF_DATA as problem:
            self.failure = problem
            alone = (_Examined(jobs, Window(member)) for member in (pack.members if pack else ()))
            self.members = [each.failure or each.findings for each in alone]
        sides = [[seam for found in self.findings if (seam := found.seams[side]) is not None] for side in (0, 1)]
        left, right = (np.concatenate(side) if len(side) == len(jobs) else None for side in sides)
        self.seams: tuple[np.ndarray | None, np.ndarray | None] = left, right


def _refusal(jobs: Jobs, findings: list[Findings]) -> XrateError | None:
    for (model, _), found in zip(jobs, findings, strict=True):
        if found.impossible and model.grammar.reading.require_parse:
            return found.impossible
    return None


def _warn_of_impossible(findings: list[Findings]) -> None:
    for found in findings:
        if found.impossible:
            log.warning(found.impossible)


def annotate_parts(
    grammars: Sequence[Grammar],
    alignments: Iterable[Alignment],
    outputs: Outputs,
    band: int | None = None,
    *,
    keep_whole: bool,
    null: Grammar | None = None,
    on_error: Callable[[XrateError], object] | None = None,
) -> Iterator[Annotated]:
    """Results a window at a time; their scores add up to the whole's. A genome's fragments cannot be kept whole.

    With `on_error`, an alignment that fails is reported and gives no part at all, so its parts wait for its last.
    """
    jobs = [(Model(grammar, band), outputs) for grammar in grammars]
    jobs += [(Model(null, band), Outputs(annotation=False, summed_score=True))] if null else []
    models = [model for model, _ in jobs]
    if outputs.nodes:
        alignments = map(without_ancestors, alignments)
    plan = None if any(needs_whole_alignments(grammar, outputs) for grammar in grammars) else plan_windows(models)
    if keep_whole and all(can_be_packed(grammar, outputs) for grammar in grammars):
        alignments = Packer(models).packed(alignments)
    for_work, for_results = tee(alignments) if keep_whole else (iter(alignments), iter(()))
    held, waiting, failure = list[list[Findings]](), list[Annotated](), None

    def fail(alignment: Alignment, problem: XrateError) -> None:
        if on_error is None:
            raise problem
        on_error(naming(alignment, problem))

    for window, examined in examine_windows(partial(_Examined, jobs), cut_up(for_work, plan), models[0]):
        if examined.members:
            for member, found in zip(unpacked([next(for_results)]), examined.members, strict=True):
                if isinstance(found, XrateError):
                    fail(member, found)
                else:
                    _warn_of_impossible(found)
                    yield Annotated(member, grammars, found, True, Annotated(member, grammars, found))
            continue
        if failure := failure or examined.failure:
            if on_error is None or not keep_whole:
                raise failure
            if not window.cuts[1]:
                fail(next(for_results), failure)
                held, waiting, failure = [], [], None
            continue
        _warn_of_impossible(examined.findings)
        part = Annotated(window.alignment.section(*window.core), grammars, examined.findings, not window.cuts[1])
        if keep_whole:
            held.append(part.findings)
            if part.is_last:
                part.whole = Annotated(
                    next(for_results), grammars, [stitched(each) for each in zip(*held, strict=True)]
                )
                held = []
        waiting.append(part)
        if part.is_last or on_error is None or not keep_whole:
            yield from waiting
            waiting = []


def annotate(
    grammars: Sequence[Grammar], alignments: Iterable[Alignment], outputs: Outputs, band: int | None = None
) -> Iterator[Annotated]:
    """One result for each of `alignments`, in order. They need trees."""
    return (part.whole for part in annotate_parts(grammars, alignments, outputs, band, keep_whole=True) if part.whole)
