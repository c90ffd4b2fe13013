"""How this package's loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba

_OPTIONS: dict[str, Any] = {
    "cache": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
}
compiled: Callable[[Any], Any] = numba.njit(nogil=True, **_OPTIONS)
# For code that allocates nothing: counting references would cost more than its arithmetic.
_BARE: dict[str, Any] = {"_nrt": False, "forceinline": True}
inlined: Callable[[Any], Any] = numba.njit(**_OPTIONS, **_BARE)
