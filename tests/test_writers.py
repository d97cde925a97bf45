"""What xrate writes reads back in xrate, in Biopython, and in the programs that people pass it to."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from Bio import AlignIO
from builders import read, read_alignments, stockholm, write

from xrate.formats.alignments import HOLDS_ONE, OUTPUT_FORMATS, alignment_text, alignments_text
from xrate.formats.newick import format_newick, parse_newick
from xrate.formats.stockholm import format_stockholm
from xrate.model.alignment import Alignment
from xrate.model.errors import XrateError

pytestmark = pytest.mark.usefixtures("xrate")

BIOPYTHON_NAMES = {"a2m": "fasta", "phylip": "phylip-relaxed"}
NAMES = ["a", "a_rather_long_name/1-130", "3", "it's"]


def drawn(letters):
    rng = np.random.default_rng(1)
    return Alignment({name: "".join(rng.choice(list(letters), 130)) for name in NAMES})


def saved(alignment, format):
    return write("out", "".join(alignment_text(alignment, format)))


def run(program, *words):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed; .ci/run names its Debian package")
    done = subprocess.run([program, *words], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("letters", ["ACGTN-", "ACGU-", "ACDEFGHIKLMNPQRSTVWYX-"])
@pytest.mark.parametrize("format", OUTPUT_FORMATS)
def test_rows_read_back(format, letters):
    alignment = drawn(letters)
    (again,) = read_alignments([saved(alignment, format)])
    assert again.rows == alignment.rows
    records = AlignIO.read("out", BIOPYTHON_NAMES.get(format, format))
    assert {record.id: str(record.seq) for record in records} == alignment.rows


@pytest.mark.parametrize("format", OUTPUT_FORMATS)
def test_rows_of_digits_read_back(format):
    (again,) = read_alignments([saved(drawn("01-"), format)])
    assert again.rows == drawn("01-").rows


@pytest.mark.parametrize("format", OUTPUT_FORMATS)
def test_missing_data_and_gaps_keep_their_meaning(format):
    (again,) = read_alignments([saved(Alignment({"a": "ACGT", "b": "A*._"}), format)], format=format)
    assert re.fullmatch(r"A\*[-._]{2}", again.rows["b"])


def test_a2m_has_small_letters_only_for_insertions():
    for rows, written in [(["ac-t", "a.gT"], ["AC-T", "A-GT"]), (["Ac-T", "A.GT"], ["Ac-T", "A.GT"])]:
        (again,) = read_alignments([saved(Alignment(dict(zip("ab", rows, strict=True))), "a2m")], format="a2m")
        assert list(again.rows.values()) == written


def test_nexus_keeps_the_tree_and_the_partitions():
    tree = parse_newick("[&R] ((a:1,3:2) #1:1,'it''s'{x}:1,a_rather_long_name/1-130:1);")
    partitions = {"odd ones": np.arange(0, 130, 2), "even": np.arange(1, 130, 2)}
    (again,) = read_alignments([saved(replace(drawn("ACGT"), tree=tree, partitions=partitions), "nexus")])
    assert format_newick(again.tree) == format_newick(tree)
    assert list(again.partitions) == ["odd_ones", "even"]
    np.testing.assert_array_equal(list(again.partitions.values()), list(partitions.values()))
    assert len(AlignIO.read("out", "nexus")) == 4


@pytest.mark.parametrize("format", OUTPUT_FORMATS)
def test_several_alignments_in_a_file(format):
    both = [drawn("ACGT"), drawn("AC")]
    if format in HOLDS_ONE:
        with pytest.raises(XrateError, match="holds only one alignment"):
            next(alignments_text(both, format))
    else:
        write("out", "".join(alignments_text(both, format)))
        assert [each.rows for each in read_alignments(["out"])] == [each.rows for each in both]


def test_codeml_and_iqtree_read_our_phylip():
    rows = {"a": "ATGAAACCCGGGTTT", "a_rather_long_name": "ATGAAG***GGGTTC", "c": "ATGAAA...GGATTT"}
    saved(Alignment(rows), "phylip")
    write("tree", "3 1\n(a,a_rather_long_name,c);\n")
    write("codeml.ctl", "seqfile = out\ntreefile = tree\noutfile = fit\nseqtype = 1\nmodel = 0\nNSsites = 0\n")
    run("codeml")
    assert "lnL" in Path("fit").read_text()
    run("iqtree2", "-s", "out", "-m", "JC", "-n", "0", "-nt", "1")
    assert "3 sequences with 15 nucleotide sites" in Path("out.iqtree").read_text()


ODD_MARKUP = """#=GF ID two words
#=GF AC two words
#=GF GA none
#=GFX no markup
#=GS A DE one
#=GS A DE two
#=GS A WT 0.5
#=GS B WT heavy
#=GS root NOTE of a node
#=GS elsewhere NOTE of nothing
#=GR A::B XX ................
#=GR nowhere XX ................
#=GC YY \u00e9..............."""


def odd_alignment():
    rows = ["GGGACGUAUGCAUCCC", "GGGAC!UA?G*AUCCC", "~~~ACG~~UGCAUC~~"]
    return read(stockholm(rows, extra=ODD_MARKUP, SS_cons="<<<..........>>>"))


def test_markup_that_is_set_aside_comes_back():
    alignment = odd_alignment()
    text = format_stockholm(alignment)
    again = read(text)
    assert (again.gr, again.gc) == (alignment.gr, alignment.gc)
    assert again.gs[: len(alignment.gs)] == alignment.gs
    assert list(again.rows.values())[1:] == ["GGGAC*UANG*AUCCC", "~~~ACG**UGCAUC~~", "*" * 16, "*" * 16]
    assert format_stockholm(again) == text


def test_a_grammars_own_letters_are_written_as_they_are():
    alignment = Alignment({"a": "x!?~x"})
    assert read("".join(alignment_text(alignment, tokens="x!?~"))).rows == alignment.rows


@pytest.mark.parametrize("words", [["hmmbuild"], ["cmbuild", "--noh3pri", "--p7ml"]])
def test_hmmer_and_infernal_load_whatever_the_input_was(words):
    unnamed = replace(odd_alignment(), gf=(), number=2)
    write("out.stk", "".join(alignments_text([odd_alignment(), unnamed])))
    run(*words, "model", "out.stk")
    assert set(re.findall(r"^NAME +(.*)", Path("model").read_text(), re.M)) == {"two_words", "Alignment2"}
