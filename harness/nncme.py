"""What `fit` gives: a trained neural-network master equation, or a fit that needs none."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..kernels.errors import InputError
from ..kernels.expressions import Expr
from ..kernels.inference.engines import Request, engine_for
from ..kernels.nncme import closures
from ..kernels.nncme.problem import Fit
from ..kernels.parser import suggest
from ..kernels.tally import Tally
from ..kernels.threads import one_thread
from .archives import write_archive
from .distributions import Distributions
from .document import Origin
from .inferred import Inference
from .model import Model
from .options import ExactOptions, time_array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """`times` is that of the snapshots that it was trained on, and the default everywhere.

    `model` has any estimates in it. `losses` are from before training and after each step.
    """

    model: Model
    quantities: Mapping[str, Expr]
    times: np.ndarray
    losses: np.ndarray
    diagnostics: Mapping[str, Any]
    inference: Inference | None

    def _inferred(self) -> Inference:
        if self.inference is None:
            raise InputError("nothing was estimated. Name some parameters with `free`.")
        return self.inference

    @property
    def estimates(self) -> "pd.DataFrame":
        """By parameter: the estimate, its 95% interval, and whether the data determine it."""
        return self._inferred().estimates

    @property
    def profiles(self) -> "pd.DataFrame":
        """Each parameter's `rise` in nats by `value`. Its interval ends at 1.92."""
        return self._inferred().profiles

    @property
    def goodness(self) -> "pd.DataFrame":
        """The cells `observed` and `expected`, by time and count."""
        return self._inferred().goodness

    def plot(self, kind: str = "histograms") -> Any:
        """A Matplotlib figure of the "histograms", "quantiles" or "profiles"."""
        from .report.estimates import draw

        return draw(self._inferred(), kind)

    def save(self, path: str | Path) -> None:
        """Write one file, with the model in it, for `load_nncme`."""
        from .nncme_files import to_bytes

        write_archive(path, to_bytes(self))

    def solve(self, times: Any = None, trained: bool = True) -> Distributions:
        raise NotImplementedError

    def spread(self, name: str, time: Any = None) -> np.ndarray | None:
        return None

    def propensity(self, species: str, time: Any = None) -> np.ndarray:
        raise InputError("an exact fit has no closure, and so no learnt propensity.")

    def _times(self, times: Any, call: str) -> np.ndarray:
        if times is None or np.array_equal(times, [np.inf]):
            return self.times if times is None else np.array([np.inf])
        return time_array(Origin(call).validate(ExactOptions, {"times": times}).times)

    def _time(self, time: Any, call: str) -> float:
        times = self._times(time, call)
        if time is not None and len(times) > 1:
            raise InputError(f"{call}: give one time.")
        return float(times[-1])

    def __repr__(self) -> str:
        facts = self.diagnostics
        head = (
            f"<{facts['closure']} fit of '{self.model.name}': {facts['stop']} after "
            f"{facts['steps']} steps, p_value {facts['p_value']:.2g}>"
        )
        return "\n".join([head, *(self.inference.sentences() if self.inference else ())])


@dataclass(frozen=True, eq=False, repr=False)
class ExactFit(Fitted):
    """Of a model that needs no closure."""

    steady_start: bool

    def solve(self, times: Any = None, trained: bool = True) -> Distributions:
        """The model's own counts, before any copies or losses."""
        times, network = self._times(times, "solve"), self.model.network
        if (steady := bool(np.isinf(times[0]))) and network.depends_on_time:
            raise InputError("the model's rates depend on time, so it has no steady state.")
        exprs, none = [*self.quantities.values()], np.zeros(0)
        asked = np.zeros(1) if steady else times
        request = Request(network, exprs, asked, steady or self.steady_start, [0] * len(exprs))
        with one_thread(), np.errstate(all="ignore"):
            (engine := engine_for(request, exact=True)).rough(self.model.parameters)
            engine.refine(self.model.parameters, none, 1e-4)
            laws = engine.laws(self.model.parameters, none, False)
        tallies = [Tally.from_dense(law[..., 0]) for law in laws]
        return Distributions(
            times, {(k,): t for k, t in zip(self.quantities, tallies, strict=True)}
        )


@dataclass(frozen=True, eq=False, repr=False)
class NNCME(Fitted):
    _fit: Fit

    @staticmethod
    def of(
        model: Model, quantities: Mapping[str, Expr], fit: Fit, inference: Inference | None = None
    ) -> "NNCME":
        facts = {
            "closure": fit.closure,
            "snapshots": len(fit.times),
            "states": len(fit.equation.space),
        }
        facts |= {**fit.diagnostics, **(inference.facts if inference else {})}
        return NNCME(model, quantities, fit.times, fit.losses, facts, inference, fit)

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
