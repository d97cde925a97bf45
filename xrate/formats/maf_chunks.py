"""Whole blocks of a MAF, many at a time. A genome has billions of rows, so they are found and copied by kernels."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from xrate.formats.files import PASS_THROUGH, nul_error
from xrate.formats.maf_blocks import REMARKS, row_fields
from xrate.model.alignment import NO_DATA
from xrate.model.errors import AlignmentError, Origin
from xrate.model.text import reverse_complement
from xrate.runtime.jit import kernel, step
from xrate.runtime.simd import fetch

# The columns of a chunk's `rows`. Places are offsets into its text, and a line that is no proper row has no width.
BLOCK, LINE, SOURCE_START, SOURCE_END, SOURCE_HASH, TEXT_START, WIDTH = range(7)
_NO_WIDTH = -1

_SPACE, _NEWLINE, _A, _S, _SMALL_N, _TILDE, _MISSING = f" \nasn~{NO_DATA}".encode()
_SMALL_LETTER = 32  # the bit
_NUMBER_FIELDS = 4  # the start, the size, the strand and the source's size
_REMARKS = np.frombuffer("".join(remark.ljust(8) for remark in REMARKS).encode(), np.uint8).reshape(-1, 8)
_COMPLEMENTS = np.frombuffer(reverse_complement(bytes(range(128)).decode())[::-1].encode(), np.uint8)
_FNV_PRIME = np.uint64(0x100000001B3)

Array = np.ndarray


@step
def _past_blanks(text: Array, at: int, end: int) -> int:
    while at < end and fetch(text, at) <= _SPACE:
        at += 1
    return at


@step
def _past_word(text: Array, at: int) -> int:
    """Every line ends in a newline, which ends its last word."""
    while fetch(text, at) > _SPACE:
        at += 1
    return at


@step
def _is_remark(text: Array, at: int) -> bool:
    for remark in range(len(_REMARKS)):
        matched = 0
        while _REMARKS[remark, matched] != _SPACE and _REMARKS[remark, matched] == fetch(text, at + matched):
            matched += 1
        if _REMARKS[remark, matched] == _SPACE:
            return True
    return False


@step
def _width_of_letters(text: Array, start: int, end: int) -> int:
    """Of the last field of a line, which must be one word of ASCII."""
    while end > start and fetch(text, end - 1) <= _SPACE:
        end -= 1
    lowest = np.uint8(_TILDE)
    highest = np.uint8(0)
    for at in range(np.uint64(start), np.uint64(end)):
        lowest = min(lowest, text[at])
        highest = max(highest, text[at])
    return end - start if _SPACE < lowest <= highest <= _TILDE else _NO_WIDTH


@kernel
def _find_rows(text: Array, line_ends: Array, rows: Array) -> int:
    """Fill in a row for each `s` line, and for each line of no known kind. Return their number."""
    count = 0
    block = 0
    end = -1
    for line in range(len(line_ends)):
        at = _past_blanks(text, end + 1, line_ends[line])
        end = line_ends[line]
        kind_end = _past_word(text, at)
        has_kind = kind_end == at + 1
        if has_kind and text[at] == _A:
            block += 1
        if at == end or (has_kind and text[at] != _S) or (not has_kind and _is_remark(text, at)):
            continue

        source_start = _past_blanks(text, kind_end, end)
        source_end = _past_word(text, source_start)
        source_hash = np.uint64(source_end - source_start)
        for place in range(source_start, source_end):
            source_hash = (source_hash * _FNV_PRIME) ^ np.uint64(fetch(text, place))
        at = _past_blanks(text, source_end, end)
        for _ in range(_NUMBER_FIELDS):
            at = _past_blanks(text, _past_word(text, at), end)
        rows[count, BLOCK] = block
        rows[count, LINE] = line
        rows[count, SOURCE_START] = source_start
        rows[count, SOURCE_END] = source_end
        rows[count, SOURCE_HASH] = source_hash >> np.uint64(1)
        rows[count, TEXT_START] = at
        rows[count, WIDTH] = _width_of_letters(text, at, end) if has_kind else _NO_WIDTH
        count += 1
    return count


class Cutting(NamedTuple):
    """Some columns of one block, as it is written. Its rows are those of the chunk from `first_row` to `end_row`."""

    first_row: int
    end_row: int
    first_column: int
    width: int
    is_reversed: bool


@kernel
def _copy_rows(text: Array, rows: Array, targets: Array, cuttings: Array, places: Array, letters: Array) -> None:
    """letters[targets[row], place + k] = letter k of the cutting's row, on the reference's strand. N is missing."""
    for number in range(len(cuttings)):
        first_row, end_row, first_column, width, is_reversed = cuttings[number]
        for row in range(first_row, end_row):
            if targets[row] < 0:
                continue
            start = rows[row, TEXT_START] + first_column
            source = text[start : start + width]
            out = letters[targets[row], places[number] : places[number] + width]
            if is_reversed:
                for column in range(width):
                    letter = _COMPLEMENTS[source[width - 1 - column]]
                    out[column] = _MISSING if letter | _SMALL_LETTER == _SMALL_N else letter
            else:
                for column in range(width):
                    letter = source[column]
                    out[column] = _MISSING if letter | _SMALL_LETTER == _SMALL_N else letter


class Chunk:
    """Block k has the `rows` from `edges[k]` to `edges[k + 1]`. `first_line` is 0 if the lines' numbers are unknown.

    Whoever knows the species gives each row's number in `species`, or -1 for a row that is not used.
    """

    def __init__(self, text: str, path: str, first_line: int) -> None:
        self.path = path
        self.first_line = first_line
        self._bytes = text.replace("\ufeff", "").encode("utf-8", PASS_THROUGH)
        self.text = np.frombuffer(self._bytes, np.uint8)
        self.line_ends = np.flatnonzero(self.text == _NEWLINE)
        if (nul := self._bytes.find(0)) >= 0:
            line = int(np.searchsorted(self.line_ends, nul))
            raise nul_error(path, self.line_number(line), self.line(line))
        rows = np.empty((len(self.line_ends), WIDTH + 1), np.int64)
        self.rows = rows[: _find_rows(self.text, self.line_ends, rows)]
        self.edges = np.append(np.flatnonzero(np.diff(self.rows[:, BLOCK], prepend=-1)), len(self.rows))
        self.block_of_row = np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))
        self.species = np.full(len(self.rows), -1)

    def line_number(self, line: int) -> int:
        return self.first_line and self.first_line + line

    def line_of_row(self, row: int) -> int:
        return self.line_number(int(self.rows[row, LINE]))

    def part(self, start: int, end: int) -> str:
        return self._bytes[start:end].decode("utf-8", PASS_THROUGH)

    def line(self, line: int) -> str:
        return self.part(self.line_ends[line - 1] + 1 if line else 0, self.line_ends[line])

    def source(self, row: int) -> str:
        return self.part(self.rows[row, SOURCE_START], self.rows[row, SOURCE_END])

    def faults(self) -> Iterator[tuple[int, AlignmentError]]:
        """Each block that is malformed, with the reason."""
        widths = self.rows[:, WIDTH]
        is_faulty = (widths == _NO_WIDTH) | (widths != widths[self.edges[self.block_of_row]])
        for block in dict.fromkeys(self.block_of_row[is_faulty].tolist()):
            rows = range(self.edges[block], self.edges[block + 1])
            try:
                row_fields([(self.line_of_row(row), self.line(self.rows[row, LINE])) for row in rows], self.path)
            except AlignmentError as problem:
                yield block, problem
            else:
                row = next(row for row in rows if is_faulty[row])
                cause = "this row has a character that cannot be a residue"
                yield block, AlignmentError(cause, Origin(self.path, self.line_of_row(row)))

    def copy_into(self, letters: Array, row_of_species: Array, cuttings: list[Cutting], places: list[int]) -> None:
        """`row_of_species` must end in -1, for the rows that are not used."""
        targets = row_of_species[self.species]
        _copy_rows(self.text, self.rows, targets, np.array(cuttings, np.int64), np.array(places, np.int64), letters)


def chunks(pieces: Iterable[str], path: str, first_line: int) -> Iterator[Chunk]:
    """The text, cut afresh so that no block is in two chunks."""
    held: list[str] = []
    for piece in pieces:
        before, cut, after = piece.rpartition("\na")
        if not cut:
            held.append(piece)
            continue
        chunk = Chunk("".join([*held, before, "\n"]), path, first_line)
        yield chunk
        first_line = chunk.line_number(len(chunk.line_ends))
        held = ["a", after]
    yield Chunk("".join([*held, "\n"]), path, first_line)
