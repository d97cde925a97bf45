"""Alignment files of any format."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from xrate.formats import clustal, fasta, maf_blocks, nexus, phylip, stockholm
from xrate.formats.files import display_path, read_lines
from xrate.formats.unaligned import lone_rows, lone_sequence
from xrate.model.alignment import Alignment
from xrate.model.alphabet import DEFAULT_GAPS
from xrate.model.errors import AlignmentError, Origin, XrateError, suggestion


class _Reader(NamedTuple):
    """`split` never fails, so that one bad alignment does not hide the ones after it."""

    split: Callable[[Iterable[str]], Iterable[Any]]
    parse: Callable[[Any, str], Alignment]


def _all_entries(lines: Iterable[str]) -> Iterable[list[fasta.Entry]]:
    return filter(None, [list(fasta.fasta_entries(lines))])


_READERS = {
    "stockholm": _Reader(stockholm.stockholm_sections, stockholm.parse_section),
    "fasta": _Reader(_all_entries, partial(fasta.parse_fasta, a2m=False)),
    "a2m": _Reader(_all_entries, partial(fasta.parse_fasta, a2m=True)),
    "clustal": _Reader(clustal.clustal_sections, clustal.parse_clustal),
    "phylip": _Reader(phylip.phylip_sections, phylip.parse_phylip),
    "phylip-interleaved": _Reader(phylip.phylip_sections, partial(phylip.parse_phylip, layouts=[phylip.interleaved])),
    "phylip-sequential": _Reader(phylip.phylip_sections, partial(phylip.parse_phylip, layouts=[phylip.sequential])),
    "phylip-relaxed": _Reader(phylip.phylip_sections, partial(phylip.parse_phylip, namings=[phylip.first_word])),
    "nexus": _Reader(nexus.nexus_sections, nexus.parse_nexus),
    "maf": _Reader(maf_blocks.maf_sections, maf_blocks.parse_block),
}
FORMATS = tuple(_READERS)
_FASTA_OR_A2M = _Reader(_all_entries, fasta.parse_fasta)
_NEWICK = re.compile(r"(\[[^\]]*\]|\d*)\s*\(")
_A2M_SUFFIXES = (".a2m", ".a3m")
# Anything else is Stockholm, which the original reads with no header.
_OPENINGS: dict[str, Callable[[str], bool]] = {
    "nexus": nexus.is_nexus,
    "fasta": lambda line: line[0] == ">",
    "phylip": phylip.is_phylip,
    "clustal": clustal.is_clustal,
    "maf": maf_blocks.is_maf,
}


def _opening(lines: Iterator[str], shown: str) -> tuple[str, Iterator[str]]:
    """The format that the first telling line shows, or "" if there is none, and all the lines again."""
    seen: list[str] = []
    found = ""
    for raw in lines:
        seen.append(raw)
        line = raw.lstrip("\ufeff").strip()
        if stockholm.is_stockholm(line):
            found = "stockholm"
        elif line and (line[0] not in "#;" or nexus.is_nexus(line) or maf_blocks.is_maf(line)):
            found = next((name for name, opens in _OPENINGS.items() if opens(line)), "stockholm")
            if found == "stockholm" and _NEWICK.match(line):
                raise AlignmentError("this looks like Newick; give a tree with --newick", Origin(shown, len(seen)))
        if found:
            break
    if found == "fasta" and shown.lower().removesuffix(".gz").endswith(_A2M_SUFFIXES):
        found = "a2m"
    return found, chain(seen, lines)


def detect_format(path: str, shown: str = "") -> str:
    """One of `FORMATS`, or "" if the file is empty. Every layout of PHYLIP is "phylip"."""
    found, lines = _opening(read_lines(path, shown), shown or display_path(path))
    if found == "fasta" and fasta.only_fits_a2m(entry.sequence() for entry in fasta.fasta_entries(lines)):
        return "a2m"
    return found


def read_alignments(
    paths: Sequence[str],
    gaps: str = DEFAULT_GAPS,
    names: Sequence[str] = (),
    *,
    format: str | None = None,
    unaligned: bool = False,
    on_error: Callable[[XrateError], object] | None = None,
) -> Iterator[Alignment]:
    """Every alignment of every file, in order. Files may be gzipped; "-" is stdin. Messages use any `names`.

    With `unaligned`, each sequence is an alignment of its own. With `on_error`, a bad alignment is handed to it and
    skipped, but keeps its number; a file that cannot be read at all is still an error.
    """
    if format is not None and format not in FORMATS:
        hint = suggestion(format, FORMATS) or f"; the formats are {', '.join(FORMATS)}"
        raise XrateError(f"unknown format {format!r}{hint}")
    number = 1
    for path, shown in zip(paths, names or map(display_path, paths), strict=True):
        for parse in _parsers(read_lines(path, shown), shown, gaps, format, unaligned):
            try:
                found = parse(number)
            except XrateError as error:
                if on_error is None:
                    raise
                on_error(error)
                number += 1
            else:
                number += len(found)
                yield from found


def _parsers(
    lines: Iterator[str], shown: str, gaps: str, format: str | None, unaligned: bool
) -> Iterator[Callable[[int], list[Alignment]]]:
    """For each part of a file that can fail on its own, a function from the next free number to its alignments."""
    kind, lines = (format, lines) if format else _opening(lines, shown)
    reader = _FASTA_OR_A2M if kind == "fasta" and not format else _READERS[kind or "stockholm"]
    by_record = unaligned and kind in ("fasta", "a2m")

    def parse(part: Any, number: int) -> list[Alignment]:
        if part is None:
            raise AlignmentError("the file holds no alignment", Origin(shown))
        if by_record:
            return [lone_sequence(part, shown, gaps, number)]
        alignment = replace(reader.parse(part, shown), gaps=gaps, number=number)
        return list(lone_rows(alignment, number)) if unaligned else [alignment]

    parts = iter(fasta.fasta_entries(lines) if by_record else reader.split(lines))
    return (partial(parse, part) for part in chain([next(parts, None)], parts))
