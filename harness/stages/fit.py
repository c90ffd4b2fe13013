"""The `fit` stage."""

from collections.abc import Hashable, Mapping
from functools import cache

import numpy as np

from ...kernels.errors import InputError, RunError
from ...kernels.expressions import Expr, Name
from ...kernels.nncme.equation import representable
from ...kernels.nncme.problem import require_no_clocks
from ...kernels.tally import Tally
from ...sweeps.stages import Failure, Output, Stage, Task
from ..distributions import Distributions
from ..fitting import fit_batch, solved_quantities, training_targets, uses_gpu
from ..model import load_model
from ..nncme import NNCME
from ..nncme_files import from_bytes, to_bytes
from ..options import FitOptions
from .kind import Kind, Settings, in_groups, same_work, seed_of
from .tables import describe, read_distributions, table


def _available(settings: Settings) -> Mapping[str, Expr]:
    assert settings.source
    return settings.source.kind.offers(settings.source)


def _steady(settings: Settings) -> bool:
    return settings.root.options.times == "steady"


def _start(settings: Settings) -> str:
    return settings.options.start or settings.root.options.start


def offers(settings: Settings) -> Mapping[str, Expr]:
    network, available = settings.model.network, _available(settings)
    targets = training_targets(network, available, settings.options, _steady(settings))
    if not _steady(settings) and _start(settings) == "initial":
        require_no_clocks(representable(network, [*targets.values()]), settings.model.parameters)
    return solved_quantities(network, available, targets)


def _stack(settings: Settings) -> Hashable:
    """The paper closure trains together on any numbers of paths."""
    if settings.options.closure != "paper":
        return None
    sampled = settings.root.options.model_dump_json(exclude={"seed", "paths"})
    return settings.model.network, settings.options.model_dump_json(exclude={"seed"}), sampled


def prepare(tasks: list[Task]) -> None:
    """For a fit stage, or one that may read it."""
    for task in tasks:
        for settings in (task.settings, task.settings.source):
            if settings.kind.stage.kind == "fit":
                _warm_up(settings.options.closure, _steady(settings))


@cache
def _warm_up(closure: str, steady: bool) -> None:
    """A tiny fit, so that importing torch and compiling solvers is charged to no point."""
    model, counts = load_model("bursty", b=0.2, tau=10, alpha=0.3), np.array([[900, 500, 100]])
    data = Distributions(np.array([np.inf if steady else 12.0]), {("N",): Tally.from_dense(counts)})
    options = FitOptions.model_validate({"closure": closure, "max_steps": 1, "device": "cpu"})
    fit_batch([model], [data], {"N": Name("N")}, [0], options)


def run(tasks: list[Task]) -> list[Output | Failure]:
    return in_groups(tasks, _run_alike, lambda settings: _stack(settings) or same_work(settings))


def _run_alike(tasks: list[Task]) -> list[Output | InputError | RunError]:
    first, seeds = tasks[0].settings, [*map(seed_of, tasks)]
    data = [read_distributions(task.inputs["source"][0]) for task in tasks]
    models = [task.settings.model for task in tasks]
    # The study chose its device by what CuPy can use, and torch may have been built without CUDA.
    changes = {"device": "auto" if first.options.device == "cuda" else "cpu"}
    changes["start"] = _start(first)
    options = first.options.model_copy(update=changes)
    fits = fit_batch(models, data, _available(first), seeds, options)
    return [
        _output(fit, seed) if isinstance(fit, NNCME) else fit
        for fit, seed in zip(fits, seeds, strict=True)
    ]


def _output(nncme: NNCME, seed: int) -> Output:
    metrics, tables = describe(nncme.solve())
    diagnostics = nncme.diagnostics
    tables["training"] = table({"step": np.arange(len(nncme.losses)), "loss": nncme.losses})
    tables["_nncme"] = table({"file": [to_bytes(nncme)]})
    cost = (diagnostics["states"] + 200) * (diagnostics["steps"] + 2)
    return Output({"seed": seed} | diagnostics | metrics, tables, cost)


def source_nncme(task: Task) -> NNCME | None:
    """What the stage's source trained, if that is a fit."""
    if (stored := task.inputs["source"][0].tables.get("_nncme")) is None:
        return None
    return from_bytes(stored["file"][0].as_py(), "the fit's record", task.settings.source.model)


FIT = Kind(
    Stage("fit", 2, run, prepare),
    FitOptions,
    ("simulate",),
    offers,
    on_gpu=lambda settings: uses_gpu(settings.options, _steady(settings)),
    stack=_stack,
    takes_model=True,
)
