"""A first estimate of how long a network takes to forget its start."""

from typing import Any

import numpy as np

from ..delays import sample
from ..expressions import evaluate
from ..network import Network, Parameters

_RELAXATIONS = 6.0


def settling_time(
    network: Network, parameters: Parameters, state: list[float] | None = None
) -> float:
    """A time in which the network forgets its start, judged at `state` or the initial counts."""
    rng = np.random.default_rng(0)
    values: dict[str, Any] = dict(parameters)
    for name, first in (*network.variables, *network.species):
        values[name] = sample(first, values, rng)
    # A molecule may pass through every delay in turn.
    delays = sum(_reach(sample(delayed.delay, values, rng)) for delayed in network.delayed)

    species = network.species_names
    centre = state or [np.mean(values[name]) for name in species]
    # Column 0 is the centre, and each other one has one more molecule of a species.
    counts = np.array(centre, dtype=float)[:, None] + np.eye(len(species), len(species) + 1, 1)
    values = {name: np.median(value) for name, value in values.items()}
    values |= dict(zip(species, counts, strict=True))
    jacobian, fastest = np.zeros((len(species), len(species))), 0.0
    for reaction in network.reactions:
        rate = np.broadcast_to(evaluate(reaction.propensity, values), len(species) + 1)
        change = dict(reaction.change)
        for name, size in reaction.bursts:
            at_centre = {
                name: np.floor(value[0]) if np.ndim(value) else value
                for name, value in values.items()
            }
            change[name] = change.get(name, 0) + np.mean(sample(size, at_centre, rng))
        for name, amount in change.items():
            jacobian[species.index(name)] += amount * (rate[1:] - rate[0])
        fastest = max(fastest, rate[0])
    for delayed in network.delayed:
        rate = 1 / max(float(np.mean(sample(delayed.delay, values, rng))), 1e-12 * delays, 1e-100)
        # The delays are counted above, so here they need only pass molecules on, and briskly.
        column = species.index(delayed.species)
        for name, amount in ((delayed.species, -1), *delayed.products):
            jacobian[species.index(name), column] += amount * rate * _RELAXATIONS
    rates = np.abs(np.linalg.eigvals(np.nan_to_num(jacobian, posinf=0, neginf=0)))
    # What is zero but for rounding is a conservation law.
    rates = rates[rates > 1e-11 * np.abs(rates).max()]
    slowest = rates.min() if len(rates) else fastest if state is None else 0.0
    return delays + (_RELAXATIONS / slowest if slowest > 0 else 0.0) or float(state is None)


def _reach(delays: Any) -> float:
    """The age beyond which lies under a thousandth of a delay's mean."""
    if np.ndim(delays) == 0:
        return float(delays)
    ordered = np.sort(delays)[::-1]
    beyond = np.cumsum(ordered) - ordered * np.arange(1, len(ordered) + 1)
    return float(ordered[beyond <= 1e-3 * ordered.sum()][-1])
