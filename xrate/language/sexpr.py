"""S-expressions as nested lists of text, each list remembering where it was written."""

import re
from collections.abc import Iterable
from typing import TypeAlias

import sexpdata

from xrate.model.errors import NOWHERE, GrammarError, Origin

MAX_NESTING = 100

_TOKEN = re.compile(r'[()\n]|[^\s();"][^\s();]*|;.*|"(?:[^"\\]|\\[\s\S])*"|"')
_PLAIN_ATOM = re.compile(r'[^\s();"][^\s();]*')
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


class Form(list):
    """A list of atoms and forms."""

    __slots__ = ("origin",)
    origin: Origin

    @property
    def head(self) -> str:
        return self[0] if self and isinstance(self[0], str) else ""


class Quoted(str):
    """An atom that was written in double quotes. Only Scheme tells it from a plain one."""

    __slots__ = ()


Item: TypeAlias = str | Form


def make_form(items: Iterable[Item] = (), origin: Origin = NOWHERE) -> Form:
    form = Form(items)
    form.origin = origin
    return form


class _Parser(sexpdata.Parser):
    """Atoms stay text, and brackets and apostrophes are ordinary characters."""

    string: str

    def parse_file(self, path: str) -> Form:
        line, origin = 1, Origin(path, 1)
        current, enclosing = make_form((), origin), []
        for token in _TOKEN.findall(self.string):
            first = token[0]
            if first == "(":
                if origin.line != line:
                    origin = Origin(path, line)
                enclosing.append(current)
                current = Form()
                current.origin = origin
                enclosing[-1].append(current)
                if len(enclosing) > MAX_NESTING:
                    raise GrammarError(f"lists are nested more than {MAX_NESTING} deep", origin)
            elif first == ")":
                if not enclosing:
                    raise GrammarError("this ')' closes nothing", Origin(path, line))
                current = enclosing.pop()
            elif first == "\n":
                line += 1
            elif first == '"':
                if len(token) == 1:
                    raise GrammarError("this '\"' is never closed", Origin(path, line))
                self.string = token
                current.append(Quoted(self.parse_str(0)[1]))
                line += token.count("\n")
            elif first != ";":
                current.append(token)
        if enclosing:
            raise GrammarError(f"the '(' of ({current.head} ...) is never closed", current.origin)
        return current


def parse_sexpr(text: str, path: str = "") -> Form:
    """The top-level items of a file."""
    if "\0" in text:
        raise GrammarError("this is not UTF-8 text", Origin(path))
    return _Parser(text).parse_file(path)


def as_number(item: Item) -> float | None:
    return float(item) if isinstance(item, str) and _NUMBER.fullmatch(item) else None


def format_quoted(text: str) -> str:
    return sexpdata.dumps(text)


def format_atom(text: str) -> str:
    return text if _PLAIN_ATOM.fullmatch(text) else format_quoted(text)


def format_item(item: str | Iterable) -> str:
    return format_atom(item) if isinstance(item, str) else f"({' '.join(map(format_item, item))})"


def excerpt(item: Item) -> str:
    """An item, cut short to fit in a message."""
    text = format_item(item)
    return text if len(text) <= 60 else text[:56] + " ..."
