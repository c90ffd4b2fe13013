"""A trained neural-network master equation."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..kernels.errors import InputError
from ..kernels.expressions import Expr
from ..kernels.nncme import closures
from ..kernels.nncme.problem import Fit
from ..kernels.parser import suggest
from ..kernels.tally import Tally
from .distributions import Distributions
from .document import Origin
from .model import Model
from .options import ExactOptions, time_array


@dataclass(frozen=True, eq=False, repr=False)
class NNCME:
    """`times` is that of the snapshots that it was trained on, and the default everywhere."""

    model: Model
    quantities: Mapping[str, Expr]
    _fit: Fit

    @property
    def times(self) -> np.ndarray:
        return self._fit.times

    @property
    def losses(self) -> np.ndarray:
        """The loss before training, and after each step."""
        return self._fit.losses

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The metrics of the `fit` stage."""
        fit = self._fit
        size = {"snapshots": len(fit.times), "states": len(fit.equation.space)}
        return {"closure": fit.closure, **size, **fit.diagnostics}

    def _times(self, times: Any, call: str) -> np.ndarray:
        if times is None or np.array_equal(times, [np.inf]):
            return self.times if times is None else np.array([np.inf])
        return time_array(Origin(call).validate(ExactOptions, {"times": times}).times)

    def _time(self, time: Any, call: str) -> float:
        times = self._times(time, call)
        if time is not None and len(times) > 1:
            raise InputError(f"{call}: give one time.")
        return float(times[-1])

    def solve(self, times: Any = None, trained: bool = True) -> Distributions:
        """At any times, or "steady". With `trained=False` the network's output is 0."""
        times = self._times(times, "solve")
        solution = closures.solve(self._fit, times, trained)
        tallies = {
            (name,): Tally.from_dense((solution.equation.marginal(expr) @ solution.probability.T).T)
            for name, expr in self.quantities.items()
        }
        return Distributions(times, tallies)

    def spread(self, name: str, time: Any = None) -> np.ndarray | None:
        """Independent one-sigma changes [k, count] in the logarithm of a species' law.

        The paper closure has no posterior, and gives None.
        """
        if name not in self.quantities:
            raise InputError(f"the NN-CME has no '{name}'. {suggest(name, self.quantities)}")
        return closures.spread(self._fit, self.quantities[name], self._time(time, "spread"))

    def propensity(self, species: str, time: Any = None) -> np.ndarray:
        """The learnt rate of a species' delayed exits by count, averaged over the other species.

        By default it is at the last snapshot. A count that cannot occur has NaN.
        """
        clocked = [delayed.species for delayed in self._fit.equation.network.delayed]
        if species not in clocked:
            raise InputError(f"'{species}' has no => reaction. {suggest(species, clocked)}")
        time = self._time(time, "propensity")
        # A solution's rates are those of the step before, so that step is made very short.
        solution = closures.solve(self._fit, np.unique([time * (1 - 1e-6), time]))
        equation, weight = solution.equation, solution.probability[-1] + 1e-300
        own = np.repeat([name == species for name in clocked], np.diff(equation.first_jump))
        rate = np.bincount(equation.source, solution.rate[-1] * own, len(weight))
        marginal = equation.marginal(species)
        with np.errstate(invalid="ignore"):
            return (marginal @ (weight * rate)) / (marginal @ weight)

    def save(self, path: str | Path) -> None:
        """Write one file, with the model in it, for `load_nncme`."""
        from .nncme_files import save

        save(self, Path(path).expanduser())

    def __repr__(self) -> str:
        facts = self.diagnostics
        return (
            f"<{facts['closure']} NN-CME of '{self.model.name}' on {facts['states']:,} states: "
            f"{facts['stop']} after {facts['steps']} steps, p_value {facts['p_value']:.2g}>"
        )
