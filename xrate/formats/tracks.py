"""GFF lines and wiggle tracks. Both count columns from 1; a GFF feature includes its end."""

import re
from collections.abc import Iterable

import numpy as np

_RESERVED = re.compile(r"[\x00-\x1f\x7f%;=&,]")
_NOT_IN_ID = re.compile(r"[^a-zA-Z0-9.:^*$@!+_?|-]")


def _escape(text: str, pattern: re.Pattern = _RESERVED) -> str:
    """Percent-encoding, as GFF3 specifies."""
    return pattern.sub(
        lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode("utf-8", "surrogateescape")), text
    )


def sequence_id(name: str) -> str:
    return _escape(name, _NOT_IN_ID)


def gff_prefix(sequence: str, source: str, kind: str) -> str:
    """The first three fields."""
    return "\t".join([sequence_id(sequence), _escape(source), _escape(kind)])


def gff_attributes(pairs: Iterable[tuple[str, str]]) -> str:
    return ";".join(f"{_escape(key)}={_escape(value)}" for key, value in pairs)


def gff_line(
    prefix: str, start: int, end: int, score: float, attributes: str, strand: str = ".", frame: str = "."
) -> str:
    """`start` and `end` are a half-open range counted from 0."""
    return f"{prefix}\t{start + 1}\t{end}\t{score:.6g}\t{strand}\t{frame}\t{attributes}"


def wiggle_lines(track: str, sequence: str, values: np.ndarray) -> list[str]:
    name = (
        track
        if track.split() == [track] and '"' not in track
        else '"' + " ".join(track.replace('"', "'").split()) + '"'
    )
    header = [f"track type=wiggle_0 name={name}", f"fixedStep chrom={sequence_id(sequence)} start=1 step=1"]
    return header + ("%.6g\n" * len(values) % tuple(values.tolist())).splitlines()
