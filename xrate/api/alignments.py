"""The alignments of a run: held in memory, or a genome streamed from its MAF files."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, overload

import numpy as np

from xrate.analysis.labelling import Labeller
from xrate.api.arguments import PathLike
from xrate.api.failures import OnError, attempt_each
from xrate.formats import alignments as formats
from xrate.formats.annotation import Interval, read_intervals
from xrate.formats.files import display_path, is_stream, open_bytes, read_text, replacing
from xrate.formats.maf import MafFile, Region, open_genome
from xrate.formats.stockholm import stockholm_text
from xrate.formats.trees import named_like_rows, parse_tree
from xrate.infer.evidence import without_annotation
from xrate.model.alignment import Alignment, Locus
from xrate.model.alphabet import DEFAULT_GAPS
from xrate.model.errors import AlignmentError, Origin, TreeError, XrateError, plural, suggestion
from xrate.model.grammar import Grammar
from xrate.model.tree import Tree
from xrate.runtime.collector import collector_paused
from xrate.scale.windows import regions, whole_regions


def each_region(fragments: Iterable[Alignment]) -> Iterator[Alignment]:
    return (whole_regions(region)[0] for region in regions(fragments))


@dataclass(frozen=True, eq=False, repr=False)
class Alignments(Sequence[Alignment]):
    """What `read_alignments` gives: a sequence of alignments.

    Of a genome, only the first fragment is `held`. Iterating reads its regions one by one; `len` and indices read all.
    """

    held: Sequence[Alignment]
    genome: Sequence[MafFile] = ()
    unaligned: bool = False
    has_trees: bool = False  # every tree is ready for use, or none is needed
    labels: tuple[list[Interval], str] | None = None
    _copies: ExitStack = field(default_factory=ExitStack)

    def fragments(self) -> Iterator[Alignment]:
        """The alignments, or a genome in pieces of bounded size."""
        if not self.genome:
            return iter(self.held)
        tree = self.held[0].tree
        assert tree is not None
        return (fragment for file in self.genome for fragment in file.fragments(tree))

    def labelled(self, grammar: Grammar) -> Iterator[Alignment]:
        """The fragments, with any labels as the rows that the grammar expects."""
        return Labeller(grammar, *self.labels).apply(self.fragments()) if self.labels else self.fragments()

    def without_annotation(self, grammars: Sequence[Grammar]) -> "Alignments":
        return replace(self, held=[without_annotation(each, grammars) for each in self.held])

    def close(self) -> None:
        """Remove the copy of a genome that came through a pipe."""
        self._copies.close()

    @cached_property
    def _all(self) -> Sequence[Alignment]:
        return whole_regions(self.fragments()) if self.genome else self.held

    def __iter__(self) -> Iterator[Alignment]:
        return each_region(self.fragments()) if self.genome else iter(self.held)

    def __len__(self) -> int:
        return len(self._all)

    def __bool__(self) -> bool:
        return bool(self.held)

    @overload
    def __getitem__(self, index: int) -> Alignment: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Alignment]: ...
    def __getitem__(self, index: Any) -> Any:
        return self._all[index]

    def __repr__(self) -> str:
        if self.genome:
            return f"<Alignments: a genome of {len(self.held[0].rows)} species, in {plural(len(self.genome), 'file')}>"
        columns = sum(each.width for each in self.held)
        return f"<Alignments: {len(self):,}, with {plural(columns, 'column')} in all>"


AlignmentsLike = Alignment | Iterable[Alignment] | PathLike | Sequence[PathLike]


def _checked(alignment: Alignment) -> Alignment:
    """Readers check what they read, but a caller can build anything."""
    if not isinstance(alignment, Alignment):
        hint = "; from_biopython converts it" if type(alignment).__module__.startswith("Bio.") else ""
        raise TypeError(f"expected an xrate.Alignment, not {type(alignment).__name__}{hint}")
    if not isinstance(alignment.tree, Tree | None):
        raise TypeError(f"an alignment's tree must be an xrate.Tree, as from read_tree, not {alignment.tree!r:.40}")
    if not alignment.rows:
        raise AlignmentError(f"{alignment.name} has no rows", alignment.origin)
    for kind, lines in (("row", alignment.rows), ("#=GC", alignment.gc)):
        for name in (name for name, text in lines.items() if len(text) != alignment.width):
            cause = f"{kind} {name} has {len(lines[name])} columns, but the first row has {alignment.width}"
            raise AlignmentError(cause, alignment.origin)
    return alignment


def as_alignments(given: AlignmentsLike) -> Alignments:
    if isinstance(given, Alignments):
        return given
    items: list = [given] if isinstance(given, (Alignment, str, os.PathLike)) else list(given)
    if items and all(isinstance(each, (str, os.PathLike)) for each in items):
        return read_alignments(items)
    return Alignments(list(map(_checked, items)))


def read_tree(source: PathLike) -> Tree:
    """A tree from a Newick file, or from Newick text."""
    if isinstance(source, str) and source.lstrip().startswith("(") and not os.path.exists(source):
        return parse_tree(source)
    return parse_tree(read_text(os.fspath(source)), Origin(display_path(os.fspath(source))))


def _rereadable(path: str, copies: ExitStack) -> str:
    """A pipe can be read only once, so it is copied to a temporary file."""
    if not is_stream(path):
        return path
    copy = copies.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    with open_bytes(path) as source:
        shutil.copyfileobj(source, copy)
    copy.flush()
    return copy.name


def _with_reference(name: str, alignment: Alignment) -> Alignment:
    if name not in alignment.rows:
        raise AlignmentError(f"{alignment.name} has no row {name}{suggestion(name, alignment.rows)}", alignment.origin)
    return replace(alignment, locus=Locus(name, 0, name))


def _is_genome(sources: Sequence[tuple[str, str]], format: str | None, tree: Tree | None) -> bool:
    """Only a MAF that is named as one, and has no tree, is read as separate blocks."""
    if format is not None:
        return format == "maf" and tree is not None
    kinds = {formats.detect_format(*source) == "maf" for source in sources}
    if len(kinds) > 1:
        raise XrateError("MAF and other alignment files cannot be mixed in one run")
    return True in kinds


def _open_genome(
    sources: Sequence[tuple[str, str]], tree: Tree | None, reference: str | None, region: Sequence[Any] | None
) -> Alignments:
    if tree is None or np.isnan(tree.lengths[1:]).any():
        cause = "a MAF needs the species tree, with branch lengths: give it with --newick FILE, or tree= in Python"
        raise TreeError(cause, Origin(sources[0][1]))
    part = Region(region) if isinstance(region, str) else Region(*region) if region else None
    files = open_genome(sources, tree, reference, part)
    first = next(files[0].fragments(tree))
    return Alignments([first], files)


def read_alignments(
    paths: PathLike | Iterable[PathLike],
    *,
    format: str | None = None,
    unaligned: bool = False,
    gaps: str = DEFAULT_GAPS,
    tree: Tree | PathLike | None = None,
    reference: str | None = None,
    region: str | tuple[str, int, int] | None = None,
    labels: PathLike | None = None,
    on_error: OnError = None,
) -> Alignments:
    """Read every alignment of one or more files, plain or gzipped; "-" is stdin.

    With `unaligned`, each sequence is an alignment of one row, with no tree. `tree` replaces every alignment's own,
    and a MAF needs it. Positions are reported on the row `reference`. `region` limits a MAF to a sequence, or to
    (sequence, start, end), counted from 0 and half-open. `labels` is a GFF, GTF or BED file to use as evidence.
    `on_error` is given the error of each bad alignment, which is then left out.
    """
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, (str, os.PathLike)) else paths)]
    if unaligned and tree is not None:
        raise XrateError("unaligned sequences have no tree, so none can be given")
    tree = tree if tree is None or isinstance(tree, Tree) else read_tree(tree)
    intervals = None if labels is None else (read_intervals(os.fspath(labels)), os.fspath(labels))
    with ExitStack() as copies:
        sources = [(_rereadable(name, copies), display_path(name)) for name in names]
        if not unaligned and _is_genome(sources, format, tree):
            return replace(_open_genome(sources, tree, reference, region), labels=intervals, _copies=copies.pop_all())
        if region:
            raise XrateError("a region is for MAF files")
        files, shown = [path for path, _ in sources], [name for _, name in sources]
        with collector_paused():
            found = list(
                formats.read_alignments(files, gaps, shown, format=format, unaligned=unaligned, on_error=on_error)
            )
    if reference:
        found = attempt_each(partial(_with_reference, reference), found, on_error)
    if tree is not None:
        found = [each.with_tree(named_like_rows(tree, list(each.rows))) for each in found]
    return Alignments(found, unaligned=unaligned, has_trees=unaligned, labels=intervals)


def write_alignments(alignments: Alignment | Iterable[Alignment], path: PathLike) -> None:
    """Write Stockholm, with all markup and trees. An older file is replaced only once all is written."""
    with replacing(os.fspath(path)) as file:
        for alignment in [alignments] if isinstance(alignments, Alignment) else alignments:
            for text in stockholm_text(_checked(alignment)):
                file.write(text)
