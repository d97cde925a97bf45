"""Finding the rows of a PHYLIP file, which does not say how it is laid out: each way is held against the counts."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

from xrate.formats.rows import Lines, joined, row_name, squeezed
from xrate.model.errors import AlignmentError, Origin

_NAME_WIDTH = 10
_LONGEST_NAME = 200  # that has blanks
_RESIDUE_WORD = re.compile(r"\s(?:[ACGTUN?-]{4,}|[A-Z?*.-]{10,}|[acgtu-]{10,})(?!\S)")
_WIDE_GAP = re.compile(r"\s\s|\t")
_ONLY_IN_NAMES = "0123456789_|/"
_NO_DIGITS = str.maketrans("", "", "0123456789")
_STOPS = ("*", "TAA", "TAG", "TGA")  # PAML's users leave these out by lowering the header's width
_COMMON_LETTERS = "ACGTUN-"
_SHORTEST_TELLING_RUN = 10  # fewer letters could be a word of the notes

# A naming cuts a row's first line into its name and the rest.
Naming = Callable[[str], tuple[str, str]]


def _whole_line(text: str) -> tuple[str, str]:
    """A name may have a line to itself, but a word that looks like residues is no part of it."""
    if len(text) > _LONGEST_NAME or _RESIDUE_WORD.search(text):
        return first_word(text)
    return row_name(text), ""


def two_blanks(text: str) -> tuple[str, str]:
    """PAML's names may hold single blanks."""
    text = text.lstrip()
    gap = _WIDE_GAP.search(text, endpos=_LONGEST_NAME)
    if gap:
        return row_name(text[: gap.start()]), text[gap.end() :]
    return _whole_line(text)


def first_word(text: str) -> tuple[str, str]:
    name, *rest = text.split(None, 1)
    return name, "".join(rest)


def first_ten(text: str) -> tuple[str, str]:
    if len(text) <= _NAME_WIDTH:
        return _whole_line(text)
    return row_name(text[:_NAME_WIDTH]), text[_NAME_WIDTH:]


class Row(NamedTuple):
    name: str
    pieces: Lines
    width: int
    indent: int

    def continued(self, pieces: Lines, size: int) -> "Row":
        return Row(self.name, self.pieces + pieces, self.width + size, self.indent)


class Reading(NamedTuple):
    """The rows take up the first `line_count` lines."""

    rows: list[Row]
    line_count: int

    def sequences(self) -> list[str]:
        return [joined(row.pieces) for row in self.rows]


class Size(NamedTuple):
    """What the header says, and whether PAML's gene marks confirm the width."""

    rows: int
    width: int
    is_confirmed: bool


class Body:
    """The lines below the header, none of them blank. With `numbered`, digits count positions and are no residues."""

    def __init__(self, lines: Lines, size: Size, numbered: bool) -> None:
        self.lines = lines
        self.count = size.rows
        self.width = size.width
        self.numbered = numbered
        self.pieces = [(line, self.residues(text)) for line, text in lines]
        self.sizes = [len(text) for _, text in self.pieces]
        self.sizes_before = [0, *accumulate(self.sizes)]

    def residues(self, text: str) -> str:
        if self.numbered:
            text = text.translate(_NO_DIGITS)
        return "".join(text.split())

    def begin_row(self, place: int, naming: Naming) -> Row:
        line, text = self.lines[place]
        name, rest = naming(text)
        start = self.residues(rest)
        return Row(name, [(line, start)], len(start), len(text) - len(text.lstrip()))


Layout = Callable[[Body, Naming], Reading]


def sequential(body: Body, naming: Naming) -> Reading:
    rows: list[Row] = []
    place = 0
    while place < len(body.lines) and len(rows) < body.count:
        row = body.begin_row(place, naming)
        first = place + 1
        before = body.sizes_before[first]
        place = bisect_left(body.sizes_before, before + body.width - row.width, first, len(body.lines))
        rows.append(row.continued(body.pieces[first:place], body.sizes_before[place] - before))
    return Reading(rows, place)


def interleaved(body: Body, naming: Naming) -> Reading:
    rows = [body.begin_row(place, naming) for place in range(min(body.count, len(body.lines)))]
    if not rows or rows[0].width >= body.width:
        return Reading(rows, len(rows))
    places: Sequence[int] = range(len(rows), len(body.lines))
    pieces = body.pieces[len(rows) :]
    if body.numbered:
        places = [place for place in places if body.sizes[place]]
        pieces = [body.pieces[place] for place in places]
    second_block = [naming(body.lines[place][1])[0] for place in places[: len(rows)]]
    if second_block == [row.name for row in rows] and rows[0].name:  # some programs name the rows in every block
        pieces = [body.begin_row(place, naming).pieces[0] for place in places]

    filled = list(accumulate(len(text) for _, text in pieces[:: body.count]))
    blocks = bisect_left(filled, body.width - rows[0].width) + 1
    used = min(blocks * body.count, len(pieces))
    finished = []
    for number, row in enumerate(rows):
        own = pieces[number : used : body.count]
        finished.append(row.continued(own, len(joined(own))))
    return Reading(finished, places[used - 1] + 1 if used else len(rows))


def surplus_line(lines: Lines, reading: Reading, width: int) -> int | None:
    """The number of the line below the rows, if more residues begin there rather than notes."""
    below = lines[reading.line_count : reading.line_count + 2]
    if not below:
        return None
    letters = set(_COMMON_LETTERS).union(*(row[:1000] for row in reading.sequences()[:20]))
    ignored = {} if any(letter.isdigit() for letter in letters) else _NO_DIGITS
    line, text = below[0]
    shortest = min(width, _SHORTEST_TELLING_RUN)
    runs = [(text, 1), (first_word(text)[1], shortest), (two_blanks(text)[1], shortest)]
    if len(text.split()) == 1 and not text.startswith(("/", "[", "(")):
        runs.append((below[-1][1], shortest))  # a name on a line of its own
    for run, least in runs:
        residues = squeezed(run).translate(ignored)
        if len(residues) >= least and letters.issuperset(residues) and residues.strip("-.*"):
            return line
    return None


class _Misfit(NamedTuple):
    """Ten-letter names can pass for blocks of ten residues, so the counts alone do not always decide."""

    has_surplus: bool
    indents: int
    name_characters: int
    lines_left: int


def _misfit(lines: Lines, reading: Reading, width: int) -> _Misfit:
    text = "".join(reading.sequences())
    return _Misfit(
        has_surplus=surplus_line(lines, reading, width) is not None,
        indents=len({row.indent for row in reading.rows}),
        name_characters=sum(text.count(character) for character in _ONLY_IN_NAMES if character in text),
        lines_left=len(lines) - reading.line_count,
    )


def _trimmed(row: Row, size: Size) -> Row:
    """PAML skips the rest of a row's last line. That is safe for a stop, or if gene marks confirm the width."""
    excess = row.width - size.width
    line, last = row.pieces[-1]
    if 0 < excess <= len(last) and (size.is_confirmed or last[-excess:].upper() in _STOPS):
        return row._replace(pieces=[*row.pieces[:-1], (line, last[:-excess])], width=size.width)
    return row


def _rounds(
    lines: Lines, size: Size, layouts: Sequence[Layout], namings: Sequence[Naming]
) -> Iterator[Iterator[Reading]]:
    """The readings, from the most literal to the most forgiving."""
    for numbered in (False, True):
        body = Body(lines, size, numbered)
        yield (layout(body, naming) for naming, layout in product(namings, layouts))
    readings = [layout(body, namings[0]) for layout in layouts]
    yield (each._replace(rows=[_trimmed(row, size) for row in each.rows]) for each in readings)


def _nearness(reading: Reading, width: int) -> tuple[int, int, int]:
    """The rows of the right width, all the rows, and the residues by which they miss it, negated."""
    misses = [abs(row.width - width) for row in reading.rows]
    return misses.count(0), len(misses), -sum(misses)


def best_reading(
    lines: Lines, size: Size, layouts: Sequence[Layout], namings: Sequence[Naming], origin: Origin
) -> Reading:
    """The reading that gives the counts, or else the one that comes nearest."""
    tried: list[Reading] = []
    fitting: list[tuple[_Misfit, Reading]] = []
    for readings in _rounds(lines, size, layouts, namings):
        for reading in readings:
            fits = [row.width for row in reading.rows].count(size.width) == size.rows
            if fits and not tried and len(lines) == size.rows:
                return reading  # with one line to a row, any other reading that fits has the same residues
            if fits and reading not in tried:
                fitting.append((_misfit(lines, reading, size.width), reading))
            tried.append(reading)
        if any(misfit.name_characters == 0 for misfit, _ in fitting):
            break
    if not fitting:
        return max(tried, key=lambda reading: _nearness(reading, size.width))
    least = min(misfit for misfit, _ in fitting)
    best, *rivals = [reading for misfit, reading in fitting if misfit == least]
    if not least.has_surplus and any(rival.sequences() != best.sequences() for rival in rivals):
        cause = "this PHYLIP file can be read in two ways; say --format phylip-interleaved or phylip-sequential"
        raise AlignmentError(cause, origin)
    return best
