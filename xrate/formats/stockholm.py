"""Stockholm alignments, with all their markup."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from xrate.formats.files import display_path, read_lines
from xrate.formats.newick import format_newick, parse_first_tree
from xrate.model.alignment import Alignment
from xrate.model.alphabet import DEFAULT_GAPS
from xrate.model.errors import AlignmentError, Origin

_HEADER = "# STOCKHOLM 1.0"
# The number of words in each kind of line, and what they are.
_FIELDS = {
    "#=GF": (3, "a tag"),
    "#=GS": (4, "a name and a tag"),
    "#=GC": (3, "a tag and one string of characters"),
    "#=GR": (4, "a name, a tag and one string of characters"),
}
_OTHER_FORMATS = {">": "FASTA", "CLUSTAL": "Clustal", "#NEXUS": "NEXUS", "(": "Newick"}

Pieces = list[tuple[int, str]]


class _Record:
    """The lines of one alignment. Per-column lines are keyed by their label, and may come in several blocks."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.columns: dict[tuple[str, ...], Pieces] = {}
        self.gf: list[tuple[str, str]] = []
        self.gs: list[tuple[str, str, str]] = []
        self.newick: list[tuple[int, int]] = []  # line number and place in `gf`
        self.comments: list[str] = []
        self.in_block: set[str] = set()
        self.repeat: tuple[str, int] | None = None

    def error(self, cause: str, line: int) -> AlignmentError:
        return AlignmentError(cause, Origin(self.origin.path, line))

    def add(self, text: str, line: int) -> None:
        kind = text[:4]
        if kind in _FIELDS and not text[4:5].strip():
            count, expected = _FIELDS[kind]
            words = text.split(None, count - 1) if kind in ("#=GF", "#=GS") else text.split()
            if not count - 1 <= len(words) <= count:
                raise self.error(f"a {kind} line needs {expected}", line)
            self.add_markup([*words, ""][:count], line)
        elif text[0] == "#":
            self.comments.append(text)
        else:
            name, *rest = text.split(None, 1)
            pieces = rest[0].split() if rest and (" " in rest[0] or "\t" in rest[0]) else rest
            if name in self.in_block:
                self.repeat = self.repeat or (name, line)
            self.in_block.add(name)
            self.columns.setdefault((name,), []).append((line, "".join(pieces)))

    def add_markup(self, words: list[str], line: int) -> None:
        if words[0] == "#=GF":
            if words[1] == "NH":
                self.newick.append((line, len(self.gf)))
            self.gf.append((words[1], words[2]))
        elif words[0] == "#=GS":
            self.gs.append((words[1], words[2], words[3]))
        else:
            self.columns.setdefault(tuple(words[:-1]), []).append((line, words[-1]))

    def check_shape(self, joined: dict[tuple[str, ...], str], names: list[str]) -> None:
        # Blocks with no blank line between them repeat every name equally often; anything else is a clash.
        if self.repeat and len({len(self.columns[name,]) for name in names}) > 1:
            raise self.error(f"more than one row is named {self.repeat[0]}", self.repeat[1])
        widths = [len(joined[name,]) for name in names]
        width = max(dict.fromkeys(widths), key=widths.count)
        for label, text in joined.items():
            if len(text) != width:
                what = f"row {label[0]}" if len(label) == 1 else " ".join(label)
                cause = f"{what} has {len(text)} columns, but row {names[widths.index(width)]} has {width}"
                raise self.error(cause, self.columns[label][-1][0])

    def finish(self, gaps: str, number: int) -> Alignment:
        joined = {label: "".join(text for _, text in pieces) for label, pieces in self.columns.items()}
        names = [label[0] for label in joined if len(label) == 1]
        if not names:
            raise AlignmentError("the alignment has no rows", self.origin)
        self.check_shape(joined, names)
        gr: dict[str, dict[str, str]] = {}
        for label, text in joined.items():
            if len(label) == 3:
                gr.setdefault(label[1], {})[label[2]] = text
        tree, newick, gf = None, [], self.gf
        if self.newick:
            text = "\n".join(gf[place][1] for _, place in self.newick)
            lines = [line for line, _ in self.newick]
            tree, end = parse_first_tree(text, Origin(self.origin.path, lines[0]), lines)
            newick = text[:end].split("\n")
            # The first tree leaves one empty NH line to mark its place. Any later trees stay as plain markup.
            first, *spent = [place for _, place in self.newick[: len(newick)]]
            after = text[end:].split("\n")[0].strip()
            kept = [pair for place, pair in enumerate(gf) if place > first and place not in set(spent)]
            gf = [*gf[:first], ("NH", ""), *([("NH", after)] if after else []), *kept]
        return Alignment(
            rows={name: joined[name,] for name in names},
            tree=tree,
            gf=tuple(gf),
            gs=tuple(self.gs),
            gr=gr,
            gc={label[1]: text for label, text in joined.items() if len(label) == 2},
            comments=tuple(self.comments),
            gaps=gaps,
            number=number,
            origin=self.origin,
            row_lines={name: _piece_ends(self.columns[name,]) for name in names},
            newick=tuple(newick),
        )


def _piece_ends(pieces: Pieces) -> list[tuple[int, int]]:
    return list(zip((line for line, _ in pieces), accumulate(len(text) for _, text in pieces), strict=True))


def _check_opening(text: str, origin: Origin) -> None:
    if "\0" in text:
        raise AlignmentError("this is not UTF-8 text", origin)
    for start, name in _OTHER_FORMATS.items():
        if text.startswith(start):
            raise AlignmentError(f"this looks like {name}, but alignments must be Stockholm or MAF", origin)


def parse_stockholm(
    lines: Iterable[str], path: str = "", gaps: str = DEFAULT_GAPS, first_number: int = 1
) -> Iterator[Alignment]:
    record, number, line = None, first_number, 0
    for line, raw in enumerate(lines, 1):
        text = raw.strip().lstrip("\ufeff")  # joined files carry a byte-order mark at each join
        if not text:
            if record:
                record.in_block.clear()
        elif text == "//":
            yield (record or _Record(Origin(path, line))).finish(gaps, number)
            record, number = None, number + 1
        elif text[0] == "#" and text[1:].lstrip().startswith("STOCKHOLM"):
            if record and record.columns:
                raise AlignmentError("a new alignment starts here, but the last has no closing //", Origin(path, line))
            record = record or _Record(Origin(path, line))
        else:
            if not record:
                _check_opening(text, Origin(path, line))
                record = _Record(Origin(path, line))
            record.add(text, line)
    if record and (record.columns or record.gf or not record.comments):
        raise AlignmentError("the file ends with no closing //; is it cut off?", Origin(path, line))


def read_stockholm(paths: Sequence[str], gaps: str = DEFAULT_GAPS, names: Sequence[str] = ()) -> Iterator[Alignment]:
    """Every alignment of every file, in order. Files may be gzipped; "-" is stdin. Messages use any `names`."""
    count = 0
    for path, name in zip(paths, names or map(display_path, paths), strict=True):
        before = count
        for alignment in parse_stockholm(read_lines(path, name), name, gaps, count + 1):
            count += 1
            yield alignment
        if count == before:
            raise AlignmentError("the file holds no alignment", Origin(name))


def _file_markup(alignment: Alignment) -> list[tuple[str, str]]:
    """The `#=GF` lines, with the tree where the input had it, or else ahead of the results."""
    gf = list(alignment.gf)
    if alignment.tree is None:
        return gf
    tree = [("NH", text) for text in alignment.newick or [format_newick(alignment.tree)]]
    if ("NH", "") in gf:
        place = gf.index(("NH", ""))
        return gf[:place] + tree + gf[place + 1 :]
    place = next((k for k, (tag, _) in enumerate(gf) if tag.startswith("SC_") or tag in ("WIG", "GFF")), len(gf))
    return gf[:place] + tree + gf[place:]


def stockholm_text(alignment: Alignment) -> Iterator[str]:
    """One block, never wrapped, with labels padded to a common width."""
    lines = [(f"#=GF {tag}", text) for tag, text in _file_markup(alignment)]
    lines += [(f"#=GS {name} {tag}", text) for name, tag, text in alignment.gs]
    for name in dict.fromkeys([*alignment.rows, *alignment.gr]):
        if name in alignment.rows:
            lines.append((name, alignment.rows[name]))
        lines += [(f"#=GR {name} {tag}", text) for tag, text in alignment.gr.get(name, {}).items()]
    lines += [(f"#=GC {tag}", text) for tag, text in sorted(alignment.gc.items())]
    width = max((len(label) for label, _ in lines), default=0)
    yield "\n".join([_HEADER, *alignment.comments, ""])
    batch = max(1, 2**20 // (alignment.width + 100))
    for first in range(0, len(lines), batch):
        yield "".join(
            f"{label:{width}} {text}\n" if text else f"{label}\n" for label, text in lines[first : first + batch]
        )
    yield "//\n"


def format_stockholm(alignment: Alignment) -> str:
    return "".join(stockholm_text(alignment))
