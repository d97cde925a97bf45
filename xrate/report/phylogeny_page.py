"""A tree search's results as an HTML page."""

from xrate.analysis.phylogeny.results import Phylogeny
from xrate.formats.files import write_text
from xrate.formats.tables import element
from xrate.report import page
from xrate.report.drawing.trees import draw_phylogram, draw_site_rates
from xrate.report.phylogeny import candidates_table, estimates_text, headline_facts, partitions_table, tests_table


def _table(rows: list[list[str]]) -> str:
    return page.table(rows[0], rows[1:])


def _models(found: Phylogeny) -> list[str]:
    if len(found.partitions) == 1:
        (only,) = found.partitions
        ranking = page.note("The models were fitted on the first tree of the search. The lowest BIC is the best.")
        return [ranking, _table(candidates_table(only))] if only.candidates else []
    parts = [_table(partitions_table(found))]
    for each in found.partitions:
        ranking = _table(candidates_table(each)) if each.candidates else ""
        parts.append(page.folded(f"{each.name}: {each.model}", page.note(estimates_text(each)) + ranking))
    return parts


def write_page(found: Phylogeny, path: str, command: str = "") -> None:
    facts = "".join(element("p", f"{name}: {fact}") for name, fact in headline_facts(found).items())
    caption = "The maximum-likelihood tree. The bar is in substitutions per site."
    rejection = page.note("A p-value below 0.05 rejects a tree as the best one.")
    sections = {
        "Tree": [
            page.picture(draw_phylogram(found.tree), caption),
            page.folded("Newick", element("pre", found.newick)),
        ],
        "Models": _models(found),
        "Other trees": [_table(tests_table(found)), rejection] if found.tests else [],
        "Rates": [page.picture(draw_site_rates(found.site_rates()), "The posterior mean rate of each column.")],
        "Command": [element("pre", command)] if command else [],
    }
    write_text(path, page.document(f"The tree of {found.alignment.name}", facts, sections))
