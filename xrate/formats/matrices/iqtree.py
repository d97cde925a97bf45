"""A NEXUS file of models for IQ-TREE."""

import numpy as np

from xrate.formats.matrices.model import BASES, SubstitutionModel, numbers_text, scale_notes
from xrate.formats.matrices.paml import triangle_and_frequencies

MODEL_NAME = "XRATE"  # a grammar's own name could be that of one of IQ-TREE's models


def _rates_among_sites(model: SubstitutionModel) -> str:
    if model.gamma_classes > 1:
        return f"+G{model.gamma_classes}{{{model.alpha:.12g}}}"
    if model.rate_classes:
        return f"+R{len(model.rate_classes)}{{{numbers_text(np.ravel(model.rate_classes), ',')}}}"
    return ""


def _definitions(model: SubstitutionModel) -> list[str]:
    rates = _rates_among_sites(model)
    if model.kind == "dna":
        *exchange_rates, between_g_and_t = model.exchange_rates[np.triu_indices(len(BASES), 1)]
        relative_rates = numbers_text(np.array(exchange_rates) / between_g_and_t, ",")
        frequencies = numbers_text(model.frequencies, ",")
        return [f"model {MODEL_NAME} = GTR{{{relative_rates}}}+F{{{frequencies}}}{rates};"]
    if not rates:
        return [f"model {MODEL_NAME} =", *triangle_and_frequencies(model), ";"]
    matrix = f"{MODEL_NAME}_MATRIX"
    return [f"model {matrix} =", *triangle_and_frequencies(model), ";", f"model {MODEL_NAME} = {matrix}{rates};"]


def format_iqtree(model: SubstitutionModel, name: str) -> str:
    """A NEXUS file for IQ-TREE's `-mdef`, for a reversible model of bases or amino acids."""
    name = name.replace("[", "(").replace("]", ")")  # a bracket would end the comment
    notes = [*scale_notes(model, name), f"Use it as: iqtree2 -s ALIGNMENT -mdef FILE -m {MODEL_NAME}"]
    comments = [f"[ {note} ]" for note in notes]
    return "\n".join(["#NEXUS", *comments, "begin models;", *_definitions(model), "end;", ""])
