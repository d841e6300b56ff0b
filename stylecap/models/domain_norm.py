"""Domain Layer Norm (DLN), which holds a decoder's only style-specific parameters."""

from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class DomainNorm(nn.Module):
    """A normalization layer with a gain and a shift for each style (DLN, Eq. 13–15).

    The gain and the shift have `shape`, whose last dimension is normalized: by a layer norm if
    `use_mean_centering`, and otherwise by an RMS norm, which has no shift. A style is stored as an
    offset from the plain domain's parameters.
    """

    def __init__(
        self,
        num_styles: int,
        shape: tuple[int, ...],
        *,
        use_mean_centering: bool = True,
        eps: float = 1e-5,
    ) -> None:
        super().__init__()
        self.use_mean_centering, self.eps = use_mean_centering, eps
        gain, shift = torch.ones(shape), torch.zeros(shape)
        self.plain = nn.Parameter(torch.stack([gain, shift] if use_mean_centering else [gain]))
        # One stacked parameter, so that every rank has gradients for the same parameters.
        self.offsets = nn.Parameter(torch.zeros(num_styles, *self.plain.shape))

    @override
    def forward(self, hidden_states: Tensor, style_weights: Tensor) -> Tensor:
        """Normalize `hidden_states`, (..., *shape), in fp32 and apply each row's style.

        `style_weights` is (..., num_styles), and may broadcast. A row of zeros means plain.
        """
        with torch.autocast(hidden_states.device.type, enabled=False):
            affine_parameters = torch.addmm(
                self.plain.flatten(), style_weights.flatten(0, -2), self.offsets.flatten(1)
            ).view(*style_weights.shape[:-1], *self.plain.shape)
            gain_and_shift = affine_parameters.unbind(style_weights.dim() - 1)
            hidden_states, normalized_shape = hidden_states.float(), hidden_states.shape[-1:]
            if self.use_mean_centering:
                gain, shift = gain_and_shift
                normalized = F.layer_norm(hidden_states, normalized_shape, eps=self.eps)
                return torch.addcmul(shift, normalized, gain)
            (gain,) = gain_and_shift
            return F.rms_norm(hidden_states, normalized_shape, eps=self.eps) * gain
