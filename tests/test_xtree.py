"""The command xtree and `search_tree`: what they find, what they write, and what they refuse."""

import itertools
import json
import math
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from builders import ROOT, read_json, write
from search_samples import ROWS, random_unrooted

import xrate as api
from xrate.analysis.phylogeny.model_strings import parse_model
from xrate.analysis.phylogeny.rows import splits_of
from xrate.formats.newick import parse_newick

GENE = str(ROOT / "data/gene.stk")
TRUE = random_unrooted(np.random.default_rng(1), 12).to_tree(ROWS[:12])


@cache
def simulated(grammar="hky85:gamma=4,start.kappa=5,start.alpha=0.5", columns=600, tree=TRUE):
    (drawn,) = api.simulate(grammar, tree, columns=columns, seed=1)
    return api.Alignment({name: row for name, row in drawn.rows.items() if name in ROWS})


def fasta(rows, name="in.fa"):
    return write(name, "".join(f">{name}\n{row}\n" for name, row in rows.items()))


def splits(tree):
    return set(splits_of(tree, sorted(tree.names[leaf] for leaf in tree.leaves)))


@pytest.fixture
def xtree(xrate):
    return lambda *words: xrate(*words, program="xtree")


def test_the_true_tree_and_model_are_found_and_the_likelihood_is_the_engines(xtree):
    outcome = xtree(fasta(simulated().rows), "--json", "fit.json")
    tree, summary = parse_newick(outcome.out), read_json()
    assert splits(tree) == splits(TRUE)
    assert summary["model"] == "K80+G4"
    assert "K80+G4" in outcome.err and "GTR+FO+G4" in outcome.err
    fit = api.train("k80:gamma=4", simulated().with_tree(tree), fit_branches=True)
    assert summary["log_likelihood"] == pytest.approx(fit.log_likelihood, abs=0.02)
    assert (summary["free_parameters"], summary["bic"]) == (fit.free_parameters, pytest.approx(fit.bic, abs=0.04))
    assert tree.lengths[1:].sum() == pytest.approx(fit.alignments[0].tree.lengths[1:].sum(), rel=0.01)


def test_one_seed_gives_one_tree_whatever_the_threads_and_the_order_of_rows(xtree):
    rows = simulated(columns=60).rows
    words = "-m", "HKY+G4", "--bootstrap", 50, "--full-bootstrap", 3
    expected = xtree(fasta(rows), *words, "--threads", 1).out
    assert xtree(fasta(dict(reversed(rows.items()))), *words, "--threads", 3).out == expected


def test_identical_rows_are_put_back():
    rows = simulated().rows
    twins = {"twin": rows["r003"].upper(), "a twin's twin": rows["r003"]}
    alone = api.search_tree(simulated(), "K80", fast=True)
    found = api.search_tree(api.Alignment({**rows, **twins}), "K80", fast=True)
    assert found.log_likelihood == pytest.approx(alone.log_likelihood, abs=0.02)
    tree = parse_newick(found.newick)
    clades = [set(tree.leaves_below(node)) for node in range(len(tree))]
    assert {"r003", *twins} in clades or set(rows) - {"r003"} in clades
    assert len(found.identical) == 2 and np.isfinite(found.supports["alrt"]).sum() == 9


@pytest.mark.parametrize(
    "rows", [["acgt"] * 5, ["acgt", "acct", "aggt"], ["a", "c", "g", "t"], ["ac", "ac", "--", "gc"]]
)
def test_the_least_of_data(rows):
    found = api.search_tree(api.Alignment(dict(zip("ABCDE", rows, strict=False))), bootstrap=5, full_bootstrap=2)
    assert len(found.tree.leaves) == len(rows)
    assert np.isfinite(found.tree.lengths[1:]).all() and -30 < found.log_likelihood <= 0


def test_a_start_is_improved_and_a_fixed_tree_is_kept(xtree):
    fasta(simulated().rows)
    wrong = "(((r000,r001,r002)mine,r003):1e6,(r004,(r005,(r006,r007))),(r008,(r009,(r010,(r011,absent)))));"
    write("start.nwk", wrong)
    assert splits(parse_newick(xtree("in.fa", "-m", "K80+G", "--newick", "start.nwk", "--fast").out)) == splits(TRUE)
    fixed = parse_newick(xtree("in.fa", "-m", "K80+G", "--newick", "start.nwk", "--fixed").out)
    assert splits(fixed) == splits(parse_newick(wrong.replace("(r011,absent)", "r011")))
    assert "mine" in fixed.names and "0" in fixed.supports and fixed.lengths[1:].max() < 5


def test_partitions_have_their_own_models_and_speeds():
    slow, protein = simulated("jc69:start.mu=0.3"), simulated("wag", 200)
    rows = {name: slow.rows[name] + simulated().rows[name] + protein.rows[name] for name in slow.rows}
    columns = {"slow": np.arange(600), "fast": np.arange(600, 1200), "protein": np.arange(1200, 1400)}
    found = api.search_tree(api.Alignment(rows, partitions=columns), fast=True)
    assert found.model == "JC,K80+G4,WAG"
    speeds = np.array([each.speed for each in found.partitions])
    assert speeds @ [600, 600, 200] == pytest.approx(1400)
    assert speeds / speeds[2] == pytest.approx([0.3, 1.75, 1], rel=0.2)
    assert found.free_parameters == 21 + 2 + 2
    assert found.site_rates()[:600] == pytest.approx(speeds[0])
    assert set(found.ancestors()["root"][:1200]) == set("acgt")


def test_the_correction_for_ascertainment_is_a_conditional_likelihood():
    whole = simulated("k80", 1500)
    varying = whole.with_columns(
        np.flatnonzero([len(set(each)) > 1 for each in zip(*whole.rows.values(), strict=True)])
    )
    found = api.search_tree(varying, "K80+ASC", fast=True)
    grammar = found.partitions[0].grammar

    def conditional(tree):
        constant = api.score(grammar, [api.Alignment(dict.fromkeys(whole.rows, base), tree) for base in "acgt"])
        return api.score(grammar, varying.with_tree(tree))[0] - varying.width * math.log1p(-np.exp(constant).sum())

    assert found.log_likelihood == pytest.approx(conditional(found.tree))
    for factor in (0.98, 1.02):
        assert conditional(found.tree.with_lengths(found.tree.lengths * factor)) < found.log_likelihood
    assert found.tree.lengths[1:].sum() == pytest.approx(TRUE.lengths[1:].sum(), rel=0.1)


def test_supports_tell_a_real_branch_from_none():
    star = parse_newick("((r000:0.1,r001:0.1):0.1,(r002:0.1,r003:0.1):0,r004:0.1);")
    found = api.search_tree(simulated("jc69", 500, star), "JC", bootstrap=200, full_bootstrap=20)
    is_real = np.array(splits_of(found.tree, ROWS[:5])) == 0b11100
    for support in found.supports.values():
        assert support[is_real] > 99
        assert np.nanmax(support[~is_real]) < 90
    assert found.tree.supports[is_real.argmax()] == "100/100/100"


def test_a_branch_without_a_change_has_no_support():
    common = "acgt" * 50
    rows = {
        name: common[:place] + "t" + common[place + 1 :] for place, name in zip(range(0, 24, 4), "ABCDEF", strict=True)
    }
    found = api.search_tree(api.Alignment(rows), "JC", bootstrap=50, full_bootstrap=5)
    assert set(found.tree.supports) == {"", "0/0/0"}


def test_other_trees_are_tested(xtree):
    nearby = api.EditableTree(TRUE)
    nearby.move(TRUE.find("r005"), TRUE.find("r000"))
    write("rivals.nwk", api.format_newick(TRUE) + "\n" + api.format_newick(nearby.tree()) + "\n")
    xtree(fasta(simulated().rows), "-m", "K80+G", "--fast", "--compare", "rivals.nwk", "--json", "fit.json")
    found, same, wrong = read_json()["tests"]
    assert same["loss"] < 0.02 and min(found["p_value"], same["p_value"]) > 0.3
    assert wrong["loss"] > 20 and wrong["p_value"] < 0.01


def root_sides(tree):
    return [set(tree.leaves_below(child)) for child in tree.children[0]]


def test_roots(xtree):
    assert {"mouse", "rat"} in root_sides(parse_newick(xtree(GENE, "-m", "HKY", "--outgroup", "mouse,rat").out))
    assert "no branch parts" in xtree(GENE, "-m", "HKY", "--outgroup", "mouse", "--outgroup", "cow").err
    tree = parse_newick(xtree(GENE, "-m", "HKY", "--midpoint").out)
    depths = [0.0]
    for node in range(1, len(tree)):
        depths.append(depths[tree.parents[node]] + tree.lengths[node])
    one, other = (max(depths[tree.subtree(child)]) for child in tree.children[0])
    assert one == pytest.approx(other)


def test_an_irreversible_model_finds_the_root_away_from_the_midpoint():
    drifting = api.load_grammar("irrev").with_chain(
        0, initial=[0.7, 0.1, 0.1, 0.1], rates=np.tile([0.1, 0.2, 0.3, 0.6], (4, 1))
    )
    tree = parse_newick("((r000:0.05,r001:0.05):0.1,(r002:0.2,(r003:0.2,(r004:0.7,r005:0.1):0.2):0.2):0.1);")
    found = api.search_tree(simulated(drifting, 3000, tree), "UNREST", fast=True)
    assert {"r000", "r001"} in root_sides(found.tree)


def test_ancestors_and_rates(xtree):
    rows = {name: row + ("--" if name < "r010" else "ac") for name, row in simulated().rows.items()}
    files = "--ancestors", "old.fa", "--alternatives", "sites.tsv", "--site-rates", "rates.tsv", "--report", "page.html"
    tree = parse_newick(xtree(fasta({**rows, "<b>": rows["r000"]}), "-m", "K80+G", "--fast", *files).out)
    (ancestors,) = api.read_alignments("old.fa")
    assert [tree.find(name) for name in ancestors.rows] == [node for node, below in enumerate(tree.children) if below]
    assert ancestors.rows["root"].endswith("--")
    _, *sites = (line.split("\t") for line in Path("sites.tsv").read_text().splitlines())
    assert len(sites) == 11 * 602
    assert "".join(site[3] for site in sites[:600]) == ancestors.rows["root"][:600].upper()
    rates = np.loadtxt("rates.tsv", skiprows=1)[:600, 1]
    letters = np.array([len(set(column)) for column in zip(*rows.values(), strict=True)])[:600]
    assert rates.mean() == pytest.approx(1, abs=0.05) and rates[letters == 1].max() < rates[letters > 2].min()
    assert "<b>" not in Path("page.html").read_text()


@pytest.mark.parametrize(("grammar", "columns"), [("pfold", 120), ("rate-hmm", 300), ("cpg", 300), ("m1a", 180)])
def test_any_grammar_gets_a_tree_as_good_as_the_true_one(grammar, columns):
    tree = random_unrooted(np.random.default_rng(2), 7).to_tree(ROWS[:7])
    alignment = simulated(grammar, columns, tree)
    found = api.search_tree(alignment, grammar=grammar, fast=True)
    on_true = api.search_tree(alignment, grammar=grammar, tree=tree, fixed=True)
    assert found.log_likelihood > on_true.log_likelihood - 0.1
    assert found.log_likelihood == pytest.approx(api.score(found.partitions[0].grammar, found.alignment)[0])


def test_the_option_search_of_the_other_commands(xrate):
    fasta(simulated().rows)
    write("comb.nwk", "(" * 11 + "r000," + ",".join(f"{name})" for name in ROWS[1:12]) + ";")
    for training in ((), ("--fit-branches",)):
        outcome = xrate("in.fa", "-p", "k80:gamma=4", "--newick", "comb.nwk", "--search", "-s", *training)
        assert splits(outcome.alignment.tree) == splits(TRUE)
    write("marked.nwk", api.format_newick(TRUE).replace("r001", "r001 #1"))
    assert "marked branches" in xrate.error("in.fa", "--newick", "marked.nwk", "--search")


class Stop(Exception):
    pass


@pytest.mark.parametrize("title", ["Rounds", "Replicates"])
def test_a_stopped_search_goes_on_to_the_same_end(tmp_path, monkeypatch, title):
    monkeypatch.setattr("xrate.analysis.phylogeny.checkpoint._SECONDS_BETWEEN_REPLICATES", 0)
    alignment = simulated(columns=80)
    count = itertools.count()

    def stop(now, _):
        if now == title and next(count) == 1:
            raise Stop

    steps = [], []
    expected = api.search_tree(alignment, full_bootstrap=4, on_progress=lambda now, _: steps[0].append(now))
    keywords = {"full_bootstrap": 4, "checkpoint": tmp_path / "state"}
    with pytest.raises(Stop):
        api.search_tree(alignment, on_progress=stop, **keywords)
    resumed = api.search_tree(alignment, on_progress=lambda now, _: steps[1].append(now), **keywords)
    assert json.dumps(resumed.summary()) == json.dumps(expected.summary())
    assert "Models" not in steps[1] and steps[1].count(title) < steps[0].count(title)


def test_a_stored_checkpoint_opens_and_no_other_file_is_overwritten(xrate, xtree):
    shutil.copy(ROOT / "tests/stored/search-0.4.json", "state")
    outcome = xtree(GENE, "--checkpoint", "state", "--full-bootstrap", 5)
    assert "Going on from round 9" in outcome.err and "-2240.8" in outcome.err
    assert "other data or options" in xrate.error(GENE, "-m", "JC", "--checkpoint", "state", program="xtree")
    write("notes", "mine")
    assert "not the checkpoint" in xrate.error(GENE, "--checkpoint", "notes", program="xtree")
    assert Path("notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "read_as"), [("gtr+g+i+fo", "GTR+FO+I+G4"), ("K2P+R", "K80+R4"), ("q.PFAM+C20+G6", "Q.pfam+C20+G6")]
)
def test_model_strings(text, read_as):
    assert str(parse_model(text)) == read_as


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-m", "GRT"], "did you mean 'GTR'"),
        (["-m", "GTR+X"], "unknown term +X"),
        (["-m", "GTR+G+R3"], "both +G4 and +R3"),
        (["-m", "GTR+G{0.5}"], "--fix alpha=0.5"),
        (["-m", "LG"], "is DNA or RNA"),
        (["-m", "JC+ASC"], "no constant column"),
        (["-m", "JC,JC", "--partitions", "codon"], "2 models are given for 3 partitions"),
        (["-m", "JC", "-g", "gtr"], "not both"),
        (["-m", "JC", "--fix", "alpha=1"], "alpha"),
        (["-g", "m0", "--partitions", "codon"], "splits the sites"),
        (["-g", "branch"], "lineages of a given tree"),
        (["--set", "gamma=4"], "needs a grammar"),
        (["--outgroup", "mose"], "did you mean 'mouse'"),
        (["--outgroup", "dog", "--midpoint"], "only one of"),
        (["--bootstrap", 10**9], "at most 100,000"),
        (["--compare", "few.nwk"], "tree 1 of those to compare lacks"),
        (["--compare", "broken.nwk"], "broken.nwk:2: "),
        (["--newick", "few.nwk"], "--attach"),
        ([GENE, "--ancestors", "old.fa"], "is for one alignment"),
        (["--site-rates", GENE], "also an input"),
    ],
)
def test_refusals(xrate, words, message):
    write("few.nwk", "(human,dog,cow);")
    write("broken.nwk", "(human,dog,cow);\n(human,dog));")
    assert message in xrate.error(GENE, *words, program="xtree")


@pytest.mark.parametrize(
    ("name", "model", "reached"), [("DS4.fa", "GTR+FO+G4", -11981.15), ("treebase_22364_0.fa", "LG+G4", -10048.61)]
)
def test_real_alignments_reach_the_likelihood_of_iqtree(shared, name, model, reached):
    found = api.search_tree(shared / f"data/trees/{name}.gz", model, fast="LG" in model, alrt=False)
    assert found.log_likelihood == pytest.approx(reached, abs=0.1)
