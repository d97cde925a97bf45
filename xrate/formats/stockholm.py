"""Stockholm alignments, with all their markup."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from xrate.formats.newick import parse_first_tree
from xrate.formats.rows import Lines, Rows, joined, numbered
from xrate.formats.stockholm_writer import ASIDE, TREE_PLACE, stockholm_text
from xrate.model.alignment import Alignment
from xrate.model.alphabet import DEFAULT_GAPS
from xrate.model.errors import Origin, XrateError
from xrate.model.tree import Tree

_ID = re.compile(r"#=GF\s+ID\s+(.+)")


class _Markup(NamedTuple):
    word_count: int
    description: str
    ends_in_free_text: bool


_MARKUP = {
    "#=GF": _Markup(3, "a tag", True),
    "#=GS": _Markup(4, "a name and a tag", True),
    "#=GC": _Markup(3, "a tag and one string of characters", False),
    "#=GR": _Markup(4, "a name, a tag and one string of characters", False),
}


class _Record:
    """One alignment. Per-column markup is keyed by its label, and may come in several blocks."""

    def __init__(self, origin: Origin) -> None:
        self.rows = Rows(origin)
        self.column_markup: dict[tuple[str, ...], Lines] = {}
        self.gf: list[tuple[str, str]] = []
        self.gs: list[tuple[str, str, str]] = []
        self.tree_lines: dict[int, int] = {}  # the line number of each NH line, by its place in `gf`
        self.comments: list[str] = []

    def add(self, text: str, line: int) -> None:
        if not text:
            self.rows.end_block()
        elif text[0] != "#":
            name, *pieces = text.split()
            self.rows.add_piece(name, line, "".join(pieces))
        elif text[:4] in _MARKUP and not text[4:5].strip():
            self.add_markup(text, line)
        elif text.startswith(ASIDE + "#=G"):
            self.add(text.removeprefix(ASIDE), line)
        elif not _is_header(text):
            self.comments.append(text)

    def add_markup(self, text: str, line: int) -> None:
        kind = text[:4]
        markup = _MARKUP[kind]
        words = text.split(None, markup.word_count - 1) if markup.ends_in_free_text else text.split()
        if len(words) == markup.word_count - 1:
            words.append("")
        if len(words) != markup.word_count:
            raise self.rows.error(f"a {kind} line needs {markup.description}", line)
        if kind == "#=GF":
            _, tag, value = words
            if tag == "NH":
                self.tree_lines[len(self.gf)] = line
            self.gf.append((tag, value))
        elif kind == "#=GS":
            _, name, tag, value = words
            self.gs.append((name, tag, value))
        else:
            *label, marks = words
            self.column_markup.setdefault(tuple(label), []).append((line, marks))

    def finish(self) -> Alignment:
        bare = self.rows.alignment()
        gc: dict[str, str] = {}
        gr: dict[str, dict[str, str]] = {}
        for label, pieces in self.column_markup.items():
            marks = joined(pieces)
            if len(marks) != bare.width:
                cause = f"{' '.join(label)} has {len(marks)} columns, but row {next(iter(bare.rows))} has {bare.width}"
                raise self.rows.error(cause, pieces[-1][0])
            if label[0] == "#=GC":
                _, tag = label
                gc[tag] = marks
            else:
                _, name, tag = label
                gr.setdefault(name, {})[tag] = marks
        tree, newick = self.take_tree()
        return replace(
            bare,
            tree=tree,
            newick=tuple(newick),
            gf=tuple(self.gf),
            gs=tuple(self.gs),
            gr=gr,
            gc=gc,
            comments=tuple(self.comments),
        )

    def take_tree(self) -> tuple[Tree | None, list[str]]:
        """The first tree and its lines. One empty NH line marks its place in `gf`, and later trees stay as markup."""
        texts = [self.gf[place][1] for place in self.tree_lines]
        if not any(texts):
            return None, []
        text = "\n".join(texts)
        lines = list(self.tree_lines.values())
        tree, end = parse_first_tree(text, Origin(self.rows.origin.path, lines[0]), lines)
        newick = text[:end].split("\n")
        first, *others = list(self.tree_lines)[: len(newick)]
        for place in reversed(others):
            del self.gf[place]
        self.gf[first] = TREE_PLACE
        rest_of_line = text[end:].partition("\n")[0].strip()
        if rest_of_line:
            self.gf.insert(first + 1, ("NH", rest_of_line))
        return tree, newick


def _is_header(line: str) -> bool:
    return line[:1] == "#" and line[1:].lstrip().startswith("STOCKHOLM")


def is_stockholm(line: str) -> bool:
    return _is_header(line) or line.startswith("#=G")


def stockholm_sections(lines: Iterable[str]) -> Iterator[Lines]:
    """The lines of each alignment, up to its `//`. If the next header comes first, it ends the section instead."""
    section: Lines = []
    has_rows = False
    for line, indented in numbered(lines):
        text = indented.lstrip()
        if section or text:
            section.append((line, text))
        if text == "//":
            yield section
            section = []
            has_rows = False
        elif text and text[0] != "#":
            has_rows = True
        elif has_rows and _is_header(text):
            yield section
            section = [(line, text)]
            has_rows = False
    if has_rows or any(is_stockholm(text) for _, text in section):
        yield section


def _check_end(section: Lines, rows: Rows) -> None:
    line, text = next((line, text) for line, text in reversed(section) if text)
    if text == "//":
        return
    if _is_header(text) and len(section) > 1:
        raise rows.error("a new alignment starts here, but the last has no closing //", line)
    raise rows.error("the file ends with no closing //; is it cut off?", line)


def _error_note(section: Lines) -> str:
    if not any(is_stockholm(text) for _, text in section):
        return " (read as Stockholm, since it does not open like any format that xrate knows)"
    for _, text in section:
        if named := _ID.match(text):
            return f" (in {named[1]})"
    return ""


def parse_section(section: Lines, path: str) -> Alignment:
    record = _Record(Origin(path, section[0][0]))
    try:
        _check_end(section, record.rows)
        for line, text in section[:-1]:
            record.add(text, line)
        return record.finish()
    except XrateError as error:
        raise type(error)(error.cause + _error_note(section), Origin(path, error.line)) from None


def parse_stockholm(lines: Iterable[str], path: str = "", gaps: str = DEFAULT_GAPS) -> Iterator[Alignment]:
    for number, section in enumerate(stockholm_sections(lines), 1):
        yield replace(parse_section(section, path), gaps=gaps, number=number)


def format_stockholm(alignment: Alignment) -> str:
    return "".join(stockholm_text(alignment))
