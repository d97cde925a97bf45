"""Writing what `align_each` yields: the alignments, and a table of the pairs."""

import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from xrate.analysis.aligner.results import Aligned
from xrate.formats.alignments import alignment_text
from xrate.formats.files import replacing
from xrate.formats.tables import tab_separated
from xrate.model.alignment import Alignment

_HEADING = ("family", "first", "second", "distance", "sum_bits", "max_bits", "odds_bits")


def _table_rows(result: Aligned) -> Iterator[list[str]]:
    for first, second, distance, *scores in result.scores:
        bits = ["NA" if score is None else f"{score / math.log(2):.2f}" for score in scores]
        yield [result.name, first, second, f"{distance:.4f}", *bits]


def write_aligned(
    results: Iterable[Aligned], format: str | None, several: bool, table: str | None, cleanup: ExitStack
) -> None:
    """The alignments go to stdout, unless there is no `format`. One that cannot hold `several` is refused at once."""
    if format:
        alignment_text(Alignment({"row": "-"}), format, one_of_many=several)
    with cleanup.enter_context(ExitStack()) as stack:
        file = stack.enter_context(replacing(table)) if table else None
        if file:
            file.write(tab_separated(_HEADING))
        for number, result in enumerate(results):
            if format:
                sys.stdout.writelines(alignment_text(result.alignment, format, one_of_many=several or number > 0))
            if file:
                file.writelines(map(tab_separated, _table_rows(result)))
