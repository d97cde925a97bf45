"""Numbers as lines of text, as `%.6g` writes them. A genome has too many for Python's formatting to keep up."""

import math

import numpy as np

from xrate.runtime.jit import kernel, step

_SIGNIFICANT = 6
_SMALLEST = 1e-290
_LARGEST = 1e290
_LEAST_POWER = -300
_POWERS_OF_TEN = 10.0 ** np.arange(_LEAST_POWER, 301)
_WIDEST_LINE = len("-1.23456e-100\n")
_TEN = np.uint64(10)  # unsigned division by a constant is only a multiplication
_ZERO, _POINT, _MINUS, _PLUS, _E, _NEWLINE = b"0.-+e\n"


@step
def _round(size: float) -> tuple[np.uint64, int, int]:
    """The significant digits without trailing zeros, how many they are, and the power of ten of the first."""
    power = math.floor(math.log10(size)) if size else 0
    digits = np.uint64(size * _POWERS_OF_TEN[_SIGNIFICANT - 1 - power - _LEAST_POWER] + 0.5)
    if digits >= 10**_SIGNIFICANT:  # it was rounded up to the next power
        digits //= _TEN
        power += 1
    count = _SIGNIFICANT
    while count > 1 and digits % _TEN == 0:
        digits //= _TEN
        count -= 1
    return digits, count, power


@step
def _write_digits(text: np.ndarray, at: int, digits: np.uint64, places: int, whole_places: int) -> int:
    """Write so many `places`, with leading zeros if need be and a point after the whole ones. Return the end."""
    for place in range(places - 1, -1, -1):
        past_point = 1 if place >= whole_places else 0
        text[at + place + past_point] = np.uint64(_ZERO) + digits % _TEN
        digits //= _TEN
    if places == whole_places:
        return at + places
    text[at + whole_places] = _POINT
    return at + places + 1


@kernel
def _write_lines(values: np.ndarray, text: np.ndarray) -> int:
    """Return the number of bytes written."""
    at = 0
    for value in values:
        size = min(abs(value), _LARGEST) if abs(value) > _SMALLEST else 0.0
        if value < 0 and size > 0:
            text[at] = _MINUS
            at += 1
        digits, count, power = _round(size)
        if -4 <= power < 0:  # 0.00123
            at = _write_digits(text, at, digits, count - power, 1)
        elif 0 <= power < _SIGNIFICANT:  # 1.23 or 12300
            for _ in range(power + 1 - count):
                digits *= _TEN
            at = _write_digits(text, at, digits, max(count, power + 1), power + 1)
        else:  # 1.23e+08
            at = _write_digits(text, at, digits, count, 1)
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
