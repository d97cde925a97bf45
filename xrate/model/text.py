"""Rows of characters as arrays, so that columns can be picked and filled without a Python loop."""

from collections.abc import Sequence

import numpy as np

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
