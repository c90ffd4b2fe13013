"""Histograms as multinomial samples of a law: their likelihood, and a test of fit."""

import numpy as np
from scipy import special


def multinomial(
    counts: np.ndarray,
    paths: np.ndarray,
    worth: np.ndarray | float,
    laws: np.ndarray,
    slopes: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss, gradient and information, from laws [snapshot, bin] and their slopes by weight.

    Each snapshot counts `worth` times. The loss is 0 where the laws are the histograms. It is
    in Poisson's form, which also serves laws that do not quite sum to 1.
    """
    scores = (slopes / laws[..., None]).reshape(laws.size, -1)
    loss = np.sum(worth * special.kl_div(counts, paths * laws))
    # Expected information, unless far more was seen in a bin than the fit yet expects.
    expected = worth * np.maximum(paths * laws, counts - 5 * np.sqrt(counts))
    information = scores.T @ (scores * expected.reshape(-1, 1))
    sound = np.isfinite(loss) and np.isfinite(information).all()
    return (
        float(loss) if sound else np.inf,
        (worth * (paths * laws - counts)).ravel() @ scores,
        information,
    )


def pearson(seen: np.ndarray, expected: np.ndarray, freedom: float = 0.0) -> np.ndarray:
    """The p-value of each histogram [snapshot, bin], with sparse bins pooled."""
    full = expected >= 5
    seen, expected = (np.c_[each * full, (each * ~full).sum(axis=1)] for each in (seen, expected))
    statistic = np.sum((seen - expected) ** 2 / np.maximum(expected, 5.0), axis=1)
    used = np.sum((expected > 0) | (seen > 0), axis=1)
    return special.chdtrc(np.maximum(used - 1 - freedom / len(seen), 1), statistic)


def worst_of(p_values: np.ndarray) -> float:
    """With Bonferroni's correction, which holds however the histograms are correlated."""
    return float(min(1.0, p_values.min() * p_values.size))
