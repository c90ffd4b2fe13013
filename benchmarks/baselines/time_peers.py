#!/usr/bin/env python
"""Time one stochastic simulator on one case, and print one JSON line.

    python time_peers.py PEER CASE [--seconds 2] [--queue-steps 100]

Times are CPU time (user + system, children included) on one core. Every path
yields 21 evenly spaced snapshots. `us_per_path` is the best of three warm runs;
`setup_s` covers building and compiling the model, but not imports; and
`us_per_path_with_setup` spreads that over 1,000 paths. The observed species at the
final time is compared with REFERENCE: |z_mean| > 4 makes `mean_ok` false.
"""

import argparse
import contextlib
import importlib
import importlib.metadata
import json
import os
import resource
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass

for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(_name, "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import numpy as np  # noqa: E402

SNAPSHOTS = 21


@dataclass(frozen=True)
class Reaction:
    """Species lists are space-separated. A number is a mass-action constant and
    a string a whole propensity. `later_*` are applied `Case.delay` after firing."""

    rate: float | str
    reactants: str = ""
    products: str = ""
    later_removed: str = ""
    later_added: str = ""

    @property
    def delayed(self):
        return bool(self.later_removed or self.later_added)

    @property
    def formula(self):
        if isinstance(self.rate, str):
            return self.rate
        return "*".join([repr(self.rate), *self.reactants.split()])


@dataclass(frozen=True)
class Case:
    initial: dict
    reactions: list
    end: float
    observed: str
    delay: float = 0.0

    @property
    def times(self):
        return np.linspace(0, self.end, SNAPSHOTS)


def telegraph(on, off):
    return [Reaction(on, "Goff", "Gon"), Reaction(off, "Gon", "Goff")]


def bursts(rate, mean, largest=50):
    """No peer draws a burst size, so each size is a reaction (lost tail: 2e-6)."""
    return [
        Reaction(rate * mean**n / (1 + mean) ** (n + 1), "", "N " * n, "N " * n)
        for n in range(1, largest + 1)
    ]


VILAR = [
    Reaction(*row)
    for row in [
        (1.0, "Da A", "Dpa"), (1.0, "Dr A", "Dpr"), (50.0, "Dpa", "Da A"),
        (100.0, "Dpr", "Dr A"), (50.0, "Da", "Da Ma"), (0.01, "Dr", "Dr Mr"),
        (500.0, "Dpa", "Dpa Ma"), (50.0, "Dpr", "Dpr Mr"), (50.0, "Ma", "Ma A"),
        (5.0, "Mr", "Mr Rep"), (2.0, "A Rep", "Cx"), (1.0, "Cx", "Rep"),
        (10.0, "Ma", ""), (0.5, "Mr", ""), (1.0, "A", ""), (0.2, "Rep", ""),
    ]
]  # fmt: skip

CASES = {
    "A": Case({"N": 0}, [Reaction(20.0, "", "N", "N")], 20, "N", delay=10),
    "B": Case({"N": 0}, bursts(0.0282, 3.46), 400, "N", delay=120),
    "C": Case(
        {"Goff": 1, "Gon": 0, "N": 0},
        [*telegraph(0.0282, 0.609), Reaction(2.11, "Gon", "Gon N", "N")],
        600, "N", delay=200,
    ),
    "D": Case(
        {"X": 0, "Y": 0},
        [Reaction("1/(1+Y*Y)", "", "X", "X", "Y"), Reaction("Y/(1+Y)", "Y", "")],
        200, "Y", delay=10,
    ),
    "E": Case(
        {"Goff": 1, "Gon": 0, "N": 0},
        [*telegraph(0.5, 0.5), Reaction(20.0, "Gon", "Gon N"), Reaction(1.0, "N", "")],
        50, "N",
    ),
    "F": Case(
        {"Da": 1, "Dr": 1} | dict.fromkeys("Dpa Dpr Ma Mr A Rep Cx".split(), 0),
        VILAR, 200, "Rep",
    ),
    "G": Case(
        {"Sus": 999, "Ill": 1, "Rec": 0},
        [Reaction(1e-4, "Sus Ill", "Ill Ill"), Reaction(0.01, "Ill", "Rec")],
        250, "Rec",
    ),
}  # fmt: skip

# Events per path, then the final mean, its standard error and the variance. A, B, C
# and E are closed forms; D, F and G were counted by an independent exact simulator.
# In B, a non-empty burst is one event and its removal is another.
REFERENCE = {
    "A": (600.0, 200.0, 0.0, 200.0),
    "B": (14.876, 11.7086, 0.0, 92.732),
    "C": (125.39, 18.6761, 0.0, 135.96),
    "D": (280.40, 2.1055, 0.0037, 5.459),
    "E": (995.0, 10.0, 0.0, 60.0),
    "F": (557780.0, 386.6, 25.9, 268567.0),
    "G": (1626.0, 726.20, 0.77, 58746.0),
}

# Each builder returns run(n), which gives the observed species as (n, SNAPSHOTS).


def build_rebop(case, raw=False):
    import rebop

    model = rebop.Gillespie()
    for r in case.reactions:
        model.add_reaction(r.rate, r.reactants.split(), r.products.split())
    rng = np.random.default_rng(1)
    steps = SNAPSHOTS - 1

    def run(n):
        return np.array([
            model.run(case.initial, case.end, steps, rng=rng)[case.observed].values
            for _ in range(n)
        ])  # fmt: skip

    def run_raw(n):  # undocumented: the Rust object, without the xarray wrapper
        core = model.gillespie
        core.set_init(case.initial)
        return np.array([
            core.run(case.end, steps, params={}, seed=seed)[1][case.observed]
            for seed in rng.integers(2**63, size=n).tolist()
        ])  # fmt: skip

    return run_raw if raw else run


def build_gillespy2(case):
    import gillespy2

    # Its build step needs scons on PATH, which an unactivated venv does not give.
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    model = gillespy2.Model(name="case")
    for name, count in case.initial.items():
        model.add_species(gillespy2.Species(name, count, mode="discrete"))
    for i, r in enumerate(case.reactions):
        model.add_parameter(gillespy2.Parameter(f"k{i}", r.rate))
        model.add_reaction(gillespy2.Reaction(
            f"r{i}", dict(Counter(r.reactants.split())),
            dict(Counter(r.products.split())), rate=f"k{i}",
        ))  # fmt: skip
    model.timespan(case.times)
    solver = gillespy2.SSACSolver(model=model)
    rng = np.random.default_rng(1)

    def run(n):
        paths = solver.run(number_of_trajectories=n, seed=int(rng.integers(1, 2**31)))
        return np.array([path[case.observed] for path in paths])

    return run


def to_sbml(case):
    import libsbml

    document = libsbml.SBMLDocument(3, 2)
    model = document.createModel()
    cell = model.createCompartment()
    cell.setId("cell"), cell.setSize(1), cell.setConstant(True)
    for name, count in case.initial.items():
        s = model.createSpecies()
        s.setId(f"s_{name}"), s.setCompartment("cell"), s.setInitialAmount(count)
        s.setHasOnlySubstanceUnits(True), s.setBoundaryCondition(False), s.setConstant(False)
    for i, r in enumerate(case.reactions):
        reaction = model.createReaction()
        reaction.setId(f"r{i}"), reaction.setReversible(False)
        sides = (r.reactants, reaction.createReactant), (r.products, reaction.createProduct)
        for names, create in sides:
            for name, count in Counter(names.split()).items():
                ref = create()
                ref.setSpecies(f"s_{name}"), ref.setStoichiometry(count), ref.setConstant(True)
        law = "*".join([repr(r.rate), *(f"s_{name}" for name in r.reactants.split())])
        reaction.createKineticLaw().setMath(libsbml.parseL3Formula(law))
    return libsbml.writeSBMLToString(document)


def build_roadrunner(case):
    import roadrunner

    model = roadrunner.RoadRunner(to_sbml(case))
    model.setIntegrator("gillespie")
    model.integrator.seed = 1
    model.integrator.variable_step_size = False
    model.timeCourseSelections = [f"s_{name}" for name in case.initial]
    column = list(case.initial).index(case.observed)

    def path():
        model.reset()
        return np.array(model.simulate(0, case.end, SNAPSHOTS))[:, column]

    return lambda n: np.array([path() for _ in range(n)])


def build_bioscrape(case, queue_steps=None):
    """By default, delays are rounded to the snapshot spacing. With `queue_steps`,
    the low-level interface rounds them to delay / queue_steps instead."""
    from bioscrape import simulator
    from bioscrape.random import py_seed_random
    from bioscrape.types import Model

    reactions = []
    for r in case.reactions:
        law = (
            ("general", {"rate": r.rate})
            if isinstance(r.rate, str)
            else ("massaction", {"k": r.rate})
        )
        later = ("fixed", r.later_removed.split(), r.later_added.split(), {"delay": case.delay})
        reactions.append(
            (r.reactants.split(), r.products.split(), *law, *(later if r.delayed else ()))
        )
    model = Model(
        species=list(case.initial), reactions=reactions, initial_condition_dict=case.initial
    )
    interface = simulator.ModelCSimInterface(model)
    column = model.get_species_index(case.observed)
    times = case.times
    py_seed_random(1)

    def default_path():
        return simulator.py_simulate_model(
            times,
            Interface=interface,
            stochastic=True,
            delay=bool(case.delay),
            return_dataframe=False,
        )

    def low_level_path():
        if not case.delay:
            return simulator.SSASimulator().py_simulate(interface, times)
        queue = simulator.ArrayDelayQueue.setup_queue(
            len(reactions), queue_steps + 2, case.delay / queue_steps
        )
        return simulator.DelaySSASimulator().py_delay_simulate(interface, queue, times)

    path = low_level_path if queue_steps else default_path
    return lambda n: np.array([path().py_get_result()[:, column] for _ in range(n)])


def build_stochpy(case):
    """StochPy makes products only when a delay ends. So a molecule in flight is one
    that has left the large pool `Src` and has not yet arrived in `Done`."""
    import stochpy

    pool = 10**6
    initial = case.initial | ({"Src": pool, "Done": 0} if case.delay else {})
    in_flight = {name for r in case.reactions for name in r.later_removed.split()}

    def side(names):
        counts = Counter(names).items()
        return " + ".join(f"{{{n}}}{name}" if n > 1 else name for name, n in counts) or "$pool"

    lines = []
    for i, r in enumerate(case.reactions):
        left, right = r.reactants.split(), r.products.split()
        if r.delayed:
            size = len(r.later_removed.split())
            left, right = ["Src"] * size, ["Done"] * size + r.later_added.split()
        lines.append(f"R{i}:\n    {side(left)} > {side(right)}\n    {r.formula}\n")
    lines += [f"{name} = {count}" for name, count in initial.items() if name not in in_flight]
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "case.psc"), "w") as file:
            file.write("\n".join(lines) + "\n")
        model = stochpy.SSA(IsInteractive=False)
        model.Model("case.psc", dir=folder)
        model.Method("DelayedDirect" if case.delay else "Direct")
    if case.delay:
        model.SetDelayParameters(
            {f"R{i}": ("fixed", case.delay) for i, r in enumerate(case.reactions) if r.delayed}
        )
    simulate = model.DoDelayedStochSim if case.delay else model.DoStochSim
    np.random.seed(1)

    def path():
        simulate(end=case.end, mode="time", trajectories=1, quiet=True)
        data = model.data_stochsim
        rows = np.searchsorted(data.time.ravel(), case.times, side="right") - 1
        state = dict(zip(data.species_labels, data.species[rows].T.astype(float), strict=True))
        if case.observed in in_flight:
            return pool - state["Src"] - state["Done"]
        return state[case.observed]

    return lambda n: np.array([path() for _ in range(n)])


def build_stochastix(case):
    """It keeps every event or only the last, so 20 last-state solves are chained."""
    import jax
    import jax.numpy as jnp
    import stochastix as stx

    jax.config.update("jax_enable_x64", True)

    def side(names):
        return " + ".join(f"{n} {name}" for name, n in Counter(names.split()).items()) or "0"

    network = stx.ReactionNetwork([
        stx.Reaction(f"{side(r.reactants)} -> {side(r.products)}", stx.kinetics.MassAction(r.rate))
        for r in case.reactions
    ])  # fmt: skip
    start = jnp.array([float(case.initial[name]) for name in network.species])
    column = network.species.index(case.observed)
    batch = 8 if len(case.reactions) > 10 else 256

    def segment(state, key):
        state = stx.faststochsimsolve(
            key, network, state, T=case.end / (SNAPSHOTS - 1), max_steps=10**9,
            solver=stx.DirectMethod(), save_propensities=False,
        ).x[-1]  # fmt: skip
        return state, state

    def path(key):
        _, states = jax.lax.scan(segment, start, jax.random.split(key, SNAPSHOTS - 1))
        return jnp.vstack([start, states])[:, column]

    keys = jax.random.split(jax.random.key(0), batch)
    compiled = jax.jit(jax.vmap(path)).lower(keys).compile()
    seeds = iter(range(1, 2**31))

    def run(n):  # rounds n up to whole batches
        return np.concatenate([
            compiled(jax.random.split(jax.random.key(next(seeds)), batch)) for _ in range(0, n, batch)
        ])  # fmt: skip

    return run


# name: (distribution, module, builder, whether it has delayed reactions)
PEERS = {
    "rebop": ("rebop", "rebop", build_rebop, False),
    "rebop-raw": ("rebop", "rebop", lambda case: build_rebop(case, raw=True), False),
    "gillespy2": ("gillespy2", "gillespy2", build_gillespy2, False),
    "roadrunner": ("libroadrunner", "roadrunner", build_roadrunner, False),
    "bioscrape": ("bioscrape", "bioscrape.simulator", build_bioscrape, True),
    "bioscrape-low": ("bioscrape", "bioscrape.simulator", build_bioscrape, True),
    "stochpy": ("stochpy", "stochpy", build_stochpy, True),
    "stochastix": ("stochastix", "stochastix", build_stochastix, False),
}


def timed(function, *args, **kwargs):
    def clock():
        usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(u.ru_utime + u.ru_stime for u in usage)

    start = clock()
    result = function(*args, **kwargs)
    return clock() - start, result


def measure(peer, case_name, seconds, queue_steps):
    distribution, module, build, has_delays = PEERS[peer]
    case = CASES[case_name]
    report = {"peer": peer, "case": case_name, "version": importlib.metadata.version(distribution)}
    if case.delay and not has_delays:
        return report | {"skipped": "no delayed reactions"}
    options = {"queue_steps": queue_steps} if peer == "bioscrape-low" else {}
    import_s, _ = timed(importlib.import_module, module)
    setup_s, run = timed(build, case, **options)

    spent, paths = timed(run, 1)
    while spent < seconds / 8:
        spent, paths = timed(run, 4 * len(paths))
    n = max(1, round(len(paths) * seconds / spent))
    repeats = [timed(run, n) for _ in range(3)]
    costs = [spent / len(paths) for spent, paths in repeats]
    final = np.concatenate([paths[:, -1] for _, paths in repeats]).astype(float)

    events, mean, mean_error, variance = REFERENCE[case_name]
    z = (final.mean() - mean) / np.sqrt(variance / len(final) + mean_error**2)
    return report | options | {
        "paths_per_repeat": len(final) // 3,
        "import_s": round(import_s, 3),
        "setup_s": round(setup_s, 4),
        "us_per_path": round(min(costs) * 1e6, 1),
        "us_per_path_worst": round(max(costs) * 1e6, 1),
        "us_per_path_with_setup": round((min(costs) + setup_s / 1000) * 1e6, 1),
        "ns_per_event": round(min(costs) / events * 1e9, 1),
        "ns_per_event_with_setup": round((min(costs) + setup_s / 1000) / events * 1e9, 1),
        "mean": round(final.mean(), 4),
        "reference_mean": mean,
        "variance": round(final.var(ddof=1), 3),
        "reference_variance": variance,
        "z_mean": round(z, 2),
        "mean_ok": bool(abs(z) < 4),
    }  # fmt: skip


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--seconds", type=float, default=2.0, help="CPU seconds per repeat")
    parser.add_argument(
        "--queue-steps", type=int, default=100, help="bioscrape-low: ticks per delay"
    )
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with contextlib.redirect_stdout(sys.stderr):  # some peers print banners
        report = measure(args.peer, args.case, args.seconds, args.queue_steps)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
