"""delaysweep beside other simulators and a hand-written C++ yardstick, in one run on one core.

    python -m venv .venv-peers
    .venv-peers/bin/pip install -U setuptools wheel matplotlib rebop gillespy2 bioscrape
    .venv-peers/bin/pip install --no-build-isolation stochpy
    python benchmarks/peers.py --peer-python .venv-peers/bin/python

Every figure is the best of three warm runs, in microseconds a path with 21 snapshots. The
yardstick keeps only the final state, which favours it.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from baselines.time_peers import REFERENCE

from delaysweep.harness.bench.cases import cases
from delaysweep.harness.bench.ssa import timed

BASELINES = Path(__file__).parent / "baselines"
PEERS = ["rebop-raw", "rebop", "gillespy2", "bioscrape", "bioscrape-low", "stochpy"]


def yardstick(letters):
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "scalar_ssa")
        subprocess.run(["g++", "-O2", "-o", program, BASELINES / "scalar_ssa.cpp"], check=True)
        lines = [
            line
            for _ in range(3)
            for line in subprocess.check_output([program, letters]).splitlines()
        ]
    rows = [*map(json.loads, lines)]
    return {
        letter: min(row["us_per_path"] for row in rows if row["case"] == letter)
        for letter in letters
    }


def ours(letter, case):
    """The cost on one thread, and the gain from a second."""
    paths = 128
    while timed(case, paths, "cpu", 1, repeats=1)[0] < 0.5:
        paths *= 2
    seconds, data = timed(case, paths, "cpu", 1)
    _, mean, mean_error, variance = REFERENCE[letter]
    if abs(data.mean(case.observed)[-1] - mean) > 4 * np.sqrt(variance / paths + mean_error**2):
        raise SystemExit(f"case {letter} has the wrong mean, so its time means nothing")
    return seconds / paths * 1e6, seconds / timed(case, paths, "cpu", 2)[0]


def peer(python, name, letter, limit):
    command = [python, BASELINES / "time_peers.py", name, letter, "--seconds", "0.5"]
    try:
        done = subprocess.run(command, capture_output=True, timeout=limit, check=True)
    except subprocess.TimeoutExpired:
        return f"over {limit} s"
    except subprocess.CalledProcessError:
        return "failed"
    row = json.loads(done.stdout)
    if "skipped" in row:
        return "no delays"
    return f"{row['us_per_path']:,.1f}" + ("" if row["mean_ok"] else " (wrong mean)")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--peer-python", help="a Python with the peers; without it they are left out"
    )
    parser.add_argument("--cases", default="ABCDEFG")
    parser.add_argument("--limit", type=int, default=60, help="seconds for each peer and case")
    args = parser.parse_args()
    peers = PEERS if args.peer_python else []
    header = ["Case", "delaysweep", "yardstick", "ratio", "two threads", *peers]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    ratios = []
    for letter in args.cases:
        case = cases()[letter]
        theirs, (cost, gain) = yardstick(letter)[letter], ours(letter, case)
        ratios.append(theirs / cost)
        cells = [
            f"{letter} {case.title}",
            f"{cost:,.2f}",
            f"{theirs:,.2f}",
            f"{ratios[-1]:.1f}x",
            f"{gain:.2f}x",
        ]
        cells += [peer(args.peer_python, name, letter, args.limit) for name in peers]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nGeometric mean against the yardstick: {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
