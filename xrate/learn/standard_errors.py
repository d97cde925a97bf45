"""Standard errors from the observed information, by differences of the exact gradient."""

import numpy as np

from xrate.learn.ascent import Point
from xrate.learn.objective import Objective

_STEP = 1e-3  # in rough standard errors


def standard_errors(objective: Objective, best: Point, held: np.ndarray) -> np.ndarray:
    """For each free value. `held` marks values that only set the unit of time.

    A value that the data do not determine gets infinity.
    """
    coordinates = objective.coordinates
    count = len(objective.space)
    moving = np.ones(len(coordinates), bool)
    moving[:count] = ~held
    # A group's coordinates can all be scaled with no effect, so its largest is held still.
    for group in np.unique(coordinates.groups[coordinates.grouped]):
        moving[np.argmax(np.abs(best.position) * (coordinates.groups == group))] = False
    if not moving.any():
        return np.zeros(count)

    scales = 1 / np.sqrt(np.maximum(best.curvature, 1e-2))
    hessian = []
    jacobian = []
    for k in np.flatnonzero(moving):
        step = np.zeros(len(moving))
        step[k] = _STEP * scales[k]
        ahead = best.position + step
        behind = best.position - step
        hessian.append(((objective(behind).gradient - objective(ahead).gradient) * scales)[moving] / (2 * _STEP))
        jacobian.append((coordinates.values(ahead) - coordinates.values(behind))[:count] / (2 * _STEP))
    eigenvalues, eigenvectors = np.linalg.eigh((np.array(hessian) + np.array(hessian).T) / 2)
    loadings = (eigenvectors.T @ np.array(jacobian)) ** 2
    is_flat = eigenvalues < 1e-6
    variances = (loadings[~is_flat] / eigenvalues[~is_flat, None]).sum(axis=0)
    is_undetermined = loadings[is_flat].sum(axis=0) > 1e-3 * loadings.sum(axis=0)
    return np.where(is_undetermined, np.inf, np.sqrt(variances))
