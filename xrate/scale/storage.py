"""A genome's rows in a temporary file, for training, which goes over them many times and in any order."""

import os
import tempfile
import weakref
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace

from xrate.formats.files import blaming
from xrate.model.alignment import Alignment
from xrate.scale.windows import regions

_COLUMNS_AT_ONCE = 1 << 18


class _Store:
    """Fragments one after another, each row by row. Their columns are numbered on from one to the next."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.edges = [0]
        self.positions: list[int] = []  # on the reference, of each fragment's first column
        self._offsets: list[int] = []

    def add(self, fragment: Alignment) -> None:
        assert fragment.locus
        self.edges.append(self.edges[-1] + fragment.width)
        self.positions.append(fragment.locus.start)
        with blaming(tempfile.gettempdir(), "write"):
            self._offsets.append(self._file.tell())
            self._file.writelines(row.encode("ascii") for row in fragment.rows.values())
            self._file.flush()

    def fragment_at(self, column: int) -> int:
        return bisect_right(self.edges, column) - 1

    def read(self, row: int, start: int, end: int) -> str:
        pieces = []
        while start < end:
            fragment = self.fragment_at(start)
            first, last = self.edges[fragment : fragment + 2]
            offset = self._offsets[fragment] + row * (last - first) + start - first
            pieces.append(os.pread(self._file.fileno(), min(last, end) - start, offset))
            start = last
        return b"".join(pieces).decode("ascii")


class _StoredRows(Mapping[str, str]):
    """The columns of a store from `start` to `end`. `numbers` gives each name's row."""

    def __init__(self, store: _Store, numbers: Mapping[str, int], start: int, end: int) -> None:
        self.store = store
        self.numbers = numbers
        self.start = start
        self.end = end

    def __getitem__(self, name: str) -> str:
        return self.store.read(self.numbers[name], self.start, self.end)

    def __contains__(self, name: object) -> bool:
        return name in self.numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def section(self, start: int, end: int) -> "_StoredRows":
        return _StoredRows(self.store, self.numbers, self.start + start, self.start + end)

    def position(self, reference: str) -> int:
        """Of the first column."""
        fragment = self.store.fragment_at(self.start)
        before = self.store.read(self.numbers[reference], self.store.edges[fragment], self.start)
        return self.store.positions[fragment] + len(before) - before.count("-")


class StoredAlignment(Alignment):
    """A region, or a section of one, whose rows are read whenever they are wanted. A pickled copy holds them."""

    insertions = None

    @property
    def width(self) -> int:
        return self.rows.end - self.rows.start if isinstance(self.rows, _StoredRows) else super().width

    def __reduce__(self) -> tuple:
        held = replace(self, rows=dict(self.rows))
        return Alignment, tuple(getattr(held, field.name) for field in fields(held))

    def section(self, start: int, end: int) -> Alignment:
        if not isinstance(self.rows, _StoredRows) or (start, end) == (0, self.width):
            return super().section(start, end)
        assert self.locus
        rows = self.rows.section(start, end)
        locus = self.locus._replace(start=rows.position(self.locus.reference), continues=False)
        gc = {tag: row[start:end] for tag, row in self.gc.items()}
        return replace(self, rows=rows, gc=gc, locus=locus, first_column=self.first_column + start)

    def in_parts(self) -> Iterator[Alignment]:
        for start in range(0, self.width, _COLUMNS_AT_ONCE):
            yield self.section(start, min(start + _COLUMNS_AT_ONCE, self.width))


def stored_regions(fragments: Iterable[Alignment]) -> list[Alignment]:
    """As `whole_regions` gives them, but only their labels are in memory."""
    store = _Store()
    found: list[Alignment] = []
    for region in regions(fragments):
        start = store.edges[-1]
        first = next(region)
        store.add(first)
        labels = [first.gc]
        for fragment in region:
            store.add(fragment)
            labels.append(fragment.gc)
        rows = _StoredRows(store, {name: row for row, name in enumerate(first.rows)}, start, store.edges[-1])
        gc = {tag: "".join(each[tag] for each in labels) for tag in first.gc}
        found.append(StoredAlignment(rows, first.tree, gc=gc, gaps=first.gaps, origin=first.origin, locus=first.locus))
    return found
