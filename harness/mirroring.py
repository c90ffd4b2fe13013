"""A study and its rows as MLflow runs."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ..sweeps.stages import digest
from ..tracking.mirror import Mirror, Run
from .findings import study_metrics
from .folder import Folder


def parent_run(run: Mapping[str, Any]) -> Run:
    tags = {f"version.{name}": value for name, value in run["versions"].items()}
    tags |= {f"hardware.{name}": value for name, value in run["hardware"].items()}
    return Run(run["key"], run["name"], {name: run[name] for name in ("seed", "rows")}, tags=tags)


def child_run(
    row: Mapping[str, Any], run: Mapping[str, Any], losses: Mapping[str, list[float]]
) -> Run:
    row = {name: value for name, value in row.items() if not pd.isna(value)}
    params, metrics, tags = {"study.seed": run["seed"]}, {}, {}
    for name, value in row.items():
        if (
            name in run["settings"]
            or name in ("point", "repeat", "block")
            or name.endswith(".seed")
        ):
            params[name] = value
        elif isinstance(value, str):
            tags[name] = value
        else:
            metrics[name] = float(value)
    name = f"point {row['point']}" + (f", repeat {row['repeat']}" if row["repeat"] else "")
    key = digest([row["point"], row["repeat"], row["key"]])
    series = {f"{stage}.loss": curve for stage, curve in losses.items()}
    return Run(key, name, params, metrics, tags, row["status"] == "failed", series)


def finish_mirror(mirror: Mirror, folder: Folder) -> str | None:
    names = ["report.html", "figures", "results.csv", folder.STUDY]
    artifacts = [folder.path / name for name in names if (folder.path / name).exists()]
    return mirror.finish(study_metrics(folder), artifacts)


def sync(path: Path) -> str | None:
    """Bring a finished folder's MLflow store up to date. Gives the reason if it could not."""
    folder, losses = Folder(path), defaultdict(dict)
    if (path / "training.parquet").exists():
        curves: Any = pd.read_parquet(path / "training.parquet").groupby(
            ["point", "repeat", "stage"]
        )
        for (point, repeat, stage), curve in curves["loss"]:
            losses[point, repeat][stage] = curve.tolist()
    with Mirror(path, parent_run(folder.run)) as mirror:
        for row in folder.results.to_dict("records"):
            mirror.add(child_run(row, folder.run, losses[row["point"], row["repeat"]]))
        return finish_mirror(mirror, folder)
