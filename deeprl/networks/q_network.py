"""The policy of a value learner: Q-values, and epsilon-greedy on them."""

import torch
from torch import Tensor, nn

from deeprl.errors import UserError
from deeprl.interfaces import Decision, Tensors
from deeprl.networks.noisy import NoisyDense
from deeprl.networks.torsos import Networks
from deeprl.ops.distributions import EpsilonGreedy, masked
from deeprl.spaces import MASK


class QNetwork(nn.Module):
    epsilon: Tensor

    def __init__(self, networks: Networks, dueling: bool, quantiles: int = 1, noisy: bool = False) -> None:
        super().__init__()
        actions = networks.spaces.actions
        if actions.kind != "Discrete":
            kind = "continuous (Box)" if actions.kind == "Box" else actions.kind
            raise UserError(
                f"Q-learning needs one Discrete action, and this environment's actions are {kind}. "
                f"Use algo=ppo, {'algo=sac, ' * (actions.kind == 'Box')}algo=a2c or algo=reinforce."
            )
        self.dueling, self.quantiles, self.noisy = dueling, quantiles, noisy
        self.inputs, self.torso = networks.inputs, networks.torso()
        self.head = (NoisyDense if noisy else nn.Linear)(self.torso.features, (dueling + actions.outputs) * quantiles)
        self.register_buffer("epsilon", torch.ones(()))

    def forward(self, observations: Tensors, noisy: bool = True) -> Tensor:
        """The quantiles of each action's return, [B, actions, quantiles]. An illegal action's are never the highest."""
        features = self.torso(self.inputs(observations))
        outputs = (self.head(features, noisy) if self.noisy else self.head(features)).unflatten(1, (-1, self.quantiles))
        if self.dueling:  # Q = V + A - mean(A): Wang et al. 2016
            value, advantages = outputs[:, :1], outputs[:, 1:]
            outputs = value + advantages - advantages.mean(1, keepdim=True)
        return masked(outputs, observations[MASK][..., None] if MASK in observations else None)

    def q_values(self, observations: Tensors, noisy: bool = False) -> Tensor:
        returns = self.forward(observations, noisy)
        return returns.mean(2) if self.quantiles > 1 else returns.squeeze(2)

    def distribution(self, observations: Tensors) -> EpsilonGreedy:
        return EpsilonGreedy(self.q_values(observations), self.epsilon)

    def act(self, observations: Tensors, noise: Tensor) -> Decision:
        q_values = self.q_values(observations, noisy=True)
        return Decision(EpsilonGreedy(q_values, self.epsilon).sample(noise), values=q_values.amax(1))

    def value(self, observations: Tensors) -> Tensor:
        return self.q_values(observations).amax(1)

    def draw_noise(self) -> None:
        assert isinstance(self.head, NoisyDense)
        self.head.draw()
