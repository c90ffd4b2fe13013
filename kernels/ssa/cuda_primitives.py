"""What a kernel needs from CuPy."""

import math
import warnings
from typing import Any

import cupy
import numpy as np
from cupyx import jit

int64: Any = np.int64
uint64: Any = np.uint64
absolute, ceil, cos, exp, floor = cupy.fabs, cupy.ceil, cupy.cos, cupy.exp, cupy.floor
log, log1p, sin, sqrt, tanh = cupy.log, cupy.log1p, cupy.sin, cupy.sqrt, cupy.tanh
any_log = cupy.log
thread_index = jit.grid

# cupyx.jit warns about any decorator whose name lacks "rawkernel".
with warnings.catch_warnings(action="ignore", category=FutureWarning):
    rawkernel = jit.rawkernel(mode="numpy")
    rawkernel_device = jit.rawkernel(mode="numpy", device=True)


@rawkernel_device
def real(x: float) -> Any:
    return np.float64(x)


@rawkernel_device
def whole(x: int) -> Any:
    return np.int64(x)


@rawkernel_device
def select(condition: bool, a: float, b: float) -> float:
    return real(a) if condition else real(b)


@rawkernel_device
def power(x: float, y: float) -> float:
    value = cupy.power(x, y)
    # CUDA's pow may be a unit off in the last place, and 2^3 may be compared with a count.
    return select((y > 0.0) & (y == floor(y)) & (x == floor(x)), cupy.rint(value), value)


@rawkernel_device
def sin_half_turn(x: float) -> float:
    return sin(math.pi * x)


@rawkernel_device
def atomic_add(memory: Any, index: int, amount: int) -> int:
    return int64(jit.atomic_add(memory, index, uint64(amount)))
