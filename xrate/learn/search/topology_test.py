"""The approximately unbiased test of whether a tree may be the best (Shimodaira 2002)."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

_REPLICATES = 10_000
_SCALES = np.arange(5, 15) / 10  # sizes of the replicates, as shares of the alignment
_SAME_SCORE = 0.01
_DRAWS_IN_BATCH = 1 << 20

_NORMAL = NormalDist()


def _resampled_sums(by_site: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[scale, replicate, tree] how far a sample's total, rescaled to the whole size, lies from that of all sites.

    Each sample is the next smaller one with more sites added.
    """
    sites, trees = by_site.shape
    centred = by_site - by_site.mean(axis=0)
    sizes = np.maximum(np.round(_SCALES * sites).astype(int), 1)
    sums = np.zeros((len(_SCALES), _REPLICATES, trees))
    for scale, added in enumerate(np.diff(sizes, prepend=0).tolist()):
        batch = max(_DRAWS_IN_BATCH // (max(added, 1) * trees), 1)
        for first in range(0, _REPLICATES, batch):
            own = sums[scale, first : first + batch]
            own[:] = centred.take(rng.integers(sites, size=(added, len(own))), axis=0).sum(axis=0)
    return sums.cumsum(axis=0) * (sites / sizes)[:, None, None]


def _p_value(shares: np.ndarray) -> float:
    """From how often a tree wins at each scale r: fit z(r) = d sqrt(r) + c / sqrt(r), and give 1 - Phi(d - c)."""
    is_usable = (shares > 0) & (shares < 1)
    if is_usable.sum() < 3:
        return float(shares.mean() > 0.5)
    shares, roots = shares[is_usable], np.sqrt(_SCALES[is_usable])
    z = np.array([-_NORMAL.inv_cdf(share) for share in shares])
    precisions = np.array([_NORMAL.pdf(each) for each in z]) / np.sqrt(shares * (1 - shares))
    distance, curvature = np.linalg.lstsq(np.column_stack([roots, 1 / roots]) * precisions[:, None], z * precisions)[0]
    return 1 - _NORMAL.cdf(distance - curvature)


def au_test(scores: np.ndarray, by_partition: Sequence[np.ndarray], rng: np.random.Generator) -> list[float]:
    """A p-value for each tree, from the trees' `scores` and each partition's [site, tree] log-likelihoods."""
    resampled = scores + sum(_resampled_sums(by_site, rng) for by_site in by_partition)
    wins = resampled > resampled.max(axis=2, keepdims=True) - _SAME_SCORE
    return [_p_value(shares) for shares in wins.mean(axis=1).T]
