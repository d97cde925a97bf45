"""How many substitutions per site a unit of length brings, on each branch of a tree."""

import numpy as np

from xrate.infer.counts import TreeScore
from xrate.infer.model import Setting
from xrate.infer.problem import Problem
from xrate.model.chain import Chain
from xrate.model.grammar import Emission


def _changed_sites(chain: Chain, emitted: list[int], pairs: np.ndarray, site_width: int) -> np.ndarray:
    """For each (from, to) pair of states. A change of context, or of hidden class, is no substitution."""
    tokens = len(chain.space.tokens)
    letters = pairs[:, :, None] // tokens ** np.array(emitted) % tokens
    changed = (letters[0] != letters[1]).sum(axis=1)
    return -(-changed // site_width)


def emission_rates(setting: Setting, emission: Emission) -> np.ndarray:
    """For each component of the emission's chain, at its initial distribution."""
    model = setting.model
    chain = model.grammar.chain_of(emission)
    emitted = [chain.terminals.index(slot.terminal) for slot in emission.emitted]
    found = []
    for number in model.components(chain):
        pairs = model.weights.rate_pairs[number]
        initial = setting.processes[number].initial
        flows = initial[pairs[0]] * setting.values[model.weights.rates[number]] / (initial.sum() or 1.0)
        found.append(flows @ _changed_sites(model.grammar.chains[number], emitted, pairs, model.machine.period))
    return np.array(found)


def substitution_rates(setting: Setting, problem: Problem) -> TreeScore:
    """Only the `substitution_rates` and `sites` of the result are filled in.

    Each chain counts as often as the grammar expects to use it, before the letters are seen. So the classes of a
    mixture weigh by their shares, as they do in other programs. A site is a column, or a codon under a codon model.
    """
    model = setting.model
    found = TreeScore()
    _, uses = problem.uses_without_letters(setting.summed_edges)
    if uses is None:
        return found
    for part in problem.pruned_parts:
        if part.emitter.sign > 0:
            emission = model.emissions[model.emitters[part.emitter][0]]
            emissions = uses.entries[part.entries].sum()
            components = problem.choices.get(part.emitter.chain, np.zeros(len(problem.tree), int))
            found.substitution_rates += emissions * emission_rates(setting, emission)[components]
            found.sites += emissions * len(emission.emitted) / model.machine.period
    if problem.speeds is not None:
        found.substitution_rates = found.substitution_rates * problem.speeds
    return found
