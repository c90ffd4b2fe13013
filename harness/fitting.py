"""`fit`: a neural-network master equation trained on samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..kernels.errors import InputError, RunError
from ..kernels.expressions import Expr, Name, names
from ..kernels.network import Network
from ..kernels.nncme.equation import Observation, representable
from ..kernels.parser import suggest
from ..kernels.tally import Tally
from .distributions import Distributions, Samples
from .document import Origin
from .model import Model, ModelLike, load_model
from .options import ExactOptions, FitOptions, quantities

if TYPE_CHECKING:
    from ..kernels.nncme.training import Fit

_STEADY_ONLY = "NN-CMEs are trained and solved at steady state only. Use times: steady."


@dataclass(frozen=True, eq=False, repr=False)
class NNCME:
    """A trained master equation."""

    model: Model
    quantities: Mapping[str, Expr]
    _fit: "Fit"

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The metrics of the `fit` stage."""
        fit = self._fit
        return {
            "states": len(fit.probability),
            "edge_mass": fit.edge_mass,
            "steps": fit.steps,
            "converged": bool(fit.converged),
            "chosen_penalty": fit.penalty,
            "degrees_of_freedom": fit.freedom,
            "p_value": fit.fit_p,
        }

    def solve(self, times: Any = "steady", trained: bool = True) -> Distributions:
        """With `trained=False`, each delay is first-order decay with the same mean."""
        if Origin("solve").validate(ExactOptions, {"times": times}).times != "steady":
            raise InputError(_STEADY_ONLY)
        probability = self._fit.probability if trained else self._fit.untrained
        tallies = {
            (name,): Tally.from_dense((self._fit.equation.marginal(expr) @ probability)[None])
            for name, expr in self.quantities.items()
        }
        return Distributions(np.array([np.inf]), tallies)

    def spread(self, name: str) -> np.ndarray:
        """Independent one-sigma changes [k, count] in the logarithm of a species' law."""
        marginal = self._fit.equation.marginal(self.quantities[name])
        return (marginal @ self._fit.spread).T / (marginal @ self._fit.probability + 1e-300)

    def propensity(self, species: str, time: Any = "steady") -> np.ndarray:
        """The learnt rate of a species' delayed exits by count, averaged over the other species."""
        if time != "steady":
            raise InputError(_STEADY_ONLY)
        equation, probability = self._fit.equation, self._fit.probability
        clocked = [delayed.species for delayed in equation.space.network.delayed]
        if species not in clocked:
            raise InputError(f"'{species}' has no => reaction. {suggest(species, clocked)}")
        jumps = np.concatenate(
            [j for j, name in zip(equation.jumps, clocked, strict=True) if name == species]
        )
        rate = np.bincount(equation.space.source[jumps], self._fit.rate[jumps], len(probability))
        marginal, weight = equation.marginal(species), probability + 1e-300
        with np.errstate(invalid="ignore"):
            return (marginal @ (weight * rate)) / (marginal @ weight)

    def __repr__(self) -> str:
        return f"<NNCME of '{self.model.name}' on {len(self._fit.probability):,} states>"


def fit(
    model: ModelLike,
    data: Samples,
    *,
    observe: Sequence[str] | Mapping[str, str] | None = None,
    closure: str = "smooth",
    width: int = 4,
    penalty: float | None = None,
    max_steps: int = 100,
    seed: int | None = None,
) -> NNCME:
    """Train an NN-CME on steady-state samples. It sees the model's reactions and the samples only.

    Args:
        data: What `simulate(model, times="steady")` gives.
        observe: The histograms to train on. By default, all in `data` that can inform the fit.
        width: The number of tanh units.
        penalty: How strongly the closure is held to a parabola in log count. By default the
            data choose it.
        seed: Sets the hidden layer's first weights. The default is 0.
    """
    given = {name: value for name, value in locals().items() if name not in ("model", "data")}
    options = Origin("fit").validate(FitOptions, given)
    if not isinstance(data, Samples):
        raise InputError("fit: `data` must be samples, such as `simulate` gives.")
    (result,) = fit_batch(
        [load_model(model)], [data], data.quantities, [options.seed or 0], options
    )
    if isinstance(result, InputError | RunError):
        raise result
    return result


def training_targets(
    network: Network, available: Mapping[str, Expr], options: FitOptions, steady: bool
) -> dict[str, Expr]:
    """The quantities to train on, given those that the data hold."""
    if not steady:
        raise InputError(_STEADY_ONLY)
    usable = {name: e for name, e in available.items() if names(e) <= {*network.species_names}}
    if options.observe is None:
        # A promoter's states follow from its own reactions, and would only dilute the test of fit.
        clocked = {delayed.species for delayed in network.delayed}
        chosen = {name: e for name, e in usable.items() if network.upstream(names(e)) & clocked}
    else:
        sums = {name: text for name, text in options.observe.items() if name != text}
        chosen = {}
        for name in options.observe:
            if name not in usable:
                raise InputError(f"the data have no histogram of '{name}'. {suggest(name, usable)}")
            chosen[name] = quantities(network, sums)[name] if name in sums else usable[name]
    representable(network, [*chosen.values()])
    if not chosen:
        raise InputError("the data hold no species that a delay affects. Observe one.")
    return chosen


def fit_batch(
    models: Sequence[Model],
    data: Sequence[Distributions],
    available: Mapping[str, Expr],
    seeds: Sequence[int],
    options: FitOptions,
) -> list[NNCME | InputError | RunError]:
    """The models share a network, and the data hold histograms of the `available` quantities."""
    from ..kernels.nncme.training import Fit, Problem, Settings, train_steady

    network = models[0].network
    targets = training_targets(network, available, options, data[0].steady)
    problems = [
        Problem(
            model.parameters,
            tuple(Observation.of(expr, samples.tally(name)) for name, expr in targets.items()),
            seed,
        )
        for model, samples, seed in zip(models, data, seeds, strict=True)
    ]
    fits = train_steady(
        network, problems, Settings(options.width, options.penalty, options.max_steps)
    )
    solved = solved_quantities(network, available, targets)
    return [
        NNCME(model, solved, result) if isinstance(result, Fit) else result
        for model, result in zip(models, fits, strict=True)
    ]


def solved_quantities(
    network: Network, available: Mapping[str, Expr], targets: Mapping[str, Expr]
) -> dict[str, Expr]:
    """What a fit gives distributions of: the species that it keeps, and the data's sums of them."""
    kept = representable(network, [*targets.values()]).species_names
    sums = {name: expr for name, expr in available.items() if names(expr) <= {*kept}}
    return {name: Name(name) for name in kept} | sums | dict(targets)
