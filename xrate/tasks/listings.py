"""Results in brief: a table of scores, or structures in dot-bracket notation."""

from xrate.formats.tracks import sequence_id
from xrate.infer.evidence import structure_row
from xrate.model.structure import dot_bracket
from xrate.model.units import LOG_2
from xrate.tasks.annotate import Annotated


class ScoreTable:
    """Tab-separated, in bits. The first line comes with the header."""

    def __init__(self) -> None:
        self.has_header = False

    def line(self, result: Annotated) -> str:
        scores, alignment = list(result.score_lines()), result.alignment
        text = f"{sequence_id(alignment.name)}\t{alignment.width}" + "".join(
            [f"\t{each / LOG_2:.4f}" for _, each in scores]
        )
        if not self.has_header:
            self.has_header, text = True, "\t".join(["name", "columns", *(tag for tag, _ in scores)]) + "\n" + text
        return text + "\n"


def dot_bracket_text(result: Annotated) -> str:
    """Each row, unwrapped, with the structure below it. An impossible alignment has none."""
    structure = result.findings[0].labels.get(structure_row(result.grammars[0]))
    below = "" if structure is None else dot_bracket(structure) + "\n"
    notes = {name: f" {text}" for name, tag, text in result.alignment.gs if tag == "DE"}
    return "".join(f">{name}{notes.get(name, '')}\n{row}\n{below}" for name, row in result.alignment.rows.items())
