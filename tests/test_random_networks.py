"""Random small networks against the plain reference simulator."""

import random

import pytest
from helpers import LEVEL, model, same_p
from reference_ssa import simulate_reference

from delaysweep.harness import load_model, simulate
from delaysweep.kernels.ssa.clocks import plan_clocks

TIMES = [0.73, 2.11, 4.37]
# The last two have a species whose competing exits are booked, which is rare.
SEEDS = [*range(16), 35, 62]
DELAYS = [
    0.9, 1.45, 0.55, "gamma(2.5, 0.4)", "gamma(0.6, 2)", "0.2 + lognormal(-0.5, 0.8)",
    "uniform(0.1, 2)", "weibull(1.7, 1.1)", "exponential(1.2)",
]  # fmt: skip


def random_network(seed):
    rng = random.Random(seed)
    a, b, c = names = rng.sample("ABC", 3)
    burst = [{a: "geometric(1.5)"}] if rng.random() < 0.4 else []
    reactions = [(f"0 -> {a}", round(rng.uniform(1, 2.5), 2), *burst)]
    for name, products in ((a, [b, f"{b} + {c}", "0", f"2 {c}"]), (b, [c, "0", a])):
        for _ in range(rng.choice([0, 1, 1, 1, 2] if name == b else [1, 1, 2])):
            reactions.append((f"{name} => {rng.choice(products)}", rng.choice(DELAYS)))
    others = [
        (f"{a} -> 0", 0.5), (f"{a} -> {c}", 0.4), (f"2 {a} -> {c}", 0.3), (f"{a} + {b} -> {b}", 0.2),
        (f"{c} -> 0", 0.7), (f"0 -> {b}", f"2 / (1 + {c}^2)"), (f"{b} -> {b} + {c}", 0.4),
        (f"{b} -> 0", "0.8"), (f"{b} + {c} -> {a}", 0.2),
    ]  # fmt: skip
    reactions += rng.sample(others, rng.choice([0, 1, 2, 3]))
    events = [
        {"at": 1.63, "set": {a: f"binomial({a}, 0.5)", b: f"{b} + 2"}},
        {"when": f"{c} > 3", "set": {c: 0, a: f"{a} + 1"}},
    ]
    initial = {name: rng.choice([0, 0, 3]) for name in names}
    return model(*reactions, species=initial, events=rng.sample(events, rng.choice([0, 0, 1, 2])))


def worst_p(network, data, seed):
    reference = simulate_reference(network, TIMES, 3000, seed)
    return min(
        same_p(ours, theirs)
        for name in reference
        for ours, theirs in zip(data.counts(name), reference[name], strict=True)
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_the_reference(seed):
    network = random_network(seed)
    assert worst_p(network, simulate(network, TIMES, 100_000, seed=seed), seed) > LEVEL


def test_the_networks_use_every_store_of_clocks():
    plans = [plan_clocks(load_model(random_network(seed)).network)[0] for seed in SEEDS]
    used = {(clock.store, len(clock.exits) > 1) for clocks in plans for clock in clocks}
    assert len(used) == 5


def test_the_comparison_sees_a_rate_that_is_a_tenth_off():
    network, wrong = random_network(0), random_network(0)
    wrong["reactions"][0]["rate"] *= 1.1
    assert worst_p(network, simulate(wrong, TIMES, 100_000, seed=0), 0) < LEVEL
