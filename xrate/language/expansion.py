"""One expansion of a file, which serves all the data that its macros cannot tell apart."""

from collections.abc import Mapping
from dataclasses import dataclass

from xrate.language.clauses import Warn
from xrate.language.context import MacroContext
from xrate.language.counted_groups import FrequencyCounter, with_counted_values
from xrate.language.grammars import ExpandedFile, read_grammars
from xrate.language.macros import Expander
from xrate.language.sexpr import Form, Item
from xrate.language.survey import Observations, Survey
from xrate.model.grammar import Grammar


@dataclass
class Expansion:
    """The `grammars` that a file gives under `settings` and `genetic_code`, for data that fit the `observations`.

    `options` holds the value in force of each of the file's options.
    """

    grammars: list[Grammar]
    options: dict[str, str]
    settings: dict[str, Item]
    genetic_code: str
    observations: Observations

    def __post_init__(self) -> None:
        self._counter = FrequencyCounter(self.grammars)
        self._last_bound: tuple[list, list[Grammar]] = [], []

    @property
    def reads_data(self) -> bool:
        return bool(self.observations.answers or self._counter)

    @property
    def only_starts_from_data(self) -> bool:
        """Whether the data decide nothing but where training starts."""
        questions = {question for question, _ in self.observations.answers}
        return questions == {Survey.rounded_frequency} and not self._counter

    def serves(self, context: MacroContext, survey: Survey) -> bool:
        same_choices = self.settings == context.settings and self.genetic_code == context.genetic_code
        return same_choices and self.observations.hold_for(survey)

    def bound_to(self, survey: Survey) -> list[Grammar]:
        """The grammars with the frequencies of these data in their counted groups."""
        if not self._counter:
            return self.grammars
        values = self._counter.values(survey)
        last_values, grammars = self._last_bound
        if values != last_values:
            grammars = with_counted_values(self.grammars, values)
            self._last_bound = values, grammars
        return grammars


def _counted_values(survey: Survey, counter: FrequencyCounter) -> list[dict[str, float]]:
    return counter.values(survey)


def expand(
    source: Form, context: MacroContext, survey: Survey, warn: Warn, definitions: Mapping[str, Item] | None = None
) -> Expansion:
    expander = Expander(source, context, survey, definitions)
    forms = expander.run()
    grammars, products = read_grammars(ExpandedFile(forms, expander.genetic_code, expander.used_frequencies), warn)
    counter = FrequencyCounter(grammars)
    if products and counter:
        # A product's chains are made from the numbers of its factors, so they must be counted first.
        grammars = with_counted_values(grammars, expander.observations.ask(survey, _counted_values, counter))
    for form in products:
        from xrate.language.product import with_product  # few files need it, and every command would pay for it

        grammars = with_product(form, grammars, warn)
    return Expansion(grammars, expander.options, dict(context.settings), context.genetic_code, expander.observations)
