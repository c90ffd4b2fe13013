"""Feeding the MLflow mirror without ever making a sweep wait for it.

The writer is a process of its own: MLflow's imports, threads and settings stay out of the user's
program, and its work out of the stages' timings.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

# Without these, MLflow contacts outside hosts.
_OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


@dataclass(frozen=True)
class Run:
    """`key` names the run for good: sending it again changes nothing, unless it had failed."""

    key: str
    name: str
    params: dict[str, Any]
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    failed: bool = False
    series: dict[str, list[float]] = field(default_factory=dict)


class Mirror:
    """A parent run in `folder`/mlflow.db, and its children."""

    def __init__(self, folder: Path, parent: Run) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._writer = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.mlflow_writer", str(folder.resolve())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            env=os.environ | _OFFLINE,
            # Out of reach of Ctrl-C, so that it stops between runs and not within one.
            start_new_session=True,
        )
        self._sender = ThreadPoolExecutor(1)
        self._send(asdict(parent))

    def add(self, child: Run) -> None:
        self._send({"child": vars(child)})

    def finish(self, metrics: dict[str, float], artifacts: list[Path]) -> str | None:
        """Wait for the mirror to catch up. Gives the reason if it could not."""
        self._send({"metrics": metrics, "artifacts": [str(path.resolve()) for path in artifacts]})
        self._sender.shutdown()
        if self._writer.wait() == 0:
            return None
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else f"its writer ended with status {self._writer.returncode}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.terminate()
        self._writer.wait()
        self._sender.shutdown(cancel_futures=True)
        self._errors.close()
        with suppress(OSError):
            assert self._writer.stdin
            self._writer.stdin.close()

    def _send(self, message: dict[str, Any]) -> None:
        def write() -> None:
            assert self._writer.stdin
            self._writer.stdin.write(json.dumps(message).encode() + b"\n")
            self._writer.stdin.flush()

        # If the writer has died, `finish` says why.
        self._sender.submit(write)
