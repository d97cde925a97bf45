"""The `chain` and `hybrid-chain` forms."""

from typing import Any, get_args

from xrate.language.clauses import Clauses, Warn, atoms_of
from xrate.language.expressions import ExpressionReader
from xrate.language.sexpr import Form, excerpt
from xrate.model.alphabet import Alphabet
from xrate.model.chain import Chain, HybridChain, Policy, StateSpace
from xrate.model.errors import GrammarError, suggestion
from xrate.model.expression import SUM, Expression

MAX_STATES = 4096


def _read_space(clauses: Clauses, alphabet: Alphabet, warn: Warn) -> tuple[tuple[str, ...], StateSpace, str]:
    terminals, origin = tuple(clauses.atoms("terminal")), clauses.form.origin
    if not terminals:
        raise GrammarError("a chain needs at least one terminal", origin)
    row, classes = "", []
    if "hidden-class" in clauses:
        hidden = Clauses(clauses.one("hidden-class"), ("row", "label"), warn)
        row = hidden.atom("row", "CLASS")
        classes = [label * len(terminals) if len(label) == 1 else label for label in hidden.atoms("label")]
        if len(set(classes)) < len(classes) or any(len(label) != len(terminals) for label in classes):
            raise GrammarError("class labels must differ, and have one character for each terminal", hidden.form.origin)
    space = StateSpace(alphabet.tokens, len(terminals), tuple(classes))
    if len(terminals) > MAX_STATES or space.size > MAX_STATES:
        raise GrammarError(f"this chain has more than {MAX_STATES:,} states", origin)
    return terminals, space, row


class _StateReader:
    def __init__(self, alphabet: Alphabet, space: StateSpace) -> None:
        self.alphabet, self.space = alphabet, space
        self.known: dict[tuple[str, ...], int] = {}

    def read(self, clause: Form) -> int:
        words = tuple(atoms_of(clause))
        if words not in self.known:
            self.known[words] = self._number(words, clause)
        return self.known[words]

    def _number(self, words: tuple[str, ...], clause: Form) -> int:
        space, state = self.space, 0
        if len(words) != space.width + bool(space.classes):
            needed = f"{space.width} token{'s' * (space.width > 1)}{' and a class' * bool(space.classes)}"
            raise GrammarError(f"a state of this chain has {needed}, unlike {excerpt(clause)}", clause.origin)
        if space.classes:
            label = words[-1] * space.width if len(words[-1]) == 1 else words[-1]
            if label not in space.classes:
                raise GrammarError(f"{words[-1]!r} is not a hidden class of this chain", clause.origin)
            state = space.classes.index(label)
        for letter in reversed(words[: space.width]):
            if (token := self.alphabet.token_number(letter)) is None:
                raise GrammarError(f"{letter!r} is not a token of the alphabet", clause.origin)
            state = state * len(space.tokens) + token
        return state


def _add(entries: dict[Any, Expression], key: Any, value: Expression) -> None:
    """Repeated entries add."""
    earlier = entries.get(key)
    if earlier is None:
        entries[key] = value
    elif isinstance(earlier, float) and isinstance(value, float):
        entries[key] = earlier + value
    else:
        entries[key] = (*earlier, value) if isinstance(earlier, tuple) and earlier[0] == SUM else (SUM, earlier, value)


def read_chain(form: Form, alphabet: Alphabet, expressions: ExpressionReader, warn: Warn) -> Chain:
    clauses = Clauses(form, ("terminal", "update-policy", "hidden-class", "initial", "mutate"), warn)
    terminals, space, row = _read_space(clauses, alphabet, warn)
    policy: Any = clauses.atom("update-policy")
    if policy not in get_args(Policy):
        hint = suggestion(policy, get_args(Policy)) or "; use rev, irrev, rind or parametric"
        raise GrammarError(f"unknown update-policy {policy!r}{hint}", clauses.one("update-policy").origin)

    def weight(clause: Form) -> Expression:
        value = expressions.clause(clause)
        if policy != "parametric" and not isinstance(value, float):
            raise GrammarError(f"{excerpt(clause)} is a formula, which needs (update-policy parametric)", clause.origin)
        return value

    states = _StateReader(alphabet, space)
    initial: dict[int, Expression] = {}
    rates: dict[tuple[int, int], Expression] = {}
    for entry in clauses.all("initial"):
        parts = Clauses(entry, ("state", "prob"), warn)
        _add(initial, states.read(parts.one("state")), weight(parts.one("prob")))
    for entry in clauses.all("mutate"):
        parts = Clauses(entry, ("from", "to", "rate"), warn)
        source, target, rate = states.read(parts.one("from")), states.read(parts.one("to")), weight(parts.one("rate"))
        if source != target or policy == "parametric":
            _add(rates, (source, target), rate)
    chain = Chain(terminals, space, policy, initial, rates, row, form.origin)
    if policy == "rev" and not _is_reversible(chain):
        warn("this rev chain is not reversible; its rates are used as written until it is trained", form.origin)
    return chain


def _is_reversible(chain: Any) -> bool:
    """Detailed balance, to the few digits that files carry."""
    flux = {pair: chain.initial.get(pair[0], 0.0) * rate for pair, rate in chain.rates.items()}
    imbalance = sum(abs(flow - flux.get((target, source), 0.0)) for (source, target), flow in flux.items())
    return imbalance <= 0.02 * sum(flux.values())


def read_hybrid(form: Form, alphabet: Alphabet, chains: list[Chain], warn: Warn) -> HybridChain:
    clauses = Clauses(form, ("terminal", "row", "components", "hidden-class"), warn)
    terminals, space, class_row = _read_space(clauses, alphabet, warn)
    numbers = {chain.terminals: number for number, chain in enumerate(chains)}
    components: dict[str, int] = {}
    for component in filter(None, clauses.one("components")[1:]):
        if not isinstance(component, Form):
            raise GrammarError("a component is written ((label L) (terminal (X)))", clauses.one("components").origin)
        parts = Clauses(component, ("label", "terminal"), warn)
        label, named = parts.atom("label"), tuple(parts.atoms("terminal"))
        if named not in numbers:
            raise GrammarError(f"no chain has the terminals ({' '.join(named)})", component.origin)
        chain = chains[numbers[named]]
        if not components and "hidden-class" not in clauses and chain.space.width == space.width:
            space, class_row = chain.space, chain.class_row
        if chain.space != space:
            raise GrammarError("a component must have the hybrid's number of terminals and classes", component.origin)
        components.setdefault(label, numbers[named])
    row = clauses.atom("row")
    if not components:
        raise GrammarError("a hybrid chain needs at least one component", form.origin)
    if row[:1] in "=:" and set(components) != {"0", "1"}:
        raise GrammarError(f"(row {row}) needs exactly the labels 0 and 1", form.origin)
    return HybridChain(terminals, space, row, components, class_row, form.origin)
