"""What a worker does with a batch."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..tracking.store import Record, pack, unpack
from .stages import Failure, Output, Stage, Task


@dataclass(frozen=True)
class Item:
    key: str
    settings: Any
    seed: int
    inputs: Mapping[str, Sequence[Record]]


@dataclass(frozen=True)
class Batch:
    name: str
    stage: Stage
    gpu: bool
    items: list[Item]


@dataclass(frozen=True)
class Done:
    records: list[Record]
    setup_seconds: float


def run_batch(batch: Batch) -> Done:
    tasks = [
        Task(
            item.settings,
            item.seed,
            {role: [*map(_output, rs)] for role, rs in item.inputs.items()},
        )
        for item in batch.items
    ]
    began = prepared = time.perf_counter()
    try:
        if batch.stage.prepare:
            batch.stage.prepare(tasks)
        prepared = time.perf_counter()
        outcomes = batch.stage.run(tasks)
    except Exception as error:
        if len(tasks) > 1:
            # Find the task that raised, so that the others are not lost with it.
            alone = [run_batch(replace(batch, items=[item])) for item in batch.items]
            return Done(
                [done.records[0] for done in alone], sum(done.setup_seconds for done in alone)
            )
        outcomes = [Failure(f"{type(error).__name__}: {error}")]
    seconds = time.perf_counter() - prepared
    costs = [outcome.cost if isinstance(outcome, Output) else None for outcome in outcomes]
    known = [cost for cost in costs if cost is not None] or [1.0]
    costs = [sum(known) / len(known) if cost is None else cost for cost in costs]
    records = [
        _record(item.key, outcome, seconds * cost / sum(costs))
        for item, outcome, cost in zip(batch.items, outcomes, costs, strict=True)
    ]
    return Done(records, prepared - began)


def _output(record: Record) -> Output:
    return Output(record.metrics, {name: unpack(data) for name, data in record.tables.items()})


def _record(key: str, outcome: Output | Failure, seconds: float) -> Record:
    if isinstance(outcome, Failure):
        return Record(key, outcome.reason, seconds, {})
    tables = {name: pack(table) for name, table in outcome.tables.items()}
    return Record(key, None, seconds, outcome.metrics, tables)
