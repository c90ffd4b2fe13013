"""Exact steps of the ordinary reactions, as matrices that act on a stack of row vectors."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse

from .network import stacked

_NEGLIGIBLE = 1e-14
# Above this share of entries, a dense product is the quicker.
_DENSE = 0.1


def exponential(flows: Any, duration: float) -> Any:
    """Where each state goes, from the sparse rates [from, to]. No entry is ever negative."""
    leaving = flows.sum(axis=1)
    hops = max(leaving.max() * duration, 1e-30)
    squarings = max(int(np.ceil(np.log2(hops))) + 3, 0)
    hop = flows * (duration / hops) + sparse.diags_array((1 - leaving * duration / hops).clip(0))
    matrix = identity = sparse.eye_array(len(leaving), format="csr")
    for order in range(9, 0, -1):
        matrix = identity + hop @ matrix * (hops / 2**squarings / order)
    for _ in range(squarings):
        matrix = _stochastic(matrix)
        matrix = matrix @ matrix
    return _stochastic(matrix)


def _stochastic(matrix: Any) -> Any:
    matrix.data[matrix.data < _NEGLIGIBLE] = 0.0
    matrix.eliminate_zeros()
    return sparse.diags_array(1 / matrix.sum(axis=1)) @ matrix


class _SparseProduct(torch.autograd.Function):
    """Autograd would transpose the matrix at every call."""

    @staticmethod
    def forward(ctx: Any, vectors: torch.Tensor, onward: Any, back: Any) -> torch.Tensor:
        ctx.back = back
        return torch.mv(onward, vectors.flatten()).view_as(vectors)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        return torch.mv(ctx.back, gradients[0].flatten()).view_as(gradients[0]), None, None


def multiplier(matrices: Sequence[Any], device: str) -> Callable[[torch.Tensor], Any]:
    """Gives vectors [model, 1, state] times each one's matrix."""
    size = max(matrix.shape[0] for matrix in matrices)
    if sum(matrix.nnz for matrix in matrices) > _DENSE * len(matrices) * size**2:
        dense = stacked([matrix.toarray() for matrix in matrices], device)
        return lambda vectors: torch.bmm(vectors, dense)
    padded = [sparse.coo_array((m.tocoo().data, m.tocoo().coords), (size, size)) for m in matrices]
    whole: Any = sparse.block_diag(padded, format="csr")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        onward, back = (
            torch.sparse_csr_tensor(m.indptr, m.indices, m.data, m.shape, device=device)
            for m in (whole.T.tocsr(), whole)
        )
    return lambda vectors: _SparseProduct.apply(vectors, onward, back)
