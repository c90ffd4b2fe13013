"""A found network against the model that made the data."""

from typing import Any

import numpy as np

from ...kernels.errors import InputError
from ...kernels.expressions import evaluate, names
from ..equations import parse_equation
from ..model import Model
from .candidates import identity, mentioned
from .found import Identified


def true_rates(model: Model) -> dict[Any, float]:
    network, rates = model.network, {}
    plain = all(
        r.mass_action and not r.bursts and not names(r.rate) & network.changing
        for r in network.reactions
    )
    if network.delayed or not plain:
        raise InputError(
            "recovery needs a model of mass-action reactions alone, at constant rates."
        )
    for reaction in network.reactions:
        key = identity((reaction.reactants, reaction.products))
        rates[key] = rates.get(key, 0.0) + float(evaluate(reaction.rate, model.parameters))
    return {key: rate for key, rate in rates.items() if rate > 0 and key[0] != key[1]}


def recovery(found: Identified, model: Model) -> dict[str, Any]:
    def keys(rates: dict[str, float]) -> dict[Any, str]:
        return {identity(parse_equation(text, mentioned([text]))[:2]): text for text in rates}

    truth, best = true_rates(model), found.networks[0]
    matches = [
        any(keys(rates).keys() == truth.keys() for rates in (network.rates, *network.equivalents))
        for network in found.networks
    ]
    own = keys(best.rates)
    shared = {own[key]: rate for key, rate in truth.items() if key in own}
    intervals = [
        (best.intervals[text], rate) for text, rate in shared.items() if text in best.intervals
    ]
    return {
        "exact": own.keys() == truth.keys(),
        "equivalent": matches[0],
        "true_probability": sum(
            n.probability * match for n, match in zip(found.networks, matches, strict=True)
        ),
        "precision": len(shared) / len(own) if own else np.nan,
        "recall": len(shared) / len(truth) if truth else np.nan,
        "max_rate_error": max(
            (abs(best.rates[text] / rate - 1) for text, rate in shared.items()), default=np.nan
        ),
        "intervals": len(intervals),
        "covered": sum(low <= rate <= high for (low, high), rate in intervals),
    }
