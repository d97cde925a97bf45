"""Clustal alignments, which MUSCLE, MAFFT, Kalign, T-Coffee and others also write."""

import re
from collections.abc import Iterable, Iterator

from xrate.formats.rows import Lines, Rows, sections
from xrate.model.alignment import Alignment
from xrate.model.errors import Origin

_OWN_HEADER = re.compile(r"\s*CLUSTAL[WXO2]?(\s|$)")
_OTHERS_HEADER = re.compile(r"\smultiple\s+sequence\s+alignment|\salignment\s+in\s+clustal", re.IGNORECASE)


def is_clustal(line: str) -> bool:
    return bool(_OWN_HEADER.match(line) or ("lignment" in line and _OTHERS_HEADER.search(line)))


def clustal_sections(lines: Iterable[str]) -> Iterator[Lines]:
    return sections(lines, is_clustal)


def parse_clustal(section: Lines, path: str) -> Alignment:
    """Conservation marks and residue counts follow from the rows, so they are not kept."""
    header_line, header = section[0]
    rows = Rows(Origin(path, header_line))
    if not is_clustal(header):
        raise rows.error("a Clustal file must begin with a CLUSTAL line", header_line)
    for line, text in section[1:]:
        words = text.split()
        if not "".join(words).strip("*:."):
            rows.end_block()
            continue
        if len(words) > 2 and words[-1].isdecimal():
            words.pop()
        rows.add_piece(words[0], line, "".join(words[1:]))
    return rows.alignment()
