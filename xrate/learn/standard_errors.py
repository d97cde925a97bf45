"""Standard errors from the observed information, by differences of the exact gradient."""

import numpy as np

from xrate.learn.ascent import Point
from xrate.learn.objective import Objective


def standard_errors(objective: Objective, best: Point, held: np.ndarray) -> np.ndarray:
    """For each free value. `held` marks values that only set the unit of time. A value that the data do not
    determine gets infinity."""
    coordinates, free = objective.coordinates, len(objective.freedom.free)
    moving = np.ones(len(coordinates), bool)
    moving[:free] = ~held
    # A group's coordinates can all be scaled with no effect, so its largest is held still.
    for group in np.unique(coordinates.groups[coordinates.grouped]):
        moving[np.argmax(np.abs(best.position) * (coordinates.groups == group))] = False
    units = 1 / np.sqrt(np.maximum(best.curvature, 1e-2))
    hessian, jacobian = [], []
    for k in np.flatnonzero(moving):
        nudge = np.zeros(len(moving))
        nudge[k] = 1e-3 * units[k]
        ahead, behind = best.position + nudge, best.position - nudge
        hessian.append(((objective(behind).gradient - objective(ahead).gradient) * units)[moving] / 2e-3)
        jacobian.append((coordinates.values(ahead) - coordinates.values(behind))[:free] / 2e-3)
    if not hessian:
        return np.zeros(free)
    strengths, directions = np.linalg.eigh((np.array(hessian) + np.array(hessian).T) / 2)
    loadings, flat = (directions.T @ np.array(jacobian)) ** 2, strengths < 1e-6
    variances = (loadings[~flat] / strengths[~flat, None]).sum(axis=0)
    return np.where(loadings[flat].sum(axis=0) > 1e-3 * loadings.sum(axis=0), np.inf, np.sqrt(variances))
