"""Several fits side by side, with likelihood-ratio tests."""

from collections.abc import Sequence
from typing import NamedTuple

from xrate.tasks.train import Fit


class RatioTest(NamedTuple):
    """Against the fit numbered `against`. The chi-squared p-value is valid if that one is a special case."""

    against: int
    statistic: float
    freedom: int
    p_value: float


def ratio_tests(fits: Sequence[Fit]) -> list[RatioTest | None]:
    """Each fit is tested against the nearest one before it that has fewer parameters, or else the nearest after."""
    from scipy.special import chdtrc

    counts, tests = [fit.free_parameters for fit in fits], list[RatioTest | None]()
    for k, fit in enumerate(fits):
        others = [*range(k - 1, -1, -1), *range(k + 1, len(fits))]
        rival = next((j for j in others if counts[j] < counts[k] and fits[j].sites == fit.sites), None)
        if rival is None:
            tests.append(None)
        else:
            statistic, freedom = (
                max(2 * (fit.log_likelihood - fits[rival].log_likelihood), 0.0),
                counts[k] - counts[rival],
            )
            tests.append(RatioTest(rival, statistic, freedom, float(chdtrc(freedom, statistic))))
    return tests


def comparison_table(names: Sequence[str], fits: Sequence[Fit], tests: Sequence[RatioTest | None]) -> list[list[str]]:
    table = [["grammar", "log_likelihood", "parameters", "AIC", "BIC", "against", "LRT", "df", "p"]]
    for name, fit, test in zip(names, fits, tests, strict=True):
        table.append([name, f"{fit.log_likelihood:.4f}", str(fit.free_parameters), f"{fit.aic:.4f}", f"{fit.bic:.4f}"])
        if test is None:
            table[-1] += ["-"] * 4
        else:
            table[-1] += [names[test.against], f"{test.statistic:.4f}", str(test.freedom), f"{test.p_value:.4g}"]
    return table
