"""Follows the numbers that `&frequency` gives through the macros, to tell how many a model takes from the data.

Each such atom carries its derivatives with respect to the counts. The rank of those of a model's constants is the
number of independent values among them: 3 for four base frequencies, and 1 if only their GC content is used.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xrate.language.operators import OPERATORS, number_text
from xrate.language.sexpr import Form, Item, as_number, make_form

ARITHMETIC = {"&sum", "&+", "&sub", "&-", "&mul", "&*", "&div", "&/"}


class Source(NamedTuple):
    """The count of one token at one position of a period."""

    period: int
    position: int
    token: int


class CountedAtom(str):
    slopes: dict[Source, float]


def _combined(text: str, terms: Iterable[tuple[float, Item]]) -> CountedAtom:
    """The chain rule, over pairs of a partial derivative and an argument."""
    atom = CountedAtom(text)
    atom.slopes = defaultdict(float)
    for derivative, argument in terms:
        if isinstance(argument, CountedAtom):
            for source, slope in argument.slopes.items():
                atom.slopes[source] += derivative * slope
    return atom


def frequency_atom(frequencies: Sequence[float], source: Source) -> CountedAtom:
    """The frequency of `source` among those of all tokens. It rises with its own count, and falls with the others."""
    frequency = frequencies[source.token]
    atom = CountedAtom(number_text(frequency))
    atom.slopes = {source._replace(token=token): -frequency for token in range(len(frequencies))}
    atom.slopes[source] += 1
    return atom


def _partial_derivatives(name: str, arguments: list) -> list[float]:
    operator = OPERATORS[name]
    if operator is OPERATORS["&sum"]:
        return [1.0] * len(arguments)
    if operator is OPERATORS["&sub"]:
        return [1.0, -1.0]
    if operator is OPERATORS["&mul"]:
        factors = list(map(float, arguments))
        return [math.prod(factors[:k] + factors[k + 1 :]) for k in range(len(factors))]
    numerator, denominator = map(float, arguments)
    return [1 / denominator, -numerator / denominator / denominator]


def after_arithmetic(result: str, name: str, arguments: list) -> str:
    """The result of an operator of `ARITHMETIC`, marked if it was computed from counted atoms."""
    if CountedAtom not in map(type, arguments):
        return result
    return _combined(result, zip(_partial_derivatives(name, arguments), arguments, strict=True))


def after_scheme(result: Item, inputs: Sequence[CountedAtom]) -> Item:
    """Scheme is not followed: each number that comes out is taken to be a function of all that went in."""
    if isinstance(result, Form):
        return make_form([after_scheme(item, inputs) for item in result], result.origin)
    if as_number(result) is None:
        return result
    # Equal numbers get the same derivatives, and different numbers get unrelated ones.
    derivatives = np.random.default_rng(list(result.encode())).random(len(inputs))
    return _combined(result, zip(derivatives.tolist(), inputs, strict=True))


def counted_atoms_in(items: Iterable[Item]) -> Iterator[CountedAtom]:
    for item in items:
        if isinstance(item, CountedAtom):
            yield item
        elif isinstance(item, Form):
            yield from counted_atoms_in(item)


def independent_atoms(items: Iterable[Item]) -> int:
    """How many independent counted values there are anywhere in `items`."""
    atoms = list(counted_atoms_in(items))
    sources = {source for atom in atoms for source in atom.slopes}
    if not sources:
        return 0
    slopes = np.array([[atom.slopes.get(source, 0.0) for source in sources] for atom in atoms])
    slopes = np.nan_to_num(slopes, posinf=0.0, neginf=0.0)
    return int(np.linalg.matrix_rank(slopes, tol=1e-9 * max(np.abs(slopes).max(), 1.0)))
