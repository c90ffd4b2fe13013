"""A lane's housekeeping, which is the same for every network."""

from ..cpu_primitives import atomic_add, int64, real
from ..layout import (
    CHECK_AT,
    CHECKED_SPAN,
    CHECKED_TIME,
    END,
    EVENTS,
    FAILED,
    FAULT,
    FIRST,
    IDLE_STEPS,
    KEY,
    LIVE,
    MAX_EVENTS,
    NEXT_ROW,
    NOW,
    PACE_INTERVAL,
    PATHS,
    PAUSE,
    POINT,
    POINT_COLUMNS,
    ROW,
    ROWS,
    SEED,
    SNAPSHOT,
    TOO_MANY_EVENTS,
)
from . import Memory
from .arithmetic import earlier
from .draws import stream_key


def claim_path(
    w: Memory, n: Memory, i: int, plan: Memory, counters: Memory, points: Memory
) -> None:
    """Take the next path of a point that has not failed. LIVE says whether there was one."""
    n[i + LIVE] = 0
    row = atomic_add(counters, NEXT_ROW, 1)
    while row < plan[ROWS]:
        point = (plan[FIRST] + row) // plan[PATHS]
        if points[point * POINT_COLUMNS + FAILED] == 0:
            path = plan[FIRST] + row - point * plan[PATHS]
            n[i + KEY] = stream_key(points[point * POINT_COLUMNS + SEED], path)
            n[i + LIVE] = 1
            n[i + POINT] = point
            n[i + ROW] = row
            n[i + SNAPSHOT] = 0
            w[i + CHECKED_SPAN] = -1.0
            w[i + EVENTS] = 0.0
            w[i + IDLE_STEPS] = 0.0
            w[i + CHECK_AT] = earlier(PACE_INTERVAL, real(plan[MAX_EVENTS] + 1))
            break
        row = atomic_add(counters, NEXT_ROW, 1)


def check_pace(w: Memory, n: Memory, i: int, plan: Memory) -> None:
    """Fail a path that is past its limit, or is not slowing and will be by the end."""
    done = w[i + EVENTS] + w[i + IDLE_STEPS]
    allowed = real(plan[MAX_EVENTS]) - done
    time_left = w[i + END] - w[i + NOW]
    time_taken = w[i + NOW] - w[i + CHECKED_TIME]
    hurrying = time_taken <= 1.01 * w[i + CHECKED_SPAN]
    if (allowed < 0.0) | (hurrying & (PACE_INTERVAL * time_left > allowed * time_taken)):
        n[i + FAULT] = TOO_MANY_EVENTS
    w[i + CHECKED_TIME] = w[i + NOW]
    w[i + CHECKED_SPAN] = time_taken
    w[i + CHECK_AT] = done + earlier(PACE_INTERVAL, allowed + 1.0)


def halt_if_faulty(n: Memory, i: int, plan: Memory) -> None:
    """Leave a faulty lane as it is, for the host to read."""
    if n[i + FAULT] != 0:
        n[i + LIVE] = 0
        plan[PAUSE] = int64(1)
