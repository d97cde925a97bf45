"""Whether a grammar can be run on a long alignment a window at a time, and how a window's parse begins and ends."""

from collections.abc import Mapping
from dataclasses import replace

from xrate.model.grammar import Nonterminal
from xrate.parse.graphs import components, is_cycle
from xrate.parse.lengths import UNBOUNDED, length_bounds, successors

CUT = "after a cut"  # the start symbol of a window; no name in a file has spaces unless it is quoted


def _sides_left_behind(nonterminal: Nonterminal, unbounded: set[str | None]) -> set[str]:
    """The sides on which it emits, or splits off a piece. If both halves are unbounded, either may be that piece."""
    on_left = on_right = False
    if nonterminal.emission:
        left_width, right_width = nonterminal.emission.widths
        on_left = left_width > 0
        on_right = right_width > 0
    if nonterminal.split:
        first, second = nonterminal.split
        on_left = second in unbounded or first not in unbounded
        on_right = first in unbounded
    sides = set()
    if on_left:
        sides.add("left")
    if on_right:
        sides.add("right")
    return sides


def recurrent_spine(nonterminals: Mapping[str, Nonterminal], band: int | None) -> list[str]:
    """The nonterminals by which a parse walks along the alignment, or none if it does not simply walk.

    It must go one way, leave only pieces of bounded length behind, and be able to return to wherever it has been.
    """
    unbounded = {name for name, bounds in length_bounds(nonterminals, band).items() if bounds.most >= UNBOUNDED}
    start = next(iter(nonterminals))
    if start not in unbounded:
        return []

    def onward(name: str) -> list[str]:
        return [target for target in successors(nonterminals[name]) if target and target in unbounded]

    sides: set[str] = set()
    loops = []
    for component in components([start], onward):
        own_sides: set[str] = set()
        for name in component:
            own_sides |= _sides_left_behind(nonterminals[name], unbounded)
        if own_sides and is_cycle(component, onward):
            loops.append(component)
        sides |= own_sides
    if len(loops) == 1 and len(sides) == 1:
        return sorted(loops[0])
    return []


def walks_leftwards(nonterminals: Mapping[str, Nonterminal], spine: list[str]) -> bool:
    """Whether the spine starts at the right end of the alignment."""
    for name in spine:
        nonterminal = nonterminals[name]
        if nonterminal.emission and nonterminal.emission.widths[1]:
            return True
        if nonterminal.split and nonterminal.split[0] in spine:
            return True
    return False


def opened(
    nonterminals: Mapping[str, Nonterminal], spine: list[str], cuts: tuple[bool, bool]
) -> tuple[dict[str, Nonterminal], set[str]]:
    """The nonterminals for a window that is cut on the left or the right, where a parse may begin or end anywhere on
    the spine; and the names of those that were made free to end."""
    if walks_leftwards(nonterminals, spine):
        is_cut_at_end, is_cut_at_start = cuts
    else:
        is_cut_at_start, is_cut_at_end = cuts
    changed = {}
    if is_cut_at_start:
        changed[CUT] = Nonterminal(CUT, rules=dict.fromkeys(spine, 1.0))
    changed.update(nonterminals)
    free_to_end = set()
    if is_cut_at_end:
        free_to_end = {name for name in spine if not nonterminals[name].split}
    for name in free_to_end:
        changed[name] = replace(nonterminals[name], rules={**nonterminals[name].rules, None: 1.0})
    return changed, free_to_end
