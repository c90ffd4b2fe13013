"""How well a steady-state NN-CME explains its data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, special

from ..errors import InputError
from .equation import Equation, Observation

# For each =>, the closure's f and its Jacobian.
Answer = list[tuple[np.ndarray, np.ndarray]]

# Little's law is exact. Weighing it as this many times the data keeps training well conditioned.
_LITTLE_WEIGHT = 100.0


@dataclass(frozen=True)
class Gap:
    """How far one species is from Little's law, in log flux, with the gradient of that."""

    size: float
    slope: np.ndarray
    precision: float


@dataclass(frozen=True)
class Evaluation:
    """Minus the log-likelihood at some weights, with its gradient and Fisher information."""

    weights: np.ndarray
    rate: np.ndarray
    probability: np.ndarray
    jacobian: np.ndarray
    sensitivity: np.ndarray
    loss: float
    gradient: np.ndarray
    information: np.ndarray
    gaps: list[Gap]

    def with_littles_law(self) -> "Evaluation":
        """As if each gap had been observed, precisely, to be 0."""
        return replace(
            self,
            loss=self.loss + sum(0.5 * gap.precision * gap.size**2 for gap in self.gaps),
            gradient=self.gradient + sum(gap.precision * gap.size * gap.slope for gap in self.gaps),
            information=self.information
            + sum(gap.precision * np.outer(gap.slope, gap.slope) for gap in self.gaps),
        )


class Likelihood:
    """Each observed histogram as a multinomial."""

    def __init__(
        self, equation: Equation, observations: Sequence[Observation], untrained: np.ndarray
    ) -> None:
        self.equation = equation
        self.marginals, self.histograms = [], []
        for observation in observations:
            marginal = equation.marginal(observation.quantity, len(observation.counts))
            counts = np.zeros(len(marginal.indptr) - 1)
            counts[: len(observation.counts)] = observation.counts
            if (impossible := np.flatnonzero(counts * (marginal.sum(axis=1) == 0))).size:
                raise InputError(
                    f"the data hold a count of {impossible[0]}, which the model cannot have at "
                    "steady state. Check that they come from this model."
                )
            self.marginals.append(marginal)
            self.histograms.append(counts)
        self.paths = self.histograms[0].sum()
        self.inputs = equation.inputs(untrained)
        self.ends = np.cumsum([0, *map(len, equation.jumps)])
        self.mean_precisions = []
        for jumps, keeps_mean in zip(equation.jumps, equation.keeps_mean, strict=True):
            p, rate = untrained[equation.space.source[jumps]], equation.space.rate[jumps]
            noise = p @ rate**2 / (p @ rate) ** 2 - 1
            usable = keeps_mean and noise > 1e-12
            self.mean_precisions.append(_LITTLE_WEIGHT * self.paths / noise if usable else 0.0)

    def occupied(self, at: Evaluation) -> np.ndarray:
        """Which learnt jumps start from a state that some path may be in."""
        return at.probability[self.equation.source] > 1e-3 / self.paths

    def evaluate(self, weights: np.ndarray, outputs: Answer) -> Evaluation:
        equation = self.equation
        f = np.concatenate([output[0] for output in outputs])
        jacobian: Any = (
            outputs[0][1] if len(outputs) == 1 else linalg.block_diag(*(o[1] for o in outputs))
        )
        rate = equation.rates(np.clip(f, -50.0, 50.0))
        steady = equation.solver.solve(rate)
        probability, sensitivity = steady.probability, equation.sensitivity(steady, rate, jacobian)
        loss, gradient, information = 0.0, np.zeros(len(weights)), np.zeros((len(weights),) * 2)
        for marginal, counts in zip(self.marginals, self.histograms, strict=True):
            law = marginal @ probability + 1e-100
            scores = (marginal @ sensitivity) / law[:, None]
            loss -= counts @ np.log(law)
            gradient -= counts @ scores
            # Expected information, unless far more was seen in a bin than the fit yet expects.
            information += scores.T @ (
                scores * np.maximum(counts.sum() * law, counts - 5 * np.sqrt(counts))[:, None]
            )
        gaps = []
        for first, last, precision in zip(
            self.ends, self.ends[1:], self.mean_precisions, strict=False
        ):
            if precision:
                jumps, source = equation.learnt[first:last], equation.source[first:last]
                learnt, plain, p = rate[jumps], equation.space.rate[jumps], probability[source]
                slope = (learnt / (p @ learnt) - plain / (p @ plain)) @ sensitivity[source]
                slope += (p * learnt) @ jacobian[first:last] / (p @ learnt)
                gaps.append(Gap(float(np.log(p @ learnt / (p @ plain))), slope, precision))
        sound = np.isfinite(loss) and np.isfinite(information).all()
        loss = loss if sound else np.inf
        return Evaluation(
            weights, rate, probability, jacobian, sensitivity, loss, gradient, information, gaps
        )

    def p_value(self, probability: np.ndarray, freedom: float) -> float:
        """Pearson's test of the worst-fitted histogram, with sparse bins pooled."""
        values = []
        for marginal, counts in zip(self.marginals, self.histograms, strict=True):
            expected = counts.sum() * (marginal @ probability)
            bins = np.where(expected >= 5, np.arange(len(counts)) + 1, 0)
            seen, expected = np.bincount(bins, counts), np.bincount(bins, expected)
            used = (expected > 0) | (seen > 0)
            statistic = np.sum((seen - expected)[used] ** 2 / np.maximum(expected[used], 1.0))
            values.append(special.chdtrc(max(used.sum() - 1 - freedom, 1.0), statistic))
        return float(min(1.0, min(values) * len(values)))
