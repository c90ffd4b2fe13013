"""The tables in an output folder, made from its records."""

import hashlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..tracking.files import write_atomically
from ..tracking.store import Store, unpack
from .plan import Job

TIDY_TABLES = (
    "distributions",
    "by_time",
    "joint",
    "trajectories",
    "training",
    "propensities",
    "timecourses",
    "networks",
)
# A longer tidy table is written as Parquet only.
MAX_CSV_ROWS = 100_000


def result_row(job: Job, store: Store) -> dict[str, Any]:
    errors, metrics = [], {}
    for step in job.steps:
        record = store.records.get(step.key)
        if record is not None and record.error is not None:
            errors.append(f"{step.name}: {record.error}")
        elif record is not None:
            values = record.metrics | {"seconds": record.seconds}
            if step.stage.kind in ("fit", "identify"):
                values["record"] = step.key
            metrics |= {f"{step.name}.{name}": value for name, value in values.items()}
    key = hashlib.sha256(" ".join(f"{step.name} {step.key}" for step in job.steps).encode())
    head = {"point": job.point, "repeat": job.repeat, "status": "failed" if errors else "ok"}
    head |= {"error": " ".join(errors), "block": job.block}
    columns = {name: _cell(value) for name, value in job.columns.items()}
    return head | columns | metrics | {"key": key.hexdigest()[:16]}


def loss_curves(job: Job, store: Store) -> dict[str, list[float]]:
    """By stage."""
    fits = [step for step in job.steps if step.stage.kind == "fit" and step.key in store.records]
    tables = {step.name: store.load(step.key).tables.get("training") for step in fits}
    return {name: unpack(data)["loss"].to_pylist() for name, data in tables.items() if data}


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        return ", ".join(k if k == v else f"{k} = {v}" for k, v in value.items())
    return " ".join(str(_cell(each)) for each in value) if isinstance(value, tuple) else value


def results_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """A column keeps its type when failed points leave gaps in it."""
    # Settings first, then metrics, though the first row may lack some of either.
    names = sorted(
        dict.fromkeys(k for row in rows for k in row), key=lambda k: (k == "key", "." in k)
    )
    columns = {}
    for name in names:
        values = [row.get(name) for row in rows]
        kinds = {type(value) for value in values if value is not None}
        if kinds in ({bool}, {int}):
            plain = None not in values
            columns[name] = np.array(values) if plain else pd.array(values)
        elif kinds <= {int, float}:
            columns[name] = np.array(values, dtype=float)
        else:
            columns[name] = [value if value is None else str(value) for value in values]
    return pd.DataFrame(columns)


def write_results(folder: Path, frame: pd.DataFrame, jobs: list[Job], store: Store) -> None:
    write_atomically(folder / "results.parquet", lambda path: frame.to_parquet(path, index=False))
    write_csv(folder / "results.csv", frame)
    parts: dict[str, list[pa.Table]] = defaultdict(list)
    # Stage by stage, which is the order that the records lie in.
    for position in range(len(jobs[0].steps)):
        for job in jobs:
            step = job.steps[position]
            if step.key in store.records:
                for name, data in store.load(step.key).tables.items():
                    if name in TIDY_TABLES:
                        parts[name].append(_labelled(unpack(data), job, step.name))
    for name in TIDY_TABLES:
        parquet, csv = folder / f"{name}.parquet", folder / f"{name}.csv"
        # What an earlier form of the study left must not pass for this one's.
        csv.unlink(missing_ok=True)
        if not parts[name]:
            parquet.unlink(missing_ok=True)
            continue
        table = pa.concat_tables(parts[name], promote_options="default").sort_by(
            [("point", "ascending"), ("repeat", "ascending")]
        )
        write_atomically(
            parquet, lambda path, table=table: pq.write_table(table, path, compression="zstd")
        )
        if table.num_rows <= MAX_CSV_ROWS:
            write_csv(csv, table.to_pandas())


def _labelled(table: pa.Table, job: Job, stage: str) -> pa.Table:
    for name, value in (("stage", stage), ("repeat", job.repeat), ("point", job.point)):
        table = table.add_column(0, name, pa.repeat(value, table.num_rows))
    return table


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    safe = frame.copy()
    for name in text:
        safe[name] = frame[name].str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
    write_atomically(path, lambda scratch: safe.to_csv(scratch, index=False))
