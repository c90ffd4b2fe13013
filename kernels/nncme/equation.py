"""The steady-state NN-CME of a network: its states, and what the closure's output does to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..delays import mean_delay
from ..errors import InputError
from ..expressions import Expr, Name, names
from ..network import Network, Parameters
from ..state_space import OUTSIDE, initial_counts, require_master_equation
from ..stationary import SteadyState, widen_until_steady
from ..tally import Tally

EDGE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Observation:
    """The histogram of a quantity at steady state, by count."""

    quantity: Expr
    counts: np.ndarray

    @staticmethod
    def of(quantity: Expr, tally: Tally) -> "Observation":
        return Observation(quantity, tally.dense()[0].astype(float))


def representable(network: Network, observed: Sequence[Expr]) -> Network:
    """The part of a network that its NN-CME keeps: all but unobserved end products."""
    require_master_equation(network)
    removed = {name for r in network.reactions for name, change in r.change.items() if change < 0}
    removed |= {delayed.species for delayed in network.delayed}
    kept = network.restricted(network.upstream(names(*observed) | removed))
    if not kept.delayed:
        raise InputError("the model has no => reaction, so there is nothing to learn. Use `exact`.")
    return kept


def first_limits(
    network: Network, parameters: Parameters, observations: Sequence[Observation]
) -> dict[str, int]:
    limits = {name: count + 2 for name, count in initial_counts(network, parameters).items()}
    for observation in observations:
        seen = np.flatnonzero(observation.counts)
        # Half as far again beyond the largest count as that is from the commonest.
        room = int(seen[-1] + (seen[-1] - observation.counts.argmax()) * 0.6) + 4
        for name in names(observation.quantity):
            limits[name] = max(limits[name], room)
    return limits


class Equation:
    """Its unknowns are f at the delayed jumps, which `jumps` lists for each => in turn."""

    def __init__(self, network: Network, parameters: Parameters, limits: dict[str, int]) -> None:
        self.parameters = parameters
        self.space, self.solver = widen_until_steady(network, parameters, limits, EDGE_TOLERANCE)
        space = self.space
        self.jumps = [
            np.flatnonzero(space.channel == len(network.reactions) + index)
            for index in range(len(network.delayed))
        ]
        self.learnt = np.concatenate(self.jumps)
        self.source = space.source[self.learnt]
        target = space.target[self.learnt]
        moved, columns = target != OUTSIDE, np.arange(len(self.learnt))
        entries = (
            np.r_[moved, -1.0 * moved],
            (np.r_[target * moved, self.source], np.r_[columns, columns]),
        )
        self.flows = sparse.csr_array(entries, shape=(len(space), len(self.learnt)))
        # Little's law: if each molecule stays for its whole delay, f changes nothing on average.
        self.keeps_mean = [
            len(network.clocks(delayed.species)) == 1
            and all(r.change.get(delayed.species, 0) >= 0 for r in network.reactions)
            and mean_delay(delayed.delay, parameters)[1]
            for delayed in network.delayed
        ]

    def inputs(self, probability: np.ndarray) -> list[np.ndarray]:
        """The closure's inputs at each =>'s jumps: log counts about their typical values."""
        species, inputs = self.space.network.species_names, []
        for delayed, jumps in zip(self.space.network.delayed, self.jumps, strict=True):
            own, source = species.index(delayed.species), self.space.source[jumps]
            order = [own, *(column for column in range(len(species)) if column != own)]
            logs = np.log(self.space.states[source][:, order] + (np.arange(len(order)) > 0))
            flux = probability[source] * self.space.rate[jumps] + 1e-300
            inputs.append(logs - flux @ logs / max(flux.sum(), 1e-300))
        return inputs

    def rates(self, f: np.ndarray) -> np.ndarray:
        rate = self.space.rate.copy()
        rate[self.learnt] *= np.exp(f)
        return rate

    def sensitivity(
        self, steady: SteadyState, rate: np.ndarray, jacobian: np.ndarray
    ) -> np.ndarray:
        """d probability / d weight, from d f / d weight."""
        flux = steady.probability[self.source] * rate[self.learnt]
        return steady.respond(self.flows @ (flux[:, None] * jacobian))

    def marginal(self, quantity: Expr | str, bins: int = 0) -> sparse.csr_array:
        """The matrix that sums states by the count of a quantity."""
        expr = Name(quantity) if isinstance(quantity, str) else quantity
        count = self.space.values(expr, self.parameters).astype(np.int64)
        entries = np.ones(len(count)), (count, np.arange(len(count)))
        return sparse.csr_array(entries, shape=(max(count.max() + 1, bins), len(count)))
