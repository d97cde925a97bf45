"""Other programs' files of one rate matrix: PAML's `.dat`, PHAST's `.mod` and, to write, IQ-TREE's `.nex`."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from xrate.formats.newick import format_newick, parse_newick
from xrate.model.errors import GrammarError, Origin
from xrate.model.tree import Tree

BASES = tuple("acgt")
AMINO_ACIDS = tuple("arndcqeghilkmfpstwyv")  # in PAML's order
CODONS = tuple(map("".join, product("tcag", repeat=3)))  # likewise

IQTREE_MODEL = "XRATE"  # the name of the model in a file for IQ-TREE

_MATRIX_SIZES = (64, 63, 62, 61, 60, len(AMINO_ACIDS))  # the sense codons of any genetic code, or the amino acids
_SUM_TOLERANCE = 0.01  # files carry rounded numbers
_BALANCE_TOLERANCE = 1e-3
_MAX_RATE_CLASSES = 1000
_LEADING_NUMBERS = re.compile(r"(?:\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\S))*")
_PHAST_TAG = re.compile(r"^[ \t]*([A-Z_]+):", re.M)


class RateClass(NamedTuple):
    share: float
    speed: float


@dataclass(frozen=True, eq=False)
class SubstitutionModel:
    """One chain for independent sites. `rates[i, j]` is the rate from state i to state j, and its diagonal is zero.

    `states` are spelt in small letters; there are none if a file of codons does not list them. Sites have
    `gamma_classes` speeds from a gamma distribution with the shape `alpha`, or else those of `rate_classes`.
    """

    kind: Literal["dna", "protein", "codon", "other"]
    states: tuple[str, ...]
    frequencies: np.ndarray
    rates: np.ndarray
    gamma_classes: int = 1
    alpha: float = 1.0
    rate_classes: tuple[RateClass, ...] = ()
    tree: Tree | None = None

    @property
    def mean_rate(self) -> float:
        return float(self.frequencies @ self.rates.sum(axis=1))

    @property
    def is_reversible(self) -> bool:
        """Whether it has detailed balance, to the few digits that files carry."""
        flux = self.frequencies[:, None] * self.rates
        return bool(np.abs(flux - flux.T).sum() <= _BALANCE_TOLERANCE * flux.sum())

    @property
    def exchange_rates(self) -> np.ndarray:
        """The symmetric matrix s of a reversible chain, in which `rates[i, j]` is s[i, j] times the frequency of j."""
        both_frequencies = self.frequencies[:, None] + self.frequencies
        both_rates = self.rates + self.rates.T
        return np.divide(both_rates, both_frequencies, out=np.zeros_like(both_rates), where=both_frequencies > 0)


def _triangle(size: int) -> int:
    return size * (size - 1) // 2


def read_substitution_model(text: str, path: str) -> SubstitutionModel | None:
    """The model in the text of a `.dat` or `.mod` file, or None if the text is neither."""
    start = text.lstrip()[:20]
    if start.startswith(("(", ";")):
        return None
    name = path.lower().removesuffix(".gz")
    if name.endswith(".mod") or start.startswith("ALPHABET:"):
        return _read_phast(text, path)
    if name.endswith(".dat") or len(_split_numbers(text)[0]) >= _triangle(len(AMINO_ACIDS) + 1):
        return _read_paml(text, path)
    return None


def _split_numbers(text: str) -> tuple[np.ndarray, str]:
    """The numbers that a text begins with, and the rest of it."""
    found = _LEADING_NUMBERS.match(text)
    assert found
    return np.array(found[0].split(), float), text[found.end() :]


def _paml_size(numbers: np.ndarray) -> int | None:
    """The number of states. Notes may follow the frequencies, and may begin with numbers."""
    for size in _MATRIX_SIZES:
        frequencies = numbers[_triangle(size) :][:size]
        if len(frequencies) == size and abs(frequencies.sum() - 1) <= _SUM_TOLERANCE:
            return size
    return None


def _listed_codons(notes: str, size: int, path: str) -> tuple[str, ...]:
    codons = []
    for word in notes.lower().replace("u", "t").split():
        if word not in CODONS:
            break
        codons.append(word)
    if codons and not len(codons) == len(set(codons)) == size:
        cause = f"this matrix has {size} states, but the list below it has {len(set(codons))} different codons"
        raise GrammarError(f"{cause} among {len(codons)}", Origin(path))
    return tuple(codons)


def _read_paml(text: str, path: str) -> SubstitutionModel:
    """The lower triangle of exchange rates, the frequencies and, for codons, perhaps a list of them."""
    numbers, notes = _split_numbers(text)
    size = _paml_size(numbers)
    if size is None:
        line = text.count("\n", 0, len(text) - len(notes.lstrip())) + 1
        cause = (
            "a PAML matrix is a lower triangle of exchange rates, and then frequencies that sum to 1: "
            f"190 and 20 numbers for amino acids, or 1,830 and 61 for codons. The {len(numbers):,} before this line "
            "are not that"
        )
        raise GrammarError(cause, Origin(path, line))
    numbers = numbers[: _triangle(size) + size]
    if not np.isfinite(numbers).all() or numbers.min() < 0:
        raise GrammarError("exchange rates and frequencies must be finite, and not negative", Origin(path))

    exchange_rates = np.zeros((size, size))
    exchange_rates[np.tril_indices(size, -1)] = numbers[:-size]
    frequencies = numbers[-size:] / numbers[-size:].sum()
    rates = (exchange_rates + exchange_rates.T) * frequencies
    mean_rate = frequencies @ rates.sum(axis=1)
    if not 0 < mean_rate < math.inf:
        raise GrammarError("this matrix cannot be scaled to one substitution per unit time", Origin(path))
    if size == len(AMINO_ACIDS):
        return SubstitutionModel("protein", AMINO_ACIDS, frequencies, rates / mean_rate)
    return SubstitutionModel("codon", _listed_codons(notes, size, path), frequencies, rates / mean_rate)


class _PhastFields:
    """The text after each TAG: of a file."""

    def __init__(self, text: str, path: str) -> None:
        self.path = path
        self.texts: dict[str, str] = {}
        self.origins: dict[str, Origin] = {}
        tags = list(_PHAST_TAG.finditer(text))
        ends = [tag.start() for tag in tags[1:]] + [len(text)]
        for tag, end in zip(tags, ends, strict=False):
            origin = Origin(path, text.count("\n", 0, tag.start()) + 1)
            if tag[1] in ("ALT_SUBST_MOD", "ALT_MODEL"):
                raise GrammarError(
                    "this PHAST model has other matrices for some lineages, which xrate cannot read", origin
                )
            if tag[1] in self.texts:
                raise GrammarError(f"this is a second {tag[1]}: line; give one PHAST model to a file", origin)
            self.texts[tag[1]] = text[tag.end() : end].strip()
            self.origins[tag[1]] = origin

    def __contains__(self, tag: str) -> bool:
        return tag in self.texts

    def text(self, tag: str) -> str:
        if tag not in self.texts:
            raise GrammarError(f"a PHAST model needs a line that begins {tag}:", Origin(self.path))
        return self.texts[tag]

    def fault(self, tag: str, cause: str) -> GrammarError:
        return GrammarError(f"{tag} {cause}", self.origins[tag])

    def numbers(self, tag: str, count: int) -> np.ndarray:
        numbers, rest = _split_numbers(self.text(tag))
        if len(numbers) != count or rest or not np.isfinite(numbers).all():
            raise self.fault(tag, "must be one number" if count == 1 else f"must be {count} numbers")
        return numbers

    def shares(self, tag: str, count: int) -> np.ndarray:
        shares = self.numbers(tag, count)
        if shares.min() < 0 or abs(shares.sum() - 1) > _SUM_TOLERANCE:
            raise self.fault(tag, "must be probabilities that sum to 1")
        return shares / shares.sum()


def _phast_class_count(fields: _PhastFields) -> int:
    if "NRATECATS" not in fields:
        return 1
    (count,) = fields.numbers("NRATECATS", 1)
    if not count.is_integer() or not 1 <= count <= _MAX_RATE_CLASSES:
        raise fields.fault("NRATECATS", f"must be a whole number from 1 to {_MAX_RATE_CLASSES}")
    return int(count)


def _phast_rate_classes(fields: _PhastFields, count: int) -> tuple[RateClass, ...]:
    speeds = fields.numbers("RATE_CONSTS", count)
    if speeds.min() < 0:
        raise fields.fault("RATE_CONSTS", "must not be negative")
    return tuple(map(RateClass, fields.shares("RATE_WEIGHTS", count).tolist(), speeds.tolist()))


def _phast_alpha(fields: _PhastFields) -> float:
    (alpha,) = fields.numbers("ALPHA", 1)
    if alpha <= 0:
        raise fields.fault("ALPHA", "must be positive")
    return float(alpha)


def _read_phast(text: str, path: str) -> SubstitutionModel:
    fields = _PhastFields(text, path)
    bases = tuple("".join(fields.text("ALPHABET").split()).lower().replace("u", "t"))
    if sorted(bases) != list(BASES):
        raise fields.fault("ALPHABET", "must be A C G T; models of gaps or of other letters cannot be read")
    if "ORDER" in fields and fields.text("ORDER") != "0":
        raise fields.fault("ORDER", "must be 0; only PHAST's models of one column can be read")
    for tag in ("SELECTION_PAR", "SITE_MODEL"):
        if tag in fields:
            raise fields.fault(tag, "belongs to a kind of PHAST model that cannot be read")
    frequencies = fields.shares("BACKGROUND", len(bases))
    rates = fields.numbers("RATE_MAT", len(bases) ** 2).reshape(len(bases), -1)
    np.fill_diagonal(rates, 0.0)
    if rates.min() < 0:
        raise fields.fault("RATE_MAT", "has a negative rate off its diagonal")
    tree = parse_newick(fields.text("TREE"), fields.origins["TREE"]) if "TREE" in fields else None

    classes = _phast_class_count(fields)
    if classes == 1:
        return SubstitutionModel("dna", bases, frequencies, rates, tree=tree)
    if "RATE_CONSTS" in fields:
        rate_classes = _phast_rate_classes(fields, classes)
        return SubstitutionModel("dna", bases, frequencies, rates, rate_classes=rate_classes, tree=tree)
    return SubstitutionModel("dna", bases, frequencies, rates, classes, _phast_alpha(fields), tree=tree)


# Writing. Each format has one substitution per site in a unit of time, so a model is scaled to that first.


def _numbers_text(numbers: Iterable[float], separator: str = " ") -> str:
    return separator.join(f"{number:.12g}" for number in numbers)


def _triangle_and_frequencies(model: SubstitutionModel) -> list[str]:
    exchange_rates = model.exchange_rates / model.mean_rate
    rows = [_numbers_text(exchange_rates[row, :row]) for row in range(1, len(exchange_rates))]
    return [*rows, "", _numbers_text(model.frequencies)]


def _notes(model: SubstitutionModel, name: str) -> list[str]:
    notes = [f"The matrix of the xrate grammar {name}, scaled to one substitution per site per unit time."]
    if abs(model.mean_rate - 1) > 1e-6:
        notes.append(f"To use the grammar's trees with it, multiply their lengths by {model.mean_rate:.12g}.")
    return notes


def format_paml(model: SubstitutionModel, name: str) -> str:
    """For a reversible model of amino acids or codons, whose states are in PAML's order."""
    lines = [*_triangle_and_frequencies(model), "", " ".join(model.states).upper(), "", *_notes(model, name)]
    if model.gamma_classes > 1:
        lines.append(f"Sites have {model.gamma_classes} gamma-distributed rates, with alpha = {model.alpha:.12g}.")
    for share, speed in model.rate_classes:
        lines.append(f"A share of {share:.12g} of the sites have {speed:.12g} times this speed.")
    return "\n".join([*lines, ""])


def _iqtree_rates(model: SubstitutionModel) -> str:
    if model.gamma_classes > 1:
        return f"+G{model.gamma_classes}{{{model.alpha:.12g}}}"
    if model.rate_classes:
        return f"+R{len(model.rate_classes)}{{{_numbers_text(np.ravel(model.rate_classes), ',')}}}"
    return ""


def _iqtree_definitions(model: SubstitutionModel) -> list[str]:
    rates = _iqtree_rates(model)
    if model.kind == "dna":
        *exchange_rates, between_g_and_t = model.exchange_rates[np.triu_indices(len(BASES), 1)]
        relative_rates = _numbers_text(np.array(exchange_rates) / between_g_and_t, ",")
        frequencies = _numbers_text(model.frequencies, ",")
        return [f"model {IQTREE_MODEL} = GTR{{{relative_rates}}}+F{{{frequencies}}}{rates};"]
    if not rates:
        return [f"model {IQTREE_MODEL} =", *_triangle_and_frequencies(model), ";"]
    matrix = f"{IQTREE_MODEL}_MATRIX"
    return [f"model {matrix} =", *_triangle_and_frequencies(model), ";", f"model {IQTREE_MODEL} = {matrix}{rates};"]


def format_iqtree(model: SubstitutionModel, name: str) -> str:
    """A NEXUS file for IQ-TREE's `-mdef`, for a reversible model of bases or amino acids."""
    name = name.replace("[", "(").replace("]", ")")  # a bracket would end the comment
    notes = [*_notes(model, name), f"Use it as: iqtree2 -s ALIGNMENT -mdef FILE -m {IQTREE_MODEL}"]
    comments = [f"[ {note} ]" for note in notes]
    return "\n".join(["#NEXUS", *comments, "begin models;", *_iqtree_definitions(model), "end;", ""])


def _binary_tree(tree: Tree) -> Tree:
    """With only the names of leaves. Extra children of a node hang below it from branches of length zero."""
    parents = list(tree.parents)
    for node, children in enumerate(tree.children):
        holder = node
        for number, child in enumerate(children[1:-1], 1):
            parents.append(holder)
            holder = len(parents) - 1
            parents[child] = holder
            parents[children[number + 1]] = holder
    added = len(parents) - len(tree)
    names = ["" if children else name for name, children in zip(tree.names, tree.children, strict=True)]
    return Tree.from_links(parents, names + [""] * added, [*tree.lengths, *np.zeros(added)])


def format_phast(model: SubstitutionModel, tree: Tree) -> str:
    """For a model of bases. The tree is scaled with it."""
    lines = ["ALPHABET: A C G T", "ORDER: 0", f"SUBST_MOD: {'REV' if model.is_reversible else 'UNREST'}"]
    if model.gamma_classes > 1:
        lines.append(f"NRATECATS: {model.gamma_classes}")
        lines.append(f"ALPHA: {model.alpha:.12g}")
    elif model.rate_classes:
        lines.append(f"NRATECATS: {len(model.rate_classes)}")
        lines.append(f"RATE_CONSTS: {_numbers_text(each.speed for each in model.rate_classes)}")
        lines.append(f"RATE_WEIGHTS: {_numbers_text(each.share for each in model.rate_classes)}")
    lines.append(f"BACKGROUND: {_numbers_text(model.frequencies)}")
    generator = (model.rates - np.diag(model.rates.sum(axis=1))) / model.mean_rate
    lines.append("RATE_MAT:")
    lines += ["  " + _numbers_text(row) for row in generator]
    scaled = tree.with_lengths(tree.lengths * model.mean_rate)
    lines.append(f"TREE: {format_newick(_binary_tree(scaled))}")
    return "\n".join([*lines, ""])
