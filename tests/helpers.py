"""Short models, and statistical checks whose tolerances come from the sampling error."""

import re

import numpy as np
from scipy import stats

# A right simulator fails one check in 100,000. Seeds are fixed, so a pass stays a pass.
LEVEL = 1e-5
ERRORS = stats.norm.isf(LEVEL / 2)


def model(*reactions, species=None, **sections):
    """Each reaction is (equation, value): a delay for =>, else a rate, or a propensity if text."""
    entries = []
    for equation, value, *burst in reactions:
        key = "delay" if "=>" in equation else "propensity" if isinstance(value, str) else "rate"
        entries.append({"equation": equation, key: value} | ({"burst": burst[0]} if burst else {}))
    named = [name for entry in entries for name in re.findall(r"[A-Za-z]\w*", entry["equation"])]
    return {"species": dict.fromkeys(named, 0) | (species or {}), "reactions": entries} | sections


def _padded(*rows):
    size = max(map(len, rows))
    return [np.pad(np.asarray(row, dtype=float), (0, size - len(row))) for row in rows]


def _pooled(expected, *others):
    """Neighbouring bins joined until each expects about 10."""
    bins = np.unique(np.floor((np.cumsum(expected) - expected / 2) / 10), return_inverse=True)[1]
    while len(totals := np.bincount(bins, expected)) > 1 and totals.min() < 5:
        small = totals.argmin()
        bins[bins >= max(small, 1)] -= 1
    return [np.bincount(bins, row) for row in (expected, *others)]


def fit_p(counts, law):
    """Pearson's test of a histogram against probabilities, or a SciPy distribution."""
    if hasattr(law, "pmf"):
        law = np.append(law.pmf(np.arange(len(counts))), law.sf(len(counts) - 1))
    counts, law = _padded(counts, law)
    if counts[law == 0].any():
        return 0.0
    expected, seen = _pooled(law * counts.sum(), counts)
    return stats.chi2.sf(np.sum((seen - expected) ** 2 / expected), max(len(seen) - 1, 1))


def same_p(first, second):
    """Pearson's test that two histograms come from one law."""
    first, second = _padded(first, second)
    share = min(first.sum(), second.sum()) / (first.sum() + second.sum())
    _, *table = _pooled((first + second) * share, first, second)
    return stats.chi2_contingency(table, correction=False).pvalue


def assert_law(counts, law):
    assert fit_p(counts, law) > LEVEL


def assert_mean(data, name, expected, known_to=0.0):
    allowed = ERRORS * data.sd(name) / np.sqrt(data.paths) + known_to
    assert np.all(np.abs(data.mean(name) - expected) <= allowed), (data.mean(name), expected)


_EVERY_FUNCTION = (
    "abs(sin(t) * cos(t / 3)) + tanh(t) + exp(-t) + log(2 + t) + log1p(t) + sqrt(t) + 2^-t + 1 / (1 + A^1.5) "
    "+ min(t, 1) + max(A, 1)^-1 + t % 2 + ceil(t / 9) - floor(t / 9) + if(t > 2 and not A == 3 or t < 1, 1, 0)"
)
EVERY_FEATURE = model(
    ("0 -> A", _EVERY_FUNCTION),
    ("0 -> A", "k", {"A": "poisson(20)"}),
    ("A => B", "gamma(2, 1)"),
    ("A => 0", "lognormal(0, 1)"),
    ("2 A -> C", 0.02),
    ("C => D", "weibull(2, 1)"),
    ("C -> 0", 0.5),
    species={"B": "binomial(40, 0.5)"},
    parameters={"k": "uniform(0, 1)", "gain": 1},
    formulas={"signal": "gain * (A + 2 * B)"},
    events=[
        {"every": 2.5, "set": {"A": "binomial(A, 0.5)"}},
        {"when": "B > 30 and t > 1", "set": {"B": 0, "gain": 2}},
    ],
)
