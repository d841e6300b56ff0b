"""The module that an engine trains: a task's model with loss weights, autocast and CUDA graphs."""

from typing import Any, override

import torch
from torch import Tensor, nn

from stylecap.models.cuda_graphs import CudaGraphRunner
from stylecap.models.precision import enable_autocast
from stylecap.models.pretrained_lm import PretrainedLm
from stylecap.training.task import TrainingTask


class Objective(nn.Module):
    """Computes the weighted loss of `task` in `dtype`, while trainable parameters stay in fp32.

    On a GPU, the forward and backward passes run as one CUDA graph. Pass `allow_cuda_graphs=False`
    if the parameters' memory addresses change between calls, as they do under ZeRO-3.
    """

    def __init__(
        self,
        task: TrainingTask,
        device: torch.device,
        dtype: torch.dtype,
        *,
        allow_cuda_graphs: bool = True,
    ) -> None:
        super().__init__()
        torch.manual_seed(task.seed)
        self.model: Any = task.build_model(dtype).to(device)
        self._device, self._dtype = device, dtype
        self._trainable_parameters = {
            name: parameter
            for name, parameter in self.model.named_parameters()
            if parameter.requires_grad
        }
        torch.backends.cudnn.allow_tf32 = dtype != torch.float32

        self._graph_runner = None
        has_sparse_gradients = any(getattr(module, "sparse", False) for module in self.modules())
        # The shapes in a pretrained model's loss depend on the values of its inputs.
        has_dynamic_shapes = any(isinstance(module, PretrainedLm) for module in self.modules())
        is_capturable = allow_cuda_graphs and not (has_sparse_gradients or has_dynamic_shapes)
        if next(self.parameters()).is_cuda and is_capturable:
            self._graph_runner = CudaGraphRunner(self._run_forward_and_backward)
            self._gradients = [*map(torch.zeros_like, self._trainable_parameters.values())]

    @override
    def forward(self, loss_weights: Tensor, inputs: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
        """Return the weighted sum of the loss terms, and the detached terms.

        `loss_weights` and the terms are (num_terms,).
        """
        if loss_weights.is_cuda:  # even without a graph, since dropout masks depend on the shapes
            inputs = self.model.pad_to_bucket(*inputs)
        if self._graph_runner:
            losses = self._graph_runner(loss_weights, inputs).clone()
            total_loss = _PrecomputedGradients.apply(
                losses @ loss_weights, self._gradients, *self._trainable_parameters.values()
            )
            return total_loss, losses
        with enable_autocast(self._device, self._dtype):
            losses = self.model(*inputs)
        return losses @ loss_weights, losses.detach()

    def _run_forward_and_backward(self, loss_weights: Tensor, inputs: tuple[Any, ...]) -> Tensor:
        """Return the loss terms, and write the gradients to `self._gradients`."""
        # Differentiate aliases, since the parameters themselves are tied to the engine's stream.
        aliases: dict[str, Tensor] = {
            name: nn.Parameter(parameter.detach())
            for name, parameter in self._trainable_parameters.items()
        }
        with enable_autocast(self._device, self._dtype):
            losses = torch.func.functional_call(self.model, aliases, inputs)
        gradients = torch.autograd.grad(
            losses, [*aliases.values()], loss_weights, materialize_grads=True
        )
        torch._foreach_copy_(self._gradients, gradients)
        return losses.detach()


class _PrecomputedGradients(torch.autograd.Function):
    """Attaches known gradients to a loss, so that an engine gets them from an ordinary backward."""

    @staticmethod
    @override
    def forward(ctx: Any, loss: Tensor, gradients: list[Tensor], *parameters: Tensor) -> Tensor:
        ctx.gradients = gradients
        return loss.clone()

    @staticmethod
    @override
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *torch._foreach_mul(ctx.gradients, grad_output)
