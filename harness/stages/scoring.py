"""What the stages that judge another share: the species and times to look at, and their laws."""

from collections.abc import Mapping

import numpy as np

from ...kernels.errors import InputError, NoExactLaw
from ...kernels.expressions import Expr
from ...kernels.parser import suggest
from ...kernels.tally import Tally
from ...sweeps.stages import Output, Task
from ..exact_laws import solve_exactly
from ..nncme import Fitted
from ..options import ExactOptions, time_array
from .kind import Settings
from .tables import read_distributions


def offers(settings: Settings) -> Mapping[str, Expr]:
    chosen_species(settings)
    chosen_times(settings)
    return {}


def chosen_species(settings: Settings) -> str:
    """By default, the last species that the source has."""
    assert settings.source
    offered, chosen = settings.source.kind.offers(settings.source), settings.options.species
    if chosen is None:
        return ([name for name in offered if name in settings.model.species] or [*offered])[-1]
    if chosen not in offered:
        raise InputError(f"species: the source has no '{chosen}'. {suggest(chosen, offered)}")
    return chosen


def chosen_times(settings: Settings, default: slice = slice(None)) -> np.ndarray:
    """The stage's `times`, or else these of the source's. A fit in time can be solved at any."""
    assert settings.source
    have = time_array(settings.root.options.times)
    if settings.options.times is None:
        return have[default]
    times = []
    for time in time_array(settings.options.times):
        same = have[np.isclose(have, time, rtol=1e-9, atol=0)]
        if not same.size and (settings.source.kind.stage.kind != "fit" or np.isinf(have[0])):
            label = "steady" if np.isinf(time) else f"{time:g}"
            raise InputError(
                f"times: the source has no snapshot at {label}. Add it to the source's times."
            )
        times.append(same[0] if same.size else time)
    return np.unique(times)


def rows(tally: Tally) -> list[Tally]:
    return [tally.at(row) for row in range(tally.snapshots)]


def stored_laws(output: Output, species: str, times: np.ndarray) -> list[Tally] | None:
    """At each time, if the stage has them all."""
    laws = read_distributions(output)
    if species not in laws.species or not np.isin(times, laws.times).all():
        return None
    return [laws.tally(species).at(int(row)) for row in np.searchsorted(laws.times, times)]


def source_laws(task: Task, nncme: Fitted | None, species: str, times: np.ndarray) -> list[Tally]:
    if laws := stored_laws(task.inputs["source"][0], species, times):
        return laws
    assert nncme
    return rows(nncme.solve(times).tally(species))


def observing(settings: Settings, species: str) -> dict[str, str]:
    """The `observe` option for this species or sum alone."""
    return {species: (settings.root.options.observe or {}).get(species, species)}


def exact_law(settings: Settings, species: str, times: np.ndarray) -> list[Tally] | None:
    """At each time, for the model that the data came from."""
    root = settings.root
    if settings.measured:
        return None
    # A model with an exact law does not change in time, so from a steady start it stays there.
    steady = np.isinf(times[0]) or getattr(root.options, "start", None) == "steady"
    options = ExactOptions(
        times="steady" if steady else tuple(times), observe=observing(settings, species)
    )
    try:
        tally = solve_exactly(root.model, options).tally(species)
    except NoExactLaw:
        return None
    return [tally.at(0 if steady else row) for row in range(len(times))]
