"""Functions that kernels are built from, in the Python that both Numba and cupyx.jit accept.

`source.py` copies those that a network needs into its kernel, so they are never called from here.
cupyx.jit has no default arguments, nested functions, chained comparisons or short-circuiting,
and a local may not start as a bare constant: `real` and `whole` make a variable of one.
"""

from typing import Any

# A flat array of floats or integers.
Memory = Any
