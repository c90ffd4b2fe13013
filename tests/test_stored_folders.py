"""Output folders written by earlier releases open whole. They are never regenerated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from delaysweep.harness.cli import main
from delaysweep.tracking.store import FORMAT, Store, unpack

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_folder_opens(version, tmp_path):
    folder = shutil.copytree(STORED / f"format-{version}", tmp_path / "folder")
    assert main(["report", str(folder)]) == main(["sync", str(folder)]) == 0
    assert "2 points: 2 ok" in (folder / "report.html").read_text("utf-8")
    store, results = Store(folder), pd.read_parquet(folder / "results.parquet")
    scores = {record.metrics.get("hellinger") for record in store.records.values()}
    assert len(store.records) == 8 and scores - {None} == set(results["accuracy.hellinger"])
    assert all(unpack(store.load(key).tables["by_time"]).num_rows for key in store.records)
