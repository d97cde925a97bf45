"""The `xgene` command."""

import logging
import os
import sys
from contextlib import ExitStack
from types import SimpleNamespace

from xrate.analysis.genes.finder import find_genes, known_genes, preset_grammar
from xrate.analysis.genes.frameseq import Predictions, with_delete_probability
from xrate.analysis.genes.genome import Contig, Genome
from xrate.analysis.genes.orfs import find_candidates
from xrate.analysis.genes.output import gff_text, protein_text
from xrate.api.grammars import check_options, grammar_of
from xrate.cli.paths import check_outputs
from xrate.formats.annotation import read_intervals
from xrate.formats.fasta import read_fasta
from xrate.formats.files import STANDARD_STREAM, display_path, replacing, write_text
from xrate.formats.predictions import read_predictions, without_genes
from xrate.language.presets import preset_path
from xrate.language.reader import GrammarFile
from xrate.language.writer import format_grammars
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, Origin, XrateError
from xrate.model.grammar import Grammar

log = logging.getLogger("xrate")

_FINDER_ROUNDS, _FILTER_ROUNDS = 2, 30
_SAMPLE_STEP = 7  # macros see a sample of the genome; a step that is no multiple of three takes all frames alike


def _grammar(arguments: SimpleNamespace, preset: str, settings: dict[str, object], seen: list[Alignment]) -> Grammar:
    name = arguments.grammar or preset_path(preset)
    name = preset_path("aa-chain") if name == "aa" and not os.path.isfile(name) else name  # `aa` is for proteins
    source = grammar_of(GrammarFile.open(name), settings | dict(arguments.set), genetic_code=arguments.genetic_code)
    grammar = source.for_data(seen).definition
    check_options(source)
    return grammar


def _rounds(arguments: SimpleNamespace, default: int) -> int:
    return default if arguments.maxrounds is None else arguments.maxrounds


def _read_genome(arguments: SimpleNamespace) -> Genome:
    if not arguments.files and sys.stdin.isatty():
        raise XrateError("no genome was given: name a FASTA file, or pipe one in; see --help")
    contigs = [
        Contig(record.name, record.sequence, Origin(display_path(path), record.line))
        for path in arguments.files or [STANDARD_STREAM]
        for record in read_fasta(path)
    ]
    return Genome(contigs, preset_grammar("iid", arguments.genetic_code).alphabet)


def _find(arguments: SimpleNamespace, stack: ExitStack) -> Grammar:
    if arguments.delete_probability:
        raise XrateError("--delete-probability is for --filter")
    genome, code = _read_genome(arguments), arguments.genetic_code
    candidates, sample = find_candidates(genome, code), Alignment({"": genome.text[: genome.half : _SAMPLE_STEP]})
    grammar = _grammar(arguments, "codon-context", {} if arguments.grammar else {"classes": 3}, [sample])
    if len(grammar.alphabet.tokens) != 4 or any(grammar.alphabet.token_number(base) is None for base in "ACGT"):
        raise GrammarError("a grammar for genes needs the alphabet of DNA", grammar.origin)
    known = (
        known_genes(candidates, read_intervals(arguments.train_on), arguments.train_on) if arguments.train_on else None
    )
    genes = find_genes(candidates, grammar, code, _rounds(arguments, _FINDER_ROUNDS), known)
    log.info(f"Found {len(genes.chosen):,} genes")
    if arguments.proteins:
        stack.enter_context(replacing(arguments.proteins)).write("".join(protein_text(genes, code)))
    sys.stdout.write("".join(gff_text(genes)))
    return genes.grammar


def _filter(arguments: SimpleNamespace) -> Grammar:
    if arguments.files or arguments.proteins:
        raise XrateError("--filter reads only the predictions, so it takes no genome and gives no proteins")
    lines, found = read_predictions(arguments.filter)
    predictions = Predictions(found)
    truth = predictions.truth(read_intervals(arguments.train_on), arguments.train_on) if arguments.train_on else None
    grammar = _grammar(arguments, "frameseq", {}, [])
    if arguments.delete_probability:
        grammar = with_delete_probability(grammar, arguments.delete_probability)
    grammar = predictions.trained(grammar, _rounds(arguments, _FILTER_ROUNDS), truth)
    dropped = {each.line for each, kept in zip(found, predictions.kept(grammar), strict=True) if not kept}
    log.info(f"Kept {len(found) - len(dropped):,} of {len(found):,} genes")
    sys.stdout.write("".join(without_genes(lines, dropped)))
    return grammar


def run(arguments: SimpleNamespace, stack: ExitStack) -> None:
    check_outputs(arguments, [arguments.proteins], [arguments.train])
    grammar = _filter(arguments) if arguments.filter else _find(arguments, stack)
    if arguments.train:
        write_text(arguments.train, format_grammars([grammar]))
