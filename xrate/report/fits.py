"""Fits as text: a line for each round, a closing summary, JSON, and a table with a row for each alignment."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from xrate.analysis.fit import Fit
from xrate.formats.files import write_text
from xrate.formats.tracks import track_id
from xrate.model.errors import XrateError, plural
from xrate.model.units import LOG_2

log = logging.getLogger("xrate")

Summary = dict[str, Any]

_MOST_LISTED = 40
_MEASURES = ("sites", "log_likelihood", "free_parameters")


def log_round(fit: Fit) -> None:
    measures = {"log-likelihood": fit.score} if fit.free_energy is None else {"free energy": fit.free_energy}
    if fit.conditional_objective is not None:
        measures["conditional objective"] = fit.conditional_objective
    values = ", ".join(f"{name} = {value / LOG_2:.4f} bits" for name, value in measures.items())
    log.info(f"EM iteration #{fit.rounds + 1}: {values}")


def log_estimates(fit: Fit) -> None:
    if not log.isEnabledFor(logging.INFO):
        return
    freedom = plural(fit.free_parameters, "free parameter")
    log.info(f"{fit.grammar.name}: log-likelihood {fit.log_likelihood:.4f} nats, with {freedom}")
    estimates = list(fit.estimates.items())
    for name, value in estimates[:_MOST_LISTED]:
        log.info(f"  {name} = {value:.6g}")
    if len(estimates) > _MOST_LISTED:
        log.info(f"  and {len(estimates) - _MOST_LISTED:,} more, which --json lists")


def write_json(value: Any, path: str) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def failure_summary(problem: XrateError) -> Summary:
    """What stands in a list of fits for an alignment that has none."""
    return {"id": problem.alignment or f"{problem.path}:{problem.line}", "error": str(problem)}


def _cells(summary: Summary, parameters: Sequence[str]) -> list[str]:
    if "error" in summary:
        cause = " ".join(summary["error"].split())
        blanks = ["NA"] * (len(_MEASURES) + len(parameters))
        return [track_id(summary["id"]), *blanks, cause]
    values = summary["params"]
    return [
        track_id(summary["id"]),
        str(summary["sites"]),
        f"{summary['log_likelihood']:.4f}",
        str(summary["free_parameters"]),
        *(f"{values[name]:.6g}" if name in values else "NA" for name in parameters),
        "",
    ]


def fit_table(summaries: Sequence[Summary], parameters: Mapping[str, object]) -> str:
    """Tab-separated, with a column for each of the `parameters`."""
    header = ["name", *_MEASURES, *parameters, "error"]
    rows = [_cells(summary, list(parameters)) for summary in summaries]
    return "".join("\t".join(row) + "\n" for row in [header, *rows])
