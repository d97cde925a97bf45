"""GFF, BED, wiggle and bedGraph. Every function takes positions counted from 0, and half-open ranges."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np

from xrate.formats.decimals import number_lines

_LINES_AT_ONCE = 50_000
_RESERVED = re.compile(r"[\x00-\x1f\x7f%;=&,]")
_NOT_IN_ID = re.compile(r"[^a-zA-Z0-9.:^*$@!+_?|-]")


def _escape(text: str, pattern: re.Pattern = _RESERVED) -> str:
    """Percent-encoding, as GFF3 specifies."""
    return pattern.sub(
        lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode("utf-8", "surrogateescape")), text
    )


@lru_cache(64)
def sequence_id(name: str) -> str:
    return _escape(name, _NOT_IN_ID)


@lru_cache(64)
def gff_prefix(sequence: str, source: str, kind: str) -> str:
    """The first three fields."""
    return "\t".join([sequence_id(sequence), _escape(source), _escape(kind)])


def gff_attributes(pairs: Iterable[tuple[str, str]]) -> str:
    return ";".join(f"{_escape(key)}={_escape(value)}" for key, value in pairs)


def gff_line(
    prefix: str, start: int, end: int, score: float | None, attributes: str, strand: str = ".", frame: str = "."
) -> str:
    shown = "." if score is None else f"{score:.6g}"
    return f"{prefix}\t{start + 1}\t{end}\t{shown}\t{strand}\t{frame}\t{attributes}"


def bed_line(sequence: str, start: int, end: int, name: str, score: float, strand: str) -> str:
    """BED's score is a whole number from 0 to 1000."""
    return (
        f"{sequence_id(sequence)}\t{start}\t{end}\t{sequence_id(name)}\t{round(min(max(score, 0), 1000))}\t{strand}\n"
    )


def _track_name(name: str) -> str:
    return name if name.split() == [name] and '"' not in name else '"' + " ".join(name.replace('"', "'").split()) + '"'


def wiggle_header(track: str) -> str:
    return f"track type=wiggle_0 name={_track_name(track)}\n"


def bedgraph_header(track: str) -> str:
    return f"track type=bedGraph name={_track_name(track)}\n"


def wiggle_text(sequence: str, positions: np.ndarray, values: np.ndarray, previous: int | None) -> Iterator[str]:
    """`previous` is the position of the value that was written last, if it was on this sequence."""
    breaks = np.flatnonzero(np.diff(positions, prepend=-2 if previous is None else previous) != 1).tolist()
    yield number_lines(values[: breaks[0] if breaks else None])
    for first, last in pairwise([*breaks, len(values)]):
        yield f"fixedStep chrom={sequence_id(sequence)} start={positions[first] + 1} step=1\n"
        yield number_lines(values[first:last])


def bedgraph_text(sequence: str, positions: np.ndarray, values: np.ndarray, previous: int | None) -> Iterator[str]:
    line = sequence_id(sequence).replace("%", "%%") + "\t%d\t%d\t%.6g\n"
    for start in range(0, len(values), _LINES_AT_ONCE):
        places, part = positions[start : start + _LINES_AT_ONCE], values[start : start + _LINES_AT_ONCE]
        yield line * len(part) % tuple(np.column_stack([places, places + 1, part]).ravel().tolist())
