"""What the alignment formats share: numbered lines, and rows that come in pieces."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError, Origin
from xrate.model.text import code_points, from_code_points

Lines = list[tuple[int, str]]  # each with its number in the file


def numbered(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Without line ends and trailing blanks. Files that were joined carry a byte-order mark at each join."""
    return ((line, text.rstrip().lstrip("\ufeff")) for line, text in enumerate(lines, 1))


def sections(lines: Iterable[str], begins: Callable[[str], object]) -> Iterator[Lines]:
    """The lines, cut before each one that `begins` a section. Blank lines at the top are dropped."""
    section: Lines = []
    for line, text in numbered(lines):
        if section and begins(text):
            yield section
            section = []
        if section or text:
            section.append((line, text))
    if section:
        yield section


def squeezed(text: str) -> str:
    return "".join(text.split())


def joined(pieces: Lines) -> str:
    if len(pieces) == 1:
        return pieces[0][1]
    return "".join([text for _, text in pieces])


def _piece_ends(pieces: Lines) -> list[tuple[int, int]]:
    """The line of each piece, with the column after it."""
    ends = []
    column = 0
    for line, text in pieces:
        column += len(text)
        ends.append((line, column))
    return ends


def row_name(label: str) -> str:
    """Stockholm has no way to write a blank in a name. NEXUS and Newick spell it with an underscore."""
    return "_".join(label.split())


def check_name(name: str, path: str, line: int) -> None:
    if not name:
        raise AlignmentError("a row has no name", Origin(path, line))
    if name.startswith(("#", "//", "\ufeff")):
        cause = f"Stockholm cannot hold a row named {name!r}; begin the name otherwise"
        raise AlignmentError(cause, Origin(path, line))


def written_names(alignment: Alignment) -> dict[str, str]:
    """Rows that are named after a tree's nodes, as ancestors and simulated rows are, may have blanks in their names."""
    names = {name: row_name(name) for name in alignment.rows}
    for name in names.values():
        check_name(name, *alignment.origin)
    if len(set(names.values())) < len(names):
        ((name, count),) = Counter(names.values()).most_common(1)
        raise AlignmentError(f"{count} rows would be written as {name}; rename one", alignment.origin)
    return names


def spell_out_matches(rows: dict[str, str], mark: str) -> dict[str, str]:
    """PHYLIP and NEXUS have a mark for "the same as the first row"."""
    marked = [name for name, row in rows.items() if mark in row]
    if not marked:
        return rows
    first = code_points(next(iter(rows.values())))
    spelt = dict(rows)
    for name in marked:
        letters = code_points(rows[name])
        spelt[name] = from_code_points(np.where(letters == ord(mark), first, letters))
    return spelt


class Rows:
    """Collects the rows of one alignment."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.pieces: dict[str, Lines] = {}
        self._order: list[str] = []
        self._in_block: set[str] = set()
        self._first_repeat: tuple[str, int] | None = None

    def error(self, cause: str, line: int) -> AlignmentError:
        return AlignmentError(cause, Origin(self.origin.path, line))

    def _clash(self, name: str, line: int) -> AlignmentError:
        return self.error(f"more than one row is named {name}", line)

    def add_row(self, name: str, line: int, pieces: Lines) -> None:
        check_name(name, self.origin.path, line)
        if name in self.pieces:
            raise self._clash(name, line)
        self.pieces[name] = pieces or [(line, "")]

    def add_piece(self, name: str, line: int, text: str) -> None:
        """For interleaved formats, where every piece is labelled."""
        if name in self._in_block and not self._first_repeat:
            self._first_repeat = name, line
        self._in_block.add(name)
        self._order.append(name)
        if name in self.pieces:
            self.pieces[name].append((line, text))
        else:
            self.add_row(name, line, [(line, text)])

    def end_block(self) -> None:
        self._in_block.clear()

    def _check_blocks(self) -> None:
        """Blocks with no blank line between them go round the names in turn; any other repeat is a clash."""
        if not self._first_repeat:
            return
        names = list(self.pieces)
        blocks = len(self._order) // len(names)
        if len(names) == 1 or self._order != names * blocks:
            raise self._clash(*self._first_repeat)

    def _wrong_width(self, rows: dict[str, str], width: int, is_promised: bool, hint: str) -> AlignmentError:
        name = next(name for name, row in rows.items() if len(row) != width)
        example = next((name for name, row in rows.items() if len(row) == width), "")
        pieces = self.pieces[name]
        if self._order and example:
            is_doubled = len(rows[name]) == 2 * width and len(pieces) == 2 * len(self.pieces[example])
            if is_doubled:
                return self._clash(name, pieces[1][0])
        expected = f"the header says {width}" if is_promised else f"row {example} has {width}"
        return self.error(f"row {name} has {len(rows[name])} columns, but {expected}{hint}", pieces[-1][0])

    def alignment(self, width: int | None = None, hint: str = "") -> Alignment:
        """`width` is what a header promised. `hint` ends the message about rows of unequal length."""
        if not self.pieces:
            raise AlignmentError("the alignment has no rows", self.origin)
        self._check_blocks()
        found = self.ragged()
        widths = Counter(map(len, found.rows.values()))
        usual = widths.most_common(1)[0][0] if width is None else width
        if widths[usual] < len(found.rows):
            raise self._wrong_width(dict(found.rows), usual, width is not None, hint)
        return found

    def ragged(self) -> Alignment:
        """Whatever the lengths of the rows."""
        rows = {name: joined(pieces) for name, pieces in self.pieces.items()}
        row_lines = {name: _piece_ends(pieces) for name, pieces in self.pieces.items()}
        return Alignment(rows, origin=self.origin, row_lines=row_lines)
