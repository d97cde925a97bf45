"""The right side of an emit rule, and its `annotate` clauses."""

from collections.abc import Mapping

from xrate.language.clauses import Clauses, Warn
from xrate.language.expressions import ExpressionReader
from xrate.language.sexpr import excerpt
from xrate.language.tapes import read_tape_numbers
from xrate.model.alphabet import Alphabet
from xrate.model.chain import Chain, HybridChain
from xrate.model.errors import GrammarError, Origin, plural, suggestion
from xrate.model.expression import Expression
from xrate.model.grammar import UNLABELLED, Annotation, Emission, Slot

TWIN_MARKS = ("*", "'")
_COMPLEMENT_MARK = "~"
_FARTHEST_CONTEXT = 1000


def twin_names(name: str) -> list[str]:
    """The spellings of the nonterminal that an emit nonterminal becomes when it has emitted."""
    return [name + mark for mark in TWIN_MARKS]


def _read_label(clauses: Clauses, width: int) -> str:
    label = "".join(clauses.atoms("label"))
    if len(label) != width or any(map(str.isspace, label)):
        cause = f"{excerpt(clauses.one('label'))} must have {plural(width, 'visible character')}"
        raise GrammarError(cause, clauses.form.origin)
    return label


def _read_column(annotate: Clauses, emitted: list[str]) -> int:
    """Where its terminal is among those `emitted`. It need not be named if there is only one."""
    terminal = annotate.atom("column", emitted[0] if len(emitted) == 1 else None)
    if terminal not in emitted:
        terminal = terminal.removeprefix(_COMPLEMENT_MARK)
    if terminal not in emitted:
        raise GrammarError(f"{terminal} is not a column that this rule emits", annotate.form.origin)
    return emitted.index(terminal)


def _read_context_distance(rule: Clauses, has_context: bool) -> int:
    if "context-distance" not in rule:
        return 1
    distance = rule.number("context-distance")
    if not has_context or not distance.is_integer() or not 1 <= distance <= _FARTHEST_CONTEXT:
        cause = f"a context distance is a whole number from 1 to {_FARTHEST_CONTEXT:,}, on a rule with context"
        raise GrammarError(cause, rule.form.origin)
    return int(distance)


class EmissionReader:
    """`chains` gives the chain of each terminal."""

    def __init__(
        self, alphabet: Alphabet, chains: Mapping[str, Chain | HybridChain], expressions: ExpressionReader, warn: Warn
    ) -> None:
        self.alphabet = alphabet
        self.chains = chains
        self.expressions = expressions
        self.warn = warn

    def slot_of(self, word: str) -> Slot | None:
        """None unless the word is a terminal, or the complement of one."""
        if word in self.chains:
            return Slot(word)
        if word.startswith(_COMPLEMENT_MARK) and word[1:] in self.chains:
            return Slot(word[1:], complemented=True)
        return None

    def unknown_terminal(self, word: str, origin: Origin) -> GrammarError:
        return GrammarError(f"no chain has the terminal {word!r}{suggestion(word, self.chains)}", origin)

    def read(self, rule: Clauses, name: str) -> Emission:
        """The emission of a rule for the nonterminal `name`."""
        origin = rule.form.origin
        source = rule.atoms("from")
        products = rule.atoms("to")
        middle = self._twin_position(products, name, origin)
        left_context = source[: source.index(name)]
        right_context = source[source.index(name) + 1 :]
        first_emitted = len(left_context)
        after_emitted = len(products) - len(right_context)
        if products[:first_emitted] != left_context or products[after_emitted:] != right_context:
            raise GrammarError("context terminals must be outermost on both sides, in the same order", origin)

        slots = []
        for position, word in enumerate(products):
            slot = self.slot_of(word)
            if slot:
                slots.append(slot._replace(context=not first_emitted <= position < after_emitted))
        self._check_slots(slots, origin)
        emitted = [slot.terminal for slot in slots if not slot.context]
        return Emission(
            tuple(slots[:middle]),
            tuple(slots[middle:]),
            self._read_annotations(rule, emitted),
            tapes=read_tape_numbers(rule.one("on-tapes")) if "on-tapes" in rule else (),
            context_distance=_read_context_distance(rule, has_context=len(emitted) < len(slots)),
        )

    def _twin_position(self, products: list[str], name: str, origin: Origin) -> int:
        """All the other products must be terminals."""
        others = [word for word in products if not self.slot_of(word)]
        twins = [word for word in others if word in twin_names(name)]
        if len(twins) != 1:
            raise GrammarError(f"the emit rule of {name} must have {name}* once among its terminals", origin)
        for word in others:
            if word not in twins:
                raise self.unknown_terminal(word, origin)
        return products.index(twins[0])

    def _check_slots(self, slots: list[Slot], origin: Origin) -> None:
        terminals = self.chains[slots[0].terminal].terminals
        if sorted(slot.terminal for slot in slots) != sorted(terminals):
            raise GrammarError(f"the rule must use each terminal of ({' '.join(terminals)}) exactly once", origin)
        if any(slot.complemented for slot in slots) and not self.alphabet.complement:
            raise GrammarError("~ needs an alphabet with a (complement ...)", origin)
        if all(slot.context for slot in slots):
            raise GrammarError("a rule with context must emit at least one terminal", origin)

    def _read_annotations(self, rule: Clauses, emitted: list[str]) -> tuple[Annotation, ...]:
        plain: dict[str, list[str]] = {}  # for each row, a character for each column
        probabilistic: dict[str, dict[str, Expression]] = {}  # for each row, the weight of each labelling
        for form in rule.all("annotate"):
            clauses = Clauses(form, ("row", "column", "label", "emit"), self.warn)
            row = clauses.atom("row")
            if not row or len(row.split()) > 1:
                raise GrammarError(f"{row!r} cannot be the tag of a #=GC row", form.origin)
            for choice in clauses.all("emit"):
                parts = Clauses(choice, ("label", "prob"), self.warn)
                label = _read_label(parts, len(emitted))
                probabilistic.setdefault(row, {})[label] = self.expressions.clause(parts.one("prob"))
            if "emit" not in clauses:
                column = _read_column(clauses, emitted)
                plain.setdefault(row, [UNLABELLED] * len(emitted))[column] = _read_label(clauses, width=1)
            if row in plain and row in probabilistic:
                raise GrammarError(f"row {row} has both plain and probabilistic labels in one rule", form.origin)
        annotations = [Annotation(row, {"".join(characters): 1.0}) for row, characters in plain.items()]
        annotations += [Annotation(row, labels, probabilistic=True) for row, labels in probabilistic.items()]
        return tuple(annotations)
