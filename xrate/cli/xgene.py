"""The `xgene` command."""

import sys
from contextlib import ExitStack
from types import SimpleNamespace

from xrate.analysis.genes import FilteredGenes, Genes, filter_genes, find_genes
from xrate.cli.arguments import refuse
from xrate.cli.paths import takes_stdout
from xrate.model.errors import XrateError
from xrate.report.genes import filtered_gff_text, gff_text, write_nucleotides, write_proteins


def _find(arguments: SimpleNamespace) -> Genes:
    if arguments.delete_probability:
        raise XrateError("--delete-probability is for --filter")
    if not arguments.files and sys.stdin.isatty():
        raise XrateError("no genome was given: name a FASTA file, or pipe one in; see --help")
    genes = find_genes(
        arguments.files or "-",
        grammar=arguments.grammar,
        options=dict(arguments.set),
        genetic_code=arguments.genetic_code,
        train_on=arguments.train_on,
        max_rounds=arguments.maxrounds,
        circular=bool(arguments.circular),
    )
    if arguments.proteins:
        write_proteins(genes, arguments.proteins)
    if arguments.nucleotides:
        write_nucleotides(genes, arguments.nucleotides)
    if arguments.genbank:
        from xrate.report.genbank import write_genbank

        write_genbank(genes, arguments.genbank)
    if not takes_stdout(arguments):
        sys.stdout.write(gff_text(genes))
    return genes


def _filter(arguments: SimpleNamespace) -> FilteredGenes:
    if arguments.files or arguments.proteins:
        raise XrateError("--filter reads only the predictions, so it takes no genome and gives no proteins")
    refuse(arguments, ["nucleotides", "genbank", "circular"], "does not go with --filter, which reads no genome")
    if arguments.genetic_code:
        raise XrateError("--filter reads only the predictions, so it takes no --genetic-code")
    filtered = filter_genes(
        arguments.filter,
        grammar=arguments.grammar,
        options=dict(arguments.set),
        delete_probability=arguments.delete_probability,
        train_on=arguments.train_on,
        max_rounds=arguments.maxrounds,
    )
    sys.stdout.write(filtered_gff_text(filtered))
    return filtered


def run(arguments: SimpleNamespace, stack: ExitStack) -> None:
    result = _filter(arguments) if arguments.filter else _find(arguments)
    if arguments.train:
        result.grammar.write(arguments.train)
