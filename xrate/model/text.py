"""Rows of characters as arrays, so that columns can be picked and filled without a Python loop."""

from collections.abc import Sequence

import numpy as np

_SHARE_OF_BASES = 0.9
_SHARE_AMONG_AMBIGUITY_CODES = 0.6
_COMPLEMENT = str.maketrans("ACGTURYKMBVDHacgturykmbvdh", "TGCAAYRMKVBHDtgcaayrmkvbhd")


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def from_code_points(points: np.ndarray) -> str:
    return points.astype(np.uint32, copy=False).tobytes().decode("utf-32-le", "surrogatepass")


def letters_at(text: str, places: np.ndarray) -> str:
    if text.isascii():  # a quarter as many bytes to move
        return np.frombuffer(text.encode(), np.uint8).take(places).tobytes().decode()
    return from_code_points(code_points(text)[places])


def sizes_of(texts: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(len, texts), np.int64, len(texts))


def reverse_complement(text: str) -> str:
    """Of DNA or RNA. Biopython has this too, but importing it takes longer than most runs."""
    return text.translate(_COMPLEMENT)[::-1]


def kind_of_letters(text: str) -> str:
    """One of "protein", "rna" and "dna". Gaps and unknown residues do not count."""
    text = text.lower()
    counts = {letter: text.count(letter) for letter in set(text) if letter.isalpha() and letter not in "nx"}
    # A stray letter among bases is an error, and no reason to take them for amino acids.
    needed = _SHARE_AMONG_AMBIGUITY_CODES if counts.keys().isdisjoint("eflipq") else _SHARE_OF_BASES
    if sum(counts.get(base, 0) for base in "acgtu") < needed * sum(counts.values()):
        return "protein"
    return "rna" if counts.get("u", 0) > counts.get("t", 0) else "dna"
