"""`fit`: a neural-network master equation trained on samples."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ..kernels.errors import InputError, RunError
from ..kernels.expressions import Expr, Name, names
from ..kernels.network import Network
from ..kernels.nncme import closures
from ..kernels.nncme.equation import representable
from ..kernels.nncme.problem import Fit, Observation, Problem, Settings
from ..kernels.parser import suggest
from .distributions import Distributions, Samples
from .document import Origin
from .model import Model, ModelLike, load_model
from .nncme import NNCME
from .options import FitOptions, quantities

# A fit whose p_value is below this does not match its samples.
MISFIT = 1e-4


def fit(
    model: ModelLike,
    data: Samples,
    *,
    observe: Sequence[str] | Mapping[str, str] | None = None,
    closure: str = "smooth",
    start: str | None = None,
    width: int | None = None,
    max_steps: int | None = None,
    penalty: float | None = None,
    learning_rate: float | Sequence[tuple[int, float]] | None = None,
    output_scale: float | None = None,
    box: Mapping[str, int] | None = None,
    seed: int | None = None,
    device: str = "auto",
) -> NNCME:
    """Train an NN-CME. It sees the model's reactions and the samples only, and warns if it is bad.

    Args:
        data: What `simulate` gives, in time or at steady state.
        observe: The histograms to train on. By default, all in `data` that can inform the fit.
        closure: "smooth", or "paper" for the published network, loss and optimiser.
        start: "initial" or "steady". By default, as the samples started.
        width: The number of tanh units.
        penalty: For "smooth": how strongly the closure is held to a parabola in log count. By
            default the data choose it.
        learning_rate: For "paper": Adam's rate, or a list of (steps, rate).
        output_scale: For "paper": the propensity that a unit of the network's output stands for.
        box: The largest count of some species to begin with. It grows if it must.
        seed: Sets the first weights. The default is 0.
        device: For "paper" in time: "cpu", "cuda", or "auto" for a GPU when torch has one.
    """
    given = {name: value for name, value in locals().items() if name not in ("model", "data")}
    if not isinstance(data, Samples):
        raise InputError("fit: `data` must be samples, such as `simulate` gives.")
    options = Origin("fit").validate(FitOptions, given | {"start": start or data.start})
    (result,) = fit_batch(
        [load_model(model)], [data], data.quantities, [options.seed or 0], options
    )
    if isinstance(result, InputError | RunError):
        raise result
    facts = result.diagnostics
    if facts["p_value"] < MISFIT or facts["stop"] in ("diverged", "stalled"):
        warnings.warn(
            f"this NN-CME may be poor: its p_value against the samples is {facts['p_value']:.2g}, "
            f"and training ended as '{facts['stop']}' after {facts['steps']} steps.",
            stacklevel=2,
        )
    return result


def training_targets(
    network: Network, available: Mapping[str, Expr], options: FitOptions, steady: bool
) -> dict[str, Expr]:
    """The quantities to train on, given those that the data hold."""
    if steady and network.depends_on_time:
        raise InputError("the model depends on time, so it has no steady state to train on.")
    for name in (name for name in options.box or () if name not in network.species_names):
        raise InputError(f"box: '{name}' is not a species. {suggest(name, network.species_names)}")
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
    """The models share a network. The data share their times, and hold what is `available`."""
    network, steady = models[0].network, data[0].steady
    targets = training_targets(network, available, options, steady)
    problems = [
        Problem(
            model.parameters,
            samples.times,
            tuple(Observation(expr, samples.tally(name).dense()) for name, expr in targets.items()),
            options.start == "steady" and not steady,
            seed,
        )
        for model, samples, seed in zip(models, data, seeds, strict=True)
    ]
    chosen = {name: getattr(options, name) for name in Settings.__dataclass_fields__}
    chosen["device"] = _torch_device(options.device) if uses_gpu(options, steady) else "cpu"
    fits = closures.train(options.closure, network, problems, Settings(**chosen))
    solved = solved_quantities(network, available, targets)
    return [
        NNCME(model, solved, result) if isinstance(result, Fit) else result
        for model, result in zip(models, fits, strict=True)
    ]


def uses_gpu(options: Any, steady: bool) -> bool:
    return options.closure == "paper" and not steady


def _torch_device(device: str) -> str:
    import torch

    found = device != "cpu" and torch.cuda.is_available()
    if device == "cuda" and not found:
        raise InputError("device 'cuda' cannot be used: torch finds no GPU. Choose device 'cpu'.")
    return "cuda" if found else "cpu"


def solved_quantities(
    network: Network, available: Mapping[str, Expr], targets: Mapping[str, Expr]
) -> dict[str, Expr]:
    """What a fit gives distributions of: the species that it keeps, and the data's sums of them."""
    kept = representable(network, [*targets.values()]).species_names
    sums = {name: expr for name, expr in available.items() if names(expr) <= {*kept}}
    return {name: Name(name) for name in kept} | sums | dict(targets)
