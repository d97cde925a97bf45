"""One family, from its sequences to a marked-up alignment."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xrate.analysis.aligner.families import Family
from xrate.analysis.aligner.frames import Break, filled_out, find_breaks
from xrate.analysis.aligner.grammars import Aligner
from xrate.analysis.aligner.multiple import MultipleAlignment, Pair, completed_distances, needed_bytes
from xrate.analysis.aligner.pairs import PairPosteriors, Parser, Plan, Sampling
from xrate.analysis.aligner.results import Aligned, Disruption, PairScore
from xrate.analysis.alignments import Alignments
from xrate.analysis.annotation import annotate
from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.markup import format_score
from xrate.analysis.outputs import Outputs
from xrate.analysis.preparation import with_trees
from xrate.language.context import stop_codons
from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError, GrammarError, plural, some_of
from xrate.model.predicted import with_predictions
from xrate.model.structure import wuss
from xrate.model.text import code_points, from_code_points
from xrate.runtime.memory import usable_memory

Array = np.ndarray

log = logging.getLogger("xrate")

_FILLER = "!"
_CONFIDENCE_MARKS = code_points("0123456789*")
_STRUCTURE_ROW = "SS_cons"


class Wishes(NamedTuple):
    """The options of `align` that each family follows."""

    mask: float | None
    distance: float | None
    decodes_best: bool
    summed_score: bool
    best_score: bool
    null: PhyloGrammar | None
    on_pair: Callable[[], object]


def _marks(confidence: Array) -> str:
    """As HMMER writes them: the nearest tenth, with * for 1 and . for a gap."""
    tenths = np.rint(10 * np.nan_to_num(confidence)).astype(int)
    return from_code_points(np.where(np.isnan(confidence), ord("."), _CONFIDENCE_MARKS[tenths]))


class FamilyRun:
    """A grammar that can break its frame is first used to find where each sequence does. Those are then filled out to
    whole words, and aligned in frame."""

    def __init__(self, family: Family, aligner: Aligner, wishes: Wishes) -> None:
        self.family = family
        self.wishes = wishes
        self.names = list(family.sequences)
        self.aligner = aligner.in_frame
        self.model = self.aligner.model
        alphabet = aligner.grammar.alphabet
        self.symbols = family.encoded(alphabet)
        minds_case = any(
            alphabet.symbols.get(token.swapcase(), number) != number for number, token in enumerate(alphabet.tokens)
        )
        self.letters = [code_points(each if minds_case else each.upper()) for each in family.sequences.values()]
        self._check(can_break_frame=self.aligner is not aligner)
        self.breaks: list[list[Break]] = [[] for _ in self.names]
        if self.aligner is not aligner:
            self.breaks = find_breaks(Parser(aligner, self.symbols, wishes.distance))
            for number, breaks in enumerate(self.breaks):
                self.symbols[number] = filled_out(
                    self.symbols[number], breaks, self.model.word_length, alphabet.missing
                )
                self.letters[number] = filled_out(self.letters[number], breaks, self.model.word_length, ord(_FILLER))
        self.parser = Parser(self.aligner, self.symbols, wishes.distance)

    def _check(self, can_break_frame: bool) -> None:
        count = len(self.names)
        tapes = self.model.tapes.number
        grammar = self.model.grammar
        if 1 < count < tapes:
            raise AlignmentError(f"the grammar {grammar.name} needs at least {tapes} sequences")
        if (self.wishes.decodes_best or self.wishes.summed_score) and count != tapes:
            hint = "; --table lists the scores of the pairs" if self.wishes.summed_score else ""
            raise AlignmentError(f"one score or best path is for {tapes} sequences, and not for {count:,}{hint}")
        if self.wishes.null and grammar.training.penalty is not None:
            cause = f"the scores of {grammar.name} are not likelihoods, so it takes no null; try -g lg or -g pair-dna"
            raise GrammarError(cause)
        if Alignment(self.family.sequences).is_nucleic_under(grammar.alphabet):
            raise AlignmentError(f"these look like nucleotides, and the grammar {grammar.name} is for proteins")
        for name, symbols in zip(self.names, self.symbols, strict=True):
            if len(symbols) % self.model.stride and not can_break_frame:
                cause = f"sequence {name} has {len(symbols):,} letters, which is no multiple of {self.model.stride}"
                raise AlignmentError(cause, self.family.given.origin_of(name, 0))
        if self.model.is_context_free:
            from xrate.analysis.aligner.folds import check_foldable

            check_foldable(max(map(len, self.symbols)))
        size = needed_bytes(
            count, sum(map(len, self.symbols)) // self.model.stride, min(count - 1, Sampling.of(self.aligner).partners)
        )
        if size > usable_memory():
            cause = f"{plural(count, 'sequence')} of this length would need about {size / 2**30:.1f} GB"
            raise AlignmentError(f"{cause}, and there are {usable_memory() / 2**30:.1f}")

    def _posteriors(self) -> dict[Pair, PairPosteriors]:
        found = self.parser.posteriors(Plan.of(self.aligner, self.symbols), self.wishes.on_pair)
        for (one, other), each in found.items():
            if each.log_weight == -math.inf:
                names = f"{self.names[one]} and {self.names[other]}"
                hint = "; --codons allows stop codons" if self.model.stride == 3 else ""
                raise AlignmentError(f"the grammar {self.model.grammar.name} cannot produce {names}{hint}")
        return found

    def _null_scorer(self, null: PhyloGrammar) -> Callable[[tuple[int, ...]], float]:
        """A null with no tapes produces each sequence apart."""
        definition = null.for_data(self.family.joined_up()).definition
        if definition.tapes:
            if definition.tapes.number != self.model.tapes.number:
                raise AlignmentError(f"the null must have {self.model.tapes.number} tapes, or none")
            parser = Parser(Aligner.of(definition), self.family.encoded(definition.alphabet), self.wishes.distance)
            return lambda members: parser.fit(members).parse.log_weight
        alone = Alignments([Alignment({name: row}) for name, row in self.family.sequences.items()], unaligned=True)
        results = annotate(null.holding(definition), alone, outputs=Outputs(annotation=False, summed_score=True))
        scores = [result.score or 0.0 for result in results]
        return lambda members: sum(scores[member] for member in members)

    def _scores(self, pairs: dict[Pair, PairPosteriors]) -> list[PairScore]:
        null_score = self._null_scorer(self.wishes.null) if self.wishes.null else None
        return [
            PairScore(
                self.names[one],
                self.names[other],
                each.distance,
                each.log_weight,
                self.parser.best(each.task).log_weight if self.wishes.best_score else None,
                each.log_weight - null_score(each.task.members) if null_score else None,
            )
            for (one, other), each in pairs.items()
        ]

    def _score_lines(self, scores: list[PairScore]) -> list[tuple[str, str]]:
        if len(self.names) != self.model.tapes.number:
            return []
        first = scores[0]
        by_kind = {"max": first.best, "sum": first.summed if self.wishes.summed_score else None, "odds": first.log_odds}
        name = self.model.grammar.name
        return [(f"SC_{kind}_{name}", format_score(score)) for kind, score in by_kind.items() if score is not None]

    def _disruptions(self) -> list[Disruption]:
        code = self.model.grammar.genetic_code
        stops = set(stop_codons(code)) if code and self.model.stride == 3 else set()
        found = []
        for name, letters, breaks in zip(self.names, self.letters, self.breaks, strict=True):
            end = len(self.family.sequences[name])
            own = [Disruption(name, "frameshift", start) for start, length in breaks if 0 < start < end - length]
            if stops:
                text = from_code_points(letters).lower().replace("u", "t")
                starts = [start for start in range(0, len(text) - 3, 3) if text[start : start + 3] in stops]
                own += [Disruption(name, "stop", start - text.count(_FILLER, 0, start)) for start in starts]
            found += sorted(own, key=lambda each: each.position)
        if found:
            names = some_of(dict.fromkeys(each.sequence for each in found))
            log.warning(f"{self.family.given.name}: frameshifts or inner stop codons are marked in {names}")
        return found

    def _multiple(self, pairs: dict[Pair, PairPosteriors]) -> MultipleAlignment:
        lengths = self.parser.setting.texts.lengths
        distances = completed_distances(len(lengths), {pair: each.distance for pair, each in pairs.items()})
        multiple = MultipleAlignment(lengths, {pair: each.matches for pair, each in pairs.items()}, distances)
        if not self.wishes.decodes_best:
            multiple.refine(multiple.build())
            return multiple
        best = self.parser.best(pairs[0, 1].task)
        along_path = MultipleAlignment(lengths, {pair: best.matches(self.model, *pair) for pair in pairs}, distances)
        along_path.build()
        multiple.columns, multiple.width = along_path.columns, along_path.width
        return multiple

    def _with_structure(
        self, alignment: Alignment, multiple: MultipleAlignment, pairs: dict[Pair, PairPosteriors], kept: Array
    ) -> Alignment:
        from xrate.analysis.aligner.folds import consensus_pairs

        paired = consensus_pairs(multiple, {pair: each.base_pairs for pair, each in pairs.items()})
        paired = np.searchsorted(kept, paired[np.isin(paired, kept).all(axis=1)])
        row = from_code_points(wuss([(left, right) for left, right in paired.tolist()], len(kept)))
        return with_predictions(alignment, {_STRUCTURE_ROW: row}, [_STRUCTURE_ROW])

    def result(self) -> Aligned:
        pairs = self._posteriors()
        multiple = self._multiple(pairs)
        stride = self.model.stride
        cells = multiple.sequence_of, multiple.columns
        words = np.full((len(self.names), multiple.width, stride), ord("-"), np.uint32)
        words[cells] = np.concatenate(self.letters).reshape(-1, stride)
        letters = words.reshape(len(self.names), -1)
        confidence = np.full((len(self.names), multiple.width), np.nan, np.float32)
        confidence[cells] = multiple.confidence()
        confidence = np.repeat(confidence, stride, axis=1)
        by_column = np.nanmean(confidence, axis=0)
        kept = np.flatnonzero(by_column >= (self.wishes.mask or 0.0))
        if not len(kept):
            raise AlignmentError(f"no column has a confidence of {self.wishes.mask:g}, so none would be left")

        given = self.family.given
        whole = Alignment(dict(zip(self.names, map(from_code_points, letters), strict=True)))
        scores = self._scores(pairs)
        disruptions = self._disruptions()
        alignment = replace(
            whole.with_columns(kept),
            tree=with_trees(whole, self.aligner.for_trees, refit=False)[0].tree,
            gf=(*(line for line in given.gf if line[0] in ("ID", "AC", "DE")), *self._score_lines(scores)),
            gs=(
                *(line for line in given.gs if line[0] in whole.rows and line[1] not in ("FRAMESHIFT", "STOP")),
                *((name, kind.upper(), str(position + 1)) for name, kind, position in disruptions),
            ),
            gr={name: {"PP": _marks(row[kept])} for name, row in zip(self.names, confidence, strict=True)},
            gc={"PP_cons": _marks(by_column[kept])},
            number=given.number,
        )
        if self.model.is_context_free and pairs:
            alignment = self._with_structure(alignment, multiple, pairs, kept)
        matches = {pair: each.matches for pair, each in pairs.items()}
        name = self.model.grammar.name
        return Aligned(alignment, name, confidence[:, kept], by_column[kept], kept, scores, disruptions, matches)
