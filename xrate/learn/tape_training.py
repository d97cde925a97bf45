"""Training a grammar with tapes: the ordinary objective and ascent, over parses of pairs or triples."""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from xrate.infer.counts import Expectation
from xrate.infer.tapes.model import DISTANCES, TapeModel
from xrate.infer.tapes.parses import Task, parse
from xrate.infer.tapes.setting import TapeSetting
from xrate.infer.tapes.texts import Texts
from xrate.learn.ascent import ascend
from xrate.learn.branch_lengths import FreeLengths, LengthBounds
from xrate.learn.objective import Contrast, Objective
from xrate.learn.parameter_space import Parameterisation, ParameterSpace
from xrate.learn.priors import Pseudocounts, prior_counts
from xrate.learn.scopes import Unit
from xrate.model.errors import GrammarError
from xrate.model.grammar import Grammar
from xrate.runtime.threads import parallel_map
from xrate.scale.corpus import Estimate

log = logging.getLogger("xrate")

_TOLERANCE = 0.1


class TaskCorpus(NamedTuple):
    """Parses whose log weights add up."""

    texts: Texts
    tasks: Sequence[Task]

    def estimate(self, values: np.ndarray, lengths: list[np.ndarray], *, slopes: bool = False) -> Estimate:
        setting = TapeSetting(self.texts, values)
        uses = setting.no_uses()
        scores = []
        for found in parallel_map(partial(parse, setting, counts=True), self.tasks):
            scores.append(found.log_weight)
            found.add_to(uses, setting)
        return Estimate(values, lengths, setting.expectation(uses), Expectation.zeros(*values.shape), [], [], scores)


class Trained(NamedTuple):
    """`history` has the objective at the start and after each round."""

    grammar: Grammar
    history: list[float]


class TapeTrainer:
    """Its `model` is the one whose texts and tasks it takes."""

    def __init__(self, grammar: Grammar, fixed: Collection[str], discriminative: bool) -> None:
        source = Parameterisation(grammar, None, discriminative)
        self.model = TapeModel(source.model)
        self.space = ParameterSpace(source, fixed, units=[Unit()] * len(DISTANCES), given=self.model.at_each_distance)
        if not len(self.space):
            raise GrammarError(f"the grammar {grammar.name} has nothing to train", grammar.origin)

    def objective(self, given: TaskCorpus, free: TaskCorpus | None = None, penalty: float = 1.0) -> Objective:
        """The log weight of the `given` parses or, if there are `free` ones, its share of theirs."""
        prior = prior_counts(self.space, Pseudocounts())
        contrast = Contrast(free, np.maximum(self.start, 1e-100), penalty) if free else None
        return Objective(self.space, given, prior, FreeLengths([], [], LengthBounds()), contrast)

    @property
    def start(self) -> np.ndarray:
        return self.space.coordinates.allowed(self.space.free_values(self.space.as_written()))

    def train(self, objective: Objective, max_rounds: int | None, on_round: Callable[[], object]) -> Trained:
        point = objective.at(self.start, [])
        history = [point.value]
        for better in islice(ascend(objective, point, _TOLERANCE), max_rounds):
            point = better
            history.append(point.value)
            log.debug(f"round {len(history) - 1}: {point.value / math.log(2):.3f} bits")
            on_round()
        grammar = self.model.grammar
        values = self.space.run(objective.coordinates.values(point.position)).values[0]
        trained = self.model.model.weights.written_into(grammar, values)
        if name := self.model.tapes.distance:
            trained = trained.with_values({name: self.model.first_guess})
        return Trained(trained, history)
