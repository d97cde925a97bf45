"""The results of a whole study. They wait in a temporary file, so that memory does not grow with the genes."""

import heapq
import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np

from xrate.analysis.ratio_tests import q_values
from xrate.analysis.selection.results import SIGNIFICANT, GeneSelection, SelectionTest
from xrate.model.errors import plural

_BYTES_IN_MEMORY = 1 << 20

Finding = tuple[GeneSelection, SelectionTest]


class Selection(Sequence[GeneSelection]):
    """A sequence of the genes' results, in the order of the input. Each kind of test gets its q-values apart.

    `significant` counts, for each kind, the tests whose q is below 0.05, and `made` all that have a p-value.
    """

    def __init__(self, genes: Iterable[GeneSelection]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: list[int] = []
        p_values = defaultdict(list)
        for gene in genes:
            self._places.append(self._file.tell())
            pickle.dump(gene, self._file)
            for test in gene.tests:
                if test.p is not None:
                    p_values[test.test].append(test.p)
        self._sorted_p = {name: np.sort(values) for name, values in p_values.items()}
        self._sorted_q = {name: q_values(values) for name, values in self._sorted_p.items()}
        self.made = {name: len(values) for name, values in self._sorted_q.items()}
        self.significant = {name: int((values < SIGNIFICANT).sum()) for name, values in self._sorted_q.items()}

    def __reduce__(self) -> tuple:
        return Selection, (list(self),)

    def __len__(self) -> int:
        return len(self._places)

    def _q_value(self, test: str, p: float | None) -> float | None:
        return None if p is None else float(self._sorted_q[test][np.searchsorted(self._sorted_p[test], p)])

    @overload
    def __getitem__(self, index: int) -> GeneSelection: ...
    @overload
    def __getitem__(self, index: slice) -> list[GeneSelection]: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        self._file.seek(self._places[index])
        gene = pickle.load(self._file)
        return replace(gene, tests=tuple(replace(test, q=self._q_value(test.test, test.p)) for test in gene.tests))

    def strongest(self, count: int, with_sites: bool = False) -> list[Finding]:
        """The tests with the least p-values, each with its gene."""
        made = ((gene, test) for gene in self for test in gene.tests if test.p is not None)
        wanted = ((gene, test) for gene, test in made if test.sites or not with_sites)
        return heapq.nsmallest(count, wanted, key=lambda finding: finding[1].p or 0.0)

    def __repr__(self) -> str:
        counts = [f"{name}: {self.significant[name]:,} of {made:,} with q < 0.05" for name, made in self.made.items()]
        return f"<Selection: {'; '.join([plural(len(self), 'gene'), *counts])}>"
