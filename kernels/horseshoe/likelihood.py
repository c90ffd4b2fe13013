"""How far predictions are from the data, and the log posterior of all rates with its gradient."""

import math

import numpy as np

from . import ode
from .compiling import compiled
from .prior import log_prior
from .problem import (
    LOGNORMAL,
    POISSON,
    SIGMA_SPREAD,
    START_SPREAD,
    USUAL_SIGMA,
    Arrays,
    Handle,
)

# Added to a prediction whose logarithm is taken.
_LEAST_AMOUNT = 1e-12
# An estimated sigma stays above the solver's own error.
LEAST_SIGMA = 1e-3


@compiled
def compare(data: Arrays, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Residuals [row, quantity] before sigma, their rise with the prediction negated, and each
    quantity's sum of squares, or deviance, and number of values."""
    values, observe = data.values, data.observe
    residual, slope, sums = (
        np.zeros(values.shape),
        np.zeros(values.shape),
        np.zeros((2, len(observe))),
    )
    for row in range(len(values)):
        for q in range(len(observe)):
            seen, mean = values[row, q], 0.0
            if math.isnan(seen):
                continue
            for i in range(observe.shape[1]):
                mean += observe[q, i] * states[row, i]
            positive = max(mean, 0.0) + _LEAST_AMOUNT
            if data.noise == LOGNORMAL:
                residual[row, q], slope[row, q] = seen - math.log(positive), 1 / positive
            elif data.noise == POISSON:
                slope[row, q] = 1 / math.sqrt(positive)
                residual[row, q] = (seen - positive) * slope[row, q]
                sums[0, q] += 2 * (positive - seen + seen * math.log(max(seen, 1e-300) / positive))
            else:
                residual[row, q], slope[row, q] = seen - mean, 1.0
            if data.noise != POISSON:
                sums[0, q] += residual[row, q] ** 2
            sums[1, q] += 1
    return residual, slope, sums


@compiled
def misfit(
    data: Arrays, sums: np.ndarray, log_sigmas: np.ndarray, slope: np.ndarray
) -> tuple[float, np.ndarray]:
    """The negative log density of the data and the unknown sigmas, and each quantity's sigma.

    Adds its derivatives by `log_sigmas` to `slope`.
    """
    sigma, total = data.sigma.copy(), 0.0
    for q in range(len(sigma)):
        group = data.sigma_group[q]
        if group >= 0:
            square = math.exp(2 * log_sigmas[group])
            sigma[q] = math.sqrt(square + LEAST_SIGMA**2)
            slope[group] += (sums[1, q] - sums[0, q] / sigma[q] ** 2) * square / sigma[q] ** 2
        total += sums[0, q] / (2 * sigma[q] ** 2) + sums[1, q] * math.log(sigma[q])
    for group in range(len(log_sigmas)):
        z = (log_sigmas[group] - math.log(USUAL_SIGMA)) / SIGMA_SPREAD
        total += z * z / 2
        slope[group] += z / SIGMA_SPREAD
    return total, sigma


@compiled
def start_of(data: Arrays, trajectory: int, offsets: np.ndarray, size: int) -> np.ndarray:
    """An unknown start is its guess times exp(offset)."""
    start, species = np.zeros(size), data.initial.shape[1]
    start[species] = 1.0
    for i in range(species):
        place = data.initial_place[trajectory, i]
        start[i] = data.initial[trajectory, i] * (math.exp(offsets[place]) if place >= 0 else 1.0)
    return start


@compiled
def collapsed(data: Arrays, rates: np.ndarray) -> np.ndarray:
    """Coefficients [monomial, species], so that the ODE's cost ignores the library's size."""
    change, monomial = data.change, data.monomial
    coefficients = np.zeros((len(data.monomials), change.shape[1]))
    for j in range(len(change)):
        rate, a = rates[j] if j < len(rates) else data.fixed[j - len(rates)], np.uint64(monomial[j])
        for i in range(change.shape[1]):
            coefficients[a, i] += rate * change[j, i]
    return coefficients


@compiled
def log_posterior(
    handle: Handle, point: np.ndarray, rates: np.ndarray, tapes: np.ndarray
) -> tuple[float, np.ndarray]:
    """`point` holds every free log rate, the unknown starts' offsets and the log sigmas.

    `rates` are the free rates themselves, which the caller has already.
    """
    data, gradient = handle.arrays, np.zeros(len(point))
    free, species = len(data.change) - len(data.fixed), data.change.shape[1]
    last = free + data.initial_place.max() + 1
    coefficients, terms, offsets = collapsed(data, rates), data.monomials, point[free:last]
    states, steps = np.empty((len(data.values), species + 1)), np.empty(len(data.values), np.int64)
    for row in range(len(data.states)):
        ode.change(terms, coefficients, data.states, states, row)
    for k in range(len(tapes)):
        rows = slice(data.first_row[k], data.first_row[k + 1])
        start, times = start_of(data, k, offsets, species + 1), data.times[rows]
        taken = ode.solve(
            terms,
            coefficients,
            terms,
            coefficients,
            start,
            times,
            data.tolerance,
            states[rows],
            tapes[k],
            steps[rows],
        )
        if taken < 0:
            return -np.inf, gradient
    residual, slope, sums = compare(data, states)
    total, sigma = misfit(data, sums, point[last:], gradient[last:])
    for index in range(last, len(point)):
        gradient[index] *= -1
    by_state, by_coefficient = np.zeros((len(states), species)), np.zeros(coefficients.shape)
    for row in range(len(states)):
        for q in range(len(sigma)):
            for i in range(species):
                by_state[row, i] += (
                    data.observe[q, i] * residual[row, q] * slope[row, q] / sigma[q] ** 2
                )
    for row in range(len(data.states)):
        ode.pull_back(
            terms, coefficients, data.states[row], by_state[row], states[row], by_coefficient
        )
    for k in range(len(tapes)):
        rows = slice(data.first_row[k], data.first_row[k + 1])
        by_start = ode.adjoint(
            terms, coefficients, tapes[k], steps[rows], by_state[rows], by_coefficient
        )
        for i in range(species):
            place = data.initial_place[k, i]
            if place >= 0:
                start = data.initial[k, i] * math.exp(offsets[place])
                gradient[free + place] = by_start[i] * start - offsets[place] / START_SPREAD**2
                total += offsets[place] ** 2 / (2 * START_SPREAD**2)
    total -= log_prior(data.prior, np.arange(free), point, gradient)
    for j in range(free):
        pull, a = 0.0, np.uint64(data.monomial[j])
        for i in range(species):
            pull += by_coefficient[a, i] * data.change[j, i]
        gradient[j] += pull * rates[j]
    return -total, gradient


def new_tapes(data: Arrays) -> np.ndarray:
    """Room for `log_posterior` to record each trajectory's steps."""
    trajectories = 0 if len(data.states) else len(data.initial)
    steps = ode.MAX_STEPS + np.diff(data.first_row).max() + 1
    return np.empty((trajectories, steps, 7, data.change.shape[1] + 1))
