"""The policy of a value learner: Q-values, and epsilon-greedy on them."""

import torch
from torch import Tensor, nn

from deeprl.errors import UserError
from deeprl.interfaces import Decision, Tensors
from deeprl.networks.torsos import Networks
from deeprl.ops.distributions import EpsilonGreedy, masked
from deeprl.spaces import MASK


class QNetwork(nn.Module):
    epsilon: Tensor

    def __init__(self, networks: Networks, dueling: bool = False) -> None:
        super().__init__()
        actions = networks.spaces.actions
        if actions.kind != "Discrete":
            kind = "continuous (Box)" if actions.kind == "Box" else actions.kind
            raise UserError(
                f"Q-learning needs one Discrete action, and this environment's actions are {kind}. "
                "Use algo=ppo, algo=a2c or algo=reinforce."
            )
        self.dueling = dueling
        self.inputs, self.torso = networks.inputs, networks.torso()
        self.head = nn.Linear(self.torso.features, actions.outputs + dueling)
        self.register_buffer("epsilon", torch.ones(()))

    def forward(self, observations: Tensors) -> Tensor:
        """Q-values [B, actions]. An illegal action's can never be the maximum."""
        outputs = self.head(self.torso(self.inputs(observations)))
        if self.dueling:  # Q = V + A - mean(A): Wang et al. 2016
            value, advantages = outputs[:, :1], outputs[:, 1:]
            outputs = value + advantages - advantages.mean(1, keepdim=True)
        return masked(outputs, observations.get(MASK))

    def distribution(self, observations: Tensors) -> EpsilonGreedy:
        return EpsilonGreedy(self(observations), self.epsilon)

    def act(self, observations: Tensors, noise: Tensor) -> Decision:
        return Decision(self.distribution(observations).sample(noise))

    def value(self, observations: Tensors) -> Tensor:
        return self.forward(observations).amax(1)

    @torch.no_grad()
    def copy_from(self, other: "QNetwork") -> None:
        """Weights and buffers, in place."""
        torch._foreach_copy_([*self.parameters(), *self.buffers()], [*other.parameters(), *other.buffers()])
