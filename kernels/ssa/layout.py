"""Where a kernel keeps its state.

Each path in progress has a lane. A block holds LANES lanes slot by slot, so that one slot of
neighbouring lanes is one vector load on the CPU and one coalesced load on a GPU. Kernels see the
block both as floats, `w`, and as integers, `n`: lane `i` has its time in `w[i + NOW]`. Nothing
lives anywhere else, so a launch can stop after any step and a later one can carry on.
"""

LANES = 64


def _slots(count: int) -> range:
    return range(0, count * LANES, LANES)


FIXED_SLOTS = 19
(
    NOW,
    LIMIT,  # the time at which the lane next needs attention
    STOP,  # the time of the next snapshot
    SCALE,  # snapshot times are `stops` times this
    BUCKET_RATE,  # turns a time into an index of `buckets`
    WINDOW,  # how far ahead propensities that depend on time are bounded
    EVENTS,
    IDLE_STEPS,  # steps of thinning in which nothing happened
    CHECK_AT,  # the amount of work at which the pace is next checked
    CHECKED_TIME,
    KEY,  # the counter of the path's random stream
    RETRY,  # set by a draw that was rejected
    LIVE,
    BOOKED,  # booked exits so far, which are events that took no step
    FAULT,
    POINT,
    ROW,  # the path's row in `samples`
    SNAPSHOT,
    LANE,  # the lane's own number, which finds its queues
) = _slots(FIXED_SLOTS)

# Each clocked species has these, from its own first slot.
CLOCK_SLOTS = 10
(
    OWED,  # molecules that have appeared and have no clock yet
    HANDED,  # molecules given a clock in this step
    EXIT,  # when that clock rings
    ROUTE,  # and by which of the species' exits
    RING,  # when the earliest queued clock rings
    RING_ROUTE,
    RANG,
    DOOMED,  # molecules used up in this step by an ordinary reaction
    HEAD,
    SIZE,
) = _slots(CLOCK_SLOTS)

# The integers in `plan`, which all lanes share.
PLAN_SIZE = 9
NEXT_ROW, ROWS, FIRST, PATHS, SNAPSHOTS, CAPACITY, STRIDE, MAX_EVENTS, PAUSE = range(PLAN_SIZE)

# A point's row in `points` (integers), and the start of its row in `table` (floats).
POINT_COLUMNS = 3
SEED, FAILED, TOTAL_EVENTS = range(POINT_COLUMNS)
TABLE_COLUMNS = 3
BEGIN_COLUMN, SCALE_COLUMN, BUCKET_RATE_COLUMN = range(TABLE_COLUMNS)

# Values of FAULT. A network's own faults are numbered from FIRST_OWN_FAULT.
BAD_PROPENSITY, TOO_MANY_EVENTS, ENDLESS_EVENTS, QUEUE_FULL, FIRST_OWN_FAULT = range(1, 6)

# Snapshots are taken this much late, so that 0.1 + 0.2 has passed by the snapshot at 0.3.
NUDGE = 1 + 1e-11
BUCKETS = 1024
PACE_INTERVAL = 2.0**22
MAX_EVENT_ROUNDS = 1000
MAX_COUNT = 2.0**53
MAX_CLOCKS = 2**23
INF = float("inf")
NAN = float("nan")
