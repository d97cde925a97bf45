"""Whether a grammar can be run on a long alignment a window at a time, and how a window's parse begins and ends."""

from collections.abc import Mapping
from dataclasses import replace

from xrate.model.grammar import Nonterminal
from xrate.parse.graphs import components
from xrate.parse.lengths import UNBOUNDED, length_bounds, successors

CUT = "after a cut"  # the start symbol of a window; no name in a file has spaces unless it is quoted


def recurrent_spine(nonterminals: Mapping[str, Nonterminal], band: int | None) -> list[str]:
    """The nonterminals by which a parse walks along the alignment, or none if it does not simply walk.

    It must go one way, leave only pieces of bounded length behind, and be able to return to wherever it has been.
    """
    bounds = length_bounds(nonterminals, band)

    def unbounded(name: str | None) -> bool:
        return name in bounds and bounds[name][1] >= UNBOUNDED

    def onward(name: str) -> list[str]:
        return [target for target in successors(nonterminals[name]) if target and unbounded(target)]

    groups = components(filter(unbounded, list(nonterminals)[:1]), onward)
    members = [nonterminals[name] for group in groups for name in group]
    sides = {side for each in members if each.emission for side, width in enumerate(each.emission.widths) if width}
    sides |= {1 if unbounded(each.split[0]) else 0 for each in members if each.split}
    branches = any(each.split and all(map(unbounded, each.split)) for each in members)
    loops = [group for group in groups if len(group) > 1 or group[0] in onward(group[0])]
    loops = [group for group in loops if any(nonterminals[name].emission or nonterminals[name].split for name in group)]
    return sorted(loops[0]) if len(loops) == 1 and len(sides) == 1 and not branches else []


def walks_leftwards(nonterminals: Mapping[str, Nonterminal], spine: list[str]) -> bool:
    members = (nonterminals[name] for name in spine)
    return any(each.emission.widths[1] if each.emission else each.split and each.split[0] in spine for each in members)


def opened(
    nonterminals: Mapping[str, Nonterminal], spine: list[str], cuts: tuple[bool, bool]
) -> tuple[dict[str, Nonterminal], set[str]]:
    """The nonterminals for a window that is cut on the left or the right, where a parse may begin or end anywhere on
    the spine; and those that were given a free end."""
    members = [nonterminals[name] for name in spine]
    free_start, free_end = cuts[::-1] if walks_leftwards(nonterminals, spine) else cuts
    ending = {each.name for each in members if free_end and not each.split}
    changed = {
        name: replace(each, rules={**each.rules, None: 1.0}) if name in ending else each
        for name, each in nonterminals.items()
    }
    return ({CUT: Nonterminal(CUT, rules=dict.fromkeys(spine, 1.0))} if free_start else {}) | changed, ending
