"""A gene finder's GFF, read so that it can be written again with some genes left out."""

import math
import re
from collections.abc import Hashable
from typing import NamedTuple

from xrate.formats.annotation import Interval, interval_lines
from xrate.formats.files import display_path, read_lines
from xrate.model.errors import Origin, XrateError

# The fields of a GFF line.
_SEQUENCE = 0
_TYPE = 2
_SCORE = 5
_STRAND = 6
_ATTRIBUTES = 8

_LINKS = re.compile(r'(?:^|;)\s*(?:ID=|Parent=|gene_id\s+"|transcript_id\s+")([^;"]+)')


class Prediction(NamedTuple):
    line: int
    place: Interval
    score: float


def _score(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        return math.nan


def read_predictions(path: str) -> tuple[list[str], list[Prediction]]:
    """All the lines, and the CDS features among them."""
    shown = display_path(path)
    lines = list(read_lines(path))
    predictions = []
    for line, fields, intervals in interval_lines(lines, shown):
        if fields[_TYPE] != "CDS":
            continue
        score = _score(fields[_SCORE])
        if math.isnan(score) or fields[_STRAND] not in ("+", "-"):
            raise XrateError("a prediction needs a score and a strand", Origin(shown, line))
        predictions.append(Prediction(line, intervals[0], score))
    if not predictions:
        raise XrateError("the file has no CDS feature", Origin(shown))
    return lines, predictions


class _Groups:
    """Disjoint sets, each known by one of its members."""

    def __init__(self) -> None:
        self.parents: dict[Hashable, Hashable] = {}

    def find(self, member: Hashable) -> Hashable:
        parent = self.parents.setdefault(member, member)
        while parent != member:
            self.parents[member] = self.parents[parent]
            member = parent
            parent = self.parents[member]
        return member

    def join(self, one: Hashable, other: Hashable) -> None:
        self.parents[self.find(one)] = self.find(other)


def without_genes(lines: list[str], dropped: set[int]) -> list[str]:
    """Less the CDS lines with these numbers, and the gene, mRNA and other lines that then belong to no CDS."""
    genes = _Groups()  # of line numbers, and of the names that link them
    coding_lines = set()
    for line, fields, _ in interval_lines(lines, ""):
        if fields[_TYPE] == "CDS":
            coding_lines.add(line)
        for names in _LINKS.findall("".join(fields[_ATTRIBUTES:])):
            for name in names.split(","):
                genes.join((fields[_SEQUENCE], name), line)
    kept = {genes.find(line) for line in coding_lines - dropped}
    emptied = {genes.find(line) for line in dropped} - kept
    return [text for line, text in enumerate(lines, 1) if line not in dropped and genes.find(line) not in emptied]
