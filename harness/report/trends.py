"""The main metrics against each thing that the study varies."""

from ..folder import Folder
from ..plan import column_name
from .style import Drawn, literal, panels, scale_of

_MAX_SETTINGS = 4


def trends_figure(folder: Folder) -> Drawn | None:
    file, rows = folder.study.file, folder.ok
    blocks_of: dict[str, list[int]] = {}
    for index, block in enumerate(file.design):
        for key in (*block.vary, *file.cross):
            blocks_of.setdefault(column_name(key), []).append(index)
    settings = [key for key in blocks_of if rows[key].nunique() > 1][:_MAX_SETTINGS]
    if not settings:
        return None
    first = folder.stages("simulate", "exact")[0]
    means = [column for column in rows if column.startswith(f"{first}.mean.")]
    scored = [
        f"{first}.mean.{rows[f'{stage}.species'].iloc[0]}"
        for stage in folder.stages("modes", "accuracy")
    ]
    metrics = [column for column in scored if column in means][:1] or means[-1:]
    metrics += [f"{stage}.hellinger" for stage in folder.stages("accuracy")[:2]]
    figure, axes = panels(len(settings) * len(metrics), len(settings), 3.3, 2.5)
    for ax, (metric, key) in zip(axes, [(m, k) for m in metrics for k in settings], strict=True):
        shown = rows[rows["block"].isin(blocks_of[key])].dropna(subset=[key, metric])
        numeric = shown[key].dtype.kind in "if"
        ax.scatter(shown[key] if numeric else shown[key].map(literal), shown[metric], s=10)
        ax.set(xlabel=literal(key), ylabel=literal(metric))
        if len(shown):
            ax.set_yscale(scale_of(shown[metric]))
        if len(shown) and numeric:
            ax.set_xscale(scale_of(shown[key]))
    return Drawn("Against what was varied", "Each mark is one row of the results.", figure)
