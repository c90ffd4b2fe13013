"""The one process that writes a folder's MLflow store. `mirror.py` sends it lines of JSON."""

import json
import math
import re
import signal
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from .mirror import Run

_KEY = "delaysweep.key"
_PARENT = "mlflow.parentRunId"
_MAX_TEXT = 5000
# A longer series is thinned.
_MAX_SERIES = 250


class Writer:
    def __init__(self, folder: Path, parent: Run) -> None:
        self.client = MlflowClient(f"sqlite:///{quote(str(folder / 'mlflow.db'))}")
        found = self.client.get_experiment_by_name(parent.name)
        artifacts = (folder / "mlflow-artifacts").as_uri()
        if found and found.artifact_location != artifacts:
            _follow_move(folder / "mlflow.db", found.artifact_location, artifacts)
        self.experiment = (
            found.experiment_id if found else self.client.create_experiment(parent.name, artifacts)
        )
        self.parent = parent
        earlier = next(self._search(_KEY, parent.key), None)
        self.parent_id = earlier.info.run_id if earlier else self._create(parent, {})
        self.client.update_run(self.parent_id, "RUNNING")
        self._log(self.parent_id, parent.params, {})
        self.children = {
            run.data.tags[_KEY]: (run.info.run_id, run.info.status)
            for run in self._search(_PARENT, self.parent_id)
        }

    def add(self, child: Run) -> None:
        status = "FAILED" if child.failed else "FINISHED"
        if earlier := self.children.get(child.key):
            if earlier[1] == status:
                return
            # It was cut short, or has been tried again.
            self.client.delete_run(earlier[0])
        run_id = self._create(child, {**self.parent.tags, _PARENT: self.parent_id})
        self._log(run_id, child.params, child.metrics, child.series)
        self.client.set_terminated(run_id, status)

    def finish(self, metrics: dict[str, float], artifacts: list[str]) -> None:
        self._log(self.parent_id, {}, metrics)
        for path in map(Path, artifacts):
            if path.is_dir():
                self.client.log_artifacts(self.parent_id, str(path), path.name)
            else:
                self.client.log_artifact(self.parent_id, str(path))

    def _search(self, tag: str, value: str) -> Iterator[Any]:
        token = None
        while True:
            query = f"tags.`{tag}` = '{value}'"
            page = self.client.search_runs([self.experiment], query, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _create(self, run: Run, tags: dict[str, str]) -> str:
        tags = {
            _safe(key): value[:_MAX_TEXT]
            for key, value in {**tags, **run.tags, _KEY: run.key}.items()
        }
        return self.client.create_run(self.experiment, tags=tags, run_name=run.name).info.run_id

    def _log(
        self,
        run_id: str,
        params: dict[str, Any],
        metrics: dict[str, float],
        series: dict[str, list[float]] | None = None,
    ) -> None:
        now = int(time.time() * 1000)
        entries = [(key, value, 0) for key, value in metrics.items()]
        for key, values in (series or {}).items():
            steps = range(len(values) - 1, -1, -math.ceil(len(values) / _MAX_SERIES))
            entries += [(key, values[step], step) for step in reversed(steps)]
        self.client.log_batch(
            run_id,
            # MLflow would turn an infinity into 1.8e308.
            [Metric(_safe(key), x, now, step) for key, x, step in entries if math.isfinite(x)],
            [Param(_safe(key), str(value)[:_MAX_TEXT]) for key, value in params.items()],
        )


def _safe(key: str) -> str:
    """One key that MLflow rejects, such as `mean.A + B`, would lose its whole batch."""
    return re.sub(r"[^\w.-]", "_", key)[:250]


def _follow_move(database: Path, old: str, new: str) -> None:
    """MLflow keeps absolute paths, so a copied folder would write its artifacts to the original."""
    with closing(sqlite3.connect(database)) as connection, connection:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back SIGTERM: a store whose tables are half made cannot be opened again."""
    pending: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: pending.append(number))
    yield
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    if pending:
        sys.exit(1)


def main(folder: Path) -> None:
    messages = map(json.loads, sys.stdin.buffer)
    # A killed driver's writer may still be draining what it was sent.
    with FileLock(folder / "store" / "mlflow.lock"):
        writer, status = None, "KILLED"
        try:
            with _uninterrupted():
                writer = Writer(folder, Run(**next(messages)))
            for message in messages:
                if "child" not in message:
                    writer.finish(**message)
                    status = "FINISHED"
                    break
                writer.add(Run(**message["child"]))
        finally:
            if writer:
                writer.client.set_terminated(writer.parent_id, status)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
