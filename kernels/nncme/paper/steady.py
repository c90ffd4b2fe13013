"""The paper closure at steady state, where P solves A(P) P = 0."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..equation import Equation
from .network import Networks, stacked

# A propensity of exactly 0 would cut the states in two.
_LEAST_SHARE = 1e-4


class _SteadyStates(torch.autograd.Function):
    """The banded solver, with its adjoint as the gradient. It runs on the CPU."""

    @staticmethod
    def forward(ctx: Any, rates: torch.Tensor, equations: Sequence[Equation]) -> torch.Tensor:
        ctx.equations = equations
        ctx.solved = [
            each.solver.solve(each.with_learnt(rate[0, : len(each.learnt)]))
            for each, rate in zip(equations, rates.cpu().numpy(), strict=True)
        ]
        return stacked([steady.probability[None] for steady in ctx.solved], str(rates.device))

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        by_rate = []
        for each, steady, slope in zip(
            ctx.equations, ctx.solved, gradients[0].cpu().numpy(), strict=True
        ):
            worth = steady.value_of_inflow(slope[0, : len(each.space)])
            by_rate.append((worth @ each.flows * steady.probability[each.source])[None])
        return stacked(by_rate, str(gradients[0].device)), None


class Stack:
    """The network is shown the last solution, so P and the weights converge together."""

    def __init__(self, equations: Sequence[Equation], device: str) -> None:
        self.equations = equations
        laws = [each.solver.solve(each.space.rate).probability[None] for each in equations]
        self.shown = stacked(laws, device)

    def rates(self, networks: Networks) -> torch.Tensor:
        return networks.for_calls(1)(self.shown).clamp(min=_LEAST_SHARE * networks.first_order)

    def probabilities(self, networks: Networks) -> torch.Tensor:
        solved: Any = _SteadyStates.apply(self.rates(networks), self.equations)
        self.shown = solved.detach()
        return solved

    def settle(self, networks: Networks) -> np.ndarray:
        """Iterate to the fixed point, and give each model's distance from it."""
        distance = torch.full_like(self.shown[..., :1], torch.inf)
        for _ in range(200):
            moving, shown = ~(distance < 1e-8), self.shown
            if not moving.any():
                break
            change = self.probabilities(networks) - shown
            distance = torch.where(moving, change.abs().sum(dim=2, keepdim=True), distance)
            self.shown = torch.where(moving, shown + 0.7 * change, shown)
        return distance.flatten().cpu().numpy()
