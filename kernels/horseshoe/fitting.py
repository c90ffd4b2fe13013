"""The best rates of one network, by Levenberg and Marquardt's method, and its Laplace evidence."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from . import ode
from .compiling import compiled
from .likelihood import LEAST_SIGMA, compare, misfit, start_of
from .prior import log_prior
from .problem import START_SPREAD, Arrays, Handle, Problem

# A rate below this many times tau has fallen into the prior's spike: the reaction is absent.
SPIKE = 10.0
# No log rate is taken to be less certain than this curvature says.
_LEAST_CURVATURE = 0.25
_MAX_ITERATIONS, _LONGEST_STEP = 60, 1.5


class Linear(NamedTuple):
    """Residuals in units of sigma, and the predictions' derivatives in the same units: by each
    chosen reaction's rate, and then by each unknown start's offset."""

    misfit: float
    residual: np.ndarray
    jacobian: np.ndarray
    log_sigmas: np.ndarray
    work: float


@dataclass(frozen=True)
class Fitted:
    """`point` has the log rates of `reactions` and then the starts' offsets. `curvature` is the
    log posterior's there."""

    reactions: tuple[int, ...]
    point: np.ndarray
    log_sigmas: np.ndarray
    curvature: np.ndarray
    misfit: float
    evidence: float

    @property
    def rates(self) -> np.ndarray:
        return np.exp(self.point[: len(self.reactions)])

    @property
    def offsets(self) -> np.ndarray:
        return self.point[len(self.reactions) :]


def fit_network(
    problem: Problem,
    reactions: tuple[int, ...],
    start: np.ndarray,
    give_up: float = np.inf,
    shed: bool = False,
) -> tuple[Fitted | None, float]:
    """Also gives the work done. A fit that settles above the loss `give_up` is left rough.

    A rate that falls into the spike ends the fit, or with `shed` is left out of the network.
    """
    own = np.array(reactions, np.int64)
    point, *found, work = _descend(problem.handle, own, start, give_up)
    if np.isfinite(found[-1]):
        return Fitted(reactions, point, *found), work
    fallen = (point[: len(own)] < np.log(SPIKE * problem.tau[own])) & (own < problem.candidates)
    if not (shed and fallen.any()):
        return None, work
    rest, start = tuple(own[~fallen].tolist()), np.delete(point, np.flatnonzero(fallen))
    fitted, more = fit_network(problem, rest, start, give_up, shed)
    return fitted, work + more


@compiled
def linearise(
    handle: Handle, reactions: np.ndarray, point: np.ndarray, chosen: np.ndarray
) -> Linear:
    """Unknown sigmas take their best values. A failed solve has an infinite misfit."""
    data, count = handle.arrays, len(reactions)
    species, starts = data.change.shape[1], len(point) - count
    used = np.concatenate(
        (reactions, np.arange(len(data.change) - len(data.fixed), len(data.change)))
    )
    factors, coefficients = _rows(data.factors, used), _rows(data.change, used)
    for row in range(len(used)):
        for i in range(species):
            coefficients[row, i] *= math.exp(point[row]) if row < count else data.fixed[row - count]
    moved, by = _rows(data.factors, chosen), _rows(data.change, chosen)
    columns = len(chosen) + species * (starts > 0)
    states, work = np.zeros((len(data.values), species + 1 + species * columns)), 0.0
    for row in range(len(data.states)):
        x = data.states[row]
        ode.change(factors, coefficients, data.states, states, row)
        for p in range(columns):
            for i in range(species):
                flux = x[moved[p, 0]] * x[moved[p, 1]] * x[moved[p, 2]]
                states[row, species + 1 + i * columns + p] = by[p, i] * flux
        work += states.shape[1]
    steps, no_tape = np.empty(len(states), np.int64), np.empty((0, 0, 0))
    log_sigmas = np.zeros(data.sigma_group.max() + 1)
    for k in range(0 if len(data.states) else len(data.initial)):
        rows = slice(data.first_row[k], data.first_row[k + 1])
        start = start_of(data, k, point[count:], states.shape[1])
        for i in range(species if starts else 0):
            start[species + 1 + i * columns + len(chosen) + i] = start[i]
        taken = ode.solve(
            factors,
            coefficients,
            moved,
            by,
            start,
            data.times[rows],
            data.tolerance,
            states[rows],
            no_tape,
            steps[rows],
        )
        work += abs(taken) * (20 + states.shape[1])
        if taken < 0:
            return Linear(np.inf, np.zeros(0), np.zeros((0, 0)), log_sigmas, work)
    residual, slope, sums = compare(data, states)
    for group in range(len(log_sigmas)):
        squares, values = 0.0, 1e-9
        for q in range(len(data.sigma)):
            if data.sigma_group[q] == group:
                squares, values = squares + sums[0, q], values + sums[1, q]
        log_sigmas[group] = 0.5 * math.log(
            max(squares / values - LEAST_SIGMA**2, LEAST_SIGMA**2 / 4)
        )
    total, sigma = misfit(data, sums, log_sigmas, log_sigmas.copy())
    jacobian, k = np.zeros((residual.size, len(chosen) + starts)), 0
    for row in range(len(states)):
        while starts and row >= data.first_row[k + 1]:
            k += 1
        for q in range(len(sigma)):
            residual[row, q] /= sigma[q]
            for i in range(species):
                weight, first = (
                    data.observe[q, i] * slope[row, q] / sigma[q],
                    species + 1 + i * columns,
                )
                for p in range(columns if weight else 0):
                    place = p if p < len(chosen) else data.initial_place[k, p - len(chosen)]
                    if place >= 0:
                        place += len(chosen) * (p >= len(chosen))
                        jacobian[row * len(sigma) + q, place] += weight * states[row, first + p]
    return Linear(total, residual.ravel(), jacobian, log_sigmas, work)


@compiled
def _rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), array.shape[1]), array.dtype)
    for row in range(len(rows)):
        for column in range(array.shape[1]):
            out[row, column] = array[rows[row], column]
    return out


@compiled
def _quadratic(
    data: Arrays, reactions: np.ndarray, point: np.ndarray, at: Linear
) -> tuple[float, np.ndarray, np.ndarray]:
    """The negative log posterior, the way that it falls, and its curvature."""
    size, count = len(point), len(reactions)
    downhill, curvature, scale = np.zeros(size), np.zeros((size, size)), np.ones(size)
    loss = at.misfit - log_prior(data.prior, reactions, point, downhill)
    for p in range(size):
        if p < count:
            spread, scale[p] = data.prior.spread[reactions[p]], math.exp(point[p])
            curvature[p, p] = (
                spread**-2 if spread else _LEAST_CURVATURE + max(-2 * downhill[p] - 2, 0)
            )
        else:
            loss += point[p] ** 2 / (2 * START_SPREAD**2)
            downhill[p], curvature[p, p] = -point[p] / START_SPREAD**2, START_SPREAD**-2
    for row in range(len(at.residual)):
        slopes = at.jacobian[row]
        for p in range(size):
            if slopes[p] != 0:
                downhill[p] += slopes[p] * scale[p] * at.residual[row]
                for other in range(size):
                    curvature[p, other] += slopes[p] * scale[p] * slopes[other] * scale[other]
    return loss, downhill, curvature


@compiled
def _solve(matrix: np.ndarray, damping: float, right: np.ndarray) -> tuple[np.ndarray, float]:
    """With the log determinant. At these sizes LAPACK's overhead would be most of a fit."""
    upper, x, log_determinant = matrix.copy(), right.copy(), 0.0
    for p in range(len(x)):
        upper[p, p] = max(upper[p, p] + damping, 1e-3)
        log_determinant += math.log(upper[p, p])
        for row in range(p + 1, len(x)):
            factor = upper[p, row] / upper[p, p]
            x[row] -= factor * x[p]
            for column in range(row, len(x)):
                upper[row, column] -= factor * upper[p, column]
    for p in range(len(x) - 1, -1, -1):
        for column in range(p + 1, len(x)):
            x[p] -= upper[p, column] * x[column]
        x[p] /= upper[p, p]
    return x, log_determinant


@compiled
def _descend(
    handle: Handle, reactions: np.ndarray, point: np.ndarray, give_up: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float, float]:
    data, damping = handle.arrays, 0.0
    at = linearise(handle, reactions, point, reactions)
    loss, downhill, curvature = _quadratic(data, reactions, point, at)
    work = at.work
    for _ in range(_MAX_ITERATIONS if loss < np.inf else 0):
        step = _solve(curvature, damping, downhill)[0]
        gain, longest = 0.0, 1e-300
        for p in range(len(step)):
            gain, longest = gain + step[p] * downhill[p] / 2, max(longest, abs(step[p]))
        if not gain > max(1e-3, 3e-3 * (loss - give_up)):
            break
        if longest > _LONGEST_STEP:
            damping = max(3 * damping, gain / longest**2)
            step = _solve(curvature, damping, downhill)[0]
        trial = point.copy()
        for p in range(len(step)):
            trial[p] += min(max(step[p], -_LONGEST_STEP), _LONGEST_STEP)
        there = linearise(handle, reactions, trial, reactions)
        work += there.work
        lower, way, bend = _quadratic(data, reactions, trial, there)
        if not lower < loss:
            damping = max(5 * damping, 2 * gain / longest**2)
            continue
        point, at, loss, downhill, curvature, damping = trial, there, lower, way, bend, damping / 5
        for p in range(len(reactions)):
            j = reactions[p]
            if not data.prior.spread[j] and point[p] < data.prior.log_tau[j] + math.log(SPIKE):
                return point, at.log_sigmas, curvature, np.inf, -np.inf, work
    volume = len(point) * math.log(2 * math.pi) - _solve(curvature, 0.0, downhill)[1]
    return point, at.log_sigmas, curvature, at.misfit, volume / 2 - loss, work
