"""The `fit` stage."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from ...kernels.errors import InputError, RunError
from ...kernels.expressions import Expr, Name
from ...kernels.tally import Tally
from ...sweeps.stages import Failure, Output, Stage, Task
from ..distributions import Distributions
from ..fitting import NNCME, fit_batch, solved_quantities, training_targets
from ..model import load_model
from ..options import FitOptions
from .kind import Kind, Settings, in_groups, same_work, seed_of
from .tables import describe, read_distributions, table


def _available(settings: Settings) -> Mapping[str, Expr]:
    assert settings.source
    return settings.source.kind.offers(settings.source)


def offers(settings: Settings) -> Mapping[str, Expr]:
    network, available = settings.model.network, _available(settings)
    steady = settings.root.options.times == "steady"
    return solved_quantities(
        network, available, training_targets(network, available, settings.options, steady)
    )


def prepare(tasks: list[Task]) -> None:
    _warm_up()


@cache
def _warm_up() -> None:
    """A tiny fit, so that importing torch and loading solvers is charged to no point."""
    model = load_model("constitutive", rho=0.1)
    data = Distributions(np.array([np.inf]), {("N",): Tally.from_dense(np.ones((1, 3)))})
    fit_batch([model], [data], {"N": Name("N")}, [0], FitOptions(max_steps=1))


def run(tasks: list[Task]) -> list[Output | Failure]:
    return in_groups(tasks, _run_alike, same_work)


def _run_alike(tasks: list[Task]) -> list[Output | InputError | RunError]:
    first, seeds = tasks[0].settings, [*map(seed_of, tasks)]
    data = [read_distributions(task.inputs["source"][0]) for task in tasks]
    models = [task.settings.model for task in tasks]
    fits = fit_batch(models, data, _available(first), seeds, first.options)
    return [
        _output(fit, seed) if isinstance(fit, NNCME) else fit
        for fit, seed in zip(fits, seeds, strict=True)
    ]


def _output(nncme: NNCME, seed: int) -> Output:
    metrics, tables = describe(nncme.solve())
    diagnostics = nncme.diagnostics
    tables["_untrained"] = table(nncme.solve(trained=False).columns())
    for name in nncme.quantities:
        spread = nncme.spread(name)
        tables[f"_spread {name}"] = table({str(k): row for k, row in enumerate(spread)})
    cost = (diagnostics["states"] + 200) * (diagnostics["steps"] + 2)
    return Output({"seed": seed} | diagnostics | metrics, tables, cost)


FIT = Kind(Stage("fit", 1, run, prepare), FitOptions, ("simulate",), offers)
