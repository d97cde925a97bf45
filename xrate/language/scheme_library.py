"""The names that grammars written for the original expect Scheme to know."""

from itertools import product
from typing import Any

import numpy as np

from xrate.language.context import codon_table
from xrate.language.presets import PRESET_FOLDER
from xrate.language.sexpr import parse_sexpr

LIBRARY_NAME = "xrate-stdlib.scm"
MAX_CLASSES = 10_000


def _load_from_path(name: str) -> None:
    if name != LIBRARY_NAME:
        raise ValueError(f"only the built-in {LIBRARY_NAME} can be loaded")


def _discrete_gamma_medians(shape: float, rate: float, classes: float) -> list[float]:
    from scipy.special import gammaincinv

    if not (shape > 0 and rate > 0 and 1 <= classes <= MAX_CLASSES):
        raise ValueError(f"discrete-gamma-medians needs a positive shape and rate, and 1 to {MAX_CLASSES:,} classes")
    medians = gammaincinv(shape, (np.arange(int(classes)) + 0.5) / int(classes))
    return (medians * (shape / rate / float(medians.mean()))).tolist()


def _sense_codons() -> dict[str, str]:
    return {codon: residue for codon, residue in codon_table("standard").items() if residue != "*"}


def _codon_parameters(prefix: str) -> list:
    return ["pgroup", [[prefix + codon, 1 / 61] for codon in _sense_codons()]]


def _codon_chain(terminals: list, prefix: str, transition: Any, transversion: Any, same: Any, changed: Any) -> list:
    codons = _sense_codons()
    chain = ["chain", ["update-policy", "parametric"], ["terminal", terminals]]
    chain += [["initial", ["state", list(codon)], ["prob", prefix + codon]] for codon in codons]
    for source, position, base in product(codons, range(3), "acgt"):
        target = source[:position] + base + source[position + 1 :]
        if target != source and target in codons:
            kind = transition if {source[position], base} in ({"a", "g"}, {"c", "t"}) else transversion
            effect = same if codons[source] == codons[target] else changed
            rate = ["rate", kind, effect, prefix + target]
            chain.append(["mutate", ["from", list(source)], ["to", list(target)], rate])
    return chain


def _codon_grammar() -> list:
    terminals = ["NY1", "NY2", "NY3"]
    return [
        "grammar",
        ["name", "NielsenYang"],
        ["parametric"],
        _codon_parameters("pi_"),
        ["rate", ["kappa", 1], ["omega", 1]],
        ["transform", ["from", ["Codon"]], ["to", [*terminals, "Codon*"]]],
        ["transform", ["from", ["Codon*"]], ["to", ["Codon"]]],
        ["transform", ["from", ["Codon*"]], ["to", []]],
        _codon_chain(terminals, "pi_", "kappa", 1, 1, "omega"),
    ]


COSTLY = (_codon_chain, _codon_grammar)
DEFINITIONS: dict[str, Any] = {
    "load-from-path": _load_from_path,
    "discrete-gamma-medians": _discrete_gamma_medians,
    "xrate-dna-alphabet": parse_sexpr((PRESET_FOLDER / "parts" / "dna.inc").read_text())[0],
    "xrate-NY-prob-params": _codon_parameters,
    "xrate-NY-codon-chain": _codon_chain,
    "xrate-NY-grammar": _codon_grammar,
}
