"""The steady state of a truncated master equation, and its derivatives, by banded solves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .errors import InputError
from .network import Network, Parameters
from .state_space import OUTSIDE, StateSpace, explore

MAX_BAND_WORK = 2 * 10**10
MAX_BAND_ENTRIES = 5 * 10**7


@dataclass(frozen=True)
class SteadyState:
    """`respond` turns changes in each state's net inflow [state, k] into changes in probability.

    `value_of_inflow` is its transpose, for one vector.
    """

    probability: np.ndarray
    respond: Callable[[np.ndarray], np.ndarray]
    value_of_inflow: Callable[[np.ndarray], np.ndarray]


class SteadySolver:
    """For a space in which every state leads to every other, at any rates of its jumps.

    One state is pinned and the rest are solved for. Pinning the likeliest keeps even the
    smallest probabilities accurate.
    """

    def __init__(self, space: StateSpace) -> None:
        self.size = len(space)
        self.inside = (space.target != OUTSIDE) & (space.target != space.source)
        self.source, self.target = space.source[self.inside], space.target[self.inside]
        step = self.target - self.source
        self.below, self.above = int(step.max(initial=0)), -int(step.min(initial=0))
        # LAPACK's band storage, by column: room for fill-in, then the band.
        self.diagonal = self.below + self.above
        self.height = self.diagonal + self.below + 1
        entries = self.size * self.height
        if entries > MAX_BAND_ENTRIES or entries * min(self.below, self.above) > MAX_BAND_WORK:
            raise InputError(
                f"{self.size:,} states in a band of {self.diagonal:,} are past the limit of the "
                "steady-state solver (MAX_BAND_WORK). Use fewer species or molecules."
            )
        self.cells = self.source * self.height + self.diagonal + step
        # A slight leak from every state makes the system solvable, and shows where mass gathers.
        band = self._band(space.rate)
        band[:, self.diagonal] += 1e-12 * band[:, self.diagonal].max() + 1e-100
        self.pin = int(self._factor(band)(np.ones(self.size)).argmax())

    def solve(self, rate: np.ndarray) -> SteadyState:
        band, pin = self._band(rate), self.pin
        band.reshape(-1)[self.cells[self.target == pin]] = 0.0
        band[pin, self.diagonal] = 1.0
        solve = self._factor(band)
        weight = np.maximum(solve(np.arange(self.size) == pin), 0.0)
        probability = weight / weight.sum()
        if probability[pin] < 1e-3 * probability.max():
            self.pin = int(probability.argmax())
            return self.solve(rate)

        def respond(inflow: np.ndarray) -> np.ndarray:
            inflow[pin] = 0.0
            change = solve(inflow)
            return change - np.outer(probability, change.sum(axis=0))

        def value_of_inflow(worth: np.ndarray) -> np.ndarray:
            return solve(worth - worth @ probability, True) * (np.arange(self.size) != pin)

        return SteadyState(probability, respond, value_of_inflow)

    def _band(self, rate: np.ndarray) -> np.ndarray:
        """Minus the generator."""
        rate = rate[self.inside]
        band = np.bincount(self.cells, -rate, self.size * self.height).astype(float, copy=False)
        band = band.reshape(self.size, self.height)
        band[:, self.diagonal] = np.bincount(self.source, rate, self.size)
        return band

    def _factor(self, band: np.ndarray) -> Callable[..., np.ndarray]:
        factors, pivots, _ = lapack.dgbtrf(band.T, self.below, self.above, overwrite_ab=True)  # pyright: ignore

        def solve(right: np.ndarray, transposed: bool = False) -> np.ndarray:
            return lapack.dgbtrs(factors, self.below, self.above, right, pivots, transposed)[0]  # pyright: ignore

        return solve


def steady_law(space: StateSpace) -> np.ndarray:
    """Over all of a space's states, including those that are left for good."""
    closed, law = space.recurrent(), np.zeros(len(space))
    law[space.closed_states()] = SteadySolver(closed).solve(closed.rate).probability
    return law


def widen_until_steady(
    network: Network, parameters: Parameters, limits: dict[str, int], tolerance: float
) -> tuple[StateSpace, SteadySolver]:
    """Grow the box from `limits` until its edge blocks at most `tolerance` of any reaction."""
    while True:
        space = explore(network, parameters, limits).recurrent()
        solver = SteadySolver(space)
        blocked = ~(space.edge_mass(solver.solve(space.rate).probability, space.rate) <= tolerance)
        if not blocked.any():
            return space, solver
        if (limits := space.widened(blocked)) == space.limits:
            raise InputError("the master equation is too stiff for its steady state to be found.")
