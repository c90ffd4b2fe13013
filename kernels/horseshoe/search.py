"""A beam search over networks, scored by their Laplace evidence.

NUTS does not move between networks, so it is this search that finds and weighs them.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from ..errors import RunError
from .checking import tests_of_fit
from .fitting import Fitted, fit_network
from .moves import Move, Regression
from .problem import Problem

# Networks of each size that are expanded, and moves of each kind that are tried from one.
_BEAM, _MOVES = 4, 5
# In a library this small every addition and exchange is tried, whatever the linear model says.
_SMALL_LIBRARY = 40
# Every network of a size is tried if there are no more than this.
_EXHAUSTIVE = 1500
# A rate to start from. Too slow is safer than too fast.
_GUESS = 3.0
# With species hidden, the search starts again from these for as long as its best fits poorly.
_HIDDEN_GUESSES = (9.0, 9.0, 15.0, 6.0)
# A network this many nats below the best is of use only as a step on the way.
_HOPELESS = 15.0
_WORK = 3e9
_WITH_EQUIVALENTS = 20


@dataclass(frozen=True)
class Ranked:
    """Networks with one ODE, the likeliest first, each with its own probability."""

    members: list[Fitted]
    probabilities: np.ndarray


class Search:
    def __init__(self, problem: Problem, effort: float, seed: int) -> None:
        self.problem, self.effort, self.rng = problem, effort, np.random.default_rng(seed)
        self.known = tuple(range(problem.candidates, problem.free))
        self.known_rates = np.exp(problem.arrays.prior.centre[[*self.known]])
        self.found: dict[tuple[int, ...], Fitted] = {}
        self.expanded: dict[tuple[int, ...], float] = {}
        self.tries: dict[tuple[int, ...], int] = defaultdict(int)
        self.work, self.best = 0.0, None
        # With species hidden, a network's likelihood has more peaks, and no regression finds them.
        self.hidden = problem.observed_states is None

    @property
    def finished(self) -> bool:
        return self.work < _WORK * self.effort

    def run(self) -> list[Ranked]:
        problem = self.problem
        self._try(self.known, self.known_rates, None)
        if integrals := Regression.of_integrals(problem):
            typical = np.sqrt(integrals.total / len(integrals.design))
            for noise in typical * np.geomspace(1, 0.03, 7):
                self._follow(integrals.descend(self.known, noise), None)
        for guess in _HIDDEN_GUESSES:
            if self.hidden:
                self._try_all_small(guess)
            while self.finished and (frontier := self._frontier()):
                self._expand(frontier[0])
            if not (self.hidden and self.best) or min(tests_of_fit(problem, self.best)) > 0.2:
                break
        if not self.found:
            raise RunError(
                "the ODE blows up, or is too stiff to solve, in every network that was tried. "
                "Check the known reactions' rates and the initial state."
            )
        return self._ranked()

    def _try_all_small(self, guess: float) -> None:
        """A reaction of a hidden species may do no good until another is there too."""
        candidates, size = range(self.problem.candidates), 1
        while 0 < math.comb(len(candidates), size) <= _EXHAUSTIVE * self.effort:
            for chosen in combinations(candidates, size):
                for scale in (_GUESS, guess) * self.finished:
                    rates = scale * self.rng.lognormal(0, 0.7, size)
                    self._try(chosen + self.known, np.r_[rates, self.known_rates], None)
            size += 1

    def _frontier(self) -> list[Fitted]:
        """The best of each size that are still to be expanded, in the order to take them."""
        by_size: dict[int, list[Fitted]] = defaultdict(list)
        for fitted in sorted(self.found.values(), key=lambda each: -each.evidence):
            beam = by_size[len(fitted.reactions)]
            if len(beam) < _BEAM * self.effort and all(
                abs(fitted.misfit - other.misfit) > 1e-2 for other in beam
            ):
                beam.append(fitted)
        size = len(self.best.reactions) if self.best else 0
        waiting = [
            (rank, fitted)
            for count, beam in by_size.items()
            for rank, fitted in enumerate(beam)
            if size - 3 <= count <= max(size + 1, len(self.known) + 3) + (rank == 0)
            and fitted.evidence > self.expanded.get(fitted.reactions, -np.inf) + 1
        ]
        return [fitted for _, fitted in sorted(waiting, key=lambda entry: -entry[1].evidence)]

    def _expand(self, fitted: Fitted) -> None:
        self.expanded[fitted.reactions] = fitted.evidence
        regression, work = Regression.about(self.problem, fitted)
        self.work += work
        if regression:
            self._follow(regression.descend(fitted.reactions), fitted)
            for move in regression.moves(fitted.reactions, round(_MOVES * self.effort) or 1):
                self._follow(move, fitted)
        if self.problem.candidates > _SMALL_LIBRARY and not self.hidden:
            return
        rates = dict(zip(fitted.reactions, fitted.rates, strict=True))
        absent = [j for j in range(self.problem.candidates) if j not in rates]
        for dropped in (None, *(j for j in rates if j not in self.known)):
            for added in self.rng.permutation(absent)[
                : round(_SMALL_LIBRARY * self.effort)
            ].tolist():
                reactions = tuple(sorted({*rates, added} - {dropped}))
                if self.tries[reactions] < self.effort * (1 + self.hidden):
                    self.tries[reactions] += 1
                    guess = _GUESS * self.rng.lognormal(-0.5, 0.7)
                    self._try(reactions, np.array([rates.get(j, guess) for j in reactions]), fitted)

    def _follow(self, move: Move | None, parent: Fitted | None) -> None:
        if move is None:
            return
        earlier, rates = self.found.get(move.reactions), np.maximum(move.rates, 1e-6)
        # A start that is close to a peak already found would only find it again.
        if earlier is None or np.abs(np.log(rates / earlier.rates)).max(initial=0) > 0.5:
            self._try(move.reactions, rates, parent, shed=True)

    def _try(
        self,
        reactions: tuple[int, ...],
        rates: np.ndarray,
        parent: Fitted | None,
        shed: bool = False,
    ) -> None:
        start = np.r_[np.log(rates), parent.offsets if parent else np.zeros(self.problem.starts)]
        give_up = _HOPELESS - self.best.evidence if self.best else np.inf
        fitted, work = fit_network(self.problem, reactions, start, give_up, shed)
        self.work += work
        earlier = fitted and self.found.get(fitted.reactions)
        if fitted and (earlier is None or fitted.evidence > earlier.evidence):
            self.found[fitted.reactions] = fitted
            if self.best is None or fitted.evidence > self.best.evidence:
                self.best = fitted

    def _ranked(self) -> list[Ranked]:
        classes: list[list[tuple[int, ...]]] = []
        placed: set[tuple[int, ...]] = set()
        for fitted in sorted(self.found.values(), key=lambda each: -each.evidence):
            if fitted.reactions in placed:
                continue
            members = [fitted.reactions]
            if len(classes) < _WITH_EQUIVALENTS:
                rates = dict(zip(fitted.reactions, fitted.rates, strict=True))
                known = {j: rates.pop(j) for j in self.known}
                for other in self.problem.library.equivalents(rates, self.problem.candidates):
                    members.append(reactions := tuple(sorted(other | known)))
                    self._try(reactions, np.array([(other | known)[j] for j in reactions]), fitted)
            classes.append([each for each in members if each in self.found and each not in placed])
            placed.update(members)
        total = special.logsumexp([each.evidence for each in self.found.values()])
        ranked = []
        for members in classes:
            fits = sorted((self.found[each] for each in members), key=lambda each: -each.evidence)
            ranked.append(Ranked(fits, np.exp(np.array([each.evidence for each in fits]) - total)))
        return sorted(
            ranked, key=lambda each: (-each.probabilities.sum(), -each.members[0].evidence)
        )
