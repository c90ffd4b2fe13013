import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Kernels compile afresh, and outside the user's cache, unless a cache is named."""
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ.setdefault("DELAYSWEEP_CACHE", str(tmp_path_factory.mktemp("kernels")))


@pytest.fixture(scope="session")
def reference_data():
    if not (folder := os.environ.get("DELAYSWEEP_REFERENCE_DATA")):
        pytest.skip("DELAYSWEEP_REFERENCE_DATA does not name the folder of public test suites")
    return Path(folder)
