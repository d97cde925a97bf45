"""The product of two grammars, against a list of all pairs of their parses."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
from builders import DNA, chain, label, load, random_chain, read, rule, stems, stockholm, two_zones, write
from oracles import all_parses

import xrate as api
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError
from xrate.model.tree import Tree


def named(text, name):
    return text.replace(DNA, "").replace("(name test)", f"(name {name})")


def multiplied(first, second):
    return named(first, "one") + named(second, "other") + DNA + "(product (name both) (of one other))"


def columns_and_chances(grammar, nodes):
    """For each emission of a parse: its columns, and its chain's initial probabilities with an axis for each."""
    emissions = {each.name: each.emission for each in grammar.nonterminals if each.emission}
    for name, start, end in nodes:
        if name not in emissions:
            continue
        found = grammar.chain_of(emissions[name])
        table = np.array([found.initial[state] for state in range(found.space.size)]).reshape((4,) * found.space.width)
        yield [start, end - 1][: found.space.width], table.T


def pairs_of_parses(first, second, text):
    """Each column, or pair of columns, is drawn from the normalised product of what the two parses expect there."""
    blank = Alignment({"A": "-" * len(text)}, Tree((-1,), ("A",), np.zeros(1)))
    tokens = ["acgt".index(base) for base in text]
    for (weight, nodes), (other_weight, path) in product(all_parses(first, blank), all_parses(second, blank)):
        expected = {columns[0]: table for columns, table in columns_and_chances(second, path)}
        for columns, table in columns_and_chances(first, nodes):
            joint = table * (np.outer(*map(expected.get, columns)) if len(columns) > 1 else expected[columns[0]])
            weight *= joint[tuple(tokens[column] for column in columns)] / joint.sum()
        yield weight * other_weight


def phases(rng):
    return two_zones(rng).replace("ZONE", "PHASE")


@pytest.mark.parametrize("make", [two_zones, stems])
def test_a_score_is_the_sum_over_pairs_of_parses(make):
    rng = np.random.default_rng(1)
    first = make(rng)
    second = phases(rng)
    sequence = Alignment({"A": "gactc"})
    both = api.load_grammar(multiplied(first, second))
    weights = list(pairs_of_parses(load(first), load(second), "gactc"))
    assert api.score(both, [sequence]) == pytest.approx([math.log(sum(weights))])
    assert api.score(str(both), [sequence], best=True) == pytest.approx([math.log(max(weights))])


NEUTRAL = f"(grammar (name test) (update-rules 0) {rule('S', 'X S*') + rule('S*', 'S') + rule('S*', '')}{chain('X')})"


@pytest.mark.parametrize("make", [two_zones, stems])
def test_a_neutral_factor_changes_nothing_on_a_tree(make):
    first = make(np.random.default_rng(2))
    alignment = read(stockholm(["gactc", "ggctc", "ga-tt"]))
    assert api.score(multiplied(first, NEUTRAL), [alignment]) == pytest.approx(api.score(first, [alignment]))


def test_words_and_complements_are_read_a_column_at_a_time():
    shares = np.random.default_rng(3).dirichlet(np.ones(64))
    rules = rule("P S", "P ~R Q S*", more=label("AT", "R", "1") + label("AT", "Q", "2")) + rule("S*", "S", 0.7)
    words = f"(grammar (name test) {rules}{rule('S*', '', 0.3)}{chain('Q P R', shares, np.zeros((64, 64)))}){DNA}"
    sequence = Alignment({"A": "gactcc"})
    for text in (multiplied(words, NEUTRAL), multiplied(NEUTRAL, words)):
        (result,) = api.annotate(text, [sequence])
        assert result.score == pytest.approx(api.score(words, [sequence])[0])
        assert result.labels["AT"] == "121212"


def test_samples_follow_the_scores():
    rng = np.random.default_rng(4)
    both = api.load_grammar(multiplied(stems(rng), phases(rng)))
    words = ["".join(word) for word in product("acgt", repeat=2)]
    chances = np.exp(api.score(both, [Alignment({"A": word}) for word in words]))
    drawn = Counter(each.reference for each in api.simulate(both, None, count=6000, columns=2))
    assert [drawn[word] / 6000 for word in words] == pytest.approx(chances / chances.sum(), abs=0.015)


def test_genes_on_both_strands_are_found_where_they_overlap(xrate):
    """CTA and TTA are stop codons only on the other strand, and this gene is too long to be chance."""
    rng = np.random.default_rng(5)
    spacer = "".join(rng.choice(["TAAT", "TAGC", "ATTA", "GCTA"], 60))
    write("in.fa", f">both\n{spacer}ATG{'GCC' * 300}TTA{'GCC' * 20}TAA{'GGC' * 300}CAT{spacer}\n")
    xrate("in.fa", "--unaligned", "-g", "overlap", "-gff", "out.gff")
    with open("out.gff") as file:
        assert next(file) == "##gff-version 3\n"
        found = {line.split("\t")[6]: line.split("\t")[3:5] for line in file}
    assert found == {"+": ["241", "1209"], "-": ["1144", "2112"]}


def test_mrna_labels_pairs_and_codon_positions(xrate):
    labels = xrate(write("in.fa", ">m\nGGGGCCGAAAGGCCCCAA\n"), "--unaligned", "-g", "mrna").alignment.gc
    assert labels["CODON"] == "123" * 6
    assert labels["SS_cons"].startswith("<<<<<<____>>>>>>")


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (stems, "must be an HMM"),
        (two_zones, "both grammars of this product annotate the row ZONE"),
        (lambda rng: NEUTRAL.replace("(update-rules 0)", "(residue-error 0.1)"), "has a residue error"),
        (lambda rng: NEUTRAL.replace("(update-rules 0)", "(tapes 2)"), "has tapes"),
        (
            lambda rng: f"(grammar (name test) {rule('S', 'X Y S*')}{rule('S*', '')}{random_chain('X Y', rng)})",
            "no rates",
        ),
    ],
)
def test_what_cannot_be_multiplied_is_refused(second, cause):
    rng = np.random.default_rng(6)
    with pytest.raises(GrammarError, match=cause):
        load(multiplied(two_zones(rng), second(rng)))


def test_genes_that_abut_are_not_joined(xrate):
    gene = f"ATG{'GCC' * 250}TAA"
    xrate(write("in.fa", f">two\nTTAGTTAG{gene}{gene}TTAGTTAG\n"), "--unaligned", "-g", "overlap", "-gff", "out.gff")
    with open("out.gff") as file:
        assert next(file) == "##gff-version 3\n"
        assert all(int(row[4]) - int(row[3]) < len(gene) for row in map(str.split, file) if row[6] == "+")
