"""Numbers as lines of text, as `%.6g` writes them. A genome has too many for Python's formatting to keep up."""

import math

import numpy as np

from xrate.runtime.jit import kernel, step

_SIGNIFICANT = 6
_SMALLEST = 1e-290
_LARGEST = 1e290
_LEAST_POWER = -300
_LEAST_PLAIN_POWER = -4
_POWERS_OF_TEN = 10.0 ** np.arange(_LEAST_POWER, 301)
_WIDEST_LINE = len("-1.23456e-100\n")
_TEN = np.uint64(10)  # unsigned division by a constant is only a multiplication
_ZERO, _POINT, _MINUS, _PLUS, _E, _NEWLINE = b"0.-+e\n"


@step
def _round(size: float) -> tuple[np.uint64, int]:
    """The significant digits, and the power of ten of the first."""
    power = math.floor(math.log10(size)) if size else 0
    digits = np.uint64(size * _POWERS_OF_TEN[_SIGNIFICANT - 1 - power - _LEAST_POWER] + 0.5)
    if digits >= 10**_SIGNIFICANT:  # it was rounded up to the next power
        digits //= _TEN
        power += 1
    return digits, power


@step
def _write_digits(text: np.ndarray, at: int, digits: np.uint64, places: int, whole_places: int) -> int:
    """Write so many `places`, with a point after the whole ones. Return the end, less any zeros that trail the point.

    All of them are written even so, because a loop of a fixed length runs faster.
    """
    end = whole_places
    for place in range(places - 1, -1, -1):
        digit = digits % _TEN
        digits //= _TEN
        offset = place + (1 if place >= whole_places else 0)
        text[np.uint64(at + offset)] = np.uint64(_ZERO) + digit
        end = max(end, offset + 1 if digit else 0)
    text[np.uint64(at + whole_places)] = _POINT
    return at + end


@kernel
def _write_lines(values: np.ndarray, text: np.ndarray) -> int:
    """Return the number of bytes written."""
    at = 0
    for value in values:
        size = min(abs(value), _LARGEST) if abs(value) > _SMALLEST else 0.0
        if value < 0 and size > 0:
            text[at] = _MINUS
            at += 1
        digits, power = _round(size)
        if _LEAST_PLAIN_POWER <= power < 0:  # 0.00123
            for place in range(2 - _LEAST_PLAIN_POWER):
                text[np.uint64(at + place)] = _ZERO
            zeros_end = at - power
            end = _write_digits(text, zeros_end, digits, _SIGNIFICANT, 0)
            text[zeros_end] = _ZERO
            text[at + 1] = _POINT
            at = end
        elif 0 <= power < _SIGNIFICANT:  # 1.23 or 12300
            at = _write_digits(text, at, digits, _SIGNIFICANT, power + 1)
        else:  # 1.23e+08
            at = _write_digits(text, at, digits, _SIGNIFICANT, 1)
            text[at] = _E
            text[at + 1] = _MINUS if power < 0 else _PLUS
            places = 3 if abs(power) >= 100 else 2
            at = _write_digits(text, at + 2, np.uint64(abs(power)), places, places)
        text[at] = _NEWLINE
        at += 1
    return at


def number_lines(values: np.ndarray) -> str:
    """Sizes below 1e-290 are written as 0."""
    text = np.empty(_WIDEST_LINE * len(values), np.uint8)
    length = _write_lines(np.ascontiguousarray(values, float), text)
    return text[:length].tobytes().decode("ascii")
