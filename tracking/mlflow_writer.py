"""The process that keeps one MLflow store in step with a spool file. See `mirror.py`."""

import json
import os
import re
import select
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from filelock import FileLock

from .mirror import LOCAL, Run
from .mlflow_stores import KEY, PARENT, Entry, FileStore, MlflowStore, ServerStore
from .status import write_status

_RETRY_SECONDS = 2.0


class Writer:
    def __init__(self, target: str, spool: Path, cache: Path) -> None:
        self.target, self.spool, self.cache, self.folder = target, spool, cache, spool.parents[1]
        self.done, self.speed = 0, 0.0

    def tell(self, problem: str = "") -> None:
        facts = {"spool": self.spool.name, "done": self.done, "speed": self.speed}
        write_status(self.folder, self.target, facts | {"problem": problem})

    def run(self) -> bool:
        """An outage is waited out while the sweep lasts, and then the spool is gone over again."""
        with self.spool.open("rb") as file:
            while True:
                ending = _has_ended(file)
                try:
                    file.seek(0)
                    self.follow(file)
                    return True
                except Exception as error:
                    self.tell(without_secrets(f"{type(error).__name__}: {error}"))
                    if ending:
                        return False
                    for _ in range(20):
                        if not _has_ended(file):
                            _pause(_RETRY_SECONDS / 20)

    def follow(self, file: BinaryIO) -> None:
        parent = Run(**json.loads(file.readline()))
        local = self.target == LOCAL
        store: MlflowStore = (
            FileStore(self.folder, parent.name, self.cache)
            if local
            else ServerStore(self.folder, parent.name)
        )
        earlier = store.find(KEY, parent.key).get(parent.key)
        parent_id = earlier[0] if earlier else store.create([Entry.of(parent, {}, "RUNNING")])[0]
        children, tags = store.find(PARENT, parent_id), {**parent.tags, PARENT: parent_id}
        store.set_status(parent_id, "RUNNING")
        self.done = 0
        try:
            while True:
                began, messages = (
                    time.monotonic(),
                    [*islice(_messages(file), 1000 if local else 10)],
                )
                runs = [Run(**message["child"]) for message in messages if "child" in message]
                self._write(store, runs, children, tags)
                if len(runs) >= 10:
                    self.speed = len(runs) / (time.monotonic() - began)
                if messages:
                    self.tell()
                if len(runs) < len(messages):
                    artifacts = [*map(Path, messages[-1]["artifacts"])]
                    summary = Entry.of(Run("", "", {}, messages[-1]["metrics"]), {}, "")
                    store.attach(parent_id, summary.metrics, artifacts)
                    store.set_status(parent_id, "FINISHED")
                    return
                _pause(0.0 if messages else 0.02)
        except SystemExit:
            with suppress(Exception):
                store.set_status(parent_id, "KILLED")
            raise

    def _write(self, store: MlflowStore, runs: list[Run], children: Any, tags: Any) -> None:
        entries = []
        for run in runs:
            earlier, status = children.get(run.key), "FAILED" if run.failed else "FINISHED"
            if not earlier or earlier[1] != status:
                if earlier:
                    # It was cut short, or has been tried again.
                    store.delete(earlier[0])
                entries.append(Entry.of(run, tags, status))
        store.create(entries)
        self.done += len(runs)


def _messages(file: BinaryIO) -> Iterator[Any]:
    while (line := file.readline()).endswith(b"\n"):
        yield json.loads(line)
    file.seek(-len(line), os.SEEK_CUR)


def _has_ended(file: BinaryIO) -> bool:
    file.seek(max(file.seek(0, os.SEEK_END) - 2**17, 0))
    return b'\n{"metrics": ' in file.read()


def _pause(seconds: float) -> None:
    if select.select([sys.stdin], [], [], seconds)[0]:
        sys.exit("the run has died")


def without_secrets(text: str) -> str:
    """Every word of the URI's user, password and query goes, however an error has quoted them."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    secrets = [uri.partition("://")[2].rpartition("@")[0], uri.partition("?")[2]]
    secrets += [os.environ.get(f"MLFLOW_TRACKING_{name}", "") for name in ("PASSWORD", "TOKEN")]
    words = {word for each in secrets for word in re.findall(r"\w+", f"{each} {unquote(each)}")}
    lowered = {word.lower() for word in words}
    text = re.sub(r"\w+", lambda found: "***" if found[0].lower() in lowered else found[0], text)
    return " ".join(text.split())[:300]


def main(target: str, spool: Path, cache: Path) -> bool:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # The sweep comes first, and Ray runs its workers at 15.
    os.nice(19)
    # A killed run's writer may not have ended yet.
    with FileLock(spool.with_name(f"{target}.lock")):
        return Writer(target, spool, cache).run()


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1], *map(Path, sys.argv[2:])))
