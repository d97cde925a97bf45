"""Telling genetic code 4, in which TGA is tryptophan, from the usual code of bacteria."""

import logging

import numpy as np

from xrate.analysis.genes.assembly import Assembly
from xrate.analysis.genes.grammars import BACTERIAL_CODE
from xrate.analysis.genes.orfs import Candidates, find_candidates
from xrate.analysis.genes.self_training import first_pass_log_odds

log = logging.getLogger("xrate")

MYCOPLASMA_CODE = "4"

_SAMPLED_BASES = 300_000
_LONG_ORF = 600  # bases
_FEWEST_LONG_ORFS = 10
_LEAST_GAIN_IN_COVER = 1.25


def _covered(candidates: Candidates) -> int:
    """How many base pairs lie in a long open reading frame."""
    orfs = candidates[candidates.longest]
    lefts, rights = candidates.assembly.on_forward_strand(orfs[orfs.lengths >= _LONG_ORF].observed())
    lefts, rights = np.sort(lefts), np.sort(rights)
    return int((rights - np.maximum(lefts, np.append(0, rights[:-1]))).sum())


def likeliest_code(assembly: Assembly) -> str:
    """Code 4 if it makes many more long frames, and those look more like genes. Chance alone lengthens frames too."""
    sample = assembly.sample(_SAMPLED_BASES)
    usual, other = (find_candidates(sample, code) for code in (BACTERIAL_CODE, MYCOPLASMA_CODE))
    if _covered(other) < max(_LEAST_GAIN_IN_COVER * _covered(usual), _FEWEST_LONG_ORFS * _LONG_ORF):
        return BACTERIAL_CODE
    if first_pass_log_odds(other, MYCOPLASMA_CODE) <= first_pass_log_odds(usual, BACTERIAL_CODE):
        return BACTERIAL_CODE
    log.warning("genes run through TGA, as in Mycoplasma, so genetic code 4 is used; --genetic-code overrules that")
    return MYCOPLASMA_CODE
