"""Whole blocks of a MAF, many at a time. A genome has billions of rows, so they are found and copied by kernels."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from xrate.formats.files import PASS_THROUGH, nul_error
from xrate.formats.maf_blocks import MOST_DIGITS, REMARKS, forward_range, row_fields
from xrate.model.alignment import NO_DATA
from xrate.model.errors import AlignmentError, Origin
from xrate.model.text import reverse_complement
from xrate.runtime.jit import kernel, step
from xrate.runtime.memory import keep_freed_memory
from xrate.runtime.simd import fetch

# The columns of a chunk's `rows`. Places are offsets into its text, and a line that is no proper row has no width.
BLOCK, LINE, SOURCE_START, SOURCE_END, SOURCE_HASH, TEXT_START, WIDTH = range(7)
_NO_WIDTH = -1

_SPACE, _NEWLINE, _A, _S, _SMALL_N, _TILDE, _MISSING = f" \nasn~{NO_DATA}".encode()
_ZERO, _NINE, _PLUS, _DASH = b"09+-"
_SMALL_LETTER = 32  # the bit
_NUMBER_FIELDS = 4  # the start, the size, the strand and the source's size
_STRAND_FIELD = 2
_REMARKS = np.frombuffer("".join(remark.ljust(8) for remark in REMARKS).encode(), np.uint8).reshape(-1, 8)
_COMPLEMENTS = np.frombuffer(reverse_complement(bytes(range(128)).decode())[::-1].encode(), np.uint8)
_ANY_BLANK = re.compile(r"[^\S\n]|\ufeff")
_FNV_BASIS = np.uint64(0xCBF29CE484222325)  # of the hash FNV-1a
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
        source_hash = _FNV_BASIS
        for place in range(source_start, source_end):
            source_hash = (source_hash ^ np.uint64(fetch(text, place))) * _FNV_PRIME
        at = _past_blanks(text, source_end, end)
        for _ in range(_NUMBER_FIELDS):
            at = _past_blanks(text, _past_word(text, at), end)
        rows[count, BLOCK] = block
        rows[count, LINE] = line
        rows[count, SOURCE_START] = source_start
        rows[count, SOURCE_END] = source_end
        rows[count, SOURCE_HASH] = np.int64(source_hash)
        rows[count, TEXT_START] = at
        rows[count, WIDTH] = _width_of_letters(text, at, end) if has_kind else _NO_WIDTH
        count += 1
    return count


@step
def _whole_number(text: Array, start: int, end: int) -> int:
    """-1 if the word is not one."""
    number = 0
    for at in range(start, end):
        if not _ZERO <= fetch(text, at) <= _NINE or at - start == MOST_DIGITS:
            return -1
        number = 10 * number + fetch(text, at) - _ZERO
    return number


@kernel
def _find_places(text: Array, rows: Array, places: Array) -> None:
    """For each row: its start and end on the forward strand, whether it is reversed, and its source's size.

    The start is -1 if the row's fields do not agree.
    """
    for row in range(len(rows)):
        letters_start = rows[row, TEXT_START]
        at = rows[row, SOURCE_END]
        strand = 0
        for field in range(_NUMBER_FIELDS):
            start = _past_blanks(text, at, letters_start)
            at = _past_word(text, start)
            places[row, field] = _whole_number(text, start, at)
            if field == _STRAND_FIELD and at == start + 1:
                strand = fetch(text, start)
        first, size, _, total = places[row]
        bases = 0
        for column in range(np.uint64(letters_start), np.uint64(letters_start + rows[row, WIDTH])):
            bases += 0 if text[column] == _DASH else 1
        is_sound = first >= 0 and size == bases and first + size <= total and strand in (_PLUS, _DASH)
        forward = total - first - size if strand == _DASH else first
        places[row, 0] = forward if is_sound else -1
        places[row, 1] = forward + size
        places[row, 2] = strand == _DASH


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
        if not text.isascii():
            text = _ANY_BLANK.sub(" ", text)
        self._bytes = text.encode("utf-8", PASS_THROUGH)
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

    def _part(self, start: int, end: int) -> str:
        return self._bytes[start:end].decode("utf-8", PASS_THROUGH)

    def line(self, line: int) -> str:
        return self._part(self.line_ends[line - 1] + 1 if line else 0, self.line_ends[line])

    def source(self, row: int) -> str:
        return self._part(self.rows[row, SOURCE_START], self.rows[row, SOURCE_END])

    def malformed_blocks(self) -> list[int]:
        widths = self.rows[:, WIDTH]
        is_faulty = (widths == _NO_WIDTH) | (widths != widths[self.edges[self.block_of_row]])
        return list(dict.fromkeys(self.block_of_row[is_faulty].tolist()))

    def places(self, rows: Array) -> Array:
        """As `_find_places` gives them."""
        places = np.empty((len(rows), _NUMBER_FIELDS), np.int64)
        _find_places(self.text, self.rows[rows], places)
        return places

    def fault(self, block: int, placed: int | None = None) -> AlignmentError:
        """Why a block is malformed, or else why its row `placed` has no place. The plain reader words that."""
        rows = range(self.edges[block], self.edges[block + 1])
        try:
            written = row_fields([(self.line_of_row(row), self.line(self.rows[row, LINE])) for row in rows], self.path)
            if placed is not None:
                line, fields = written[placed - rows.start]
                forward_range(fields, Origin(self.path, line))
        except AlignmentError as problem:
            return problem
        row = next((row for row in rows if self.rows[row, WIDTH] == _NO_WIDTH), placed or rows.start)
        return AlignmentError(
            "this row has a character that MAF does not allow", Origin(self.path, self.line_of_row(row))
        )

    def copy_into(self, letters: Array, row_of_species: Array, cuttings: list[Cutting], places: list[int]) -> None:
        """`row_of_species` must end in -1, for the rows that are not used."""
        targets = row_of_species[self.species]
        table = np.fromiter(chain.from_iterable(cuttings), np.int64).reshape(len(cuttings), -1)
        _copy_rows(self.text, self.rows, targets, table, np.array(places, np.int64), letters)


def chunks(pieces: Iterable[str], path: str, first_line: int) -> Iterator[Chunk]:
    """The text, cut afresh so that no block is in two chunks."""
    keep_freed_memory()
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
