"""How to train."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xrate.learn.priors import Pseudocounts

SEED = 1234567890


@dataclass(frozen=True)
class TrainingOptions:
    """With neither `min_gain` nor `forgive`, training runs to convergence.

    The parameters named in `fixed` keep their values. `scopes` says which data share a parameter, by its name or by a
    pattern such as `pi_*`.
    """

    max_rounds: int | None = None
    min_gain: float | None = None
    forgive: int | None = None
    pseudocounts: Pseudocounts = Pseudocounts()  # noqa: RUF009
    variational: bool = False
    anneal: bool = False
    restarts: int = 0
    discriminative: bool = False
    penalty: float | None = None
    seed: int = SEED
    min_branch: float | None = None
    fixed: frozenset[str] = frozenset()
    scopes: Mapping[str, str] = field(default_factory=dict)
