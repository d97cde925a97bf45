"""Ancestral sequences and hidden classes as Stockholm markup."""

from dataclasses import dataclass, field

import numpy as np

from xrate.infer.ancestors import Ancestors, NodeStates
from xrate.infer.inference import Inference
from xrate.model.grammar import UNLABELLED
from xrate.model.text import code_points, from_code_points

SEQUENCE_TAG, POSTERIOR_TAG = "ancrec_CYK_MAP", "ancrec_CYK_MAP_PP"
_TENTHS = code_points("0123456789+")


@dataclass(eq=False)
class Reconstruction:
    """Rows for nodes that had none, `#=GR` lines by node and tag, and `#=GS` lines."""

    rows: dict[str, str] = field(default_factory=dict)
    gr: dict[str, dict[str, str]] = field(default_factory=dict)
    gs: list[tuple[str, str, str]] = field(default_factory=list)


def _posterior_lines(found: NodeStates, complement: tuple[str, ...], threshold: float) -> list[tuple[int, int, str]]:
    """(node, first column, text). States that differ only in their context are one."""
    space = found.chain.space
    classes = space.classes or ("",)
    spelt = [
        from_code_points(letters) + classes[space.class_of(state)]
        for state, letters in enumerate(found.letters(complement))
    ]
    words = sorted(set(spelt))
    merged = (np.array(words)[:, None] == np.array(spelt)) @ found.posteriors
    heads = [
        f"Nonterm {found.nonterminal} columns ({','.join(map(str, columns))})"
        for columns in (found.columns + 1).tolist()
    ]
    lines = []
    for node, table in enumerate(merged):
        for head, first, chances in zip(heads, found.columns[:, 0].tolist(), table.T.tolist(), strict=True):
            listed = [
                f"P({word})={chance:.6g}" for word, chance in zip(words, chances, strict=True) if chance >= threshold
            ]
            lines.append((node, first, " ".join([head, *listed])))
    return lines


def reconstruct(inference: Inference, sequences: bool, classes: bool, threshold: float | None) -> Reconstruction:
    """Given a `threshold`, the posteriors above it are listed too."""
    ancestors, alignment, alphabet = Ancestors(inference), inference.alignment, inference.model.grammar.alphabet
    grids: dict[str, np.ndarray] = {}
    lines = []

    def grid(tag: str) -> np.ndarray:
        if tag not in grids:
            grids[tag] = np.full((len(ancestors.names), alignment.width), ord(UNLABELLED), np.uint32)
        return grids[tag]

    for found in ancestors:
        if sequences:
            grid(SEQUENCE_TAG)[:, found.columns] = found.letters(alphabet.complement)[found.posteriors.argmax(axis=1)]
            tenths = np.minimum(np.floor(10 * found.posteriors.max(axis=1) + 0.5), 10).astype(int)
            grid(POSTERIOR_TAG)[:, found.columns] = _TENTHS[tenths][:, :, None]
        if classes and found.chain.space.classes:
            grid(found.chain.class_row)[:, found.columns] = found.class_letters()[
                found.class_posteriors().argmax(axis=1)
            ]
        if threshold is not None:
            lines += _posterior_lines(found, alphabet.complement, threshold)

    result, tree = Reconstruction(), inference.problem.tree
    if sequences:
        children_first = sorted(range(len(tree)), key=lambda node: (tree.subtree_ends[node], -node))
        names = (ancestors.names[node] for node in children_first)
        result.rows = {name: alphabet.wildcard * alignment.width for name in names if name not in alignment.rows}
    for node, name in reversed(list(enumerate(ancestors.names))):
        if name in alignment.rows or name in result.rows:
            row = code_points(alignment.rows.get(name) or result.rows.get(name, ""))
            gaps = np.isin(row, code_points(alignment.gaps))
            result.gr[name] = {
                tag: from_code_points(np.where(gaps, row if tag == SEQUENCE_TAG else ord(UNLABELLED), marks[node]))
                for tag, marks in grids.items()
            }
    result.gs = [(ancestors.names[node], POSTERIOR_TAG, text) for node, _, text in sorted(lines)]
    return result
