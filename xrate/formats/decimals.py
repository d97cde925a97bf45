"""Numbers as lines of text, as `%.6g` writes them. A genome has too many for Python's formatting to keep up."""

import math

import numpy as np

from xrate.runtime.jit import kernel

_POWERS = 10.0 ** np.arange(-300, 301)
_WIDEST = 14
_TEN = np.uint64(10)  # unsigned division by a constant is only a multiplication
_ZERO, _POINT, _MINUS, _PLUS, _E, _NEWLINE = b"0.-+e\n"


@kernel
def _spell(values: np.ndarray, text: np.ndarray) -> int:
    at = 0
    for value in values:
        size = min(abs(value), 1e290) if abs(value) > 1e-290 else 0.0
        power = math.floor(math.log10(size)) if size else 0
        digits = np.uint64(size * _POWERS[305 - power] + 0.5)
        if digits >= 1_000_000:
            digits, power = digits // _TEN, power + 1
        count = 6
        while count > 1 and not digits % _TEN:
            digits, count = digits // _TEN, count - 1
        if value < 0 and size:
            text[at] = _MINUS
            at += 1
        plain = -4 <= power < 6
        whole = max(power, 0) + 1 if plain else 1  # places before the point
        places = max(count - min(power, 0), whole) if plain else count
        for _ in range(whole - count):
            digits *= _TEN
        for place in range(places - 1, -1, -1):
            text[at + place + (place >= whole)] = np.uint64(_ZERO) + digits % _TEN
            digits //= _TEN
        text[at + whole] = _POINT
        at += places + (places > whole)
        if not plain:
            width = 3 if abs(power) >= 100 else 2
            text[at], text[at + 1] = _E, _MINUS if power < 0 else _PLUS
            power = abs(power)
            for place in range(width + 1, 1, -1):
                text[at + place], power = _ZERO + power % 10, power // 10
            at += width + 2
        text[at] = _NEWLINE
        at += 1
    return at


def number_lines(values: np.ndarray) -> str:
    """Sizes below 1e-290 are written as 0."""
    text = np.empty(_WIDEST * len(values), np.uint8)
    return text[: _spell(np.ascontiguousarray(values, float), text)].tobytes().decode("ascii")
