"""The records in an output folder. They are the truth: every other file there is made from them."""

import json
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from .files import write_atomically, write_text

FORMAT = 1
# `in_use` holds the lock for an instant, which must not turn a run away.
_PROBE_SECONDS = 0.3

_SCHEMA = pa.schema(
    [
        ("key", pa.string()),
        ("error", pa.string()),
        ("seconds", pa.float64()),
        ("metrics", pa.string()),
        ("tables", pa.map_(pa.string(), pa.large_binary())),
    ]
)


_NONE: Mapping[str, bytes] = {}


class FolderError(Exception):
    """The folder cannot be used, and nothing in it has been changed."""


@dataclass(frozen=True, slots=True)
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
def claim(folder: Path, reserved: Collection[str] = ()) -> Iterator[None]:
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
        lock = FileLock(marker.with_name("lock")).acquire(timeout=_PROBE_SECONDS)
    except Timeout:
        raise FolderError(
            f"another run is using '{folder}'. Wait, or choose another folder."
        ) from None
    except OSError as error:
        raise FolderError(
            f"'{folder}' cannot be written ({error.strerror}). Choose another."
        ) from None
    with lock:
        # What a killed run was writing.
        for scratch in (
            *marker.parent.glob(".*.part"),
            *(s for name in reserved for s in folder.glob(f".{name}.*.part")),
        ):
            scratch.unlink()
        yield


def in_use(folder: Path) -> bool:
    try:
        with FileLock(folder / "store" / "lock").acquire(blocking=False):
            return False
    except Timeout:
        return True


class Store:
    """Records by key. Each batch is one Parquet file, and a later record replaces an earlier."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "store"
        self.records: dict[str, Record] = {}
        self._places: dict[str, tuple[Path, int]] = {}
        self._read_tables = lru_cache(maxsize=16)(
            lambda path: pq.ParquetFile(path).read(["tables"], use_threads=False).column(0)
        )
        self.batches = 0
        for path in sorted(self.folder.glob("batch-*.parquet")):
            try:
                table = pq.ParquetFile(path).read(_SCHEMA.names[:-1], use_threads=False)
            except (OSError, pa.ArrowInvalid):
                raise FolderError(
                    f"'{path}' is damaged. Delete it, and its points will be run again."
                ) from None
            self._index(path, *table.to_pydict().values())
            self.batches = int(path.stem.split("-")[1])

    def add(self, records: list[Record]) -> None:
        self.batches += 1
        path = self.folder / f"batch-{self.batches:09d}-{uuid.uuid4().hex[:8]}.parquet"
        rows = [
            (r.key, r.error, r.seconds, json.dumps(r.metrics), [*r.tables.items()]) for r in records
        ]
        columns = [*zip(*rows, strict=True)]
        table = pa.table(columns, schema=_SCHEMA)
        write_atomically(
            path,
            lambda scratch: pq.write_table(
                table, scratch, compression="zstd", write_statistics=False
            ),
        )
        self._index(path, *columns[:-1])

    def load(self, key: str) -> Record:
        """The record with its tables."""
        (path, row), record = self._places[key], self.records[key]
        tables = dict(self._read_tables(path)[row].as_py())
        return Record(key, record.error, record.seconds, record.metrics, tables)

    def _index(self, path: Path, keys: Any, errors: Any, seconds: Any, metrics: Any) -> None:
        # Parsed together, a batch's metrics share one copy of each name.
        parsed = json.loads(f"[{','.join(metrics)}]")
        for row, values in enumerate(zip(keys, errors, seconds, parsed, strict=True)):
            self.records[values[0]], self._places[values[0]] = Record(*values, _NONE), (path, row)
