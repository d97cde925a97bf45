"""FASTA: sequences, and aligned rows with perhaps a tree below them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from xrate.formats.files import display_path, read_lines
from xrate.formats.rows import Lines, Rows, squeezed
from xrate.formats.trees import begins_tree, tree_below_rows
from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError, Origin, TreeError

_LINE_WIDTH = 60


class Record(NamedTuple):
    name: str
    description: str
    sequence: str
    line: int


class Entry(NamedTuple):
    """A `>` line, with its number, and the lines below it as they were read. The last entry has those of any tree."""

    header: str
    line: int
    body: list[str]
    tree_lines: Sequence[tuple[int, str]] = ()

    def record(self, path: str) -> Record:
        if not self.header:
            raise AlignmentError("a FASTA file must begin with a > line", Origin(path, self.line))
        words = self.header[1:].strip().split(None, 1)
        if not words:
            raise AlignmentError("this > line has no name", Origin(path, self.line))
        name = words[0]
        description = words[1] if len(words) > 1 else ""
        sequence = self.sequence()
        if ">" in sequence:
            line = next(line for line, text in self.pieces() if ">" in text)
            raise AlignmentError(f"a > in the middle of sequence {name}; is a line break missing?", Origin(path, line))
        return Record(name, description, sequence, self.line)

    def sequence(self) -> str:
        return squeezed("".join(self.body))

    def pieces(self) -> Lines:
        lines = enumerate(self.body, self.line + 1)
        return [(line, squeezed(text)) for line, text in lines if text and not text.isspace()]


def _with_tree_apart(entry: Entry) -> Entry:
    if "," in "".join(entry.body):
        for place, text in enumerate(entry.body):
            if begins_tree(text):
                tree_lines = list(enumerate(map(str.rstrip, entry.body[place:]), entry.line + 1 + place))
                return Entry(entry.header, entry.line, entry.body[:place], tree_lines)
    return entry


def fasta_entries(lines: Iterable[str]) -> Iterator[Entry]:
    """Text above the first `>` line, other than comments, makes an entry with no header."""
    entry = None
    for line, text in enumerate(lines, 1):
        if ">" in text and text.lstrip("\ufeff \t")[0] == ">":
            if entry:
                yield entry
            entry = Entry(text.lstrip("\ufeff \t"), line, [])
        elif entry:
            entry.body.append("" if text[:1] == ";" else text)
        elif text.strip()[:1] not in "#;":
            entry = Entry("", line, [])
    if entry:
        yield _with_tree_apart(entry)


def read_fasta(path: str, shown: str = "") -> Iterator[Record]:
    """Each (name, description, sequence, line) of a plain or gzip file. Messages call the file `shown`."""
    shown = shown or display_path(path)
    entry = None
    for entry in fasta_entries(read_lines(path, shown)):
        yield entry.record(shown)
    if entry is None:
        raise AlignmentError("the file holds no sequence", Origin(shown))


def aligned_rows(records: Sequence[Record], entries: Sequence[Entry], path: str) -> Alignment:
    rows = Rows(Origin(path, records[0].line))
    for record, entry in zip(records, entries, strict=True):
        rows.add_row(record.name, record.line, entry.pieces())
    alignment = rows.alignment(
        hint="; if these sequences are not aligned, align them with xalign, or for xrate and xfold say --unaligned"
    )
    return replace(alignment, gs=descriptions(records))


def ragged_rows(entries: Sequence[Entry], path: str) -> Alignment:
    """Sequences that are yet to be aligned."""
    if not entries:
        raise AlignmentError("the file holds no sequence", Origin(path))
    records = [entry.record(path) for entry in entries]
    rows = Rows(Origin(path, records[0].line))
    for record, entry in zip(records, entries, strict=True):
        rows.add_row(record.name, record.line, entry.pieces())
    return replace(rows.ragged(), gs=descriptions(records))


def descriptions(records: Iterable[Record]) -> tuple[tuple[str, str, str], ...]:
    return tuple((record.name, "DE", record.description) for record in records if record.description)


def with_tree_below(alignment: Alignment, last: Entry) -> Alignment:
    if not last.tree_lines:
        return alignment
    path = alignment.origin.path
    tree = tree_below_rows(last.tree_lines, list(alignment.rows), path)
    if tree is None:
        raise TreeError("the text below the rows is no tree of them", Origin(path, last.tree_lines[0][0]))
    return alignment.with_tree(tree)


def format_fasta(name: str, sequence: str) -> str:
    lines = [sequence[start : start + _LINE_WIDTH] for start in range(0, len(sequence), _LINE_WIDTH)]
    return "\n".join([f">{name}", *lines, ""])
