"""A run's progress, kept in its folder for other processes to read."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .files import write_atomically


def write_status(folder: Path, name: str, facts: dict[str, Any]) -> None:
    """It is only news, so a full disk does not stop the run here."""
    text = json.dumps(facts | {"time": time.time()})
    with suppress(OSError):
        path = folder / "store" / f"{name}.json"
        write_atomically(path, lambda scratch: scratch.write_text(text), durable=False)


def read_status(folder: Path, name: str) -> dict[str, Any]:
    try:
        return json.loads((folder / "store" / f"{name}.json").read_bytes())
    except (OSError, ValueError):
        return {}
