"""Checks on the arguments that several functions share."""

import math
import os
from numbers import Integral, Real

from xrate.model.errors import XrateError

PathLike = str | os.PathLike[str]


def _require(kind: type, noun: str, values: dict) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, kind) and 0 <= value < math.inf):  # type: ignore[operator]
            raise XrateError(f"{name} must be a {noun} of at least 0, not {value!r}")


def require_amounts(**values: float | None) -> None:
    _require(Real, "number", values)


def require_counts(**values: int | None) -> None:
    _require(Integral, "whole number", values)
