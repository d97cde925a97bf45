"""A grammar's substitution model as a file for PAML, PHAST or IQ-TREE."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xrate.formats.matrices.iqtree import format_iqtree
from xrate.formats.matrices.model import AMINO_ACIDS, BASES, CODONS, RateClass, SubstitutionModel
from xrate.formats.matrices.paml import format_paml
from xrate.formats.matrices.phast import format_phast
from xrate.infer.model import Model
from xrate.language.context import sense_codons
from xrate.language.expressions import evaluate
from xrate.language.matrices import emits_only_sites
from xrate.model.chain import Chain
from xrate.model.errors import GrammarError, Origin, XrateError
from xrate.model.expression import factors_of
from xrate.model.grammar import Grammar
from xrate.model.tree import Tree

_ENDINGS = (".dat", ".mod", ".nex")
_TOLERANCE = 1e-6
_PHAST_NAME = re.compile(r"[^\s(),:;'\"#!\[\]{}$]+")


class _Unfit(Exception):
    """Says why a model cannot be written."""


class _SiteClass(NamedTuple):
    share: float
    chain: Chain


def _ending(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def check_model_path(path: str) -> None:
    if _ending(path) not in _ENDINGS:
        cause = "the name of a model's file must end in .dat (PAML), .mod (PHAST) or .nex (IQ-TREE)"
        raise XrateError(cause, Origin(path))


def model_text(grammar: Grammar, path: str, tree: Tree | None) -> str:
    """The text of the file, in the format that the ending of `path` names. Only `.mod` holds the tree."""
    check_model_path(path)
    ending = _ending(path)
    try:
        model = _substitution_model(grammar)
        if ending == ".dat":
            _check_for_paml(model)
            return format_paml(model, grammar.name)
        if ending == ".nex":
            _check_for_iqtree(model)
            return format_iqtree(model, grammar.name)
        return format_phast(model, _checked_for_phast(model, tree))
    except _Unfit as cause:
        raise GrammarError(f"{grammar.name} cannot be written as a {ending} file: {cause}", Origin(path)) from None


def _check_reversible(model: SubstitutionModel) -> None:
    if not model.is_reversible:
        raise _Unfit("that holds only a reversible matrix")


def _check_for_paml(model: SubstitutionModel) -> None:
    if model.kind == "dna":
        raise _Unfit("that is for amino acids or codons; a model of bases can go in a .mod or .nex file")
    _check_reversible(model)


def _check_for_iqtree(model: SubstitutionModel) -> None:
    if model.kind == "codon":
        raise _Unfit("IQ-TREE takes a matrix of codons only as a .dat file")
    _check_reversible(model)
    if model.kind == "dna" and model.exchange_rates[BASES.index("g"), BASES.index("t")] == 0:
        raise _Unfit("IQ-TREE's rates are relative to that between G and T, which is zero here")


def _checked_for_phast(model: SubstitutionModel, tree: Tree | None) -> Tree:
    if model.kind != "dna":
        raise _Unfit("that is for bases; a model of amino acids or codons can go in a .dat file")
    if tree is None or len(tree.leaves) < 2 or np.isnan(tree.lengths[1:]).any():
        raise _Unfit("that needs one tree, with two or more leaves and all its branch lengths")
    for leaf in tree.leaves:
        if not _PHAST_NAME.fullmatch(tree.names[leaf]):
            raise _Unfit(f"PHAST cannot read the name {tree.names[leaf]!r} in a tree")
    return tree


def _site_classes(grammar: Grammar) -> list[_SiteClass]:
    """The chains that a site may use, if their chances are the same at every site."""
    if not emits_only_sites(grammar):
        raise _Unfit("that holds only a model of independent sites, which is the same on every branch")
    numbers = {each.name: number for number, each in enumerate(grammar.nonterminals)}
    rules = np.zeros((len(numbers), len(numbers)))
    for source, nonterminal in enumerate(grammar.nonterminals):
        onward = {numbers[target]: weight for target, weight in nonterminal.rules.items() if target is not None}
        rules[source, list(onward)] = evaluate(list(onward.values()), grammar.parameters.values)
    emits = np.array([each.emission is not None for each in grammar.nonterminals])
    null_rules = np.where(emits[:, None], 0.0, rules)
    null_paths = np.linalg.pinv(np.eye(len(rules)) - null_rules)
    arrivals = np.where(emits, null_paths, 0.0)  # [i, j]: the weight with which j is the first to emit, starting from i
    first_site = arrivals[0]
    is_used = first_site > _TOLERANCE**2 * first_site.sum()
    shares = first_site / (first_site.sum() or 1.0)
    for next_site in (rules @ arrivals)[is_used]:
        if next_site.sum() <= 0 or not np.allclose(next_site / next_site.sum(), shares, rtol=0, atol=_TOLERANCE):
            raise _Unfit("that holds only a model of independent sites, but here each depends on the one before")
    classes = []
    for number in np.flatnonzero(is_used):
        emission = grammar.nonterminals[number].emission
        assert emission
        chain = grammar.chain_of(emission)
        assert isinstance(chain, Chain)
        classes.append(_SiteClass(float(shares[number]), chain))
    if not classes:
        raise _Unfit("it emits nothing")
    return classes


def _state_numbers(chain: Chain) -> dict[str, int]:
    """By each state's word, in small letters. RNA is spelt as DNA."""
    words = ["".join(chain.space.spell(state)).lower() for state in range(chain.space.size)]
    if len(chain.space.tokens) == len(BASES):
        words = [word.replace("u", "t") for word in words]
    return {word: state for state, word in enumerate(words)}


def _codons_of(chain: Chain, genetic_code: str) -> tuple[str, ...]:
    """The sense codons, and any others that the chain has, in PAML's order."""
    numbers = _state_numbers(chain)
    listed = set(chain.initial).union(*chain.rates)
    has_all = len(listed) >= len(sense_codons("2"))  # no code has fewer
    sense = [] if has_all and not genetic_code else sense_codons(genetic_code or "standard")
    return tuple(codon for codon in CODONS if numbers[codon] in listed or codon in sense)


def _matrix_of(grammar: Grammar, chain: Chain, initial: np.ndarray, generator: np.ndarray) -> SubstitutionModel:
    """With its states in the order that the other programs use."""
    numbers = _state_numbers(chain)
    if sorted(numbers) == sorted(BASES):
        model = SubstitutionModel("dna", BASES, initial, generator)
    elif sorted(numbers) == sorted(AMINO_ACIDS):
        model = SubstitutionModel("protein", AMINO_ACIDS, initial, generator)
    elif sorted(numbers) == sorted(CODONS):
        model = SubstitutionModel("codon", _codons_of(chain, grammar.genetic_code), initial, generator)
    else:
        raise _Unfit("its states are not bases, amino acids or codons")
    order = [numbers[state] for state in model.states]
    rates = generator[np.ix_(order, order)]
    np.fill_diagonal(rates, 0.0)
    return replace(model, frequencies=initial[order] / (initial.sum() or 1.0), rates=rates)


def _is_multiple(matrix: SubstitutionModel, of: SubstitutionModel) -> bool:
    if matrix.states != of.states:
        return False
    same_frequencies = np.allclose(matrix.frequencies, of.frequencies, rtol=_TOLERANCE, atol=0)
    scaled = of.rates * (matrix.mean_rate / of.mean_rate)
    return same_frequencies and np.allclose(matrix.rates, scaled, rtol=_TOLERANCE, atol=1e-300)


def _gamma_shape(grammar: Grammar, chain: Chain, classes: Sequence[RateClass]) -> float | None:
    """The shape that the chain's rates name, if the classes are those of a gamma distribution with that shape."""
    factors = factors_of(next(iter(chain.rates.values())))
    shapes = [factor[1] for factor in factors if isinstance(factor, tuple) and factor[0] == "gamma-class"]
    if not shapes:
        return None
    count = len(classes)
    means = [("gamma-class", shapes[0], float(number), float(count)) for number in range(1, count + 1)]
    shape, *speeds = evaluate([shapes[0], *means], grammar.parameters.values).tolist()
    expected = [RateClass(1 / count, speed) for speed in speeds]
    in_order = sorted(classes, key=lambda each: each.speed)
    return shape if np.allclose(in_order, expected, rtol=0, atol=_TOLERANCE) else None


def _substitution_model(grammar: Grammar) -> SubstitutionModel:
    """The mean matrix of the grammar's sites, and how their speeds vary round it."""
    classes = _site_classes(grammar)
    processes = dict(zip(grammar.chains, Model(grammar).as_written.processes, strict=True))
    matrices = [
        _matrix_of(grammar, chain, processes[chain].initial, processes[chain].generator) for _, chain in classes
    ]
    speeds = np.array([matrix.mean_rate for matrix in matrices])
    if not speeds.any():
        raise _Unfit("it has no substitutions")
    fastest = int(speeds.argmax())
    if not all(_is_multiple(matrix, of=matrices[fastest]) for matrix in matrices):
        raise _Unfit("that holds one matrix, but its classes of sites differ in more than their speed")
    if len(classes) == 1:
        return matrices[0]

    shares = [each.share for each in classes]
    mean_speed = speeds @ shares
    model = replace(matrices[fastest], rates=matrices[fastest].rates * (mean_speed / speeds[fastest]))
    rate_classes = tuple(map(RateClass, shares, (speeds / mean_speed).tolist()))
    alpha = _gamma_shape(grammar, classes[fastest].chain, rate_classes)
    if alpha is None:
        return replace(model, rate_classes=rate_classes)
    return replace(model, gamma_classes=len(classes), alpha=alpha)
