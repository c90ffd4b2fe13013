"""Where batches run."""

from typing import Protocol

from .batches import Batch, Done, run_batch


class Pool(Protocol):
    def size(self, gpu: bool) -> int:
        """How many workers take batches of this kind."""
        ...

    def has_room(self, gpu: bool) -> bool: ...

    def submit(self, batch: Batch) -> None: ...

    def wait(self) -> tuple[Batch, Done | None]:
        """The next batch to end, with None if its worker died."""
        ...


class InProcess:
    def __init__(self) -> None:
        self._waiting: list[Batch] = []

    def size(self, gpu: bool) -> int:
        return 1

    def has_room(self, gpu: bool) -> bool:
        return not self._waiting

    def submit(self, batch: Batch) -> None:
        self._waiting.append(batch)

    def wait(self) -> tuple[Batch, Done | None]:
        batch = self._waiting.pop()
        return batch, run_batch(batch)
