"""MAF genome alignments, as a stream of fragments in the coordinates of a reference species."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from xrate.formats.branch_marks import mark_text
from xrate.formats.files import read_lines
from xrate.formats.maf_blocks import SOURCE, TEXT, Fields, forward_range, maf_sections, row_fields, usual_species
from xrate.formats.rows import row_name
from xrate.model.alignment import NO_DATA, Alignment, Locus
from xrate.model.errors import AlignmentError, Origin, TreeError, some_of, suggestion
from xrate.model.text import reverse_complement
from xrate.model.tree import Tree

log = logging.getLogger("xrate")

MAX_BRIDGE = 1000  # a longer stretch of unaligned reference starts a new region
_FRAGMENT_COLUMNS = 50_000
_MOST_SOURCES_REMEMBERED = 100_000


class Region(NamedTuple):
    """A half-open range of one reference sequence, counted from 0."""

    sequence: str
    start: int = 0
    end: int = 2**62


class Block(NamedTuple):
    """Rows by species, turned so that the reference runs forwards from `start` to `end`."""

    sequence: str
    start: int
    end: int
    rows: dict[str, str]
    line: int

    def within(self, reference: str, start: int, end: int) -> "Block":
        if start <= self.start and self.end <= end:
            return self
        start = max(start, self.start)
        end = min(end, self.end)
        columns = [column for column, letter in enumerate(self.rows[reference]) if letter != "-"]
        first = columns[start - self.start]
        last = columns[end - 1 - self.start]
        rows = {name: row[first : last + 1] for name, row in self.rows.items()}
        return Block(self.sequence, start, end, rows, self.line)


class _SpeciesOfSource(dict[str, str]):
    """The longest of the tree's names that is a source, or its start up to a dot; "" if the tree has none."""

    def __init__(self, tree: Tree | None) -> None:
        self.has_tree = tree is not None
        self.names: set[str] = set()
        self.left_out: dict[str, None] = {}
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


def _sequence_name(source: str, species: str) -> str:
    """What follows the species. An assembly's version is no part of it, even if the tree leaves that out."""
    genome = max(species, usual_species(source), key=len)
    return source[len(genome) + 1 :] or source


@dataclass
class MafFile:
    """Read twice: first for its species, its order and any errors, and then for its data.

    Rows are named by the species of `tree`. `species` lists those that the file has, and `left_out` the file's others;
    `open_genome` tells the user of these. With no tree, all are kept. `reference` defaults to the first row's.
    """

    lines: Callable[[], Iterable[str]]
    path: str
    reference: str | None = None
    region: Region | None = None
    tree: Tree | None = None

    def __post_init__(self) -> None:
        self.species: dict[str, None] = {}
        self._species_of = _SpeciesOfSource(self.tree)
        self.left_out = self._species_of.left_out
        self._warnings: set[str] = set()
        if self.reference and self.tree is not None:
            if not self._species_of.in_tree(self.reference):
                raise self._unplaced_reference(self.reference, Origin(self.path))
            self.reference = self._species_of.in_tree(self.reference)
        self.is_sorted = True
        self._survey()

    def _survey(self) -> None:
        sequences = set()
        previous = None
        for block in self._blocks():
            if previous and block.sequence == previous.sequence:
                self.is_sorted &= block.start >= previous.start
            else:
                self.is_sorted &= block.sequence not in sequences
            sequences.add(block.sequence)
            previous = block
        origin = Origin(self.path)
        if not self.species and not self.left_out:
            raise AlignmentError("the file holds no block", origin)
        if self.reference not in self.species:
            present = [*self.species, *self.left_out]
            hint = suggestion(self.reference or "", present) or f"; it has {some_of(present)}"
            raise AlignmentError(f"no row is of species {self.reference}{hint}", origin)
        if previous is None:
            where = " in the region" if self.region else ""
            raise AlignmentError(f"no block has bases of the reference{where}", origin)

    def _unplaced_reference(self, species: str, origin: Origin) -> TreeError:
        names = sorted(self._species_of.names)
        hint = suggestion(species, names) or f"; it has {some_of(names)}"
        return TreeError(f"the tree lacks the reference species {species}{hint}", origin)

    def _warn_once(self, cause: str, line: int) -> None:
        if cause not in self._warnings:
            self._warnings.add(cause)
            log.warning(Origin(self.path, line).locate(cause))

    def _choose_reference(self, source: str, line: int) -> str:
        if not self._species_of[source]:
            raise self._unplaced_reference(usual_species(source), Origin(self.path, line))
        return self._species_of[source]

    def _block(self, written: list[tuple[int, Fields]]) -> Block | None:
        """None if it has no row of the reference."""
        rows: dict[str, str] = {}
        reference_row = None
        for line, fields in written:
            species = self._species_of[fields[SOURCE]]
            if species in rows:
                self._warn_once("here and wherever a block has two rows of one species, only the first is used", line)
            elif species:
                rows[species] = fields[TEXT]
                if species == self.reference:
                    reference_row = line, fields
        self.species |= dict.fromkeys(rows)
        if reference_row is None:
            return None
        line, fields = reference_row
        start, end, strand = forward_range(fields, Origin(self.path, line))
        if strand == "-":
            rows = {name: reverse_complement(row) for name, row in rows.items()}
        return Block(_sequence_name(fields[SOURCE], str(self.reference)), start, end, rows, line)

    def _blocks(self) -> Iterator[Block]:
        for section in maf_sections(self.lines()):
            written = row_fields(section, self.path)
            first_line, first_row = written[0]
            if not self.reference:
                self.reference = self._choose_reference(first_row[SOURCE], first_line)
            block = self._block(written)
            if block is None:
                self._warn_once(f"this and any other block with no row of {self.reference} is left out", first_line)
                continue
            region = self.region or Region(block.sequence)
            if block.sequence == region.sequence and max(block.start, region.start) < min(block.end, region.end):
                yield block.within(self.reference, region.start, region.end)

    def _sorted_blocks(self) -> Iterable[Block]:
        if self.is_sorted:
            return self._blocks()
        return sorted(self._blocks(), key=lambda block: (block.sequence, block.start))

    def fragments(self, tree: Tree) -> Iterator[Alignment]:
        """Adjacent blocks are joined. Absent species, Ns and short unaligned stretches are missing data."""
        reference = str(self.reference)
        held: list[Block] = []
        columns = 0
        continues = False
        sequence = ""  # the blocks so far reach to `end` on this
        end = 0
        for block in self._sorted_blocks():
            if block.sequence == sequence and block.start < end:
                cause = "here and wherever blocks overlap on the reference, the earlier one is used"
                self._warn_once(cause, block.line)
                if block.end <= end:
                    continue
                block = block.within(reference, end, block.end)
            unaligned = block.start - end
            joins = block.sequence == sequence and unaligned <= MAX_BRIDGE
            if held and (columns >= _FRAGMENT_COLUMNS or not joins):
                yield self._fragment(held, tree, continues)
                held = []
                columns = 0
                continues = joins
            if joins and unaligned:
                held.append(Block(sequence, end, block.start, {reference: NO_DATA * unaligned}, block.line))
                columns += unaligned
            held.append(block)
            columns += len(block.rows[reference])
            sequence = block.sequence
            end = block.end
        yield self._fragment(held, tree, continues)

    def _fragment(self, blocks: list[Block], tree: Tree, continues: bool) -> Alignment:
        reference = str(self.reference)
        blanks = [NO_DATA * len(block.rows[reference]) for block in blocks]
        rows = {}
        for name in dict.fromkeys([reference, *self.species]):
            row = "".join([block.rows.get(name, blank) for block, blank in zip(blocks, blanks, strict=True)])
            rows[name] = row.replace("N", NO_DATA).replace("n", NO_DATA)
        first = blocks[0]
        locus = Locus(first.sequence, first.start, reference, continues)
        return Alignment(rows, tree, gaps="-", origin=Origin(self.path, first.line), locus=locus)


def open_genome(
    sources: Sequence[tuple[str, str]], tree: Tree, reference: str | None = None, region: Region | None = None
) -> list[MafFile]:
    """The files of one run, each given as (path, name in messages), with one notice of the species left out."""
    files = [MafFile(partial(read_lines, path, shown), shown, reference, region, tree) for path, shown in sources]
    left_out: dict[str, None] = {}
    for file in files:
        left_out |= file.left_out
    if left_out:
        log.warning(f"species that the tree lacks are left out of the MAF: {some_of(left_out, most=20)}")
    return files
