import numpy as np
import pytest
from helpers import LEVEL, assert_law, assert_mean, model, same_p
from scipy import stats

from delaysweep.harness import InputError, RunError, exact, load_model, simulate


@pytest.mark.parametrize("seed", range(8))
def test_the_burn_in_suits_any_telegraph_model(seed):
    on, off, tau = 10 ** np.random.default_rng(seed).uniform([-3, -3, 0], [0, 1, 2.5])
    telegraph = load_model("telegraph", sigma_on=on, sigma_off=off, tau=tau, rho=0.3)
    assert_law(
        simulate(telegraph, "steady", 20_000, seed=seed).counts("N")[0],
        exact(telegraph, "steady").pmf("N")[0],
    )


def test_a_switch_too_slow_to_show_in_a_short_run_is_waited_for():
    slow = model(
        ("Off -> On", 1e-7),
        ("On -> Off", 1e-7),
        ("On -> On + N", 1e-6),
        ("N => 0", 1),
        species={"Off": 1},
    )
    assert_mean(simulate(slow, "steady", 20_000, seed=1), "On", 0.5)


def test_a_long_tailed_delay_is_waited_for():
    tailed = model(("0 -> N", 0.2), ("N => 0", "lognormal(0, 2)"))
    assert_law(
        simulate(tailed, "steady", 50_000, seed=1).counts("N")[0], stats.poisson(0.2 * np.e**2)
    )


def test_a_nonlinear_model_matches_a_very_long_run():
    data, late = (
        simulate("oscillator", "steady", 50_000, seed=1),
        simulate("oscillator", [3000], 50_000, seed=2),
    )
    assert same_p(data.counts("Y")[0], late.counts("Y")[0]) > LEVEL
    assert data.times.tolist() == [np.inf] and data.burn_in > 20


@pytest.mark.parametrize(
    "network",
    [
        model(("0 -> X", 1)),
        model(("X -> 2 X", 1), species={"X": 1}),
        model(("0 -> X", 1), ("X -> 0", "1")),
    ],
    ids=["growth", "explosion", "random walk"],
)
def test_no_steady_state_is_said(network):
    with pytest.raises(RunError, match="no steady state was found: X"):
        simulate(network, "steady", 10, seed=1)


def test_what_settles_can_be_observed_beside_what_does_not():
    data = simulate(model(("0 -> N", 2), ("N => M", 3)), "steady", 20_000, seed=1, observe=["N"])
    assert_law(data.counts("N")[0], stats.poisson(6))


def test_a_model_that_depends_on_time_has_no_steady_state():
    with pytest.raises(InputError, match="depends on time"):
        simulate(model(("0 -> X", "1 + sin(t)"), ("X -> 0", 1)), "steady")


@pytest.mark.parametrize(
    "stimulus",
    [
        {"formulas": {"made": "if(t > 0, 6, 2)"}},
        {"parameters": {"made": 2}, "events": [{"at": 0, "set": {"made": 6}}]},
    ],
)
def test_a_steady_start_has_clocks_of_every_age(stimulus):
    data = simulate(
        model(("0 -> N", "made"), ("N => 0", 4), **stimulus),
        [0, 1, 5],
        50_000,
        seed=1,
        start="steady",
    )
    for counts, mean in zip(data.counts("N"), [8, 6 + 6, 24], strict=True):
        assert_law(counts, stats.poisson(mean))
