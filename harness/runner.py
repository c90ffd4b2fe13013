"""Running jobs as they are handed over, and telling MLflow and the terminal of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..sweeps.scheduler import Scheduler
from ..tracking.mirror import Mirror
from ..tracking.store import Store
from .mirroring import child_run
from .plan import Job
from .progress import Progress
from .results import loss_curves, result_row
from .workers import Workers


@dataclass
class Ticket:
    left: int


class Runner:
    def __init__(
        self,
        store: Store,
        workers: Workers,
        mirror: Mirror,
        progress: Progress,
        run: Mapping[str, Any],
    ) -> None:
        self.store, self.workers, self.mirror, self.progress = store, workers, mirror, progress
        self._seed, options = run["seed"], workers.options
        self.scheduler = Scheduler(store, self._finished, options.retry_failed, options.retries)
        self.jobs: list[Job] = []
        self._tickets: list[Ticket] = []

    def start(self, jobs: list[Job]) -> Ticket:
        self.workers.check(jobs)
        self.jobs += jobs
        self._tickets += [ticket := Ticket(len(jobs))] * len(jobs)
        self.scheduler.add(job.steps for job in jobs)
        return ticket

    def advance(self) -> None:
        pool = self.workers.pool
        self.progress.begin_work()
        self.mirror.flush()
        self.progress.tell(wait=0.3)
        self.scheduler.advance(pool)

    def run(self, jobs: list[Job]) -> None:
        ticket = self.start(jobs)
        while ticket.left:
            self.advance()

    def row(self, job: Job) -> dict[str, Any]:
        return result_row(job, self.store)

    def _finished(self, index: int) -> None:
        row = self.row(job := self.jobs[index])
        self.mirror.add(child_run(row, job.columns, self._seed, loss_curves(job, self.store)))
        self.progress.add(row)
        self._tickets[index].left -= 1
