#!/usr/bin/env python3
"""Accuracy of xgene beside Prodigal, and of Frameseq beside a score threshold.

A prediction is right if a gene has its stop codon. Frameseq is trained on the predictions alone, or on the true genes
of the other half of the genome. Nothing in xgene was tuned on the default genomes.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import timed

from xrate.analysis.genes import filter_genes
from xrate.formats.annotation import read_intervals
from xrate.formats.files import read_text
from xrate.formats.predictions import read_predictions

GENOMES = ["synechocystis", "mtuberculosis", "hsalinarum", "mmycoides:4", "mgenitalium:4", "phage_lambda"]
DELETE_PROBABILITIES = (0.05, 0.2)
FEWEST_TO_FILTER = 2000  # predictions; with fewer, half a genome is too little to train on
SHORTEST_FOR_PRODIGAL_TO_TRAIN = 100_000  # bases; below this it warns, so its ready-made models are run too


class Place(NamedTuple):
    contig: str
    start: int
    end: int
    strand: str

    @property
    def stop(self):
        return self.contig, self.strand, self.end if self.strand == "+" else self.start


def read_genes(path):
    features = [each for each in read_intervals(str(path)) if each.type == "CDS"]
    return [Place(each.sequence, each.start, each.end, each.strand) for each in features]


def places_of(predictions):
    return [Place(each.contig, each.start, each.end, each.strand) for each in predictions]


class Accuracy(NamedTuple):
    sensitivity: float
    precision: float
    right_starts: float  # the share of right predictions whose start is right too

    @property
    def f1(self):
        return 2 * self.sensitivity * self.precision / (self.sensitivity + self.precision)


def accuracy(predicted, genes):
    stops = {gene.stop for gene in genes}
    right = [each for each in predicted if each.stop in stops]
    exact = set(right) & set(genes)
    return Accuracy(len(right) / len(stops), len(right) / len(predicted), len(exact) / len(right))


def threshold_precision(predictions, genes, sensitivity):
    """The precision of the fewest best-scoring predictions that reach this sensitivity."""
    stops = {gene.stop for gene in genes}
    best_first = sorted(predictions, key=lambda each: -each.score)
    right = 0
    for count, place in enumerate(places_of(best_first), 1):
        right += place.stop in stops
        if right / len(stops) >= sensitivity:
            return right / count


def show_filter(path, genes, annotation):
    lines, features = read_predictions(path)
    middle = len(features) // 2
    halves = features[:middle], features[middle:]
    filters = []
    for half in halves:
        Path("half.gff").write_text("".join(lines[each.line - 1] for each in half))
        filters.append(filter_genes("half.gff", train_on=annotation).grammar)

    for probability in DELETE_PROBABILITIES:
        alone = filter_genes(path, delete_probability=probability)
        taught = []
        for half, other_filter in zip(halves, reversed(filters), strict=True):
            own_lines = {each.line for each in half}
            kept = filter_genes(path, grammar=other_filter, max_rounds=0, delete_probability=probability)
            taught += [each for each in kept if each.line in own_lines]
        for how, kept in (("self-trained", alone), ("on the other half", taught)):
            found = accuracy(places_of(kept), genes)
            plain = threshold_precision(alone.kept + alone.rejected, genes, found.sensitivity)
            figures = f"sensitivity {found.sensitivity:.4f}, precision {found.precision:.4f}, threshold {plain:.4f}"
            print(f"    Frameseq at {probability}, {how}: {figures}", flush=True)


def compare(stem, code):
    text = read_text(f"{stem}.fa.gz")
    Path("genome.fa").write_text(text)
    annotation = f"{stem}.gff3.gz"
    genes = read_genes(annotation)
    verified_path = Path(f"{stem}.verified.gff3.gz")
    verified = set(read_genes(verified_path)) if verified_path.exists() else set()

    prodigal = ["prodigal", "-i", "genome.fa", "-f", "gff", "-q"]
    commands = {"xgene": ["xgene", "genome.fa", "--genetic-code", code], "prodigal": [*prodigal, "-g", code]}
    if len(text) < SHORTEST_FOR_PRODIGAL_TO_TRAIN:
        commands["prodigal -p meta"] = [*prodigal, "-p", "meta"]

    print(f"{stem.name}: {len(genes):,} genes, genetic code {code}")
    for name, command in commands.items():
        Path("found.gff").write_text(timed(*command).output)
        predicted = read_genes("found.gff")
        found = accuracy(predicted, genes)
        figures = f"sensitivity {found.sensitivity:.4f}, precision {found.precision:.4f}, F1 {found.f1:.4f}"
        figures += f", starts {found.right_starts:.4f}"
        if verified:
            figures += f", verified starts {len(verified.intersection(predicted))} of {len(verified)}"
        print(f"  {name}: {figures}", flush=True)
        if len(predicted) >= FEWEST_TO_FILTER:
            show_filter("found.gff", genes, annotation)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="holds bacteria/NAME.fa.gz and bacteria/NAME.gff3.gz")
    parser.add_argument("genomes", nargs="*", metavar="NAME[:CODE]", default=GENOMES, help="the genetic code is 11")
    arguments = parser.parse_args()
    folder = arguments.data.resolve() / "bacteria"
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for genome in arguments.genomes:
            name, _, code = genome.partition(":")
            compare(folder / name, code or "11")


if __name__ == "__main__":
    main()
