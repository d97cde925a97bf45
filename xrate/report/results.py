"""Writing results as they come: alignments, scores, features, tracks and pairs."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple, TextIO

from xrate.analysis.markup import GffNumbering, format_score
from xrate.analysis.outputs import Offer
from xrate.analysis.result import Result
from xrate.formats.alignments import alignment_text
from xrate.formats.files import replacing
from xrate.report import listings
from xrate.report.track_files import BEDGRAPH, WIGGLE, TrackFile

TABLE = "table"
DOT_BRACKET = "dot-bracket"
PSIPRED = "ss2"
SOFT_MASK = "soft-mask"
LISTINGS = (TABLE, DOT_BRACKET, PSIPRED, SOFT_MASK)


class Destinations(NamedTuple):
    """A path for each kind of result; "-" is stdout. GFF and tracks with none go inline in the alignments.

    A genome has no destination for `alignments`, and its `scores` are totals.
    """

    alignments: str | None = None
    scores: str | None = None
    gff: str | None = None
    bed: str | None = None
    wiggle: str | None = None
    bedgraph: str | None = None
    pairs: str | None = None


class Style(NamedTuple):
    """`format` is that of an alignment file, or one of the `LISTINGS`. A file may be of `several` alignments.

    With a `query`, each is shown by that row alone.
    """

    format: str
    offer: Offer
    several: bool
    is_genome: bool
    query: str | None = None


class _Writer:
    def __init__(self, destinations: Destinations, style: Style, stack: ExitStack, hold_back: bool) -> None:
        def opened(path: str | None) -> TextIO | None:
            return stack.enter_context(replacing(path, hold_back)) if path else None

        self.style = style
        self.alignments = opened(destinations.alignments)
        self.scores = opened(destinations.scores)
        self.gff = opened(destinations.gff)
        self.bed = opened(destinations.bed)
        self.pairs = opened(destinations.pairs)
        wiggle = opened(destinations.wiggle)
        bedgraph = opened(destinations.bedgraph)
        self.wiggle = TrackFile(wiggle, WIGGLE) if wiggle else None
        self.bedgraph = TrackFile(bedgraph, BEDGRAPH) if bedgraph else None
        self.track_files = [each for each in (self.wiggle, self.bedgraph) if each]
        self.numbering = GffNumbering(valid=True)
        self.totals: dict[str, float] = {}
        self.is_first = True

    def begin(self) -> None:
        if self.pairs:
            self.pairs.write(listings.PAIR_HEADER)
        if self.gff:
            self.gff.write("##gff-version 3\n")

    def _write_alignment(self, file: TextIO, result: Result) -> None:
        style = self.style
        if style.query or style.format == PSIPRED:
            result = result.on_row(style.query or next(iter(result.input.rows)))
        if style.format == PSIPRED:
            file.write(listings.psipred_text(result))
        elif style.format == TABLE:
            if self.is_first:
                file.write(listings.score_header(result))
            file.write(listings.score_line(result))
        elif style.format == DOT_BRACKET:
            file.write(listings.dot_bracket_text(result, style.offer.structure))
        elif style.format == SOFT_MASK:
            masked = replace(result.input, rows=result.soft_masked())
            file.writelines(alignment_text(masked, "fasta"))
        else:
            if style.format == "stockholm":
                alignment = result.marked_up(gff=not self.gff, tracks=not self.track_files)
            else:
                alignment = result.with_ancestral_rows()
            tokens = style.offer.tokens
            file.writelines(alignment_text(alignment, style.format, one_of_many=style.several, tokens=tokens))

    def write(self, result: Result) -> None:
        if self.bed:
            self.bed.write("".join(listings.bed_lines(result)))
        if self.gff:
            lines = result.gff_lines(self.numbering, every_segment=self.style.is_genome)
            self.gff.write("\n".join([*lines, ""]))
        if self.pairs:
            self.pairs.write("".join(listings.pair_lines(result)))
        for track_file in self.track_files:
            track_file.write(result)
        if self.wiggle and not self.style.is_genome:
            self.wiggle.end_tracks()
        if self.alignments:
            self._write_alignment(self.alignments, result)
        if self.scores:
            for tag, score in result.tagged_scores():
                self.totals[tag] = self.totals.get(tag, 0.0) + score
        self.is_first = False

    def end(self) -> None:
        for track_file in self.track_files:
            track_file.end_tracks()
        if self.scores:
            self.scores.writelines(f"#=GF {tag} {format_score(total)}\n" for tag, total in self.totals.items())


def write_results(
    results: Iterable[Result], destinations: Destinations, style: Style, cleanup: ExitStack, hold_back: bool = False
) -> None:
    """If `cleanup` is unwound meanwhile, as on an interrupt, the unfinished files are removed.

    With `hold_back`, even stdout gets nothing unless all goes well.
    """
    with cleanup.enter_context(ExitStack()) as stack:
        writer = _Writer(destinations, style, stack, hold_back)
        writer.begin()
        for result in results:
            writer.write(result)
        writer.end()
