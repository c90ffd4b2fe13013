"""Which networks to try next, judged by a linear model of the data."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.interpolate import PchipInterpolator

from .fitting import SPIKE, Fitted, linearise
from .problem import START_SPREAD, Problem

# About what a reaction costs in evidence, beyond the log of its rate over tau.
_OCCAM = 2.0
_MAX_PAIRS = 60


@dataclass(frozen=True)
class Move:
    """`cost` predicts the negative log evidence, up to a constant."""

    cost: float
    reactions: tuple[int, ...]
    rates: np.ndarray


class Regression:
    """The data as `design` times the free rates, with noise of size 1."""

    def __init__(self, problem: Problem, design: np.ndarray, target: np.ndarray) -> None:
        self.design, self.tau, self.candidates = (
            design,
            problem.tau[: problem.free],
            problem.candidates,
        )
        self.squares, self.overlap = np.einsum("ij,ij->j", design, design), target @ design
        self.total = target @ target

    @staticmethod
    def about(problem: Problem, fitted: Fitted) -> tuple["Regression | None", float]:
        """The ODE's solution to first order about a fit, with its starts left free."""
        reactions, free = np.array(fitted.reactions, np.int64), problem.free
        at = linearise(problem.handle, reactions, fitted.point, np.arange(free))
        if not (np.isfinite(at.misfit) and np.abs(at.jacobian).max(initial=0) < 1e100):
            return None, at.work
        design, starts = at.jacobian[:, :free], at.jacobian[:, free:]
        whole = np.c_[design, at.residual + design[:, reactions] @ fitted.rates]
        if problem.starts:
            basis = np.linalg.qr(np.r_[starts, np.eye(problem.starts) / START_SPREAD])[0]
            whole = np.pad(whole, ((0, problem.starts), (0, 0)))
            whole -= basis @ (basis.T @ whole)
        return Regression(problem, whole[:, :-1], whole[:, -1]), at.work

    @staticmethod
    def of_integrals(problem: Problem) -> "Regression | None":
        """Each change between two times against Simpson's rule on the fluxes. It needs no rates to
        start from, but does need every species."""
        if not (courses := problem.whole_courses()):
            return None
        fluxes, changes, sizes = [], [], []
        for times, states in courses:
            between = PchipInterpolator(times, states)((times[1:] + times[:-1]) / 2)
            flux, middle = problem.fluxes(states), problem.fluxes(between)
            fluxes.append((flux[1:] + 4 * middle + flux[:-1]) / 6 * np.diff(times)[:, None])
            changes.append(np.diff(states[:, :-1], axis=0))
            sizes.append(np.hypot(states[1:, :-1], states[:-1, :-1]))
        size = np.vstack(sizes) if problem.courses.noise == "lognormal" else 1.0
        weights = 1 / (size + 0.01)
        return Regression(
            problem, *problem.regression(np.vstack(fluxes), np.vstack(changes), weights)
        )

    def moves(
        self, reactions: tuple[int, ...], most: int, noise: float = 1.0, drops: int = 2
    ) -> list[Move]:
        """The best `most` of each kind: dropping up to `drops`, and adding one or none."""
        own = np.array(reactions, np.int64)
        cross = self.design[:, own].T @ self.design
        optional, moves = np.flatnonzero(own < self.candidates).tolist(), []
        for count in range(min(len(optional), drops) + 1):
            dropped = np.array([*combinations(optional, count)], np.int64)
            if len(dropped) > _MAX_PAIRS:
                # One reaction can stand for two only if they act alike.
                size = np.sqrt(self.squares[own]) + 1e-300
                alike = np.abs(cross[:, own]) / size / size[:, None]
                dropped = dropped[np.argsort(-alike[dropped[:, 0], dropped[:, -1]])[:_MAX_PAIRS]]
            keep = np.ones((len(dropped), len(own)), bool)
            np.put_along_axis(keep, dropped, False, axis=1)
            places = np.nonzero(keep)[1].reshape(len(dropped), -1)
            moves += self._from(own[places], cross[places], own, most, noise)
        return sorted(moves, key=lambda move: move.cost)

    def _from(
        self, kept: np.ndarray, cross: np.ndarray, own: np.ndarray, most: int, noise: float
    ) -> Iterator[Move]:
        """`kept` is [choice, reaction], and `cross` their columns' products with all others."""
        gram = np.take_along_axis(cross, kept[:, None, :], axis=2)
        ridge = np.eye(kept.shape[1]) * (1e-10 * self.squares[kept][:, None] + 1e-12)
        inverse = np.linalg.inv(gram + ridge)
        rates, shifts = (inverse @ self.overlap[kept][..., None])[..., 0], inverse @ cross
        left = self.total - np.sum(rates * self.overlap[kept], axis=1)
        novel = self.squares - np.einsum("cij,cij->cj", cross, shifts)
        pull = self.overlap - np.einsum("ci,cij->cj", rates, cross)
        added = np.where(novel > 1e-8 * self.squares, pull / novel, 0.0)
        added[:, own] = added[:, self.candidates :] = 0.0
        others = rates[..., None] - shifts * added[:, None]

        def price(rates: np.ndarray, reactions: np.ndarray) -> np.ndarray:
            ratio = rates / self.tau[reactions]
            cost = np.where(ratio > SPIKE, np.log(np.abs(ratio) + 1) + _OCCAM, np.inf)
            return np.where(reactions < self.candidates, cost, 0.0)

        plain = left / (2 * noise**2) + price(rates, kept).sum(axis=1)
        for choice in np.argsort(plain)[:most]:
            if np.isfinite(plain[choice]):
                yield Move(plain[choice], tuple(kept[choice].tolist()), rates[choice])
        squares = left[:, None] - added * pull
        cost = squares / (2 * noise**2) + price(others, kept[..., None]).sum(axis=1)
        cost += np.where(added > 0, price(added, np.arange(len(self.tau))), np.inf)
        seen: list[float] = []
        for flat in np.argsort(cost, axis=None)[: 8 * most]:
            choice, j = divmod(int(flat), cost.shape[1])
            if len(seen) == most or not np.isfinite(cost[choice, j]):
                break
            # Networks with the same ODE fit alike, and one of them is enough.
            if all(abs(squares[choice, j] - other) > 1e-7 * abs(other) for other in seen):
                seen.append(squares[choice, j])
                order = np.argsort(reactions := np.append(kept[choice], j))
                new = np.append(others[choice, :, j], added[choice, j])
                yield Move(cost[choice, j], tuple(reactions[order].tolist()), new[order])

    def descend(self, reactions: tuple[int, ...], noise: float = 1.0) -> Move | None:
        """Take the best move for as long as that helps."""
        best = None
        for _ in range(100):
            # The dearer kinds of move are weighed only when the cheaper ones do not help.
            for drops in (1, 2):
                moves = self.moves(best.reactions if best else reactions, 1, noise, drops)
                if moves and (not best or moves[0].cost < best.cost - 1e-6):
                    best = moves[0]
                    break
            else:
                break
        return best
