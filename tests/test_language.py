"""Reading and writing grammars: expressions, macros, Scheme, and errors that point at their line."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from builders import DNA, FIVE, LOOP, ROOT, UNIFORM, chain, grammar, load, load_file, read, rule, stockholm, write
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import gamma

from xrate.infer.weights import Weights
from xrate.language.context import MacroContext
from xrate.language.macros import Expander
from xrate.language.presets import preset_names, preset_path
from xrate.language.reader import GrammarFile
from xrate.language.sexpr import format_item, parse_sexpr
from xrate.language.writer import format_grammars
from xrate.model.errors import GrammarError

DATA = read(stockholm(["acgaaa", "acgaat", "acgaaa", "acgaaa", "acg-aa"], FIVE.replace("ABC", "")))


def expand(text, **context):
    forms = Expander(parse_sexpr("(alphabet (token (x y)))" + text, "in.eg"), MacroContext([DATA], **context)).run()
    return " ".join(map(format_item, forms[1:]))


def value_of(expression):
    loaded = load(grammar("(parametric) (rate (a 2) (b 3) (c 5))", rule("S", "", expression)))
    for each in (loaded, load(format_grammars([loaded]))):
        yield Weights(each).at(each.parameters.values)[0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a b + c", 11),
        ("a / b c", 10 / 3),
        ("a / b / c", 2 / 15),
        ("a / (b * c) + .5", 2 / 15 + 0.5),
        ("(a + b) * (c ^ -1)", 1),
        ("const a * # b 1e-1", 0.6),
        ("((a + 2) ^ 0.5)", 2),
        ("(beta-quantile a a 0.5)", 0.5),
        ("(gamma-class 0.5 4 4)", 2.8944),  # Yang 1994
    ],
)
def test_expressions(expression, expected):
    assert list(value_of(expression)) == pytest.approx([expected] * 2, rel=1e-4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(&define N 2) (&foreach-integer I (1 (&+ N 1)) (&cat s I))", "s1 s2 s3"),
        ("(&foreach-token A (&foreach B (1 (2 3)) (A B)))", "(x 1) (x (2 3)) (y 1) (y (2 3))"),
        ("(&foreach-node N N) / (&foreach-branch N N)", "root AB A B C DE D E / AB A B C DE D E"),
        ("(&foreach-leaf N N) / (&foreach-ancestor N N)", "A B C D E / root AB DE"),
        ("&TOKENS &COLUMNS &NODES #BRANCHES &LEAVES &ANCESTORS", "2 6 9 8 5 4"),
        ("(&div 1 4) (&mod 7 3) (&int 2.9) (&sub 1 3) (&mul 2 2.5) (&chr (&sum (&ord a) 1))", "0.25 1 2 -2 5 b"),
        ("(&eq (a b) (a b)) (&neq 1 1.0) (&and 1 (&not 0)) (&or 0 0) (&geq 2 2) (&lt 3 2)", "1 1 1 0 1 0"),
        ("(&if 0 (&div 1 0) (a b)) (&? 1 () x)", "(a b) ()"),
        ("(x (. a b) (/ 1.0 4) (? (= a a) p q))", "(x ab 0.25 p)"),
        (
            "(state (- a)) (label (. <)) (pgroup ((cat 0.5) (int 1)))",
            "(state (- a)) (label (. <)) (pgroup ((cat 0.5) (int 1)))",
        ),
        ("(&macro twice (X) X X) (&twice (a b))", "(a b) (a b)"),
        ("(&lookup b ((a 1) (b (2 3)))) (&item 2 (p q))", "(2 3) q"),
        ("(&rounded-frequency 0.25 x) &LABELS (&foreach-label L L)", "0.5 0"),
        ("(&translate t g a) (&translate AUG)", "* M"),
        ('"a b" t nil 001 [x] it\'s ; comment', '"a b" t nil 001 [x] it\'s'),
        (
            "(&scheme-discard (define (square x) (* x x))) (&scheme (map square (iota 3 1)) 'a '(b (&cat c d)))",
            "(1 4 9) a (b cd)",
        ),
        ("(&scheme (let* ((a 2) (b (+ a 1))) (cond ((> a b) 'no) (else (list-ref '(p q r) a)))))", "r"),
    ],
)
def test_macros(text, expected):
    assert expand(text) == expected


def test_options_and_the_genetic_code_come_from_outside():
    text = "(&option SIZE 3) SIZE (&translate t g a)"
    assert expand(text, settings={"size": "5"}, genetic_code="vertebrate_mitochondrial") == "5 W"


def test_frequencies_are_counted_by_position_without_gaps():
    values = load(
        grammar("(const-rate (all (&frequency a)) (third (&frequency t 3 3)))", LOOP, chain("X")), DATA
    ).parameters.values
    assert values == pytest.approx({"all": 18 / 29, "third": 0.1})


def test_gamma_medians():
    medians = gamma.ppf([0.125, 0.375, 0.625, 0.875], 0.5)
    found = expand("(&scheme (use-modules (srfi srfi-1)) (discrete-gamma-medians 0.5 0.25 4))")
    np.testing.assert_allclose(np.array(found.strip("()").split(), float), 2 * medians / medians.mean())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(&scheme (define (f) (f)) (f))", "recurses too deeply"),
        ("(&scheme (define (f n) (if (= n 0) 0 (+ (f (- n 1)) (f (- n 1))))) (f 40))", "more than 1,000,000 steps"),
        ('(&scheme (system "touch x"))', "has no 'system'"),
        ('(&scheme (open-output-file "x"))', "has no 'open-output-file'"),
        ('(&scheme (load-from-path "other.scm"))', "only the built-in"),
        ("(&scheme (iota 1e12))", "grew too long"),
        ("(&scheme (expt 10 1000))", "Scheme code failed"),
        ("(&foreach-integer I (1 100000) (&foreach-integer J (1 100000) x))", "more than 5,000,000 lists"),
        (f"(&foreach-integer I (1 9999) (&foreach-integer J (1 99) (&define A ({'x ' * 9999}))))", "5,000,000 lists"),
        (f"(&define A ({'x ' * 9999})) (&foreach-integer I (1 30) (&define A (A A)))", "5,000,000 lists"),
        (f"(&foreach-integer I (1 999999) (&define A (&cat {'x' * 9000} I)))", "5,000,000 lists"),
        ("(to ((&cat &cat Neutral)))", "would read as a macro"),
        ("(&macro again () (&again)) (&again)", "nested too deeply"),
        ("(&define A xx) (&foreach-integer I (1 99) (&define A (&cat A A)))", "more than 10,000 characters"),
        ("(&foreach-token X (&foreach-token X X))", "already the variable"),
        ("(" * 200, "nested more than 100 deep"),
    ],
    ids=lambda text: text[:60],
)
def test_a_grammar_cannot_run_away(text, cause):
    with pytest.raises(GrammarError, match=cause):
        expand(text)


def test_a_large_file_cannot_be_included_without_end(xrate):
    write("large.inc", ";" * 1_000_000)
    assert "too many includes" in xrate.error("--check", "-g", write("in.eg", '(&include "large.inc")' * 100))


def test_a_file_cannot_include_itself(xrate):
    assert "too many includes" in xrate.error("--check", "-g", write("in.eg", '(&include "in.eg")'))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (rule("S*", "Sx"), "unknown nonterminal 'Sx'; did you mean"),
        (rule("T", "Z T*"), "no chain has the terminal 'Z'"),
        (rule("T", "X S"), "must have T* once"),
        (rule("T", "S*"), "may appear only in the emit rule"),
        (rule("S", "S"), "mixes null, emit and bifurcation"),
        (rule("T", "", "kapa") + "(rate (kappa 1))", "undefined parameter 'kapa'; did you mean 'kappa'?"),
        (rule("T", "", "-1"), "not negative"),
        (rule("T", "", "1 - 0.5"), "no subtraction"),
        (rule("T", "", "2 *"), "lacks its last operand"),
        ("(rate (r 1) (r 2))", "defined twice"),
        ("(chain (terminal (Y)))", "needs a (update-policy ...)"),
        ("(chain (update-policy rev) (terminal (Y)) (initial (state (z)) (prob 1)))", "'z' is not a token"),
        ("(chain (update-policy rev) (terminal (A B C D E F G)))", "more than 4,096 states"),
        ("(&foreach-tokn X X)", "did you mean '&foreach-token'?"),
        ("(&foreach K (1 2) (rate (r (&div K 0))))", "(&div 1 0) has no value"),
        ("(&foreach K (1 2) " + rule("S*", "(&cat N K)") + ")", "unknown nonterminal 'N1'"),
        ('(name "open', "never closed"),
        ("(nonterminal (name S) (vote (profile P) (left 0)))", "unknown profile 'P'"),
    ],
)
def test_an_error_names_file_line_and_cause(xrate, fault, cause):
    text = f"{DNA}(grammar (name test)\n{LOOP}{fault}\n{chain('X')})"
    message = xrate.error(write("in.stk", stockholm("aaa")), "-g", write("in.eg", text))
    assert message.startswith("in.eg:6: ")
    assert cause in message


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_is_clean_and_survives_writing(xrate, name):
    assert xrate("--check", "-g", name).out.endswith("no problems found\n")
    file = GrammarFile.open(name)
    text = format_grammars(file.grammars(MacroContext([DATA])))
    assert format_grammars([load(text)]) == text
    for option in map(str.lower, file.options):
        with pytest.raises(GrammarError, match=f"the option {option} .*takes"):
            file.grammars(MacroContext([DATA], {option: parse_sexpr("no value")}))
    assert re.search(rf"^{name} +\S", xrate("--list-presets").out, re.M)


def test_the_presets_features_are_sequence_ontology_terms(tmp_path):
    if not shutil.which("gt"):
        pytest.skip("GenomeTools is not installed")
    texts = [Path(preset_path(name)).read_text() for name in preset_names()]
    types = set(re.findall(r"\(type (\w+)\)", "".join(texts)))
    assert {"CDS", "conserved_region"} < types
    lines = [f"chr\txrate\t{name}\t1\t9\t.\t+\t0\t.\n" for name in sorted(types)]
    path = write(tmp_path / "types.gff", "##gff-version 3\n" + "".join(lines))
    outcome = subprocess.run(["gt", "gff3validator", "-typecheck", "so", path], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr


def test_the_originals_grammars_survive_writing(conformance, monkeypatch):
    monkeypatch.chdir(conformance)
    context = MacroContext([read((conformance / "inputs/dna_named.stk").read_text())])
    for path in [*Path("features").glob("*.eg"), Path("grammars/simgenome.eg"), Path("grammars/ecm-tokenized.eg")]:
        text = format_grammars(GrammarFile.open(str(path)).grammars(context))
        assert format_grammars(GrammarFile(text).grammars()) == text


@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])))
def test_any_atom_reads_back(text):
    assert parse_sexpr(format_item(["x", text])) == [["x", text]]


@given(st.data())
def test_a_damaged_grammar_raises_only_our_error(data):
    tokens = re.findall(r"[()]|[^\s()]+", grammar("(rate (r 1))", LOOP, chain("X", rates={"ac": 1})))
    for _ in range(2):
        tokens[data.draw(st.integers(0, len(tokens) - 1))] = data.draw(
            st.sampled_from(["", "()", "0", "X", "(&if)", "(a)", "r"])
        )
    try:
        loaded = load(" ".join(tokens))
    except GrammarError as error:
        assert error.path == "in.eg"
    else:
        assert format_grammars([load(format_grammars([loaded]))]) == format_grammars([loaded])


def test_a_grammar_saved_on_windows_reads_the_same(xrate):
    Path("windows.eg").write_bytes(b"\xef\xbb\xbf; caf\xe9\r\n" + UNIFORM.replace("\n", " \t\r\n").encode())
    assert format_grammars([load_file("windows.eg")]) == format_grammars([load(UNIFORM)])


def test_a_bare_chain_is_a_point_substitution_model(xrate):
    assert xrate.score(stockholm(["aa", "aa", "ag"]), DNA + chain("X")) == pytest.approx(-2.89224 - 5.80952, abs=1e-4)


def test_check_describes_and_finds_problems(xrate):
    faults = rule("Lost", "") + rule("Trap", "Trap") + rule("S*", "Trap", 0.5) + "(update-rats 0) (rate (spare 1))"
    report = xrate("--check", "-g", write("in.eg", grammar(LOOP, faults, chain("X", [0.5] * 4)))).out
    for expected in (
        "grammar test: HMM",
        "chain (X): irrev, 4 states, 12 mutations",
        "cost per column: 16 multiplications",
        "in.eg:5: nonterminal Lost is unreachable",
        "in.eg:6: nonterminal Trap is never-ending",
        "the rules of S sum to 2.5, not 1",
        "the initial probabilities of (X) sum to 2, not 1",
        "in.eg:8: unknown clause 'update-rats' is ignored; did you mean 'update-rates'?",
        "parameter spare is never used",
    ):
        assert expected in report
    assert "grammar pfold: SCFG" in xrate("--check", "-p", "pfold").out


@pytest.mark.parametrize("path", sorted((ROOT / "tests/stored").glob("*.eg")), ids=lambda path: path.name)
def test_grammars_that_earlier_releases_wrote_still_give_their_score(xrate, path):
    recorded = float(re.search(r"final-bits (\S+)\)", path.read_text())[1])
    outcome = xrate(ROOT / "data/hairpin.stk", "-g", path, "-s")
    assert (outcome.score(), outcome.err) == (pytest.approx(recorded, abs=2e-4), "")
