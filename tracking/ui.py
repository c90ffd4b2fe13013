"""MLflow's own pages, on loopback."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .mirror import OFFLINE

_HOST = "127.0.0.1"


def serve(database: Path, port: int, ready: Callable[[str], Any]) -> None:
    """Until interrupted. It raises OSError if the port is taken or the server ends."""
    # Otherwise someone else's server on this port would pass for ours.
    socket.create_server((_HOST, port)).close()
    command = [sys.executable, "-m", "mlflow", "server", "--host", _HOST, "--port", str(port)]
    command += [
        "--workers",
        "1",
        "--backend-store-uri",
        f"sqlite:///{quote(str(database.resolve()))}",
    ]
    settings = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_")} | OFFLINE
    settings["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    with tempfile.TemporaryDirectory() as scratch, (log := Path(scratch, "log")).open("w") as file:
        server = subprocess.Popen(
            command, env=settings, cwd=scratch, stdout=file, stderr=file, start_new_session=True
        )
        try:
            while server.poll() is None and not _listening(port):
                time.sleep(0.1)
            if server.poll() is None:
                ready(f"http://{_HOST}:{port}/#/experiments/{_last_experiment(database)}/runs")
            server.wait()
            raise OSError(" ".join(log.read_text().strip().splitlines()[-1:]) or "the server ended")
        except KeyboardInterrupt:
            pass
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _last_experiment(database: Path) -> int:
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("SELECT max(experiment_id) FROM experiments").fetchone()[0]


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
