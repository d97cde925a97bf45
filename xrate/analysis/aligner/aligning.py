"""Aligning families of sequences."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from xrate.analysis.aligner.families import Family, FamilyLike, families_in
from xrate.analysis.aligner.family_run import FamilyRun, Wishes
from xrate.analysis.aligner.grammars import Aligner
from xrate.analysis.aligner.results import Aligned
from xrate.analysis.arguments import require_amounts
from xrate.analysis.batch import OnError, attempt, settled
from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.loading import GrammarLike, as_grammar, load_grammars, only_preset
from xrate.model.alphabet import DEFAULT_GAPS
from xrate.model.errors import AlignmentError, XrateError
from xrate.runtime.threads import parallel_map


def preset_for(codons: bool, structure: bool, has_grammar: bool) -> str:
    """The one that the options name, or "" if the letters or a grammar decide."""
    if codons + structure + has_grammar > 1:
        raise XrateError("give only one of --codons, --structure and a grammar")
    if codons:
        return "pair-codon"
    return "pair-scfg" if structure else ""


class _Chooser:
    """Gives each family its aligner, and loads each grammar once."""

    def __init__(self, grammar: GrammarLike | None, preset: str, keywords: dict[str, Any]) -> None:
        self._keywords = keywords
        self._preset = preset
        self._given = self._load(only_preset(preset) if preset else grammar) if preset or grammar else None
        self._aligners: dict[str, Aligner] = {}
        self._lock = threading.Lock()

    def _load(self, source: GrammarLike | None) -> PhyloGrammar:
        assert source
        if not isinstance(source, PhyloGrammar):
            return load_grammars([source], **self._keywords)[0]
        if any(self._keywords.values()):
            raise XrateError("options and a genetic code go to load_grammar, for a grammar that is loaded already")
        return source

    def aligner(self, family: Family) -> Aligner:
        kind = family.kind
        if self._preset and kind == "protein":
            raise AlignmentError("these look like proteins, and --codons and --structure are for nucleotides")
        with self._lock:
            if self._given and self._given.reads_data:
                return Aligner.of(self._given.for_data(family.joined_up()).definition)
            key = "" if self._given else kind
            if key not in self._aligners:
                self._aligners[key] = Aligner.of((self._given or self._load(only_preset(f"pair-{kind}"))).definition)
            return self._aligners[key]


def align_each(
    families: FamilyLike | Iterable[FamilyLike],
    grammar: GrammarLike | None = None,
    *,
    codons: bool = False,
    structure: bool = False,
    mask: float | None = None,
    distance: float | None = None,
    decode: str = "posterior",
    summed_score: bool = False,
    best_score: bool = False,
    null: GrammarLike | None = None,
    options: Mapping[str, Any] | None = None,
    genetic_code: str | int | None = None,
    format: str | None = None,
    gaps: str = DEFAULT_GAPS,
    on_error: OnError = None,
    on_pair: Callable[[], object] = lambda: None,
) -> Iterator[Aligned]:
    """Yield an alignment for each family, in order. A family is a file, or a mapping from names to sequences.

    With no `grammar`, the letters choose a preset, unless `codons` or `structure` does. A grammar with no tapes lends
    its first chain to a pair HMM. Columns with a confidence below `mask` are dropped. `distance` is used for every pair
    in place of an estimate. For as many sequences as the grammar has tapes, `decode` may be "best", and `summed_score`
    writes the score into the markup. `best_score` and `null` add to the scores of the pairs. `on_error` is given the
    error of each bad family, which is then left out.
    """
    require_amounts(mask=mask, distance=distance)
    if mask is not None and mask > 1:
        raise XrateError(f"a mask is a confidence from 0 to 1, not {mask:g}")
    if distance == 0:
        raise XrateError("a distance must be above 0")
    if decode not in ("best", "posterior"):
        raise XrateError(f"decoding is 'best' or 'posterior', not {decode!r}")
    preset = preset_for(codons, structure, grammar is not None)
    chooser = _Chooser(grammar, preset, {"options": options, "genetic_code": genetic_code})
    null = None if null is None else as_grammar(null)
    wishes = Wishes(mask, distance, decode == "best", summed_score, best_score, null, on_pair)

    def one(family: Family | XrateError) -> Aligned | XrateError:
        if isinstance(family, XrateError):
            return family
        return attempt(lambda _: FamilyRun(family, chooser.aligner(family), wishes).result(), family.given)

    return settled(parallel_map(one, families_in(families, format, gaps)), on_error)


def align(sequences: FamilyLike, grammar: GrammarLike | None = None, **keywords: Any) -> Aligned:
    """Align one family: a file, or a mapping from names to sequences. The keywords are those of `align_each`."""
    families = list(
        settled(families_in(sequences, keywords.pop("format", None), keywords.pop("gaps", DEFAULT_GAPS)), None)
    )
    if len(families) != 1:
        raise XrateError(f"there are {len(families):,} families here; align_each aligns any number")
    (found,) = align_each(families[0].given, grammar, **keywords)
    return found
