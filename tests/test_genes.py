"""Finding bacterial genes, and filtering them."""

import re
from functools import cache
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
from bacteria import genome
from Bio import SeqIO
from Bio.Seq import Seq, reverse_complement
from builders import load_file, write

from xrate.analysis.genes import selection
from xrate.analysis.genes.genome import Contig, Genome
from xrate.analysis.genes.orfs import find_candidates
from xrate.formats.annotation import read_intervals

SEQUENCE, GENES = genome(1)


@cache
def dna():
    return load_file("iid").alphabet


def fasta(**contigs):
    return write("in.fa", "".join(f">{name} a contig\n{text}\n" for name, text in contigs.items()))


def gff(genes, scores=None, name="in.gff"):
    scores = ["."] * len(genes) if scores is None else scores
    lines = (
        f"one\tx\tCDS\t{a}\t{b}\t{score}\t{strand}\t0\t.\n" for (a, b, strand), score in zip(genes, scores, strict=True)
    )
    return write(name, "##gff-version 3\n" + "".join(lines))


def found_in(text):
    rows = [line.split("\t") for line in text.splitlines() if line[0] != "#"]
    return [(int(row[3]), int(row[4]), row[6]) for row in rows]


def xgene(xrate, *words):
    return xrate(*words, program="xgene").out


def test_candidates_are_all_the_open_reading_frames():
    text = "".join(np.random.default_rng(0).choice(list("ACGT"), 3000, p=[0.2, 0.3, 0.3, 0.2]))
    candidates = find_candidates(Genome([Contig("one", text)], dna()), "11")
    pattern = re.compile("(?=([AGT]TG(?:(?!TAA|TAG|TGA)...){19,}(?:TAA|TAG|TGA)))")
    expected = pattern.findall(text) + pattern.findall(reverse_complement(text))
    assert sorted(candidates[~candidates.open_starts & ~candidates.open_ends].texts()) == sorted(expected)
    assert len(expected) > 50


@pytest.mark.parametrize("seed", range(5))
def test_the_chosen_genes_are_the_best_of_all_sets(seed):
    rng, spacing = np.random.default_rng(seed), selection._spacing_scores()
    candidates = find_candidates(Genome([Contig("one", "".join(rng.choice(list("ACGT"), 900)))], dna()), "11")
    candidates = candidates[np.sort(rng.choice(len(candidates), 11, replace=False))]
    scores, places = rng.normal(2, 3, 11), candidates.genome.places(*candidates.known())

    def link(one, other):
        distance = places.lefts[other] - places.rights[one]
        if places.lefts[one] >= places.lefts[other] or places.rights[one] >= places.rights[other] or distance <= -200:
            return -np.inf
        facing = {(False, True): selection.CONVERGENT, (True, False): selection.DIVERGENT}
        kind = facing.get((places.reverse[one], places.reverse[other]), selection.ALIKE)
        return spacing[kind, 200 + distance] if distance < selection.FAR else 0.0

    def value(chosen):
        return scores[list(chosen)].sum() + sum(link(*pair) for pair in pairwise(chosen))

    best = max(value(chosen) for size in range(12) for chosen in combinations(np.argsort(places.rights), size))
    assert value(selection.select(candidates, scores)) == pytest.approx(best)


def test_planted_genes_are_found_with_their_starts_and_proteins(xrate):
    found = found_in(xgene(xrate, fasta(one=SEQUENCE), "--proteins", "out.faa"))
    assert len(set(found) & set(GENES)) >= 78 and len(found) <= 81
    for (first, last, strand), protein in zip(found, SeqIO.parse("out.faa", "fasta"), strict=True):
        bases = Seq(SEQUENCE[first - 1 : last])
        assert protein.seq == (bases if strand == "+" else bases.reverse_complement()).translate(11, cds=True)


@pytest.mark.parametrize("grammar", ["aa", "eco", "i3pmc", "mm", "mc5"])
def test_any_coding_grammar_will_do(xrate, grammar):
    found = found_in(xgene(xrate, fasta(one=SEQUENCE), "-g", grammar, "--train-on", gff(GENES[::2])))
    assert len(set(found) & set(GENES)) >= (70 if grammar == "mc5" else 78)


def test_case_rna_letters_and_the_strand_given_do_not_matter(xrate):
    plain = xgene(xrate, fasta(one=SEQUENCE))
    assert xgene(xrate, fasta(one=SEQUENCE.lower().replace("t", "u"))) == plain
    size, flipped = len(SEQUENCE) + 1, found_in(xgene(xrate, fasta(one=reverse_complement(SEQUENCE))))
    assert {(size - b, size - a, "+-"[strand == "+"]) for a, b, strand in flipped} == set(found_in(plain))


def test_genes_may_run_off_contigs_and_into_gaps_but_keep_single_unknown_bases(xrate):
    cut, gapped, smudged = [gene for gene in GENES if gene[1] - gene[0] > 700 and gene[2] == "+"][:3]
    text = list(SEQUENCE)
    text[gapped[0] + 302 : gapped[0] + 352], text[smudged[0] + 100] = "N" * 50, "n"
    at = cut[0] + 300
    out = xgene(xrate, fasta(one="".join(text[:at]), empty="", short="ACG", two="".join(text[at:])))
    rows = {(row[0], int(row[3]), int(row[4])): row[8] for row in map(str.split, out.splitlines()) if len(row) > 8}
    assert rows["one", cut[0], cut[0] + 299].endswith("partial=stop")
    assert rows["two", 3, cut[1] - at].endswith("partial=start")
    assert rows["two", gapped[0] - at, gapped[0] + 302 - at].endswith("partial=stop")
    assert "partial" not in rows["two", smudged[0] - at, smudged[1] - at]


def test_another_genetic_code_reads_through_its_sense_codons(xrate):
    sequence, genes = genome(2, table=4)
    assert len(set(found_in(xgene(xrate, fasta(one=sequence), "--genetic-code", 4))) & set(genes)) >= 76
    assert len(set(found_in(xgene(xrate, "in.fa"))) & set(genes)) < 40


def test_a_trained_grammar_serves_a_contig_too_short_to_train_on(xrate):
    xgene(xrate, fasta(one=SEQUENCE), "-t", "trained.eg")
    outcome = xrate(fasta(one=SEQUENCE[: GENES[2][1] + 20]), "-g", "trained.eg", "-mr", 0, program="xgene")
    assert found_in(outcome.out) == GENES[:3]
    assert "too few" not in outcome.err and "too few" in xrate("in.fa", program="xgene").err


@pytest.mark.parametrize("text", ["", "ACGT", "N" * 500, "TAA" * 9 + "ATG" + "TTAG" * 3])
def test_a_genome_with_no_gene_gives_a_header(xrate, text):
    assert found_in(xgene(xrate, fasta(one=text), "--proteins", "out.faa")) == []
    assert Path("out.faa").read_text() == ""


def test_bad_input_is_refused_with_its_cause(xrate):
    def error(*words):
        return xrate.error(*words, program="xgene")

    assert re.match(r"in.fa:3: row two, column 2: 'L'.*looks like protein", error(fasta(one="ACGT", two="ALEPH")))
    assert error(write("in.fa", ">a\nAC\n>a\nGT\n")) == "in.fa:3: more than one sequence is named a"
    assert "the file annotates one" in error(fasta(other=SEQUENCE), "--train-on", gff(GENES))
    assert "needs the alphabet of DNA" in error("in.fa", "-g", "wag")
    assert "also an input" in error("in.fa", "--proteins", "in.fa")
    assert error("--filter", gff(GENES)) == "in.gff:2: a prediction needs a score and a strand"


def framed_predictions(rng, count=1500):
    """True genes keep to a cycle of frames. False ones have any frame, and score only a little lower."""
    right = rng.random(count) < 0.85
    frames = np.where(right, np.cumsum(right) % 3, rng.integers(6, size=count))
    genes = [(999 * k + 1 + frame % 3, 999 * k + 300 + frame % 3, "+-"[frame // 3]) for k, frame in enumerate(frames)]
    return genes, rng.normal(right * 1.0, 1.0), right


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("taught", [False, True])
def test_frameseq_beats_a_threshold_where_frames_tell(xrate, order, taught):
    genes, scores, right = framed_predictions(np.random.default_rng(0))
    truth = [
        "--train-on",
        gff([gene for gene, true in zip(genes, right, strict=True) if true], name="true.gff"),
    ] * taught
    out = xgene(xrate, "--filter", gff(genes, scores), "--set", f"order={order}", "--delete-probability", 0.15, *truth)
    kept = np.isin([gene[0] for gene in genes], [gene[0] for gene in found_in(out)])
    assert out.startswith("##gff-version 3\n") and kept[right].mean() > 0.9
    assert right[kept].mean() > right[np.argsort(-scores)[: kept.sum()]].mean() + 0.03


def test_a_higher_delete_probability_keeps_fewer(xrate):
    path = gff(*framed_predictions(np.random.default_rng(1), 300)[:2])
    counts = [len(found_in(xgene(xrate, "--filter", path, "--delete-probability", each))) for each in (0.01, 0.2, 0.7)]
    assert counts[0] > counts[1] > counts[2]


@pytest.mark.parametrize(("name", "prodigal"), [("ecoli", 0.9573), ("bsubtilis", 0.9758)])
def test_real_genomes_are_annotated_as_well_as_by_prodigal(xrate, shared, name, prodigal):
    def stops(path):
        return {(each.strand, each.end if each.strand == "+" else each.start) for each in read_intervals(str(path))}

    found = stops(write("out.gff", xgene(xrate, shared / f"data/bacteria/{name}.fa.gz")))
    genes = stops(shared / f"data/bacteria/{name}.gff3.gz")
    assert 2 * len(found & genes) / (len(found) + len(genes)) > prodigal


def test_a_genome_in_pieces_shorter_than_genes_still_trains(xrate):
    pieces = {f"c{start}": SEQUENCE[start : start + 240] for start in range(0, len(SEQUENCE), 240)}
    rows = [line.split("\t") for line in xgene(xrate, fasta(**pieces)).splitlines() if line[0] != "#"]
    spans = [(int(row[0][1:]) + int(row[3]), int(row[0][1:]) + int(row[4]), row[6]) for row in rows]
    right = [any(a <= x and y <= b and (x - a) % 3 == 0 and s == t for a, b, s in GENES) for x, y, t in spans]
    assert sum(right) > 200 and np.mean(right) > 0.9


def test_unknown_bases_are_no_evidence_and_repeats_teach_nothing(xrate):
    def scores(*words):
        return {
            row[0] + row[4]: float(row[5]) for row in map(str.split, xgene(xrate, *words).splitlines()) if len(row) > 8
        }

    assert not any("repeat" in key for key in scores(fasta(one=SEQUENCE, repeat="G" * 900), "-t", "fit.eg"))
    first, last, _ = max(GENES, key=lambda gene: gene[1] - gene[0])
    before = scores(fasta(one=SEQUENCE), "-g", "fit.eg", "-mr", 0)[f"one{last}"]
    after = scores(fasta(one=SEQUENCE[: first + 200] + "N" * 18 + SEQUENCE[first + 218 :]), "-g", "fit.eg", "-mr", 0)
    assert after[f"one{last}"] == pytest.approx(before, abs=5)


def test_a_grammar_for_another_genetic_code_is_refused(xrate):
    xgene(xrate, fasta(one=SEQUENCE), "-t", "fit.eg")
    words = fasta(one=genome(2, table=4)[0]), "-g", "fit.eg", "-mr", 0, "--genetic-code", 4
    assert "made for another --genetic-code" in xrate.error(*words, program="xgene")


def test_any_annotation_of_the_same_genes_trains_alike(xrate):
    own = write("own.gff", xgene(xrate, fasta(**{"o;n%e": SEQUENCE})))
    found = found_in(Path(own).read_text())
    gtf = "".join(
        f'o%3Bn%25e\tx\tCDS\t{a + 3 * (s == "-")}\t{b - 3 * (s == "+")}\t.\t{s}\t0\tgene_id "{a}";\n'
        for a, b, s in found
    )
    others = write("own.gtf", gtf), write("own.bed", "".join(f"o%3Bn%25e\t{a - 1}\t{b}\n" for a, b, _ in found))
    for words in (["in.fa"], ["--filter", own]):
        assert len({xgene(xrate, *words, "--train-on", path) for path in (own, *others)}) == 1


def test_a_rejected_cds_takes_its_gene_with_it(xrate):
    genes, scores, _ = framed_predictions(np.random.default_rng(2), 100)
    kinds = (("gene", "ID=g{0}"), ("mRNA", "ID=m{0};Parent=g{0}"), ("exon", "Parent=m{0}"), ("CDS", "Parent=m{0}"))
    lines = [
        f"one\tx\t{kind}\t{a}\t{b}\t{score}\t{strand}\t0\t{notes.format(a)}\n"
        for (a, b, strand), score in zip(genes, scores, strict=True)
        for kind, notes in kinds
    ]
    out = xgene(
        xrate,
        "--filter",
        write("in.gff", "".join(lines) + "one\tx\ttRNA\t1\t70\t.\t+\t.\tID=t\n"),
        "--delete-probability",
        0.3,
    )
    assert len({out.count(f"\t{kind}\t") for kind, _ in kinds}) == 1 and out.count("\tCDS\t") < 95 and "tRNA" in out
