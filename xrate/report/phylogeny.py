"""A tree search's results as text: the summary, and the files of ancestors and rates."""

from xrate.analysis.phylogeny.results import PartitionModel, Phylogeny
from xrate.formats.fasta import format_fasta
from xrate.formats.files import replacing
from xrate.formats.tables import number_cell, tab_separated, text_table
from xrate.model.errors import plural

SUPPORT_NAMES = {"alrt": "SH-aLRT", "bootstrap": "fast bootstrap", "full_bootstrap": "full bootstrap"}
_SHOWN_PARAMETERS = 24

Table = list[list[str]]


def candidates_table(partition: PartitionModel) -> Table:
    rows = [["model", "log-likelihood", "parameters", "BIC", "above the best"]]
    for model, log_likelihood, parameters, bic in partition.candidates:
        excess = bic - partition.candidates[0].bic
        rows.append([model, f"{log_likelihood:.2f}", str(parameters), f"{bic:.2f}", f"{excess:.2f}"])
    return rows


def partitions_table(found: Phylogeny) -> Table:
    rows = [["partition", "model", "columns", "speed", "log-likelihood"]]
    for each in found.partitions:
        rows.append(
            [each.name, each.model, f"{len(each.columns):,}", f"{each.speed:.3f}", f"{each.log_likelihood:.2f}"]
        )
    return rows


def tests_table(found: Phylogeny) -> Table:
    rows = [["tree", "log-likelihood", "below the best", "p (AU)"]]
    return rows + [
        [each.name, f"{each.log_likelihood:.2f}", f"{each.loss:.2f}", f"{each.p_value:.4f}"] for each in found.tests
    ]


def estimates_text(partition: PartitionModel) -> str:
    """`mu` only sets the unit of length, so it is left out."""
    shown = [f"{name} {value:.4g}" for name, value in partition.parameters.items() if name != "mu"]
    if len(shown) > _SHOWN_PARAMETERS:
        shown[_SHOWN_PARAMETERS:] = [f"and {len(shown) - _SHOWN_PARAMETERS:,} more"]
    return ", ".join(shown) or "none"


def headline_facts(found: Phylogeny) -> dict[str, str]:
    size = f"{plural(len(found.alignment.rows), 'row')}, {plural(found.alignment.width, 'column')}"
    if found.identical:
        size += f", {plural(len(found.identical), 'row')} identical to others"
    facts = {"Alignment": f"{found.alignment.name}: {size}"}
    if len(found.partitions) == 1:
        facts |= {"Model": found.model, "Estimates": estimates_text(found.partitions[0])}
    facts["Log-likelihood"] = f"{found.log_likelihood:.3f}"
    facts["BIC"] = f"{found.bic:.2f}, with {plural(found.free_parameters, 'free parameter')}"
    rooting = "unrooted" if found.tree.is_unrooted else "rooted"
    facts["Tree"] = f"{rooting}, {found.tree.lengths[1:].sum():.4g} substitutions per site long"
    if found.supports:
        facts["Labels"] = " / ".join(SUPPORT_NAMES[kind] for kind in found.supports) + ", in percent"
    return facts


def summary_text(found: Phylogeny) -> str:
    paragraphs = []
    if len(found.partitions) > 1:
        paragraphs.append(text_table(partitions_table(found)))
    elif found.partitions[0].candidates:
        paragraphs.append(text_table(candidates_table(found.partitions[0])))
    paragraphs.append("".join(f"{name:16}{fact}\n" for name, fact in headline_facts(found).items()))
    if found.tests:
        paragraphs.append(text_table(tests_table(found)))
    return "\n" + "\n".join(paragraphs).rstrip()


def write_ancestors(found: Phylogeny, path: str) -> None:
    with replacing(path) as file:
        file.writelines(format_fasta(name, sequence) for name, sequence in found.ancestors().items())


def write_alternatives(found: Phylogeny, path: str) -> None:
    with replacing(path) as file:
        file.write("node\tcolumn\tpresence\tstate\tprobability\talternatives\n")
        for node, column, presence, ((state, chance), *others) in found.ancestral_sites():
            alternatives = ",".join(f"{other.upper()}:{share:.3f}" for other, share in others)
            cells = node, str(column + 1), f"{presence:.3f}", state.upper(), f"{chance:.3f}", alternatives
            file.write(tab_separated(cells))


def write_site_rates(found: Phylogeny, path: str) -> None:
    with replacing(path) as file:
        file.write("column\trate\n")
        for column, rate in enumerate(found.site_rates().tolist(), 1):
            file.write(f"{column}\t{number_cell(rate, '.5g')}\n")
