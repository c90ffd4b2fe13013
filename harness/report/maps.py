"""Where distributions are bimodal, for each block that varies two numbers."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.tri import Triangulation

from ...kernels.errors import InputError
from ...kernels.expressions import evaluate
from ...kernels.parser import parse
from ..folder import Folder
from ..model import Model
from ..plan import column_name
from ..points import fixed_values
from .style import (
    BLUE,
    PALE_BLUE,
    PALE_ORANGE,
    VERMILION,
    Drawn,
    along,
    literal,
    panels,
    scale_of,
    shared_legend,
)

_MAX_PANELS, _DENSE = 12, 200
_DASHES = ["-", "--", ":", "-."]


def map_figure(folder: Folder) -> Drawn | None:
    file, maps = folder.study.file, []
    for stage in folder.stages("modes"):
        counted = folder.ok.dropna(subset=f"{stage}.bimodal")
        for block, rows in counted.groupby("block"):
            keys = folder.varied(block)
            numeric = [k for k in keys if rows[k].dtype.kind in "if" and rows[k].nunique() > 1]
            # What is only crossed makes panels, unless it is all that there is to draw.
            own = [key for key in numeric if key not in file.cross]
            if len(numeric := own if len(own) > 1 else numeric) < 2:
                continue
            # Each value of a crossed key gets its own panel, or its points would hide one another.
            split = [key for key in map(column_name, file.cross) if key in {*keys} - {*numeric[:2]}]
            for values, part in rows.groupby(split, dropna=False) if split else [((), rows)]:
                title = [file.design[block].title, stage * (len(folder.stages("modes")) > 1)]
                title += [f"{key} = {value}" for key, value in zip(split, values, strict=True)]
                maps.append((stage, block, part, numeric[:2], ", ".join(filter(None, title))))
    if not maps:
        return None
    total = len(maps)
    # Where a shared closure has been asked all over a block, those maps say the most.
    if dense := [each for each in maps if _is_dense(folder, each[0], each[2])]:
        maps = [*{each[:2]: each for each in dense}.values()]
    figure, axes = panels(len(maps := maps[:_MAX_PANELS]), 2, 4.8, 4.0)
    for ax, (stage, block, rows, keys, title) in zip(axes, maps, strict=True):
        x, y = keys
        ax.set(
            xlabel=literal(x), ylabel=literal(y), xscale=scale_of(rows[x]), yscale=scale_of(rows[y])
        )
        ax.set_title(literal(textwrap.fill(title, 50)))
        if dense:
            _draw_band(ax, folder, rows[rows["repeat"] == rows["repeat"].min()], stage, x, y)
        else:
            _draw_points(ax, rows, stage, x, y)
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
        if model := _model_on_plane(folder, block, rows, keys):
            if not dense:
                from .exact_region import draw_exact_region

                draw_exact_region(ax, folder, stage, rows, model, keys)
            _draw_curves(ax, folder, model, keys)
    shared_legend(figure, 3)
    caption = (
        "From the shared closure, at points that it never saw."
        if dense
        else "Each mark is one point of the study."
    )
    caption += f" {len(maps)} of {total} panels are shown." * (total > len(maps))
    return Drawn("Where the distribution is bimodal", caption, figure)


def _is_dense(folder: Folder, stage: str, rows: Any) -> bool:
    unseen = rows.get(f"{folder.sources(stage)[1]}.trained_here")
    axes = {*folder.varied(rows["block"].iloc[0])} - {*folder.study.file.cross}
    return unseen is not None and unseen.eq(False).sum() >= _DENSE and len(axes) == 2


def _draw_band(ax: Any, folder: Folder, rows: Any, stage: str, x: str, y: str) -> None:
    scaled = [
        np.log(rows[k]) if scale == "log" else rows[k]
        for k, scale in ((x, ax.get_xscale()), (y, ax.get_yscale()))
    ]
    triangles = Triangulation(*((each - each.min()) / np.ptp(each) for each in scaled)).triangles
    mesh, chance = Triangulation(rows[x], rows[y], triangles), rows[f"{stage}.p_bimodal"]
    ax.tricontourf(mesh, chance, [0.05, 0.95, 2], colors=[PALE_ORANGE, PALE_BLUE])
    ax.fill([], [], color=PALE_BLUE, label="bimodal, at 95% or more")
    ax.fill([], [], color=PALE_ORANGE, label="uncertain, from 5% to 95%")
    if (
        (truth := rows.get(f"{stage}.exact_bimodal")) is not None
        and truth.notna().all()
        and truth.nunique() > 1
    ):
        ax.tricontour(mesh, truth.astype(float), [0.5], colors=[VERMILION], linewidths=1.2)
        ax.plot([], [], color=VERMILION, label="the exact boundary, at the same points")
    fit, own = folder.sources(stage)[1], folder.ok
    trained = own[
        own[f"{fit}.shared"].isin(rows[f"{fit}.shared"]) & own[f"{fit}.trained_here"].eq(True)
    ]
    plane = [
        key for key in folder.varied() if key not in (x, y) and "." not in key and rows[key].count()
    ]
    trained = trained[(trained[plane] == rows[plane].iloc[0]).all(axis=1)]
    ax.plot(trained[x], trained[y], ".", markersize=3, color="0.25", label="simulated")


def _draw_points(ax: Any, rows: Any, stage: str, x: str, y: str) -> None:
    bimodal = rows[f"{stage}.bimodal"].astype(bool)
    ax.scatter(
        rows[x][~bimodal], rows[y][~bimodal], s=10, color="0.35", label="not bimodal", zorder=3
    )
    ax.scatter(
        rows[x][bimodal], rows[y][bimodal], s=32, marker="x", color=BLUE, label="bimodal", zorder=3
    )
    if f"{stage}.exact_bimodal" in rows:
        truth = rows[f"{stage}.exact_bimodal"]
        wrong = rows[truth.notna() & (truth.fillna(False).astype(bool) != bimodal)]
        ax.scatter(
            wrong[x],
            wrong[y],
            s=130,
            facecolors="none",
            edgecolors=VERMILION,
            linewidths=1.5,
            label="differs from the exact law",
            zorder=4,
        )


def _model_on_plane(folder: Folder, block: int, rows: Any, keys: list[str]) -> Model | None:
    """The panel's model, if its two axes are parameters and no other differs among its points."""
    study, settable = folder.study, folder.study.model(block).settable
    others = [key for key in folder.varied(block) if key not in keys and "." not in key]
    plain = {*keys, *others} <= {*settable} and not study.file.design[block].derive
    if not plain or any(rows[key].nunique() > 1 for key in others):
        return None
    values = {key: value for key, (value, _) in fixed_values(study, block).items()}
    values |= {key: rows[key].tolist()[0] for key in (*others, *keys)}
    model = study.model(block).with_values(values)
    return model if set(keys) <= model.parameters.keys() else None


def _draw_curves(ax: Any, folder: Folder, model: Model, keys: list[str]) -> None:
    for index, curve in enumerate(folder.study.file.report.curves):
        if curve.parameter not in keys or curve.model not in (None, model.name):
            continue
        upright = curve.parameter == keys[1]
        places = along(ax, "x" if upright else "y", 400)
        values = model.parameter_values({keys[0] if upright else keys[1]: places})
        numbers = {name: value for name, value in values.items() if not isinstance(value, str)}
        try:
            value, where = (
                evaluate(parse(text, numbers), numbers) for text in (curve.equals, curve.where)
            )
        except InputError:
            # It is written for another block's model.
            continue
        line = np.where(where, value + 0 * places, np.nan)
        ax.plot(
            *((places, line) if upright else (line, places)),
            _DASHES[index % 4],
            color="black",
            linewidth=1,
            label=literal(curve.label),
        )
