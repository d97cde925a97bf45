"""An alignment with its markup and tree."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from xrate.model.alphabet import DEFAULT_GAPS, Alphabet
from xrate.model.errors import NOWHERE, AlignmentError, Origin
from xrate.model.text import code_points, from_code_points
from xrate.model.tree import Tree

_UNKNOWN = 255


@dataclass(frozen=True, eq=False)
class Alignment:
    """Rows and Stockholm markup exactly as they were written. `gf` holds (tag, text), `gs` (name, tag, text)."""

    rows: Mapping[str, str]
    tree: Tree | None = None
    gf: tuple[tuple[str, str], ...] = ()
    gs: tuple[tuple[str, str, str], ...] = ()
    gr: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    gc: Mapping[str, str] = field(default_factory=dict)
    comments: tuple[str, ...] = ()
    gaps: str = DEFAULT_GAPS
    number: int = 1
    origin: Origin = NOWHERE
    # For messages: the line of each piece of a row, with the column after that piece.
    row_lines: Mapping[str, list[tuple[int, int]]] = field(default_factory=dict)
    # The text that `tree` was read from; empty once the tree has changed.
    newick: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(next(iter(self.rows.values()), ""))

    @property
    def name(self) -> str:
        return next((text for tag, text in self.gf if tag == "ID" and text), f"Alignment{self.number}")

    def with_tree(self, tree: Tree) -> "Alignment":
        return replace(self, tree=tree, newick=())

    def with_columns(self, columns: np.ndarray) -> "Alignment":
        """Just these columns of the rows, with no per-column markup."""
        rows = {name: from_code_points(code_points(row)[columns]) for name, row in self.rows.items()}
        return replace(self, rows=rows, gc={}, gr={})

    def origin_of(self, name: str, column: int) -> Origin:
        line = next((line for line, end in self.row_lines.get(name, ()) if column < end), self.origin.line)
        return Origin(self.origin.path, line)

    def encode(self, alphabet: Alphabet) -> np.ndarray:
        """[row, column] symbols of `alphabet`."""
        table: dict[int, int] = defaultdict(lambda: _UNKNOWN)
        table |= {ord(letter): symbol for letter, symbol in alphabet.symbols.items() if len(letter) == 1}
        table |= dict.fromkeys(map(ord, self.gaps), alphabet.gap)
        symbols = np.empty((len(self.rows), self.width), np.uint8)
        for number, (name, row) in enumerate(self.rows.items()):
            encoded = row.translate(table).encode("latin-1")
            if (column := encoded.find(_UNKNOWN)) >= 0:
                raise self._foreign_letter(name, column, alphabet)
            symbols[number] = np.frombuffer(encoded, np.uint8)
        return symbols

    def _foreign_letter(self, name: str, column: int, alphabet: Alphabet) -> AlignmentError:
        letter = self.rows[name][column]
        cause = (
            f"row {name}, column {column + 1}: {letter!r} is not in the grammar's "
            f"{alphabet.name + ' ' if alphabet.name else ''}alphabet ({' '.join(alphabet.tokens)})"
        )
        if len(alphabet.tokens) <= 5 and len(set(self.rows[name].lower()) & set("eflipq")) > 1:
            cause += "; this looks like protein, which needs a protein grammar"
        return AlignmentError(cause, self.origin_of(name, column))
