"""Fits as JSON, and several fits as a table."""

import json
import math
from collections.abc import Sequence
from typing import Any

from xrate.formats.newick import format_newick
from xrate.tasks.train import Fit


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None


def summarise(fit: Fit, standard_errors: bool = False, cheeseman_stutz: bool = False) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "grammar": fit.grammar.name,
        "log_likelihood": fit.log_likelihood,
        "params": fit.parameters,
    }
    if standard_errors:
        summary["standard_errors"] = {name: _finite(error) for name, error in fit.standard_errors().items()}
    summary |= {
        "free_parameters": fit.free_parameters,
        "sites": fit.sites,
        "aic": fit.aic,
        "bic": fit.bic,
        "rounds": fit.rounds,
    }
    if fit.free_energy is not None:
        summary["free_energy"] = fit.free_energy + fit.log_likelihood - fit.score
    if fit.conditional is not None:
        summary["conditional_objective"] = fit.conditional
    if cheeseman_stutz:
        summary["cheeseman_stutz"] = fit.cheeseman_stutz()
    summary["alignments"] = [
        {"id": each.name, "log_likelihood": _finite(score), "tree": format_newick(each.tree) if each.tree else None}
        for each, score in zip(fit.alignments, fit.log_likelihoods, strict=True)
    ]
    return summary


def format_json(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def likelihood_ratio_test(simpler: Fit, richer: Fit) -> tuple[float, int, float]:
    """The statistic, its degrees of freedom and the chi-squared p-value. Valid if `richer` contains `simpler`."""
    from scipy.special import chdtrc

    statistic = max(2 * (richer.log_likelihood - simpler.log_likelihood), 0.0)
    freedom = richer.free_parameters - simpler.free_parameters
    return statistic, freedom, float(chdtrc(freedom, statistic))


def format_comparison(names: Sequence[str], fits: Sequence[Fit]) -> str:
    """Each fit is tested against the nearest one before it that has fewer parameters, or else the nearest after."""
    table = [["grammar", "log_likelihood", "parameters", "AIC", "BIC", "against", "LRT", "df", "p"]]
    counts = [fit.free_parameters for fit in fits]
    for k, (name, fit) in enumerate(zip(names, fits, strict=True)):
        table.append([name, f"{fit.log_likelihood:.4f}", str(counts[k]), f"{fit.aic:.4f}", f"{fit.bic:.4f}"])
        others = [*range(k - 1, -1, -1), *range(k + 1, len(fits))]
        rival = next((j for j in others if counts[j] < counts[k] and fits[j].sites == fit.sites), None)
        if rival is None:
            table[-1] += ["-"] * 4
        else:
            statistic, freedom, p_value = likelihood_ratio_test(fits[rival], fit)
            table[-1] += [names[rival], f"{statistic:.4f}", str(freedom), f"{p_value:.4g}"]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) + "\n" for row in table)
