"""Train with a network of your own: python examples/own_network.py"""

from typing import Any

import torch
from torch import nn

import deeprl


class Residual(nn.Module):
    """It is given the shape of one input, and returns features. The learner adds its own heads."""

    def __init__(self, shape: tuple[int, ...], width: int = 64) -> None:
        super().__init__()
        self.first = nn.Linear(shape[0], width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        features = self.first(rows)
        return features + self.block(features)


def main(steps: int = 50_000) -> Any:
    return deeprl.train(algo="ppo", env="CartPole", steps=steps, network={"_target_": Residual, "width": 32})


if __name__ == "__main__":
    main()
