"""AdamW that updates only the embedding rows that have a gradient."""

from typing import Any, override

import torch
from torch import Tensor


class RowAdam(torch.optim.AdamW):
    """Applies AdamW to dense gradients, and a row-wise Adam to sparse gradients.

    A sparse update has no momentum and no weight decay, and each row has its own step count for
    bias correction.
    """

    @torch.no_grad()
    @override
    def step(self, closure: Any = None) -> Any:
        """Update all parameters. Sparse gradients are set to `None`."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and parameter.grad.is_sparse:
                    self._update_rows(parameter, parameter.grad.coalesce(), group)
                    parameter.grad = None  # so that AdamW skips it
        return super().step(closure)

    def _update_rows(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, beta2 = self.state[parameter], group["betas"][1]
        if not state:  # checkpoints store these keys
            state["step"] = torch.zeros(())  # `AdamW.load_state_dict` requires it
            state["uses"] = parameter.new_zeros(len(parameter), 1)
            state["squares"] = torch.zeros_like(parameter)
        step_counts, exp_avg_sq = state["uses"], state["squares"]

        row_indices = gradient.indices()[0]  # (num_rows,)
        row_gradients = gradient.values()  # (num_rows, hidden_size)
        row_exp_avg_sq = exp_avg_sq.index_select(0, row_indices)
        row_exp_avg_sq.lerp_(row_gradients.square(), 1 - beta2)
        exp_avg_sq.index_copy_(0, row_indices, row_exp_avg_sq)
        step_counts[row_indices] += 1
        bias_correction = 1 - beta2 ** step_counts[row_indices]
        denominator = row_exp_avg_sq.div_(bias_correction).sqrt_().add_(group["eps"])
        parameter.index_add_(0, row_indices, row_gradients.div_(denominator).mul_(-group["lr"]))
