"""Long-lived Ray actors, each with one batch in flight."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .batches import Batch, Done, run_batch
from .local_ray import local_ray


class Worker:
    def run(self, batch: Batch) -> Done:
        return run_batch(batch)


class RayPool:
    """Ray's own retries stay off, as they would run a call twice. The scheduler counts attempts."""

    def __init__(self, ray: Any, workers: int, gpus: int) -> None:
        self._ray, self._actor = ray, ray.remote(Worker)
        self._sizes = {False: workers, True: gpus}
        self._idle = {gpu: [self._start(gpu) for _ in range(n)] for gpu, n in self._sizes.items()}
        self._busy: dict[Any, tuple[Any, Batch]] = {}

    def _start(self, gpu: bool) -> Any:
        return self._actor.options(num_cpus=int(not gpu), num_gpus=int(gpu)).remote()

    def size(self, gpu: bool) -> int:
        return self._sizes[gpu]

    def has_room(self, gpu: bool) -> bool:
        return bool(self._idle[gpu])

    def submit(self, batch: Batch) -> None:
        actor = self._idle[batch.gpu].pop()
        self._busy[actor.run.remote(batch)] = actor, batch

    def wait(self) -> tuple[Batch, Done | None]:
        ray, ready = self._ray, []
        # Short waits let Python act on signals.
        while not ready:
            ready, _ = ray.wait(list(self._busy), timeout=0.2)
        actor, batch = self._busy.pop(ready[0])
        try:
            done = ray.get(ready[0])
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
            ray.kill(actor)
            actor, done = self._start(batch.gpu), None
        self._idle[batch.gpu].append(actor)
        return batch, done


@contextmanager
def ray_pool(workers: int, gpus: int = 0) -> Iterator[RayPool]:
    with local_ray(workers, gpus) as ray:
        yield RayPool(ray, workers, gpus)
