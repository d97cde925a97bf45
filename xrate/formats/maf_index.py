"""Where a region lies in a MAF, from an index beside it: taffy's `.tai` or Biopython's `.mafindex`."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from xrate.formats.files import BGZF_MEMBER, GZIP_MAGIC, open_bytes, read_lines
from xrate.model.errors import Origin, XrateError


class Landmark(NamedTuple):
    """A block, by the source and the start of its reference row, and an offset at or just before its first line."""

    source: str
    start: int
    offset: int


class Extent(NamedTuple):
    """The region's blocks lie from `first`, which is None if there are none, to `last` or else to the file's end."""

    path: str  # of the index
    first: Landmark | None
    last: Landmark | None


def _tai_landmarks(path: str) -> list[Landmark]:
    """A line that has `*` for its source is relative to the one before."""
    found: list[Landmark] = []
    for line, text in enumerate(read_lines(path), 1):
        try:
            source, start, offset = text.split()
            landmark = Landmark(source, int(start), int(offset))
            if source == "*":
                before = found[-1]
                landmark = Landmark(before.source, before.start + landmark.start, before.offset + landmark.offset)
        except (ValueError, IndexError):
            raise XrateError("a line of this index needs a source, a start and an offset", Origin(path, line)) from None
        found.append(landmark)
    return found


def _with_true_offsets(landmarks: list[Landmark], maf: str) -> list[Landmark]:
    """If taffy was built with htslib, its offsets are virtual even into a plain file, and so go far past its end."""
    with open_bytes(maf) as file:
        if file.read(2) == GZIP_MAGIC or all(each.offset < os.path.getsize(maf) for each in landmarks[-1:]):
            return landmarks
    return [each._replace(offset=sum(divmod(each.offset, BGZF_MEMBER))) for each in landmarks]


def _from_tai(path: str, sequence_of: Callable[[str], str], sequence: str, start: int, end: int) -> Extent | None:
    landmarks = _with_true_offsets(_tai_landmarks(path), path.removesuffix(".tai"))
    sequences = [sequence_of(each.source) for each in landmarks]
    if not any(sequences):
        return None
    before_end = [k for k, each in enumerate(landmarks) if sequences[k] == sequence and each.start < end]
    if not before_end:
        return Extent(path, None, None)
    first = max((k for k in before_end if landmarks[k].start <= start), default=before_end[0])
    later = landmarks[before_end[-1] + 1 :]
    return Extent(path, landmarks[first], later[0] if later else None)


def _from_mafindex(path: str, sequence_of: Callable[[str], str], sequence: str, start: int, end: int) -> Extent | None:
    """It is an SQLite database of the blocks of one source, whose ends are inclusive."""
    import sqlite3

    query = "SELECT start, {}(offset) FROM offset_data WHERE start < ? AND end >= ?"
    try:
        with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)) as index:
            source = dict(index.execute("SELECT key, value FROM meta_data"))["target_seqname"]
            first, last = (index.execute(query.format(which), (end, start)).fetchone() for which in ("MIN", "MAX"))
    except (sqlite3.Error, KeyError) as problem:
        raise XrateError(f"cannot read this index: {problem}", Origin(path)) from problem
    if not sequence_of(source):
        return None
    if sequence_of(source) != sequence or first[0] is None:
        return Extent(path, None, None)
    return Extent(path, Landmark(source, *first), Landmark(source, *last))


def find_extent(maf: str, sequence_of: Callable[[str], str], sequence: str, start: int, end: int) -> Extent | None:
    """None if the reference has no index. `sequence_of` a source is "" unless that is of the reference."""
    candidates = {
        f"{maf}.tai": _from_tai,
        f"{maf}.mafindex": _from_mafindex,
        f"{os.path.splitext(maf)[0]}.mafindex": _from_mafindex,
    }
    for path, look_up in candidates.items():
        if os.path.isfile(path) and (extent := look_up(path, sequence_of, sequence, start, end)):
            return extent
    return None
