"""What happened on a tree, in a simulation or in expectation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np


class ChainCounts(NamedTuple):
    """Per state, the draws at the root and the time spent; per (from, to), the substitutions."""

    starts: np.ndarray
    waits: np.ndarray
    changes: Mapping[tuple[int, int], float]
