"""Small grammars with tapes, and an oracle that lists every parse of some sequences."""

from itertools import combinations, product

import numpy as np
from builders import grammar, load, random_chain, rate_matrix, rule
from scipy.linalg import expm

from xrate.infer.model import Model
from xrate.infer.tapes.model import TapeModel
from xrate.infer.tapes.parses import Task
from xrate.infer.tapes.setting import TapeSetting
from xrate.infer.tapes.texts import Texts
from xrate.language.expressions import evaluate
from xrate.model.alignment import Alignment
from xrate.parse.lattice import Band


def _choices(rng, source, targets):
    shares = rng.dirichlet(np.full(len(targets), 3.0))
    return "".join(rule(source, target, share) for target, share in zip(targets, shares, strict=True))


def _emit(name, left, tapes, right="", more=""):
    return rule(name, f"{left} {name}* {right}", more=f"(on-tapes {tapes}) {more}")


def _profile(rng, name, length):
    words = map("".join, product("acgt-", repeat=length))
    return f"(profile (name {name}) (weights {' '.join(f'({word} {rng.uniform(0.5, 2)})' for word in words)}))"


def pair_hmm(rng):
    """With five tables of one shape, a word of two letters, a complement, votes and a null state."""
    matches = [f"M{number}" for number in range(5)]
    return grammar(
        "(tapes 2)" + _profile(rng, "One", 1) + _profile(rng, "Two", 2),
        _choices(rng, "Start", ["M0", "M4", "Gap", "W", ""]),
        "(nonterminal (name Start)) (nonterminal (name Gap) (vote (profile Two) (tape 2) (left -1 0)))",
        _choices(rng, "Gap", ["I", "D"]),
        *(_emit(name, "XY"[number % 2], "1 2") for number, name in enumerate(matches)),
        *(
            _choices(rng, f"{name}*", [after, "Gap", ""])
            for name, after in zip(matches, [*matches[1:], "W"], strict=True)
        ),
        _emit("W", "Q ~P", "1 2", more="(vote (profile One) (tape 1) (left 2))") + _choices(rng, "W*", ["M0", "I", ""]),
        _emit("I", "X", "1", more="(vote (profile One) (tape 2) (left 0))") + _choices(rng, "I*", ["I", "M3", "D", ""]),
        _emit("D", "Y", "2") + _choices(rng, "D*", ["D", "M0", "W", ""]),
        random_chain("X", rng) + random_chain("Y", rng, "rev") + random_chain("P Q", rng, "rev"),
    )


def triple_hmm(rng):
    names = {f"S{tapes.replace(' ', '')}": tapes for tapes in ("1 2 3", "1 2", "1 3", "2 3", "1", "2", "3")}
    return grammar(
        "(tapes 3)" + _profile(rng, "One", 1),
        _choices(rng, "Start", list(names)),
        "(nonterminal (name Start)) (nonterminal (name S12) (vote (profile One) (tape 3) (left 0)))",
        *(_emit(name, "X", tapes) + _choices(rng, f"{name}*", [*names, ""]) for name, tapes in names.items()),
        random_chain("X", rng),
    )


def pair_scfg(rng):
    return grammar(
        "(tapes 2)" + _profile(rng, "One", 1),
        _choices(rng, "S", ["M", "I", "D", "B", "Lone", ""]),
        _emit("M", "X", "1 2") + rule("M*", "S"),
        _emit("I", "X", "1", more="(vote (profile One) (tape 2) (left 0))") + _choices(rng, "I*", ["I", "M", ""]),
        _emit("D", "X", "2") + _choices(rng, "D*", ["S", ""]),
        rule("B", "P S"),
        _emit("P", "L", "1 2", "R") + _choices(rng, "P*", ["P", "S"]),
        _emit("Lone", "L", "1", "R") + rule("Lone*", "S"),
        random_chain("X", rng) + random_chain("L R", rng, "rev"),
    )


def setting_for(text, sequences):
    model = TapeModel(Model(load(text)))
    symbols = [Alignment({"row": each}).encode(model.grammar.alphabet)[0] for each in sequences]
    return TapeSetting(Texts(model, symbols))


def whole_task(sequences, spacing):
    bands = [Band.whole(len(one), len(other)) for one, other in combinations(sequences, 2)]
    return Task(tuple(range(len(sequences))), spacing, bands)


class Enumeration:
    """`parses` has the weight of every parse, and its columns as a letter's place, or None, on each tape."""

    def __init__(self, text, sequences, branches):
        self.grammar = load(text)
        self.sequences = sequences
        self.by_name = {each.name: each for each in self.grammar.nonterminals}
        self.matrices = {}
        for chain in self.grammar.chains:
            rates = rate_matrix(chain)
            self.matrices[chain] = [expm((rates - np.diag(rates.sum(axis=1))) * branch) for branch in branches]
        self.known = {}
        whole = tuple((0, len(each)) for each in sequences)
        self.parses = self._parses(self.grammar.nonterminals[0].name, whole)

    def _number(self, weight):
        return weight if isinstance(weight, float) else evaluate([weight], self.grammar.parameters.values)[0]

    def _votes(self, nonterminal, spans):
        weight = 1.0
        for vote in nonterminal.votes:
            sequence = self.sequences[vote.tape]
            places = [spans[vote.tape][0] + offset for offset in vote.left]
            word = "".join(sequence[place] if 0 <= place < len(sequence) else "-" for place in places)
            weight *= self.grammar.prediction.profiles[vote.profile].get(word, 1.0)
        return weight

    def _emission(self, emission, places):
        chain = self.grammar.chain_of(emission)
        states = range(chain.space.size)
        product_over_tapes = np.array([chain.initial[state] for state in states])
        for tape in emission.tapes:
            shows = np.ones(len(states))
            for slot, place in zip(emission.slots, places[tape], strict=True):
                letter = self.sequences[tape][place]
                tokens = "tgca" if slot.complemented else "acgt"
                spelt = [tokens[chain.space.token_at(state, chain.terminals.index(slot.terminal))] for state in states]
                shows *= [0.25 if letter == "n" else letter == each for each in spelt]
            product_over_tapes *= self.matrices[chain][tape] @ shows if len(emission.tapes) > 1 else shows
        return product_over_tapes.sum()

    def _parses(self, name, spans):
        if name is None:
            return [(1.0, ())] if all(start == end for start, end in spans) else []
        if (name, spans) not in self.known:
            self.known[name, spans] = list(self._derive(self.by_name[name], spans))
        return self.known[name, spans]

    def _derive(self, nonterminal, spans):
        weight = self._votes(nonterminal, spans)
        if nonterminal.split:
            for cuts in product(*(range(start, end + 1) for start, end in spans)):
                firsts = self._parses(
                    nonterminal.split[0], tuple((s[0], cut) for s, cut in zip(spans, cuts, strict=True))
                )
                rest = tuple((cut, span[1]) for span, cut in zip(spans, cuts, strict=True))
                for one, other in product(firsts, self._parses(nonterminal.split[1], rest) if firsts else []):
                    yield weight * one[0] * other[0], one[1] + other[1]
            return
        columns = ()
        if emission := nonterminal.emission:
            left, right = emission.widths
            if any(spans[tape][1] - spans[tape][0] < left + right for tape in emission.tapes):
                return
            places = [[*range(start, start + left), *range(end - right, end)] for start, end in spans]
            weight *= self._emission(emission, places)
            emits = [tape in emission.tapes for tape in range(len(spans))]
            columns = tuple(
                zip(*(own if on else [None] * len(own) for own, on in zip(places, emits, strict=True)), strict=True)
            )
            spans = tuple((start + left * on, end - right * on) for (start, end), on in zip(spans, emits, strict=True))
        for target, chance in nonterminal.rules.items():
            for later, later_columns in self._parses(target, spans):
                yield weight * self._number(chance) * later, columns + later_columns

    def matches(self, one, other, parses=None):
        """[place, place] posteriors."""
        parses = parses or self.parses
        found = np.zeros((len(self.sequences[one]), len(self.sequences[other])))
        for weight, columns in parses:
            for column in columns:
                if None not in (column[one], column[other]):
                    found[column[one], column[other]] += weight
        return found / sum(weight for weight, _ in parses)
