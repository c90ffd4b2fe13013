"""Starting a Ray on this machine that listens on loopback and contacts nothing."""

import logging
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

_SETTINGS = {
    # Despite its name, this is what keeps Ray on loopback on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_NUM_THREADS_ENV_VARS": "OMP_NUM_THREADS,NUMBA_NUM_THREADS,OPENBLAS_NUM_THREADS",
}
_OBJECT_STORE_BYTES = 256 * 2**20


class RayInUse(Exception):
    """This process is already connected to a Ray, which is not ours to use or stop."""


@contextmanager
def local_ray(cpus: int, gpus: int) -> Iterator[Any]:
    """Gives the `ray` module, started. Only the processes that it starts are stopped afterwards."""
    # Ray's socket paths leave 43 bytes for this folder, which a cluster's TMPDIR often exceeds.
    short = None if len(tempfile.gettempdir()) < 25 else "/tmp"
    with (
        mock.patch.dict(os.environ, _SETTINGS),
        tempfile.TemporaryDirectory(prefix="ray-", dir=short, ignore_cleanup_errors=True) as folder,
    ):
        import ray
        from ray._private import node, ray_constants

        if ray.is_initialized():
            raise RayInUse("Ray is already running in this program. Stop it, or use 0 workers.")
        on_terminate = signal.getsignal(signal.SIGTERM)
        # The constant was read too early if the program had imported Ray already. The API server
        # starts even with no dashboard, and queries cloud metadata addresses.
        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None),
        ):
            try:
                ray.init(
                    address="local",
                    num_cpus=cpus,
                    num_gpus=gpus,
                    include_dashboard=False,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _temp_dir=folder,
                )
                if threading.current_thread() is threading.main_thread():
                    signal.signal(signal.SIGTERM, on_terminate)
                yield ray
            finally:
                ray.shutdown()
