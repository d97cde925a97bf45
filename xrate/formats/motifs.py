"""A binding site's matrix of base counts."""

import io

from xrate.formats.files import display_path, read_text
from xrate.model.errors import Origin, XrateError


def read_motif(path: str) -> list[list[float]]:
    """[position][a, c, g, t], from a JASPAR file or from four bare rows of counts."""
    from Bio import motifs

    text = "".join(line.strip() + "\n" for line in read_text(path).splitlines() if line.strip())
    try:
        counts = motifs.read(io.StringIO(text), "jaspar" if text.startswith(">") else "pfm").counts
        columns = [list(map(float, column)) for column in zip(*(counts[base] for base in "ACGT"), strict=True)]
    except Exception as problem:  # Biopython's parsers raise whatever the damage leads to
        raise XrateError(
            "expected one motif, as JASPAR or as four rows of counts (A, C, G, T)", Origin(display_path(path))
        ) from problem
    if not columns or min(map(min, columns)) < 0:
        raise XrateError("a motif needs counts that are not negative", Origin(display_path(path)))
    return columns
