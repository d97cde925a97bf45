"""Which data share each parameter: all of them, those of one partition, or those of one alignment."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError, GrammarError, XrateError, some_of, suggestion

SHARED = "shared"
PARTITION = "partition"
ALIGNMENT = "alignment"
BOTH = "alignment-partition"
SCOPES = (SHARED, PARTITION, ALIGNMENT, BOTH)


class Unit(NamedTuple):
    """Data with one value for every parameter. A field is None if no parameter differs by it."""

    alignment: int | None = None
    partition: str | None = None

    def under(self, scope: str) -> "Unit":
        """The larger unit that shares a parameter of this scope."""
        return Unit(
            self.alignment if scope in (ALIGNMENT, BOTH) else None,
            self.partition if scope in (PARTITION, BOTH) else None,
        )

    def describe(self, alignment_names: Sequence[str]) -> str:
        names = [] if self.alignment is None else [alignment_names[self.alignment]]
        return ", ".join(names if self.partition is None else [*names, self.partition])


def scope_of(names: Iterable[str], scopes: Mapping[str, str]) -> str:
    """That of the last pattern which matches any name of a group."""
    matches = (scope for pattern, scope in reversed(list(scopes.items())) if _matches(pattern, names))
    return next(matches, SHARED)


def _matches(pattern: str, names: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)


def scopes_among(scopes: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """Those that apply to any of these parameters."""
    return {pattern: scope for pattern, scope in scopes.items() if _matches(pattern, names)}


def check_scopes(scopes: Mapping[str, str], names: Sequence[str]) -> None:
    for pattern, scope in scopes.items():
        if scope not in SCOPES:
            raise XrateError(f"a scope is one of {', '.join(SCOPES)}, not {scope!r}")
        if not _matches(pattern, names):
            hint = suggestion(pattern, names) or f"; there are {some_of(names) or 'none'}"
            raise GrammarError(f"no parameter that is trained or counted is named {pattern!r}{hint}")


def units_of(alignment: Alignment, number: int, scopes: Mapping[str, str], period: int) -> dict[Unit, Alignment]:
    """The data of one alignment, by their unit. The grammar reads `period` columns at a time."""
    kinds = set(scopes.values())
    owner = number if kinds & {ALIGNMENT, BOTH} else None
    if not kinds & {PARTITION, BOTH}:
        return {Unit(owner): alignment}
    if not alignment.partitions:
        raise AlignmentError(f"{alignment.name} has no partitions; give them with --partitions", alignment.origin)
    for name, columns in alignment.partitions.items():
        if (np.bincount(columns // period) % period).any():
            cause = f"partition {name} of {alignment.name} splits the sites of {period} columns that the grammar reads"
            raise AlignmentError(cause, alignment.origin)
    return {Unit(owner, name): alignment.partition(name) for name in alignment.partitions}
