"""Keeping small linear algebra on one thread, where it is faster and always rounds alike."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _controller(with_torch: bool) -> ThreadpoolController:
    """It knows only the libraries loaded when it is made, so torch's arrival needs a new one."""
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    with _controller("torch" in sys.modules).limit(limits=1):
        yield
