"""bigWig and bigBed, through pybigtools. Both need every sequence's size first, and their records in order."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from types import ModuleType

from xrate.formats.files import drafting
from xrate.model.errors import Origin, XrateError

BIGWIG = (".bw", ".bigwig")
BIGBED = (".bb", ".bigbed")

_BED6 = """table bed6 "Conserved elements" (
string chrom; "Sequence"
uint chromStart; "First position, from 0"
uint chromEnd; "Position after the last"
string name; "Name"
uint score; "Log-odds in bits, up to 1000"
char[1] strand; "Strand"
)"""


def library(path: str) -> ModuleType:
    try:
        return import_module("pybigtools")
    except ImportError as problem:
        cause = "bigWig and bigBed need pybigtools: install xrate with its extra, as in pip install '.[bigwig]'"
        raise XrateError(cause, Origin(path)) from problem


def _write(path: str, ending: str, sizes: Mapping[str, int], records: Iterable[tuple], **more: str) -> None:
    """The library tells the format from the name, and prints its failures without raising them."""
    with drafting(path, ending) as draft:
        library(path).open(draft, "w").write(dict(sizes), records, **more)
        try:
            library(path).open(draft).close()
        except Exception as problem:
            raise XrateError("cannot write the file", Origin(path)) from problem


def write_bigwig(path: str, sizes: Mapping[str, int], values: Iterable[tuple[str, int, int, float]]) -> None:
    _write(path, BIGWIG[0], sizes, values)


def write_bigbed(path: str, sizes: Mapping[str, int], lines: Iterable[str]) -> None:
    """From the lines of a BED file with six columns."""
    fields = (line.rstrip("\n").split("\t", 3) for line in lines)
    _write(
        path, BIGBED[0], sizes, ((name, int(start), int(end), rest) for name, start, end, rest in fields), autosql=_BED6
    )
