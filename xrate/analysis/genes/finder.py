"""Finding the protein-coding genes of a bacterial genome."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from xrate.analysis.arguments import PathLike, require_counts
from xrate.analysis.genes.assembly import Assembly, Sequences, read_contigs
from xrate.analysis.genes.background import SAMPLE_STEP
from xrate.analysis.genes.evidence import upstream_bases
from xrate.analysis.genes.genetic_code import likeliest_code
from xrate.analysis.genes.grammars import (
    CODING,
    START,
    load_chosen,
    load_preset,
    require_dna,
    settle_genetic_code,
)
from xrate.analysis.genes.orfs import annotated_candidates, find_candidates, translate
from xrate.analysis.genes.results import ContigLength, Gene, Genes
from xrate.analysis.genes.self_training import Scored, train_and_select
from xrate.analysis.loading import GrammarLike
from xrate.model.alignment import Alignment

log = logging.getLogger("xrate")

_DEFAULT_ROUNDS = 2


def find_genes(
    sequences: Sequences,
    *,
    grammar: GrammarLike | None = None,
    options: Mapping[str, Any] | None = None,
    genetic_code: str | int | None = None,
    train_on: PathLike | None = None,
    max_rounds: int | None = None,
    circular: bool = False,
) -> Genes:
    """The genes of one FASTA file, of several, or of a mapping from names to sequences.

    `grammar` is the model of one gene, and `options` sets its `&option`s. It is trained for `max_rounds` (2) on the
    genes in the GFF, GTF or BED file `train_on`, or else on the genome's own long open reading frames.
    `genetic_code` is an NCBI table: by default the one that the grammar records, or else 11 or 4, as the genome shows.
    With `circular`, every sequence is a circle, and otherwise those whose headers say `circular=true`.
    """
    require_counts(max_rounds=max_rounds)
    rounds = _DEFAULT_ROUNDS if max_rounds is None else max_rounds
    asked_code = None if genetic_code is None else str(genetic_code)

    contigs = read_contigs(sequences, circular)
    start_grammar = load_preset(START)
    assembly = Assembly(contigs, start_grammar.alphabet, margin=upstream_bases(start_grammar) + 3)
    if asked_code is None and grammar is None:
        asked_code = likeliest_code(assembly)

    # The macros need only the genome's composition.
    sample = Alignment({"": assembly.text[: assembly.strand_length : SAMPLE_STEP]})
    coding = load_chosen(grammar, CODING, options, asked_code, [sample])
    require_dna(coding.definition)
    code = settle_genetic_code(coding.definition, asked_code)

    candidates = find_candidates(assembly, code)
    known = None if train_on is None else annotated_candidates(candidates, os.fspath(train_on))
    chosen, trained = train_and_select(candidates, coding.definition, start_grammar, code, rounds, known)
    chosen = _once_round(chosen)
    log.info(f"Found {len(chosen.candidates):,} genes")

    return Genes(
        genes=tuple(_as_genes(chosen, code)),
        contigs=tuple(ContigLength(contig.name, len(contig.sequence)) for contig in contigs),
        grammar=coding.holding(replace(trained, genetic_code=code)),
        genetic_code=code,
        sequences={contig.name: contig.sequence for contig in contigs},
        circles=frozenset(contig.name for contig in contigs if contig.is_circular),
    )


def _once_round(chosen: Scored) -> Scored:
    """Of the copies of a gene on an unrolled circle, the one that stops within the contig. They stay in order."""
    assembly = chosen.candidates.assembly
    contigs, lefts, rights, is_reverse = assembly.places(chosen.candidates.observed())
    lengths = assembly.contig_lengths[contigs]
    stops = np.where(is_reverse, lefts, rights - 1)
    kept = np.flatnonzero((stops >= 0) & (stops < lengths) & (rights - lefts <= lengths))
    return chosen.only(kept[np.lexsort(((lefts % lengths)[kept], contigs[kept]))])


def _as_genes(chosen: Scored, genetic_code: str) -> Iterator[Gene]:
    candidates = chosen.candidates
    assembly = candidates.assembly
    observed = candidates.observed()
    places = assembly.places(observed)
    starts = places.lefts % assembly.contig_lengths[places.contigs]  # on a circle, one may lie before the origin
    ends = starts + (places.rights - places.lefts)
    genes_so_far: Counter[str] = Counter()
    for number, protein in enumerate(translate(candidates, genetic_code)):
        contig = assembly.contigs[places.contigs[number]].name
        genes_so_far[contig] += 1
        first_base = candidates.starts[number]
        lacks_start = bool(candidates.partial_starts[number])
        yield Gene(
            name=f"{contig}_{genes_so_far[contig]}",
            contig=contig,
            start=int(starts[number]),
            end=int(ends[number]),
            strand="-" if places.is_reverse[number] else "+",
            score=float(chosen.log_odds[number]),
            start_codon=None if lacks_start else assembly.text[first_base : first_base + 3],
            partial_start=lacks_start,
            partial_stop=bool(candidates.partial_stops[number]),
            protein=protein,
            sequence=assembly.text[observed.starts[number] : observed.ends[number]],
        )
