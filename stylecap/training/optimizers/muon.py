"""Muon (Jordan et al., 2024) for hidden weight matrices, and AdamW for all other parameters."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, override

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315
NEWTON_SCHULZ_STEPS = 3
# Updates are scaled to the typical RMS of Adam's, so that both use the same learning rate.
ADAM_UPDATE_RMS = 0.2
MIN_NORM = 1e-7


class Muon(torch.optim.AdamW):
    """Applies Muon to the `param_groups` in which `orthogonal` is true, and AdamW to the others.

    Unlike `torch.optim.Muon`, it orthogonalizes all matrices of one shape as a batch, and in any
    `dtype`. `adamw_options` are the arguments of `torch.optim.AdamW`.
    """

    def __init__(
        self, param_groups: Iterable[dict[str, Any]], dtype: torch.dtype, **adamw_options: Any
    ) -> None:
        super().__init__(param_groups, **adamw_options)
        self._dtype = dtype
        # A distributed engine replaces this function, to divide the matrices among its ranks.
        self.orthogonalize_matrices = orthogonalize_matrices

    @torch.no_grad()
    @override
    def step(self, closure: Any = None) -> Any:
        """Update all parameters. The gradients of Muon's matrices are set to `None`."""
        for group in self.param_groups:
            if group.get("orthogonal"):
                self._update_matrices(group)
        return super().step(closure)

    def _update_matrices(self, group: dict[str, Any]) -> None:
        matrices_by_shape = defaultdict(list)
        for matrix in group["params"]:
            matrices_by_shape[matrix.shape].append(matrix)
        for shape, matrices in matrices_by_shape.items():
            directions = torch.stack([self._apply_nesterov_momentum(matrix) for matrix in matrices])
            updates = self.orthogonalize_matrices(directions)
            step_size = group["lr"] * ADAM_UPDATE_RMS * max(shape) ** 0.5
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=step_size)
                matrix.grad = None  # so that AdamW skips it

    def _apply_nesterov_momentum(self, matrix: Tensor) -> Tensor:
        """Update the momentum of `matrix`, and return the direction to orthogonalize."""
        assert matrix.grad is not None
        state = self.state[matrix]
        if not state:  # `AdamW.load_state_dict` requires a `step` in every state
            state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(matrix)}
        state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM)
        return matrix.grad.lerp_(state["momentum"], MOMENTUM).to(self._dtype)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of `matrices`, (num_matrices, num_rows, num_columns), toward 1.

    Each Newton-Schulz step computes X ← aX + (bG + cG²)X, with the Gram matrix G = XXᵀ.
    """
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices  # so that G is the smaller Gram matrix
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=MIN_NORM)
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS

    # The first step also divides X by ‖G²‖^(1/4). That bounds the largest singular value more
    # tightly than the Frobenius norm does, and saves two steps.
    gram = x @ x.mT
    gram_squared = gram @ gram
    scale = gram_squared.norm(dim=(1, 2), keepdim=True).clamp(min=MIN_NORM) ** -0.25
    polynomial = gram_squared.mul_(c * scale**5).addcmul_(gram, b * scale**3)
    x = torch.baddbmm(x * scale, polynomial, x, beta=a)

    for _ in range(NEWTON_SCHULZ_STEPS - 1):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x.mT if is_tall else x
