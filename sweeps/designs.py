"""Designs: the values that a block's points give to what it varies."""

import itertools
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

# A list of choices, or a law given by its quantile function.
Axis = Sequence[Any] | Callable[[np.ndarray], np.ndarray]


def grid(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every combination, with the last axis changing fastest."""
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def random(axes: Mapping[str, Axis], points: int, seed: int, block: int) -> list[dict[str, Any]]:
    """Each axis has its own stream, so adding points or axes leaves earlier draws as they were."""
    columns = {}
    for name, axis in axes.items():
        units = np.random.default_rng([seed, block, zlib.crc32(name.encode())]).random(points)
        if callable(axis):
            columns[name] = axis(units).tolist()
        else:
            columns[name] = [axis[int(unit * len(axis))] for unit in units]
    return [{name: column[row] for name, column in columns.items()} for row in range(points)]
