"""The likelihood of every site under other values of a few parameters. One pruning at each point serves all sites."""

from collections.abc import Mapping, Sequence

import numpy as np

from xrate.infer.independent_sites import mix
from xrate.infer.model import Setting
from xrate.infer.problem import Problem


class SiteGrid:
    """For a problem of independent sites. All that a point does not change is as in `values` and `lengths`."""

    def __init__(self, problem: Problem, values: Mapping[str, float], lengths: np.ndarray) -> None:
        assert problem.site_patterns is not None
        self.problem = problem
        self.model = problem.model
        self.patterns = problem.site_patterns
        self.values = values
        self.lengths = lengths

    @staticmethod
    def as_written(problem: Problem) -> "SiteGrid":
        """At the grammar's own values, and on the alignment's own tree."""
        return SiteGrid(problem, problem.model.grammar.parameters.values, problem.tree.lengths)

    def setting(self, point: Mapping[str, float]) -> Setting:
        return Setting(self.model, self.model.weights.at({**self.values, **point}))

    def log_likelihoods(self, setting: Setting, classes: Sequence[int], speed: float = 1.0) -> np.ndarray:
        """[class, pattern] for these classes alone, on the tree with its lengths multiplied by `speed`."""
        states = [self.patterns.classes.states[number] for number in classes]
        table = self.problem.table(setting, self.lengths * speed, states)
        return self.patterns.log_likelihoods(table)[list(classes)]

    def mixed(self, speeds: np.ndarray | float) -> np.ndarray:
        """[pattern] over all the classes as they are written, with each branch's length multiplied by its speed."""
        setting = self.model.as_written
        by_class = self.patterns.log_likelihoods(self.problem.table(setting, self.lengths * speeds))
        if len(by_class) == 1:
            return by_class[0]
        return mix(by_class, self.patterns.classes.weights(setting.summed_edges)[:-1])[0]
