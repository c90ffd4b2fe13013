"""The `modes` stage."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...kernels.modes import chance_of_two_modes, find_histogram_modes, find_modes, shape_type
from ...kernels.threads import one_thread
from ...sweeps.stages import Failure, Output, Stage, Task
from ..options import ModesOptions
from .kind import Kind, in_groups
from .scoring import chosen_snapshots, chosen_species, exact_law, offers
from .tables import by_time, read_distributions


def run(tasks: list[Task]) -> list[Output | Failure]:
    with one_thread():
        return in_groups(tasks, lambda alone: [_count(alone[0])])


def _count(task: Task) -> Output:
    settings, (source,) = task.settings, task.inputs["source"]
    species, laws = chosen_species(settings), read_distributions(source)
    snapshots = chosen_snapshots(settings) or [len(laws.times) - 1]
    times = laws.times[snapshots]
    exact = exact_law(settings, species, times)
    found: list[dict[str, Any]] = []
    for row, snapshot in enumerate(snapshots):
        (weights,) = laws.tally(species).at(snapshot).dense()
        sampled = settings.source.kind.stage.kind == "simulate"
        metrics = _summary(weights, find_histogram_modes if sampled else find_modes)
        if (stored := source.tables.get(f"_spread {species}")) is not None:
            spread = np.array([column.to_numpy()[: len(weights)] for column in stored.columns])
            metrics["p_bimodal"] = chance_of_two_modes(weights, spread, task.seed)
        if exact:
            truth = _summary(exact[row].dense()[0], find_modes)
            metrics |= {f"exact_{name}": value for name, value in truth.items()}
        found.append(metrics)
    numbers = [name for name, value in found[-1].items() if not isinstance(value, str)]
    rows = [(species, name, times, [each[name] for each in found]) for name in numbers]
    return Output({"species": species} | found[-1], {"by_time": by_time(rows)})


def _summary(weights: np.ndarray, find: Callable[[np.ndarray], list[int]]) -> dict[str, Any]:
    modes = find(weights)
    return {
        "count": len(modes),
        "places": " ".join(map(str, modes)),
        "type": shape_type(modes),
        "bimodal": len(modes) == 2,
        "zero_excess": float((weights[0] - weights[1:2].sum()) / weights.sum()),
    }


MODES = Kind(Stage("modes", 1, run), ModesOptions, ("fit", "simulate", "exact"), offers)
