"""Continuous-time Markov chains over one or more columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from xrate.model.errors import NOWHERE, Origin
from xrate.model.expression import Expression

Policy = Literal["rev", "irrev", "rind", "parametric"]


@dataclass(frozen=True)
class StateSpace:
    """States are numbered with the first terminal's token varying fastest and the hidden class slowest."""

    tokens: tuple[str, ...]
    width: int
    classes: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        words = len(self.tokens) ** self.width
        return words * max(len(self.classes), 1)

    def token_at(self, state: int, position: int) -> int:
        return state // len(self.tokens) ** position % len(self.tokens)

    def class_of(self, state: int) -> int:
        return state // len(self.tokens) ** self.width

    def spell(self, state: int) -> list[str]:
        """A token for each terminal, and then any hidden class."""
        spelling = [self.tokens[self.token_at(state, position)] for position in range(self.width)]
        if self.classes:
            spelling.append(self.classes[self.class_of(state)])
        return spelling


@dataclass(frozen=True, eq=False)
class Chain:
    """`initial` is keyed by state and `rates` by (from, to). Whatever is absent is zero."""

    terminals: tuple[str, ...]
    space: StateSpace
    policy: Policy
    initial: Mapping[int, Expression]
    rates: Mapping[tuple[int, int], Expression]
    class_row: str = ""
    origin: Origin = NOWHERE


@dataclass(frozen=True, eq=False)
class HybridChain:
    """A choice of chain for each branch, by the node's value for the `#=GS` tag `row`, or else its tree label.

    `components` maps each label to the number of a chain of the grammar; the first is the default.
    """

    terminals: tuple[str, ...]
    space: StateSpace
    row: str
    components: Mapping[str, int]
    class_row: str = ""
    origin: Origin = NOWHERE
