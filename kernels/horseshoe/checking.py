"""What a network predicts, and whether that explains the data."""

import numpy as np
from scipy import stats

from . import ode
from .fitting import Fitted, linearise
from .likelihood import collapsed, start_of
from .problem import Problem


def predict(problem: Problem, point: np.ndarray, trajectory: int, times: np.ndarray) -> np.ndarray:
    """States [time, species] at one draw, in the problem's units. NaN from where they blow up."""
    data, species = problem.arrays, len(problem.library.species)
    coefficients = collapsed(data, np.exp(point[: problem.free]))
    start = start_of(data, trajectory, point[problem.free :], species + 1)
    states, steps = np.full((len(times), species + 1), np.nan), np.empty(len(times), np.int64)
    terms = data.monomials, coefficients
    ode.solve(*terms, *terms, start, times, data.tolerance, states, np.empty((0, 0, 0)), steps)
    return states[:, :species]


def tests_of_fit(problem: Problem, fitted: Fitted) -> tuple[float, float]:
    """p-values: that the residuals are no larger than the noise, and that they do not run on.

    An estimated sigma absorbs any misfit, which then shows only in the second.
    """
    reactions, data = np.array(fitted.reactions, np.int64), problem.arrays
    residual = linearise(problem.handle, reactions, fitted.point, reactions).residual
    residual = np.where(np.isnan(data.values), np.nan, residual.reshape(data.values.shape))
    given = residual[:, data.sigma_group < 0]
    freedom = np.isfinite(given).sum() - len(fitted.point)
    size = stats.chi2.sf(np.nansum(given**2), freedom) if freedom > 0 else 1.0
    products = []
    for course in [residual] if len(data.states) else np.split(residual, data.first_row[1:-1]):
        for column in course.T:
            seen = column[np.isfinite(column)]
            products.append(seen[1:] * seen[:-1])
    pairs = np.concatenate(products)
    # Residuals far inside the noise are the solver's own error, which is smooth.
    noticed = np.nanmean(residual**2) > 0.25 and len(pairs)
    runs = (
        stats.norm.sf(pairs.mean() / np.nanmean(residual**2) * np.sqrt(len(pairs)))
        if noticed
        else 1.0
    )
    return float(size), float(runs)
