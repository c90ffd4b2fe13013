"""The distributions of a few points, and their course in time."""

import textwrap
from typing import Any

import numpy as np

from ..distributions import time_label
from ..folder import Folder
from ..plan import column_name
from .style import BLUE, GREY, VERMILION, Drawn, brief, literal, panels, shared_legend

_MAX_POINTS, _MAX_SPECIES, _MAX_BINS = 6, 6, 150


def _examples(folder: Folder) -> list[tuple[Any, str]]:
    """Rows to show, with headings: all if they are few, else one of each type, else a spread."""
    rows = folder.ok[folder.ok["repeat"] == 0]
    modes = folder.stages("modes")
    if len(rows) > _MAX_POINTS and modes and rows[f"{modes[0]}.type"].nunique() > 1:
        chosen = []
        for _, alike in rows.groupby(f"{modes[0]}.type"):
            # The middle one by the place of its last mode, so it is typical and not the best.
            places = alike[f"{modes[0]}.places"].map(lambda text: int(text.split()[-1]))
            chosen.append(alike.loc[places.sort_values(kind="stable").index[len(alike) // 2]])
    else:
        spread = np.unique(np.linspace(0, len(rows) - 1, min(len(rows), _MAX_POINTS)).astype(int))
        chosen = [rows.iloc[index] for index in spread]
    return [(row, _heading(folder, row, modes)) for row in chosen]


def _heading(folder: Folder, row: Any, modes: list[str]) -> str:
    file = folder.study.file
    keys = [column_name(key) for key in (*file.design[row["block"]].vary, *file.cross)]
    values = [
        f"{k} = {row[k]:.3g}" if isinstance(row[k], float) else f"{k} = {brief(row[k])}"
        for k in keys[:3]
    ]
    first = [f"point {row['point']}"] * (folder.run["rows"] > 1) + [
        f"type {row[f'{m}.type']}" for m in modes[:1]
    ]
    return literal(
        "\n".join(
            filter(
                None,
                [
                    ", ".join(first),
                    textwrap.fill(", ".join(v.replace(" ", "\xa0") for v in values), 40),
                ],
            )
        )
    )


def _species(folder: Folder, row: Any, available: Any) -> list[str]:
    """What the study looks at, or else the last few species."""
    scored = [row[f"{stage}.species"] for stage in folder.stages("modes", "accuracy")]
    room = _MAX_SPECIES if folder.run["rows"] == 1 else 1
    return list(dict.fromkeys(scored))[:room] or list(available.unique())[-room:]


def shapes_figure(folder: Folder) -> Drawn | None:
    if not (examples := _examples(folder)):
        return None
    table = folder.tidy("distributions", [row["point"] for row, _ in examples])
    times = folder.tidy("by_time", [row["point"] for row, _ in examples])
    shown = [
        (row, heading, name)
        for row, heading in examples
        for name in _species(folder, row, table[table["point"] == row["point"]]["species"])
    ]
    figure, axes = panels(
        len(shown), 2 if len(shown) == 4 else 3, 4.8 if len(shown) == 4 else 3.4, 2.8
    )
    for ax, (row, heading, name) in zip(axes, shown, strict=True):
        laws = table[
            (table["point"] == row["point"])
            & (table["species"] == name)
            & np.isfinite(table["count"])
        ]
        # A heading's type is the one at the time when the modes were counted.
        counted = times[
            (times["point"] == row["point"]) & times["stage"].isin(folder.stages("modes")[:1])
        ]
        time = (counted if len(counted) else laws)["time"].max()
        laws = laws[laws["time"] == time]
        ax.set(title=heading, xlabel=literal(f"{name}, {time_label(time)}"), ylabel="probability")
        if len(laws):
            _draw_laws(ax, folder, row, laws)
    shared_legend(figure)
    caption = f"{len(examples)} of {folder.results['point'].nunique():,} points."
    if folder.stages("modes"):
        caption += " Type I has one mode, at 1; II, at 0; III, above 1."
        caption += " Type IV has one at 0 and one more."
    return Drawn("Distributions", caption, figure)


def _draw_laws(ax: Any, folder: Folder, row: Any, laws: Any) -> None:
    low, high = np.quantile(
        laws["count"], [0.0002, 0.9995], weights=laws["probability"], method="inverted_cdf"
    )
    if (laws["count"] % 1 == 0).all():
        low, width = 0 if 0 <= low < 0.3 * high else low, np.ceil((high - low + 1) / _MAX_BINS)
        edges = np.arange(low, high + 2 * width, width) - 0.5
    else:
        edges = np.histogram_bin_edges([low, high], 40)
    centres = (edges[1:] + edges[:-1]) / 2
    for stage, law in laws.groupby("stage", sort=False):
        heights = np.histogram(law["count"], edges, weights=law["probability"])[0]
        kind = folder.run["stages"][stage]["kind"]
        named = "" if len(folder.stages(kind)) == 1 else f" ({stage})"
        if kind == "simulate":
            ax.stairs(heights, edges, fill=True, color=GREY, alpha=0.8, label=f"histogram{named}")
        elif kind == "fit":
            ax.plot(
                centres, heights, color=None if named else BLUE, linewidth=2, label=f"NN-CME{named}"
            )
        else:
            label = (
                "larger simulation" if row.get(f"{stage}.reference") == "simulated" else "exact law"
            )
            ax.plot(centres, heights, "o", markersize=2.8, color=VERMILION, label=label, zorder=3)
    ax.set_ylim(bottom=0)
    if len(centres) < 12:
        ax.set_xticks(centres)


def courses_figure(folder: Folder) -> Drawn | None:
    examples, stages = _examples(folder), folder.stages("simulate", "exact")
    if not examples:
        return None
    table = folder.tidy("by_time", [row["point"] for row, _ in examples])
    table = table[(table["stage"] == stages[0]) & np.isfinite(table["time"])]
    if table["time"].nunique() < 2:
        return None
    species = list(table["species"].unique())[-_MAX_SPECIES:]
    figure, axes = panels(len(species), 3, 3.4, 2.8)
    for ax, name in zip(axes, species, strict=True):
        for row, heading in examples:
            course = table[(table["point"] == row["point"]) & (table["species"] == name)]
            mean, sd = (course[course["metric"] == metric] for metric in ("mean", "sd"))
            (line,) = ax.plot(
                mean["time"], mean["value"], label=heading.replace("\n", ": ") or None
            )
            band = mean["value"].to_numpy() + np.outer([-1, 1], sd["value"])
            ax.fill_between(mean["time"], *band, color=line.get_color(), alpha=0.15, linewidth=0)
        ax.set(xlabel="time", ylabel=literal(name))
    shared_legend(figure, 2)
    return Drawn(
        "Through time",
        f"The mean from {stages[0]}, with one standard deviation on each side.",
        figure,
    )
