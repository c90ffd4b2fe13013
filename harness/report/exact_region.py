"""Shading where the exact law is bimodal."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from ...kernels.errors import InputError
from ...kernels.exact.promoter import promoter_law, recognise
from ...kernels.expressions import draws
from ...kernels.modes import find_modes
from ...kernels.requirements import require_master_equation
from ...kernels.threads import one_thread
from ..folder import Folder
from ..model import Model
from .style import PALE_GREEN, along

_COARSE, _REFINEMENTS = 13, 3


def draw_exact_region(
    ax: Any, folder: Folder, stage: str, rows: Any, model: Model, keys: list[str]
) -> None:
    """Only for the laws that take about a millisecond, as it needs a thousand of them."""
    times = (
        folder.tidy("by_time", rows["point"].tolist())
        .query("stage == @stage")
        .groupby("point")["time"]
        .max()
    )
    species = rows[f"{stage}.species"].unique()
    starts = [
        entry.get("start")
        for block in (folder.study.file, *folder.study.file.design)
        for entry in block.stages.values()
    ]
    varied_start = any(column.endswith(".start") for column in rows)
    if times.nunique() != 1 or len(species) != 1 or "steady" in starts or varied_start:
        return
    try:
        require_master_equation(model.network)
        structure = recognise(model.network, species[0])
    except InputError:
        return
    if structure.decay_rates or any(map(draws, structure.delays)):
        return
    size = (_COARSE - 1) * 2**_REFINEMENTS + 1
    xs, ys = along(ax, "x", size), along(ax, "y", size)

    def is_bimodal(row: int, column: int) -> bool:
        try:
            parameters = model.with_values({keys[0]: xs[column], keys[1]: ys[row]}).parameters
            return (
                len(find_modes(promoter_law(structure, parameters, times.to_numpy()[:1])[0])) == 2
            )
        except InputError:
            return False

    with one_thread():
        region = _refined(is_bimodal, size)
    ax.contourf(xs, ys, ndimage.gaussian_filter(region * 1.0, 0.6), [0.5, 2], colors=[PALE_GREEN])
    ax.fill([], [], color=PALE_GREEN, label="bimodal by the exact law")


def _refined(inside: Callable[[int, int], bool], size: int) -> np.ndarray:
    """A region on a grid, evaluated coarsely and then along its edge, however far that leads."""
    known: dict[tuple[int, int], bool] = {}
    step = 2**_REFINEMENTS
    region = np.zeros((size, size), bool)[::step, ::step]
    wanted = np.ones_like(region)
    while True:
        fresh = [(r, c) for r, c in np.argwhere(wanted) if (r * step, c * step) not in known]
        for row, column in fresh:
            region[row, column] = known[row * step, column * step] = inside(
                row * step, column * step
            )
        if not fresh:
            if step == 1:
                return region
            step //= 2
            region = region.repeat(2, axis=0).repeat(2, axis=1)[:-1, :-1]
        wanted = ndimage.binary_dilation(region) != ndimage.binary_erosion(region, border_value=1)
