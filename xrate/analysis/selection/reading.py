"""The genes of a study, read one at a time, each with a name that tells it from the others."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from xrate.analysis.alignments import AlignmentsLike, Genome, checked
from xrate.formats.alignments import read_outcomes
from xrate.formats.files import STANDARD_STREAM, file_stem, read_text
from xrate.model.alignment import Alignment
from xrate.model.errors import XrateError


def _file_names(paths: list[str]) -> list[str]:
    """Without folder or ending, unless two files would then be alike."""
    stems = [file_stem(path) for path in paths]
    counts = Counter(stems)
    return [stem if counts[stem] == 1 else path for stem, path in zip(stems, paths, strict=True)]


def _of_file(path: str, name: str, format: str | None, gaps: str) -> Iterator[Alignment | XrateError]:
    """An alignment with no ID takes the file's name, and after the first, its number too."""
    try:
        for number, outcome in enumerate(read_outcomes([path], gaps, format=format), 1):
            own_name = name if number == 1 else f"{name}_{number}"
            if isinstance(outcome, XrateError):
                outcome.alignment = outcome.alignment or own_name
            else:
                outcome = outcome.with_default_name(own_name)
            yield outcome
    except XrateError as problem:
        if not problem.path:  # the fault is not the file's
            raise
        problem.alignment = name
        yield problem


def each_gene(given: AlignmentsLike, format: str | None, gaps: str) -> Iterator[Alignment | XrateError]:
    if isinstance(given, Genome):
        raise XrateError("tests of selection need an alignment of each gene's codons, and not a MAF")
    items: Iterable = [given] if isinstance(given, Alignment | str | os.PathLike) else given
    paths = []
    for item in items:
        if isinstance(item, str | os.PathLike):
            paths.append(os.fspath(item))
        else:
            yield replace(checked(item), locus=None)
    if paths and not any(path == STANDARD_STREAM or os.path.exists(path) for path in paths):
        read_text(paths[0])  # a mistaken pattern is no gene, so its error must not replace older results
    for path, name in zip(paths, _file_names(paths), strict=True):
        yield from _of_file(path, name, format, gaps)
