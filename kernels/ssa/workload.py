"""About how many events a path will take, from the network's mean-field equations."""

from typing import Any

import numpy as np

from ..delays import sample
from ..expressions import TIME, evaluate
from ..network import Network, Parameters

_STEPS = 16


def expected_events(network: Network, parameters: Parameters, horizon: float) -> float:
    """Delays count as first-order exits, and events are ignored. Steps are linearly implicit."""
    rng, species = np.random.default_rng(0), network.species_names
    values: dict[str, Any] = dict(parameters)
    for name, first in (*network.variables, *network.species):
        values[name] = float(np.mean(sample(first, values, rng)))

    def mean(expr: Any) -> float:
        return float(np.mean(sample(expr, values, rng)))

    changes = [
        {k: r.change.get(k, 0) for k in species}
        | {k: r.change.get(k, 0) + mean(size) for k, size in r.bursts}
        for r in network.reactions
    ]
    changes += [
        {k: dict(d.products).get(k, 0) - (k == d.species) for k in species} for d in network.delayed
    ]
    change = np.array([[*each.values()] for each in changes], float).reshape(-1, len(species)).T
    exits = [(d.species, 1 / max(mean(d.delay), 1e-9 * horizon, 1e-100)) for d in network.delayed]
    state, events = np.array([values[name] for name in species]), 0.0
    times = horizon * np.linspace(0, 1, _STEPS + 1) ** 2
    for time, step in zip(times[1:], np.diff(times), strict=True):
        # Column 0 is the state, and each other one has one more molecule of a species.
        counts = state[:, None] + np.eye(len(species), len(species) + 1, 1)
        at = values | dict(zip(species, counts, strict=True)) | {TIME.name: time}
        rates = [evaluate(r.propensity, at) for r in network.reactions] + [
            at[k] * x for k, x in exits
        ]
        rates = np.nan_to_num(np.broadcast_arrays(counts[0], *rates))[1:].clip(0, 1e100)
        slopes = rates[:, 1:] - rates[:, :1]
        matrix = np.eye(len(species)) - step * change @ slopes
        moved = np.linalg.lstsq(matrix, step * change @ rates[:, 0])[0]
        events += step * max(np.sum(rates[:, 0] + slopes @ moved), 0)
        state = (state + moved).clip(0, 1e15)
    return float(events)
