"""What a study of selection finds in one gene. These are plain values, which hold none of the gene's data."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

CONFIDENT = 0.95  # the probability above which a site is listed
SIGNIFICANT = 0.05
GAP = "-"


@dataclass(frozen=True)
class ModelFit:
    """`tree` is Newick text, in substitutions per codon."""

    model: str
    log_likelihood: float
    free_parameters: int
    estimates: Mapping[str, float]
    tree: str


@dataclass(frozen=True, eq=False)
class SelectionTest:
    """One test of one gene, or of one `branch` of it. If it could not be made, `error` says why.

    `p_holm` is corrected for the gene's other branches, and `q` for all the genes and branches. Each array of `sites`
    has a value for every codon. A number that does not apply is None.
    """

    test: str
    branch: str = ""
    null: ModelFit | None = None
    alternative: ModelFit | None = None
    lrt: float | None = None
    df: int | None = None
    p: float | None = None
    p_holm: float | None = None
    q: float | None = None
    sites: Mapping[str, np.ndarray] = field(default_factory=dict)
    error: str = ""

    @property
    def is_significant(self) -> bool:
        """For this gene alone."""
        p = self.p if self.p_holm is None else self.p_holm
        return p is not None and p < SIGNIFICANT

    @property
    def selected(self) -> np.ndarray:
        """The positively selected codons, from 1: those above 0.95 or, in a test at each site, with p below 0.05."""
        sites = self.sites
        if "probability" in sites:
            return np.flatnonzero(sites["probability"] > CONFIDENT) + 1
        if "p" in sites:
            return np.flatnonzero((sites["p"] < SIGNIFICANT) & (sites["beta"] > sites["alpha"])) + 1
        return np.zeros(0, int)


class Divergence(NamedTuple):
    """Along the branch above one node, or between two rows, as `names` says. `t` is in substitutions per codon.

    `dn` and `ds` are per nonsynonymous and synonymous site, of which the gene has `n_sites` and `s_sites`.
    """

    names: tuple[str, ...]
    t: float
    n_sites: float
    s_sites: float
    dn: float
    ds: float
    omega: float


@dataclass(frozen=True, eq=False, repr=False)
class GeneSelection:
    """`residues` is the translation of the row `reference`, a letter for each codon of the alignment.

    `error` says why the gene, or its tables of `branches` and `pairs`, could not be done.
    """

    gene: str
    sequences: int = 0
    reference: str = ""
    residues: str = ""
    tests: tuple[SelectionTest, ...] = ()
    branches: tuple[Divergence, ...] = ()
    pairs: tuple[Divergence, ...] = ()
    error: str = ""

    @property
    def codons(self) -> int:
        return len(self.residues)

    @property
    def positions(self) -> list[int | None]:
        """Each codon's place in the reference row without its gaps, from 1; None at a gap."""
        is_present = [residue != GAP for residue in self.residues]
        places = np.cumsum(is_present).tolist()
        return [place if present else None for place, present in zip(places, is_present, strict=True)]

    @property
    def errors(self) -> list[str]:
        """Its own, and those of its tests."""
        return list(dict.fromkeys(filter(None, [self.error, *(test.error for test in self.tests)])))

    def __getitem__(self, name: str) -> SelectionTest:
        """The first test of this name."""
        for test in self.tests:
            if test.test == name:
                return test
        raise KeyError(name)

    def summary(self) -> dict[str, Any]:
        """What `--json` writes."""
        found = asdict(self)
        found["branches"] = [_finite(each._asdict()) for each in self.branches]
        found["pairs"] = [_finite(each._asdict()) for each in self.pairs]
        for test in found["tests"]:
            test["sites"] = {name: values.tolist() for name, values in test["sites"].items()}
        return found

    @staticmethod
    def from_summary(summary: Mapping[str, Any]) -> "GeneSelection":
        parts = {key: tuple(map(_divergence_from, summary[key])) for key in ("branches", "pairs")}
        return GeneSelection(**{**summary, **parts, "tests": tuple(map(_test_from, summary["tests"]))})

    def __repr__(self) -> str:
        verdicts = [f"{test.test} p = {test.p:.3g}" for test in self.tests if test.p is not None and not test.branch]
        return f"<GeneSelection {self.gene}: {'; '.join(verdicts + self.errors) or f'{len(self.tests)} tests'}>"


def _finite(values: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN."""
    return {key: None if isinstance(value, float) and math.isnan(value) else value for key, value in values.items()}


def _divergence_from(summary: Mapping[str, Any]) -> Divergence:
    values: dict[str, Any] = {key: math.nan if value is None else value for key, value in summary.items()}
    return Divergence(**{**values, "names": tuple(summary["names"])})


def _test_from(summary: Mapping[str, Any]) -> SelectionTest:
    fits = {key: summary[key] and ModelFit(**summary[key]) for key in ("null", "alternative")}
    sites = {name: np.array(values) for name, values in summary["sites"].items()}
    return SelectionTest(**{**summary, **fits, "sites": sites})
