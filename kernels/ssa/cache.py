"""Generated kernels as modules on disk, where Numba and CuPy keep what they compile from them."""

import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock


def cache_folder() -> Path:
    return Path(os.environ.get("DELAYSWEEP_CACHE") or platformdirs.user_cache_path("delaysweep"))


def load_kernel(source: str, device: str, build: Callable[[Any], Any] | None = None) -> Any:
    """The `run` function of `source`. `build` compiles it while other workers wait their turn."""
    primitives = files(__name__.rpartition(".")[0]).joinpath(f"{device}_primitives.py").read_bytes()
    name = f"delaysweep_{device}_{hashlib.sha256(source.encode() + primitives).hexdigest()[:24]}"
    if name in sys.modules:
        return sys.modules[name].run
    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.py"
    with FileLock(path.with_suffix(".lock")):
        # Never rewritten once whole: Numba dates its cache by this file.
        if not path.exists():
            path.with_suffix(".part").write_text(source, encoding="utf-8")
            path.with_suffix(".part").replace(path)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
            if build:
                build(module.run)
        except BaseException:
            del sys.modules[name]
            raise
    return module.run
