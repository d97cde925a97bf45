"""The grammars that align: presets, a pair HMM round any chain, and the cheaper grammars that guide costly ones."""

from dataclasses import replace
from functools import cache

from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.loading import as_grammar, load_grammar, only_preset
from xrate.infer.model import Model
from xrate.infer.tapes.model import TapeModel
from xrate.language.grammars import repeating_nonterminal
from xrate.language.presets import PRESET_FOLDER
from xrate.model.errors import GrammarError
from xrate.model.expression import PRODUCT, renamed
from xrate.model.grammar import Grammar, Nonterminal, Slot
from xrate.runtime.lazy import lazy

_ANY_CHAIN = PRESET_FOLDER / "parts" / "any-chain.inc"
_GUIDES = {"acgt": "pair-dna", "acgu": "pair-rna", "acdefghiklmnpqrstvwy": "pair-protein"}
_GAP_PREFIX = "gaps."


def round_first_chain(grammar: Grammar) -> Grammar:
    """A pair HMM whose matches and gaps draw from the first chain that changes, scaled to a mean rate of 1."""
    processes = Model(grammar).as_written.processes
    changing = [number for number, process in enumerate(processes) if process.mean_rate > 0]
    if not changing:
        raise GrammarError(f"the grammar {grammar.name} has neither tapes nor a chain with rates", grammar.origin)
    chain = grammar.chains[changing[0]]
    speed = 1 / processes[changing[0]].mean_rate
    chain = replace(chain, rates={pair: _scaled(rate, speed) for pair, rate in chain.rates.items()})

    template = load_grammar(_ANY_CHAIN).definition
    assert template.tapes

    def adapted(nonterminal: Nonterminal) -> Nonterminal:
        emission = nonterminal.emission and replace(nonterminal.emission, left=tuple(map(Slot, chain.terminals)))
        rules = {target: renamed(weight, _GAP_PREFIX) for target, weight in nonterminal.rules.items()}
        return replace(nonterminal, emission=emission, rules=rules)

    gaps = template.parameters
    groups = [replace(group, names=tuple(_GAP_PREFIX + name for name in group.names)) for group in gaps.groups]
    values = {_GAP_PREFIX + name: value for name, value in gaps.values.items()}
    own = grammar.parameters
    return replace(
        template,
        name=f"pair-{grammar.name}",
        alphabet=grammar.alphabet,
        nonterminals=tuple(map(adapted, template.nonterminals)),
        chains=(chain,),
        parameters=replace(own, groups=(*own.groups, *groups), values={**own.values, **values}),
        tapes=template.tapes._replace(distance=_GAP_PREFIX + template.tapes.distance),
        genetic_code=grammar.genetic_code,
        origin=grammar.origin,
    )


def _scaled(rate: float | str | tuple, speed: float) -> float | tuple:
    return rate * speed if isinstance(rate, float) else (PRODUCT, speed, rate)


def with_tapes(grammar: Grammar) -> Grammar:
    return grammar if grammar.tapes else round_first_chain(grammar)


@cache
def _preset_model(name: str) -> TapeModel:
    return TapeModel(Model(load_grammar(only_preset(name)).definition))


class Aligner:
    """A grammar with tapes, and the others that it needs."""

    def __init__(self, model: TapeModel) -> None:
        self.model = model
        self.grammar = model.grammar

    @staticmethod
    def of(grammar: Grammar) -> "Aligner":
        return Aligner(TapeModel(Model(with_tapes(grammar))))

    @property
    def needs_guide(self) -> bool:
        return self.model.is_context_free or self.model.tapes.number > 2

    @lazy
    def guide(self) -> TapeModel:
        """The pair HMM that finds envelopes and distances for a context-free grammar, or for one with three tapes."""
        preset = _GUIDES.get("".join(sorted(self.grammar.alphabet.tokens)))
        if preset and self.model.stride == 1:
            return _preset_model(preset)
        return TapeModel(Model(round_first_chain(self.grammar)))

    @lazy
    def for_trees(self) -> PhyloGrammar:
        """Independent sites under the first chain."""
        grammar = self.grammar
        chain = grammar.chains[0]
        sites = (repeating_nonterminal(chain, grammar.origin),)
        return as_grammar(Grammar(grammar.name, grammar.alphabet, sites, (chain,), parameters=grammar.parameters))

    @lazy
    def in_frame(self) -> "Aligner":
        """Without the rules that break the frame of the first chain's words, if there are any."""
        length = self.model.word_length
        if self.model.stride % length == 0 or self.needs_guide:
            return self
        kept = [
            each for each in self.grammar.nonterminals if not each.emission or len(each.emission.left) % length == 0
        ]
        names = {None, *(each.name for each in kept)}
        nonterminals = tuple(
            replace(each, rules={target: weight for target, weight in each.rules.items() if target in names})
            for each in kept
        )
        return Aligner.of(replace(self.grammar, nonterminals=nonterminals))
