"""Choosing a model by BIC on one tree. Cheap estimates rank the matrices, so that only the likely ones are fitted."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from xrate.analysis.phylogeny.model_strings import PROTEIN_PRESETS, TIES, ModelString
from xrate.learn.search.joint_fit import JointFit
from xrate.learn.search.partition import Partition
from xrate.learn.search.stages import unrooted
from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError
from xrate.model.text import kind_of_letters
from xrate.phylo.tree_likelihood import PackedSites, TreeLikelihood

_PAIRS = ["".join(pair) for pair in combinations("acgt", 2)]
_TOLERANCE = 0.3  # nats
_MOST_FREE_RATES = 10
_WITHIN_REACH = 25.0  # of BIC, for an estimate that a fit may yet improve on
_MATRICES_FITTED = 3
_SHARE_OF_LOSS_THAT_STAYS = 0.7  # the expected substitutions shift to suit a simpler matrix


class Candidate(NamedTuple):
    """A model that was fitted. `free_parameters` counts the branch lengths, unless partitions share them."""

    model: str
    log_likelihood: float
    free_parameters: int
    bic: float


def first_model(alignment: Alignment) -> ModelString:
    """The one for the first tree, by whether the letters are bases or amino acids."""
    text = "".join(alignment.rows.values())
    if not any(letter.isalpha() and letter not in "nxNX" for letter in set(text)):
        raise AlignmentError(f"{alignment.name} has no bases or amino acids; other letters need -g", alignment.origin)
    return ModelString("LG", rates="G4") if kind_of_letters(text) == "protein" else ModelString("GTR", "FO", rates="G4")


@cache
def _protein_matrix(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Its frequencies and exchange rates."""
    (chain,) = ModelString(name).grammar().chains
    return chain.initial.values, chain.rates.values.clip(0) / chain.initial.values


class _Chooser:
    """`fits` holds each model that has been tried. Without `lengths`, the tree is only stretched as a whole."""

    def __init__(
        self, model: ModelString, fit: JointFit, lengths: bool, branches: int, on_fit: Callable[[], object]
    ) -> None:
        self.on_fit = on_fit
        self.lengths = lengths
        self.branches = branches
        self.fits: dict[ModelString, JointFit] = {}
        self.table: dict[ModelString, Candidate] = {}
        (self.first,) = fit.partitions
        self.penalty = math.log(max(self.first.site_count, 2))
        self._ambiguity_cost = self.first.ambiguity_cost()
        self._add(model, fit)

    def _add(self, model: ModelString, start: JointFit) -> None:
        fit = self.fits[model] = start.fitted(_TOLERANCE, lengths=self.lengths)
        count = fit.partitions[0].free_parameters + (self.branches - 1 if self.lengths else 0)
        log_likelihood = fit.score + self._ambiguity_cost
        self.table[model] = Candidate(str(model), log_likelihood, count, count * self.penalty - 2 * log_likelihood)
        self.on_fit()

    @property
    def best(self) -> ModelString:
        return min(self.table, key=lambda model: self.table[model].bic)

    def bic(self, model: ModelString, like: ModelString, start: Mapping[str, float] | None = None) -> float:
        """A new model is fitted from the values and lengths of one that it is `like`, and any more to `start` from."""
        if model not in self.table:
            near = self.fits[like]
            (old,) = near.partitions
            alignment = old.problem.alignment
            (grammar,) = model.grammar().expand([alignment])
            new = Partition(grammar, alignment).starting_from({**old.parameters, **(start or {})})
            new = new.starting_from({"mu": new.parameters["mu"] * old.rate() / new.rate()})
            self._add(model, JointFit.starting([new], near.shortest))
        return self.table[model].bic

    def choose_rates(self) -> None:
        """Free classes are added while they pay. Fewer classes than gamma's are tried if a few do as well as many."""
        gamma = self.best
        self.bic(gamma._replace(invariant="I"), gamma)

        def with_free(count: int) -> float:
            like = gamma._replace(rates=f"R{count - 1}")
            if like not in self.fits:
                return self.bic(gamma._replace(rates=f"R{count}"), gamma)
            return self.bic(gamma._replace(rates=f"R{count}"), like, _split_class(self.fits[like], count - 1))

        count = 3
        while with_free(count - 1) > with_free(count) and count < _MOST_FREE_RATES:
            count += 1
        if with_free(2) < self.table[self.best].bic + _WITHIN_REACH:
            self.bic(gamma._replace(invariant="I", rates=""), gamma)
            self.bic(gamma._replace(rates=""), gamma)

    def choose_ties(self, general: ModelString) -> None:
        """Among the matrices nested in GTR or SYM, by its expected substitutions and dwell times."""
        counts, exposures = _substitutions_by_pair(self.fits[general])
        estimates = {}
        for ties, names in TIES.items():
            groups = np.array(list(map(int, ties)))
            rates = (np.bincount(groups, counts) / np.bincount(groups, exposures))[groups]
            loss = counts @ np.log(counts / exposures / rates)
            change = 2 * _SHARE_OF_LOSS_THAT_STAYS * loss - (5 - groups.max()) * self.penalty
            start = dict(zip(_PAIRS, rates / rates[-1], strict=True)) | {"kappa": rates[1] / rates[-1]}
            estimates[names[not general.frequencies]] = self.table[general].bic + change, start
        for name in sorted(estimates, key=lambda name: estimates[name][0])[:_MATRICES_FITTED]:
            if estimates[name][0] < self.table[self.best].bic + self.penalty:
                self.bic(general._replace(matrix=name), general, estimates[name][1])

    def choose_for_bases(self) -> None:
        self.choose_rates()
        unequal = self.best
        self.choose_ties(unequal)
        equal = unequal._replace(matrix="SYM", frequencies="")
        self.bic(equal, unequal)
        self.choose_ties(equal)
        best = self.best
        for model in self._close_to(unequal):
            matrix = self.fits[best].partitions[0].parameters
            start = {name: value for name, value in matrix.items() if name in (*_PAIRS, "kappa")}
            self.bic(best._replace(invariant=model.invariant, rates=model.rates), model, start)

    def _close_to(self, leader: ModelString) -> list[ModelString]:
        """Those that might overtake it under another matrix, or with other rates."""
        return [model for model, each in self.table.items() if each.bic < self.table[leader].bic + self.penalty]

    def _screen_matrices(self, like: ModelString) -> dict[ModelString, float]:
        """The BIC of each matrix, less a constant, with the rates and lengths of `like`. Nothing is fitted."""
        fit = self.fits[like]
        tree = unrooted(fit)
        (block,) = fit.sites.blocks
        speeds = -np.einsum("ci,cii->c", block.initials, block.generators)
        is_token = (block.vectors > 0).sum(axis=1) == 1
        uses = sum(np.bincount(row, block.weights, len(block.vectors)) for row in block.codes)
        counted = (uses * is_token) @ block.vectors + 0.1
        estimates = {}
        for name in PROTEIN_PRESETS:
            own, exchange = _protein_matrix(name)
            for term, frequencies in (("", own), ("FO", counted / counted.sum())):
                generator = exchange * frequencies
                generator -= np.diag(generator.sum(axis=1))
                generators = speeds[:, None, None] * generator / -(generator.diagonal() @ frequencies)
                varied = block._replace(initials=np.tile(frequencies, (len(speeds), 1)), generators=generators)
                score = TreeLikelihood(PackedSites([varied]), tree).score()
                cost = (len(frequencies) - 1) * self.penalty if term else 0.0
                estimates[like._replace(matrix=name, frequencies=term)] = cost - 2 * score
        return estimates

    def choose_for_amino_acids(self) -> None:
        first = self.best
        estimates = self._screen_matrices(first)
        ranked = sorted(estimates, key=estimates.__getitem__)
        likely = [each for each in ranked[:_MATRICES_FITTED] if estimates[each] < estimates[ranked[0]] + _WITHIN_REACH]
        # Fitted frequencies do better than the counted ones that stood in for them.
        for model in (*likely, next(each for each in ranked if each.frequencies)):
            self.bic(model, first)
        close = self._close_to(self.best)
        self.choose_rates()
        best = self.best
        for model in close:
            self.bic(best._replace(matrix=model.matrix, frequencies=model.frequencies), best)


def _split_class(fit: JointFit, count: int) -> dict[str, float]:
    """Free rates with one more class: the one with most sites and substitutions becomes two."""
    parameters = fit.partitions[0].parameters
    shares, changes = (np.array([parameters[f"{name}_{k + 1}"] for k in range(count)]) for name in ("p", "changes"))
    split = int(np.argmax(shares * changes))
    shares = np.append(shares, shares[split] / 2)
    changes = np.append(changes, changes[split] * 0.7)
    shares[split] /= 2
    changes[split] *= 0.3
    order = np.argsort(changes / shares)
    named = (("p", shares), ("changes", changes))
    return {f"{name}_{k}": value for name, values in named for k, value in enumerate(values[order].tolist(), 1)}


def _substitutions_by_pair(fit: JointFit) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of bases, the expected number of substitutions, and what it would be at an exchange rate of 1."""
    expected = fit.partitions[0].expectations()
    counts, exposures = np.array([expected[pair] for pair in _PAIRS]).clip(1e-9).T
    return counts, exposures


def choose_model(
    model: ModelString, fit: JointFit, lengths: bool, branches: int, on_fit: Callable[[], object]
) -> tuple[ModelString, Partition, list[Candidate]]:
    """From the `fit` of one partition under its `first_model`: the best model, its fit, and the table, best first."""
    chooser = _Chooser(model, fit, lengths, branches, on_fit)
    if model.is_protein:
        chooser.choose_for_amino_acids()
    else:
        chooser.choose_for_bases()
    best = chooser.best
    return best, chooser.fits[best].partitions[0], sorted(chooser.table.values(), key=lambda each: each.bic)
