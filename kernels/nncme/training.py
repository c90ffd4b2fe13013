"""Training steady-state NN-CMEs in batches, by Fisher scoring on the multinomial likelihood.

Each fit is a generator: it yields the weights that it wants to try, and is sent f and its Jacobian.
So the networks of a whole batch run in one torch call, while no fit sees another.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..errors import InputError, RunError
from ..network import Network, Parameters
from ..threads import one_thread
from .closure import SmoothClosure
from .equation import EDGE_TOLERANCE, Equation, Observation, first_limits, representable
from .likelihood import Answer, Evaluation, Likelihood

Query = tuple[list[np.ndarray], np.ndarray]

# The flexibilities, 1 / sqrt(penalty), that the evidence chooses among.
_FLEXIBILITIES = 2.0 ** np.arange(-5.0, 4.1)
_USUAL_FLEXIBILITY = 0.125
_MAX_CHOICES = 4
# The most that one step may change f where there is probability, and the gain worth a step.
_MAX_CHANGE = 1.0
_CONVERGED_NATS = 0.01
_LITTLE_LEVEL = 1e-6


@dataclass(frozen=True)
class Problem:
    parameters: Parameters
    observations: tuple[Observation, ...]
    seed: int


@dataclass(frozen=True)
class Settings:
    width: int
    penalty: float | None
    max_steps: int


@dataclass(frozen=True)
class Fit:
    """`spread` [state, k] holds independent one-sigma changes in `probability`."""

    equation: Equation
    weights: np.ndarray
    rate: np.ndarray
    probability: np.ndarray
    untrained: np.ndarray
    spread: np.ndarray
    penalty: float
    freedom: float
    steps: int
    converged: bool
    edge_mass: float
    fit_p: float


def train_steady(
    network: Network, problems: Sequence[Problem], settings: Settings
) -> list[Fit | InputError | RunError]:
    """The problems must observe the same quantities."""
    network = representable(network, [each.quantity for each in problems[0].observations])
    closure = SmoothClosure(len(network.species), settings.width)
    fits = [_fit(network, closure, problem, settings) for problem in problems]
    results: dict[int, Fit | InputError | RunError] = {}
    answers: dict[int, Answer | None] = dict.fromkeys(range(len(fits)))
    with one_thread(), np.errstate(all="ignore"):
        while answers:
            queries: dict[int, Query] = {}
            for index, answer in answers.items():
                try:
                    queries[index] = fits[index].send(answer)  # pyright: ignore[reportArgumentType]
                except StopIteration as finished:
                    results[index] = finished.value
                except (InputError, RunError) as error:
                    results[index] = error
            inputs = [rows for query in queries.values() for rows in query[0]]
            weights = [row for query in queries.values() for row in query[1]]
            outputs = iter(closure.linearise(inputs, weights) if queries else [])
            answers = {index: [next(outputs) for _ in network.delayed] for index in queries}
    return [results[index] for index in range(len(fits))]


def _fit(
    network: Network, closure: SmoothClosure, problem: Problem, settings: Settings
) -> Generator[Query, Answer, Fit]:
    limits = first_limits(network, problem.parameters, problem.observations)
    while True:
        equation = Equation(network, problem.parameters, limits)
        fit = yield from _train(equation, closure, problem, settings)
        if fit.edge_mass <= EDGE_TOLERANCE:
            return fit
        blocked = equation.space.edge_mass(fit.probability, fit.rate) > EDGE_TOLERANCE
        limits = equation.space.widened(blocked)


def _train(
    equation: Equation, closure: SmoothClosure, problem: Problem, settings: Settings
) -> Generator[Query, Answer, Fit]:
    rng = np.random.default_rng(problem.seed)
    priors = [closure.prior(rng) for _ in equation.jumps]
    mean, deviation, penalised = map(np.concatenate, zip(*priors, strict=True))
    untrained = equation.solver.solve(equation.space.rate).probability
    likelihood = Likelihood(equation, problem.observations, untrained)
    inputs = likelihood.inputs

    def evaluate(weights: np.ndarray) -> Generator[Query, Answer, Evaluation]:
        plain = likelihood.evaluate(weights, (yield inputs, weights.reshape(len(inputs), -1)))
        return plain.with_littles_law() if constrained else plain

    def objective(at: Evaluation) -> float:
        return at.loss + 0.5 * np.sum(((at.weights - mean) / scale) ** 2)

    constrained, mean_p = False, None
    current = yield from evaluate(mean)
    if not np.isfinite(current.loss):
        raise RunError("the untrained master equation could not be solved. Check the rates.")
    flexibility = _USUAL_FLEXIBILITY if settings.penalty is None else settings.penalty**-0.5
    tried = [flexibility]
    steps, converged, reach = 0, False, 1.0
    while True:
        scale = np.where(penalised, flexibility * deviation, deviation)
        factor, step, gain = _newton(current, mean, scale)
        if gain < _CONVERGED_NATS or reach < 1e-3:
            # Little's law is imposed only once the data are seen to allow it. Against them, the
            # closure would meet it by hiding probability in the far tail.
            if mean_p is None:
                mean_p = _littles_law_p(current, _root(factor, scale))
                if constrained := mean_p > _LITTLE_LEVEL:
                    current, reach = current.with_littles_law(), 1.0
                    continue
            # The penalty is chosen only at an optimum, where the quadratic model can be trusted.
            if settings.penalty is None and len(tried) <= _MAX_CHOICES:
                best = _best_flexibility(current, mean, deviation, penalised)
                if best not in tried:
                    flexibility, reach = best, 1.0
                    tried.append(best)
                    continue
            converged = gain < 50 * _CONVERGED_NATS
            break
        if steps == settings.max_steps:
            break
        steps += 1
        change = np.abs(current.jacobian @ step)[likelihood.occupied(current)].max(initial=0.0)
        trial = yield from evaluate(current.weights + step * reach * min(1, _MAX_CHANGE / change))
        if objective(trial) < objective(current):
            current, reach = trial, min(1.0, 2 * reach)
        else:
            reach /= 4

    root = _root(factor, scale)
    freedom = float(np.sum(root * (current.information @ root)))
    return Fit(
        equation,
        current.weights.reshape(len(inputs), -1),
        current.rate,
        current.probability,
        untrained,
        current.sensitivity @ root,
        flexibility**-2,
        freedom,
        steps,
        converged,
        float(equation.space.edge_mass(current.probability, current.rate).max()),
        min(
            likelihood.p_value(current.probability, freedom),
            1.0 if constrained or mean_p is None else mean_p,
        ),
    )


def _root(factor: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """A square root of the weights' posterior covariance."""
    return scale[:, None] * linalg.solve_triangular(factor, np.eye(len(scale)), lower=True).T


def _littles_law_p(at: Evaluation, root: np.ndarray) -> float:
    errors = [abs(gap.size) / np.linalg.norm(gap.slope @ root) for gap in at.gaps]
    return math.erfc(max(errors, default=0.0) / math.sqrt(2))


def _newton(
    at: Evaluation, mean: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The curvature's Cholesky factor in units of the prior, the step, and its expected gain."""
    curvature = at.information * np.outer(scale, scale) + np.eye(len(scale))
    slope = at.gradient * scale + (at.weights - mean) / scale
    try:
        factor = np.linalg.cholesky(curvature)
    except np.linalg.LinAlgError:
        raise RunError("training diverged. Check that the data come from this model.") from None
    step = -linalg.cho_solve((factor, True), slope, check_finite=False)
    return factor, step * scale, -0.5 * float(slope @ step)


def _best_flexibility(
    at: Evaluation, mean: np.ndarray, deviation: np.ndarray, penalised: np.ndarray
) -> float:
    """The one with the highest Laplace evidence, with a weak preference for the usual."""

    def cost(flexibility: float) -> float:
        scale = np.where(penalised, flexibility * deviation, deviation)
        factor, _, gain = _newton(at, mean, scale)
        fit = 0.5 * np.sum(((at.weights - mean) / scale) ** 2) - gain
        return (
            fit + np.log(np.diag(factor)).sum() + np.log(flexibility / _USUAL_FLEXIBILITY) ** 2 / 8
        )

    return float(min(_FLEXIBILITIES, key=cost))
