"""The published network: a perceptron from the whole vector P to the learnt propensities."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ..equation import Equation

WEIGHTS = ("hidden", "hidden_bias", "output", "output_bias")


def first_weights(equation: Equation, width: int, seed: int) -> dict[str, np.ndarray]:
    """Glorot's uniform law, with no biases."""
    rng, states, jumps = np.random.default_rng(seed), len(equation.space), len(equation.learnt)
    hidden, output = (
        rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape))
        for shape in ((states, width), (width, jumps))
    )
    return dict(
        zip(WEIGHTS, (hidden, np.zeros((1, width)), output, np.zeros((1, jumps))), strict=True)
    )


def stacked(arrays: Sequence[np.ndarray], device: str) -> torch.Tensor:
    """Padded with zeros, which stand for states and jumps that hold no probability."""
    shape = np.max([array.shape for array in arrays], axis=0)
    padded = [np.pad(array, [(0, gap) for gap in shape - array.shape]) for array in arrays]
    return torch.from_numpy(np.stack(padded)).to(device)


class _Biases(torch.autograd.Function):
    """A layer's bias for each call. Their gradients give the weight's in one matrix product.

    Left to itself, autograd adds up an outer product for every call, which is most of the work.
    """

    @staticmethod
    def forward(ctx: Any, weight: Any, bias: Any, calls: int, inputs: list[torch.Tensor]) -> Any:
        ctx.inputs = inputs
        return bias.expand(calls, *bias.shape).clone()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        by_call = gradients[0][: len(ctx.inputs), :, 0].transpose(0, 1)
        weight = torch.cat(ctx.inputs, dim=1).mT @ by_call
        return weight, by_call.sum(dim=1, keepdim=True), None, None


def _layer(weight: torch.Tensor, bias: torch.Tensor, calls: int) -> Callable[[Any], torch.Tensor]:
    if not torch.is_grad_enabled():
        return lambda x: torch.baddbmm(bias, x, weight)
    inputs, fixed = [], weight.detach()
    copies: Any = _Biases.apply(weight, bias, calls, inputs)
    biases = iter(copies.unbind())

    def apply(x: torch.Tensor) -> torch.Tensor:
        inputs.append(x.detach())
        return torch.baddbmm(next(biases), x, fixed)

    return apply


class Networks(torch.nn.Module):
    """One network for each equation. Vectors are rows: [model, 1, state] and [model, 1, jump].

    A propensity is ReLU(scale x output + n / mean delay).
    """

    def __init__(
        self, equations: Sequence[Equation], arrays: Sequence[Mapping[str, np.ndarray]], device: str
    ) -> None:
        super().__init__()
        self.shapes = [{name: each[name].shape for name in WEIGHTS} for each in arrays]
        self.weights = torch.nn.ParameterDict(
            {name: stacked([each[name] for each in arrays], device) for name in WEIGHTS}
        )
        self.scale = stacked([each["scale"][None] for each in arrays], device)
        self.first_order = stacked([e.space.rate[e.learnt][None] for e in equations], device)

    def for_calls(self, calls: int) -> Callable[[torch.Tensor], torch.Tensor]:
        """The propensities as a function of P, which may be called this many times."""
        hidden, output = (
            _layer(self.weights[name], self.weights[f"{name}_bias"], calls)
            for name in ("hidden", "output")
        )
        return lambda probability: torch.relu(
            torch.addcmul(self.first_order, self.scale, output(torch.tanh(hidden(probability))))
        )

    def arrays(self, model: int) -> dict[str, np.ndarray]:
        return {
            name: self.weights[name][model, :rows, :columns].detach().cpu().numpy().copy()
            for name, (rows, columns) in self.shapes[model].items()
        }
