"""The tests that there are, and the grammars and choices of one study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from xrate.analysis.grammars import STAND_IN, PhyloGrammar, only_grammar
from xrate.analysis.likelihoods import require_comparable
from xrate.analysis.loading import GrammarLike, load_grammars, only_preset
from xrate.analysis.training_plan import TrainingPlan
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, XrateError, suggestion

OMEGA = "omega"


class Hypotheses(NamedTuple):
    """Two models by name. Site posteriors come from the grammar `for_sites`, with the alternative's estimates.

    The test has `extra_freedom` degrees of freedom beyond the parameters that the alternative adds.
    """

    null: str
    alternative: str
    for_sites: str = ""
    extra_freedom: int = 0

    @property
    def models(self) -> list[str]:
        return [name for name in (self.null, self.alternative, self.for_sites) if name]


FEL = "fel"
TESTS = {
    "m2a": Hypotheses("m1a", "m2a"),
    "m8": Hypotheses("m8a", "m8", "m8-bins"),
    "m8-m7": Hypotheses("m7", "m8", "m8-bins"),
    "branch": Hypotheses("m0", "branch"),
    "branch-site": Hypotheses("branch-site-null", "branch-site"),
    # The null's third class is seldom well defined, so the alternative also gets to choose which sites diverge.
    "clade": Hypotheses("m2a-rel", "clade", extra_freedom=1),
    FEL: Hypotheses("mg94", "mg94"),
}
SITE_DEFAULT = "m8"
LINEAGE_DEFAULT = "branch-site"

FIRST_FIT = "m0"  # which the others start from
FREE_RATIO = "free-ratio"
ONE_RATIO = "one-ratio"
OWN_NULL = "own null"
OWN_ALTERNATIVE = "own alternative"

# The models that are not simply the preset of their name.
_PRESETS = {
    "m8-bins": "m8:beta=bins",
    "mg94": "mg94:frequencies=mg94,gamma=1",
    FREE_RATIO: "branch:gamma=1,double=0",
    ONE_RATIO: "m0:gamma=1,double=0",
}
_WITH_OMEGA_OF_ONE = {"m8a": "m8", "branch-site-null": "branch-site"}
ROBUST = {"gamma": 4, "double": 1}


@dataclass(frozen=True)
class Plan:
    """With `chooses_tests`, a gene skips the tests of lineages unless its tree marks some branches."""

    tests: Mapping[str, Hypotheses]
    models: Mapping[str, PhyloGrammar]
    training: TrainingPlan
    chooses_tests: bool = False
    each_branch: bool = False
    pairwise: bool = False
    posteriors: bool = True
    reference: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # all else that a result depends on

    @property
    def first_fit(self) -> str:
        """The simplest model that is needed."""
        return next(iter(self.models))

    @property
    def genetic_code(self) -> str:
        (sample,) = self.models[self.first_fit].expand([STAND_IN])
        return sample.genetic_code or self.models[self.first_fit].genetic_code

    @property
    def names_lineage(self) -> bool:
        return any(model.options_given.keys() & {"clade", "branch"} for model in self.models.values())

    def has_lineages(self, hypotheses: Hypotheses) -> bool:
        return bool(self.models[hypotheses.alternative].expand([STAND_IN])[0].hybrids)

    def is_marked(self, alignment: Alignment) -> bool:
        has_labels = alignment.tree is not None and any(alignment.tree.labels)
        return has_labels or self.names_lineage or any(tag == "FOREGROUND" for _, tag, _ in alignment.gs)

    def for_trees(self) -> list[PhyloGrammar]:
        """The grammar that a gene's tree is made under, and those that may need its root or a node kept."""
        of_lineages = [each.alternative for each in self.tests.values() if self.has_lineages(each)]
        own = [name for name in self.models if name in (OWN_NULL, OWN_ALTERNATIVE)]
        return [self.models[name] for name in dict.fromkeys([self.first_fit, *of_lineages, *own])]

    def check(self) -> None:
        if not self.models:
            raise XrateError("there is no test to make, and no table")
        if self.each_branch and not any(map(self.has_lineages, self.tests.values())):
            raise XrateError("--each-branch needs a test of lineages: branch, branch-site or clade")
        if self.names_lineage and (self.each_branch or FREE_RATIO in self.models):
            raise XrateError("--each-branch and --branches take every branch in turn, so they need no clade or branch")


def chosen_tests(tests: str | Iterable[str] | None, each_branch: bool, has_own: bool) -> dict[str, Hypotheses]:
    if tests is None and has_own:
        tests = []
    elif tests is None:
        tests = [LINEAGE_DEFAULT] if each_branch else [SITE_DEFAULT, LINEAGE_DEFAULT]
    names = [tests] if isinstance(tests, str) else list(tests)
    for name in names:
        if name not in TESTS:
            hint = suggestion(name, TESTS) or f"; the tests are {', '.join(TESTS)}"
            raise XrateError(f"there is no test {name!r}{hint}")
    return {name: TESTS[name] for name in names}


def models_of(tests: Iterable[Hypotheses]) -> list[str]:
    names = [name for hypotheses in tests for name in hypotheses.models]
    if set(names) - set(TESTS[FEL].models):
        names.insert(0, FIRST_FIT)
    return list(dict.fromkeys(names))


def load_presets(names: Sequence[str], **keywords: Any) -> dict[str, PhyloGrammar]:
    """With the keywords of `load_grammars`. A model and its null share one file, which is expanded once."""
    files = list(dict.fromkeys(_WITH_OMEGA_OF_ONE.get(name, name) for name in names))
    if not files:
        return {}
    loaded = load_grammars([only_preset(_PRESETS.get(name, name)) for name in files], **keywords)
    models = dict(zip(files, loaded, strict=True))
    for name in _WITH_OMEGA_OF_ONE.keys() & names:
        models[name] = models[_WITH_OMEGA_OF_ONE[name]].with_fixed(**{OMEGA: 1.0})
    return models


def load_own(null: GrammarLike | None, alternative: GrammarLike | None, **keywords: Any) -> dict[str, PhyloGrammar]:
    """A user's pair. A grammar that is already loaded has its settings, and takes no more."""
    if null is None or alternative is None:
        raise XrateError("a test of your own needs two grammars: the alternative with -g, and the null with --null")
    given = [null, alternative]
    names = [each for each in given if not isinstance(each, PhyloGrammar)]
    if not names and (keywords["options"] or keywords["fix"]):
        raise XrateError("grammars that are already loaded take no options; give them to load_grammar")
    from_names = iter(load_grammars(names, **keywords) if names else [])
    pair = [each if isinstance(each, PhyloGrammar) else next(from_names) for each in given]
    samples = [only_grammar(each.expand([STAND_IN])) for each in pair]
    for source, sample in zip(pair, samples, strict=True):
        if source.compiled(sample).machine.period != 3:
            cause = f"{sample.name} is not a model of codons; xrate-compare tests any two grammars"
            raise GrammarError(cause, sample.origin)
    require_comparable(samples)
    if keywords["mask_stops"]:
        pair = [replace(each, mask_stops=True) for each in pair]
    return dict(zip((OWN_NULL, OWN_ALTERNATIVE), pair, strict=True))
