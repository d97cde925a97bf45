"""The syntax that all NEXUS files share: blocks of commands, with comments and quoted words."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xrate.formats.newick import QUOTED, ROOTING_COMMENTS
from xrate.formats.rows import Lines
from xrate.model.errors import AlignmentError, Origin

WORD = re.compile(rf"""{QUOTED}|"[^"]*"|[=,]|[^\s=,]+""")
FIRST_WORD = re.compile(rf"\s*({QUOTED}|\S+)")

# An apostrophe within a word, as in 5'UTR, opens no quotation.
_PIECE = re.compile(rf"(?<!\w){QUOTED}|[^'\[;]+|.", re.DOTALL)
_TITLE = re.compile(rf"((?:{QUOTED}|\([^()]*\)|[^=(])*+)=")
_BRACKET = re.compile(r"[\[\]]")
_BLOCK_END = re.compile(r"\bend(?:block)?\s*;|\Z", re.IGNORECASE)
_SYNONYMS = {"characters": "data", "endblock": "end", "utree": "tree"}


class Command(NamedTuple):
    """`text` follows the verb, from `origin` on. Of its comments only the line breaks are left, and `rooted`."""

    block: str
    verb: str
    text: str
    origin: Origin
    rooted: bool | None

    def lines(self) -> Lines:
        return list(enumerate(self.text.split("\n"), self.origin.line))

    def words(self) -> list[str]:
        return [unquoted(word) for word in WORD.findall(self.text)]

    def settings(self) -> dict[str, str]:
        """Each `key=value`, by its key in lower case. A key that stands alone has the value "yes"."""
        words = self.words()
        settings = {}
        place = 0
        while place < len(words):
            key = words[place].lower()
            if place + 2 < len(words) and words[place + 1] == "=":
                settings[key] = words[place + 2]
                place += 3
            else:
                settings[key] = "yes"
                place += 1
        return settings

    def sides(self) -> tuple[str, str]:
        """The text before and after the `=` that follows a name and its qualifiers. With none, all comes after."""
        title = _TITLE.match(self.text)
        if not title:
            return "", self.text
        return title[1], self.text[title.end() :]


def unquoted(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"":
        return word[1:-1].replace("''", "'")
    return word


def is_nexus(text: str) -> bool:
    return text.lstrip()[:6].upper() == "#NEXUS"


def first_command(commands: Sequence[Command], block: str, verb: str) -> Command | None:
    return next((each for each in commands if each.block == block and each.verb == verb), None)


class _Scanner:
    """`line` is the line on which the next command's text begins."""

    def __init__(self, text: str, origin: Origin) -> None:
        self.text = text
        self.path = origin.path
        self.line = max(origin.line, 1)
        self.position = 0
        self.block = ""
        self.skip_to(len(text) - len(text.lstrip()) + len("#NEXUS"))

    def skip_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def comment_end(self, start: int) -> int | None:
        depth = 0
        for bracket in _BRACKET.finditer(self.text, start):
            depth += 1 if bracket[0] == "[" else -1
            if depth == 0:
                return bracket.end()
        return None

    def error(self, cause: str, position: int) -> AlignmentError:
        return AlignmentError(cause, Origin(self.path, self.line + self.text.count("\n", self.position, position)))

    def next_statement(self) -> tuple[str, bool | None] | None:
        """The text up to the next `;`, and what its comments say of a tree's root. None at the end of the file."""
        parts: list[str] = []
        rooted = None
        position = self.position
        while piece := _PIECE.match(self.text, position):
            position = piece.end()
            if piece[0] == ";":
                self.skip_to(position)
                return "".join(parts), rooted
            if piece[0] != "[":
                parts.append(piece[0])
                continue
            end = self.comment_end(piece.start())
            if end is None:
                raise self.error("[ is never closed", position)
            comment = self.text[piece.start() : end]
            rooted = ROOTING_COMMENTS.get(comment, rooted)
            parts.append("\n" * comment.count("\n"))
            position = end
        if self.block and "".join(parts).strip().lower() not in ("", "end"):
            raise self.error("the file ends with no closing ';'; is it cut off?", len(self.text.rstrip()))
        return None

    def commands(self) -> Iterator[Command]:
        while statement := self.next_statement():
            text, rooted = statement
            first_word = FIRST_WORD.match(text)
            if not first_word:
                continue
            verb = _spelling(first_word[1])
            text = text[first_word.end() :]
            if verb == "begin":
                self.begin_block(_spelling(text.strip()))
            elif verb == "end":
                self.block = ""
            else:
                yield Command(self.block, verb, text, Origin(self.path, self.line - text.count("\n")), rooted)

    def begin_block(self, name: str) -> None:
        self.block = name
        if name == "hyphy":  # it holds a program, whose brackets and quotes follow other rules
            end = _BLOCK_END.search(self.text, self.position)
            assert end is not None
            self.skip_to(end.start())


def _spelling(keyword: str) -> str:
    return _SYNONYMS.get(keyword.lower(), keyword.lower())


def parse_commands(text: str, origin: Origin) -> list[Command]:
    """The commands of a text that begins with `#NEXUS`, on the line that `origin` gives."""
    return list(_Scanner(text, origin).commands())
