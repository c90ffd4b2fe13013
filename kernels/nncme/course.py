"""An equation in time: its arrays for the compiled solver, and a box and steps that suffice."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from ..delays import as_shifted_law
from ..errors import InputError
from ..state_space import OUTSIDE
from ..transient.drive import drive, moments
from ..transient.duals import LANES
from ..transient.grid import halved, make_grid, split
from ..transient.integrator import Closure, Drive, Record, System, integrate
from ..transient.ledger import Ages, race
from ..transient.propagator import Jumps
from .equation import EDGE_TOLERANCE, Equation

# Multiply-adds in one solve, and numbers kept from it.
MAX_WORK, MAX_KEPT = 1e11, 2 * 10**8
_STEPS_A_DELAY = 4

# The closure on an equation's jumps. A wider box asks for it again.
Closing = Callable[[Equation], Closure]


def untrained(equation: Equation) -> Closure:
    return Closure(np.zeros((0, 0, LANES)), np.ones(len(equation.jumps)), False)


class TooMuchWork(InputError):
    pass


@dataclass(frozen=True)
class Course:
    """Nodes before 0 are the burn-in of a steady start."""

    equation: Equation
    system: System
    nodes: np.ndarray

    @staticmethod
    def through(equation: Equation, times: np.ndarray, steady_start: bool) -> "Course":
        network, system = equation.network, _system(equation)
        longest_step, wanted = system.mean_delay.min() / _STEPS_A_DELAY, _onsets(equation)[1]
        if network.depends_on_time and times[-1] > 0:
            jumps, swings = moments(network, equation.parameters, times[-1])
            wanted = np.r_[wanted, jumps, np.add.outer(jumps, wanted).ravel(), swings]
        course = Course(equation, system, make_grid(times, wanted, longest_step))
        return course._earlier(8 * system.mean_delay.sum()) if steady_start else course

    @staticmethod
    def along(equation: Equation, nodes: np.ndarray, times: np.ndarray) -> "Course":
        """On nodes that are known to suffice, as far as `times` go."""
        nodes = np.r_[nodes[nodes < 0], make_grid(times, nodes, np.inf)]
        return Course(equation, _system(equation), nodes)

    def _earlier(self, burn_in: float) -> "Course":
        start, step = self.nodes[0], self.system.mean_delay.min() / _STEPS_A_DELAY
        pieces = np.r_[np.ceil(burn_in / step), np.ones(len(self.nodes) - 1)]
        return replace(self, nodes=split(np.r_[start - burn_in, self.nodes], pieces))

    @cached_property
    def _drive(self) -> Drive:
        equation = self.equation
        return drive(equation.network, equation.parameters, equation.space, self.nodes)

    def run(
        self, closure: Closure, times: np.ndarray, bins: np.ndarray, size: int, rates: bool = False
    ) -> Record:
        """The laws at `times`, which are nodes, in `size` bins."""
        width = closure.fields.shape[2] if closure.differentiate else 1
        place = np.full(len(self.nodes), -1)
        place[np.searchsorted(self.nodes, times)] = np.arange(len(times))
        states, jumps = len(self.equation.space), len(self.system.rate)
        if len(times) * size * width > MAX_KEPT:
            raise InputError(
                f"{len(times):,} times of {size:,} probabilities are past the limit of what a "
                "solve keeps (MAX_KEPT). Use fewer times or molecules."
            )
        record = Record(
            place,
            bins,
            np.zeros((len(times), size, width)),
            np.zeros((len(times), len(self.equation.learnt) * rates)),
            np.zeros(0 if closure.differentiate else jumps),
        )
        budget = MAX_WORK / closure.fields.shape[2]
        # No step costs less than this, so a hopeless solve is refused before it starts.
        hopeless = 5 * (len(self.nodes) - 1) * (jumps + 4 * states) > budget
        if (
            hopeless
            or not integrate(self.system, closure, self._drive, self.nodes, record, budget)
            <= budget
        ):
            raise TooMuchWork(
                f"{states:,} states over {len(self.nodes) - 1:,} steps are past the limit of "
                f"{MAX_WORK:.0e} operations for a solve in time. Use fewer species or molecules, "
                "slower reactions or earlier times, and do not observe what only accumulates."
            )
        return record

    def probabilities(self, closure: Closure, times: np.ndarray) -> Record:
        size = len(self.equation.space)
        return self.run(closure, times, np.arange(size)[None], size, rates=True)

    def sufficient(
        self, closing: Closing, tolerance: float, edge_tolerance: float = EDGE_TOLERANCE
    ) -> tuple["Course", np.ndarray]:
        """This course, or one with more room, a longer burn-in or shorter steps, if it needs them.

        Halving every step then moves no species' law by more than `tolerance` in total variation.
        Also gives each jump's mean number of firings.
        """
        course, before = self, np.inf
        while True:
            equation, nodes, closure = course.equation, course.nodes, closing(course.equation)
            states = equation.space.states
            firsts = np.cumsum(np.r_[0, states.max(axis=0) + 1])
            bins = np.ascontiguousarray((states + firsts[:-1]).T)
            coarse = course.run(closure, nodes, bins, firsts[-1])
            if (edge := course.edge_mass(coarse.firings)).max() > edge_tolerance:
                wider = equation.widened(edge > edge_tolerance, steady=False)
                course = Course(wider, _system(wider), nodes)
                continue
            fine = replace(course, nodes=halved(nodes)).run(closure, nodes, bins, firsts[-1])
            error = _distance(coarse.laws, fine.laws, firsts) * (nodes >= 0)
            if error.max() > tolerance:
                # An error can show a whole delay after its cause, and then everything is split.
                if error.max() > before / 1.5:
                    error = np.maximum.accumulate(error[::-1])[::-1]
                pieces = np.ceil(np.sqrt(2 * np.maximum(error[1:], error[:-1]) / tolerance))
                course, before = replace(course, nodes=split(nodes, pieces.clip(1, 4))), error.max()
                continue
            late = fine.laws[(nodes[0] / 2 <= nodes) & (nodes <= 0)]
            if _distance(late, late[-1:], firsts).max() <= tolerance:
                return course, fine.firings
            course = course._earlier(-nodes[0])

    def edge_mass(self, firings: np.ndarray) -> np.ndarray:
        return self.equation.space.edge_mass(np.ones(len(self.equation.space)), firings)


def _distance(a: np.ndarray, b: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """At each time, the largest total variation between two laws of one species."""
    distance = np.add.reduceat(np.abs(a - b)[..., 0], firsts[:-1], axis=1).max(axis=1) / 2
    if not np.isfinite(distance).all():
        raise InputError("the master equation could not be solved. Check the rates.")
    return distance


def _onsets(equation: Equation) -> tuple[np.ndarray, np.ndarray]:
    """When each => can first fire, and every time at which a chain of them starts to."""
    network = equation.network
    laws = [as_shifted_law(delayed.delay, equation.parameters) for delayed in network.delayed]
    shifts = [law.shift if law else 0.0 for law in laws]
    starts: dict[str, set[float]] = {
        name: {0.0} for r in network.reactions for name in (*dict(r.products), *dict(r.bursts))
    }
    rings: list[set[float]] = []
    for _ in network.delayed:
        rings = [
            {start + shift for start in starts.get(delayed.species, ())}
            for delayed, shift in zip(network.delayed, shifts, strict=True)
        ]
        for delayed, times in zip(network.delayed, rings, strict=True):
            for name, _ in delayed.products:
                starts[name] = set(sorted(starts.get(name, set()) | times)[:16])
    first = [min(times, default=0.0) for times in rings]
    return np.array(first), np.array(sorted(set().union(*rings)))


def _system(equation: Equation) -> System:
    network, space = equation.network, equation.space
    clocked = [name for name in network.species_names if network.clocks(name)]
    inside = space.target != OUTSIDE
    target = np.where(inside, space.target, space.source)
    step = target - space.source
    counts = np.array([space.counts[name] for name in clocked])

    def by_jump(known: Callable[..., int], delayed: Callable[..., int]) -> np.ndarray:
        rows = [
            [known(r, name) for r in network.reactions]
            + [delayed(d, name) for d in network.delayed]
            for name in clocked
        ]
        return np.ascontiguousarray(np.array(rows, float)[:, space.channel] * inside)

    losses = by_jump(lambda r, name: max(-r.change.get(name, 0), 0), lambda *_: 0)
    exits = by_jump(lambda *_: 0, lambda d, name: d.species == name)
    gains = np.ascontiguousarray(counts[:, target] - counts[:, space.source] + losses + exits)
    own = np.concatenate(
        [
            space.counts[delayed.species][space.source[jumps]]
            for delayed, jumps in zip(network.delayed, equation.jumps, strict=True)
        ]
    )
    ages = [race([d.delay for d in network.clocks(name)], equation.parameters) for name in clocked]
    # The ledger is exact if interruption is blind to everything but the molecule itself.
    exact = {
        name: all(
            r.change.get(name, 0) >= 0 or network.is_decay(r, name) for r in network.reactions
        )
        and all(
            known
            for d, (_, known) in zip(network.delayed, equation.delays, strict=True)
            if d.species == name
        )
        for name in clocked
    }
    return System(
        Jumps(space.source, target, int(step.max(initial=0)), -int(step.min(initial=0))),
        space.start,
        equation.with_learnt(own),
        counts,
        gains,
        losses,
        np.cumsum([0, *(len(network.clocks(name)) for name in clocked)]),
        equation.first_jump + len(space.rate) - len(own),
        Ages(
            np.concatenate([each.knots for each in ages]),
            np.asarray(linalg.block_diag(*(each.chance for each in ages))),
            np.asarray(linalg.block_diag(*(each.integral for each in ages))),
        ),
        np.cumsum([0, *(len(each.knots) for each in ages)]),
        np.array([mean for mean, _ in equation.delays]),
        _onsets(equation)[0],
        np.array([exact[delayed.species] for delayed in network.delayed]),
        np.array([4.0 * max(space.limits[delayed.species], 10) for delayed in network.delayed]),
    )
