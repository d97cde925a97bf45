"""Sequences that are parsed side by side, against a list of all parses and against each on its own."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from builders import load, stems, two_zones
from oracles import all_parses
from test_parse import mixed_widths, outer_context

import xrate
from xrate.analysis.genes.scoring import score_suffixes
from xrate.infer.counts import Counts
from xrate.infer.inference import Inference
from xrate.infer.model import Model
from xrate.infer.problem import Problem
from xrate.model.alignment import Alignment
from xrate.model.tree import Tree
from xrate.scale.packs import Packer

LONE = Tree((-1,), ("A",), np.zeros(1))
GRAMMARS = {
    "hmm": two_zones,
    "left widths": lambda rng: mixed_widths(rng, "left"),
    "right widths": lambda rng: mixed_widths(rng, "right"),
    "both sides": outer_context,
    "scfg": stems,
    "scfg with bounds": lambda rng: stems(rng, "(nonterminal (name S) (maxlen 5)) (nonterminal (name P) (minlen 3))"),
}


def packed(model, sequences):
    (pack,) = Packer([model]).packed(sequences)
    return pack


def random_genes(rng, count):
    sense = [codon for codon in map("".join, product("ACGT", repeat=3)) if codon not in ("TAA", "TAG", "TGA")]
    genes = []
    for _ in range(count):
        codons = rng.choice([*sense, "ANC"], rng.integers(3, 30))
        genes.append("".join(["ATG", *codons, "TAA"]))
    return genes


def coding_model(name, texts, **options):
    return Model(xrate.load_grammar(name, options=options).for_data(Alignment({"": "".join(texts)})).definition)


@pytest.mark.parametrize("case", GRAMMARS)
def test_each_record_scores_as_the_sum_and_the_best_of_its_parses(case):
    rng = np.random.default_rng(1)
    grammar = load(GRAMMARS[case](rng))
    sequences = [Alignment({"A": "".join(rng.choice(list("acgtrn"), size))}, LONE) for size in (4, 0, 6, 1, 5, 2)]
    model = Model(grammar)
    found = Inference(model.as_written, packed(model, sequences))
    weights = [[weight for weight, _ in all_parses(grammar, each)] or [0.0] for each in sequences]
    assert np.exp(found.inside.log_weights) == pytest.approx([sum(each) for each in weights], rel=1e-9, abs=0)
    assert np.exp(found.best.log_weights) == pytest.approx([max(each) for each in weights], rel=1e-9, abs=0)


@pytest.mark.parametrize("case", GRAMMARS)
def test_counts_are_the_gradient(case):
    rng = np.random.default_rng(2)
    model = Model(load(GRAMMARS[case](rng)))
    sequences = [Alignment({"A": "".join(rng.choice(list("acgtry"), size))}) for size in (4, 5, 3, 5)]
    problem = Problem(model, packed(model, sequences))
    setting = model.as_written
    counts = Counts()
    problem.expect(setting, np.zeros(1), counts)
    emitted, contexts, _ = setting.statistics(counts)
    slopes = emitted.slopes(setting.values) - contexts.slopes(setting.values)
    step = 1e-6 * setting.values * rng.normal(size=len(setting.values))
    step[model.weights.reading.start :] = 0
    ahead, behind = (problem.record_scores(type(setting)(model, setting.values + each)).sum() for each in (step, -step))
    assert slopes @ step == pytest.approx((ahead - behind) / 2, rel=1e-5)


@pytest.mark.parametrize("name", ["eco", "aa-chain", "mm", "codon-context"])
def test_listing_the_live_states_changes_nothing(name):
    texts = random_genes(np.random.default_rng(3), 8)
    model = coding_model(name, texts, classes=2, copies=2)
    sequences = [Alignment({"A": text}) for text in texts]
    sequences.insert(2, Alignment({"A": "ATGAAATAAAAATAA"}))
    together = Inference(model.as_written, packed(model, sequences))
    alone = [Inference(model.as_written, each) for each in sequences]
    assert together.problem._live and not any(each.problem._live for each in alone)
    assert together.inside.log_weights == pytest.approx([each.inside.log_weight for each in alone])
    assert together.inside.log_weights[2] == -math.inf
    assert together.counted.edge_counts == pytest.approx(sum(each.counted.edge_counts for each in alone))
    classes = [each.labels()["CLASS"] for each in alone if each is not alone[2]]
    assert together.labels()["CLASS"].replace(".", "") == "".join(classes)


@pytest.mark.parametrize("name", ["iid", "mc5", "i3pmc", "eco", "aa-chain", "mm", "codon-context"])
@pytest.mark.parametrize("options", [{}, {"classes": 3}, {"copies": 3}])
def test_a_coding_model_gives_its_lengths_their_textbook_distribution(name, options):
    """Missing data stand for all sequences of a length at once, so this also shows that each choice sums to one."""
    from scipy.stats import nbinom

    model = coding_model(name, ["ACGT"], **options)
    width = 1 if name in ("iid", "mc5") else 3
    ends = 0 if name in ("iid", "mc5", "i3pmc") else 6
    copies = options.get("copies", 1)
    steps = np.array([40, 7, 3])
    found = score_suffixes(model, ["*" * (40 * width + ends)], np.zeros(3, int), steps * width + ends)
    repeats = steps if name == "eco" else steps - copies
    assert found == pytest.approx(nbinom.logpmf(repeats, copies, model.grammar.parameters.values["done_1"]))


@pytest.mark.parametrize("case", ["hmm", "right widths"])
def test_suffixes_score_as_they_would_alone(case):
    model = Model(load(GRAMMARS[case](np.random.default_rng(4))))
    texts = ["acgttgca", "ggatc"]
    owners = np.array([0, 0, 0, 1, 1])
    lengths = np.array([8, 5, 2, 5, 4])
    alone = [Alignment({"A": texts[owner][-length:]}) for owner, length in zip(owners, lengths, strict=True)]
    expected = [Inference(model.as_written, each).inside.log_weight for each in alone]
    assert score_suffixes(model, texts, owners, lengths) == pytest.approx(expected)


def test_only_single_sequences_with_the_same_evidence_share_a_pack():
    model = Model(load(two_zones(np.random.default_rng(5))))
    plain = Alignment({"A": "acgt"})
    others = [replace(plain, gc={"ZONE": "ff.."}), Alignment({"A": "ac", "B": "ac"}), Alignment({"A": "a" * 200_000})]
    found = list(Packer([model]).packed([plain, plain, *others, plain]))
    assert [len(getattr(each, "members", ())) for each in found] == [2, 1, 0, 0, 1]


def test_insert_columns_are_each_sequences_own_affair():
    model = Model(load(two_zones(np.random.default_rng(6))))
    rows = ["AC..GT", "acgt", "ACgt.A"]
    pack, padded = Packer([model]).packed([Alignment({"A": row}) for row in rows])
    assert Inference(model.as_written, pack).spans.sizes.tolist() == [6, 4]
    assert Inference(model.as_written, padded).spans.columns == 3
