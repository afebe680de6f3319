"""Torsos: from inputs to features. `network._target_` names a class that is built like `Network`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn

from deeprl.errors import UserError
from deeprl.interfaces import Tensors
from deeprl.networks.inputs import Inputs
from deeprl.networks.layers import Convolution, Flatten, Tanh, dense
from deeprl.networks.memory import Memory
from deeprl.ranges import Count
from deeprl.spaces import Spaces

Activation = Literal["relu", "tanh"]
Init = Literal["uniform", "orthogonal"]
JOINT_UNITS = 256  # where the parts of a mixed observation meet


class Network(nn.Sequential):
    """Convolutions, each as (filters, size, stride), and then dense layers. `shape` is (C, H, W) or (width,)."""

    def __init__(
        self,
        shape: tuple[int, ...],
        convolutions: list[tuple[Count, Count, Count]],
        hidden: list[Count],
        activation: Activation,
        layer_norm: bool,
        init: Init,
    ) -> None:
        super().__init__()
        if convolutions and len(shape) != 3:
            raise UserError("This network needs images, and the environment gives none. Use network=mlp.")
        for filters, size, stride in convolutions:
            sides = list(shape[1:])
            left = [(side - size) // stride + 1 for side in sides]
            if min(left) >= 4:
                self.append(Convolution(shape, filters, size, stride))
            else:  # a small image keeps its resolution
                left = sides
                self.append(Convolution(shape, filters, 3, 1, padding=1))
            self.append(nn.ReLU(inplace=len(self) > 1))  # the first layer may return a view
            shape = (filters, *left)
        if len(shape) == 3:
            self.append(Flatten())
        width = math.prod(shape)
        for units in hidden:
            self.append(dense(width, units))
            if layer_norm:
                self.append(nn.LayerNorm(units))
            self.append(nn.ReLU(inplace=True) if activation == "relu" else Tanh())
            width = units
        for layer in self:
            if init == "orthogonal" and isinstance(layer, nn.Linear | nn.Conv2d):
                orthogonal(layer, math.sqrt(2))
        for layer in list(self)[1:]:  # the first may read planes: see `Convolution`
            layer.to(memory_format=torch.channels_last)


def orthogonal(layer: nn.Linear | nn.Conv2d, gain: float) -> nn.Linear | nn.Conv2d:
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


class Torso(nn.Module):
    """The chosen network on each input, joined if there are several. With `keys`, one network takes all by name.

    Only the torso computes in bf16. Heads stay in fp32, as bf16 cannot tell a Q-value of 2.00 from 2.01.
    """

    def __init__(
        self, shapes: list[tuple[int, ...]], network: Callable[..., nn.Module], keys: list[str] | None = None
    ) -> None:
        super().__init__()
        self.bf16, self.keys, mixed = False, keys, len(shapes) > 1 and not keys
        made = [_joint(*one) if mixed and len(one) == 1 else network(one) for one in self._given(shapes)]
        self.networks = nn.ModuleList(made).eval()
        self.branches: list[Callable[[Any], Tensor]] = list(made)  # `sparse.use` puts faster routes here
        with torch.no_grad():
            outputs = self._branched([torch.zeros(2, *shape) for shape in shapes])
        if any(output.dim() != 2 for output in outputs):
            raise UserError(f"A network must return [batch, features], not {list(outputs[0].shape)}.")
        width = sum(output.shape[1] for output in outputs)
        self.joint = _joint(width) if mixed else None
        self.features: int = JOINT_UNITS if mixed else width
        self.memory: Memory | None = None

    def forward(self, inputs: list[Tensor], observations: Tensors | None = None) -> Tensor:
        """With memory it needs the observations, which hold its state."""
        return self.recall(inputs, observations)[0]

    def recall(self, inputs: list[Tensor], observations: Tensors | None) -> tuple[Tensor, Tensor | None]:
        """The features, and the memory's next state."""
        if self.bf16:
            with torch.autocast(inputs[0].device.type, torch.bfloat16):
                features = self._features(inputs).float()
        else:
            features = self._features(inputs)
        if self.memory is None:
            return features, None
        if observations is None:
            raise UserError("This learner does not carry a memory. Use algo=ppo, a2c, pqn or reinforce.")
        return self.memory.forward(features, observations)

    def _given(self, each: list[Any]) -> list[Any]:
        return [dict(zip(self.keys, each, strict=True))] if self.keys else each

    def _branched(self, inputs: list[Tensor]) -> list[Tensor]:
        return [branch(given) for branch, given in zip(self.branches, self._given(inputs), strict=True)]

    def _features(self, inputs: list[Tensor]) -> Tensor:
        features = self._branched(inputs)
        return features[0] if self.joint is None else self.joint(torch.cat(features, 1))


def _joint(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, JOINT_UNITS), nn.ReLU())


@dataclass
class Networks:
    """What a learner builds its policy from."""

    spaces: Spaces
    inputs: Inputs
    network: Callable[..., nn.Module]
    critic_network: Callable[..., nn.Module]
    memory: Callable[..., Memory] | None = None
    has_own_critic: bool = False  # the user has set its inputs or its network
    memories: list[Memory] = field(default_factory=list)  # those made so far: the actor's first

    def torso(self) -> Torso:
        """A new one on each call."""
        return self._with_memory(Torso(self.inputs.shapes, self.network, self.inputs.keys))

    def critic_torso(self) -> Torso:
        """It reads `inputs.of_critic`."""
        inputs = self.inputs.critic or self.inputs
        return self._with_memory(Torso(inputs.shapes, self.critic_network, inputs.keys))

    @property
    def memory_size(self) -> int:
        return sum(memory.size for memory in self.memories)

    def _with_memory(self, torso: Torso) -> Torso:
        if self.memory is not None:
            torso.memory = self.memory(features=torso.features, offset=self.memory_size)
            torso.features = torso.memory.units
            self.memories.append(torso.memory)
        return torso
