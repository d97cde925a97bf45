"""PHAST's `.mod`: a matrix of bases, perhaps with rate classes, and a tree."""

import re

import numpy as np

from xrate.formats.matrices.model import BASES, SUM_TOLERANCE, RateClass, SubstitutionModel, numbers_text, split_numbers
from xrate.formats.newick import format_newick, parse_newick
from xrate.model.errors import GrammarError, Origin
from xrate.model.tree import Tree

_MAX_RATE_CLASSES = 1000
_TAG = re.compile(r"^[ \t]*([A-Z_]+):", re.M)


class _Fields:
    """The text after each TAG: of a file."""

    def __init__(self, text: str, path: str) -> None:
        self.path = path
        self.texts: dict[str, str] = {}
        self.origins: dict[str, Origin] = {}
        tags = list(_TAG.finditer(text))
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
        numbers, rest = split_numbers(self.text(tag))
        if len(numbers) != count or rest or not np.isfinite(numbers).all():
            raise self.fault(tag, "must be one number" if count == 1 else f"must be {count} numbers")
        return numbers

    def shares(self, tag: str, count: int) -> np.ndarray:
        shares = self.numbers(tag, count)
        if shares.min() < 0 or abs(shares.sum() - 1) > SUM_TOLERANCE:
            raise self.fault(tag, "must be probabilities that sum to 1")
        return shares / shares.sum()


def _read_class_count(fields: _Fields) -> int:
    if "NRATECATS" not in fields:
        return 1
    (count,) = fields.numbers("NRATECATS", 1)
    if not count.is_integer() or not 1 <= count <= _MAX_RATE_CLASSES:
        raise fields.fault("NRATECATS", f"must be a whole number from 1 to {_MAX_RATE_CLASSES}")
    return int(count)


def _read_rate_classes(fields: _Fields, count: int) -> tuple[RateClass, ...]:
    speeds = fields.numbers("RATE_CONSTS", count)
    if speeds.min() < 0:
        raise fields.fault("RATE_CONSTS", "must not be negative")
    return tuple(map(RateClass, fields.shares("RATE_WEIGHTS", count).tolist(), speeds.tolist()))


def _read_alpha(fields: _Fields) -> float:
    (alpha,) = fields.numbers("ALPHA", 1)
    if alpha <= 0:
        raise fields.fault("ALPHA", "must be positive")
    return float(alpha)


def read_phast(text: str, path: str) -> SubstitutionModel:
    fields = _Fields(text, path)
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

    classes = _read_class_count(fields)
    if classes == 1:
        return SubstitutionModel("dna", bases, frequencies, rates, tree=tree)
    if "RATE_CONSTS" in fields:
        rate_classes = _read_rate_classes(fields, classes)
        return SubstitutionModel("dna", bases, frequencies, rates, rate_classes=rate_classes, tree=tree)
    return SubstitutionModel("dna", bases, frequencies, rates, classes, _read_alpha(fields), tree=tree)


def _binary_tree(tree: Tree) -> Tree:
    """With only the names of leaves. Extra children of a node hang below it from branches of length zero."""
    parents = list(tree.parents)
    for node, children in enumerate(tree.children):
        holder = node
        for child in children[1:-1]:
            parents.append(holder)
            holder = len(parents) - 1
            parents[child] = holder
        if children:
            parents[children[-1]] = holder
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
        lines.append(f"RATE_CONSTS: {numbers_text(each.speed for each in model.rate_classes)}")
        lines.append(f"RATE_WEIGHTS: {numbers_text(each.share for each in model.rate_classes)}")
    lines.append(f"BACKGROUND: {numbers_text(model.frequencies)}")
    generator = (model.rates - np.diag(model.rates.sum(axis=1))) / model.mean_rate
    lines.append("RATE_MAT:")
    lines += ["  " + numbers_text(row) for row in generator]
    scaled = tree.with_lengths(tree.lengths * model.mean_rate)
    lines.append(f"TREE: {format_newick(_binary_tree(scaled))}")
    return "\n".join([*lines, ""])
