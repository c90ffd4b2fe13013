"""What each feature of a model costs on one core, beside the plain model that it is added to.

python benchmarks/cliffs.py
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial

import numpy as np

os.environ["DELAYSWEEP_CACHE"] = tempfile.mkdtemp(prefix="delaysweep-cold-")

from delaysweep.harness import load_model, simulate

TIMES = np.linspace(0, 200, 21)
DELAYS = ["lognormal(2, 0.7)", "gamma(4, 2.5)", "weibull(2, 11)", "uniform(5, 15)"]


def reactions(*entries, **others):
    keys = {"->": "propensity", "=>": "delay"}
    rows = [
        {
            "equation": equation,
            "rate"
            if "->" in equation and not isinstance(value, str)
            else keys["->" if "->" in equation else "=>"]: value,
        }
        for equation, value in entries
    ]
    names = {word for equation, _ in entries for word in equation.split() if word[0].isalpha()}
    return {"species": dict.fromkeys(sorted(names), 0), "reactions": rows} | others


def unread(delay=10, *extra):
    return reactions(("0 -> X", 5), ("X => 0", delay), *extra)


def feedback(size, delay=10, *extra):
    """About 2 x `size` clocks run at once."""
    made = f"{size} / (1 + (Y / {size})^2)"
    return reactions(("0 -> X", made), ("X => Y", delay), ("Y -> 0", 0.1), *extra)


def ring(species):
    """A cycle of conversions with a catalysed shortcut at each step: three reactions a species."""
    entries = []
    for k in range(species):
        here, on, far = f"S{k}", f"S{(k + 1) % species}", f"S{(k + 7) % species}"
        entries += [
            (f"{here} -> {on}", 0.1),
            (f"{on} -> {here}", 0.05),
            (f"{here} + {far} -> {on} + {far}", 0.001),
        ]
    model = reactions(*entries)
    return model | {"species": dict.fromkeys(model["species"], 10)}


def measure(label, model, baseline=None, times=TIMES):
    model, paths = load_model(model), 64
    began = time.perf_counter()
    simulate(model, [0], 1, device="cpu")
    compiling = time.perf_counter() - began
    while True:
        began = time.perf_counter()
        data = simulate(model, times, paths, seed=1, device="cpu", threads=1)
        if (seconds := time.perf_counter() - began) > 0.2:
            break
        paths *= 3
    again = partial(simulate, model, times, paths, seed=1, device="cpu", threads=1)
    seconds = min(seconds, *timeit.repeat(again, number=1, repeat=2))
    cost = seconds / data.events * 1e9
    ratio = f"{cost / baseline:5.1f}x" if baseline else ""
    print(f"{label:52}{cost:7.2f} ns/event {ratio:6}  compiled in {compiling:4.1f} s", flush=True)
    return cost


def main():
    families = {
        "unread species": unread,
        "feedback, 4 clocks": lambda *args: feedback(1, *args),
        "feedback, 190 clocks": lambda *args: feedback(40, *args),
    }
    for name, family in families.items():
        fixed = measure(f"{name}: fixed delay", family(10))
        for delay in DELAYS:
            measure(f"{name}: {delay}", family(delay), fixed)
        measure(f"{name}: interrupted by decay", family(10, ("X -> 0", 0.05)), fixed)
        measure(f"{name}: interrupted, saturating", family(10, ("X -> 0", "X / (10 + X)")), fixed)

    plain = measure("birth and death", reactions(("0 -> X", 5), ("X -> 0", 0.1)))
    for rate in ["5 * (t > 10)", "5 + 5 * sin(t / 5)", "9 / (1 + (X / 40)^2.5)"]:
        measure(f"birth at {rate}", reactions(("0 -> X", rate), ("X -> 0", 0.1)), plain)
    dividing = [{"every": 20, "set": {"X": "binomial(X, 0.5)"}}]
    measure("division every 20", reactions(("0 -> X", 5), ("X -> 0", 0.1), events=dividing), plain)
    million = reactions(("0 -> X", 1e5), ("X -> 0", 0.1)) | {"species": {"X": 10**6}}
    measure("a million molecules", million, plain, TIMES / 20)
    for species in (10, 33, 100, 200):
        measure(f"{3 * species} reactions", ring(species), plain)

    model = load_model("telegraph")
    simulate(model, TIMES, 100, device="cpu")
    began = time.perf_counter()
    for seed in range(200):
        simulate(model, TIMES, 100, seed=seed, device="cpu")
    print(f"100 paths of the telegraph model, warm: {(time.perf_counter() - began) * 5:.2f} ms")
    script = (
        "import time, resource, sys; began = time.perf_counter()\n"
        "from delaysweep.harness import simulate\n"
        "simulate('telegraph', '0:200:21', 100, device='cpu'); ready = time.perf_counter()\n"
        "simulate('telegraph', '0:200:21', int(sys.argv[1]), device='cpu')\n"
        "peak = next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1]\n"
        "print(f'new process, cached kernel: ready in {ready - began:.2f} s with imports; "
        "peak {int(peak) / 1024:.0f} MB at {int(sys.argv[1]):,} paths')"
    )
    for paths in (10**5, 10**7):
        subprocess.run([sys.executable, "-c", script, str(paths)], check=True)


if __name__ == "__main__":
    main()
