"""PAML's `.dat`: a reversible matrix of amino acids or codons."""

import math

import numpy as np

from xrate.formats.matrices.model import (
    AMINO_ACIDS,
    CODONS,
    SUM_TOLERANCE,
    SubstitutionModel,
    numbers_text,
    scale_notes,
    split_numbers,
)
from xrate.model.errors import GrammarError, Origin

_MATRIX_SIZES = (64, 63, 62, 61, 60, len(AMINO_ACIDS))  # the sense codons of any genetic code, or the amino acids


def _triangle(size: int) -> int:
    return size * (size - 1) // 2


def looks_like_paml(text: str) -> bool:
    numbers, _ = split_numbers(text)
    return len(numbers) >= _triangle(len(AMINO_ACIDS)) + len(AMINO_ACIDS)


def _matrix_size(numbers: np.ndarray) -> int | None:
    """The number of states. Notes may follow the frequencies, and may begin with numbers."""
    for size in _MATRIX_SIZES:
        frequencies = numbers[_triangle(size) :][:size]
        if len(frequencies) == size and abs(frequencies.sum() - 1) <= SUM_TOLERANCE:
            return size
    return None


def _listed_codons(notes: str, size: int, path: str) -> tuple[str, ...]:
    codons = []
    for word in notes.lower().replace("u", "t").split():
        if word not in CODONS:
            break
        codons.append(word)
    if codons and not len(codons) == len(set(codons)) == size:
        cause = f"this matrix has {size} states, but the list below it has {len(set(codons))} different codons"
        raise GrammarError(f"{cause} among {len(codons)}", Origin(path))
    return tuple(codons)


def read_paml(text: str, path: str) -> SubstitutionModel:
    """The lower triangle of exchange rates, the frequencies and, for codons, perhaps a list of them."""
    numbers, notes = split_numbers(text)
    size = _matrix_size(numbers)
    if size is None:
        line = text.count("\n", 0, len(text) - len(notes.lstrip())) + 1
        cause = (
            "a PAML matrix is a lower triangle of exchange rates, and then frequencies that sum to 1: "
            f"190 and 20 numbers for amino acids, or 1,830 and 61 for codons. The {len(numbers):,} before this line "
            "are not that"
        )
        raise GrammarError(cause, Origin(path, line))
    numbers = numbers[: _triangle(size) + size]
    if not np.isfinite(numbers).all() or numbers.min() < 0:
        raise GrammarError("exchange rates and frequencies must be finite, and not negative", Origin(path))

    exchange_rates = np.zeros((size, size))
    exchange_rates[np.tril_indices(size, -1)] = numbers[:-size]
    frequencies = numbers[-size:] / numbers[-size:].sum()
    rates = (exchange_rates + exchange_rates.T) * frequencies
    mean_rate = frequencies @ rates.sum(axis=1)
    if not 0 < mean_rate < math.inf:
        raise GrammarError("this matrix cannot be scaled to one substitution per unit time", Origin(path))
    if size == len(AMINO_ACIDS):
        return SubstitutionModel("protein", AMINO_ACIDS, frequencies, rates / mean_rate)
    return SubstitutionModel("codon", _listed_codons(notes, size, path), frequencies, rates / mean_rate)


def triangle_and_frequencies(model: SubstitutionModel) -> list[str]:
    exchange_rates = model.exchange_rates / model.mean_rate
    rows = [numbers_text(exchange_rates[row, :row]) for row in range(1, len(exchange_rates))]
    return [*rows, "", numbers_text(model.frequencies)]


def format_paml(model: SubstitutionModel, name: str) -> str:
    """For a reversible model of amino acids or codons, whose states are in PAML's order."""
    lines = [*triangle_and_frequencies(model), "", " ".join(model.states).upper(), "", *scale_notes(model, name)]
    if model.gamma_classes > 1:
        lines.append(f"Sites have {model.gamma_classes} gamma-distributed rates, with alpha = {model.alpha:.12g}.")
    for share, speed in model.rate_classes:
        lines.append(f"A share of {share:.12g} of the sites have {speed:.12g} times this speed.")
    return "\n".join([*lines, ""])
