"""The `accuracy` stage: Hellinger distances to the exact law, or else to a larger simulation."""

import numpy as np
import pyarrow as pa

from ...kernels.distances import hellinger, sampling_hellinger
from ...kernels.errors import RunError
from ...kernels.tally import Tally
from ...sweeps.stages import Failure, Output, Stage, Task
from ..distributions import Distributions
from ..options import AccuracyOptions
from ..simulation import simulate_batch
from .kind import Kind, in_groups
from .scoring import chosen_snapshots, chosen_species, exact_law, observing, offers
from .tables import by_time, read_distributions, table

_REFERENCE_FACTOR = 100


def run(tasks: list[Task]) -> list[Output | Failure]:
    return in_groups(tasks, lambda alone: [_score(alone[0])])


def _score(task: Task) -> Output:
    settings, (source,) = task.settings, task.inputs["source"]
    species, scored = chosen_species(settings), read_distributions(source)
    samples = read_distributions(task.inputs["root"][0]) if "root" in task.inputs else scored
    candidates = {"hellinger": scored}
    if species in samples.species:
        candidates["hellinger_histogram"] = samples
    if "_untrained" in source.tables:
        candidates["hellinger_untrained"] = read_distributions(source, "_untrained")

    snapshots = chosen_snapshots(settings) or list(range(len(scored.times)))
    times = scored.times[snapshots]
    exact = exact_law(settings, species, times)
    reference = exact or _simulated(task, species, snapshots)
    scores = {
        name: [
            hellinger(laws.tally(species).at(k), law)
            for k, law in zip(snapshots, reference, strict=True)
        ]
        for name, laws in candidates.items()
    }
    if not exact:
        scores["noise_floor"] = [sampling_hellinger(law) for law in reference]
    metrics = {"species": species, "reference": "exact" if exact else "simulated"}
    metrics |= {name: float(np.mean(values)) for name, values in scores.items()}
    laws = [Distributions(times[[row]], {(species,): law}) for row, law in enumerate(reference)]
    tables = {
        "by_time": by_time((species, name, times, values) for name, values in scores.items()),
        "distributions": pa.concat_tables([table(law.columns()) for law in laws]),
    }
    return Output(metrics, tables)


def _simulated(task: Task, species: str, snapshots: list[int]) -> list[Tally]:
    """From the stage's own seed, so that it is independent of the samples being scored.

    This stage is given no GPU, so it runs on the CPU.
    """
    settings, root = task.settings, task.settings.root
    paths = settings.options.reference_paths or _REFERENCE_FACTOR * root.options.paths
    changes = {"paths": paths, "observe": observing(settings, species), "joint": ()}
    options = root.options.model_copy(update=changes | {"trajectories": False, "device": "cpu"})
    (result,) = simulate_batch(root.model.network, [root.model.parameters], [task.seed], options)
    if isinstance(result, RunError):
        raise result
    return [result.tally(species).at(snapshot) for snapshot in snapshots]


ACCURACY = Kind(Stage("accuracy", 1, run), AccuracyOptions, ("fit", "simulate"), offers)
