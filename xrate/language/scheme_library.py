"""The names that grammars written for the original expect Scheme to know."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from xrate.language.context import STOP
from xrate.language.includes import parse_part

LIBRARY_NAME = "xrate-stdlib.scm"
MAX_CLASSES = 10_000


def _load_from_path(name: str) -> None:
    if name != LIBRARY_NAME:
        raise ValueError(f"only the built-in {LIBRARY_NAME} can be loaded")


def _discrete_gamma_medians(shape: float, rate: float, classes: float) -> list[float]:
    from scipy.special import gammaincinv

    if not (shape > 0 and rate > 0 and 1 <= classes <= MAX_CLASSES):
        raise ValueError(f"discrete-gamma-medians needs a positive shape and rate, and 1 to {MAX_CLASSES:,} classes")
    levels = (np.arange(int(classes)) + 0.5) / int(classes)
    medians = gammaincinv(shape, levels)
    mean = shape / rate
    return (medians * (mean / float(medians.mean()))).tolist()


@cache
def _dna_alphabet() -> list:
    return parse_part("dna.inc")[0]


def _is_transition(old: str, new: str) -> bool:
    return {old, new} in ({"a", "g"}, {"c", "t"})


class _NielsenYang:
    """The codon model of Nielsen and Yang (1998), as lists. `codon_table` is called only if it is wanted."""

    def __init__(self, codon_table: Callable[[], dict[str, str]]) -> None:
        self.codon_table = codon_table

    def _sense_codons(self) -> dict[str, str]:
        return {codon: amino_acid for codon, amino_acid in self.codon_table().items() if amino_acid != STOP}

    def parameters(self, prefix: str) -> list:
        codons = self._sense_codons()
        return ["pgroup", [[prefix + codon, 1 / len(codons)] for codon in codons]]

    def chain(self, terminals: list, prefix: str, transition: Any, transversion: Any, same: Any, changed: Any) -> list:
        codons = self._sense_codons()
        chain = ["chain", ["update-policy", "parametric"], ["terminal", terminals]]
        for codon in codons:
            chain.append(["initial", ["state", list(codon)], ["prob", prefix + codon]])
        for source, position, base in product(codons, range(3), "acgt"):
            target = source[:position] + base + source[position + 1 :]
            if target != source and target in codons:
                mutation = transition if _is_transition(source[position], base) else transversion
                selection = same if codons[source] == codons[target] else changed
                rate = ["rate", mutation, selection, prefix + target]
                chain.append(["mutate", ["from", list(source)], ["to", list(target)], rate])
        return chain

    def grammar(self) -> list:
        terminals = ["NY1", "NY2", "NY3"]
        return [
            "grammar",
            ["name", "NielsenYang"],
            ["parametric"],
            self.parameters("pi_"),
            ["rate", ["kappa", 1], ["omega", 1]],
            ["transform", ["from", ["Codon"]], ["to", [*terminals, "Codon*"]]],
            ["transform", ["from", ["Codon*"]], ["to", ["Codon"]]],
            ["transform", ["from", ["Codon*"]], ["to", []]],
            self.chain(terminals, "pi_", "kappa", 1, 1, "omega"),
        ]


class Library:
    """`definitions` holds the values by name. Those in `costly` make thousands of lists in one call."""

    def __init__(self, codon_table: Callable[[], dict[str, str]]) -> None:
        codon_model = _NielsenYang(codon_table)
        self.costly = (codon_model.chain, codon_model.grammar)
        self.definitions: dict[str, Any] = {
            "load-from-path": _load_from_path,
            "discrete-gamma-medians": _discrete_gamma_medians,
            "xrate-dna-alphabet": _dna_alphabet(),
            "xrate-NY-prob-params": codon_model.parameters,
            "xrate-NY-codon-chain": codon_model.chain,
            "xrate-NY-grammar": codon_model.grammar,
        }
