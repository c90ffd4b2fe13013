"""Mass-action ODEs by Dormand and Prince's method, with forward or adjoint derivatives.

An ODE is a list of terms: `factors[a]` are the places of three numbers whose product, times
`coefficients[a]`, adds to the rate of change. The state's last entry is a constant 1.
"""

import numpy as np
from scipy.integrate import RK45

from .compiling import compiled, inlined

# A solve that needs more steps than this, beyond one for each time, is too stiff or blows up.
MAX_STEPS = 1500
_A, _ERROR = np.vstack([np.pad(RK45.A, ((0, 0), (0, 1))), RK45.B]), np.array(RK45.E)
_LARGEST = 1e7


@inlined
def _four(first: int, size: int) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    """Places from `first` on. The last is repeated if they run out."""
    last = size - 1
    second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    return np.uint64(first), np.uint64(second), np.uint64(third), np.uint64(fourth)


@inlined
def change(
    factors: np.ndarray, coefficients: np.ndarray, points: np.ndarray, out: np.ndarray, row: int
) -> None:
    # Four sums at a time stay in registers, where one in memory would wait on its last store.
    for first in range(0, coefficients.shape[1], 4):
        i, j, k, m = _four(first, coefficients.shape[1])
        one = two = three = four = 0.0
        for a in range(len(factors)):
            u, v, w = factors[a, 0], factors[a, 1], factors[a, 2]
            flux = points[row, u] * points[row, v] * points[row, w]
            one, two = one + coefficients[a, i] * flux, two + coefficients[a, j] * flux
            three, four = three + coefficients[a, k] * flux, four + coefficients[a, m] * flux
        out[row, i], out[row, j], out[row, k], out[row, m] = one, two, three, four


@inlined
def _sensitivities(
    factors: np.ndarray,
    coefficients: np.ndarray,
    moved: np.ndarray,
    by: np.ndarray,
    jacobian: np.ndarray,
    points: np.ndarray,
    out: np.ndarray,
    row: int,
) -> None:
    """After the state come its derivatives [species, column]. Column p adds the term `moved[p]`
    with the coefficients `by[p]`, and any further columns add nothing."""
    species = coefficients.shape[1]
    x, first = points[row], species + 1
    columns = (len(x) - first) // species
    jacobian[:] = 0.0
    for a in range(len(factors)):
        u, v, w = factors[a, 0], factors[a, 1], factors[a, 2]
        for i in range(species):
            jacobian[i, u] += coefficients[a, i] * x[v] * x[w]
            jacobian[i, v] += coefficients[a, i] * x[u] * x[w]
            jacobian[i, w] += coefficients[a, i] * x[u] * x[v]
    for p in range(columns):
        known = p < len(moved)
        flux = x[moved[p, 0]] * x[moved[p, 1]] * x[moved[p, 2]] if known else 0.0
        for i in range(species):
            out[row, np.uint64(first + i * columns + p)] = by[p, i] * flux if known else 0.0
    for i in range(species):
        to = out[row, first + i * columns :]
        for j in range(species):
            if jacobian[i, j] != 0:
                entry, of = jacobian[i, j], x[first + j * columns :]
                for p in range(columns):
                    to[p] += entry * of[p]


@compiled
def solve(
    factors: np.ndarray,
    coefficients: np.ndarray,
    moved: np.ndarray,
    by: np.ndarray,
    start: np.ndarray,
    times: np.ndarray,
    tolerance: float,
    out: np.ndarray,
    tape: np.ndarray,
    steps_before: np.ndarray,
) -> int:
    """From time 0, into a row of `out` for each time. Gives the steps, or minus them on failure.

    A `tape` with room takes each step's six points, and then its length.
    """
    species, size = coefficients.shape[1], len(start)
    points, slopes = np.empty((7, size)), np.zeros((7, size))
    jacobian = np.empty((species, species + 1))
    for q in range(size):
        points[0, q] = start[q]
    change(factors, coefficients, points, slopes, 0)
    if size > species + 1:
        _sensitivities(factors, coefficients, moved, by, jacobian, points, slopes, 0)
    now, wanted, steps, tries = 0.0, 0.02, 0, 0
    for row in range(len(times)):
        while now < times[row]:
            left = times[row] - now
            step = left if left < 1.05 * wanted else min(wanted, left / 2)
            for stage in range(1, 7):
                for q in range(size):
                    total = 0.0
                    for earlier in range(6):
                        total += _A[stage, earlier] * slopes[earlier, q]
                    points[stage, q] = points[0, q] + step * total
                change(factors, coefficients, points, slopes, stage)
                if size > species + 1:
                    _sensitivities(
                        factors, coefficients, moved, by, jacobian, points, slopes, stage
                    )
            error, tries = 1e-10, tries + 1
            for i in range(species):
                total = 0.0
                for stage in range(7):
                    total += _ERROR[stage] * slopes[stage, i]
                allowed = tolerance * (1e-3 + max(abs(points[0, i]), abs(points[6, i])))
                error += (step * total / allowed) ** 2 / species
                if not abs(points[0, i]) < _LARGEST:
                    return -tries
            if tries > MAX_STEPS + len(times):
                return -tries
            if not error <= 1:
                slopes[1:] = 0.0
                wanted = step * (max(0.9 * error**-0.1, 0.2) if error < np.inf else 0.2)
                continue
            if len(tape):
                for stage in range(6):
                    for i in range(species + 1):
                        tape[steps, stage, i] = points[stage, i]
                tape[steps, 6, 0] = step
            for q in range(size):
                points[0, q], slopes[0, q] = points[6, q], slopes[6, q]
            now, steps = times[row] if step == left else now + step, steps + 1
            if step > wanted / 2 or error > 1e-3:
                wanted = step * min(0.9 * error**-0.1, 5.0)
        for q in range(size):
            out[row, q] = points[0, q]
        steps_before[row] = steps
    return tries


@inlined
def pull_back(
    factors: np.ndarray,
    coefficients: np.ndarray,
    x: np.ndarray,
    worth: np.ndarray,
    by_state: np.ndarray,
    by_coefficient: np.ndarray,
) -> None:
    """Add the derivatives of `worth` times the rate of change at x."""
    for a in range(len(factors)):
        u, v, w = factors[a, 0], factors[a, 1], factors[a, 2]
        first, second, third = x[u], x[v], x[w]
        flux, total = first * second * third, 0.0
        for i in range(coefficients.shape[1]):
            total += coefficients[a, i] * worth[i]
            by_coefficient[a, i] += flux * worth[i]
        by_state[u] += total * second * third
        by_state[v] += total * first * third
        by_state[w] += total * first * second


@compiled
def adjoint(
    factors: np.ndarray,
    coefficients: np.ndarray,
    tape: np.ndarray,
    steps_before: np.ndarray,
    by_output: np.ndarray,
    by_coefficient: np.ndarray,
) -> np.ndarray:
    """Run a taped solve backward, adding to `by_coefficient`. Gives the start's derivative."""
    species = coefficients.shape[1]
    later, worth, by_point = np.zeros(species), np.empty(species), np.empty((6, species + 1))
    for row in range(len(steps_before) - 1, -1, -1):
        for i in range(species):
            later[i] += by_output[row, i]
        for step in range(steps_before[row] - 1, (steps_before[row - 1] if row else 0) - 1, -1):
            _step_back(factors, coefficients, tape, step, later, worth, by_point, by_coefficient)
    return later


@inlined
def _step_back(
    factors: np.ndarray,
    coefficients: np.ndarray,
    tape: np.ndarray,
    step: int,
    later: np.ndarray,
    worth: np.ndarray,
    by_point: np.ndarray,
    by_coefficient: np.ndarray,
) -> None:
    by_point[:] = 0.0
    for stage in range(5, -1, -1):
        for i in range(len(later)):
            total = _A[6, stage] * later[i]
            for after in range(6):
                total += _A[after, stage] * by_point[after, i]
            worth[i] = tape[step, 6, 0] * total
        pull_back(factors, coefficients, tape[step, stage], worth, by_point[stage], by_coefficient)
    for i in range(len(later)):
        for stage in range(6):
            later[i] += by_point[stage, i]
