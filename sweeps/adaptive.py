"""Choosing points where a yes-or-no answer is least certain."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

# Even where the answer seems sure, a large enough gap is worth a point.
_LEAST_DOUBT = 0.01


def least_certain(
    known: np.ndarray, chances: np.ndarray, taken: np.ndarray, pool: np.ndarray, count: int
) -> list[int]:
    """Rows of `pool`, in the unit cube, given the chance of a yes at the `known` points.

    A row's chance is that of its nearest neighbours. Each choice has the most doubt times distance
    from the points `taken` and chosen so far, which spreads the choices along the boundary.
    """
    doubt = np.full(len(pool), _LEAST_DOUBT)
    if len(known):
        neighbours: Any = list(range(1, min(2 * pool.shape[1] + 1, len(known)) + 1))
        distance, nearest = KDTree(known).query(pool, neighbours)
        chance = np.average(chances[nearest], axis=1, weights=1 / (distance**2 + 1e-12))
        doubt += 4 * chance * (1 - chance)
    gap, chosen = KDTree(taken).query(pool)[0], []
    for _ in range(count):
        chosen.append(int(np.argmax(doubt * gap)))
        gap = np.minimum(gap, np.linalg.norm(pool - pool[chosen[-1]], axis=1))
    return chosen
