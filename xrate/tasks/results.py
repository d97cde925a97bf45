"""Writing results as they come: alignments, features, tracks and pairs."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import repeat
from typing import IO, NamedTuple

import numpy as np

from xrate.formats import tracks
from xrate.formats.files import PASS_THROUGH, replacing
from xrate.formats.stockholm import stockholm_text
from xrate.model.units import LOG_2
from xrate.tasks.annotate import PAIR_HEADER, Annotated, format_score
from xrate.tasks.listings import ScoreTable, dot_bracket_text
from xrate.tasks.segments import Run, RunFinder


class Destinations(NamedTuple):
    """A path for each kind of result; "-" is stdout. GFF and tracks with none go inline in the alignments."""

    alignments: str | None = None
    scores: str | None = None
    gff: str | None = None
    bed: str | None = None
    wiggle: str | None = None
    bedgraph: str | None = None
    pairs: str | None = None


class _TrackFile:
    """A browser wants each track in one piece, so all but the first wait in temporary files."""

    def __init__(
        self,
        file: IO[str],
        header: Callable[[str], str],
        text: Callable[[str, np.ndarray, np.ndarray, int | None], Iterator[str]],
    ) -> None:
        self.file, self.header, self.text = file, header, text
        self.parts: dict[tuple[int, str], IO[str]] = {}
        self.previous: int | None = None

    def write(self, result: Annotated) -> None:
        last = None
        for number, (name, positions, values) in enumerate(result.tracks()):
            if (number, name) not in self.parts:
                part = tempfile.TemporaryFile("w+", encoding="utf-8", errors=PASS_THROUGH) if self.parts else self.file  # noqa: SIM115
                self.parts[number, name] = part
                part.write(self.header(name))
            for text in self.text(result.alignment.name, positions, values, self.previous):
                self.parts[number, name].write(text)
            last = int(positions[-1]) if len(positions) else None
        self.previous = None if result.is_last else last

    def flush(self) -> None:
        for part in list(self.parts.values())[1:]:
            with part:
                part.seek(0)
                shutil.copyfileobj(part, self.file)
        self.parts.clear()


def _gff_line(run: Run, source: str, serial: int) -> str:
    segment = run.segment
    attributes = [("ID", f"{segment.type}{serial}"), *([(segment.shown.lower(), run.shown)] if segment.shown else [])]
    score = None if run.log_odds is None else run.log_odds / LOG_2
    prefix = tracks.gff_prefix(run.sequence, source, segment.type)
    return tracks.gff_line(
        prefix, run.start, run.end, score, tracks.gff_attributes(attributes), segment.strand, run.phase
    )


def _bed_line(run: Run) -> str:
    bits = (run.log_odds or 0.0) / LOG_2
    return tracks.bed_line(run.sequence, run.start, run.end, run.segment.type, bits, run.segment.strand)


class Features:
    """Takes results in order. With `all_runs`, even runs of labels that no grammar declares get a GFF line."""

    def __init__(self, all_runs: bool = False) -> None:
        self.all_runs, self.numbered = all_runs, 0
        self.finders: list[RunFinder] = []

    def take(self, result: Annotated) -> tuple[list[str], list[Run]]:
        """The GFF lines and the runs that are now complete."""
        self.finders = self.finders or list(map(RunFinder, result.grammars))
        lines, complete = [line for found in result.findings for line in found.gff], []
        for finder, found in zip(self.finders, result.findings, strict=False):
            if found.odds is None and not finder.open:
                continue
            runs = finder.take(result.alignment, found.labels, found.odds, result.is_last)
            if finder.grammar.reporting.segments or self.all_runs:
                lines += [_gff_line(run, finder.grammar.name, k) for k, run in enumerate(runs, self.numbered + 1)]
                self.numbered += len(runs)
            complete += runs
        return lines, complete


def write_results(results: Iterable[Annotated], destinations: Destinations, style: str, cleanup: ExitStack) -> None:
    """Without a destination for alignments, the results are of a genome: GFF3 gets its header, and tracks one each.

    Alignments are written in the `style` stockholm, table or dot-bracket.
    If `cleanup` is unwound meanwhile, as on an interrupt, the unfinished files are removed.
    """
    with cleanup.enter_context(ExitStack()) as stack:
        files = (stack.enter_context(replacing(path)) if path else None for path in destinations)
        alignments, scores, gff, bed, wiggle, bedgraph, pairs = files
        wiggles = _TrackFile(wiggle, tracks.wiggle_header, tracks.wiggle_text) if wiggle else None
        bedgraphs = _TrackFile(bedgraph, tracks.bedgraph_header, tracks.bedgraph_text) if bedgraph else None
        features, totals = Features(all_runs=not alignments), list[tuple[str, float]]()
        inline: list[str] = []
        table = ScoreTable()
        if pairs:
            pairs.write(PAIR_HEADER + "\n")
        if gff and not alignments:
            gff.write("##gff-version 3\n")
        for result in results:
            lines, runs = features.take(result)
            if bed:
                bed.write("".join(map(_bed_line, runs)))
            if gff:
                gff.write("\n".join([*lines, ""]))
            if pairs:
                pairs.write("\n".join([*result.pair_table(), ""]))
            for track_file in filter(None, (wiggles, bedgraphs)):
                track_file.write(result)
            inline += lines if alignments and not gff else ()
            if alignments and result.whole:
                if wiggles:
                    wiggles.flush()
                if style == "stockholm":
                    alignments.writelines(stockholm_text(result.whole.marked_up(inline, not (wiggle or bedgraph))))
                else:
                    alignments.write(table.line(result.whole) if style == "table" else dot_bracket_text(result.whole))
                inline = []
            if scores:
                earlier = [total for _, total in totals] or repeat(0.0)
                totals = [
                    (tag, score + total) for (tag, score), total in zip(result.score_lines(), earlier, strict=False)
                ]
        for track_file in filter(None, (wiggles, bedgraphs)):
            track_file.flush()
        if scores:
            scores.write("".join(f"#=GF {tag} {format_score(total)}\n" for tag, total in totals))
