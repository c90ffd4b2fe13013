"""Reading a finished output folder."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..kernels.errors import InputError
from ..kernels.parser import suggest
from ..tracking.store import Store, unpack
from .plan import column_name
from .results import TIDY_TABLES
from .study import Study, load_study

if TYPE_CHECKING:
    from .identification.found import Identified
    from .inferred import Inference


class Folder:
    STUDY = "resolved-study.yaml"
    RUN = "run.json"
    TRADEOFFS = "tradeoffs.csv"
    MODEL, DRAWS = "found-model.yaml", "draws.nc"
    BEST, OPTUNA = "best-study.yaml", "optuna.db"
    TABLES = tuple(f"{name}.{kind}" for name in TIDY_TABLES for kind in ("parquet", "csv"))
    OF_CAMPAIGNS = (BEST, OPTUNA, "trials.parquet", "trials.csv", "shared.csv")
    # What a run writes beside `store/`.
    NAMES = (STUDY, RUN, TRADEOFFS, MODEL, DRAWS, *TABLES, *OF_CAMPAIGNS, "report.html", "figures")
    NAMES += ("results.parquet", "results.csv", "mlflow.db", "mlflow-artifacts")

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

    @cached_property
    def trials(self) -> Any:
        return pd.read_parquet(self.path / "trials.parquet")

    def varied(self, *blocks: int) -> list[str]:
        """The columns that these blocks, or else any, are spread over."""
        file = self.study.file
        each = self.run.get("varied") or [
            [*map(column_name, (*block.vary, *file.cross))] for block in file.design
        ]
        return list(
            dict.fromkeys(key for block in blocks or range(len(each)) for key in each[block])
        )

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

    def record(self, kind: str, point: int, repeat: int, stage: str | None) -> dict[str, Any]:
        """The stored tables of a stage of this kind, by default the first, at one row."""
        stages = self.stages(kind)
        if not stages or (stage := stage or stages[0]) not in stages:
            raise InputError(
                f"'{self.path}' has no such {kind} stage. {suggest(str(stage), stages)}"
            )
        rows = self.results.query("point == @point and repeat == @repeat")
        keys = rows.get(f"{stage}.record", rows["key"][:0]).dropna()
        if keys.empty:
            raise InputError(
                f"'{self.path}' holds nothing from {stage} at point {point}, repeat {repeat}."
            )
        return self.tables(keys.item())

    def tables(self, key: str) -> dict[str, Any]:
        return {name: unpack(data) for name, data in self._store.load(key).tables.items()}

    @cached_property
    def _store(self) -> Store:
        return Store(self.path)

    @cached_property
    def identified(self) -> "Identified | None":
        """What the first identify stage found at the first row that did not fail."""
        if not self.stages("identify") or self.ok.empty:
            return None
        from .identification.records import from_tables

        first = self.ok.iloc[0]
        return from_tables(self.record("identify", first["point"], first["repeat"], None))

    @cached_property
    def inference(self) -> "Inference | None":
        """What the first fit stage that estimates found at the first row that did not fail."""
        stages = [stage for stage in self.stages("fit") if f"{stage}.cells" in self.ok]
        if not stages or (rows := self.ok.dropna(subset=f"{stages[0]}.cells")).empty:
            return None
        from .nncme_files import load_nncme

        return load_nncme(
            self.path, rows["point"].iloc[0], rows["repeat"].iloc[0], stages[0]
        ).inference

    def freed(self, stage: str) -> list[str]:
        prefix = f"{stage}.estimate."
        return [name.removeprefix(prefix) for name in self.results if name.startswith(prefix)]

    def tidy(self, name: str, points: list[int]) -> Any:
        """The first repeat of some points in a tidy table."""
        filters = [("point", "in", points), ("repeat", "==", 0)]
        return pd.read_parquet(self.path / f"{name}.parquet", filters=filters)
