"""A genome as its distinct sites and their counts, which is all that a model of independent sites needs of it."""

from collections.abc import Sequence

import numpy as np

from xrate.infer.model import Model
from xrate.model.alignment import Alignment, SiteCounts
from xrate.model.alphabet import Alphabet
from xrate.model.errors import Origin
from xrate.model.tree import Tree
from xrate.runtime.numbering import number_columns

_LETTERS_BEFORE_MERGING = 1 << 22


def counts_suffice(model: Model) -> bool:
    """Whether the sites are independent single columns, all of which are read, and in which a gap is missing data."""
    reading = model.grammar.reading
    if model.site_classes is None or model.machine.period != 1:
        return False
    if reading.reference_columns or reading.max_gap_share < 1 or reading.default_rows:
        return False
    return all(each.gaps == "gaps-ok" and not (each.gap_model or each.min_rows) for each in model.emissions.values())


def context_of(model: Model) -> tuple[int, int]:
    """How many columns before and after a site its likelihood depends on."""
    before = max(max(len(each.left) - 1, 0) for each in model.emissions.values())
    after = max(max(len(each.right) - 1, 0) for each in model.emissions.values())
    return before, after


class PatternCounter:
    """A pattern is what the `names` show in a site and its `context`, as [column of the pattern * name].

    Whenever the distinct ones come to more than `most_letters`, each site so far and each one to come has its chance
    of being kept halved. `share` is that chance.
    """

    def __init__(
        self,
        names: Sequence[str],
        alphabet: Alphabet,
        context: tuple[int, int],
        most_letters: float = np.inf,
        seed: int = 0,
    ) -> None:
        self.row_of = {name: row for row, name in enumerate(names)}
        self.alphabet = alphabet
        self.context = context
        self.most_letters = most_letters
        self.share = 1.0
        self.records = 0
        self._rng = np.random.default_rng(seed)
        self._span = sum(context) + 1
        self._patterns = [np.zeros((self._span * len(names), 0), np.uint8)]
        self._counts = [np.zeros(0, np.int64)]
        self._new_letters = 0

    def add(self, alignment: Alignment, symbols: np.ndarray, sites: np.ndarray) -> None:
        """The columns numbered `sites` of the alignment's `symbols`. Beyond their ends, the data are missing."""
        if self.share < 1:
            sites = sites[self._rng.random(len(sites)) < self.share]
        missing = self.alphabet.missing
        rows = [self.row_of[name] for name in alignment.rows]
        patterns = np.full((self._span, len(self.row_of), len(sites)), missing, np.uint8)
        for offset, shown in enumerate(patterns, -self.context[0]):
            columns = sites + offset
            shown[rows] = np.minimum(symbols.take(columns, axis=1, mode="clip"), missing)
            shown[:, (columns < 0) | (columns >= symbols.shape[1])] = missing
        self._patterns.append(patterns.reshape(len(self._patterns[0]), -1))
        self._counts.append(np.ones(len(sites), np.int64))
        self._new_letters += patterns.size
        if self._new_letters > max(self._patterns[0].size, _LETTERS_BEFORE_MERGING):
            self._merge()

    def _merge(self) -> None:
        patterns = np.hstack(self._patterns)
        numbers, firsts = number_columns(patterns, self.alphabet.missing + 1)
        counts = np.bincount(numbers, np.concatenate(self._counts)).astype(np.int64)
        while np.count_nonzero(counts) * len(patterns) > self.most_letters:
            self.share /= 2
            counts = self._rng.binomial(counts, 0.5)
        self._patterns = [patterns.take(firsts[counts > 0], axis=1)]
        self._counts = [counts[counts > 0]]
        self._new_letters = 0

    def alignment(self, tree: Tree, origin: Origin) -> Alignment:
        """The patterns side by side, with only the rows that have data."""
        self._merge()
        (patterns,) = self._patterns
        (counts,) = self._counts
        letters = np.zeros(self.alphabet.gap, "U1")
        for letter, symbol in self.alphabet.symbols.items():
            letters[symbol] = letter
        spelling = dict(enumerate(letters.tolist()))
        rows = {}
        for name, row in self.row_of.items():
            symbols = patterns[row :: len(self.row_of)].T
            if (symbols != self.alphabet.missing).any():
                rows[name] = symbols.tobytes().decode("latin-1").translate(spelling)
        weights = np.zeros((len(counts), self._span))
        weights[:, self.context[0]] = counts
        counted = SiteCounts(weights.ravel(), self.records)
        return Alignment(rows, tree, gf=(("ID", "genome"),), gaps="-", origin=origin, counted=counted)
