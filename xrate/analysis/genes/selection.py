"""The best set of genes that can lie together: a heaviest path, with a score for the space between neighbours."""

import numpy as np

from xrate.analysis.genes.orfs import Candidates
from xrate.runtime.jit import kernel

MOST_OVERLAP = 200  # neighbours share fewer bases than this
FAR = 100  # neighbours at least this many bases apart do not affect each other

# How two neighbours point: the same way, at each other, or away from each other.
TANDEM, CONVERGENT, DIVERGENT = range(3)
_NO_GENE = -1

Array = np.ndarray


def spacing_scores() -> Array:
    """[orientation, MOST_OVERLAP + distance], in nats. An overlap is a negative distance."""
    distances = np.arange(-MOST_OVERLAP, FAR)
    overlaps = np.maximum(-distances, 0)
    spaces = np.maximum(distances, 0)
    scores = np.empty((3, len(distances)))

    # Genes of an operon lie close, and a stop and the next start often share bases, as in TAATG and ATGA.
    overlapping = np.where(overlaps < 20, 0.75, 0.0) - 0.08 * overlaps
    scores[TANDEM] = np.where(overlaps > 0, overlapping, 1.2 * np.exp(-spaces / 30))
    scores[TANDEM, (overlaps == 1) | (overlaps == 4)] = 2.0
    scores[TANDEM, overlaps > 90] = -np.inf

    scores[CONVERGENT] = -0.05 * overlaps

    # Genes that point apart need room for their promoters.
    scores[DIVERGENT] = -0.1 * overlaps - 2.5 * np.exp(-spaces / 50)
    scores[DIVERGENT, overlaps > 60] = -np.inf
    return scores


@kernel
def _heaviest_paths(
    lefts: Array,
    rights: Array,
    is_reverse: Array,
    scores: Array,
    spacing: Array,
    first_near: Array,
    best_ending: Array,
    predecessors: Array,
    best_before: Array,
    last_before: Array,
) -> None:
    """Genes are in order of their right ends, and those before `first_near[g]` are far from gene g.

        best_ending[g] = scores[g] + max(best_before[first_near[g]], max over near h of best_ending[h] + spacing(h, g))
        best_before[g + 1] = max(best_before[g], best_ending[g])

    `predecessors[g]` is the gene before g on the best path that ends with g, and `last_before[g]` is the last gene of
    the best path among the genes before g.
    """
    for gene in range(len(lefts)):
        best = best_before[first_near[gene]]
        predecessor = last_before[first_near[gene]]
        for other in range(first_near[gene], gene):
            distance = lefts[gene] - rights[other]
            if distance <= -MOST_OVERLAP:
                break
            if lefts[other] >= lefts[gene] or rights[other] >= rights[gene]:
                continue  # one lies inside the other
            if is_reverse[other] == is_reverse[gene]:
                orientation = TANDEM
            elif is_reverse[gene]:
                orientation = CONVERGENT
            else:
                orientation = DIVERGENT
            through_other = best_ending[other] + spacing[orientation, MOST_OVERLAP + distance]
            if through_other > best:
                best = through_other
                predecessor = other
        best_ending[gene] = best + scores[gene]
        predecessors[gene] = predecessor

        if best_ending[gene] > best_before[gene]:
            best_before[gene + 1] = best_ending[gene]
            last_before[gene + 1] = gene
        else:
            best_before[gene + 1] = best_before[gene]
            last_before[gene + 1] = last_before[gene]


def _best_path(lefts: Array, rights: Array, is_reverse: Array, scores: Array, spacing: Array) -> list[int]:
    """Of genes in order of their right ends."""
    count = len(lefts)
    first_near = np.searchsorted(rights, lefts - FAR, side="right")
    best_ending = np.zeros(count)
    predecessors = np.full(count, _NO_GENE)
    best_before = np.zeros(count + 1)
    last_before = np.full(count + 1, _NO_GENE)
    _heaviest_paths(
        lefts, rights, is_reverse, scores, spacing, first_near, best_ending, predecessors, best_before, last_before
    )
    path = []
    gene = last_before[count]
    while gene != _NO_GENE:
        path.append(gene)
        gene = predecessors[gene]
    return path[::-1]


def select(candidates: Candidates, scores: Array) -> Array:
    """The numbers of the chosen candidates, in genome order."""
    spacing = spacing_scores()
    # Even the best spacing on both sides would not make up for a lower score.
    hopeful = np.flatnonzero(scores > -2 * spacing.max())

    # The contigs are laid on one line, far apart.
    assembly = candidates.assembly
    stretches = candidates[hopeful].observed()
    places = assembly.places(stretches)
    lefts, rights = np.array(assembly.on_forward_strand(stretches)) + FAR * places.contigs

    order = np.argsort(rights, kind="stable")
    in_order = hopeful[order]
    return in_order[_best_path(lefts[order], rights[order], places.is_reverse[order], scores[in_order], spacing)]
