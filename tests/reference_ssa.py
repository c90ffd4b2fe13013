"""A plain delay-SSA that shares no code with the product. Every molecule carries its own clock."""

import math
import random
import re

import numpy as np


def _side(text):
    terms = [re.fullmatch(r"(\d*)\s*(\w+)", term.strip()) for term in text.split("+")]
    return [term[2] for term in terms if term[0] != "0" for _ in range(int(term[1] or 1))]


def simulate_reference(model, times, paths, seed):
    """Histograms {species: [time][count]}. Events may be `at` or `when`, and rates are constant in time."""
    rng = random.Random(seed)
    laws = {
        "gamma": rng.gammavariate,
        "lognormal": rng.lognormvariate,
        "uniform": rng.uniform,
        "exponential": lambda mean: rng.expovariate(1 / mean),
        "weibull": lambda shape, scale: rng.weibullvariate(scale, shape),
        "binomial": lambda n, p: sum(rng.random() < p for _ in range(n)),
        "geometric": lambda mean: next(k for k in range(10**6) if rng.random() < 1 / (1 + mean)),
    }
    compiled = {}

    def value(text, counts=None):
        if text not in compiled:
            compiled[text] = compile(str(text).replace("^", "**"), "model", "eval")
        return eval(compiled[text], laws, counts or {})

    ordinary, exits = [], {name: [] for name in model["species"]}
    for entry in model["reactions"]:
        left, right = map(_side, re.split("[-=]>", entry["equation"]))
        if "delay" in entry:
            exits[left[0]].append((entry["delay"], right))
        else:
            ordinary.append((entry, left, right))

    def propensity(entry, left, counts):
        ways = math.prod(math.comb(counts[name], left.count(name)) for name in set(left))
        if "rate" in entry:
            return entry["rate"] * ways
        return value(entry["propensity"], counts) if ways else 0.0

    def path():
        now, molecules, rows = 0.0, {name: [] for name in exits}, []
        events = model.get("events", [])
        held = [False] * len(events)

        def change(name, amount):
            for _ in range(amount):
                clocks = [(now + value(delay), products) for delay, products in exits[name]]
                molecules[name].append(min(clocks, key=lambda c: c[0], default=(math.inf, [])))
            for _ in range(-amount):
                molecules[name].pop(rng.randrange(len(molecules[name])))

        for name, count in model["species"].items():
            change(name, count)
        while True:
            counts = {name: len(each) for name, each in molecules.items()}
            holds = [now >= e["at"] if "at" in e else value(e["when"], counts) for e in events]
            due = [e for e, new, old in zip(events, holds, held, strict=True) if new and not old]
            held = holds
            for event in due:
                counts = {name: len(each) for name, each in molecules.items()}
                for name, text in event["set"].items():
                    change(name, value(text, counts) - counts[name])
            if due:
                continue
            rates = [propensity(entry, left, counts) for entry, left, _ in ordinary]
            firing = now + rng.expovariate(sum(rates)) if sum(rates) else math.inf
            clocks = [(clock[0], name, clock) for name in exits for clock in molecules[name]]
            ring = min(clocks, key=lambda c: c[0], default=(math.inf,))
            moment = min((e["at"] for e in events if e.get("at", 0) > now), default=math.inf)
            now = min(firing, ring[0], moment)
            rows += [counts for time in times[len(rows) :] if time < now]
            if len(rows) == len(times):
                return rows
            if now == ring[0]:
                molecules[ring[1]].remove(ring[2])
                for name in ring[2][1]:
                    change(name, 1)
            elif now == firing:
                entry, left, right = rng.choices(ordinary, rates)[0]
                bursts = {name: value(size) for name, size in entry.get("burst", {}).items()}
                for name in exits:
                    change(name, bursts.get(name, right.count(name) - left.count(name)))

    ensemble = [path() for _ in range(paths)]
    return {
        name: [np.bincount([rows[k][name] for rows in ensemble]) for k in range(len(times))]
        for name in exits
    }
