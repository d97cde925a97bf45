"""`xcons`: the neutral model, tests of speed, conserved elements, and their files."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from builders import ROOT, write
from scipy.optimize import minimize, minimize_scalar
from scipy.stats import chi2
from test_genomes import SPECIES, block, blocks, maf, table, track

import xrate as api
from xrate.analysis.conservation import neutral_fit, study
from xrate.formats import maf as reader
from xrate.runtime import threads
from xrate.scale import corpus, windows

TREE = api.read_tree(SPECIES)
TOPOLOGY = re.sub(r":[\d.]+", "", SPECIES)
NAMES = TREE.leaves_below(0)
HKY = "hky85:start.kappa=3"
IS_NEAR = np.isin(np.arange(len(TREE)), np.arange(len(TREE))[TREE.subtree(TREE.find("ref::near"))])


@pytest.fixture
def xcons(xrate):
    return lambda *words: xrate(*words, program="xcons")


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(study, "_WITHOUT_ELEMENTS", windows.Plan(400, 20))
    monkeypatch.setattr(reader, "_FRAGMENT_COLUMNS", 300)
    monkeypatch.setattr(windows, "_HMM_MARGIN", 120)
    monkeypatch.setattr(windows, "_MAX_CORE", 0)


def drawn(grammar, columns, speeds=1.0, seed=1):
    (found,) = api.simulate(grammar, TREE.with_lengths(TREE.lengths * speeds), columns=columns, seed=seed)
    return {name: found.rows[name] for name in NAMES}


def joined(*parts):
    return {name: "".join(part[name] for part in parts) for name in NAMES}


def columns(rows, start, end):
    return {name: row[start:end] for name, row in rows.items()}


def at_speeds(grammar, rows):
    """The oracle: the ordinary likelihood on a scaled tree."""
    grammar = api.load_grammar(grammar)
    return lambda speeds: api.score(grammar, api.Alignment(rows, TREE.with_lengths(TREE.lengths * speeds)))[0]


def best_speed(log_likelihood):
    found = minimize_scalar(lambda x: -log_likelihood(np.exp(x)), bounds=(-12, 4), options={"xatol": 1e-4})
    return np.exp(found.x), -found.fun


def neutral_file(grammar=HKY):
    api.load_neutral(grammar, TREE).write("neutral.mod")
    return "--neutral", "neutral.mod"


# Tests of speed


@pytest.mark.parametrize("grammar", [HKY, "hky85:gamma=3"])
def test_a_score_is_the_signed_log_of_a_ratio_test(grammar):
    sites = ["aaaaa", "aagaa", "aaacc", "ag-aa", "aaggt", "c--*c", "a----"]
    rows = {name: "".join(site[row] for site in sites) for row, name in enumerate(NAMES)}
    ((positions, scores),) = api.score_conservation(api.Alignment(rows), grammar, tree=TREE).scores.values()
    assert positions.tolist() == list(range(len(sites)))
    for site, score in enumerate(scores):
        log_likelihood = at_speeds(grammar, columns(rows, site, site + 1))
        speed, height = best_speed(log_likelihood)
        expected = -np.log10(chi2.sf(2 * (height - log_likelihood(1.0)), 1)) * np.sign(1 - speed)
        assert score == pytest.approx(expected, abs=0.01)
    assert scores.min() < -0.1 and scores.max() > 0.5


def test_features_are_tested_whole_across_windows(xcons, small_windows):
    rows = joined(drawn(HKY, 350), drawn(HKY, 600, 0.2, 2), drawn(HKY, 900, np.where(IS_NEAR, 3, 1), 3))
    rows["ref"] = rows["ref"][:20] + "---" + rows["ref"][23:]
    parts = [block(columns(rows, 0, 350), 0), *blocks(columns(rows, 350, 1850), 50, 347)]
    ranges = {"plain": (5, 100), "slow": (350, 950), "=fast": (950, 1850)}
    lines = [f"chr1\t{start - 3 * (start > 20)}\t{end - 3}\t{name}\n" for name, (start, end) in ranges.items()]
    words = maf(parts)[0], *neutral_file(), "--features", write("in.bed", "".join(lines) + "chr9\t0\t9\n")

    def tested(*options):
        xcons(*words, "--table", "out.tsv", *options)
        header, *found = table("out.tsv")
        return [dict(zip(header, row, strict=True)) for row in found]

    *whole_tree, unaligned = tested()
    *of_lineage, _ = tested("--clade", "ref::near")
    assert [unaligned[key] for key in ("name", "bases", "p", "q")] == [".", "0", "NA", "NA"]
    assert [(row["name"], row["bases"]) for row in whole_tree] == [("plain", "92"), ("slow", "600"), ("'=fast", "900")]
    for (start, end), one, two in zip(ranges.values(), whole_tree, of_lineage, strict=True):
        log_likelihood = at_speeds(HKY, columns(rows, start, end))
        speed, height = best_speed(log_likelihood)
        statistic = 2 * (height - log_likelihood(1.0))
        assert (float(one["speed"]), float(one["lrt"])) == pytest.approx((speed, statistic), abs=0.02, rel=1e-3)
        assert float(one["p"]) == pytest.approx(chi2.sf(float(one["lrt"]), 1), rel=1e-3)
        assert float(one["score"]) == pytest.approx(-np.log10(float(one["p"])) * np.sign(1 - speed), rel=1e-4)
        both = minimize(lambda x, at=log_likelihood: -at(np.exp(x[1 * IS_NEAR])), [np.log(speed)] * 2, tol=0.01)
        found = [float(two[key]) for key in ("speed", "lineage_speed", "lrt")]
        assert found == pytest.approx([*np.exp(both.x), 2 * (-both.fun - height)], abs=0.03, rel=1e-3)
    assert float(whole_tree[1]["q"]) == pytest.approx(3 * float(whole_tree[1]["p"]), rel=1e-4)
    assert float(of_lineage[2]["score"]) < -10


def test_a_lineage_may_be_marked_or_named(xcons):
    name, *_ = maf(blocks(drawn(HKY, 60), 60))
    words = name, *neutral_file()
    named = xcons(*words, "--clade", "ref::near").out
    assert named != xcons(*words).out
    assert xcons(*words, "--branch", "ref,near,ref::near").out == named
    assert xcons(*words, "--newick", "((mid,(near,ref)$1),(far,out));").out == named
    assert xcons(*words, "--newick", "((mid,(near,ref)pair),(far,out));", "--clade", "pair").out == named
    fitted = [
        xcons(name, "--newick", *more).out
        for more in ([TOPOLOGY.replace("near)", "near)$1")], [TOPOLOGY, "--clade", "ref::near"])
    ]
    assert fitted[0] == fitted[1] != named


def test_p_values_of_neutral_data_are_uniform_or_conservative(xrate):
    alignment = api.Alignment(drawn(HKY, 40_000), TREE)
    bed = write("in.bed", "".join(f"x\t{start}\t{start + 40}\n" for start in range(0, 40_000, 40)))
    found = api.score_conservation(alignment, HKY, tree=TREE, scores=False, features=bed)
    p_values = np.array([each.p for each in found.features])
    assert [(p_values < level).mean() for level in (0.05, 0.5)] == pytest.approx([0.05, 0.5], abs=0.03)
    assert min(each.q for each in found.features) > 0.05
    plain, bounded = (
        10 ** -np.abs(api.score_conservation(alignment, HKY, tree=TREE, conservative=each).scores["ref"].values)
        for each in (False, True)
    )
    assert (plain < 0.05).mean() > 0.1  # on so short a tree, chi-squared makes much of a column with no change
    assert all((bounded <= level).mean() <= 1.02 * level for level in np.unique(bounded.round(6))[:-1])


def test_both_bases_of_a_cpg_may_change_fast(small_windows):
    cpg = api.load_grammar("cpg").with_parameters(cpg=4)
    rows = dict(zip(NAMES, ("aacgaacaa", "aatgaataa", "aacaaacaa", "aatgaataa", "aacaaacaa"), strict=True))
    alignment = api.Alignment({name: row * 100 for name, row in rows.items()})
    plain, aware = (api.score_conservation(alignment, each, tree=TREE).scores["ref"].values for each in ("hky85", cpg))
    assert plain[[2, 3, 6]].max() < -0.15
    assert aware[[2, 3]].min() > -0.1 and aware[6] < -0.25
    np.testing.assert_allclose(aware[9:-9].reshape(-1, 9), np.tile(aware[9:18], (98, 1)), atol=1e-9)


def test_scores_agree_with_phylop(xcons, shared):
    stem = shared / "data/genome/mm9_chr10"
    ours = track(xcons(f"{stem}.maf.gz", "--neutral", f"{stem}.mod").out.replace("chr10", "chr1"))
    theirs = track(gzip.decompress(Path(f"{stem}.phylop.wig.gz").read_bytes()).decode().replace("mm9", "chr1"))
    assert list(ours) == list(theirs)
    assert np.mean([abs(ours[place] - theirs[place]) <= 0.02 for place in theirs]) > 0.99


# The neutral model


def test_the_neutral_model_is_the_ordinary_fit_of_its_sites(xrate, small_windows):
    neutral = drawn(HKY, 3000)
    maf(blocks(joined(drawn(HKY, 500, 0.1, 2), neutral), 50, 0, "+-"))
    bed = write("in.bed", "chr1\t500\t2000\nchr1\t1500\t3600\n")
    model = api.fit_neutral("in.maf", TOPOLOGY, sites=bed)
    fit = api.train("gtr:pi=counted", api.Alignment(neutral, TREE), fit_branches=True)
    assert (model.sites, model.log_likelihood) == pytest.approx((3000, fit.log_likelihood), abs=0.01)
    assert model.tree.lengths[model.tree.leaves] == pytest.approx(
        fit.alignments[0].tree.lengths[TREE.leaves], abs=0.002
    )
    assert len(set(model.tree.lengths[model.tree.children[0]])) == 1


def test_too_many_patterns_are_sampled(monkeypatch):
    monkeypatch.setattr(neutral_fit, "_MOST_LETTERS", 3500)
    model = api.fit_neutral(api.Alignment(drawn("jc69", 20_000)), TOPOLOGY, grammar="jc69")
    assert 1000 < model.sites < 11_000 < model.neutral_sites == 20_000
    assert model.tree.lengths[1:].sum() == pytest.approx(TREE.lengths[1:].sum(), rel=0.1)


CODONS = [
    ("gca", "gcc", 1),
    ("aaa", "aag", 0),  # twofold
    ("gca", "aca", 0),  # another amino acid
    ("gca", "gc-", 0),
    ("gc-a", "gcta", 0),
    ("ggg", "gNt", 1),
    ("cta", "ctg", 1),
]


@pytest.mark.parametrize("strand", "+-")
def test_fourfold_sites(xrate, strand):
    rows = {name: "tt" + "".join(codon[row] for codon in CODONS) + "tcc" for row, name in enumerate(("ref", "near"))}
    exons = [(1, 25, 1), (25, 26, 1)]  # the last codon spans them
    if strand == "-":
        rows = {name: row.translate(str.maketrans("acgt", "tgca"))[::-1] for name, row in rows.items()}
        exons = [(26 - end, 26 - start, phase) for start, end, phase in exons]
    maf([block(rows, 0)])
    lines = [f"chr1\tx\tCDS\t{start + 1}\t{end}\t.\t{strand}\t{phase}\tID=a\n" for start, end, phase in exons]
    model = api.fit_neutral("in.maf", "(ref,near);", genes=write("in.gff", "".join(lines)))
    assert model.sites == sum(count for _, _, count in CODONS)
    shares = [model.grammar.parameters[f"pi_{base}"] for base in ("acgt" if strand == "+" else "tgca")]
    assert shares == pytest.approx([2 / 6, 1 / 6, 2 / 6, 1 / 6])
    other_frame = lines[0].replace(f"{strand}\t1", f"{strand}\t0")
    with pytest.raises(api.XrateError, match="no neutral site"):
        api.fit_neutral("in.maf", "(ref,near);", genes=write("in.gff", lines[0] + other_frame))


@pytest.mark.parametrize(("grammar", "name"), [("hky85:gamma=2", "out.mod"), ("cpg", "out.eg")])
def test_one_run_gives_what_two_do(xcons, grammar, name):
    path, *_ = maf(blocks(drawn("conserved", 1500), 100))
    outputs = "--scores", "-", "--elements", "out.bed"
    once = xcons(path, "--newick", TOPOLOGY, "-g", grammar, "--write-model", name, *outputs).out, table("out.bed")
    twice = xcons(path, "--neutral", name, *outputs).out, table("out.bed")
    assert track(once[0]) == pytest.approx(track(twice[0]), abs=0.0011)
    assert once[1] == twice[1] != []


def test_a_stored_neutral_model_still_scores_alike():
    found = api.score_conservation(ROOT / "data/genome.maf", ROOT / "tests/stored/neutral/hky85-0.4.eg")
    assert found.scores["chr1"].values[:3] == pytest.approx([0.81, -0.037, -0.099], abs=0.002)


def test_ancestors_and_absent_species_are_left_out(xcons):
    rows = drawn(HKY, 1200)
    expected = xcons(maf(blocks(rows, 100))[0], "--newick", TOPOLOGY).out
    larger = TOPOLOGY.replace("near)", "near)anc").replace("out)", "(out,absent))")
    outcome = xcons(maf(blocks(rows | {"anc": rows["ref"]}, 100))[0], "--newick", larger)
    assert "their rows are left out: anc" in outcome.err
    assert track(outcome.out) == pytest.approx(track(expected), abs=0.003)


# Conserved elements


def test_elements_under_the_presets_own_chain_are_the_presets(xrate, xcons, small_windows):
    words = maf(blocks(drawn("conserved", 3000), 100))
    expected = track(xrate(*words, "-p", "conserved", "-wig", "-", "--bed", "expected.bed").out)
    chain = api.load_grammar("conserved").chains[0]
    api.load_grammar("irrev").with_chain(0, initial=chain.initial.values, rates=chain.rates.values).write("own.eg")
    found = xcons(*words, "--neutral", "own.eg", "--rho", 0.3, "--conservation", "-", "--elements", "out.bed")
    assert track(found.out) == pytest.approx(expected, abs=0.00051)
    assert table("out.bed") == table("expected.bed") != []


@pytest.mark.parametrize("grammar", ["hky85:gamma=2,invariant=1", "cpg"])
def test_the_states_of_the_hmm_are_the_neutral_model_at_two_speeds(grammar):
    for coverage, length, speed in ((1e-12, 45, 1.0), (1 - 1e-12, 1e15, 0.4)):
        rows = drawn(HKY, 60, speed)
        settings = {"rho": 0.4, "target_coverage": coverage, "expected_length": length}
        found = api.score_conservation(api.Alignment(rows), grammar, tree=TREE, scores=False, elements=True, **settings)
        assert api.score(found.grammar, api.Alignment(rows, TREE))[0] == pytest.approx(at_speeds(grammar, rows)(speed))


def test_only_rho_is_fitted_and_a_sample_will_do(xrate, small_windows, monkeypatch):
    parts = [drawn(HKY, 45 if k % 2 else 105, 0.15 if k % 2 else 1, k) for k in range(80)]
    maf(blocks(joined(*parts), 100))
    whole = api.score_conservation("in.maf", HKY, tree=TREE, scores=False, elements=True)
    assert whole.grammar.parameters["leave"] == pytest.approx(1 / 45)
    assert (whole.rho, len(whole.elements)) == (pytest.approx(0.15, abs=0.03), pytest.approx(40, abs=2))
    monkeypatch.setattr(corpus, "MOST_RESIDENT", 50_000)
    sampled = api.score_conservation("in.maf", HKY, tree=TREE, scores=False, elements=True)
    assert 0 < abs(sampled.rho - whole.rho) < 0.03
    assert sampled.elements[-1].end == whole.elements[-1].end


def test_elements_agree_with_phastcons(shared):
    """phastCons 1.6 --estimate-rho, with --target-coverage 0.3 --expected-length 45."""
    stem = shared / "data/genome/mm9_chr10"
    found = api.score_conservation(f"{stem}.maf.gz", f"{stem}.mod", scores=False, elements=True)
    assert (found.rho, len(found.elements)) == (pytest.approx(0.3, abs=0.003), 176)


# Files and runs


def test_every_format_holds_the_same_values(xcons):
    pybigtools = pytest.importorskip("pybigtools")
    rows = drawn("conserved", 900)
    first, *_ = maf([*blocks(columns(rows, 0, 500), 100), block({"ref": "acgt"}, 600)])
    later = write("later.maf", block(columns(rows, 500, 900), 5000))
    words = later, first, *neutral_file(), "--rho", 0.3
    xcons(*words, "--scores", "s.wig", "--conservation", "c.bedgraph", "--elements", "e.bed")
    xcons(*words, "--scores", "s.bw", "--conservation", "c.bigWig", "--elements", "e.bb")
    scores = track(Path("s.wig").read_text())
    conservation = {int(end): float(value) for _, _, end, value in table("c.bedgraph")}
    assert (len(scores), len(conservation)) == (900, 904)
    for name, expected in (("s.bw", scores), ("c.bigWig", conservation)):
        file = pybigtools.open(name)
        assert file.chroms() == {"chr1": 1_000_000}
        assert {end: value for _, end, value in file.records("chr1")} == pytest.approx(expected, abs=1e-6)
    elements = [["chr1", *map(str, record)] for record in pybigtools.open("e.bb").records("chr1")]
    assert elements == sorted(table("e.bed"), key=lambda row: int(row[1])) != []
    found = api.score_conservation([later, first], "neutral.mod").scores["chr1"]
    assert dict(zip(found.positions + 1, found.values, strict=True)) == pytest.approx(scores, abs=0.00051)


def test_files_side_by_side_give_the_same_bytes(xcons, small_windows, monkeypatch):
    monkeypatch.setattr(threads, "_BYTES_BEFORE_SPILLING", 100)
    texts = ["".join(blocks(drawn("conserved", 2500, seed=k), 100)).replace("chr1", f"chr{k}") for k in range(3)]
    files = [write(f"{k}.maf", text) for k, text in enumerate(texts)]
    bed = write("in.bed", "chr2\t200\t2400\nchr0\t100\t150\n")
    words = *neutral_file(), "--rho", 0.3, "--scores", "-", "--elements", "e.bed", "--features", bed, "--table", "t.tsv"
    runs = [[write("all.maf", "".join(texts)), "--threads", 1], [*files, "--threads", 8]]
    one, other = ((xcons(*run, *words).out, table("e.bed"), table("t.tsv")) for run in runs)
    assert one == other


def test_an_ordinary_alignment_is_scored_along_its_reference(xcons):
    rows = drawn(HKY, 50)
    rows["near"] = "--" + rows["near"][2:]
    fasta = write("in.fa", "".join(f">{name}\r\n{row.upper()}\r\n" for name, row in rows.items()))
    words = *neutral_file(), "--reference", "near"
    expected = xcons(maf([block(rows, 0)])[0], *words).out
    assert xcons(fasta, *words).out == expected.replace("chr1", "near")
    gff = write("in.gff", 'chr5\tx\texon\t1\t48\t.\t+\t.\tgene_id "g 1";\n')
    assert xcons(fasta, *words, "--features", gff).out.splitlines()[1].startswith("chr5\t0\t48\tg 1\t48\t")


SS = """NSEQS = 3
LENGTH = 4
TUPLE_SIZE = 1
NTUPLES = 3
NAMES = ref,near,far
ALPHABET = ACGT
IDX_OFFSET = 70
NCATS = -1

0\tAAG\t2
1\t-C*\t1
2\tTT-\t1

TUPLE_IDX_ORDER:
0
1
2
0
"""


def test_phasts_own_format_is_read(xrate, xcons):
    expected = xcons(maf([block({"ref": "a-ta", "near": "acta", "far": "gN-g"}, 70)])[0], *neutral_file()).out
    assert xcons(write("in.ss", SS), *neutral_file()).out == expected.replace("chr1", "ref")
    faults = {
        SS.partition("TUPLE_IDX")[0]: "in.ss:1: only an SS file of single columns in their order",
        SS[:-2]: "is it cut off?",
        SS + "7\n": "in.ss:19: no column has the number '7'",
        SS.replace("TT-", "TT"): "in.ss:12: expected a number, a column of 3 letters",
        SS.replace("near", "far"): "needs distinct NAMES",
    }
    for text, message in faults.items():
        assert message in xrate.error(write("in.ss", text), *neutral_file(), program="xcons")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give it with --newick"),
        ("--neutral hky85", "has no tree with branch lengths"),
        ("--neutral neutral.mod --genes in.bed", "--genes is for fitting"),
        ("--neutral neutral.mod --scores neutral.mod", "also an input"),
        ("--neutral neutral.mod --features in.bed --table in.bed", "also an input"),
        ("--neutral neutral.mod --features in.bed --scores -", "only one output can go to stdout"),
        ("--neutral neutral.mod --features in.bed", "in.bed: the sequences here are 1, but those aligned are chr1"),
        ("--neutral neutral.mod --rho 0.2", "--rho is for --conservation"),
        ("--neutral neutral.mod --elements e.bw", "elements as .bed or .bb"),
        ("--neutral neutral.mod --elements e.bed --target-coverage 2", "coverage"),
        ("--neutral neutral.mod --clade ref::out", "some of the tree's branches, but not all"),
        ("--neutral neutral.mod --newick ((ref,far)#1,near,mid);", "no branch above just far, ref"),
        ("in.maf --neutral neutral.mod --scores s.bw", "two inputs both cover chr1:11"),
        ("--newick t.nwk --clade naer", "no node naer; did you mean 'near'?"),
        ("--newick t.nwk --genes in.bed", "need CDS features that have a strand and a phase"),
        ("--newick t.nwk --neutral-sites in.bed", "those aligned are chr1"),
        ("--newick t.nwk -g conserved", "conserved cannot be a neutral model"),
        ("--newick t.nwk -g lg", "lg cannot be a neutral model"),
        ("--newick t.nwk -g cpg --write-model out.mod", "write it as .eg"),
        ("--newick t.nwk --write-model out.txt", "must end in .mod (PHAST) or .eg"),
    ],
)
def test_a_bad_run_is_refused(xrate, words, message):
    maf([block({"ref": "acgt", "near": "acga"}, 10)])
    neutral_file()
    write("in.bed", "1\t0\t20\n")
    before = sorted(Path().iterdir())
    assert message in xrate.error("in.maf", *words.split(), program="xcons")
    assert sorted(Path().iterdir()) == before
