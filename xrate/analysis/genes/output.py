"""Genes as GFF3, and as proteins."""

from collections.abc import Iterator

from xrate.analysis.genes.finder import Genes
from xrate.formats.fasta import format_fasta
from xrate.formats.tracks import gff_attributes, gff_line, gff_prefix, sequence_id
from xrate.language.context import codon_table
from xrate.model.units import LOG_2


def _names(genes: Genes) -> list[str]:
    """A contig's name and a serial number."""
    genome, counts = genes.chosen.genome, dict[int, int]()
    names = []
    for contig in genome.places(*genes.chosen.known()).contigs.tolist():
        counts[contig] = counts.get(contig, 0) + 1
        names.append(f"{genome.contigs[contig].name}_{counts[contig]}")
    return names


def gff_text(genes: Genes) -> Iterator[str]:
    chosen, genome = genes.chosen, genes.chosen.genome
    yield "##gff-version 3\n"
    for name, sequence, _ in genome.contigs:
        yield f"##sequence-region {sequence_id(name)} 1 {len(sequence)}\n" if sequence else ""
    columns = *genome.places(*chosen.known()), genes.scores / LOG_2, chosen.starts, chosen.open_starts, chosen.open_ends
    for name, contig, left, right, reverse, score, start, open_start, open_end in zip(
        _names(genes), *(column.tolist() for column in columns), strict=True
    ):
        notes = [("ID", name), *([] if open_start else [("start_codon", genome.text[start : start + 3])])]
        if open_start or open_end:
            notes.append(("partial", "both" if open_start and open_end else "start" if open_start else "stop"))
        prefix = gff_prefix(genome.contigs[contig].name, "xgene", "CDS")
        yield gff_line(prefix, left, right, round(score, 2), gff_attributes(notes), "+-"[reverse], "0") + "\n"


def protein_text(genes: Genes, genetic_code: str) -> Iterator[str]:
    """Any start codon reads as M, and an ambiguous codon as X."""
    meanings, chosen = {codon.upper(): amino for codon, amino in codon_table(genetic_code).items()}, genes.chosen
    for name, text, open_start in zip(_names(genes), chosen.texts(), chosen.open_starts.tolist(), strict=True):
        protein = "M" * (not open_start) + "".join(
            [meanings.get(text[k : k + 3], "X") for k in range(3, len(text) - 3, 3)]
        )
        yield format_fasta(name, protein)
