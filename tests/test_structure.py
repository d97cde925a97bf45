"""Votes, tempering, posterior decoding, and the structure presets."""

import math
import re
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from builders import (
    FROZEN_LOOP,
    ROOT,
    UNIFORM,
    chain,
    grammar,
    infer,
    label,
    load,
    random_rows,
    read,
    rule,
    stems,
    stockholm,
    two_zones,
    write,
)
from oracles import all_parses

import xrate as api
from xrate.infer import pairs as pairs_module
from xrate.infer.diagnosis import explain_impossible
from xrate.infer.inference import Inference
from xrate.infer.model import Model
from xrate.infer.pairs import pair_posteriors, parsed_pairs
from xrate.model.alignment import Alignment
from xrate.model.structure import all_pairs, nested_pairs, wuss
from xrate.scale.windows import Plan, cut_up


def with_clauses(clauses):
    return grammar(FROZEN_LOOP, chain("X"), clauses)


def log_weight(text, rows):
    return infer(text, stockholm(rows)).inside.log_weight


def test_an_emission_power_scales_the_score():
    rows = ["aac", "agc", "gg-"]
    assert log_weight(with_clauses("(emission-power 0.7)"), rows) == pytest.approx(0.7 * log_weight(UNIFORM, rows))


def test_a_residue_error_sums_over_what_was_really_there():
    skewed = grammar(FROZEN_LOOP, chain("X", [0.7, 0.1, 0.1, 0.1], {}), "(residue-error 0.06)")
    assert math.exp(log_weight(skewed, ["a", "-", "-"])) == pytest.approx(0.94 * 0.7 + 0.02 * 0.3)
    assert math.exp(log_weight(skewed, ["a", "c", "-"])) == pytest.approx(
        0.7 * 0.94 * 0.02 + 0.1 * 0.02 * 0.94 + 0.2 * 0.02**2
    )


def test_gappy_columns_are_left_out_and_get_no_label():
    text = two_zones(np.random.default_rng(1), more="(skip-gappy-columns 0.5)")
    full = infer(text, stockholm(["acg-t", "a-g-t", "g--at"]))
    kept = infer(text, stockholm(["agt", "agt", "g-t"]))
    assert full.inside.log_weight == kept.inside.log_weight
    assert full.labels()["ZONE"] == ".".join(kept.labels()["ZONE"])


def with_insertion(rows, column):
    """The rows in capitals, with two insert columns of which only the second row has any."""
    inserts = ["..", "gt", ".."]
    return [row[:column].upper() + insert + row[column:].upper() for row, insert in zip(rows, inserts, strict=True)]


@pytest.mark.parametrize(
    ("make_grammar", "more"), [(two_zones, ""), (two_zones, "(default-row (row ZONE) (labels f.s))"), (stems, "")]
)
def test_insert_columns_change_no_score_and_no_label(make_grammar, more):
    text = make_grammar(np.random.default_rng(1), more=more)
    rows = ["ggatacc", "gcatagc", "gaat-tc"]
    plain = infer(text, stockholm(rows))
    padded = infer(text, stockholm(with_insertion(rows, 3)))
    assert padded.inside.log_weight == plain.inside.log_weight
    ((tag, labels),) = plain.labels().items()
    assert padded.labels()[tag] == labels[:3] + ".." + labels[3:]


def test_no_window_decides_for_itself_which_columns_are_insertions():
    setting = Model(load(UNIFORM)).as_written
    rows = with_insertion(random_rows(np.random.default_rng(2), 2000), 300)
    (whole,) = cut_up([read(stockholm(rows))], Plan(core=600, margin=180))
    assert Inference(setting, whole.data).spans.columns == 2000

    # One column of mixed case, far from the dots, shows that case means nothing here.
    mixed = [row + letter for row, letter in zip(rows, "Aa-", strict=True)]
    windows = list(cut_up([read(stockholm(mixed))], Plan(core=600, margin=180)))
    assert windows[0].alignment.insertions is not None
    assert [Inference(setting, each.data).spans.columns for each in windows] == [780, 960, 983]


def test_an_impossible_column_is_found_beyond_insert_columns():
    rows = with_insertion(["ggatacc"] * 3, 1)
    inference = infer(stems(np.random.default_rng(1)), stockholm(rows, SS="_..___>__"))
    assert "no parse can explain column 7" in str(explain_impossible(inference.setting, inference.alignment))


@pytest.mark.parametrize("preset", ["eco", "codon-context", "m0"])
def test_a_stop_codon_inside_a_gene_is_blamed(preset):
    gene = Alignment({"gene": "ATGAAACCCTAAGGGAAATAA"})
    model = Model(api.load_grammar(preset).for_data(gene).definition)
    message = str(explain_impossible(model.as_written, gene))
    assert re.search(r"row gene, column 10: .*'TAA'.*stop codon.*--mask-stops", message)


@pytest.mark.parametrize("exponent", [1, 0.5])
def test_a_vote_weighs_words_by_their_share_of_the_rows(exponent):
    profile = "(profile (name P) (weights (ac 3) (a- 0.5) (gc 7)))"
    vote = f"(nonterminal (name S) (vote (profile P) (left -1 0) (exponent {exponent})))"
    rows = ["ac", "ac", "r-"]
    # The first two rows are copies and share the first column's vote; the third has no plain token, and so no weight.
    assert log_weight(with_clauses(profile + vote), rows) - log_weight(UNIFORM, rows) == pytest.approx(
        math.log(3), abs=1e-4
    )
    rows = ["ac", "ac", "gc"]
    shares = np.array([(1 / 2 + 2 / 3) / 2, (1 / 2 + 1 / 3) / 2]) ** exponent
    assert log_weight(with_clauses(profile + vote), rows) - log_weight(UNIFORM, rows) == pytest.approx(
        shares @ np.log([3, 7])
    )


@pytest.mark.parametrize("gamma", [0.5, 3, 20])
def test_posterior_decoding_finds_the_most_accurate_parse(gamma):
    rng = np.random.default_rng(2)
    text = stems(rng, f"(posterior-decoding (gamma {gamma}))")
    data = stockholm(["ggatacc", "gcatagc", "gaat-tc"])
    parses = all_parses(load(text), read(data))
    total = sum(weight for weight, _ in parses)
    structures = []
    chances = Counter()
    for weight, nodes in parses:
        pairs = [(start, end - 1) for name, start, end in nodes if name == "P"]
        structures.append(pairs)
        chances.update(dict.fromkeys(pairs, weight / total))
    best = max(structures, key=lambda pairs: sum((gamma + 1) * chances[pair] - 1 for pair in pairs))
    inference = infer(text, data)
    assert sorted(parsed_pairs(inference)) == sorted(best)
    left, right, posteriors = pair_posteriors(inference, 0)
    assert dict(zip(zip(left, right, strict=True), posteriors, strict=True)) == pytest.approx(chances)


def test_posterior_decoding_of_an_hmm_takes_each_columns_likeliest_label(xrate):
    rng = np.random.default_rng(3)
    write("in.eg", two_zones(rng, more="(wiggle (name fast) (nonterminal F))"))
    common = write("in.stk", stockholm(random_rows(rng, 200))), "-g", "in.eg"
    outcome = xrate(*common, "--decode", "posterior")
    fast = np.array(outcome.markup("WIG")[2:], float)
    assert outcome.alignment.gc["ZONE"] == "".join(np.where(fast > 0.5, "f", "s"))
    rarer = "f" if fast.mean() < 0.5 else "s"
    assert xrate(*common, "--gamma", 4).alignment.gc["ZONE"].count(rarer) > outcome.alignment.gc["ZONE"].count(rarer)


@pytest.mark.parametrize("structure", ["::<<-<__>>>:", "[,((<_>,<_>)-),<_>]::<_>", "{[(<><>)<>]<>}"])
def test_wuss_marks_follow_from_the_pairs(structure):
    assert "".join(map(chr, wuss(nested_pairs(structure), len(structure)))) == structure


def test_crossing_brackets_are_not_nested_pairs():
    assert sorted(nested_pairs("((.[[[..))..]]].[]")) == [(3, 14), (4, 13), (5, 12), (16, 17)]
    assert nested_pairs("(()") is None


def read_pair_table(path):
    """Each pair's probability, by its columns counted from 0."""
    table = {}
    for line in Path(path).read_text().splitlines()[1:]:
        _, left, right, probability = line.split()
        table[int(left) - 1, int(right) - 1] = float(probability)
    return table


def assert_confidence_agrees(structure, confidence, table):
    pairs = all_pairs(structure)
    assert pairs
    for left, right in pairs:
        assert confidence[left] == confidence[right] == str(min(int(10 * table[left, right]), 9))


def test_xfold_writes_wuss_confidence_and_pair_probabilities(xrate):
    gc = xrate(ROOT / "data/hairpin.stk", "--pairs", "pairs.tsv", program="xfold").alignment.gc
    assert re.fullmatch(r":{4}<{8}_{4}>{8}:{6}", gc["SS_cons"])
    assert_confidence_agrees(gc["SS_cons"], gc["SS_conf"], read_pair_table("pairs.tsv"))


def test_a_pair_has_one_probability_however_its_states_label_it(xrate):
    marks = label("SS", "L", "<") + label("SS", "R", ">") + label("KIND", "L", "q")
    twin = rule("S", "C", 0.2) + rule("C", "Q S") + rule("Q", "L Q* R", more=marks) + rule("Q*", "S")
    decoding = "(posterior-decoding (gamma 20) (confidence SURE) (wuss SS))"
    write("in.eg", stems(np.random.default_rng(5), twin + decoding))
    write("in.stk", stockholm(["ggacatgtcc", "gcacatgtgc", "cgtcatgacg"]))
    gc = xrate("in.stk", "-g", "in.eg", "--pairs", "pairs.tsv").alignment.gc
    assert_confidence_agrees(gc["SS"], gc["SURE"], read_pair_table("pairs.tsv"))


@pytest.mark.parametrize("brackets", ["<>", "()", "[]"])
def test_a_given_structure_is_a_constraint_only_if_asked(xrate, brackets):
    rows = read((ROOT / "data/hairpin.stk").read_text()).rows.values()
    write("in.stk", stockholm(rows, None, SS_cons=f".....{brackets[0]}.........{brackets[1]}.............."))
    assert (5, 15) in nested_pairs(xrate("in.stk", "--constrain", program="xfold").alignment.gc["SS_cons"])
    assert (5, 22) in nested_pairs(xrate("in.stk", program="xfold").alignment.gc["SS_cons"])


def knotted_family():
    def partner(strand):
        return strand.translate(str.maketrans("acgu", "ugca"))[::-1]

    rng = np.random.default_rng(4)
    rows = []
    for _ in range(8):
        stem = "".join(rng.choice(list("ggccau"), 9))
        knot = "".join(rng.choice(list("ggccau"), 6))
        rows.append(f"aa{stem}aa{knot}aa{partner(stem)}aaaaa{partner(knot)}aa")
    return stockholm(rows, None)


def test_a_pseudoknot_has_one_probability_in_the_row_and_in_the_table(xrate):
    write("in.stk", knotted_family())
    gc = xrate("in.stk", "--pairs", "pairs.tsv", program="xfold").alignment.gc
    table = read_pair_table("pairs.tsv")
    assert_confidence_agrees(gc["SS_cons"], gc["SS_conf"], table)
    assert table[gc["SS_cons"].index("A"), gc["SS_cons"].rindex("a")] > 0.5
    xrate("in.stk", "--pairs", "alone.tsv", "-noa", program="xfold")
    assert read_pair_table("alone.tsv") == table


def test_a_results_posteriors_agree_with_its_pairs_after_one_second_fold(monkeypatch):
    folds = []
    monkeypatch.setattr(pairs_module, "Inference", lambda *given: folds.append(given) or Inference(*given))
    (result,) = api.annotate("rna-structure", [read(knotted_family())])
    assert "A" in result.labels["SS_cons"]
    assert len(folds) == 1
    posteriors = result.posteriors["SS_cons"]
    np.testing.assert_allclose(posteriors.sum(axis=1), 1)
    for side, bracket in (("left", "<"), ("right", ">")):
        summed = np.bincount(result.pairs[side], result.pairs["probability"], len(posteriors))
        np.testing.assert_allclose(summed, posteriors[:, bracket], atol=0.01)


def test_a_covarying_pseudoknot_gets_letters(xrate):
    write("in.stk", knotted_family())
    assert xrate("in.stk", program="xfold").alignment.gc["SS_cons"] == "::<<<<<<<<<__AAAAAA__>>>>>>>>>:::::aaaaaa::"
    assert "A" not in xrate("in.stk", "--pseudoknots", 1, program="xfold").alignment.gc["SS_cons"]


def test_rfam_files_train_as_they_come(xrate, shared):
    files = [shared / "data/rna/shapes/rnasep.stk", shared / "data/shapes/rfam_three.sto"]
    outcome = xrate(*files, "-t", "fit.eg", "-mr", 3, "-noa", program="xfold")
    objectives = list(map(float, re.findall(r"conditional objective = (\S+)", outcome.err)))
    assert "WARNING" not in outcome.err
    assert objectives == sorted(objectives)
    assert len(set(objectives)) == 4
    assert "SS_conf" in xrate(ROOT / "data/hairpin.stk", "-g", "fit.eg").alignment.gc


def test_a_deep_family_has_normalised_posteriors(xrate, shared):
    xrate(
        shared / "data/rna/shapes/RF00162_sam_3d.stk",
        "--ignore-annotation",
        "--pairs",
        "pairs.tsv",
        "-mpp",
        0,
        program="xfold",
    )
    left, right, posteriors = np.loadtxt("pairs.tsv", skiprows=1, usecols=(1, 2, 3)).T
    paired = np.bincount(np.concatenate([left, right]).astype(int), np.tile(posteriors, 2))
    assert 0.99 < paired.max() < 1 + 1e-5


def test_the_default_presets_beat_their_peers_on_held_out_data(xrate, shared):
    """The peers are RNAalifold's RIBOSUM centroid, and a window regression on profiles."""
    rna = shared / "data/rna"
    protein = shared / "data/protein"
    write("rna.stk", xrate(rna / "test.stk", "--ignore-annotation", program="xfold").out)
    count_pairs = runpy.run_path(str(rna / "score.py"))["count_pairs"]
    _, true, called, right = count_pairs(rna / "test.stk", "rna.stk", "SS_cons")
    assert 2 * right / (true + called) > 0.748
    write("protein.stk", xrate(protein / "test.stk", "--ignore-annotation", program="xprot").out)
    count_columns = runpy.run_path(str(protein / "score.py"))["count_columns"]
    _, counts = count_columns(protein / "test.stk", "protein.stk", "DSSP")
    assert sum(counts[mark, mark] for mark in "HEL") / counts.total() > 0.72


def test_training_can_choose_which_columns_are_too_gappy(xrate):
    """The gappy columns belong to the stem, so they are worth reading."""
    rows = ["gggcaaaagccc", "g--caaaag--c", "c--gaaaac--g"]
    text = stockholm(rows, SS="<<<<____>>>>") * 3
    write("in.eg", stems(np.random.default_rng(0), "(skip-gappy-columns 0.2) (fit-gappy-columns)"))
    xrate(write("in.stk", text), "-g", "in.eg", "-t", "fit.eg", "-mr", 3)
    fitted = load(Path("fit.eg").read_text())
    assert (fitted.reading.max_gap_share, fitted.training.fit_gap_share) == (0.7, True)
    assert "(fit-gappy-columns) needs alignments with" in xrate.error(
        write("in.stk", stockholm(rows)), "-g", "in.eg", "-t", "fit.eg"
    )
