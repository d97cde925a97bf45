"""Nonterminal declarations and `transform` rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from xrate.language.clauses import Clauses, Warn, atom_of
from xrate.language.expressions import ExpressionReader
from xrate.language.prediction import Profiles, read_vote
from xrate.language.sexpr import Form, excerpt, format_item
from xrate.model.alphabet import Alphabet
from xrate.model.chain import Chain, HybridChain
from xrate.model.errors import GrammarError, Origin, suggestion
from xrate.model.expression import Expression
from xrate.model.grammar import UNLABELLED, Annotation, Emission, Feature, GapModel, GapRule, Nonterminal, Slot, Vote

_TAGS = ("infix", "prefix", "suffix", "sum-from")
_GAP_RULES = (*get_args(GapRule), "ignore-gaps")
_MODIFIERS = ("minlen", "maxlen", "gff", "vote", "min-rows", "gap-model", *_TAGS, *_GAP_RULES)
_NO_EFFECT = ("min-len", "max-len")
_TWIN_MARKS = ("*", "'")
_GAP_MODEL_FIELDS = ("extend-prob", "end-prob", "insert-rate", "delete-rate")


@dataclass
class _Draft:
    """What is known of a nonterminal so far. `rules` are its own; `twin_rules` those of its post-emit twin."""

    origin: Origin
    emission: Emission | None = None
    split: tuple[str, str] | None = None
    rules: dict[str | None, Expression] = field(default_factory=dict)
    twin_rules: dict[str | None, Expression] = field(default_factory=dict)
    modifiers: dict[str, Any] = field(default_factory=dict)
    gap_settings: dict[str, Any] = field(default_factory=dict)
    tags: set[str] = field(default_factory=set)
    features: list[Feature] = field(default_factory=list)
    votes: list[Vote] = field(default_factory=list)


class RuleReader:
    def __init__(
        self,
        alphabet: Alphabet,
        chains: Mapping[str, Chain | HybridChain],
        profiles: Profiles,
        expressions: ExpressionReader,
        warn: Warn,
    ) -> None:
        self.profiles = profiles
        self.alphabet, self.chains, self.expressions, self.warn = alphabet, chains, expressions, warn
        self.drafts: dict[str, _Draft] = {}
        self.emitters: set[str] = set()
        self.uses: list[tuple[str, Origin]] = []

    def read(self, grammar: Clauses) -> list[Nonterminal]:
        known = ("from", "to", "prob", "annotate", *_MODIFIERS)
        rules = [Clauses(form, known, self.warn, _NO_EFFECT) for form in grammar.all("transform")]
        self.emitters = {self._subject(rule) for rule in rules if any(map(self._slot, rule.atoms("to")))}
        for form in grammar.all("nonterm") + grammar.all("nonterminal"):
            declaration = Clauses(form, ("name", *_MODIFIERS), self.warn, _NO_EFFECT)
            self._modify(self._draft(declaration.atom("name"), form.origin), declaration)
        for rule in rules:
            self._add_rule(rule)
        for form in grammar.all("sum-from"):
            self._existing(atom_of(form), form.origin).tags.add("sum-from")
        for form in grammar.all("gff"):
            feature, name = self._feature(form)
            self._existing(name or next(iter(self.drafts), ""), form.origin).features.append(feature)
        for name, origin in self.uses:
            if name != self._owner(name):
                raise GrammarError(f"{name} may appear only in the emit rule of {name[:-1]}", origin)
            self._existing(name, origin)
        return [self._finish(name, draft) for name, draft in self.drafts.items()]

    def _owner(self, name: str) -> str:
        """The emit nonterminal whose twin is `name`, or else `name` itself."""
        return name[:-1] if name.endswith(_TWIN_MARKS) and name[:-1] in self.emitters else name

    def _draft(self, name: str, origin: Origin) -> _Draft:
        if name in self.chains:
            raise GrammarError(f"{name} is both a terminal and a nonterminal", origin)
        return self.drafts.setdefault(self._owner(name), _Draft(origin))

    def _existing(self, name: str, origin: Origin) -> _Draft:
        if self._owner(name) not in self.drafts:
            raise GrammarError(f"unknown nonterminal {name!r}{suggestion(name, [*self.drafts, *self.chains])}", origin)
        return self.drafts[self._owner(name)]

    def _slot(self, word: str) -> Slot | None:
        if word in self.chains:
            return Slot(word)
        return Slot(word[1:], complemented=True) if word[:1] == "~" and word[1:] in self.chains else None

    def _subject(self, rule: Clauses) -> str:
        names = [word for word in rule.atoms("from") if not self._slot(word)]
        if len(names) != 1:
            raise GrammarError(f"expected one nonterminal in {excerpt(rule.one('from'))}", rule.form.origin)
        return names[0]

    def _add_rule(self, rule: Clauses) -> None:
        name, products, origin = self._subject(rule), rule.atoms("to"), rule.form.origin
        draft = self._draft(name, origin)
        self._modify(draft, rule)
        weight = self.expressions.clause(rule.one("prob")) if "prob" in rule else 1.0
        is_twin, emits = name != self._owner(name), any(map(self._slot, products))
        if not emits:
            self._check_plain(rule, name, products)
            self.uses += [(product, origin) for product in products]
        if emits or len(products) == 2:
            if is_twin:
                raise GrammarError(f"{name} follows an emission, so it can only lead to one nonterminal or end", origin)
            if weight != 1:
                self.warn("an emit or bifurcation rule always has weight 1, so its prob is ignored", origin)
            repeated = bool(draft.emission if emits else draft.split)
            if emits:
                draft.emission = self._emission(rule, name)
            else:
                draft.split = products[0], products[1]
        else:
            rules, target = draft.twin_rules if is_twin else draft.rules, products[0] if products else None
            repeated = target in rules
            rules[target] = weight
        if repeated:
            self.warn(f"this rule for {name} replaces an earlier one", origin)
        if sum(map(bool, (draft.emission, draft.split, draft.rules))) > 1:
            raise GrammarError(f"{name} mixes null, emit and bifurcation rules; give each kind a nonterminal", origin)

    def _check_plain(self, rule: Clauses, name: str, products: list[str]) -> None:
        origin, others = rule.form.origin, [word for word in products if word[:-1] != name]
        if len(others) < len(products) and any(name + mark in products for mark in _TWIN_MARKS) and others:
            raise GrammarError(f"no chain has the terminal {others[0]!r}{suggestion(others[0], self.chains)}", origin)
        if len(products) > 2:
            raise GrammarError("a rule can lead to at most two nonterminals", origin)
        if len(rule.atoms("from")) > 1:
            raise GrammarError("a rule with context must emit at least one terminal", origin)
        if "vote" in rule and len(products) < 2:
            raise GrammarError("a vote belongs to a nonterminal: put it in its declaration or its emit rule", origin)
        if "annotate" in rule:
            self.warn("only emit rules can annotate, so this (annotate ...) is ignored", origin)

    def _emission(self, rule: Clauses, name: str) -> Emission:
        source, products, origin = rule.atoms("from"), rule.atoms("to"), rule.form.origin
        others = [word for word in products if not self._slot(word)]
        twins = [word for word in others if word in (name + mark for mark in _TWIN_MARKS)]
        if len(twins) != 1:
            raise GrammarError(f"the emit rule of {name} must have {name}* once among its terminals", origin)
        if unknown := [word for word in others if word not in twins]:
            raise GrammarError(f"no chain has the terminal {unknown[0]!r}{suggestion(unknown[0], self.chains)}", origin)
        middle, before = products.index(twins[0]), source.index(name)
        after = len(source) - before - 1
        if products[:before] != source[:before] or products[len(products) - after :] != source[before + 1 :]:
            raise GrammarError("context terminals must be outermost on both sides, in the same order", origin)
        slots = [
            slot._replace(context=not before <= k < len(products) - after)
            for k, slot in enumerate(map(self._slot, products))
            if slot
        ]
        terminals = self.chains[slots[0].terminal].terminals
        if sorted(slot.terminal for slot in slots) != sorted(terminals):
            raise GrammarError(f"the rule must use each terminal of ({' '.join(terminals)}) exactly once", origin)
        if any(slot.complemented for slot in slots) and not self.alphabet.complement:
            raise GrammarError("~ needs an alphabet with a (complement ...)", origin)
        emission = Emission(tuple(slots[:middle]), tuple(slots[middle:]))
        if not emission.emitted:
            raise GrammarError("a rule with context must emit at least one terminal", origin)
        return replace(emission, annotations=self._annotations(rule, [slot.terminal for slot in emission.emitted]))

    def _annotations(self, rule: Clauses, emitted: list[str]) -> tuple[Annotation, ...]:
        fixed: dict[str, list[str]] = {}
        uncertain: dict[str, dict[str, Expression]] = {}
        for form in rule.all("annotate"):
            clauses = Clauses(form, ("row", "column", "label", "emit"), self.warn)
            row = clauses.atom("row")
            if not row or len(row.split()) > 1:
                raise GrammarError(f"{row!r} cannot be the tag of a #=GC row", form.origin)
            for choice in clauses.all("emit"):
                parts = Clauses(choice, ("label", "prob"), self.warn)
                label = self._label(parts, len(emitted))
                uncertain.setdefault(row, {})[label] = self.expressions.clause(parts.one("prob"))
            if "emit" not in clauses:
                column = clauses.atom("column", emitted[0] if len(emitted) == 1 else None)
                column = column if column in emitted else column.removeprefix("~")
                if column not in emitted:
                    raise GrammarError(f"{column} is not a column that this rule emits", form.origin)
                fixed.setdefault(row, [UNLABELLED] * len(emitted))[emitted.index(column)] = self._label(clauses, 1)
            if row in fixed and row in uncertain:
                raise GrammarError(f"row {row} has both plain and probabilistic labels in one rule", form.origin)
        return (
            *(Annotation(row, {"".join(labels): 1.0}) for row, labels in fixed.items()),
            *(Annotation(row, labels, probabilistic=True) for row, labels in uncertain.items()),
        )

    @staticmethod
    def _label(clauses: Clauses, width: int) -> str:
        label = "".join(clauses.atoms("label"))
        if len(label) != width or any(map(str.isspace, label)):
            cause = f"{excerpt(clauses.one('label'))} must have {width} visible character{'s' * (width > 1)}"
            raise GrammarError(cause, clauses.form.origin)
        return label

    def _modify(self, draft: _Draft, clauses: Clauses) -> None:
        for name, key in (("minlen", "min_length"), ("maxlen", "max_length")):
            if name in clauses and clauses.atom(name) != "-1":
                draft.modifiers[key] = int(min(clauses.number(name), 2**40))
        draft.tags.update(tag for tag in _TAGS if tag in clauses)
        draft.features += [self._feature(form)[0] for form in clauses.all("gff")]
        draft.votes += [read_vote(form, self.profiles, self.warn) for form in clauses.all("vote")]
        for name in _GAP_RULES:
            if name in clauses:
                draft.gap_settings["gaps"] = "gaps-ok" if name == "ignore-gaps" else name
        if "min-rows" in clauses:
            draft.gap_settings["min_rows"] = int(min(clauses.number("min-rows"), 2**30))
        if "gap-model" in clauses:
            parts = Clauses(clauses.one("gap-model"), _GAP_MODEL_FIELDS, self.warn)
            draft.gap_settings["gap_model"] = GapModel(*map(parts.number, _GAP_MODEL_FIELDS))

    def _feature(self, form: Form) -> tuple[Feature, str]:
        clauses = Clauses(form, ("nonterminal", "nonterm", "source", "type", "strand", "frame", "group"), self.warn)
        group = []
        for pair in filter(None, (pair for clause in clauses.all("group") for pair in clause[1:])):
            if not isinstance(pair, Form) or not pair.head:
                raise GrammarError("a (group ...) holds (KEY VALUE) pairs", form.origin)
            group.append(
                (pair.head, " ".join(item if isinstance(item, str) else format_item(item) for item in pair[1:]))
            )
        fields = {name: clauses.atom(name) for name in ("source", "type", "strand", "frame") if name in clauses}
        return Feature(group=tuple(group), **fields), clauses.atom("nonterminal", clauses.atom("nonterm", ""))

    @staticmethod
    def _finish(name: str, draft: _Draft) -> Nonterminal:
        return Nonterminal(
            name,
            replace(draft.emission, **draft.gap_settings) if draft.emission else None,
            draft.twin_rules if draft.emission else draft.rules,
            draft.split,
            tags=frozenset(draft.tags),
            features=tuple(draft.features),
            votes=tuple(draft.votes),
            origin=draft.origin,
            **draft.modifiers,
        )
