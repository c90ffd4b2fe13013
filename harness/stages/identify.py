"""The `identify` and `recovery` stages."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ...kernels.errors import InputError
from ...kernels.expressions import Expr
from ...kernels.state_space import initial_counts, require_master_equation
from ...sweeps.stages import Failure, Output, Stage, Task
from ..document import Schema
from ..identification import measurements
from ..identification.candidates import build_library, with_library_read
from ..identification.options import IdentifyOptions
from ..identification.posterior import solve
from ..identification.records import from_tables, to_tables
from ..identification.recovery import recovery, true_rates
from ..table_files import Table, read_table
from .kind import Kind, Settings, in_groups, seed_of


def _options(settings: Settings, starts: Any = None) -> IdentifyOptions:
    """With what a simulated source says of its own data filled in."""
    assert settings.source
    options, source, kind = (
        settings.options,
        settings.source.options,
        settings.source.kind.stage.kind,
    )
    if options.sigma == "given" and kind != "timecourse":
        raise InputError("sigma: `given` needs a timecourse stage. Write the value.")
    if options.initial == "given" and (kind == "read" or getattr(source, "start", "") == "steady"):
        raise InputError("initial: `given` needs data made from the model's initial state.")
    if kind == "read":
        return options
    model, columns = settings.source.model, settings.source.kind.offers(settings.source)
    sums = source.observe or {name: name for name in columns if name in model.species}
    changes = {"observe": options.observe or sums, "species": options.species or model.species}
    changes["noise"] = options.noise or getattr(source, "noise", "normal")
    if options.sigma == "given":
        changes["sigma"] = source.sigma if changes["noise"] != "poisson" and source.sigma else None
    if options.initial == "given":
        require_master_equation(model.network)
        state = {
            name: float(n) for name, n in initial_counts(model.network, model.parameters).items()
        }
        changes["initial"] = tuple(starts.to_pylist()) if starts else state
    return options.model_copy(update=changes)


def offers(settings: Settings) -> Mapping[str, Expr]:
    assert settings.source
    options, source = _options(settings), settings.source.options
    if settings.source.kind.stage.kind == "read":
        measurements.prepare(source.table, options)
    elif source.times == "steady":
        raise InputError("identify needs snapshots in time, not the steady state.")
    else:
        build_library(options, measurements.declared_species(options))
    return {}


def _table(task: Task) -> Table:
    (source,) = task.inputs["source"]
    if "timecourses" in source.tables:
        tidy, keys = source.tables["timecourses"].to_pandas(), ["trajectory", "time"]
        return read_table(tidy.pivot(index=keys, columns="quantity", values="value"))
    if "by_time" in source.tables:
        means = source.tables["by_time"].to_pandas().query("metric == 'mean'")
        return read_table(means.pivot(index="time", columns="species", values="value"))
    return task.settings.source.options.table


def prepare(tasks: list[Task]) -> None:
    warm_up()


@cache
def warm_up() -> None:
    """So that importing and compiling is charged to no point."""
    table = read_table(pd.DataFrame({"time": range(4), "A": np.geomspace(9, 1, 4)}))
    options = IdentifyOptions(library=("A -> 0",), sigma=0.1, chains=2, draws=50)
    solve(measurements.prepare(table, options), options, 0)


def run(tasks: list[Task]) -> list[Output | Failure]:
    return in_groups(tasks, lambda alone: [_identify(alone[0])])


def _identify(task: Task) -> Output:
    options = _options(task.settings, task.inputs["source"][0].tables.get("_starts"))
    found = solve(measurements.prepare(_table(task), options), options, seed := seed_of(task))
    best = found.networks[0]
    metrics = {"seed": seed, "network": "; ".join(best.rates), "reactions": len(best.rates)}
    metrics |= {"probability": best.probability, "equivalents": len(best.equivalents)}
    sampler = {name: value for name, value in best.diagnostics.items() if name != "method"}
    return Output(metrics | found.diagnostics | sampler, to_tables(found))


def _recovery_offers(settings: Settings) -> Mapping[str, Expr]:
    true_rates(settings.model)
    return {}


def run_recovery(tasks: list[Task]) -> list[Output | Failure]:
    return [
        Output(recovery(from_tables(task.inputs["source"][0].tables), task.settings.model))
        for task in tasks
    ]


class RecoveryOptions(Schema):
    pass


IDENTIFY = Kind(
    Stage("identify", 1, run, prepare),
    IdentifyOptions,
    ("timecourse", "simulate", "read"),
    offers,
    load=with_library_read,
    needs_model=False,
)
RECOVERY = Kind(
    Stage("recovery", 1, run_recovery), RecoveryOptions, ("identify",), _recovery_offers
)
