"""Reading a finished output folder."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..kernels.errors import InputError
from .results import TIDY_TABLES
from .study import Study, load_study


class Folder:
    STUDY = "resolved-study.yaml"
    RUN = "run.json"
    TRADEOFFS = "tradeoffs.csv"
    # What a run writes beside `store/`.
    NAMES = (
        *(STUDY, RUN, TRADEOFFS, "report.html", "figures", "mlflow.db", "mlflow-artifacts"),
        *(f"{name}.{kind}" for name in ("results", *TIDY_TABLES) for kind in ("parquet", "csv")),
    )

    def __init__(self, path: Path) -> None:
        self.path = path
        if not (path / self.RUN).exists():
            raise InputError(
                f"the run in '{path}' has not finished. Run its study again to resume it."
            )
        self.run: dict[str, Any] = json.loads((path / self.RUN).read_bytes())
        self.results: Any = pd.read_parquet(path / "results.parquet")

    @cached_property
    def study(self) -> Study:
        return load_study(self.path / self.STUDY)

    @cached_property
    def ok(self) -> Any:
        return self.results[self.results["status"] == "ok"]

    def stages(self, *kinds: str) -> list[str]:
        """The stages of these kinds that gave a result somewhere."""
        stages = self.run["stages"].items()
        return [
            name
            for name, stage in stages
            if stage["kind"] in kinds and f"{name}.seconds" in self.results
        ]

    def sources(self, stage: str | None) -> list[str]:
        """A stage, the one that it reads, and so on."""
        return [stage, *self.sources(self.run["stages"][stage]["from"])] if stage else []

    def tidy(self, name: str, points: list[int]) -> Any:
        """The first repeat of some points in a tidy table."""
        filters = [("point", "in", points), ("repeat", "==", 0)]
        return pd.read_parquet(self.path / f"{name}.parquet", filters=filters)
