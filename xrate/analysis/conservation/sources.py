"""Genomes and ordinary alignments alike, as fragments along a reference."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

from xrate.analysis.alignments import Alignments, AlignmentsLike, Genome, as_data, read_alignments
from xrate.analysis.batch import OnError
from xrate.analysis.intervals import PlacedIntervals, annotated_name
from xrate.formats.annotation import Interval
from xrate.formats.trees import named_like_rows
from xrate.model.alignment import Alignment, Locus
from xrate.model.errors import Origin, TreeError, XrateError, some_of
from xrate.model.tree import Tree

log = logging.getLogger("xrate")

T = TypeVar("T")


def _placed(alignment: Alignment, is_alone: bool) -> Alignment:
    """A lone alignment's sequence is named after its reference row, and each of several after itself."""
    first = next(iter(alignment.rows))
    locus = alignment.locus or Locus(first, 0, first)
    if not is_alone and locus.sequence == locus.reference:
        locus = locus._replace(sequence=replace(alignment, locus=None).name)
    return replace(alignment, gc={}, gr={}, locus=locus)


def _require_reference(fragment: Alignment, leaves: set[str]) -> None:
    if fragment.locus and fragment.locus.reference not in leaves:
        cause = (
            f"the reference {fragment.locus.reference} is not a leaf of the tree, which has {some_of(sorted(leaves))}"
        )
        raise TreeError(cause, fragment.origin)


class Source:
    """`tree` is the one that came with the data, if any did."""

    def __init__(self, data: Alignments | Genome) -> None:
        if not data:
            raise XrateError("there is no alignment")
        self.data = data
        if isinstance(data, Genome):
            self.tree: Tree | None = data.tree
            self.first = data.first_fragment
        else:
            self._alignments = [_placed(each, len(data) == 1) for each in data]
            self.tree = data[0].tree
            self.first = self._alignments[0]

    @staticmethod
    def of(alignments: AlignmentsLike, tree: Tree | None, on_error: OnError = None) -> "Source":
        """Files are read with this tree, if they are MAF."""
        if isinstance(alignments, Alignments | Genome | Alignment):
            return Source(as_data(alignments))
        items: list = [alignments] if isinstance(alignments, str | os.PathLike) else list(alignments)
        if items and all(isinstance(each, str | os.PathLike) for each in items):
            return Source(read_alignments(items, genome_tree=tree, on_error=on_error))
        return Source(as_data(items))

    @property
    def species(self) -> list[str]:
        if isinstance(self.data, Genome):
            return self.data.species
        return list(dict.fromkeys(name for each in self.data for name in each.rows))

    @property
    def species_read(self) -> list[str]:
        """Without any that are only guessed at."""
        return self.data.species_read if isinstance(self.data, Genome) else self.species

    @property
    def sizes(self) -> dict[str, int]:
        if isinstance(self.data, Genome):
            return self.data.sizes
        return {each.name: int(each.boundaries[-1]) for each in self._alignments}

    def in_one_pass(self, work: Callable[["Source"], T]) -> T:
        if isinstance(self.data, Genome):
            return self.data.in_one_pass(lambda genome: work(Source(genome)))
        return work(self)

    def spelt(self, tree: Tree) -> Tree:
        """With its names spelt as the rows spell them."""
        tree = named_like_rows(tree, self.species)
        leaves = set(tree.leaves_below(0))
        _require_reference(self.first, leaves)
        others = [name for name in self.species_read if name not in leaves]
        if ancestors := [name for name in others if name in tree.names]:
            log.warning(f"ancestors are inferred and not observed, so their rows are left out: {some_of(ancestors)}")
        if (lacking := [name for name in others if name not in tree.names]) and not isinstance(self.data, Genome):
            log.warning(f"rows that the tree lacks are left out: {some_of(lacking, most=20)}")
        return tree

    def streams(self, tree: Tree) -> list[Iterator[Alignment]]:
        """The fragments of each file, on this tree, and with only the rows of its leaves."""
        leaves = set(tree.leaves_below(0))

        def on_tree(fragments: Callable[[], Iterable[Alignment]]) -> Iterator[Alignment]:
            for each in fragments():
                _require_reference(each, leaves)
                yield replace(each, tree=tree, rows={name: row for name, row in each.rows.items() if name in leaves})

        if isinstance(self.data, Genome):
            return [on_tree(partial(file.fragments, tree, self.data.guess)) for file in self.data.files]
        return [on_tree(self._alignments.copy)]

    def fragments(self, tree: Tree) -> Iterator[Alignment]:
        return chain.from_iterable(self.streams(tree))

    def placed(self, intervals: Sequence[Interval]) -> PlacedIntervals:
        """A lone alignment does not say which sequence it is of, so it is taken to be the only one annotated."""
        is_lone = not isinstance(self.data, Genome) and len(self.data) == 1
        if is_lone and len({each.sequence for each in intervals}) == 1:
            intervals = [each._replace(sequence=self.first.name) for each in intervals]
        return PlacedIntervals(intervals)

    def mismatch(self, intervals: PlacedIntervals, path: str) -> XrateError | None:
        """Once the data have been read: the error if none of their sequences is annotated."""
        assert self.first.locus
        met = [replace(self.first, locus=self.first.locus._replace(sequence=name)) for name in self.sizes]
        if any(annotated_name(each, intervals.sequences) for each in met):
            return None
        cause = f"the sequences here are {some_of(intervals.sequences)}, but those aligned are {some_of(self.sizes)}"
        return XrateError(cause, Origin(path))
