"""MLFLOW_TRACKING_URI, against the real server that `delaysweep ui` starts."""

import signal
import socket
import subprocess

import psutil
import pytest
from helpers import COMMAND, assert_gone, mlflow_runs

from delaysweep.harness import run_study
from delaysweep.harness.cli import main
from delaysweep.tracking.mlflow_writer import without_secrets

STUDY = {"model": "bursty", "repeats": 5, "stages": {"simulate": {"times": [50], "paths": 100}}}


def test_a_server_that_was_down_is_filled_in_without_duplicates_or_secrets(tmp_path, monkeypatch):
    run_study(STUDY | {"name": "host"}, host := tmp_path / "host", workers=0, progress=False)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://alice:hunter2@127.0.0.1:{port}")
        with pytest.warns(UserWarning, match="the MLflow server is behind, with 0 of 5") as warned:
            results = run_study(STUDY, out := tmp_path / "out", workers=0, progress=False)
    assert "hunter2" not in str(warned[0].message) and len(mlflow_runs(out, monkeypatch)[2]) == 5

    with subprocess.Popen(
        [*COMMAND, "ui", host, "--port", str(port)], stdout=subprocess.PIPE, text=True
    ) as ui:
        try:
            assert f"http://127.0.0.1:{port}" in ui.stdout.readline()
            assert main(["sync", str(out)]) == 0
            run_study(STUDY, out, workers=0, progress=False)
            started = psutil.Process(ui.pid).children(recursive=True)
            assert {
                c.laddr.ip for p in started for c in p.net_connections() if c.status == "LISTEN"
            } == {"127.0.0.1"}
        finally:
            ui.send_signal(signal.SIGTERM)
    assert_gone(started)
    client, _, children = mlflow_runs(host, monkeypatch)
    own = [
        run
        for run in children
        if run.info.experiment_id == client.get_experiment_by_name("study").experiment_id
    ]
    assert sorted(run.data.metrics["simulate.mean.N"] for run in own) == sorted(
        results["simulate.mean.N"]
    )
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ]


@pytest.mark.parametrize(
    "uri",
    [
        "https://me:p%40ss/w0rd@example.test/x?token=abc123",
        "postgresql://me:p@ss/w0rd@example.test?k=abc123",
    ],
)
def test_secrets_go_however_they_are_quoted(uri, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    cleaned = without_secrets(f"cannot reach {uri} as 'p@ss/W0RD'")
    assert "example.test" in cleaned and not any(
        part in cleaned.lower() for part in ("ss/", "w0rd", "abc123")
    )
