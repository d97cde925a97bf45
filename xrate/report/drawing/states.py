"""What a state diagram shows of a grammar: a box for each nonterminal or family of them, and weighted arrows."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from xrate.infer.weights import Weights
from xrate.model.grammar import Grammar, Nonterminal, Slot
from xrate.report.drawing.changes import joint_name
from xrate.report.drawing.layout import Edge

MOST_BOXES = 40
MOST_ARROWS = 90
_WIDEST_FAN = 5  # arrows from a start symbol that only chooses where to begin
_MOST_LABELS = 2

EMITS, EMITS_PAIRS, BIFURCATES, SILENT = "emits", "emits on both sides", "bifurcates", "silent"


class Box(NamedTuple):
    lines: list[str]  # the first is its name
    kind: str
    loops: bool
    is_start: bool


class StateGraph(NamedTuple):
    boxes: list[Box]
    weights: dict[Edge, float]  # of the arrows between different boxes


class _Family(NamedTuple):
    name: str
    members: list[Nonterminal]


def _kind(nonterminal: Nonterminal) -> str:
    if nonterminal.split:
        return BIFURCATES
    if not nonterminal.emission:
        return SILENT
    return EMITS_PAIRS if all(nonterminal.emission.widths) else EMITS


def _stem(pattern: str, name: str) -> str:
    found = re.match(pattern, name)
    return f"{found[0]}…" if found else "…"


# Ever coarser ways to shorten a name. Nonterminals of one kind with the same short name share a box.
_SHORTENINGS: Sequence[Callable[[str], str]] = (
    lambda name: name,
    lambda name: re.sub(r"\d+", "#", name),
    partial(_stem, r"[^a-z]*[a-z]+[^a-z\d]*[a-z]*"),  # two words
    partial(_stem, r"[^a-z]*[a-z]+"),  # one word
    partial(_stem, r".{1,2}"),
    partial(_stem, r"."),
    lambda name: "…",
)


def _families(grammar: Grammar) -> list[_Family]:
    """The finest grouping that fits. The start symbol comes first, and alone."""
    start, *others = grammar.nonterminals
    for shorten in _SHORTENINGS:
        groups = defaultdict(list)
        for nonterminal in others:
            groups[shorten(nonterminal.name), _kind(nonterminal)].append(nonterminal)
        if 1 + len(groups) <= MOST_BOXES:
            break
    return [_Family(start.name, [start]), *(_Family(name, members) for (name, _), members in groups.items())]


def _mean_weights(grammar: Grammar, families: Sequence[_Family]) -> np.ndarray:
    """[from family, to family]: its members' mean weight of going on. One more column is for ending."""
    weights = Weights(grammar)
    values = weights.at(grammar.parameters.values)
    column_of: dict[str | None, int] = {None: len(families)}
    for number, family in enumerate(families):
        column_of |= {member.name: number for member in family.members}

    means = np.zeros((len(families), len(families) + 1))
    for number, family in enumerate(families):
        for member in family.members:
            if member.split:
                onward: list[tuple[str | None, float]] = [(half, 1.0) for half in member.split]
            else:
                onward = list(zip(member.rules, values[weights.rules_of[member.name]].tolist(), strict=True))
            for target, weight in onward:
                means[number, column_of[target]] += weight / len(family.members)
    return means


def weight_text(weight: float) -> str:
    """A weight just under 1 keeps enough digits to show how far under it is."""
    if weight >= 100:
        return f"{weight:.0f}"
    digits = 2
    if 0.9 < weight < 1 - 1e-7:
        digits -= int(np.log10(1 - weight))
    return f"{weight:.{digits}g}"


def _terminals_text(slots: Sequence[Slot]) -> str:
    emitted = [slot for slot in slots if not slot.context]
    return joint_name([f"~{slot.terminal}" if slot.complemented else slot.terminal for slot in emitted])


def _production_text(nonterminal: Nonterminal) -> str:
    """The two halves of a bifurcation, or the terminals and labels of an emission."""
    if nonterminal.split:
        return "→ " + " ".join(nonterminal.split)
    emission = nonterminal.emission
    if not emission:
        return ""
    words = [_terminals_text(emission.left)]
    right = _terminals_text(emission.right)
    if right:
        words += ["…", right]
    fixed_labels = [next(iter(note.labels)) for note in emission.annotations if len(note.labels) == 1]
    words += [f"“{label}”" for label in fixed_labels[:_MOST_LABELS]]
    return " ".join(words).strip()


def _weights_text(**weights: float) -> str:
    return ", ".join(f"{name} {weight_text(weight)}" for name, weight in weights.items() if weight)


def _box(family: _Family, start: float, stay: float, end: float, is_start: bool) -> Box:
    first = family.members[0]
    if len(family.members) == 1:
        lines = [first.name, _production_text(first)]
    else:
        lines = [family.name, f"{len(family.members):,} nonterminals"]
    lines.append(_weights_text(stay=stay))
    lines.append(_weights_text(start=start, end=end))
    return Box([line for line in lines if line], _kind(first), stay > 0, is_start)


def state_graph(grammar: Grammar) -> StateGraph:
    """A start symbol that only fans out would cover everything with arrows, so its weights go in the boxes."""
    families = _families(grammar)
    means = _mean_weights(grammar, families)
    onward = means[:, :-1]
    ends = means[:, -1]
    starts = np.zeros(len(families))

    is_returned_to = onward[:, 0].any()
    only_chooses = _kind(grammar.nonterminals[0]) == SILENT and not is_returned_to
    hides_start = only_chooses and np.count_nonzero(means[0]) > _WIDEST_FAN
    if hides_start:
        families = families[1:]
        starts = onward[0, 1:]
        ends = ends[1:]
        onward = onward[1:, 1:]

    boxes = []
    for number, family in enumerate(families):
        is_start = number == 0 and not hides_start
        boxes.append(_box(family, starts[number], onward[number, number], ends[number], is_start))
    weights = {}
    for source, target in np.argwhere(onward > 0).tolist():
        if source != target:
            weights[Edge(source, target)] = float(onward[source, target])
    return StateGraph(boxes, weights)


def heaviest_arrows(weights: Mapping[Edge, float]) -> dict[Edge, float]:
    """At most MOST_ARROWS. Every box keeps its heaviest way in and out, so that none seems cut off."""
    heaviest_first = sorted(weights, key=lambda edge: -weights[edge])
    way_out: dict[int, Edge] = {}
    way_in: dict[int, Edge] = {}
    for edge in heaviest_first:
        way_out.setdefault(edge.source, edge)
        way_in.setdefault(edge.target, edge)
    by_need = list(dict.fromkeys([*way_out.values(), *way_in.values(), *heaviest_first]))
    return {edge: weights[edge] for edge in sorted(by_need[:MOST_ARROWS])}
