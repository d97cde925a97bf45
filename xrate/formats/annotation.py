"""Genome annotation from GFF, GTF, BED or genePred."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from xrate.formats.files import display_path, read_lines
from xrate.model.errors import Origin, XrateError

_Range = tuple[int, int]

_NAMING_ATTRIBUTES = ("ID", "Name", "transcript_id", "gene_id", "name")
_ATTRIBUTE = re.compile(r'(\w+)[= ] *"?([^";]*)')


class Interval(NamedTuple):
    """Half-open and counted from 0. `type` is empty for BED and genePred; `phase` is None if it was not given."""

    sequence: str
    start: int
    end: int
    type: str
    strand: str
    phase: int | None


class NamedInterval(NamedTuple):
    interval: Interval
    name: str


def _numbers(field: str) -> list[int]:
    return [int(number) for number in field.split(",") if number]


def _coding_parts(
    sequence: str, strand: str, exons: Sequence[_Range], coding: _Range, frames: Sequence[int] = ()
) -> list[Interval]:
    """The part of each exon that codes. Unless the exons' `frames` say otherwise, the gene begins with a codon."""
    order = range(len(exons))
    parts = []
    bases_before = 0
    for number in reversed(order) if strand == "-" else order:
        start = max(exons[number][0], coding[0])
        end = min(exons[number][1], coding[1])
        if start >= end:
            continue
        if frames and frames[number] >= 0:
            bases_before = frames[number]
        parts.append(Interval(sequence, start, end, "", strand, -bases_before % 3))
        bases_before += end - start
    return parts


def _thick_range(fields: list[str], start: int, end: int) -> _Range | None:
    """None if it is empty, or if these fields are something else, as in a file of peaks."""
    if len(fields) < 8 or not fields[6].isdecimal() or not fields[7].isdecimal():
        return None
    thick_start = int(fields[6])
    thick_end = int(fields[7])
    return (thick_start, thick_end) if start <= thick_start < thick_end <= end else None


def _bed(fields: list[str]) -> list[Interval]:
    """A record with a thick range or with blocks is a gene. Any other says nothing of where codons begin."""
    sequence = unquote(fields[0])
    start = int(fields[1])
    end = int(fields[2])
    strand = fields[5] if len(fields) > 5 else "."
    if len(fields) >= 12:
        blocks = zip(_numbers(fields[11]), _numbers(fields[10]), strict=True)
        exons = [(start + offset, start + offset + size) for offset, size in blocks]
        return _coding_parts(sequence, strand, exons, (int(fields[6]), int(fields[7])))
    thick = _thick_range(fields, start, end)
    if thick:
        return _coding_parts(sequence, strand, [thick], thick)
    return [Interval(sequence, start, end, "", strand, None)] if start != end else []


def _is_gene_pred(fields: list[str]) -> bool:
    return len(fields) >= 10 and fields[2] in ("+", "-") and all(map(str.isdecimal, fields[3:8]))


def _gene_pred(fields: list[str]) -> list[Interval]:
    _, sequence, strand, _, _, coding_start, coding_end, _, starts, ends, *extended = fields
    exons = list(zip(_numbers(starts), _numbers(ends), strict=True))
    has_frames = len(extended) >= 5 and extended[2] in ("none", "unk", "incmpl", "cmpl")
    frames = _numbers(extended[4]) if has_frames else []
    return _coding_parts(sequence, strand, exons, (int(coding_start), int(coding_end)), frames)


def _gff(fields: list[str]) -> list[Interval]:
    sequence, _, kind, first, last, _, strand, frame = fields[:8]
    if kind == "stop_codon":  # GTF leaves it out of the CDS
        kind = "CDS"
    phase = None if frame == "." else int(frame)
    return [Interval(unquote(sequence), int(first) - 1, int(last), kind, strand, phase)]


def _as_gene_pred(fields: list[str]) -> list[str] | None:
    """UCSC's tables put a bin first, and refFlat a gene's name."""
    return next((own for own in (fields, fields[1:]) if _is_gene_pred(own)), None)


def _is_gff(fields: list[str]) -> bool:
    return len(fields) >= 8 and not fields[2].isdecimal()


def _intervals(fields: list[str]) -> list[Interval]:
    if gene := _as_gene_pred(fields):
        return _gene_pred(gene)
    return _gff(fields) if _is_gff(fields) else _bed(fields)


def _whole_record(fields: list[str]) -> NamedInterval:
    if gene := _as_gene_pred(fields):
        return NamedInterval(Interval(gene[1], int(gene[3]), int(gene[4]), "", gene[2], None), gene[0])
    if _is_gff(fields):
        attributes = dict(_ATTRIBUTE.findall(" ".join(fields[8:])))
        names = [unquote(attributes[key]) for key in _NAMING_ATTRIBUTES if key in attributes]
        return NamedInterval(_gff(fields)[0], names[0] if names else fields[2])
    interval = Interval(unquote(fields[0]), int(fields[1]), int(fields[2]), "", ".", None)
    return NamedInterval(interval, fields[3] if len(fields) > 3 else ".")


def interval_lines(lines: Iterable[str], shown: str) -> Iterator[tuple[int, list[str], list[Interval]]]:
    """The number, the fields and the intervals of each line that has a feature."""
    for line, text in enumerate(lines, 1):
        if text.startswith("##FASTA"):
            break
        if text.isspace() or text.startswith(("#", "track ", "track\t", "browser ")):
            continue
        separator = "\t" if "\t" in text.rstrip() else None
        fields = [field.strip() for field in text.rstrip().split(separator)]
        try:
            intervals = _intervals(fields)
        except (ValueError, IndexError):
            raise XrateError("this is not a GFF, GTF, BED or genePred record", Origin(shown, line)) from None
        for interval in intervals:
            if not 0 <= interval.start <= interval.end:
                raise XrateError("this feature starts before its sequence or after its own end", Origin(shown, line))
        yield line, fields, intervals


def read_intervals(path: str) -> list[Interval]:
    found = []
    for _, _, intervals in interval_lines(read_lines(path), display_path(path)):
        found += intervals
    return found


def read_features(path: str) -> list[NamedInterval]:
    """Each record from its start to its end, whatever parts it has."""
    found = [_whole_record(fields) for _, fields, _ in interval_lines(read_lines(path), display_path(path))]
    if not found:
        raise XrateError("the file holds no feature", Origin(display_path(path)))
    return found
