"""Choosing which chains of some grammars to draw, and which to draw against each other."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from xrate.infer.model import Model
from xrate.model.chain import Chain
from xrate.model.errors import GrammarError, Origin, some_of, suggestion
from xrate.model.grammar import Grammar
from xrate.report.drawing.changes import Changes, joint_name
from xrate.report.drawing.sheet import plain

MOST_STATES = 256
_MOST_CELLS = 3 * 64**2  # three codon matrices
_MOST_CHAINS = 12


class Subject(NamedTuple):
    """A grammar to draw. `genetic_code` serves if it records none."""

    title: str
    grammar: Grammar
    genetic_code: str


class ChosenChains(NamedTuple):
    by_grammar: list[list[Changes]]
    titles: dict[Changes, str]
    note: str  # of any that were left out


def _is_called(chain: Chain, name: str) -> bool:
    return name in chain.terminals or name == joint_name(chain.terminals)


def _is_wanted(chain: Chain, wanted: Sequence[str]) -> bool:
    return not wanted or any(_is_called(chain, name) for name in wanted)


def _require_known(subjects: Sequence[Subject], wanted: Sequence[str]) -> None:
    chains = [chain for subject in subjects for chain in subject.grammar.chains]
    for name in wanted:
        if not any(_is_called(chain, name) for chain in chains):
            known = dict.fromkeys(joint_name(chain.terminals) for chain in chains)
            hint = suggestion(name, known) or f"; there are {some_of(known, 12)}"
            raise GrammarError(f"no chain is called {name!r}{hint}")


def _chains_of(subject: Subject, wanted: Sequence[str]) -> list[Changes]:
    """Those that are wanted or, if none is named, the first that fit on a page."""
    grammar = subject.grammar
    drawable = []
    for chain, process in zip(grammar.chains, Model(grammar).as_written.processes, strict=True):
        if _is_wanted(chain, wanted) and chain.space.size <= MOST_STATES and process.initial.any():
            drawable.append((chain, process))
    if not drawable:
        called = f"called {some_of(wanted)} " if wanted else ""
        raise GrammarError(f"there is no chain {called}of at most {MOST_STATES} states", Origin(grammar.origin.path))
    if not wanted:
        cells_so_far = np.cumsum([chain.space.size**2 for chain, _ in drawable])
        fitting = np.count_nonzero(cells_so_far <= _MOST_CELLS)
        drawable = drawable[: np.clip(fitting, 1, _MOST_CHAINS)]
    genetic_code = grammar.genetic_code or subject.genetic_code
    return [Changes.of(grammar, chain, process, genetic_code) for chain, process in drawable]


def choose_chains(subjects: Sequence[Subject], wanted: Sequence[str]) -> ChosenChains:
    _require_known(subjects, wanted)
    by_grammar = []
    titles = {}
    shortfalls = []
    for subject in subjects:
        chosen = _chains_of(subject, wanted)
        by_grammar.append(chosen)
        for chain in chosen:
            titles[chain] = plain(subject.title, 28)
            if len(subject.grammar.chains) > 1:
                titles[chain] += f": {plain(chain.name, 24)}"
        total = sum(_is_wanted(chain, wanted) for chain in subject.grammar.chains)
        if len(chosen) < total:
            shortfalls.append(f"{len(chosen)} of the {total:,} chains of {plain(subject.title)}")
    note = f"Shown: {'; '.join(shortfalls)}." if shortfalls else ""
    return ChosenChains(by_grammar, titles, note)


def by_scheme(chains: Iterable[Changes]) -> dict[str, list[Changes]]:
    groups: dict[str, list[Changes]] = {}
    for chain in chains:
        groups.setdefault(chain.scheme.name, []).append(chain)
    return groups


def matched_chains(first: Sequence[Changes], second: Sequence[Changes]) -> list[tuple[Changes, Changes]]:
    """Each chain with the other grammar's of the same kind: its only one, the one of its name, or the next in order."""
    second_by_scheme = by_scheme(second)
    pairs: list[tuple[Changes, Changes]] = []
    for scheme, ours in by_scheme(first).items():
        theirs = second_by_scheme.get(scheme, [])
        namesakes = [(one, other) for one, other in product(ours, theirs) if one.name == other.name]
        if len(ours) == 1 or len(theirs) == 1:
            pairs += product(ours, theirs)
        elif namesakes:
            pairs += namesakes
        else:
            pairs += zip(ours, theirs, strict=False)
    return [(one, other) for one, other in pairs if set(one.states) & set(other.states)]
