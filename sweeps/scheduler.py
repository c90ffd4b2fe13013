"""Running a plan: the steps that the store lacks, in batches, as their inputs become ready."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from ..tracking.store import Record, Store
from .batches import Batch, Done, Item
from .pools import Pool
from .stages import Step

MAX_ATTEMPTS = 2
_BATCH_SECONDS = 0.5
_FIRST_BATCH, _LARGEST_BATCH, _STACK = 4, 2000, 64
# A later stage waits this long for a full batch before it takes what there is.
_PATIENCE_SECONDS = 2.0


@dataclass
class _Queue:
    """The ready steps of one named stage, or of one stack of them."""

    stacks: bool
    steps: deque[Step] = field(default_factory=deque)
    fitting: int = _FIRST_BATCH
    since: float = 0.0

    @property
    def batch_size(self) -> int:
        return max(self.fitting, _STACK * self.stacks)

    def due(self, now: float) -> bool:
        waited = now > self.since + _PATIENCE_SECONDS and not self.stacks
        return len(self.steps) >= self.batch_size or waited


class Scheduler:
    """A job is one point and repeat: its steps, each after its inputs.

    `finished` is called with a job's index once nothing more can be done for it.
    """

    def __init__(
        self,
        jobs: Sequence[Sequence[Step]],
        store: Store,
        finished: Callable[[int], None],
        retry_failed: bool = False,
    ) -> None:
        self.store, self._finished = store, finished
        self.setup_seconds = 0.0
        self.pending: dict[str, Step] = {}
        self._queues: dict[Hashable, _Queue] = {}
        self._suspects: deque[Step] = deque()
        self._attempts: Counter[str] = Counter()
        self._jobs_of: dict[str, list[int]] = defaultdict(list)
        self._users_of: dict[str, list[Step]] = defaultdict(list)

        for index, job in enumerate(jobs):
            for step in job:
                record = store.records.get(step.key)
                if record is None or (retry_failed and record.error is not None):
                    self.pending.setdefault(step.key, step)
                    self._jobs_of[step.key].append(index)
        self._left = Counter(index for indices in self._jobs_of.values() for index in indices)
        self._missing: dict[str, int] = {}
        for step in self.pending.values():
            self._queues.setdefault(_kind(step), _Queue(stacks=step.stack is not None))
            self._missing[step.key] = len(waits := step.needs & self.pending.keys())
            for key in waits:
                self._users_of[key].append(step)
        for index in range(len(jobs)):
            if not self._left[index]:
                finished(index)
        for step in [step for step in self.pending.values() if not self._missing[step.key]]:
            self._release(step)

    def run(self, pool: Pool) -> None:
        while self.pending:
            while steps := self._next_steps(pool):
                items = [self._item(step) for step in steps]
                pool.submit(Batch(steps[0].name, steps[0].stage, steps[0].gpu, items))
            batch, done = pool.wait()
            if done is None:
                self._lost([self.pending[item.key] for item in batch.items])
            else:
                self._landed(batch, done)

    def _next_steps(self, pool: Pool) -> list[Step]:
        if self._suspects and pool.has_room(self._suspects[0].gpu):
            return [self._suspects.popleft()]
        ready = [q for q in self._queues.values() if q.steps and pool.has_room(q.steps[0].gpu)]
        if not ready:
            return []
        now = time.monotonic()
        due = [queue for queue in ready if queue.due(now)]
        # Later stages go first, so that points finish as the sweep goes. A stack fills while
        # there is anything else to do.
        queue = due[-1] if due else min(ready, key=lambda queue: queue.stacks)
        queue.since = now
        size = min(queue.batch_size, len(queue.steps))
        if len(ready) == 1 and not (queue.stacks and size < _STACK // 2):
            size = min(size, -(-len(queue.steps) // pool.size(queue.steps[0].gpu)))
        return [queue.steps.popleft() for _ in range(size)]

    def _item(self, step: Step) -> Item:
        inputs = {
            role: [self.store.load(s.key) for s in steps] for role, steps in step.inputs.items()
        }
        return Item(step.key, step.settings, step.seed, inputs)

    def _landed(self, batch: Batch, done: Done) -> None:
        self.store.add(done.records)
        seconds = sum(record.seconds for record in done.records)
        self.setup_seconds += done.setup_seconds
        queue = self._queues[_kind(self.pending[done.records[0].key])]
        fitting = int(len(done.records) * _BATCH_SECONDS / max(seconds, 1e-6))
        queue.fitting = max(1, min(fitting, 4 * queue.batch_size, _LARGEST_BATCH))
        for record in done.records:
            self._settle(record.key)

    def _lost(self, steps: list[Step]) -> None:
        """Each step of a lost batch is tried alone, and only then counts as the cause."""
        for step in steps:
            self._attempts[step.key] += len(steps) == 1
            if self._attempts[step.key] < MAX_ATTEMPTS:
                self._suspects.append(step)
                continue
            reason = f"its worker died {MAX_ATTEMPTS} times, perhaps for lack of memory."
            self.store.add([Record(step.key, reason, 0.0, {})])
            self._settle(step.key)

    def _release(self, step: Step) -> None:
        """All of a step's inputs are settled: queue it, or drop it if one of them failed."""
        inputs = [self.store.records.get(key) for key in step.needs]
        if any(record is None or record.error is not None for record in inputs):
            self._settle(step.key)
            return
        queue = self._queues[_kind(step)]
        if not queue.steps:
            queue.since = time.monotonic()
        queue.steps.append(step)

    def _settle(self, key: str) -> None:
        del self.pending[key]
        for index in self._jobs_of.pop(key):
            self._left[index] -= 1
            if not self._left[index]:
                self._finished(index)
        for user in self._users_of.pop(key, []):
            self._missing[user.key] -= 1
            if not self._missing[user.key]:
                self._release(user)


def _kind(step: Step) -> Hashable:
    return step.name, step.stage.kind, step.gpu, step.stack
