"""The software and hardware that a run used."""

import os
import platform
import re
from importlib.metadata import distributions
from pathlib import Path

_PACKAGES = re.compile(r"delaysweep|numpy|scipy|numba|torch|ray|mlflow|pandas|cupy.*")


def versions() -> dict[str, str]:
    found = {
        each.name: each.version for each in distributions() if _PACKAGES.fullmatch(each.name or "")
    }
    return {"python": platform.python_version(), **dict(sorted(found.items()))}


def hardware() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return {
        "cpu": named[1] if named else platform.processor() or platform.machine(),
        "cores": str(os.cpu_count()),
        "system": f"{platform.system()} {platform.machine()}",
    }
