"""The errors that a user's input can cause. Any other exception is a bug."""

import difflib
import re
from collections.abc import Iterable
from typing import NamedTuple


class Origin(NamedTuple):
    """Where in the input something was written."""

    path: str = ""
    line: int = 0

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path

    def locate(self, message: str) -> str:
        return f"{self}: {message}" if self.path else message


NOWHERE = Origin()


class XrateError(ValueError):
    """Bad input. `cause` says what is wrong; `path` and `line` say where, if they are known."""

    def __init__(self, cause: str, origin: Origin = NOWHERE) -> None:
        super().__init__(cause, origin)
        self.cause = cause
        self.path, self.line = origin
        self.alignment = ""  # in a batch, the name of the one that failed

    def __str__(self) -> str:
        return Origin(self.path, self.line).locate(self.cause)

    def about(self, name: str, origin: Origin) -> "XrateError":
        """The same error, sure to say which alignment of a database it is about."""
        line_says_as_much = self.line and re.fullmatch(r"Alignment\d+", name)
        cause = self.cause if name in self.cause or line_says_as_much else f"{name}: {self.cause}"
        named = type(self)(cause, Origin(self.path, self.line) if self.path else origin)
        named.alignment = name
        return named


class GrammarError(XrateError):
    """A grammar cannot be read or used."""


class AlignmentError(XrateError):
    """An alignment cannot be read, or does not suit the grammar."""


class TreeError(XrateError):
    """A tree cannot be read, or does not suit its alignment."""


FAULTS_OF_DATA = (AlignmentError, TreeError)  # the errors that are about one alignment, and spare the others


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message that offers the nearest right name, or nothing if none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def some_of(names: Iterable[str], most: int = 5) -> str:
    """A short list of names for a message."""
    listed = list(names)
    text = ", ".join(listed[:most])
    if len(listed) > most:
        text += f" and {len(listed) - most} more"
    return text


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
