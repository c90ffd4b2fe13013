"""delaysweep's Python interface. Names load on first use, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..kernels.errors import InputError, NoExactLaw, RunError

if TYPE_CHECKING:
    from .counts import read_counts
    from .exact_laws import exact
    from .fitting import fit
    from .identification.call import identify
    from .identification.records import load_networks
    from .model import load_model
    from .nncme_files import load_nncme
    from .running import run_study
    from .simulation import simulate
    from .surrogate import load_surrogate

__all__ = [
    "InputError",
    "NoExactLaw",
    "RunError",
    "exact",
    "fit",
    "identify",
    "load_model",
    "load_networks",
    "load_nncme",
    "load_surrogate",
    "read_counts",
    "run_study",
    "simulate",
]

_MODULES = {
    "exact": "exact_laws",
    "fit": "fitting",
    "identify": "identification.call",
    "load_model": "model",
    "load_networks": "identification.records",
    "load_nncme": "nncme_files",
    "load_surrogate": "surrogate",
    "read_counts": "counts",
    "run_study": "running",
    "simulate": "simulation",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
