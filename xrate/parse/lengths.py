"""How many columns each nonterminal can derive."""

from collections.abc import Callable, Mapping

from xrate.model.grammar import Nonterminal
from xrate.parse.graphs import components

UNBOUNDED = 2**40


def successors(nonterminal: Nonterminal) -> list[str | None]:
    return list(nonterminal.split or (target for target, weight in nonterminal.rules.items() if weight != 0))


def length_bounds(
    nonterminals: Mapping[str, Nonterminal], band: int | None = None
) -> dict[str | None, tuple[int, int]]:
    """The least and most columns, for the end (None) and each nonterminal that can finish. The bounds may be loose."""
    least: dict[str | None, int] = {None: 0}
    most: dict[str | None, int] = {None: 0}

    def limit(nonterminal: Nonterminal) -> int:
        limits = nonterminal.max_length, band if "infix" in nonterminal.tags else None
        return min([UNBOUNDED, *(value for value in limits if value is not None)])

    def reach(nonterminal: Nonterminal, known: Mapping[str | None, int], pick: Callable, default: int) -> int:
        if nonterminal.split:
            return sum(known.get(part, UNBOUNDED) for part in nonterminal.split)
        width = len(nonterminal.emission.emitted) if nonterminal.emission else 0
        return width + pick((known[to] for to in successors(nonterminal) if to in least), default=default)

    for names in components(nonterminals, lambda name: filter(None, successors(nonterminals[name]))):
        members, changed = [nonterminals[name] for name in reversed(names)], True
        while changed:
            changed = False
            for member in members:
                shortest = max(reach(member, least, min, UNBOUNDED), member.min_length)
                if shortest < least.get(member.name, UNBOUNDED) and shortest <= limit(member):
                    least[member.name], changed = shortest, True
        most.update((member.name, limit(member)) for member in members)
        for member in members:
            if not (member.emission and member.emission.gap_model):  # which may repeat without a rule
                most[member.name] = min(most[member.name], reach(member, most, max, 0))
    return {name: (shortest, most[name]) for name, shortest in least.items()}
