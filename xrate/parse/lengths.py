"""How many columns each nonterminal can derive."""

from collections.abc import Mapping
from typing import NamedTuple

from xrate.model.grammar import Nonterminal
from xrate.parse.graphs import components

UNBOUNDED = 2**40

Lengths = dict[str | None, int]  # by nonterminal, with None for the end of a parse


class Bounds(NamedTuple):
    least: int
    most: int


def successors(nonterminal: Nonterminal) -> list[str | None]:
    """The halves of a bifurcation, or the targets of the rules that can be used. None is the end."""
    if nonterminal.split:
        return list(nonterminal.split)
    return [target for target, weight in nonterminal.rules.items() if weight != 0]


def _declared_limit(nonterminal: Nonterminal, band: int | None) -> int:
    limit = UNBOUNDED
    if nonterminal.max_length is not None:
        limit = min(limit, nonterminal.max_length)
    if band is not None and "infix" in nonterminal.tags:
        limit = min(limit, band)
    return limit


def _lengths_by_rule(nonterminal: Nonterminal, known: Lengths, can_finish: Lengths) -> list[int]:
    """The length that each of its rules gives, if its successors have the lengths `known`."""
    if nonterminal.split:
        return [sum(known.get(half, UNBOUNDED) for half in nonterminal.split)]
    width = len(nonterminal.emission.emitted) if nonterminal.emission else 0
    return [width + known[target] for target in successors(nonterminal) if target in can_finish]


def _find_least(members: list[Nonterminal], least: Lengths, band: int | None) -> None:
    """Add to `least` the members of one component that can finish, lowering their lengths until none changes."""
    has_changed = True
    while has_changed:
        has_changed = False
        for member in members:
            shortest = min(_lengths_by_rule(member, least, least), default=UNBOUNDED)
            shortest = max(shortest, member.min_length)
            if shortest < least.get(member.name, UNBOUNDED) and shortest <= _declared_limit(member, band):
                least[member.name] = shortest
                has_changed = True


def _find_most(members: list[Nonterminal], least: Lengths, most: Lengths, band: int | None) -> None:
    """Add the members of one component to `most`."""
    for member in members:
        most[member.name] = _declared_limit(member, band)
    for member in members:
        repeats_without_a_rule = member.emission and member.emission.gap_model
        if not repeats_without_a_rule:
            longest = max(_lengths_by_rule(member, most, least), default=0)
            most[member.name] = min(most[member.name], longest)


def length_bounds(nonterminals: Mapping[str, Nonterminal], band: int | None = None) -> dict[str | None, Bounds]:
    """The least and most columns, for the end (None) and each nonterminal that can finish. The bounds may be loose."""
    least: Lengths = {None: 0}
    most: Lengths = {None: 0}
    for names in components(nonterminals, lambda name: filter(None, successors(nonterminals[name]))):
        members = [nonterminals[name] for name in reversed(names)]
        _find_least(members, least, band)
        _find_most(members, least, most, band)
    return {name: Bounds(least[name], most[name]) for name in least}
