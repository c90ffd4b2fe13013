"""Noisy time courses of a model's rate equations."""

from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from ...kernels.errors import InputError, RunError
from ...kernels.expressions import Expr, draws, evaluate, substitute
from ...kernels.rate_equations import require_rate_equations, solve_rate_equations
from ...kernels.state_space import initial_counts
from ..axes import read_axis
from ..document import Schema
from ..model import Model
from ..options import MAX_SNAPSHOTS, Observe, Seed, Times, Whole, quantities
from .options import Noise, Positive


class TimecourseOptions(Schema):
    """`starts` is a law from which every species' first amount is drawn, for each trajectory."""

    times: Times | None = None
    dt: Positive | None = None
    end: Positive | None = None
    observe: Observe = None
    noise: Noise = "lognormal"
    sigma: Annotated[float, Field(ge=0)] = 0.1
    trajectories: Annotated[Whole, Field(ge=1, le=200)] = 1
    starts: str | None = None
    seed: Seed | None = None

    @model_validator(mode="after")
    def _has_times(self) -> Self:
        spaced = self.dt and self.end and self.end / self.dt < MAX_SNAPSHOTS and not self.times
        if not spaced and (self.times in (None, "steady") or self.dt or self.end):
            raise ValueError(
                "give finite `times`, or `dt` and `end` for 0, dt, 2 dt, ... below end."
            )
        return self


def measured(model: Model, options: TimecourseOptions) -> dict[str, Expr]:
    """The columns, if the options suit the model."""
    require_rate_equations(model.network)
    if any(draws(count) for _, count in model.network.species):
        raise InputError("rate equations need one initial state. Draw others with `starts`.")
    if options.starts and not callable(read_axis(options.starts)):
        raise InputError('starts: write a law, such as "loguniform(0.5, 20)".')
    columns = quantities(model.network, options.observe or {name: name for name in model.species})
    for name in {"time", "trajectory"} & columns.keys():
        raise InputError(f"a column cannot be named '{name}'. Rename it with `observe`.")
    return columns


def synthetic(
    model: Model, options: TimecourseOptions, seed: int
) -> tuple[pd.DataFrame, list[dict[str, float]]]:
    """The table, and each trajectory's true initial state."""
    network, columns, rng = model.network, measured(model, options), np.random.default_rng(seed)
    if options.dt and options.end:
        times = options.dt * np.arange(np.ceil(options.end / options.dt * (1 - 1e-12)))
    else:
        times = np.array(options.times)
    starts = np.tile(
        [*initial_counts(network, model.parameters).values()], (options.trajectories, 1)
    )
    if options.starts:
        law: Any = read_axis(options.starts)
        starts = np.reshape(law(rng.random(starts.size)), starts.shape)
    if starts.min() < 0:
        raise RunError("starts: the law gave a negative amount.")
    parts = []
    for number, start in enumerate(starts * 1.0):
        amounts = solve_rate_equations(network, model.parameters, start, times).clip(0)
        values = {
            **model.parameters,
            **dict(zip(model.species, amounts.T, strict=True)),
            "t": times,
        }
        part = {"trajectory": number, "time": times}
        for name, expr in columns.items():
            mean = np.broadcast_to(
                evaluate(substitute(expr, dict(network.formulas)), values), len(times)
            )
            if options.noise == "poisson":
                part[name] = rng.poisson(mean)
            else:
                noise = rng.normal(0, options.sigma, len(times))
                part[name] = mean * np.exp(noise) if options.noise == "lognormal" else mean + noise
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True), [
        dict(zip(model.species, start, strict=True)) for start in (starts * 1.0).tolist()
    ]
