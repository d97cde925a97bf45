"""Models in other programs' files: reading them, writing them, and those programs' likelihoods from what we write."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from builders import DNA, LOOP, chain, grammar, load, random_chain, random_rows, two_zones, write

from xrate.analysis.model_files import check_model_path, model_text
from xrate.formats.newick import format_newick, parse_newick
from xrate.infer.inference import Inference
from xrate.infer.model import Model
from xrate.language.context import MacroContext, sense_codons
from xrate.language.reader import GrammarFile
from xrate.language.writer import format_grammars
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, XrateError

TREE = parse_newick("((A:0.1,B:0.25):0.05,C:0.3,(D:0.2,E:0.15):0.1);")
PAML_MATRICES = Path("/usr/lib/paml/data/dat")
PUBLISHED = {
    "jtt": "JTT",
    "dayhoff": "Dayhoff",
    "mtrev24": "mtREV",
    "mtzoa": "mtZOA",
    "cprev": "cpREV",
    **{name.lower(): name for name in ("DCMut", "JTTDCMut", "Blosum62", "PMB", "VT", "mtMAM", "mtART", "mtMet")},
    **{name.lower(): name for name in ("mtVer", "mtInv", "rtREV", "HIVb", "HIVw", "FLU", "FLAVI")},
    **{f"q-{clade}": f"Q.{clade}" for clade in ("pfam", "mammal", "bird", "insect", "plant", "yeast")},
}


def drawn(letters, columns):
    rows = random_rows(np.random.default_rng(3), columns, count=5, letters=letters)
    return Alignment({name: row.upper() for name, row in zip("ABCDE", rows, strict=True)}, TREE)


BASES = drawn("aacgt", 300)
PROTEIN = drawn("arndcqeghilkmfpstwyv", 150)
CODONS = drawn(sense_codons("1"), 400)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(name, data=BASES, code="standard", **settings):
    (found,) = GrammarFile.open(str(name)).grammars(MacroContext([data], settings, code))
    return found


def log_likelihood(model, data):
    return Inference(Model(model).as_written, data).inside.log_weight


def free_parameters(model):
    return {name for group in model.parameters.groups if not group.constant for name in group.names}


def save(model, path):
    return write(path, model_text(model, path, TREE))


def mean_rate(model):
    return np.mean([process.mean_rate for process in Model(model).as_written.processes])


def run(program, *words):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *words], check=True, capture_output=True, stdin=subprocess.DEVNULL, timeout=120)


def write_inputs(data, scale):
    write("in.fa", "".join(f">{name}\n{row}\n" for name, row in data.rows.items()))
    write("in.phy", f"5 {data.width}\n" + "".join(f"{name}  {row}\n" for name, row in data.rows.items()))
    write("in.nwk", format_newick(TREE.with_lengths(TREE.lengths * scale)))


def by_iqtree(data, scale, *words):
    write_inputs(data, scale)
    run("iqtree2", "-s", "in.fa", "-te", "in.nwk", "-blfix", "-redo", "-quiet", "-nt", "1", "-seed", "1", *words)
    return float(re.search(r"Log-likelihood of the tree: (\S+)", Path("in.fa.iqtree").read_text())[1])


def by_codeml(data, scale, matrix, alpha=0):
    write_inputs(data, scale)
    settings = {"seqfile": "in.phy", "treefile": "in.nwk", "outfile": "out.txt", "seqtype": 2, "aaRatefile": matrix}
    settings |= {"model": 2, "fix_blength": 2, "fix_alpha": 1, "alpha": alpha, "ncatG": 4}
    run("codeml", write("codeml.ctl", "".join(f"{name} = {value}\n" for name, value in settings.items())))
    return float(re.search(r"lnL\(.*\): +(\S+)", Path("out.txt").read_text())[1])


def by_phylofit(data, path):
    write_inputs(data, 1)
    run("phyloFit", "--init-model", path, "--lnl", "-o", "scored", "in.fa")
    return float(re.search(r"TRAINING_LNL: (\S+)", Path("scored.mod").read_text())[1])


def gtr(**settings):
    values = {"ac": 0.5, "ag": 3, "ct": 2, "pi_a": 0.4, "pi_c": 0.15, "pi_g": 0.2, "mu": 0.7}
    return opened("gtr", **settings).with_values(values | ({"alpha": 0.6} if settings else {}))


def two_speeds():
    return load("""(&include "parts/dna.inc" "parts/sites.inc")
        (grammar (name two) (parametric) (&include "parts/hky.inc") (transform (from (Site)) (to ()))
         (&rate-class 1 0.7 0.2) (&rate-class 2 0.3 3))""")


def irreversible():
    return load(grammar("(update-rules 0)", LOOP, random_chain("X", np.random.default_rng(1), "irrev")))


BASE_MODELS = {"gtr": gtr, "gamma": lambda: gtr(gamma="4"), "two speeds": two_speeds, "irreversible": irreversible}


@pytest.mark.parametrize("kind", BASE_MODELS)
def test_phylofit_and_xrate_get_our_likelihood_from_a_mod_file(kind):
    model = BASE_MODELS[kind]()
    ours = log_likelihood(model, BASES)
    file = GrammarFile.open(save(model, "out.mod"))
    assert log_likelihood(file.grammars()[0], BASES.with_tree(file.tree)) == pytest.approx(ours, abs=1e-3)
    if kind == "gamma":  # PHAST uses a file's ALPHA only as a start for fitting, and otherwise the mean matrix
        assert "NRATECATS: 4\nALPHA: 0.6\n" in Path("out.mod").read_text()
    else:
        assert by_phylofit(BASES, "out.mod") == pytest.approx(ours, abs=1e-3)


def test_phastcons_gets_our_likelihood():
    """With the same model in both states, the path adds nothing."""
    write_inputs(BASES, 1)
    save(gtr(), "out.mod")
    run("phastCons", "--transitions", "0.5,0.5", "--lnl", "lnl.txt", "--no-post-probs", "in.fa", "out.mod,out.mod")
    theirs = float(re.search(r"lnL = (\S+)", Path("lnl.txt").read_text())[1])
    assert theirs == pytest.approx(log_likelihood(gtr(), BASES), abs=0.01)


def test_we_get_phylofits_likelihood_from_its_file():
    data = Alignment({name: row + "ACGT" * 50 for name, row in BASES.rows.items()})
    write_inputs(data, 1)
    run("phyloFit", "--tree", "(((A,B),C),(D,E))", "--nrates", "3", "--precision", "LOW", "-o", "fit", "in.fa")
    theirs = float(re.search(r"TRAINING_LNL: (\S+)", Path("fit.mod").read_text())[1])
    file = GrammarFile.open("fit.mod")
    (model,) = file.grammars()
    assert log_likelihood(model, data.with_tree(file.tree)) == pytest.approx(theirs, abs=0.01)
    assert model.parameters.values["alpha"] < 2
    assert (file.options["GAMMA"], free_parameters(model)) == ("3", {"mu", "alpha"})


@pytest.mark.parametrize(("kind", "scale"), [("gtr", None), ("gamma", None), ("two speeds", 1.04)])
def test_iqtree_gets_our_likelihood_for_bases(kind, scale):
    model = BASE_MODELS[kind]()
    text = Path(save(model, "out.nex")).read_text()
    noted_scale = float(re.search(r"lengths by (\S+)\.", text)[1])
    assert noted_scale == pytest.approx(scale or mean_rate(model))
    theirs = by_iqtree(BASES, noted_scale, "-mdef", "out.nex", "-m", "XRATE")
    assert theirs == pytest.approx(log_likelihood(model, BASES), abs=0.01)


@pytest.mark.parametrize("gamma", ["1", "4"])
def test_codeml_and_iqtree_get_our_likelihood_for_amino_acids(gamma):
    alpha = 0.7 if gamma == "4" else 0
    model = opened("wag", PROTEIN, pi="counted", gamma=gamma).with_values({"alpha": alpha})
    ours = log_likelihood(model, PROTEIN)
    scale = mean_rate(model)
    assert by_codeml(PROTEIN, scale, save(model, "out.dat"), alpha) == pytest.approx(ours, abs=0.01)
    assert by_iqtree(PROTEIN, scale, "-mdef", save(model, "out.nex"), "-m", "XRATE") == pytest.approx(ours, abs=0.01)


def test_iqtree_and_xrate_get_our_likelihood_for_codons():
    model = opened("m0", CODONS)
    ours = log_likelihood(model, CODONS)
    scale = mean_rate(model)
    again = opened(save(model, "out.dat"))
    assert (again.genetic_code, mean_rate(again)) == ("1", pytest.approx(1))
    assert log_likelihood(again.with_values({"mu": scale}), CODONS) == pytest.approx(ours)
    assert by_iqtree(CODONS, scale, "-st", "CODON", "-m", "out.dat") == pytest.approx(ours, abs=0.01)


def test_the_codons_of_a_matrix_come_from_its_list_or_the_genetic_code():
    text = model_text(opened("m0", CODONS, code="2"), "out.dat", None)
    listed = opened(write("listed.dat", text))
    write("bare.dat", text[: text.index("TTT")])
    assert listed.genetic_code == "2"
    assert format_grammars([replace(opened("bare.dat", code="2"), name="listed")]) == format_grammars([listed])
    with pytest.raises(GrammarError, match="60 codons, but the genetic code has 61"):
        opened("bare.dat")


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_matrices_agree_with_iqtree(name):
    theirs = by_iqtree(PROTEIN, 1, "-m", PUBLISHED[name])
    assert log_likelihood(opened(name), PROTEIN) == pytest.approx(theirs, abs=0.02)


def test_a_paml_matrix_is_used_as_lg_is():
    if not PAML_MATRICES.is_dir():
        pytest.skip("PAML's matrices are not installed")
    for settings in ({}, {"gamma": "3", "pi": "counted"}, {"pi": "fitted"}):
        theirs = opened(PAML_MATRICES / "lg.dat", PROTEIN, **settings)
        ours = opened("lg", PROTEIN, **settings)
        assert log_likelihood(theirs, PROTEIN) == pytest.approx(log_likelihood(ours, PROTEIN), abs=1e-3)
        assert free_parameters(theirs) == free_parameters(ours)
        assert theirs.parameters.counted_count == ours.parameters.counted_count


@pytest.mark.parametrize("make", [gtr, irreversible, lambda: opened("m0", CODONS)], ids=["gtr", "irreversible", "m0"])
def test_a_trained_grammar_is_held_fixed_only_if_asked(make):
    model = make()
    data = CODONS if model.genetic_code else BASES
    text = format_grammars([model])
    assert format_grammars([opened(write("trained.eg", text))]) == text
    fixed = opened("trained.eg", matrix="fixed")
    assert log_likelihood(fixed, data) == pytest.approx(log_likelihood(model, data))
    assert (free_parameters(fixed), fixed.genetic_code) == ({"mu"}, model.genetic_code)
    assert free_parameters(opened("trained.eg", gamma="2")) == {"mu", "alpha"}


@pytest.mark.parametrize(
    ("name", "data", "count"), [("aa-rev", PROTEIN, 210), ("aa-irrev", PROTEIN, 400), ("ecm-single", CODONS, 324)]
)
def test_general_chains_train_their_rates_under_gamma(name, data, count):
    model = opened(name, gamma="2")
    assert len(free_parameters(model) - {"alpha"}) == count
    without_variation = log_likelihood(model.with_values({"alpha": 1e6}), data)
    assert without_variation == pytest.approx(log_likelihood(opened(name), data), abs=0.01)


def test_a_matrix_is_trained_from_the_command_line(xrate):
    write_inputs(BASES, 1)
    xrate("in.fa", "--newick", "in.nwk", "-p", "rev", "--set", "gamma=2", "--set", "pi=counted", "-t", "fit.eg")
    start = opened("rev", gamma="2", pi="counted")
    assert log_likelihood(opened("fit.eg"), BASES) > log_likelihood(start, BASES) + 1
    assert opened("fit.eg").parameters.values["pi_a"] == pytest.approx(start.parameters.values["pi_a"])


def test_models_that_are_not_one_matrix_take_no_rate_options():
    for name in ("dinuc", "aa2", write("zones.eg", two_zones(np.random.default_rng(1)))):
        file = GrammarFile.open(name)
        file.grammars(MacroContext([CODONS], {"gamma": "4"}))
        assert (file.options, file.tree) == ({}, None)


@pytest.mark.parametrize(
    ("make", "path", "tree", "cause"),
    [
        (gtr, "out.dat", TREE, "for amino acids or codons"),
        (gtr, "out.mod", None, "needs one tree"),
        (gtr, "out.mod", parse_newick("(A,B);"), "all its branch lengths"),
        (gtr, "out.mod", parse_newick("('a b':1,B:1);"), "cannot read the name 'a b'"),
        (irreversible, "out.nex", TREE, "only a reversible matrix"),
        (lambda: opened("lg"), "out.mod", TREE, "that is for bases"),
        (lambda: opened("m0", CODONS), "out.nex", TREE, "only as a .dat file"),
        (lambda: opened("m1a", CODONS), "out.dat", TREE, "differ in more than their speed"),
        (lambda: opened("lineage"), "out.mod", TREE, "the same on every branch"),
        (lambda: opened("rate-hmm"), "out.mod", TREE, "independent sites"),
        (
            lambda: load(re.sub(r"\(annotate.*?\)\)", "", two_zones(np.random.default_rng(1)))),
            "out.mod",
            TREE,
            "before",
        ),
        (lambda: load(DNA + chain("X Y")), "out.nex", TREE, "not bases, amino acids or codons"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(make, path, tree, cause):
    with pytest.raises(GrammarError, match=cause):
        model_text(make(), path, tree)


def test_other_endings_are_refused():
    with pytest.raises(XrateError, match=r"must end in \.dat"):
        check_model_path("model.txt")


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("ORDER: 0", "ORDER: 1", 2, "only PHAST's models of one column"),
        ("A C G T", "A C G T -", 1, "must be A C G T"),
        ("BACKGROUND: 0.4", "BACKGROUND: 0.9", 4, "sum to 1"),
        ("RATE_MAT:", "RATE_MAT: 1", 5, "must be 16 numbers"),
        ("ORDER: 0", "NRATECATS: 4", 0, "needs a line that begins ALPHA:"),
        ("TREE", "ALT_SUBST_MOD: x\nTREE", 10, "other matrices for some lineages"),
    ],
)
def test_faults_in_a_phast_model(old, new, line, cause):
    with pytest.raises(GrammarError, match=cause) as raised:
        GrammarFile(model_text(gtr(), "in.mod", TREE).replace(old, new), "in.mod")
    assert (raised.value.path, raised.value.line) == ("in.mod", line)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 " * 190 + "\nA R N", "The 190 before this line"),
        ("1 " * 210, "frequencies that sum to 1"),
        ("-1 " + "1 " * 189 + "0.05 " * 20, "not negative"),
        ("0 " * 190 + "0.05 " * 20, "cannot be scaled"),
        ("1 " * 1830 + f"{1 / 61} " * 61 + "TTT TTC", "61 states, but the list below it has 2"),
    ],
    ids=lambda text: text[-20:],
)
def test_faults_in_a_paml_matrix(text, cause):
    with pytest.raises(GrammarError, match=cause):
        GrammarFile(text, "in.dat")
