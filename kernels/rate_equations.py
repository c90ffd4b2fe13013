"""A network's deterministic limit, solved by SciPy: the source of synthetic time courses."""

from typing import Any

import numpy as np
from scipy import special
from scipy.integrate import solve_ivp

from .errors import RunError
from .expressions import TIME, evaluate
from .network import Network, Parameters

_LARGEST, _MAX_EVALUATIONS = 1e30, 200_000


def solve_rate_equations(
    network: Network, parameters: Parameters, start: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Amounts [time, species] from time 0. The flux of `2 A` is k A^2 / 2."""
    species, reactions, calls = network.species_names, network.reactions, [0]
    change = np.array([[r.change.get(name, 0) for r in reactions] for name in species], float)
    powers = np.array(
        [[dict(r.reactants).get(name, 0) * r.mass_action for name in species] for r in reactions]
    )
    powers = powers.reshape(len(reactions), len(species))
    orderings = special.factorial(powers).prod(axis=1)

    def slope(time: float, x: np.ndarray) -> np.ndarray:
        calls[0] += 1
        if not np.abs(x).max() < _LARGEST or calls[0] > _MAX_EVALUATIONS:
            raise RunError(
                f"the ODE blows up, or cannot be followed, near t = {time:.4g}. End sooner."
            )
        values = {**parameters, **dict(zip(species, x, strict=True)), TIME.name: time}
        rates = np.array([evaluate(reaction.rate, values) for reaction in reactions])
        return change @ (rates / orderings * np.prod(x**powers, axis=1))

    if not times[-1]:
        return start[None]
    scale = start.max(initial=0) or 1.0
    solution: Any = solve_ivp(
        slope, (0, times[-1]), start, "LSODA", times, rtol=1e-9, atol=1e-13 * scale
    )
    if not solution.success:
        raise RunError(
            f"the ODE blows up, or cannot be followed, before t = {times[-1]:g}. End sooner."
        )
    return solution.y.T
