"""Mutation fuzzing of the readers: `python tests/fuzz.py TARGET SECONDS [SEED]`.

A reader may accept a text or raise `XrateError`. Any other exception, a slow case, or a value that does not survive
being written and read again is a finding: its input is saved in the current folder, and the exit status is 1.
"""

import logging
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path

from builders import FIVE, ROOT, UNIFORM, read_alignments, stockholm
from samples import MOTIFS, NEXUS_SETS, NEXUS_TREES, SAVED_AS

from xrate.formats.annotation import read_intervals
from xrate.formats.files import PASS_THROUGH, read_text
from xrate.formats.maf import Region, open_genome
from xrate.formats.motifs import read_motif
from xrate.formats.newick import format_newick, parse_newick
from xrate.formats.partitions import check_partitions, read_partitions
from xrate.formats.stockholm import format_stockholm, parse_stockholm
from xrate.formats.stockholm_writer import MISSING_MARKS
from xrate.formats.trees import named_like_rows, parse_tree
from xrate.infer.model import Model
from xrate.language.context import MacroContext
from xrate.language.reader import GrammarFile
from xrate.language.writer import format_grammars
from xrate.model.errors import Origin, XrateError

SLOW_SECONDS = 20
TOKEN = re.compile(r"[\w.&#=*-]+|\s+|.", re.DOTALL)
AWKWARD = [
    *"()[]{}'\";:,#>=?*-.\\/&\n\t\r \0\x0c\x1c\x85\xa0\u2028\ufeff\udcff\u00b2\u0663\u00df\u0130",
    *("//", "()", "''", "0", "-1", "1e999", "1e-999", "nan", "inf", "9" * 20, "9" * 5000, "1/" * 40, "(" * 300),
]
CONTEXT = MacroContext(list(parse_stockholm(stockholm(["acgtac"] * 5, FIVE).splitlines())))
SPECIES = parse_newick("(human:1,mouse:1);")
SCHEME = """(&define N 3) (&macro twice (X) X X) (&option K 2)
(&scheme (define (f n) (if (< n 2) 1 (* n (f (- n 1))))) (define xs (map f (iota 4)))
 (let* ((a (cons 1 '(2 3))) (b (append a xs))) (cond ((null? b) '()) (else (list 'meta (apply + b) (list-ref b 2))))))
(&foreach-integer I (1 N) (&if (&eq I K) (&cat a I) (&div (&sum I 1) (&mod I 2)))) (&foreach-branch B (&twice B))
(meta (&frequency a 1 3) (&translate a c g) (&lookup a ((a 1))) (&item 1 (x y)) (&chr (&ord a)) &COLUMNS)
(meta (&scheme (discrete-gamma-medians 1 1 4) (string-append "a" (number->string (expt 2 3)))))"""

AWKWARD_TREES = [
    "[&R] 3(('it''s a':1e-1[&x=1], B :2)95/100:3,(C)name:4,\n(,))0.5:0;(A,B);",
    "4 1\n((a#1,b{x}:1) $2 :0.1,(3 '#1',S#1#c)9:2 #3) '>.1<.2';",
    "#NEXUS\n" + NEXUS_TREES,
]
WITH_EXTRAS = [
    SAVED_AS["nexus"] + NEXUS_TREES + NEXUS_SETS,
    SAVED_AS["fasta"] + "(human,mouse,chicken);\n",
    "#3\t1\n>ss_pred\nCHH\n>101\nMKV\n>101\nMaK-\n",
    "2 3 G P\nG 2 1 2\na  ACG\nb  A.T\n2 1 3\n1\n(1,2);\n",
]
ANNOTATION = """c\t1\t30\tg\t0\t-\t2\t28\t0\t2\t7,9,\t0,20,
c\tx\tCDS\t3\t9\t.\t+\t0\tID=a
585 g c + 1 30 2 28 2 1,21, 8,30, 0 G cmpl cmpl 0,0,
"""
LATER_BLOCKS = """
a
s human.chr1 870 4 - 1000 AC-GT
s human.chr2 5 5 + 10 ACNGT
e mouse.chr7 1 2 + 900 I

a
s mouse.chr7 0 3 + 900 ACG
s human.chr1 121 3 + 1000 ACG
"""


def must_not_fail(function, *arguments):
    try:
        return function(*arguments)
    except XrateError as error:
        raise AssertionError(f"our own output was refused: {error}") from error


def alignment_file(path, format):
    for unaligned in (False, True):
        for alignment in read_alignments([path], format=format, unaligned=unaligned, on_error=lambda error: None):
            text = format_stockholm(alignment)
            (again,) = must_not_fail(list, parse_stockholm(text.split("\n")))
            assert (again.gc, again.gr) == (alignment.gc, alignment.gr)
            assert set(again.gs) >= set(alignment.gs)
            for name, row in alignment.rows.items():
                assert again.rows[name] == row or set(row) & set(MISSING_MARKS)


def newick(path):
    tree = parse_tree(read_text(path))
    again = must_not_fail(parse_newick, format_newick(tree))
    assert (again.parents, again.names, again.supports) == (tree.parents, tree.names, tree.supports)
    assert again.labels == tree.labels
    assert len(set(tree.display_names)) == len(tree)
    assert len(named_like_rows(tree, ["a", "b", "C"])) == len(tree)


def partitions(path):
    check_partitions(read_partitions(path, 24), 24, Origin(path))


def motif(path):
    assert all(len(counts) == 4 for counts in read_motif(path))


def maf(path):
    alignment_file(path, "maf")
    for region in (None, Region("chr1", 103, 112)):
        (file,) = open_genome([(path, path)], SPECIES, region=region)
        for fragment in file.fragments(SPECIES):
            assert len(set(map(len, fragment.rows.values()))) == 1


def grammar(path):
    grammars = GrammarFile.open(path).grammars(CONTEXT)
    for each in grammars:
        Model(each)
    must_not_fail(lambda: GrammarFile(format_grammars(grammars)).grammars(CONTEXT))


def grammar_seeds():
    paths = [*sorted(ROOT.glob("tests/stored/*.eg")), *sorted(ROOT.glob("grammars/*.eg"))]
    texts = [path.read_text() for path in paths]
    quick = [text for text in texts if len(text) < 12_000 and not re.search("codon|protein|amino", text)]
    return [*quick, *[UNIFORM.replace("(name test)", "(name test)" + SCHEME)] * 4]


def saved_as(*formats):
    return [text for name, text in SAVED_AS.items() if name.startswith(formats)]


TARGETS = {
    "stockholm": (
        partial(alignment_file, format="stockholm"),
        lambda: [*saved_as("stockholm"), *(path.read_text() for path in sorted(ROOT.glob("data/*.stk")))],
    ),
    "newick": (newick, lambda: [FIVE, *AWKWARD_TREES]),
    "partitions": (partitions, lambda: ["#NEXUS\n" + NEXUS_SETS, "DNA, a = 1-12\\2, 2-12/2\nGTR{1/2}, b = 13-24\n"]),
    "motif": (motif, lambda: list(MOTIFS.values())),
    "annotation": (read_intervals, lambda: [ANNOTATION]),
    "maf": (maf, lambda: [SAVED_AS["maf"] + LATER_BLOCKS]),
    "grammar": (grammar, grammar_seeds),
    "others": (
        partial(alignment_file, format=None),
        lambda: [*saved_as("fasta", "a2m", "clustal", "phylip", "nexus"), *WITH_EXTRAS],
    ),
}


def mutated(seeds, rng):
    """One to eight edits, each to tokens, lines or characters."""
    text = rng.choice(seeds)
    for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 8])):
        split = rng.choice([TOKEN.findall, TOKEN.findall, partial(str.splitlines, keepends=True), list])
        parts, donor = split(text) or [""], split(rng.choice([text or " ", rng.choice(seeds)]))
        start, taken = rng.randrange(len(parts)), rng.randrange(len(donor))
        end = rng.choices([start, start + 1, start + rng.randint(2, 9), len(parts)], [8, 16, 4, 1])[0]
        parts[start:end] = rng.choice(
            [[], [rng.choice(AWKWARD)], [donor[taken]], donor[taken : taken + rng.randint(2, 9)], parts[start:end] * 2]
        )
        text = "".join(parts)
    return text


def fuzz(target, seed, folder):
    """Endless (text, None) for a case that passed, or (text, exception) for a finding."""
    check, seeds = TARGETS[target][0], TARGETS[target][1]()
    rng, path = random.Random(seed), Path(folder, "case")
    while True:
        text = mutated(seeds, rng)
        path.write_text(text, "utf-8", PASS_THROUGH, newline="")
        try:
            check(str(path))
        except XrateError:
            pass
        except Exception as problem:
            yield text, problem
            continue
        yield text, None


def too_slow(*_):
    raise RuntimeError(f"a case took more than {SLOW_SECONDS} s of processor time")


def main(target, seconds, seed="1"):
    logging.disable()
    signal.signal(signal.SIGVTALRM, too_slow)
    deadline, seen, cases = time.monotonic() + float(seconds), set(), 0
    with tempfile.TemporaryDirectory() as folder:
        outcomes = fuzz(target, int(seed), folder)
        while time.monotonic() < deadline:
            signal.setitimer(signal.ITIMER_VIRTUAL, SLOW_SECONDS)
            text, problem = next(outcomes)
            cases += 1
            if problem is None:
                continue
            frame = traceback.extract_tb(problem.__traceback__)[-1]
            if (place := f"{Path(frame.filename).name}:{frame.lineno} {str(problem)[:25]}") not in seen:
                seen.add(place)
                Path(name := f"finding-{target}-{seed}-{cases}.txt").write_text(text, "utf-8", PASS_THROUGH)
                print(f"{name}: {place}: {problem!r:.300}", flush=True)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(f"{target}, seed {seed}: {cases:,} cases, {len(seen)} findings")
    return bool(seen)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
