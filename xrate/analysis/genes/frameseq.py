"""Frameseq, from S. Mørk's thesis: dropping predicted genes whose reading frames do not fit their neighbours'."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from xrate.analysis.genes.genome import Places, annotated_genes, places_of
from xrate.formats.annotation import Interval
from xrate.formats.predictions import Prediction
from xrate.infer.inference import Inference
from xrate.infer.model import Model
from xrate.learn.training import TrainingOptions
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, Origin, XrateError
from xrate.model.grammar import Grammar
from xrate.model.text import code_points, from_code_points
from xrate.scale.packs import Packer
from xrate.tasks.train import train

ROW, KEPT, DELETED = "FATE", "K", "D"
_BINS = 15


def _stop_keys(places: Places) -> np.ndarray:
    """Equal for genes that share their stop codon."""
    return (places.contigs << 40) + 2 * np.where(places.reverse, places.lefts, places.rights) + places.reverse


def with_delete_probability(grammar: Grammar, chance: float) -> Grammar:
    if not {"delete", "keep"} <= set(grammar.parameters.values):
        raise GrammarError("a delete probability needs the parameters delete and keep", grammar.origin)
    return grammar.with_values({"delete": chance, "keep": 1 - chance})


class Predictions:
    """As the grammar reads them: a sequence for each contig, with two letters for each prediction."""

    def __init__(self, found: Sequence[Prediction]) -> None:
        self.numbers = {name: k for k, name in enumerate(dict.fromkeys(each.place.sequence for each in found))}
        self.places = places = places_of([each.place for each in found], self.numbers)
        scores = np.array([each.score for each in found])
        self.order = np.lexsort((places.lefts + places.rights, places.contigs))
        frames = np.where(places.reverse, 3 + places.lefts % 3, places.rights % 3)
        bins = np.searchsorted(np.sort(scores), scores) * _BINS // len(scores)
        self.text = from_code_points(np.column_stack([frames + ord("1"), bins + ord("a")])[self.order].ravel())
        self.breaks = 2 * np.flatnonzero(np.diff(places.contigs[self.order], prepend=-1, append=-1))

    def truth(self, annotation: Sequence[Interval], path: str) -> np.ndarray:
        """Whether each ends where an annotated gene does."""
        found = np.isin(_stop_keys(self.places), _stop_keys(annotated_genes(annotation, self.numbers)))
        if not found.any():
            raise XrateError("no CDS here ends where a prediction does", Origin(path))
        return found

    def _sequences(self, truth: np.ndarray | None = None) -> list[Alignment]:
        fates = (
            from_code_points(np.where(truth, ord(KEPT), ord(DELETED))[self.order].repeat(2))
            if truth is not None
            else ""
        )
        return [
            Alignment({"": self.text[start:end]}, gc={ROW: fates[start:end]} if fates else {})
            for start, end in pairwise(self.breaks.tolist())
        ]

    def trained(self, grammar: Grammar, rounds: int, truth: np.ndarray | None = None) -> Grammar:
        """By variational Bayes: on whether each prediction is right or, if that is unknown, on the letters alone."""
        if ROW not in grammar.annotation_rows:
            raise GrammarError(
                f"a filter's grammar must label predictions {KEPT} or {DELETED} in {ROW}", grammar.origin
            )
        options = TrainingOptions(rounds, variational=True)
        return train(grammar, self._sequences(truth), options).grammar if rounds else grammar

    def kept(self, grammar: Grammar) -> np.ndarray:
        model, fates = Model(grammar), []
        for pack in Packer([model]).packed(self._sequences()):
            fates.append(code_points(Inference(model.as_written, pack).labels()[ROW]))
        labels, found = np.concatenate(fates), np.empty(len(self.order), bool)
        found[self.order] = labels[np.isin(labels, code_points(KEPT + DELETED))][::2] == ord(KEPT)
        return found
