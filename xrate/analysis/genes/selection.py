"""The best set of genes that can lie together: a heaviest path, with a score for the space between neighbours."""

import numpy as np

from xrate.analysis.genes.orfs import Candidates
from xrate.runtime.jit import kernel

MOST_OVERLAP, FAR = 200, 100
ALIKE, CONVERGENT, DIVERGENT = range(3)

Array = np.ndarray


def _spacing_scores() -> Array:
    """[orientation, MOST_OVERLAP + distance] in nats. Genes of an operon lie close, and often share ATGA or TAATG;
    those that point apart need room for their promoters."""
    distances = np.arange(-MOST_OVERLAP, FAR)
    overlaps, spaces = np.maximum(-distances, 0), np.maximum(distances, 0)
    scores = np.empty((3, len(distances)))
    scores[ALIKE] = np.where(overlaps, 0.75 * (overlaps < 20) - 0.08 * overlaps, 1.2 * np.exp(-spaces / 30))
    scores[ALIKE, (overlaps == 1) | (overlaps == 4)] = 2.0
    scores[CONVERGENT] = -0.05 * overlaps
    scores[DIVERGENT] = -0.1 * overlaps - 2.5 * np.exp(-spaces / 50)
    scores[ALIKE, overlaps > 90] = scores[DIVERGENT, overlaps > 60] = -np.inf
    return scores


@kernel
def _chain(
    lefts: Array, rights: Array, reverse: Array, scores: Array, spacing: Array, clear: Array, best: Array, links: Array
) -> None:
    """Genes are in order of their right ends, and those before `clear[gene]` are far from it. Row 0 of `best` and
    `links` is for paths that end with a gene, and its predecessor; row 1 for the best before it, and its last gene."""
    for gene in range(len(lefts)):
        top, link = best[1, clear[gene]], links[1, clear[gene]]
        for other in range(clear[gene], gene):
            distance = lefts[gene] - rights[other]
            if distance <= -MOST_OVERLAP:
                break
            if lefts[other] < lefts[gene] and rights[other] < rights[gene]:
                facing = ALIKE if reverse[other] == reverse[gene] else CONVERGENT if reverse[gene] else DIVERGENT
                value = best[0, other] + spacing[facing, MOST_OVERLAP + distance]
                if value > top:
                    top, link = value, other
        best[0, gene], links[0, gene] = top + scores[gene], link
        better = best[0, gene] > best[1, gene]
        best[1, gene + 1] = best[0, gene] if better else best[1, gene]
        links[1, gene + 1] = gene if better else links[1, gene]


def select(candidates: Candidates, scores: Array) -> Array:
    """The numbers of the chosen candidates, in genome order."""
    spacing = _spacing_scores()
    worthy = np.flatnonzero(scores > -2 * spacing.max())
    places = candidates.genome.places(*candidates[worthy].known())
    # Contigs are put far apart.
    shift = (candidates.genome.firsts + FAR * np.arange(len(candidates.genome.firsts)))[places.contigs]
    order = np.argsort(places.rights + shift, kind="stable")
    lefts, rights = (places.lefts + shift)[order], (places.rights + shift)[order]
    best, links = np.zeros((2, len(order) + 1)), np.full((2, len(order) + 1), -1)
    clear = np.searchsorted(rights, lefts - FAR, side="right")
    _chain(lefts, rights, places.reverse[order], scores[worthy[order]], spacing, clear, best, links)
    path, earlier = [int(links[1, -1])], links[0].tolist()
    while path[-1] >= 0:
        path.append(earlier[path[-1]])
    return worthy[order[path[-2::-1]]]
