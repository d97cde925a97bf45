"""Genes as GFF3, and their proteins and bases as FASTA."""

import os

from xrate.analysis.genes import FilteredGenes, Gene, Genes, PredictedGene
from xrate.formats.fasta import format_fasta
from xrate.formats.files import write_text
from xrate.formats.predictions import without_genes
from xrate.formats.tracks import gff_attributes, gff_line, gff_prefix, sequence_id
from xrate.model.errors import XrateError
from xrate.model.units import LOG_2


def _attributes(gene: Gene) -> str:
    pairs = [("ID", gene.name)]
    if gene.start_codon:
        pairs.append(("start_codon", gene.start_codon))
    if gene.partial_start and gene.partial_stop:
        pairs.append(("partial", "both"))
    elif gene.partial_start:
        pairs.append(("partial", "start"))
    elif gene.partial_stop:
        pairs.append(("partial", "stop"))
    return gff_attributes(pairs)


def gff_text(genes: Genes) -> str:
    """A CDS feature for each gene, with its score in bits."""
    lines = ["##gff-version 3"]
    for contig in genes.contigs:
        if contig.length:
            lines.append(f"##sequence-region {sequence_id(contig.name)} 1 {contig.length}")
    for contig in genes.contigs:
        if contig.length and contig.name in genes.circles:
            landmark = gff_attributes([("ID", contig.name), ("Is_circular", "true")])
            lines.append(gff_line(gff_prefix(contig.name, "xgene", "region"), 0, contig.length, None, landmark))
    for gene in genes:
        prefix = gff_prefix(gene.contig, "xgene", "CDS")
        bits = round(gene.score / LOG_2, 2)
        lines.append(gff_line(prefix, gene.start, gene.end, bits, _attributes(gene), gene.strand, "0"))
    return "\n".join(lines) + "\n"


def protein_text(genes: Genes) -> str:
    return "".join(format_fasta(gene.name, gene.protein) for gene in genes)


def write_proteins(genes: Genes, path: str | os.PathLike[str]) -> None:
    write_text(os.fspath(path), protein_text(genes))


def write_nucleotides(genes: Genes, path: str | os.PathLike[str]) -> None:
    write_text(os.fspath(path), "".join(format_fasta(gene.name, gene.sequence) for gene in genes))


def filtered_gff_text(filtered: FilteredGenes) -> str:
    """The GFF that was filtered, without the rejected predictions and their genes' other lines."""
    if not filtered.lines:
        raise XrateError("these predictions were not read from a GFF file")
    rejected_lines = {gene.line for gene in filtered.rejected if isinstance(gene, PredictedGene)}
    return "".join(without_genes(list(filtered.lines), rejected_lines))
