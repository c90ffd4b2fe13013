"""About how many events a path will take, from the network's mean-field equations."""

from typing import Any

import numpy as np

from ..expressions import TIME, Expr, evaluate
from ..network import Network, Parameters

_STEPS, _BURN_IN = 10, 5.0


def expected_events(
    network: Network, parameters: Parameters, horizon: float, settle: bool = False
) -> float:
    """Delays count as first-order exits, and events are ignored. Steps are linearly implicit.

    With `settle`, a burn-in of several times the slowest mode's own comes first.
    """
    species, values = network.species_names, dict[str, Any](parameters)

    def mean(expr: Expr) -> float:
        return float(evaluate(expr, values, lambda law, *arguments: law.mean(*arguments)))

    values[TIME.name] = 0.0
    for name, first in (*network.variables, *network.species):
        values[name] = mean(first)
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

    def linearised(state: np.ndarray, time: float) -> tuple[np.ndarray, np.ndarray]:
        # Column 0 is the state, and each other one has one more molecule of a species.
        counts = state[:, None] + np.eye(len(species), len(species) + 1, 1)
        at = values | dict(zip(species, counts, strict=True)) | {TIME.name: time}
        rates = [evaluate(r.propensity, at) for r in network.reactions] + [
            at[k] * x for k, x in exits
        ]
        rates = np.nan_to_num(np.broadcast_arrays(counts[0], *rates))[1:].clip(0, 1e100)
        return rates[:, 0], rates[:, 1:] - rates[:, :1]

    state, events = np.array([values[name] for name in species]), 0.0
    if settle:
        speeds = np.abs(np.linalg.eigvals(change @ linearised(state, 0.0)[1]))
        horizon += _BURN_IN / speeds[speeds > 1e-9 * speeds.max()].min(initial=np.inf)
    times = horizon * np.linspace(0, 1, _STEPS + 1) ** 2
    for time, step in zip(times[1:], np.diff(times), strict=True):
        rates, slopes = linearised(state, time)
        moved = np.linalg.lstsq(
            np.eye(len(species)) - step * change @ slopes, step * change @ rates
        )[0]
        events += step * max(np.sum(rates + slopes @ moved), 0)
        state = (state + moved).clip(0, 1e15)
    return float(events)
