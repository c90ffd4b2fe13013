"""How accurate the fits were, and where the time went."""

from ..folder import Folder
from .style import BLUE, GREY, Drawn, literal, panels, shared_legend

_CANDIDATES = {
    "hellinger": "NN-CME",
    "hellinger_histogram": "histogram",
    "hellinger_untrained": "untrained closure",
}


def accuracy_figure(folder: Folder) -> Drawn | None:
    stages = [s for s in folder.stages("accuracy") if f"{s}.hellinger_untrained" in folder.ok]
    if not stages or len(folder.ok) < 10:
        return None
    figure, axes = panels(len(stages), 2, 4.8, 2.8)
    for ax, stage in zip(axes, stages, strict=True):
        for (metric, label), dashes in zip(_CANDIDATES.items(), ["-", "--", ":"], strict=True):
            if f"{stage}.{metric}" in folder.ok:
                ax.ecdf(
                    folder.ok[f"{stage}.{metric}"].dropna().clip(lower=1e-6),
                    linestyle=dashes,
                    label=label,
                )
        ax.set(xscale="log", xlabel="Hellinger distance to the reference", ylabel="share of points")
        ax.set_title(literal(stage) if len(stages) > 1 else "")
    shared_legend(figure)
    return Drawn(
        "Accuracy", "The share of points within each distance. Further left is better.", figure
    )


def time_figure(folder: Folder) -> Drawn:
    overheads = {name: value for name, value in folder.run["seconds"].items() if value >= 0.005}
    seconds = folder.run["stage_seconds"] | overheads
    figure, (ax,) = panels(1, 1, 6.0, 0.3 * len(seconds) + 0.4)
    colours = [GREY if name in overheads else BLUE for name in seconds]
    bars = ax.barh([*map(literal, seconds)], seconds.values(), color=colours)
    ax.bar_label(bars, [f"{value:.3g} s" for value in seconds.values()], padding=3)
    ax.set(xlabel="seconds, summed over workers", xmargin=0.12)
    ax.invert_yaxis()
    caption = (
        "Stages (blue) count all the work in these results, whenever it was done. Overheads (grey) "
        f"are those of the last run that did any, which took {folder.run['wall_seconds']:.1f} s "
        "up to the drawing of this report."
    )
    return Drawn("Where the time went", caption, figure)
