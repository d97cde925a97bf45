"""The preset `conserved` with any neutral model in place of its own, and the fit of its `rho`."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xrate.analysis.alignments import Alignments
from xrate.analysis.batch import OnError
from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.loading import load_grammar, only_preset
from xrate.infer.lineages import EVERY_BRANCH
from xrate.infer.model import Model, layout_of
from xrate.language.expressions import evaluate
from xrate.model.alignment import Alignment
from xrate.model.chain import Chain
from xrate.model.errors import GrammarError, XrateError
from xrate.model.expression import PRODUCT
from xrate.model.grammar import Nonterminal, Slot
from xrate.scale.windows import whole_regions

log = logging.getLogger("xrate")

RHO = "rho"
_NEARLY_NEUTRAL = 0.9
_TRANSITIONS = {"leave", "stay", "enter", "wait"}


def _one_chain(model: Model) -> tuple[Chain, list[int]]:
    """The model in plain numbers, with any classes of sites as hidden ones; and its terminals in the columns' order."""
    grammar = model.grammar
    assert model.site_classes
    emissions = [model.emissions[state] for state in model.site_classes.states]
    slots = emissions[0].slots
    if (
        grammar.hybrids
        or len({layout_of(grammar, each) for each in emissions}) > 1
        or any(s.complemented for s in slots)
    ):
        cause = f"{grammar.name} differs between lineages, or between classes in the columns that it reads"
        raise GrammarError(f"{cause}, so it can give scores but not conserved elements")
    setting = model.as_written
    shares = model.site_classes.weights(setting.summed_edges)[:-1]
    speed = grammar.branch_speeds.get(EVERY_BRANCH, 1.0)
    initial: dict = {}
    rates: dict = {}
    size = 0
    for emission, share in zip(emissions, shares / shares.sum(), strict=True):
        chain = grammar.chain_of(emission)
        (number,) = model.components(chain)
        process = setting.processes[number]
        for state in np.flatnonzero(process.initial).tolist():
            initial[size + state] = float(share * process.initial[state])
        for source, target in np.argwhere(process.generator > 0).tolist():
            rates[size + source, size + target] = float(speed * process.generator[source, target])
        size += chain.space.size

    first = grammar.chain_of(emissions[0])
    count = size // len(first.space.tokens) ** first.space.width
    space = replace(first.space, classes=tuple(map(str, range(1, count + 1))) if count > 1 else ())
    order = [first.terminals.index(slot.terminal) for slot in slots]
    return Chain(first.terminals, space, "parametric", initial, rates), order


def conservation_grammar(neutral: Model, rho: float, coverage: float, length: float) -> PhyloGrammar:
    """Training changes nothing but `rho`."""
    try:
        preset = load_grammar(only_preset("conserved"), options={RHO: rho, "coverage": coverage, "length": length})
        template = preset.definition
    except GrammarError as problem:  # the fault is not in the preset's file
        raise XrateError(problem.cause) from None
    chain, order = _one_chain(neutral)

    def terminals(prefix: str) -> tuple[str, ...]:
        return tuple(f"{prefix}{number}" for number in range(len(chain.terminals)))

    def with_context(nonterminal: Nonterminal) -> Nonterminal:
        if nonterminal.emission is None:
            return nonterminal
        names = terminals(nonterminal.emission.left[0].terminal)
        slots = tuple(Slot(names[number], context=number != order[-1]) for number in order)
        return replace(nonterminal, emission=replace(nonterminal.emission, left=slots))

    (plain,), (conserved,) = (each.terminals for each in template.chains)
    slowed = {pair: (PRODUCT, RHO, rate) for pair, rate in chain.rates.items()}
    groups = [group for group in template.parameters.groups if {RHO, *_TRANSITIONS}.issuperset(group.names)]
    values = {name: template.parameters.values[name] for group in groups for name in group.names}
    held = tuple(replace(group, constant=RHO not in group.names) for group in groups)
    (misreading,) = evaluate([neutral.grammar.reading.residue_error], neutral.grammar.parameters.values).tolist()
    grammar = replace(
        template,
        alphabet=neutral.grammar.alphabet,
        nonterminals=tuple(map(with_context, template.nonterminals)),
        chains=(
            replace(chain, terminals=terminals(plain)),
            replace(chain, terminals=terminals(conserved), rates=slowed),
        ),
        parameters=replace(template.parameters, groups=held, values=values),
        reading=replace(template.reading, residue_error=misreading),
    )
    return preset.holding(grammar)


class Sample(NamedTuple):
    """Some fragments of a genome, unless it `is_whole`."""

    fragments: list[Alignment]
    is_whole: bool


def even_sample(fragments: Iterable[Alignment]) -> Sample:
    """Every one, or every second, fourth or so on: as many as training can hold in memory."""
    from xrate.scale import corpus

    kept: list[Alignment] = []
    size = 0
    step = 1
    for number, fragment in enumerate(fragments):
        if number % step == 0:
            kept.append(fragment)
            size += corpus.footprint(fragment)
        while size > corpus.MOST_RESIDENT and len(kept) > 1:
            step *= 2
            kept = kept[::2]
            size = sum(map(corpus.footprint, kept))
    return Sample(kept, step == 1)


def fit_rho(grammar: PhyloGrammar, sample: Sample, on_error: OnError) -> PhyloGrammar:
    from xrate.analysis.training import train

    alignments = whole_regions(sample.fragments) if sample.is_whole else sample.fragments
    fitted = train(grammar, Alignments(alignments, ready_for=grammar), on_error=on_error).grammar
    rho = fitted.parameters[RHO]
    basis = "" if sample.is_whole else f", on a sample of {sum(each.width for each in alignments):,} columns"
    log.info(f"Fitted rho = {rho:.4g}, the speed of conserved columns{basis}")
    if rho > _NEARLY_NEUTRAL:
        log.warning("hardly anything is slower than the neutral model, so the elements mean little")
    return fitted
