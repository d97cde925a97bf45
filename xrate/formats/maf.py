"""MAF genome alignments, as a stream of fragments in the coordinates of a reference species."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from xrate.formats.branch_marks import mark_text
from xrate.formats.files import read_lines, read_pieces
from xrate.formats.maf_blocks import SOURCE, maf_sections, row_fields, usual_species
from xrate.formats.maf_chunks import LINE, SOURCE_HASH, TEXT_START, WIDTH, Chunk, Cutting, chunks
from xrate.formats.maf_index import Extent, Landmark, find_extent
from xrate.formats.rows import row_name
from xrate.model.alignment import NO_DATA, Alignment, Locus
from xrate.model.errors import AlignmentError, Origin, TreeError, XrateError, some_of, suggestion
from xrate.model.tree import Tree
from xrate.runtime.numbering import number_distinct

log = logging.getLogger("xrate")

MAX_BRIDGE = 1000  # a longer stretch of unaligned reference starts a new region
_FRAGMENT_COLUMNS = 50_000
_MOST_SOURCES_REMEMBERED = 100_000
_CHUNK_CHARACTERS = 1 << 20
_GLIMPSE = 100
_HEAD_CHUNKS = 8
_MOST_HEADS = 8


class Region(NamedTuple):
    """A half-open range of one reference sequence, counted from 0."""

    sequence: str
    start: int = 0
    end: int = 2**62


class WrongGuess(Exception):
    """A file that was being used as it was first read has turned out to be unsorted, or to have another species."""


class Block(NamedTuple):
    """The columns of a block that cover the reference from `start` to `end`. Its row of the chunk is `reference`."""

    sequence: str
    start: int
    end: int
    line: int
    chunk: Chunk
    reference: int
    cutting: Cutting

    def within(self, start: int, end: int) -> "Block":
        if start <= self.start and self.end <= end:
            return self
        start = max(start, self.start)
        end = min(end, self.end)
        cutting = self.cutting
        offset = self.chunk.rows[self.reference, TEXT_START] + cutting.first_column
        columns = np.flatnonzero(self.chunk.text[offset : offset + cutting.width] != ord("-"))
        skipped = self.end - end if cutting.is_reversed else start - self.start
        first, last = columns[[skipped, skipped + end - start - 1]].tolist()
        narrower = cutting._replace(first_column=cutting.first_column + first, width=last + 1 - first)
        return self._replace(start=start, end=end, cutting=narrower)


class _SpeciesOfSource(dict[str, str]):
    """The longest of the tree's names that is a source, or its start up to a dot; "" if the tree has none."""

    def __init__(self, tree: Tree | None) -> None:
        self.has_tree = tree is not None
        self.names: set[str] = set()
        self.left_out: dict[str, None] = {}
        self._announced = 0
        if tree is not None:
            self.names = {row_name(name) for name in tree.names if name}
            for name, label in zip(tree.names, tree.labels, strict=False):
                if name and label:
                    self.names.add(name + mark_text(label))  # `a#1` may be a name after all

    def __missing__(self, source: str) -> str:
        if len(self) > _MOST_SOURCES_REMEMBERED:
            self.clear()
        species = self.in_tree(source) if self.has_tree else usual_species(source)
        if not species:
            self.left_out[usual_species(source)] = None
        self[source] = species
        return species

    def in_tree(self, source: str) -> str:
        name = source
        while name and name not in self.names:
            name = name.rpartition(".")[0]
        return name

    def announce_left_out(self) -> None:
        """Those that have been met since the last time."""
        if names := list(self.left_out)[self._announced :]:
            self._announced += len(names)
            log.warning(f"species that the tree lacks are left out of the MAF: {some_of(names, most=20)}")


def _sequence_name(source: str, species: str) -> str:
    """What follows the species. An assembly's version is no part of it, even if the tree leaves that out."""
    genome = max(species, usual_species(source), key=len)
    return source[len(genome) + 1 :] or source


class _Layout:
    """The blocks of one fragment, with the column at which each begins."""

    def __init__(self, locus: Locus, line: int) -> None:
        self.locus = locus
        self.line = line
        self.blocks: list[Block] = []
        self.places: list[int] = []
        self.width = 0

    def add(self, block: Block, unaligned: int) -> None:
        self.blocks.append(block)
        self.places.append(self.width + unaligned)
        self.width += unaligned + block.cutting.width

    def rows(self, names: Sequence[str], species: Iterable[str]) -> dict[str, str]:
        """Those with these `names`. `species` are the file's, in the order of their numbers."""
        row_of = {name: row for row, name in enumerate(names)}
        row_of_species = np.array([*(row_of.get(name, -1) for name in species), -1])
        letters = np.full((len(names), self.width), ord(NO_DATA), np.uint8)
        for chunk, placed in groupby(zip(self.blocks, self.places, strict=True), lambda pair: pair[0].chunk):
            blocks, places = zip(*placed, strict=True)
            chunk.copy_into(letters, row_of_species, [block.cutting for block in blocks], list(places))
        return {name: str(row.data, "ascii") for name, row in zip(names, letters, strict=True)}


class MafFile:
    """Rows are named by the species of `tree`. With no tree, all are kept. `reference` defaults to the first row's.

    Until the file has been read to its end, and so `is_known`, `species`, `sizes` and `is_sorted` tell only of the
    part that has been read. `sizes` are those of the reference's sequences. A bad block is given to any `on_error`.
    """

    def __init__(
        self,
        path: str,
        shown: str,
        species_of: _SpeciesOfSource,
        reference: str | None = None,
        region: Region | None = None,
        on_error: Callable[[XrateError], object] | None = None,
    ) -> None:
        self.path = path
        self.shown = shown
        self.reference = reference or ""
        self.region = region
        self.on_error = on_error
        self.species: dict[str, int] = {}
        self.sizes: dict[str, int] = {}
        self.is_known = False
        self.is_sorted = True
        self.head: list[list[Block]] = []
        self._is_all_in_head = False
        self._after_head: Iterator[list[Block]] | None = None
        self._species_of = species_of
        self._said: set[str] = set()
        if self.reference and species_of.has_tree:
            if not species_of.in_tree(self.reference):
                raise self._unplaced_reference(self.reference, Origin(shown))
            self.reference = species_of.in_tree(self.reference)

    def __getstate__(self) -> dict:
        """An open file cannot be copied, so a copy starts again."""
        return self.__dict__ | {"_after_head": None}

    def read_head(self) -> None:
        """The first blocks are kept, and the next pass goes on from them. A small file is then never read again."""
        rest = self._read()
        for blocks in rest:
            self.head.append(blocks)
            if len(self.head) == _HEAD_CHUNKS:
                self._after_head = rest
                return
        self._is_all_in_head = True

    def survey(self) -> None:
        """Make the file known."""
        if not self.is_known:
            for _ in self._batches():
                pass

    def _batches(self) -> Iterable[list[Block]]:
        if self._is_all_in_head:
            return self.head
        rest = self._after_head
        self._after_head = None
        return self._read() if rest is None else chain(self.head, rest)

    def _unplaced_reference(self, species: str, origin: Origin) -> TreeError:
        names = sorted(self._species_of.names)
        hint = suggestion(species, names) or f"; it has {some_of(names)}"
        return TreeError(f"the tree lacks the reference species {species}{hint}", origin)

    def _is_new(self, message: str) -> bool:
        is_new = message not in self._said
        self._said.add(message)
        return is_new

    def _warn_once(self, cause: str, line: int) -> None:
        if self._is_new(cause):
            log.warning(Origin(self.shown, line).locate(cause))

    def _fail(self, problem: XrateError) -> None:
        if self.on_error is None:
            raise problem
        if self._is_new(str(problem)):
            self.on_error(problem)

    def _choose_reference(self, source: str, line: int) -> str:
        if not self._species_of[source]:
            raise self._unplaced_reference(usual_species(source), Origin(self.shown, line))
        return self._species_of[source]

    def _sequence_of(self, source: str) -> str:
        return _sequence_name(source, self.reference) if self._species_of[source] == self.reference else ""

    def _number_species(self, chunk: Chunk, rows: np.ndarray) -> None:
        """Fill in the chunk's `species` for these of its rows."""
        source_of_row, firsts = number_distinct(chunk.rows[rows, SOURCE_HASH])
        names = [self._species_of[chunk.source(row)] for row in rows[firsts].tolist()]
        numbers = [self.species.setdefault(name, len(self.species)) if name else -1 for name in names]
        species = np.array(numbers)[source_of_row]
        rows = rows[species >= 0]
        species = species[species >= 0]
        _, firsts = number_distinct(chunk.block_of_row[rows] * len(self.species) + species)
        chunk.species[rows[firsts]] = species[firsts]
        if len(firsts) < len(rows):
            cause = "here and wherever a block has two rows of one species, only the first is used"
            self._warn_once(cause, chunk.line_of_row(rows[chunk.species[rows] < 0][0]))

    def _reference_rows(self, chunk: Chunk) -> np.ndarray:
        """One for each block that is sound, and that has the reference."""
        is_sound = np.ones(len(chunk.edges) - 1, bool)
        for block in chunk.malformed_blocks():
            self._fail(chunk.fault(block))
            is_sound[block] = False
        rows = np.flatnonzero(is_sound[chunk.block_of_row])
        if not len(rows):
            return rows
        self.reference = self.reference or self._choose_reference(chunk.source(rows[0]), chunk.line_of_row(rows[0]))
        self._number_species(chunk, rows)
        found = np.flatnonzero(chunk.species == self.species.get(self.reference, len(self.species)))
        is_sound[chunk.block_of_row[found]] = False
        if is_sound.any():
            line = chunk.line_of_row(chunk.edges[is_sound.argmax()])
            self._warn_once(f"this and any other block with no row of {self.reference} is left out", line)
        return found

    def _blocks_of(self, chunk: Chunk) -> Iterator[Block]:
        rows = self._reference_rows(chunk)
        numbers = chunk.block_of_row[rows]
        places = chunk.places(rows)
        for row in rows[places[:, 0] < 0].tolist():
            self._fail(chunk.fault(chunk.block_of_row[row], row))
        described = chunk.rows[rows][:, [LINE, SOURCE_HASH, WIDTH]]
        table = np.column_stack([rows, chunk.edges[numbers], chunk.edges[numbers + 1], described, places])
        last_source = None
        for row, first_row, end_row, line, source, width, start, end, is_reversed, size in table[
            places[:, 0] >= 0
        ].tolist():
            if (source, size) != last_source:
                last_source = source, size
                sequence = self._sequence_of(chunk.source(row))
                self.sizes[sequence] = max(self.sizes.get(sequence, 0), size)
            cutting = Cutting(first_row, end_row, 0, width, is_reversed)
            yield Block(sequence, start, end, chunk.line_number(line), chunk, row, cutting)

    def _from(self, offset: int) -> Iterator[list[Block]]:
        pieces = read_pieces(self.path, self.shown, _CHUNK_CHARACTERS, offset)
        for chunk in chunks(pieces, self.shown, first_line=0 if offset else 1):
            yield list(self._blocks_of(chunk))

    def _extent(self) -> Extent | None:
        if self.region is None:
            return None
        if not self.reference:
            for section in maf_sections(read_lines(self.path, self.shown)):
                ((line, fields),) = row_fields(section[:1], self.shown)
                self.reference = self._choose_reference(fields[SOURCE], line)
                break
        return find_extent(self.path, self._sequence_of, *self.region)

    def _is_at(self, block: Block, landmark: Landmark | None) -> bool:
        if landmark is None or block.sequence != self._sequence_of(landmark.source):
            return False
        written_start = self.sizes[block.sequence] - block.end if block.cutting.is_reversed else block.start
        return written_start == landmark.start

    def _may_begin_block(self, offset: int) -> bool:
        try:
            text = next(read_pieces(self.path, self.shown, _GLIMPSE, offset), "")
        except XrateError:
            return False
        return offset == 0 or text.split()[:1] == ["a"] or text.lstrip().startswith("#")

    def _indexed(self, extent: Extent) -> Iterator[list[Block]]:
        if extent.first is None:
            return
        batches = filter(None, self._from(extent.first.offset))
        opening = next(batches, []) if self._may_begin_block(extent.first.offset) else []
        if not opening or not self._is_at(opening[0], extent.first):
            raise XrateError(f"this index does not fit {self.shown}; make it again, or remove it", Origin(extent.path))
        for blocks in chain([opening], batches):
            yield blocks
            if any(self._is_at(block, extent.last) for block in blocks):
                return

    def _in_region(self, blocks: list[Block]) -> list[Block]:
        if self.region is None:
            return [block for block in blocks if block.start < block.end]
        sequence, start, end = self.region
        own = (block for block in blocks if block.sequence == sequence)
        return [block.within(start, end) for block in own if max(block.start, start) < min(block.end, end)]

    def _read(self) -> Iterator[list[Block]]:
        """A pass over the file, which gives a chunk's blocks at a time."""
        extent = self._extent()
        starts: dict[str, int] = {}  # of the last block of each sequence
        sequence = ""
        for blocks in map(self._in_region, self._indexed(extent) if extent else self._from(0)):
            for block in blocks:
                if block.sequence in starts:
                    self.is_sorted &= block.sequence == sequence and block.start >= starts[sequence]
                sequence = block.sequence
                starts[sequence] = block.start
            if blocks:
                yield blocks
        if extent is None:
            self._require_reference()
        self.is_known = True

    def _require_reference(self) -> None:
        if not self.species and not self._species_of.left_out:
            raise AlignmentError("the file holds no block", Origin(self.shown))
        if self.reference not in self.species:
            present = [*self.species, *self._species_of.left_out]
            hint = suggestion(self.reference, present) or f"; it has {some_of(present)}"
            raise AlignmentError(f"no row is of species {self.reference}{hint}", Origin(self.shown))

    def _as_guessed(self, guess: Sequence[str]) -> Iterator[Block]:
        expected = set(guess)
        for blocks in self._batches():
            if not self.is_sorted or not self.species.keys() <= expected:
                raise WrongGuess
            yield from blocks
        self._species_of.announce_left_out()

    def _sorted(self, batches: Iterable[list[Block]]) -> Iterable[Block]:
        blocks = chain.from_iterable(batches)
        return blocks if self.is_sorted else sorted(blocks, key=lambda block: (block.sequence, block.start))

    def _layouts(self, blocks: Iterable[Block]) -> Iterator[_Layout]:
        layout = None
        sequence = ""  # the blocks so far reach to `end` on this
        end = 0
        for block in blocks:
            if block.sequence == sequence and block.start < end:
                cause = "here and wherever blocks overlap on the reference, the earlier one is used"
                self._warn_once(cause, block.line)
                if block.end <= end:
                    continue
                block = block.within(end, block.end)
            joins = block.sequence == sequence and block.start - end <= MAX_BRIDGE
            unaligned = block.start - end if joins else 0
            if layout is None or layout.width >= _FRAGMENT_COLUMNS or not joins:
                if layout:
                    yield layout
                layout = _Layout(Locus(block.sequence, block.start - unaligned, self.reference, joins), block.line)
            layout.add(block, unaligned)
            sequence = block.sequence
            end = block.end
        if layout:
            yield layout

    def _fragments(self, blocks: Iterable[Block], tree: Tree, species: Sequence[str]) -> Iterator[Alignment]:
        for layout in self._layouts(blocks):
            rows = layout.rows(list(dict.fromkeys([self.reference, *species])), self.species)
            yield Alignment(rows, tree, gaps="-", origin=Origin(self.shown, layout.line), locus=layout.locus)

    def fragments(self, tree: Tree, guess: Sequence[str] = ()) -> Iterator[Alignment]:
        """Adjacent blocks are joined. Absent species, Ns and short unaligned stretches are missing data.

        A file that is not known is first read through, unless there is a `guess` at its species, which then get rows.
        """
        if guess and not self.is_known:
            return self._fragments(self._as_guessed(guess), tree, guess)
        self.survey()
        self._species_of.announce_left_out()
        return self._fragments(self._sorted(self._batches()), tree, list(self.species))

    def sample(self, tree: Tree) -> Alignment:
        """The first fragment of the head."""
        return next(self._fragments(self._sorted(self.head), tree, list(self.species)))


def open_genome(
    sources: Sequence[tuple[str, str]],
    tree: Tree | None,
    reference: str | None = None,
    region: Region | None = None,
    on_error: Callable[[XrateError], object] | None = None,
) -> list[MafFile]:
    """The files of one run, each given as (path, name in messages). The first few that have blocks get a head."""
    species_of = _SpeciesOfSource(tree)
    files = [MafFile(path, shown, species_of, reference, region, on_error) for path, shown in sources]
    heads = 0
    for file in files:
        if heads < _MOST_HEADS:
            file.read_head()
            heads += bool(file.head)
    if not heads:
        where = " in the region" if region else ""
        raise AlignmentError(f"no block has bases of the reference{where}", Origin(files[0].shown))
    species_of.announce_left_out()
    return files
