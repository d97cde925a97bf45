"""Trees as PAML, HyPhy and NEXUS programs write them, and their names against an alignment's."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xrate.formats.newick import format_newick
from xrate.formats.trees import named_like_rows, parse_tree
from xrate.model.errors import Origin, TreeError


def marked(tree):
    return {tree.display_names[node]: label for node, label in enumerate(tree.labels) if label}


def leaves(tree):
    return [tree.names[leaf] for leaf in tree.leaves]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("((a,b) #1,c,d);", {"a::b": "1"}),
        ("((a,b)#1:0.5,c,d);", {"a::b": "1"}),
        ("((a,b):0.5 #1,c,d);", {"a::b": "1"}),
        ("((a,b):0.5#1,c,d);", {"a::b": "1"}),
        ("((a,b) '#1' :0.5,c,d);", {"a::b": "1"}),
        ('((a,b):0.5 "#2",c,d);', {"a::b": "2"}),
        ("((a,b)95 # 1,c,d);", {"a::b": "1"}),
        ("((a,b) ' #1 B(0.1, 0.3)',c,d) @0.7;", {"a::b": "1"}),
        ("((a,b) #1 '>.1<.3',c,d);", {"a::b": "1"}),
        ("((a #1,b#2),c '#1','d' #3:1);", {"a": "1", "b": "2", "c": "1", "d": "3"}),
        ("((a #0,b) #0,c,d);", {}),
        ("((a,b) $1,c,d);", {"a::b": "1", "a": "1", "b": "1"}),
        ("(((a,b #0) $2,c #3) '$1',d);", {"a::c": "1", "a::b": "2", "a": "2", "c": "3"}),
        ("((a,b) $1 #2,c $1,d);", {"a::b": "2", "a": "1", "b": "1", "c": "1"}),
        ("((a{Test},b:1{Test})n{Other}:2,c{},d);", {"a": "Test", "b": "Test", "n": "Other"}),
        ("  4  2\n\n((a,\nb) #1,c,d); / * it's a note [\n((a,c),b,d);", {"a::b": "1"}),
        ("#NEXUS\nbegin trees; translate 1 a, 2 b;\ntree t = ((1{x},2),c,d)\nEND;", {"a": "x"}),
    ],
)
def test_marks_become_labels(text, labels):
    tree = parse_tree(text)
    assert leaves(tree) == list("abcd")
    assert set(tree.names) <= {"", "n", *"abcd"}
    assert marked(tree) == labels
    assert bool(tree.labels) == bool(labels)
    assert parse_tree(format_newick(tree)).labels == tree.labels


@pytest.mark.parametrize(
    "names",
    [
        ["S1#1#chr1", "S1#2#chr1", "Cgu/Can_colobus"],
        ["HG2#1", "HG2#2", "HG3#1"],
        ["6259_5#17", "6260_1#4", "reference"],
        ["clone #1", "clone #2", "c"],
        ["a$1", "b{x}y", "5'UTR"],
    ],
)
def test_names_with_signs_stay_names(names):
    tree = parse_tree(f"({','.join(names)});")
    assert (leaves(tree), tree.labels) == (names, ())
    assert leaves(parse_tree(format_newick(tree))) == names


@given(
    st.lists(st.sampled_from(["", "1", "7", "Fore", "two words", "a,b", "0.5"]), min_size=6, max_size=6), st.booleans()
)
def test_any_labels_read_back(labels, has_lengths):
    tree = parse_tree("(('a#1':1,b:1)95:1,(c:1)'in ner':1,d:1);")
    tree = replace(tree, labels=("", *labels) if any(labels) else ())
    if not has_lengths:
        tree = tree.with_lengths(np.full(len(tree), np.nan))
    again = parse_tree(format_newick(tree))
    assert (again.names, again.supports, again.labels) == (tree.names, tree.supports, tree.labels)


@pytest.mark.parametrize(
    ("text", "rooted", "written"),
    [
        ("[&R] (a,b,c);", True, "[&R] (a,b,c);"),
        ("[&R] ((a,b),c);", True, "((a,b),c);"),
        ("[&U] ((a,b),c);", False, "((a,b),c);"),
        ("(a,b,c);", None, "(a,b,c);"),
        ("#nexus\nbegin trees; tree * t [&lnP=1] = [&r] (a,b,c); end;", True, "[&R] (a,b,c);"),
    ],
)
def test_whether_the_root_is_meant(text, rooted, written):
    tree = parse_tree(text)
    assert tree.rooted is rooted
    assert format_newick(tree) == written


@pytest.mark.parametrize(
    ("text", "rows", "names", "labels"),
    [
        ("((3,1) #1,2);", ["x", "y", "z"], ["z", "x", "y"], {"z::x": "1"}),
        ("(3,y,1);", ["x", "y", "z"], ["z", "y", "x"], {}),
        ("('Homo sapiens',b,c);", ["Homo_sapiens", "b"], ["Homo_sapiens", "b", "c"], {}),
        ("(HUMAN,A_B_1,c);", ["Human", "a/b.1"], ["Human", "a/b.1", "c"], {}),
        ("(a#1,b{x},c);", ["a#1", "b{x}", "c"], ["a#1", "b{x}", "c"], {}),
        ("('a #1',b#3,c#0);", ["a", "b", "c"], ["a", "b", "c"], {"a": "1", "b": "3"}),
    ],
)
def test_leaves_take_the_spelling_of_their_rows(text, rows, names, labels):
    tree = named_like_rows(parse_tree(text), rows)
    assert leaves(tree) == names
    assert marked(tree) == labels


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("(a,b,c);", ["b", "a"]),
        ("(1,2,3);", ["3", "1", "2"]),
        ("(1,2,3);", ["2", "x", "y"]),
        ("(1,2,3);", ["x", "y"]),
        ("(1,2,4);", ["x", "y", "z"]),
        ("(ab,AB,c);", ["Ab", "c"]),
        ("(ab,c);", ["Ab", "AB", "c"]),
    ],
)
def test_no_name_is_guessed(text, rows):
    tree = parse_tree(text)
    assert named_like_rows(tree, rows) is tree


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("((a,b)(c,d));", "t:1: broken tree: expected ',' before '(', at character 7 of the tree: ((a,b)(c,d));"),
        ("2 1\n(a:1 b:1);", "t:2: broken tree: branch length '1 b' is not a number (is a comma missing?), at char"),
        (">a\nACGT\n", "t:1: broken tree: this is not Newick"),
        ("#NEXUS\nbegin taxa; end;", "t: this NEXUS file has no TREES block"),
    ],
)
def test_a_broken_tree_gets_its_place(text, message):
    with pytest.raises(TreeError) as caught:
        parse_tree(text, Origin("t"))
    assert str(caught.value).startswith(message)


def test_negative_lengths_draw_one_warning(xrate):
    with open("in.fa", "w") as rows, open("in.nwk", "w") as tree:
        rows.write(">a\nAC\n>b\nAC\n>c\nAG\n")
        tree.write("(a:-2,b:-0.1,c:1);")
    outcome = xrate("in.fa", "--newick", "in.nwk", "-p", "jc69", "-s")
    assert outcome.err.count("in.nwk: the tree has 2 negative branch lengths (-2 above a)") == 1
