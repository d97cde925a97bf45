"""Reading and writing alignments, which are held in memory, and genomes, which are streamed."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar, overload

from xrate.analysis.arguments import PathLike
from xrate.analysis.batch import OnError, attempt, settled
from xrate.analysis.labelling import Labeller
from xrate.formats import alignments as formats
from xrate.formats.annotation import Interval, read_intervals
from xrate.formats.fasta import format_fasta
from xrate.formats.files import display_path, is_stream, open_bytes, read_text, replacing
from xrate.formats.maf import MafFile, Region, WrongGuess, open_genome
from xrate.formats.newick import format_newick
from xrate.formats.partitions import check_partitions, read_partitions
from xrate.formats.rows import row_name
from xrate.formats.trees import named_like_rows, parse_tree
from xrate.model.alignment import Alignment, Locus
from xrate.model.alphabet import DEFAULT_GAPS
from xrate.model.errors import AlignmentError, Origin, TreeError, XrateError, plural, suggestion
from xrate.model.grammar import Grammar
from xrate.model.tree import Tree
from xrate.runtime.collector import collector_paused
from xrate.runtime.threads import parallel_map
from xrate.scale.windows import regions, whole_regions

log = logging.getLogger("xrate")

T = TypeVar("T")

_LEAVES_FOR_EACH_SEEN = 4


class KnownFeatures(NamedTuple):
    """Those of a GFF, GTF or BED file, to be used as evidence."""

    intervals: list[Interval]
    path: str

    def as_rows(self, alignments: Iterable[Alignment], grammar: Grammar) -> Iterator[Alignment]:
        return Labeller(grammar, self.intervals, self.path).apply(alignments)


@dataclass(frozen=True, eq=False, repr=False)
class Alignments(Sequence[Alignment]):
    """A sequence of alignments. If they are `unaligned`, each is a single sequence.

    They need no more preparation for the grammar that they are `ready_for`.
    """

    items: Sequence[Alignment]
    unaligned: bool = False
    labels: KnownFeatures | None = None
    ready_for: object = None

    def holding(self, items: Sequence[Alignment], ready_for: object = None) -> "Alignments":
        return replace(self, items=items, ready_for=ready_for)

    def without_labels(self) -> "Alignments":
        return replace(self, labels=None)

    def __iter__(self) -> Iterator[Alignment]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    @overload
    def __getitem__(self, index: int) -> Alignment: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Alignment]: ...
    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    def __repr__(self) -> str:
        return f"<Alignments: {len(self):,}, with {plural(sum(each.width for each in self), 'column')} in all>"


@dataclass(frozen=True, eq=False)
class Fragments:
    """A genome in pieces of bounded size, read afresh whenever this is iterated."""

    files: Sequence[MafFile]
    tree: Tree
    guess: Sequence[str] = ()

    def __iter__(self) -> Iterator[Alignment]:
        return (fragment for file in self.files for fragment in file.fragments(self.tree, self.guess))


@dataclass(frozen=True, eq=False, repr=False)
class Genome(Sequence[Alignment]):
    """A genome alignment in MAF files. Iterating reads its regions one by one; `len` and indices read them all.

    Its files are read through once before their data are used, unless there is a `guess` at their species.
    """

    files: Sequence[MafFile]
    tree: Tree
    labels: KnownFeatures | None = None
    guess: Sequence[str] = ()
    _copies: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def fragments(self) -> Fragments:
        return Fragments(self.files, self.tree, self.guess)

    @cached_property
    def first_fragment(self) -> Alignment:
        return next(file for file in self.files if file.head).sample(self.tree)

    @property
    def species_read(self) -> list[str]:
        return list(dict.fromkeys(name for file in self.files for name in file.species))

    @property
    def species(self) -> list[str]:
        if self.guess:
            return list(self.guess)
        list(parallel_map(MafFile.survey, self.files, lambda file: file.is_known))
        return self.species_read

    @property
    def sizes(self) -> dict[str, int]:
        """Of the reference's sequences that have been read."""
        return {sequence: size for file in self.files for sequence, size in file.sizes.items()}

    def in_one_pass(self, work: Callable[["Genome"], T]) -> T:
        """Do the work on the guess that the files are sorted, and like their heads. If they are not, do it again.

        So the work must leave nothing behind when it fails.
        """
        is_known = all(file.is_known for file in self.files)
        if self.guess or is_known or not all(file.is_sorted for file in self.files):
            return work(self)
        seen = self.species_read
        leaves = [row_name(self.tree.names[leaf]) for leaf in self.tree.leaves]
        # A species may well be absent from the head. But each leaf costs time, and the tree may be of many more.
        expected = leaves if len(leaves) <= _LEAVES_FOR_EACH_SEEN * len(seen) else []
        with suppress(WrongGuess):
            return work(replace(self, guess=list(dict.fromkeys(filter(None, seen + expected)))))
        log.info("Starting again, since a MAF is not sorted, or has a species that was not expected")
        return work(self)

    def without_labels(self) -> "Genome":
        return replace(self, labels=None)

    def with_tree(self, tree: Tree) -> "Genome":
        return replace(self, tree=tree)

    def close(self) -> None:
        """Remove the copy of a genome that came through a pipe."""
        self._copies.close()

    @cached_property
    def _regions(self) -> list[Alignment]:
        return whole_regions(self.fragments)

    def __iter__(self) -> Iterator[Alignment]:
        return each_region(self.fragments)

    def __len__(self) -> int:
        return len(self._regions)

    def __bool__(self) -> bool:
        return True

    @overload
    def __getitem__(self, index: int) -> Alignment: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Alignment]: ...
    def __getitem__(self, index: Any) -> Any:
        return self._regions[index]

    def __repr__(self) -> str:
        return f"<Genome of {len(self.species)} species, in {plural(len(self.files), 'file')}>"


AlignmentsLike = Alignment | Iterable[Alignment] | PathLike | Iterable[PathLike]


def each_region(fragments: Iterable[Alignment]) -> Iterator[Alignment]:
    return (whole_regions(region)[0] for region in regions(fragments))


def checked(alignment: Alignment) -> Alignment:
    """Readers check what they read, but a caller can build anything."""
    if not isinstance(alignment, Alignment):
        hint = "; from_biopython converts it" if type(alignment).__module__.startswith("Bio.") else ""
        raise TypeError(f"expected an xrate.Alignment, not {type(alignment).__name__}{hint}")
    if not isinstance(alignment.tree, Tree | None):
        raise TypeError(f"an alignment's tree must be an xrate.Tree, as from read_tree, not {alignment.tree!r:.40}")
    if not alignment.rows:
        raise AlignmentError(f"{alignment.name} has no rows", alignment.origin)
    for kind, lines in (("row", alignment.rows), ("#=GC", alignment.gc)):
        for name, text in lines.items():
            if len(text) != alignment.width:
                cause = f"{kind} {name} has {len(text)} columns, but the first row has {alignment.width}"
                raise AlignmentError(cause, alignment.origin)
    return alignment


def as_data(given: AlignmentsLike) -> Alignments | Genome:
    if isinstance(given, Alignments | Genome):
        return given
    items: list = [given] if isinstance(given, Alignment | str | os.PathLike) else list(given)
    if items and all(isinstance(each, str | os.PathLike) for each in items):
        return read_alignments(items)
    return Alignments(list(map(checked, items)))


def as_stream(given: AlignmentsLike) -> Iterable[Alignment]:
    """As `as_data`, but an iterator of alignments is left to come one at a time."""
    if not isinstance(given, Iterator):
        return as_data(given)
    first = list(islice(given, 1))
    if first and isinstance(first[0], str | os.PathLike):
        return as_data([*first, *given])
    return map(checked, chain(first, given))


def first_of(data: Alignments | Genome) -> list[Alignment]:
    """A sample to expand a grammar for, when only its shape matters."""
    return [data.first_fragment] if isinstance(data, Genome) else list(data[:1])


def is_newick_text(source: object) -> bool:
    return isinstance(source, str) and source.lstrip().startswith(("(", "[")) and not os.path.exists(source)


def as_tree(tree: Tree | PathLike | None) -> Tree | None:
    return tree if isinstance(tree, Tree | None) else read_tree(tree)


def read_tree(source: PathLike) -> Tree:
    """A tree from a Newick or NEXUS file, or from Newick text."""
    if is_newick_text(source):
        return parse_tree(os.fspath(source))
    path = os.fspath(source)
    return parse_tree(read_text(path), Origin(display_path(path)))


def _rereadable(path: str, copies: ExitStack) -> str:
    """A pipe can be read only once, so it is copied to a temporary file."""
    if not is_stream(path):
        return path
    copy = copies.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    with open_bytes(path) as source:
        shutil.copyfileobj(source, copy)
    copy.flush()
    return copy.name


def _is_genome(sources: Sequence[tuple[str, str]], format: str | None, tree: Tree | None) -> bool:
    """Only a MAF that is named as one, and has no tree, is read as separate blocks."""
    if format is not None:
        return format == "maf" and tree is not None
    are_maf = {formats.detect_format(*source) == "maf" for source in sources}
    if len(are_maf) > 1:
        raise XrateError("MAF and other alignment files cannot be mixed in one run")
    return True in are_maf


def _open_genome(
    sources: Sequence[tuple[str, str]],
    tree: Tree | None,
    reference: str | None,
    region: Sequence[Any] | None,
    on_error: OnError,
) -> Genome:
    if tree is None:
        cause = "a MAF needs the species tree: give it with --newick FILE, or tree= in Python"
        raise TreeError(cause, Origin(sources[0][1]))
    part = None
    if region:
        part = Region(region) if isinstance(region, str) else Region(*region)
    return Genome(open_genome(sources, tree, reference, part, on_error), tree)


def _completed(
    alignment: Alignment, tree: Tree | None, reference: str | None, partitions: PathLike | None
) -> Alignment:
    if tree is not None:
        alignment = alignment.with_tree(named_like_rows(tree, list(alignment.rows)))
    if partitions:
        found = read_partitions(os.fspath(partitions), alignment.width)
        check_partitions(found, alignment.width, alignment.origin)
        alignment = replace(alignment, partitions=found)
    if reference:
        if reference not in alignment.rows:
            cause = f"{alignment.name} has no row {reference}{suggestion(reference, alignment.rows)}"
            raise AlignmentError(cause, alignment.origin)
        alignment = replace(alignment, locus=Locus(reference, 0, reference))
    return alignment


def read_alignments(
    paths: PathLike | Iterable[PathLike],
    *,
    format: str | None = None,
    unaligned: bool = False,
    gaps: str = DEFAULT_GAPS,
    tree: Tree | PathLike | None = None,
    genome_tree: Tree | None = None,
    reference: str | None = None,
    region: str | tuple[str, int, int] | None = None,
    labels: PathLike | None = None,
    partitions: PathLike | None = None,
    on_error: OnError = None,
) -> Alignments | Genome:
    """Read every alignment of one or more files, plain or gzipped; "-" is stdin. MAF files give a `Genome`.

    With `unaligned`, each sequence is an alignment of one row, with no tree. `tree` replaces every alignment's own.
    A MAF needs it, or else a `genome_tree`. Positions are reported on the row `reference`. `region` limits a MAF to a
    sequence, or to (sequence, start, end), counted from 0 and half-open. `labels` is a GFF, GTF or BED file to use as
    evidence. `partitions` is a file of them, or "codon". `on_error` is given the error of each bad alignment or
    MAF block, which is then left out.
    """
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    names = [os.fspath(path) for path in paths]
    if unaligned and tree is not None:
        raise XrateError("unaligned sequences have no tree, so none can be given")
    tree = as_tree(tree)
    features = None if labels is None else KnownFeatures(read_intervals(os.fspath(labels)), os.fspath(labels))
    with ExitStack() as copies:
        sources = [(_rereadable(name, copies), display_path(name)) for name in names]
        if not unaligned and _is_genome(sources, format, tree or genome_tree):
            if partitions:
                raise XrateError("partitions are not for MAF files")
            genome = _open_genome(sources, tree or genome_tree, reference, region, on_error)
            return replace(genome, labels=features, _copies=copies.pop_all())
        if region:
            raise XrateError("a region is for MAF files")
        files = [path for path, _ in sources]
        shown = [name for _, name in sources]
        with collector_paused():
            outcomes = formats.read_outcomes(files, gaps, shown, format=format, unaligned=unaligned)
            found = list(settled(outcomes, on_error))
    if tree or reference or partitions:
        complete = partial(_completed, tree=tree, reference=reference, partitions=partitions)
        found = list(settled((attempt(complete, each) for each in found), on_error))
    return Alignments(found, unaligned, features)


def write_alignments(alignments: AlignmentsLike, path: PathLike, format: str = "stockholm") -> None:
    """Stockholm keeps all markup and trees. An older file is replaced only once all is written."""
    with replacing(os.fspath(path)) as file:
        file.writelines(formats.alignments_text(as_stream(alignments), format))


def write_sequences(alignments: Iterable[Alignment], path: PathLike) -> None:
    """FASTA, with a record for each alignment of one row."""
    with replacing(os.fspath(path)) as file:
        file.writelines(format_fasta(each.name, each.reference) for each in alignments)


def write_trees(alignments: AlignmentsLike, path: PathLike) -> None:
    """A line of Newick for each alignment."""
    with replacing(os.fspath(path)) as file:
        for each in as_stream(alignments):
            if each.tree is None and len(each.rows) > 1:
                raise TreeError(f"{each.name} has no tree; with_trees gives it one", each.origin)
            file.write(format_newick(each.tree or Tree.of_one(*each.rows)) + "\n")
