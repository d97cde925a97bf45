"""Scores that reward a model's fit and charge for its parameters. Lower is better."""

import math


def aic(log_likelihood: float, free_parameters: int) -> float:
    return 2 * free_parameters - 2 * log_likelihood


def bic(log_likelihood: float, free_parameters: int, sites: int) -> float:
    return free_parameters * math.log(max(sites, 1)) - 2 * log_likelihood
