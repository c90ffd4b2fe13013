"""95% intervals from the profile likelihood, widened for counts that share a cell."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..errors import InputError
from .likelihood import At, Likelihood

# A profile that has not risen within this factor of the estimate is taken to be open.
REACH = 30.0
_MAX_STRIDE, _MAX_POINTS = 0.8, 14
# A closure's prior is widened by this much to see whether it is what holds a parameter.
_WIDENING = 30.0
# Such a closure must still leave a log parameter known to within this.
_HELD = 0.3


@dataclass(frozen=True)
class Cells:
    """Entry j is a count in the bin `bin[j]` at `snapshot[j]`, from the cell `cell[j]`.

    Each cell here stands for `weight` real ones. `number` is how many the data really have.
    """

    cell: np.ndarray
    snapshot: np.ndarray
    bin: np.ndarray
    weight: np.ndarray
    number: float


@dataclass(frozen=True)
class Profile:
    """`rises` at `values` are in nats, scaled so that the interval ends at 1.92."""

    lower: float
    upper: float
    values: np.ndarray
    rises: np.ndarray
    note: str


class BetterPeak(Exception):
    def __init__(self, x: np.ndarray) -> None:
        self.x = x


def inflations(likelihood: Likelihood, at: At, cells: Cells) -> np.ndarray:
    """For each parameter, its variance over cells against that for independent counts.

    It is never below 1, and has Student's allowance for few cells.
    """
    if cells.number < 2:
        return np.full(likelihood.size, np.inf)
    inverse = np.linalg.inv(at.curvature)[:, : likelihood.size]
    influence = (at.scores @ inverse)[cells.snapshot, cells.bin]
    variances = likelihood.precision() @ inverse**2
    for index, column in enumerate(influence.T):
        sums = np.bincount(cells.cell, column, len(cells.weight))
        variances[index] += cells.weight @ sums**2 * cells.number / (cells.number - 1)
    student = special.stdtrit(cells.number - 1, 0.975) / special.ndtri(0.975)
    return np.maximum(variances / np.diag(inverse), 1.0) * student**2


def absorbed(likelihood: Likelihood, at: At) -> np.ndarray:
    """Which parameters the closure could make up for, if it had no prior to speak of and were
    free to differ at every snapshot."""
    size, weighted = likelihood.size, at.scores * np.sqrt(likelihood.cells * at.laws)[..., None]
    loose = np.diag(likelihood.precision(_WIDENING))
    each = weighted.transpose(0, 2, 1) @ weighted
    shared = each[:, size:, :size]
    explained = shared.transpose(0, 2, 1) @ np.linalg.solve(
        each[:, size:, size:] + loose[size:, size:], shared
    )
    information = (each[:, :size, :size] - explained).sum(axis=0) + loose[:size, :size]
    held, free = (np.diag(np.linalg.inv(matrix))[:size] for matrix in (at.curvature, information))
    return ~(np.abs(free) < np.maximum(9 * held, _HELD**2))


def profile(
    likelihood: Likelihood, best: At, index: int, inflation: float, tolerance: float
) -> Profile:
    sides = [_side(likelihood, best, index, sign, inflation, tolerance) for sign in (-1, 1)]
    (lower, below), (upper, above) = sides
    points = np.array(sorted([*below, (best.x[index], 0.0), *above]))
    missing = " or ".join(word for word, end in (("lower", lower), ("upper", upper)) if end is None)
    return Profile(
        0.0 if lower is None else math.exp(lower),
        math.inf if upper is None else math.exp(upper),
        np.exp(points[:, 0]),
        points[:, 1] ** 2 / 2,
        f"the data set no {missing} limit" if missing else "",
    )


def _side(
    likelihood: Likelihood, best: At, index: int, sign: int, inflation: float, tolerance: float
) -> tuple[float | None, list[tuple[float, float]]]:
    """The end, if there is one, and each point's log value and root of twice its rise."""
    centre, level = best.x[index], special.ndtri(0.975)
    bound = likelihood.high[index] if sign > 0 else likelihood.low[index]
    room = min(abs(bound - centre), math.log(REACH))
    deviation = math.sqrt(np.linalg.inv(best.curvature)[index, index] * inflation)
    found, inside, checked, outside = [], (0.0, 0.0, best), best.x, None
    distance = min(0.55 * level * deviation, _MAX_STRIDE, room)
    while len(found) < _MAX_POINTS and inside[0] < room:
        start = inside[2]
        # The others move as the quadratic model says, unless that is far.
        along = np.linalg.inv(start.curvature)[index]
        shift = (along / along[index] * sign * (distance - inside[0])).clip(-1.5, 1.5)
        enough = 0.005 * inflation
        try:
            at = likelihood.descend(start.x + shift, index, 60, enough)[0]
            if np.abs(at.x - checked)[: likelihood.size].max() > 0.25:
                checked, weights = at.x, at.x[likelihood.size :]
                if likelihood.engine.refine(likelihood.parameters(at.x), weights, tolerance):
                    at, best = likelihood.descend(at.x, index, 60, enough)[0], likelihood.at(best.x)
        except InputError:
            # A limit of the solver is no limit on the parameter.
            break
        if at.loss < best.loss - 0.1 * inflation:
            raise BetterPeak(at.x)
        theta = at.x[: likelihood.size]
        pressed = np.array([theta <= likelihood.low, theta >= likelihood.high]) & ~likelihood.given
        # Nor is the end of the range that another parameter is searched in.
        if pressed.any() and not outside:
            break
        root = math.sqrt(2 * max(at.loss - best.loss, 0) / inflation)
        found.append((centre + sign * distance, root))
        if root < level:
            inside = distance, root, at
        else:
            outside = distance, root
        if outside is None:
            distance = min(distance * 1.1 * level / max(root, 1e-3), distance + _MAX_STRIDE, room)
            continue
        share = (level - inside[1]) / (outside[1] - inside[1])
        distance = inside[0] + share * (outside[0] - inside[0])
        if min(outside[1] - level, 4 * (level - inside[1])) < 0.4 or len(found) == _MAX_POINTS:
            return centre + sign * distance, found
    if outside:
        return centre + sign * outside[0], found
    at_given_bound = inside[0] >= abs(bound - centre) and likelihood.given[int(sign > 0), index]
    return bound if at_given_bound else None, found
