"""Simulating many points x paths, chunk by chunk, and reducing each chunk where it was made."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from ..errors import InputError, RunError
from ..expressions import Expr, evaluate, names
from ..network import Network, Parameters
from ..tally import Tally
from . import layout
from .backends import Backend
from .launch import Job, Workspace
from .source import generate

MAX_TRAJECTORY_VALUES = 5 * 10**8
_MAX_DENSE_CELLS = 2**22


@dataclass(frozen=True)
class Point:
    """Its paths begin `burn_in` before time 0, and its snapshot times are scaled by `scale`."""

    parameters: Parameters
    seed: int
    burn_in: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Request:
    """What to simulate at every point. Each group of `quantities` is tallied jointly."""

    paths: int
    quantities: tuple[Expr, ...]
    groups: tuple[tuple[int, ...], ...]
    trajectories: bool
    max_events: int
    threads: int | None


@dataclass(frozen=True)
class Ensemble:
    """A tally for each group, and if asked for the samples [quantity, path, snapshot]."""

    tallies: list[Tally]
    events: int
    trajectories: np.ndarray | None
    burn_in: float = 0.0


def simulate_points(
    network: Network,
    points: Sequence[Point],
    times: np.ndarray,
    request: Request,
    backend: Backend,
) -> list[Ensemble | RunError]:
    """Each point's result depends on its own parameters and seed alone."""
    job = _job(network, points, times, request, backend)
    collector = _Collector(job, request, len(times))
    total = len(points) * request.paths
    threads = min(request.threads or backend.max_threads, backend.max_threads, -(-total // 64))
    largest = max(64, backend.max_samples // (len(network.outputs) * len(times)))
    # Equal chunks, and as many for each thread.
    rows = -(-total // (threads * -(-total // (largest * threads))))
    firsts = iter(range(0, total, rows))
    backend.launcher(job.program)

    def work() -> None:
        workspace = Workspace(job, rows)
        for first in firsts:
            samples, events = workspace.run(first, min(rows, total - first))
            if job.cancelled.is_set() or len(job.failures) == len(points):
                return
            collector.add(first, samples, events)

    if threads == 1:
        work()
    else:
        with ThreadPoolExecutor(threads - 1) as pool:
            helpers = [pool.submit(work) for _ in range(threads - 1)]
            try:
                work()
                for helper in helpers:
                    helper.result()
            finally:
                job.cancelled.set()
    return [collector.result(index, point.burn_in) for index, point in enumerate(points)]


def _job(
    network: Network, points: Sequence[Point], times: np.ndarray, request: Request, backend: Backend
) -> Job:
    program = generate(network)
    stops = np.append(times * layout.NUDGE, np.inf)
    span = stops[-2] or 1.0
    # Each bucket names the first snapshot that its earliest time could fall under.
    buckets = np.searchsorted(
        stops, np.arange(layout.BUCKETS + 1) * (span / layout.BUCKETS / layout.NUDGE)
    )
    values = {
        name: np.array([point.parameters[name] for point in points], dtype=float)
        for name in points[0].parameters
    }
    table = np.empty((len(points), layout.TABLE_COLUMNS + len(program.constants)))
    table[:, layout.BEGIN_COLUMN] = [0.0 - point.burn_in for point in points]
    table[:, layout.SCALE_COLUMN] = [point.scale for point in points]
    table[:, layout.BUCKET_RATE_COLUMN] = layout.BUCKETS / span / table[:, layout.SCALE_COLUMN]
    for column, constant in enumerate(program.constants, layout.TABLE_COLUMNS):
        table[:, column] = evaluate(constant, values)
    seeds = np.array([_stream_seed(point.seed) for point in points])
    parameters = [point.parameters for point in points]
    return Job(
        program,
        backend,
        parameters,
        seeds,
        table,
        stops,
        buckets,
        request.paths,
        request.max_events,
    )


def _stream_seed(seed: int) -> np.int64:
    """Hashed, so that neighbouring seeds share no paths."""
    return np.random.SeedSequence(seed).generate_state(1, np.uint64).view(np.int64)[0]


class _Collector:
    """Gathers the chunks' tallies. They are whole numbers, so the order makes no difference."""

    def __init__(self, job: Job, request: Request, snapshots: int) -> None:
        self.job, self.request, self.lock = job, request, Lock()
        points = len(job.seeds)
        self.parts: list[list[list[Tally]]] = [[[] for _ in request.groups] for _ in range(points)]
        self.events = np.zeros(points, np.int64)
        self.outputs = {name: row for row, name in enumerate(job.program.network.outputs)}
        formulas = {name for name, _ in job.program.network.formulas}
        self.whole = [not names(quantity) & formulas for quantity in request.quantities]
        self.trajectories = None
        if request.trajectories:
            shape = (points, len(request.quantities), request.paths, snapshots)
            if math.prod(shape) > MAX_TRAJECTORY_VALUES:
                raise InputError(
                    f"trajectories of {math.prod(shape):,} values are past the limit of "
                    f"{MAX_TRAJECTORY_VALUES:,}. Ask for fewer paths, times or species."
                )
            self.trajectories = np.empty(shape)

    def add(self, first: int, samples: Any, events: np.ndarray) -> None:
        paths, rows = self.request.paths, samples.shape[1]
        for point in range(first // paths, (first + rows - 1) // paths + 1):
            if point in self.job.failures:
                continue
            start, stop = max(first, point * paths), min(first + rows, (point + 1) * paths)
            outputs = _Rows(self.outputs, samples[:, start - first : stop - first])
            columns = [evaluate(quantity, outputs) for quantity in self.request.quantities]
            if self.trajectories is not None:
                kept = self.trajectories[point, :, start - point * paths : stop - point * paths]
                for row, column in zip(kept, columns, strict=True):
                    row[:] = self.job.backend.to_host(column)
            for group, parts in zip(self.request.groups, self.parts[point], strict=True):
                tally = self._tally(point, [columns[index] for index in group], group)
                with self.lock:
                    parts.append(tally)
                    if len(parts) >= 16:
                        parts[:] = [Tally.merge(parts)]
        with self.lock:
            self.events += events

    def _tally(self, point: int, columns: list[Any], group: tuple[int, ...]) -> Tally:
        backend = self.job.backend
        if all(self.whole[index] for index in group):
            lows = [float(column.min()) for column in columns]
            highs = [float(column.max()) for column in columns]
            if max(highs) >= layout.MAX_COUNT:
                self.job.failures[point] = (
                    "a count has passed the limit of 2^53 (MAX_COUNT). Look for a runaway species."
                )
            widths = [high - low + 1 for low, high in zip(lows, highs, strict=True)]
            cells = math.prod(widths) * columns[0].shape[1]
            if cells <= min(16 * columns[0].size, _MAX_DENSE_CELLS):
                flat, low = columns[0], lows[0]
                for column, next_low, width in zip(columns[1:], lows[1:], widths[1:], strict=True):
                    flat, low = (flat - low) * width + (column - next_low), 0.0
                counts = backend.to_host(backend.count(flat, low, int(math.prod(widths))))
                return Tally.from_dense(counts.reshape(-1, *map(int, widths)), lows)
        return Tally.from_samples(np.stack([backend.to_host(column) for column in columns]))

    def result(self, point: int, burn_in: float) -> Ensemble | RunError:
        if point in self.job.failures:
            return RunError(self.job.failures[point])
        trajectories = None if self.trajectories is None else self.trajectories[point]
        tallies = [Tally.merge(parts) for parts in self.parts[point]]
        return Ensemble(tallies, int(self.events[point]), trajectories, burn_in)


class _Rows(dict[str, Any]):
    """The samples by name, sliced only when asked for."""

    def __init__(self, rows: dict[str, int], samples: Any) -> None:
        self.rows, self.samples = rows, samples

    def __missing__(self, name: str) -> Any:
        return self.samples[self.rows[name]]
