"""A dense layer whose weights are noisy, by an amount that is learned (Fortunato et al. 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class NoisyDense(nn.Module):
    """The weights' noise is the outer product of one vector over the inputs and one over the outputs."""

    noise: Tensor

    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.mean, self.sizes = nn.Linear(width, units), [width, units]
        self.weight_deviation = nn.Parameter(torch.full((units, width), 0.5 / width**0.5))
        self.bias_deviation = nn.Parameter(torch.full((units,), 0.5 / width**0.5))
        self.register_buffer("noise", torch.zeros(width + units))

    def draw(self) -> None:
        normal = torch.randn(self.noise.shape)  # on the CPU, whose generator is the one that is saved
        self.noise.copy_(normal.sign() * normal.abs().sqrt())

    def forward(self, rows: Tensor, noisy: bool) -> Tensor:
        outputs: Tensor = self.mean(rows)
        if not noisy:
            return outputs
        of_inputs, of_outputs = self.noise.split(self.sizes)
        return outputs.addcmul(
            of_outputs, functional.linear(rows * of_inputs, self.weight_deviation, self.bias_deviation)
        )
