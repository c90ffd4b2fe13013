"""Where running clocks are kept. `c` is the lane's first slot for the clocked species."""

from ..cpu_primitives import int64, real, select
from ..layout import (
    BUCKET_RATE,
    BUCKETS,
    DOOMED,
    EXIT,
    HANDED,
    HEAD,
    INF,
    OWED,
    RANG,
    RING,
    RING_ROUTE,
    ROUTE,
    SCALE,
    SIZE,
)
from . import Memory
from .arithmetic import earlier
from .draws import unit


def bucket_of(w: Memory, i: int, when: float) -> int:
    position = earlier(when * w[i + BUCKET_RATE], BUCKETS + 1)
    return int64(select(position > 0.0, position, 0.0))


def snapshot_after(
    w: Memory, i: int, when: float, bucket: int, stops: Memory, buckets: Memory
) -> int:
    """The first snapshot later than `when`. After the last comes a spare, which is never taken."""
    snapshot = buckets[bucket]
    while stops[snapshot] * w[i + SCALE] <= when:
        snapshot += 1
    return snapshot


def book_exit(
    w: Memory,
    n: Memory,
    i: int,
    c: int,
    stops: Memory,
    buckets: Memory,
    exits: Memory,
    base: int,
    routes: int,
) -> None:
    """Enter an exit that nothing can affect under the first snapshot that will see it."""
    snapshot = snapshot_after(w, i, w[c + EXIT], n[c + HEAD], stops, buckets)
    exits[base + snapshot * routes + n[c + ROUTE]] += w[c + HANDED]


def turn_fifo(w: Memory, n: Memory, c: int, queues: Memory, base: int, mask: int) -> None:
    """Equal delays ring in order. The write is harmless when nothing was handed over, as the
    slot after the last is always free, so no branch is needed."""
    head = n[c + HEAD]
    queues[base + ((head + n[c + SIZE] - int64(w[c + HANDED])) & mask)] = w[c + EXIT]
    w[c + RING] = queues[base + (head & mask)]


def settle(
    queues: Memory, base: int, routes_at: int, size: int, hole: int, when: float, route: float
) -> None:
    """Fill a hole in a binary heap with a clock. Routes lie `routes_at` further on, if not 0."""
    child = 2 * hole + 1
    while child < size:
        # The entry after the last is infinite, so the second child can always be read.
        child += int64(queues[base + child + 1] < queues[base + child])
        queues[base + hole] = queues[base + child]
        if routes_at != 0:
            queues[base + routes_at + hole] = queues[base + routes_at + child]
        hole = child
        child = 2 * hole + 1
    while hole > 0:
        parent = (hole - 1) >> 1
        if queues[base + parent] <= when:
            break
        queues[base + hole] = queues[base + parent]
        if routes_at != 0:
            queues[base + routes_at + hole] = queues[base + routes_at + parent]
        hole = parent
    queues[base + hole] = when
    if routes_at != 0:
        queues[base + routes_at + hole] = route


def heap_remove(n: Memory, c: int, queues: Memory, base: int, routes_at: int, hole: int) -> None:
    size = n[c + SIZE] - 1
    n[c + SIZE] = size
    when = queues[base + size]
    route = queues[base + routes_at + size]
    queues[base + size] = INF
    if hole < size:
        settle(queues, base, routes_at, size, hole, when, route)


def heap_peek(w: Memory, n: Memory, c: int, queues: Memory, base: int, routes_at: int) -> None:
    w[c + RING] = queues[base]
    if routes_at != 0:
        n[c + RING_ROUTE] = int64(queues[base + routes_at])


def turn_heap(
    w: Memory, n: Memory, i: int, c: int, queues: Memory, base: int, routes_at: int
) -> None:
    """Drop the clock that rang or those of the molecules used up, then add the new one."""
    for _ in range(n[c + RANG] + n[c + DOOMED]):
        chosen = int64(unit(n, i) * real(n[c + SIZE]))
        heap_remove(n, c, queues, base, routes_at, chosen * (1 - n[c + RANG]))
    if w[c + HANDED] != 0.0:
        size = n[c + SIZE]
        n[c + SIZE] = size + 1
        queues[base + size + 1] = INF
        settle(queues, base, routes_at, size + 1, size, w[c + EXIT], real(n[c + ROUTE]))
    heap_peek(w, n, c, queues, base, routes_at)


def resize_heap(
    w: Memory, n: Memory, i: int, c: int, queues: Memory, base: int, routes_at: int, change: float
) -> None:
    """Follow an event: added molecules are owed clocks, and removed ones are chosen uniformly."""
    w[c + OWED] += select(change > 0.0, change, 0.0)
    while change < 0.0:
        chosen = int64(unit(n, i) * (real(n[c + SIZE]) + w[c + OWED]))
        if chosen < n[c + SIZE]:
            heap_remove(n, c, queues, base, routes_at, chosen)
        else:
            w[c + OWED] -= 1.0
        change += 1.0
    heap_peek(w, n, c, queues, base, routes_at)
