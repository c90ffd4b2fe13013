"""The `smooth` closure: a delayed reaction fires at (n / mean delay) exp(f), and f is a network."""

from collections.abc import Sequence

import numpy as np
import torch


class SmoothClosure(torch.nn.Module):
    """A linear part in smooth features of the log counts, plus one tanh layer.

    Weights are an argument, one row for each input row. So many networks of different state
    spaces run as one batch with no padding, and one backward pass gives all their Jacobians.
    Input 0 is the clocked species itself.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.inputs, self.width = inputs, width
        self.sizes = [1 + 3 * inputs, width, width, width * inputs]

    def forward(self, x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        linear, output, bias, hidden = weights.split(self.sizes, dim=1)
        own = x[:, :1]
        features = torch.cat([torch.ones_like(own), x, own * x, own**3, x[:, 1:] ** 2], dim=1)
        units = (hidden.view(len(x), self.width, self.inputs) * x[:, None]).sum(dim=2) + bias
        return (linear * features).sum(dim=1) + (output * torch.tanh(units)).sum(dim=1)

    def linearise(
        self, inputs: Sequence[np.ndarray], weights: Sequence[np.ndarray]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each network, f at its inputs [row, input] and the Jacobian [row, weight]."""
        lengths = [len(rows) for rows in inputs]
        stacked = torch.from_numpy(np.repeat(np.stack(weights), lengths, axis=0)).requires_grad_()
        with torch.enable_grad():
            f = self(torch.from_numpy(np.concatenate(inputs)), stacked)
            (jacobian,) = torch.autograd.grad(f.sum(), stacked)
        cuts = np.cumsum(lengths)[:-1]
        parts = np.split(f.detach().numpy(), cuts), np.split(jacobian.numpy(), cuts)
        return list(zip(*parts, strict=True))

    def prior(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each weight's prior mean and deviation, and whether the penalty scales that deviation.

        At the mean f is 0, which is the untrained closure.
        """
        others, width = self.inputs - 1, self.width
        slopes = rng.normal(0.0, 0.3, (width, self.inputs))
        slopes[:, 0] = rng.uniform(0.4, 0.8, width)
        centres = np.linspace(-3.0, 1.5, width + 2)[1:-1]
        # (how many weights, their deviation, penalised), in the order that `forward` reads them.
        # A parabola in the species' own log count is always allowed; the rest must be earned.
        groups = [
            (1, 2.0, False),
            (1, 1.0, False),
            (others, 0.3, True),
            (1, 0.06, False),
            (others, 0.1, True),
            (1, 0.05, True),
            (others, 0.1, True),
            (width, 0.3, True),
            (width * (1 + self.inputs), 0.3, False),
        ]
        sizes, deviations, penalised = zip(*groups, strict=True)
        mean = np.r_[np.zeros(sum(self.sizes[:2])), -centres * slopes[:, 0], slopes.ravel()]
        return mean, np.repeat(deviations, sizes), np.repeat(penalised, sizes)
