"""Telling a file of one matrix from a grammar."""

from xrate.formats.matrices.model import SubstitutionModel
from xrate.formats.matrices.paml import looks_like_paml, read_paml
from xrate.formats.matrices.phast import read_phast


def read_substitution_model(text: str, path: str) -> SubstitutionModel | None:
    """The model in the text of a `.dat` or `.mod` file, or None if the text is neither."""
    text_proper = text.lstrip()
    if text_proper.startswith(("(", ";")):  # a grammar, whatever its name
        return None
    name = path.lower().removesuffix(".gz")
    if name.endswith(".mod") or text_proper.startswith("ALPHABET:"):
        return read_phast(text, path)
    if name.endswith(".dat") or looks_like_paml(text):
        return read_paml(text, path)
    return None
