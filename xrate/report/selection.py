"""A study of selection as text, tables and JSON."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress

from xrate.analysis.selection.collection import Selection
from xrate.analysis.selection.results import CONFIDENT, SIGNIFICANT, GeneSelection, ModelFit, SelectionTest
from xrate.formats.files import replacing
from xrate.formats.tables import number_cell, printable, tab_separated, text_table
from xrate.model.errors import plural

MISSING = "NA"
_WIDTH = 110
_TIE = "\N{NO-BREAK SPACE}"
_DIVERGENCE = ["t", "n_sites", "s_sites", "dn", "ds", "omega"]
_POSTERIORS = ["probability", "omega", "omega_se"]
_SITE_TESTS = ["alpha", "beta", "lrt", "p", "q"]

Row = list[str]


def _log_likelihood(fit: ModelFit | None) -> str:
    return f"{fit.log_likelihood:.4f}" if fit else MISSING


def _estimates(test: SelectionTest) -> Mapping[str, float]:
    fit = test.alternative or test.null
    return fit.estimates if fit else {}


# For reading


def estimates_text(fit: ModelFit) -> str:
    return ", ".join(f"{name}{_TIE}{value:.3g}" for name, value in fit.estimates.items())


def verdict(test: SelectionTest) -> str:
    if test.alternative is None:
        return f"p = {number_cell(test.p, '.3g')} for positive selection at any site"
    text = f"LRT = {number_cell(test.lrt, '.2f')}, df = {test.df}, p = {number_cell(test.p, '.3g')}"
    return text if test.p_holm is None else f"{text}, or {test.p_holm:.3g} for testing every branch"


def sites_text(gene: GeneSelection, test: SelectionTest) -> str:
    """The codons that stand out, or "" if the test says nothing of that."""
    if "probability" in test.sites:
        values = test.sites["probability"]
        title = f"Codons above {CONFIDENT}"
        style = ".3f"
    elif "p" in test.sites:
        values = test.sites["p"]
        title = f"Positively selected codons with p < {SIGNIFICANT}, uncorrected"
        style = ".2g"
    else:
        return ""
    listed = [f"{gene.residues[codon - 1]}{codon}{_TIE}({values[codon - 1]:{style}})" for codon in test.selected]
    if listed and not test.is_significant:
        title += ", though the test is not significant"
    return f"{title}: {', '.join(listed) or 'none'}"


def _indented(text: str, depth: int) -> str:
    filled = textwrap.fill(text, _WIDTH, initial_indent=" " * depth, subsequent_indent=" " * (depth + 2))
    return filled.replace(_TIE, " ") + "\n"


def _test_text(gene: GeneSelection, test: SelectionTest) -> str:
    title = f"{test.test} on {printable(test.branch)}" if test.branch else test.test
    if test.error:
        return f"  {title}: failed\n"
    text = f"  {title}: {verdict(test)}\n"
    for fit in filter(None, (test.null, test.alternative)):
        text += _indented(f"{fit.model}: lnL {fit.log_likelihood:.3f}; {estimates_text(fit)}", 4)
    if sites := sites_text(gene, test):
        text += _indented(sites, 4)
    return text


def _branches_text(tests: Sequence[SelectionTest]) -> str:
    rows = [["branch", "test", "LRT", "p", "corrected"]]
    for test in tests:
        numbers = number_cell(test.lrt, ".2f"), number_cell(test.p, ".3g"), number_cell(test.p_holm, ".3g")
        rows.append([printable(test.branch), test.test, *numbers])
    return textwrap.indent(text_table(rows), "  ")


def gene_text(gene: GeneSelection) -> str:
    """Tests of each branch get a line apiece, and more only if they are significant."""
    text = f"{printable(gene.gene)}: {plural(gene.sequences, 'sequence')}, {plural(gene.codons, 'codon')}\n"
    if of_branches := [test for test in gene.tests if test.branch]:
        text += _branches_text(of_branches)
    shown = [test for test in gene.tests if test.is_significant or not test.branch]
    return text + "".join(_test_text(gene, test) for test in shown) + "\n"


def closing_lines(study: Selection) -> list[str]:
    return [
        f"{name}: {study.significant[name]:,} of {plural(made, 'test')} significant, with a false discovery rate of 5%"
        for name, made in study.made.items()
    ]


# Tables


def _tests_of(gene: GeneSelection) -> Sequence[SelectionTest]:
    return gene.tests or [SelectionTest(MISSING, error=gene.error)]


def result_rows(study: Sequence[GeneSelection]) -> Iterator[Row]:
    """A header, and a row for each test of each gene. The estimates are the alternative's."""
    parameters: dict[str, float] = {}
    has_branches = False
    for gene in study:
        for test in gene.tests:
            parameters |= _estimates(test)
            has_branches |= bool(test.branch)
    header = ["gene", "test", "branch", "sequences", "codons", "lnl_null", "lnl_alt", "lrt", "df", "p", "p_holm", "q"]
    header.append("sites")
    is_shown = [has_branches or name not in ("branch", "p_holm") for name in header]
    estimate_names = [f"fitted_{name}" if name in header or name == "status" else name for name in parameters]
    yield [*compress(header, is_shown), *estimate_names, "status"]

    for gene in study:
        for test in _tests_of(gene):
            row = [gene.gene, test.test, test.branch or MISSING, number_cell(gene.sequences or None)]
            row += [number_cell(gene.codons or None), _log_likelihood(test.null), _log_likelihood(test.alternative)]
            row += [number_cell(test.lrt, ".4f"), *map(number_cell, (test.df, test.p, test.p_holm, test.q))]
            row.append(str(len(test.selected)) if test.sites.keys() & {"probability", "p"} else MISSING)
            estimates = [number_cell(_estimates(test).get(name)) for name in parameters]
            yield [*compress(row, is_shown), *estimates, test.error or "ok"]


def site_rows(study: Sequence[GeneSelection]) -> Iterator[Row]:
    """A header, and a row for each codon under each test that has sites."""
    kinds = {(bool(test.branch), "p" in test.sites) for gene in study for test in gene.tests if test.sites}
    has_branches = any(of_branch for of_branch, _ in kinds)
    columns = _POSTERIORS + _SITE_TESTS if any(has_p for _, has_p in kinds) else _POSTERIORS
    titles = ["gene", "test", "branch"] if has_branches else ["gene", "test"]
    yield [*titles, "codon", "residue", "reference", "position", *columns]

    for gene in study:
        positions = list(map(number_cell, gene.positions))
        for test in (each for each in gene.tests if each.sites):
            names = [gene.gene, test.test, test.branch or MISSING][: len(titles)]
            values = [test.sites[name].tolist() if name in test.sites else [None] * gene.codons for name in columns]
            for codon, (residue, position, *own) in enumerate(zip(gene.residues, positions, *values, strict=True), 1):
                yield [
                    *names,
                    str(codon),
                    residue,
                    gene.reference,
                    position,
                    *(number_cell(each, ".4g") for each in own),
                ]


def branch_rows(study: Iterable[GeneSelection]) -> Iterator[Row]:
    yield ["gene", "branch", *_DIVERGENCE]
    for gene in study:
        for names, *values in gene.branches:
            yield [gene.gene, *names, *map(number_cell, values)]


def pair_rows(study: Iterable[GeneSelection]) -> Iterator[Row]:
    yield ["gene", "first", "second", *_DIVERGENCE]
    for gene in study:
        for names, *values in gene.pairs:
            yield [gene.gene, *names, *map(number_cell, values)]


def write_table(rows: Iterable[Row], path: str) -> None:
    with replacing(path) as file:
        file.writelines(map(tab_separated, rows))


def write_json(study: Iterable[GeneSelection], path: str) -> None:
    """A list, with each gene on a line of its own."""
    with replacing(path) as file:
        separator = "["
        for gene in study:
            file.write(f"{separator}\n{json.dumps(gene.summary(), allow_nan=False)}")
            separator = ","
        file.write("\n]\n")
