"""Nonterminal declarations and `transform` rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, get_args

from xrate.language.clauses import Clauses, Warn, atom_of
from xrate.language.emissions import TWIN_MARKS, EmissionReader, twin_names
from xrate.language.expressions import ExpressionReader
from xrate.language.prediction import Profiles, read_vote
from xrate.language.sexpr import Form, excerpt, format_words
from xrate.model.alphabet import Alphabet
from xrate.model.chain import Chain, HybridChain
from xrate.model.errors import GrammarError, Origin, suggestion
from xrate.model.expression import Expression
from xrate.model.grammar import Emission, FeatureRule, GapModel, GapRule, Nonterminal, Vote

_TAGS = ("infix", "prefix", "suffix", "sum-from")
_GAP_RULES: dict[str, GapRule] = {name: name for name in get_args(GapRule)} | {"ignore-gaps": "gaps-ok"}
_MODIFIERS = ("minlen", "maxlen", "gff", "vote", "min-rows", "gap-model", *_TAGS, *_GAP_RULES)
_RULE_CLAUSES = ("from", "to", "prob", "annotate", "on-tapes", "context-distance", *_MODIFIERS)
_NO_EFFECT = ("min-len", "max-len")
_GAP_MODEL_CLAUSES = ("extend-prob", "end-prob", "insert-rate", "delete-rate")
_NO_BOUND = "-1"
_LONGEST = 2**40


@dataclass
class _Draft:
    """What is known of a nonterminal so far. `rules` are its own; `twin_rules` those of its post-emit twin, X*."""

    origin: Origin
    emission: Emission | None = None
    split: tuple[str, str] | None = None
    rules: dict[str | None, Expression] = field(default_factory=dict)
    twin_rules: dict[str | None, Expression] = field(default_factory=dict)
    min_length: int = 0
    max_length: int | None = None
    gaps: GapRule = "gaps-ok"
    gap_model: GapModel | None = None
    min_rows: int = 0
    tags: set[str] = field(default_factory=set)
    features: list[FeatureRule] = field(default_factory=list)
    votes: list[Vote] = field(default_factory=list)

    def finish(self, name: str) -> Nonterminal:
        emission = self.emission
        if emission:
            emission = replace(emission, gaps=self.gaps, gap_model=self.gap_model, min_rows=self.min_rows)
        return Nonterminal(
            name,
            emission,
            rules=self.twin_rules if emission else self.rules,
            split=self.split,
            min_length=self.min_length,
            max_length=self.max_length,
            tags=frozenset(self.tags),
            features=tuple(self.features),
            votes=tuple(self.votes),
            origin=self.origin,
        )


class _Rule(NamedTuple):
    """A `transform` form. `name` is the nonterminal on its left, and `products` is all of its right side."""

    clauses: Clauses
    name: str
    products: list[str]
    emits: bool

    @property
    def origin(self) -> Origin:
        return self.clauses.form.origin


class _GffForm(NamedTuple):
    feature: FeatureRule
    nonterminal: str


def _read_gff(form: Form, warn: Warn) -> _GffForm:
    clauses = Clauses(form, ("nonterminal", "nonterm", "source", "type", "strand", "frame", "group"), warn)
    group = []
    for clause in clauses.all("group"):
        for pair in filter(None, clause[1:]):
            if not isinstance(pair, Form) or not pair.head:
                raise GrammarError("a (group ...) holds (KEY VALUE) pairs", form.origin)
            group.append((pair.head, format_words(pair[1:])))
    feature = FeatureRule(
        source=clauses.atom("source", ""),
        type=clauses.atom("type", ""),
        strand=clauses.atom("strand", "."),
        frame=clauses.atom("frame", "."),
        group=tuple(group),
    )
    return _GffForm(feature, clauses.atom("nonterminal", clauses.atom("nonterm", "")))


def _read_length(clauses: Clauses, name: str) -> int | None:
    if name not in clauses or clauses.atom(name) == _NO_BOUND:
        return None
    return int(min(clauses.number(name), _LONGEST))


class RuleReader:
    """Reads the nonterminals of one grammar. `chains` gives the chain of each terminal."""

    def __init__(
        self,
        alphabet: Alphabet,
        chains: Mapping[str, Chain | HybridChain],
        profiles: Profiles,
        expressions: ExpressionReader,
        warn: Warn,
    ) -> None:
        self.chains = chains
        self.profiles = profiles
        self.expressions = expressions
        self.warn = warn
        self.emissions = EmissionReader(alphabet, chains, expressions, warn)
        self.drafts: dict[str, _Draft] = {}
        self.emitters: set[str] = set()

    def read(self, grammar: Clauses) -> list[Nonterminal]:
        rules = [self._parse_rule(form) for form in grammar.all("transform")]
        self.emitters = {rule.name for rule in rules if rule.emits}
        for form in grammar.all("nonterm") + grammar.all("nonterminal"):
            declaration = Clauses(form, ("name", *_MODIFIERS), self.warn, _NO_EFFECT)
            self._modify(self._draft(declaration.atom("name"), form.origin), declaration)
        for rule in rules:
            self._add_rule(rule)
        for form in grammar.all("sum-from"):
            self._existing(atom_of(form), form.origin).tags.add("sum-from")
        start_symbol = next(iter(self.drafts), "")
        for form in grammar.all("gff"):
            gff = _read_gff(form, self.warn)
            self._existing(gff.nonterminal or start_symbol, form.origin).features.append(gff.feature)
        for rule in rules:
            if not rule.emits:
                self._check_products(rule)
        return [draft.finish(name) for name, draft in self.drafts.items()]

    def _parse_rule(self, form: Form) -> _Rule:
        clauses = Clauses(form, _RULE_CLAUSES, self.warn, _NO_EFFECT)
        products = clauses.atoms("to")
        names = [word for word in clauses.atoms("from") if not self.emissions.slot_of(word)]
        if len(names) != 1:
            raise GrammarError(f"expected one nonterminal in {excerpt(clauses.one('from'))}", form.origin)
        return _Rule(clauses, names[0], products, emits=any(map(self.emissions.slot_of, products)))

    def _is_twin(self, name: str) -> bool:
        return name.endswith(TWIN_MARKS) and name[:-1] in self.emitters

    def _owner(self, name: str) -> str:
        """The emit nonterminal whose twin is `name`, or else `name` itself."""
        return name[:-1] if self._is_twin(name) else name

    def _draft(self, name: str, origin: Origin) -> _Draft:
        if name in self.chains:
            raise GrammarError(f"{name} is both a terminal and a nonterminal", origin)
        owner = self._owner(name)
        if owner not in self.drafts:
            self.drafts[owner] = _Draft(origin)
        return self.drafts[owner]

    def _existing(self, name: str, origin: Origin) -> _Draft:
        if self._owner(name) not in self.drafts:
            raise GrammarError(f"unknown nonterminal {name!r}{suggestion(name, [*self.drafts, *self.chains])}", origin)
        return self.drafts[self._owner(name)]

    def _check_products(self, rule: _Rule) -> None:
        for name in rule.products:
            if self._is_twin(name):
                raise GrammarError(f"{name} may appear only in the emit rule of {name[:-1]}", rule.origin)
            self._existing(name, rule.origin)

    def _add_rule(self, rule: _Rule) -> None:
        draft = self._draft(rule.name, rule.origin)
        self._modify(draft, rule.clauses)
        weight = self.expressions.clause(rule.clauses.one("prob")) if "prob" in rule.clauses else 1.0
        if not rule.emits:
            self._check_silent_rule(rule)

        if rule.emits:
            self._check_certain_rule(rule, weight)
            is_repeat = draft.emission is not None
            draft.emission = self.emissions.read(rule.clauses, rule.name)
        elif len(rule.products) == 2:
            self._check_certain_rule(rule, weight)
            is_repeat = draft.split is not None
            draft.split = rule.products[0], rule.products[1]
        else:
            rules = draft.twin_rules if self._is_twin(rule.name) else draft.rules
            target = rule.products[0] if rule.products else None
            is_repeat = target in rules
            rules[target] = weight

        if is_repeat:
            self.warn(f"this rule for {rule.name} replaces an earlier one", rule.origin)
        kinds = [kind for kind in (draft.emission, draft.split, draft.rules) if kind]
        if len(kinds) > 1:
            cause = f"{rule.name} mixes null, emit and bifurcation rules; give each kind a nonterminal"
            raise GrammarError(cause, rule.origin)

    def _check_certain_rule(self, rule: _Rule, weight: Expression) -> None:
        """An emit or bifurcation rule, which is its nonterminal's only one."""
        if self._is_twin(rule.name):
            cause = f"{rule.name} follows an emission, so it can only lead to one nonterminal or end"
            raise GrammarError(cause, rule.origin)
        if weight != 1:
            self.warn("an emit or bifurcation rule always has weight 1, so its prob is ignored", rule.origin)

    def _check_silent_rule(self, rule: _Rule) -> None:
        """A rule with no known terminal on its right."""
        others = [word for word in rule.products if word not in twin_names(rule.name)]
        was_meant_to_emit = 0 < len(others) < len(rule.products)
        if was_meant_to_emit:
            raise self.emissions.unknown_terminal(others[0], rule.origin)
        if len(rule.products) > 2:
            raise GrammarError("a rule can lead to at most two nonterminals", rule.origin)
        if len(rule.clauses.atoms("from")) > 1:
            raise GrammarError("a rule with context must emit at least one terminal", rule.origin)
        if "vote" in rule.clauses and len(rule.products) < 2:
            cause = "a vote belongs to a nonterminal: put it in its declaration or its emit rule"
            raise GrammarError(cause, rule.origin)
        for clause in ("on-tapes", "context-distance"):
            if clause in rule.clauses:
                raise GrammarError(f"({clause} ...) belongs on an emit rule", rule.origin)
        if "annotate" in rule.clauses:
            self.warn("only emit rules can annotate, so this (annotate ...) is ignored", rule.origin)

    def _modify(self, draft: _Draft, clauses: Clauses) -> None:
        min_length = _read_length(clauses, "minlen")
        if min_length is not None:
            draft.min_length = min_length
        max_length = _read_length(clauses, "maxlen")
        if max_length is not None:
            draft.max_length = max_length
        draft.tags.update(tag for tag in _TAGS if tag in clauses)
        draft.features += [_read_gff(form, self.warn).feature for form in clauses.all("gff")]
        draft.votes += [read_vote(form, self.profiles, self.warn) for form in clauses.all("vote")]
        for name, gap_rule in _GAP_RULES.items():
            if name in clauses:
                draft.gaps = gap_rule
        if "min-rows" in clauses:
            draft.min_rows = clauses.count("min-rows")
        if "gap-model" in clauses:
            numbers = Clauses(clauses.one("gap-model"), _GAP_MODEL_CLAUSES, self.warn)
            draft.gap_model = GapModel(*map(numbers.number, _GAP_MODEL_CLAUSES))
