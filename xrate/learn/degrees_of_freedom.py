"""How many numbers a fit estimated, leaving out those that no data could tell apart."""

import numpy as np

from xrate.learn.training_set import TrainingSet


def _free_branches(data: TrainingSet, number: int) -> int:
    """Two branches count as one if they are in line, with the same chains on both and nothing observed between."""
    tree = data.corpus.trees[number]
    rows = data.corpus.alignments[number].rows
    is_free = np.zeros(len(tree), bool)
    is_free[data.branches.nodes[number]] = True
    in_line = []
    for node, below in enumerate(tree.children):
        if tree.names[node] in rows:
            continue
        if node and len(below) == 1:
            in_line.append([node, *below])
        elif not node and len(below) == 2 and not data.model.depends_on_root:
            in_line.append(below)
    chains = data.chains_on_branches(number)
    count = int(is_free.sum())
    for one, other in in_line:
        if is_free[one] and is_free[other] and np.array_equal(chains[:, one], chains[:, other]):
            count -= 1
    return count


def degrees_of_freedom(data: TrainingSet) -> int:
    """Trained parameters, counted frequencies and fitted lengths, less one for each unit of time that is arbitrary."""
    branches = sum(_free_branches(data, tree) for tree in data.branches.nodes)
    return data.space.degrees_of_freedom() + data.counted_count + branches - len(data.idle_clocks)
