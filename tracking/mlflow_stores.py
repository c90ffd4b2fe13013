"""The two kinds of MLflow store: a folder's own SQLite file, and whatever a tracking URI names."""

import math
import os
import re
import shutil
import sqlite3
import time
import uuid
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

from .files import write_atomically
from .mirror import Run

KEY, PARENT = "delaysweep.key", "mlflow.parentRunId"
_MAX_TEXT = 5000
# A longer series is thinned.
_MAX_SERIES = 250

# A name, a value and a step.
Metrics = list[tuple[str, float, int]]


@dataclass(frozen=True)
class Entry:
    """A run, with nothing in it that MLflow would refuse or alter."""

    name: str
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: Metrics

    @staticmethod
    def of(run: Run, tags: dict[str, str], status: str) -> "Entry":
        metrics = [(key, value, 0) for key, value in run.metrics.items() if key not in run.series]
        for key, values in run.series.items():
            steps = range(len(values) - 1, -1, -math.ceil(len(values) / _MAX_SERIES))
            metrics += [(key, values[step], step) for step in reversed(steps)]
        # MLflow would turn an infinity into 1.8e308.
        metrics = [(_safe(key), x, step) for key, x, step in metrics if math.isfinite(x)]
        texts = [
            {_safe(key): str(value)[:_MAX_TEXT] for key, value in each.items()}
            for each in (run.params, {**tags, **run.tags, KEY: run.key})
        ]
        return Entry(run.name, status, texts[0], texts[1], metrics)


@cache
def _safe(key: str) -> str:
    """One key that MLflow rejects, such as `mean.A + B`, would lose its whole batch."""
    return re.sub(r"[^\w.-]", "_", key)[:250]


def _now() -> int:
    return int(time.time() * 1000)


class MlflowStore(Protocol):
    def find(self, tag: str, value: str) -> dict[str, tuple[str, str]]:
        """The id and status of the runs with this tag, by their keys."""
        ...

    def create(self, entries: list[Entry]) -> list[str]: ...

    def set_status(self, run_id: str, status: str) -> None: ...

    def delete(self, run_id: str) -> None: ...

    def attach(self, run_id: str, metrics: Metrics, artifacts: list[Path]) -> None: ...


class ServerStore:
    def __init__(self, folder: Path, experiment: str) -> None:
        # A request that MLflow repeated could make a run twice. The writer does the retrying.
        os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
        from mlflow import MlflowClient

        self.client = MlflowClient(uri := os.environ["MLFLOW_TRACKING_URI"])
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or experiment
        # A bare database would put artifacts under the current folder.
        served = uri.startswith(("http", "databricks"))
        artifacts = None if served else (folder / "mlflow-artifacts").as_uri()
        found = self.client.get_experiment_by_name(name)
        self.id = found.experiment_id if found else self.client.create_experiment(name, artifacts)

    def find(self, tag: str, value: str) -> dict[str, tuple[str, str]]:
        found, token = {}, None
        while True:
            page = self.client.search_runs([self.id], f"tags.`{tag}` = '{value}'", page_token=token)
            found |= {r.data.tags.get(KEY): (r.info.run_id, r.info.status) for r in page}
            if not (token := page.token):
                return found

    def create(self, entries: list[Entry]) -> list[str]:
        ids = []
        for entry in entries:
            ids.append(self.client.create_run(self.id, None, entry.tags, entry.name).info.run_id)
            self._log(ids[-1], entry.metrics, entry.params)
            self.set_status(ids[-1], entry.status)
        return ids

    def _log(self, run_id: str, metrics: Metrics, params: dict[str, str]) -> None:
        from mlflow.entities import Metric, Param

        logged = [Metric(key, value, _now(), step) for key, value, step in metrics]
        self.client.log_batch(run_id, logged, [Param(*pair) for pair in params.items()])

    def set_status(self, run_id: str, status: str) -> None:
        (self.client.update_run if status == "RUNNING" else self.client.set_terminated)(
            run_id, status
        )

    def delete(self, run_id: str) -> None:
        self.client.delete_run(run_id)

    def attach(self, run_id: str, metrics: Metrics, artifacts: list[Path]) -> None:
        self._log(run_id, metrics, {})
        for path in artifacts:
            if path.is_dir():
                self.client.log_artifacts(run_id, str(path), path.name)
            else:
                self.client.log_artifact(run_id, str(path))


class FileStore:
    """MLflow makes the tables, and rows go straight into them. Its client takes seconds to start
    and writes 60 runs a second, which would be most of a short command or a large sweep."""

    def __init__(self, folder: Path, experiment: str, cache: Path) -> None:
        path, self.artifacts = folder / "mlflow.db", folder / "mlflow-artifacts"
        if not path.exists():
            empty = _empty_store(cache)
            write_atomically(path, lambda scratch: shutil.copyfile(empty, scratch))
        self.db, uri = sqlite3.connect(path, timeout=60), self.artifacts.as_uri()
        self.db.execute("PRAGMA cache_size = -100000")
        with self.db:
            query = "SELECT experiment_id, artifact_location FROM experiments WHERE name = ?"
            if not self.db.execute(query, [experiment]).fetchone():
                columns = "name artifact_location lifecycle_stage creation_time last_update_time"
                self._insert("experiments", columns, [(experiment, uri, "active", _now(), _now())])
            self.id, old = self.db.execute(query, [experiment]).fetchone()
            # MLflow keeps whole paths, so a copied folder would show the original's artifacts.
            moved = (("experiments", "artifact_location"), ("runs", "artifact_uri")) * (old != uri)
            for table, name in moved:
                self.db.execute(f"UPDATE {table} SET {name} = replace({name}, ?, ?)", (old, uri))

    def _insert(self, table: str, columns: str, rows: list[Any]) -> None:
        names = columns.split()
        marks = ", ".join("?" * len(names))
        self.db.executemany(f"REPLACE INTO {table} ({', '.join(names)}) VALUES ({marks})", rows)

    def find(self, tag: str, value: str) -> dict[str, tuple[str, str]]:
        rows = self.db.execute(
            "SELECT own.value, run_uuid, status FROM runs JOIN tags AS own USING (run_uuid) JOIN "
            "tags USING (run_uuid) WHERE own.key = ? AND tags.key = ? AND tags.value = ? AND "
            "experiment_id = ? AND lifecycle_stage = 'active'",
            (KEY, tag, value, self.id),
        )
        return {key: (run_id, status) for key, run_id, status in rows}

    def create(self, entries: list[Entry]) -> list[str]:
        # Ids that rise keep the tables' indices cheap to extend.
        stem, now, uri = (
            f"{time.time_ns():016x}{uuid.uuid4().hex[:12]}",
            _now(),
            self.artifacts.as_uri(),
        )
        runs = {f"{stem}{number:04x}": entry for number, entry in enumerate(entries)}
        fixed = now, now, self.id, "active", "UNKNOWN", "", "", "", "unknown"
        with self.db:
            self._insert(
                "runs",
                "run_uuid name status artifact_uri start_time end_time experiment_id "
                "lifecycle_stage source_type source_name entry_point_name source_version user_id",
                [(i, e.name, e.status, f"{uri}/{i}/artifacts", *fixed) for i, e in runs.items()],
            )
            params = [(i, *pair) for i, entry in runs.items() for pair in entry.params.items()]
            tags = [(i, *pair) for i, entry in runs.items() for pair in entry.tags.items()]
            tags += [(i, "mlflow.runName", entry.name) for i, entry in runs.items()]
            self._insert("params", "run_uuid key value", params)
            self._insert("tags", "run_uuid key value", tags)
            self._log([(i, *metric) for i, entry in runs.items() for metric in entry.metrics])
        return [*runs]

    def _log(self, metrics: list[Any]) -> None:
        now = _now()
        rows = [(*metric, now, False) for metric in metrics]
        # A series is in order, so its last step is the one that stays as the latest.
        for table in ("metrics", "latest_metrics"):
            self._insert(table, "run_uuid key value step timestamp is_nan", rows)

    def _update(self, run_id: str, **values: Any) -> None:
        with self.db:
            changes = ", ".join(f"{name} = ?" for name in values)
            self.db.execute(
                f"UPDATE runs SET {changes} WHERE run_uuid = ?", (*values.values(), run_id)
            )

    def set_status(self, run_id: str, status: str) -> None:
        self._update(run_id, status=status, end_time=None if status == "RUNNING" else _now())

    def delete(self, run_id: str) -> None:
        self._update(run_id, lifecycle_stage="deleted", deleted_time=_now())

    def attach(self, run_id: str, metrics: Metrics, artifacts: list[Path]) -> None:
        with self.db:
            self._log([(run_id, *metric) for metric in metrics])
        (directory := self.artifacts / run_id / "artifacts").mkdir(parents=True, exist_ok=True)
        for path in artifacts:
            if path.is_dir():
                shutil.copytree(path, directory / path.name, dirs_exist_ok=True)
            else:
                shutil.copyfile(path, directory / path.name)


def _empty_store(cache: Path) -> Path:
    def make(scratch: Path) -> None:
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        store = SqlAlchemyStore(f"sqlite:///{quote(str(scratch))}", "mlflow-artifacts:/")
        store.engine.dispose()

    if not (path := cache.resolve() / f"mlflow-{version('mlflow')}.db").exists():
        cache.mkdir(parents=True, exist_ok=True)
        write_atomically(path, make)
    return path
