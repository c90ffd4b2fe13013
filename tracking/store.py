"""The records in an output folder. They are the truth: every other file there is made from them."""

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from .files import write_atomically, write_text

FORMAT = 1

_SCHEMA = pa.schema(
    [
        ("key", pa.string()),
        ("error", pa.string()),
        ("seconds", pa.float64()),
        ("metrics", pa.string()),
        ("tables", pa.map_(pa.string(), pa.large_binary())),
    ]
)


class FolderError(Exception):
    """The folder cannot be used, and nothing in it has been changed."""


@dataclass(frozen=True)
class Record:
    """What one stage gave at one point. `tables` are Arrow streams, and are read on request."""

    key: str
    error: str | None
    seconds: float
    metrics: dict[str, Any]
    tables: Mapping[str, bytes] = field(default_factory=dict, repr=False)


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def unpack(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def check_format(folder: Path) -> None:
    try:
        version = json.loads((folder / "store" / "format.json").read_bytes())["format"]
    except (OSError, ValueError, KeyError):
        raise FolderError(f"'{folder}' is not a delaysweep output folder.") from None
    if version > FORMAT:
        raise FolderError(
            f"'{folder}' has format {version}, and this delaysweep reads up to {FORMAT}. "
            "Upgrade it."
        )


@contextmanager
def claim(folder: Path, reserved: Iterable[str] = ()) -> Iterator[None]:
    """Be the only writer of a folder, making it if need be.

    A folder that is not ours yet must hold nothing under the `reserved` names, as those get
    overwritten.
    """
    marker = folder / "store" / "format.json"
    try:
        if not marker.exists():
            if taken := [name for name in reserved if (folder / name).exists()]:
                raise FolderError(
                    f"'{folder}' is not a delaysweep output folder, and its {taken[0]} would be "
                    "overwritten. Choose another folder."
                )
            marker.parent.mkdir(parents=True, exist_ok=True)
            write_text(marker, json.dumps({"format": FORMAT}))
        check_format(folder)
        lock = FileLock(marker.with_name("lock")).acquire(blocking=False)
    except Timeout:
        raise FolderError(
            f"another run is using '{folder}'. Wait, or choose another folder."
        ) from None
    except OSError as error:
        raise FolderError(
            f"'{folder}' cannot be written ({error.strerror}). Choose another."
        ) from None
    with lock:
        yield


class Store:
    """Records by key. Each batch is one Parquet file, and a later record replaces an earlier."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "store"
        self.records: dict[str, Record] = {}
        self._places: dict[str, tuple[Path, int]] = {}
        self._read_tables = lru_cache(maxsize=16)(
            lambda path: pq.ParquetFile(path).read(["tables"], use_threads=False).column(0)
        )
        self._batches = 0
        for path in sorted(self.folder.glob("batch-*.parquet")):
            try:
                rows = pq.ParquetFile(path).read(_SCHEMA.names[:-1], use_threads=False).to_pylist()
            except (OSError, pa.ArrowInvalid):
                raise FolderError(
                    f"'{path}' is damaged. Delete it, and its points will be run again."
                ) from None
            self._index(
                path, [Record(**row | {"metrics": json.loads(row["metrics"])}) for row in rows]
            )
            self._batches = int(path.stem.split("-")[1])

    def add(self, records: list[Record]) -> None:
        self._batches += 1
        path = self.folder / f"batch-{self._batches:09d}-{uuid.uuid4().hex[:8]}.parquet"
        rows = [
            vars(record)
            | {"metrics": json.dumps(record.metrics), "tables": [*record.tables.items()]}
            for record in records
        ]
        table = pa.Table.from_pylist(rows, _SCHEMA)
        write_atomically(
            path,
            lambda scratch: pq.write_table(
                table, scratch, compression="zstd", write_statistics=False
            ),
        )
        self._index(path, records)

    def load(self, key: str) -> Record:
        """The record with its tables."""
        path, row = self._places[key]
        return replace(self.records[key], tables=dict(self._read_tables(path)[row].as_py()))

    def _index(self, path: Path, records: list[Record]) -> None:
        for row, record in enumerate(records):
            self.records[record.key] = replace(record, tables={})
            self._places[record.key] = path, row
