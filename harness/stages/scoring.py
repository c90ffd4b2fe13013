"""What `modes` and `accuracy` share: the species and times that they look at, and its exact law."""

from collections.abc import Mapping

import numpy as np

from ...kernels.errors import InputError, NoExactLaw
from ...kernels.expressions import Expr
from ...kernels.parser import suggest
from ...kernels.tally import Tally
from ..exact_laws import solve_exactly
from ..options import ExactOptions, time_array
from .kind import Settings


def offers(settings: Settings) -> Mapping[str, Expr]:
    chosen_species(settings)
    chosen_snapshots(settings)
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


def chosen_snapshots(settings: Settings) -> list[int] | None:
    """The places of the stage's `times` among the source's, if it gives any."""
    if settings.options.times is None:
        return None
    have, places = time_array(settings.root.options.times), []
    for time in time_array(settings.options.times):
        if not (same := np.flatnonzero(np.isclose(have, time, rtol=1e-9, atol=0))).size:
            label = "steady" if np.isinf(time) else f"{time:g}"
            raise InputError(
                f"times: the source has no snapshot at {label}. Add it to the source's times."
            )
        places.append(int(same[0]))
    return places


def observing(settings: Settings, species: str) -> dict[str, str]:
    """The `observe` option for this species or sum alone."""
    return {species: (settings.root.options.observe or {}).get(species, species)}


def exact_law(settings: Settings, species: str, times: np.ndarray) -> list[Tally] | None:
    """At each time, for the model that the data came from."""
    root = settings.root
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
