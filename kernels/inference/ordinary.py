"""The master equation of a network with no delays, whose rates may depend on time."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..expressions import names
from ..network import Parameters
from ..requirements import require_master_equation, undriven
from ..state_space import OUTSIDE, StateSpace, explore
from ..stationary import steady_law
from ..transient.drive import drive, moments, with_switches
from ..transient.duals import LANES, compiled, zeros
from ..transient.grid import halved, make_grid, split
from ..transient.integrator import Drive
from ..transient.propagator import Jumps, advance
from .engines import Request

_MAX_WORK, _FIRST_STEPS = 1e10, 16


class OrdinaryEngine:
    prior = np.zeros(0)

    def __init__(self, request: Request) -> None:
        self.request = request
        self.network = request.network.restricted(
            request.network.upstream(names(*request.quantities))
        )
        self._undriven = undriven(self.network)
        require_master_equation(self._undriven)

    def rough(self, parameters: Parameters) -> None:
        request, end = self.request, self.request.times[-1]
        self.limits = request.first_limits(self.network, parameters)
        self.nodes = make_grid(request.times, self._swings(parameters), end / _FIRST_STEPS or 1.0)
        while True:
            space, _, edge = self._solve(parameters, self.nodes, request.times)
            if not (limits := request.widened_unseen(space, edge > 1e-3)):
                return
            self.limits = limits

    def _swings(self, parameters: Parameters) -> np.ndarray:
        end = self.request.times[-1]
        driven = self.network.depends_on_time and end
        return np.concatenate(moments(self.network, parameters, end)) if driven else np.zeros(0)

    def refine(self, parameters: Parameters, weights: np.ndarray, tolerance: float) -> bool:
        before = self.limits, len(self.nodes)
        while True:
            space, coarse, edge = self._solve(parameters, self.nodes, self.nodes)
            if edge.max(initial=0) > tolerance / 100:
                self.limits = space.widened(edge > tolerance / 100)
                continue
            fine = self._solve(parameters, halved(self.nodes), self.nodes)[1]
            error = np.abs(fine - coarse).sum(axis=1) / 2
            if not error[np.searchsorted(self.nodes, self.request.times)].max() > tolerance:
                return before != (self.limits, len(self.nodes))
            # The steps in which the error arises are split the most.
            growth = np.abs(np.diff(error))
            self.nodes = split(self.nodes, np.ceil(4 * np.cbrt(growth / growth.max())).clip(1))

    def laws(self, parameters: Parameters, weights: np.ndarray, slopes: bool) -> list[np.ndarray]:
        space, probability, _ = self._solve(parameters, self.nodes, self.request.times)
        marginals = [space.marginal(each, parameters) for each in self.request.quantities]
        return [(marginal @ probability.T).T[..., None] for marginal in marginals]

    def _solve(
        self, parameters: Parameters, nodes: np.ndarray, times: np.ndarray
    ) -> tuple[StateSpace, np.ndarray, np.ndarray]:
        """Also gives the share of each reaction that the edge blocks."""
        request, space = self.request, explore(self._undriven, parameters, self.limits)
        start = 1.0 * (np.arange(len(space)) == space.start)
        firings = np.zeros(len(space.rate))
        if request.steady_start:
            before = drive(self.network, parameters, space, np.array([-1.0, 0.0]))
            rate = space.rate * np.r_[before.factor[0], 1.0][before.column]
            start = steady_law(replace(space, rate=rate))
            firings += start[space.source] * rate * (request.times[-1] or 1.0)
        nodes = with_switches(nodes, self.network, parameters, request.free)
        target = np.where(space.target == OUTSIDE, space.source, space.target)
        step = target - space.source
        jumps = Jumps(space.source, target, int(step.max(initial=0)), -int(step.min(initial=0)))
        kept = np.searchsorted(nodes, times)
        driven = drive(self.network, parameters, space, nodes)
        laws = _evolve(jumps, space.rate, driven, nodes, start, kept, firings)
        if not np.isfinite(laws).all():
            raise InputError(
                f"{len(space):,} states over {len(nodes) - 1:,} steps are past the limit of "
                f"{_MAX_WORK:.0e} operations for a solve. Use fewer species or molecules."
            )
        return space, laws, space.edge_mass(np.ones(len(space)), firings)


@compiled
def _evolve(
    jumps: Jumps,
    rate: np.ndarray,
    driven: Drive,
    nodes: np.ndarray,
    start: np.ndarray,
    kept: np.ndarray,
    firings: np.ndarray,
) -> np.ndarray:
    """The laws at the `kept` nodes. Each jump's mean number of firings is added to `firings`."""
    now, scaled, budget = zeros(len(start), LANES), rate.copy(), _MAX_WORK
    laws, row = np.full((len(kept), len(start)), np.nan), 0
    for state in range(len(start)):
        now[state, 0] = start[state]
    for node in range(len(nodes)):
        if node:
            span = nodes[node] - nodes[node - 1]
            for jump in range(len(rate)):
                if driven.column[jump] >= 0:
                    scaled[jump] = rate[jump] * driven.factor[node - 1, driven.column[jump]]
            now, mean, work = advance(jumps, scaled, zeros(0, LANES), span, now, budget)
            if not (budget := budget - work) >= 0:
                break
            for jump in range(len(rate)):
                firings[jump] += scaled[jump] * max(mean[jumps.source[jump], 0], 0.0) * span
        if row < len(kept) and kept[row] == node:
            for state in range(len(start)):
                laws[row, state] = now[state, 0]
            row += 1
    return laws
