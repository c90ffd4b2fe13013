"""The regularised horseshoe on log rates, with its local scales and its slab integrated out.

For tau well below the slab's scale c, a rate's density is the half-horseshoe's in k / tau, times a
factor in k / c. Both are tabulated. All rates share c, which is summed over a grid.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from .compiling import compiled, inlined

_FIRST, _LAST, _SPACING = -30.0, 30.0, 0.02
_SLABS = 12
# Below this log(k / s) the slab's factor is 1 for any likely c.
_FAR_BELOW_SLAB = -9.0


class Prior(NamedTuple):
    """By reaction. One with a `spread` is known, and its log rate is normal about `centre`."""

    log_tau: np.ndarray
    log_slab: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    # log(c / s) and the log of its weight.
    slabs: np.ndarray
    spike_table: np.ndarray
    slab_table: np.ndarray


def make_prior(
    log_tau: np.ndarray,
    log_slab: np.ndarray,
    freedom: float,
    centre: np.ndarray,
    spread: np.ndarray,
) -> Prior:
    law: Any = stats.invgamma(freedom / 2, scale=freedom / 2)
    logs = np.linspace(np.log(law.ppf(1e-4)), np.log(law.ppf(1 - 1e-5)), _SLABS)
    weights = special.log_softmax(law.logpdf(np.exp(logs)) + logs)
    return Prior(log_tau, log_slab, centre, spread, np.array([logs / 2, weights]), *_tables())


def _scaled_e1(a: np.ndarray) -> np.ndarray:
    """exp(a) E1(a), which for large a is a continued fraction."""
    near = np.minimum(a, 500)
    return np.where(a < 500, np.exp(near) * special.exp1(near), 1 / (a + 1 - 1 / (a + 3)))


@cache
def _tables() -> tuple[np.ndarray, np.ndarray]:
    """Log densities and their slopes, against log(k / tau) and log(k / c)."""
    x = np.arange(_FIRST, _LAST, _SPACING)
    spike = x + np.log(_scaled_e1(np.exp(2 * x) / 2)) + 0.5 * np.log(2 / np.pi**3)
    q = np.exp(2 * np.minimum(x, 8)) / 4
    slab = -2 * q * (1 + 2 * np.maximum(x - 8, 0)) + np.log(q * (special.k0e(q) + special.k1e(q)))
    first, second = (np.c_[y, np.gradient(y, _SPACING)] for y in (spike, slab))
    return first, second


@inlined
def _look_up(table: np.ndarray, x: float) -> tuple[float, float]:
    """A cubic between entries, so that the slope is continuous, and a line beyond them."""
    place = (x - _FIRST) / _SPACING
    if not 0 <= place < len(table) - 1:
        end = 0 if place < 0 else len(table) - 1
        return table[end, 0] + table[end, 1] * (place - end) * _SPACING, table[end, 1]
    row = np.uint64(place)
    u, rise = place - row, (table[row + np.uint64(1), 0] - table[row, 0]) / _SPACING
    first, last = table[row, 1], table[row + np.uint64(1), 1]
    square, cube = 3 * rise - 2 * first - last, first + last - 2 * rise
    value = table[row, 0] + _SPACING * u * (first + u * (square + u * cube))
    return value, first + u * (2 * square + 3 * u * cube)


@compiled
def log_prior(prior: Prior, reactions: np.ndarray, logs: np.ndarray, slope: np.ndarray) -> float:
    """Of these reactions' log rates. Their derivatives are written to `slope`."""
    spike, slab, slabs = prior.spike_table, prior.slab_table, prior.slabs
    total, weights = 0.0, slabs[1].copy()
    large, count = np.empty(len(reactions), np.int64), 0
    for index in range(len(reactions)):
        j = reactions[index]
        if prior.spread[j] > 0:
            z = (logs[index] - prior.centre[j]) / prior.spread[j]
            total -= z * z / 2 + math.log(prior.spread[j] * math.sqrt(2 * math.pi))
            slope[index] = -z / prior.spread[j]
            continue
        value, slope[index] = _look_up(spike, logs[index] - prior.log_tau[j])
        total += value
        if logs[index] - prior.log_slab[j] > _FAR_BELOW_SLAB:
            large[count], count = index, count + 1
    slopes = np.empty((count, _SLABS))
    for row in range(count):
        x = logs[large[row]] - prior.log_slab[reactions[large[row]]]
        for c in range(_SLABS):
            value, slopes[row, c] = _look_up(slab, x - slabs[0, c])
            weights[c] += value
    most, mass = weights.max(), 0.0
    for c in range(_SLABS):
        weights[c] = math.exp(weights[c] - most)
        mass += weights[c]
    for row in range(count):
        for c in range(_SLABS):
            slope[large[row]] += slopes[row, c] * weights[c] / mass
    return total + most + math.log(mass)


def chance_scale_exceeds(rate: np.ndarray, tau: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """P(tau L > threshold) given the rate, which is what the published pruning rule counts."""
    a, u = (rate / tau) ** 2 / 2, (rate / threshold) ** 2 / 2
    return 1 - np.exp(-u) * _scaled_e1(a + u) / _scaled_e1(a + 1e-300)
