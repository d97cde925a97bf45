"""The changes that a user can make to a loaded grammar. Each takes the grammar last, so that it can wait for one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from xrate.analysis.arguments import require_amounts
from xrate.infer.evidence import structure_row
from xrate.model.errors import GrammarError, plural, some_of, suggestion
from xrate.model.grammar import Decoding, Grammar, ParameterGroup


def _require_parameters(grammar: Grammar, names: Iterable[str]) -> None:
    known = grammar.parameters.values
    for name in names:
        if name not in known:
            hint = suggestion(name, known) or f"; it has {some_of(known) or 'none'}"
            raise GrammarError(f"{grammar.name} has no parameter {name!r}{hint}")


def with_parameters(values: Mapping[str, float], grammar: Grammar) -> Grammar:
    require_amounts(**values)
    _require_parameters(grammar, values)
    return grammar.with_values({name: float(value) for name, value in values.items()})


def _rest_of_group(group: ParameterGroup, given: Mapping[str, float], old: Mapping[str, float]) -> dict[str, float]:
    """The other probabilities, in their old proportions."""
    others = [name for name in group.names if name not in given]
    left = 1 - sum(given[name] for name in group.names if name in given)
    if left < -1e-9 or (not others and left > 1e-6):
        raise GrammarError(f"the probabilities {some_of(group.names)} must sum to one")
    total = sum(old[name] for name in others)
    return {name: max(left, 0.0) * (old[name] / total if total else 1 / len(others)) for name in others}


def with_start(values: Mapping[str, float | None], grammar: Grammar) -> Grammar:
    """A value of None only checks the name."""
    require_amounts(**values)
    _require_parameters(grammar, values)
    given = {name: float(value) for name, value in values.items() if value is not None}
    changed = dict(given)
    for group in grammar.parameters.groups:
        if given.keys().isdisjoint(group.names):
            continue
        name = group.names[0]
        least, most = group.bounds
        if not group.is_rate:
            changed |= _rest_of_group(group, given, grammar.parameters.values)
        elif not least <= given[name] <= most:
            raise GrammarError(f"in {grammar.name}, {name} must be from {least:g} to {most:g}, not {given[name]:g}")
    return grammar.with_values(changed)


def _checked_array(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = np.array(given, float)
    if values.shape != shape:
        raise GrammarError(f"this chain's {name} must have the shape {shape}, not {values.shape}")
    if values.ndim == 2:
        np.fill_diagonal(values, 0.0)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise GrammarError(f"a chain's {name} must be finite, and not negative")
    return values


def with_chain(number: int, initial: Any, rates: Any, grammar: Grammar) -> Grammar:
    chains = list(grammar.chains)
    if not 0 <= number < len(chains):
        raise GrammarError(f"{grammar.name} has {plural(len(chains), 'chain')}, so none is number {number}")
    chain = chains[number]
    size = chain.space.size
    if initial is not None:
        values = _checked_array("initial", initial, (size,)).tolist()
        chain = replace(chain, initial={state: value for state, value in enumerate(values) if value})
    if rates is not None:
        matrix = _checked_array("rates", rates, (size, size))
        chain = replace(chain, rates={(i, j): float(matrix[i, j]) for i, j in np.argwhere(matrix).tolist()})
    chains[number] = chain
    return replace(grammar, chains=tuple(chains))


def with_decoding(by_posteriors: bool, gamma: float | None, pseudoknots: float | None, grammar: Grammar) -> Grammar:
    decoding = grammar.prediction.decoding or Decoding()
    if gamma is not None:
        if not grammar.annotation_rows:
            cause = f"--gamma weighs the labels of a prediction, but {grammar.name} writes none"
            raise GrammarError(f"{cause}; for gamma-distributed rates, use --set gamma=4")
        decoding = decoding._replace(gamma=gamma)
    if pseudoknots is not None:
        row = decoding.wuss_row or structure_row(grammar)
        if not row:
            raise GrammarError("pseudoknots need a grammar that labels pairs with brackets", grammar.origin)
        decoding = decoding._replace(knots=pseudoknots, wuss_row=row)
    return replace(grammar, prediction=replace(grammar.prediction, decoding=decoding if by_posteriors else None))
