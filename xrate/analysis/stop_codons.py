"""Stop codons, for which a model of sense codons has no state."""

from dataclasses import replace

from xrate.language.context import codon_table, stop_codons
from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.errors import GrammarError
from xrate.model.grammar import Grammar

_MOST_STOPS = 5  # of any genetic code
_MASK = NO_DATA * 3
_PADDING = "?~"  # what supermatrices and HMMER put after a short row, in place of gaps


def _as_dna(text: str) -> str:
    return text.lower().replace("u", "t")


def stops_of(grammar: Grammar) -> frozenset[str]:
    """The few codons that none of its chains can start in; none unless all of its chains are on codons."""
    if _as_dna("".join(sorted(grammar.alphabet.tokens))) != "acgt":
        return frozenset()
    if not grammar.chains or any(chain.space.width != 3 for chain in grammar.chains):
        return frozenset()
    used = {state % 64 for chain in grammar.chains for state in chain.initial}
    space = grammar.chains[0].space
    absent = frozenset(_as_dna("".join(space.spell(state)[:3])) for state in range(64) if state not in used)
    reads_in_frame = all(len(each.emission.emitted) == 3 for each in grammar.nonterminals if each.emission)
    return absent if len(absent) <= _MOST_STOPS and reads_in_frame else frozenset()


def check_genetic_code(grammar: Grammar, code: str) -> None:
    """A grammar that was written out has the code built into its chains. An older file shows it by its stops."""
    if grammar.genetic_code:
        if codon_table(grammar.genetic_code) != codon_table(code):
            cause = f"this file fixes its genetic code, which is {grammar.genetic_code}, so it cannot use {code}"
            raise GrammarError(cause, grammar.origin)
    elif (stops := stops_of(grammar)) and stops != set(stop_codons(code)):
        cause = f"this file fixes its genetic code, whose stop codons are {', '.join(sorted(stops))}"
        raise GrammarError(f"{cause}, so it cannot use {code}", grammar.origin)


def without_final_stops(alignment: Alignment, stops: frozenset[str]) -> Alignment:
    """A row's last codon, if it is a stop, becomes missing data. If that leaves the last column empty, it goes."""
    if alignment.width % 3:
        return alignment
    padding = alignment.gaps + _PADDING
    blanks = padding + NO_DATA
    masked = {}
    for name, row in alignment.rows.items():
        end = len(row.rstrip(padding))
        if end and end % 3 == 0 and _as_dna(row[end - 3 : end]) in stops:
            masked[name] = row[: end - 3] + _MASK + row[end:]
    if not masked:
        return alignment
    alignment = replace(alignment, rows={**alignment.rows, **masked})
    if any(row[-3:].strip(blanks) for row in alignment.rows.values()):
        return alignment
    width = alignment.width - 3
    return replace(
        alignment.section(0, width),
        gr={name: {tag: text[:width] for tag, text in markup.items()} for name, markup in alignment.gr.items()},
        partitions={name: columns[columns < width] for name, columns in alignment.partitions.items()},
    )


def with_stops_masked(alignment: Alignment, stops: frozenset[str]) -> tuple[Alignment, int]:
    """With every stop codon as missing data, and how many there were."""
    rows = {}
    count = 0
    for name, row in alignment.rows.items():
        codons = [row[first : first + 3] for first in range(0, len(row), 3)]
        spellings = {codon for codon in set(codons) if _as_dna(codon) in stops}
        count += sum(map(codons.count, spellings))
        if spellings:
            rows[name] = "".join(_MASK if codon in spellings else codon for codon in codons)
    if count:
        alignment = replace(alignment, rows={**alignment.rows, **rows})
    return alignment, count
