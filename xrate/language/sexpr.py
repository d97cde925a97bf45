"""S-expressions as nested lists of text, each list remembering where it was written."""

import re
from collections.abc import Iterable
from typing import TypeAlias

import sexpdata

from xrate.model.errors import NOWHERE, GrammarError, Origin

MAX_NESTING = 100
_EXCERPT_LENGTH = 60

_PLAIN_ATOM = re.compile(r'[^\s();"][^\s();]*')
_COMMENT = r";.*"
_STRING = r'"[^"\\]*(?:\\[\s\S][^"\\]*)*"'
_UNCLOSED_QUOTE = '"'
_TOKEN = re.compile("|".join([r"[()\n]", _PLAIN_ATOM.pattern, _COMMENT, _STRING, _UNCLOSED_QUOTE]))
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

    def _unquote(self, token: str) -> Quoted:
        self.string = token
        _, text = self.parse_str(0)
        return Quoted(text)

    def parse_file(self, path: str) -> Form:
        line = 1
        origin = Origin(path, line)  # the forms of a line share one
        current = make_form((), origin)
        enclosing = []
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
                if token == _UNCLOSED_QUOTE:
                    raise GrammarError("this '\"' is never closed", Origin(path, line))
                current.append(self._unquote(token))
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


def format_words(items: Iterable[Item]) -> str:
    """As a message or a free text shows them: atoms are never quoted."""
    return " ".join(item if isinstance(item, str) else format_item(item) for item in items)


def excerpt(item: Item) -> str:
    """An item, cut short to fit in a message."""
    text = format_item(item)
    if len(text) <= _EXCERPT_LENGTH:
        return text
    return text[: _EXCERPT_LENGTH - len(" ...")] + " ..."
