"""A made-up bacterial genome whose genes are known. data/bacterium.fa is `genome(0)`."""

from typing import NamedTuple

import numpy as np
from Bio.Data.CodonTable import unambiguous_dna_by_id
from Bio.Seq import reverse_complement

BINDING_SITE = "AGGAGG"


class Place(NamedTuple):
    """Counted from 1, with both ends included, as in GFF."""

    first: int
    last: int
    strand: str


def genome(seed, genes=80, table=11):
    """Its sequence, and the place of each gene."""
    rng = np.random.default_rng(seed)
    sense_codons = list(unambiguous_dna_by_id[table].forward_table)
    codon_usage = rng.dirichlet(np.full(len(sense_codons), 1.5))

    def spacer(size):
        return "".join(rng.choice(list("ACGT"), size, p=[0.3, 0.2, 0.2, 0.3]))

    sequence = ""
    places = []
    for _ in range(genes):
        upstream = spacer(rng.integers(30, 120)) + BINDING_SITE + spacer(rng.integers(5, 9))
        downstream = spacer(20)
        codons = rng.choice(sense_codons, 60 + rng.negative_binomial(3, 0.017), p=codon_usage)
        gene = rng.choice(["ATG", "GTG"], p=[0.9, 0.1]) + "".join(codons) + "TAA"
        strand = str(rng.choice(["+", "-"]))
        if strand == "+":
            bases_before = len(sequence) + len(upstream)
            sequence += upstream + gene + downstream
        else:
            bases_before = len(sequence) + len(downstream)
            sequence += reverse_complement(upstream + gene + downstream)
        places.append(Place(bases_before + 1, bases_before + len(gene), strand))
    return sequence, places
