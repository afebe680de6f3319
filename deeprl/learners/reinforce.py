"""REINFORCE (Williams 1992): make each action more likely in proportion to the return that came with it."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from deeprl.interfaces import Batch, Loss, Rollout, Targets
from deeprl.networks.actor_critic import ActorCritic
from deeprl.networks.torsos import Networks
from deeprl.ops.losses import policy_gradient_loss, standardize, value_loss
from deeprl.ops.returns import rewards_to_go, trajectory_returns
from deeprl.ranges import Fraction, NonNegative


@dataclass(frozen=True)
class Settings:
    """Their meanings and defaults are in conf/algo/reinforce.yaml."""

    returns: Literal["trajectory", "to_go"]
    gamma: Fraction
    baseline: Literal["none", "average", "value"]
    average_rate: Fraction
    normalize_advantages: bool
    entropy_weight: NonNegative
    log_std: float


class Reinforce(nn.Module):
    average: Tensor
    averaged: Tensor

    def __init__(self, networks: Networks, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.policy = ActorCritic(networks, "separate" if settings.baseline == "value" else None, settings.log_std)
        self.register_buffer("average", torch.zeros(()))
        self.register_buffer("averaged", torch.tensor(0))

    def targets(self, rollout: Rollout) -> Targets:
        """Both baselines come from earlier episodes alone, so they leave the gradient unbiased."""
        settings = self.settings
        sum_rewards = rewards_to_go if settings.returns == "to_go" else trajectory_returns
        advantages = returns = sum_rewards(rollout.rewards, rollout.ends, settings.gamma)
        if settings.baseline == "value":
            values, _ = rollout.values_under(self.policy.value)
            advantages = returns - values
        elif settings.baseline == "average":
            advantages = returns - self.average
            self.averaged += 1  # a plain mean at first, so that the initial 0 is forgotten at once
            self.average.lerp_(returns[rollout.real].mean(), (1 / self.averaged).clamp(min=settings.average_rate))
        return Targets(returns, standardize(advantages, rollout.real) if settings.normalize_advantages else advantages)

    def loss(self, batch: Batch) -> Loss:
        policy = self.policy.distribution(batch.observations)
        actor = policy_gradient_loss(policy.log_prob(batch.actions), batch.advantages)
        entropy = policy.entropy()
        return Loss(actor - self.settings.entropy_weight * entropy, {"loss/policy": actor, "policy/entropy": entropy})

    def baseline_parameters(self) -> list[nn.Parameter]:
        return [one for name, one in self.policy.named_parameters() if name.startswith("critic")]

    def baseline_loss(self, batch: Batch) -> Loss:
        values = self.policy.value(batch.observations)
        critic = value_loss(values, batch.returns)
        return Loss(critic, {"loss/value": critic, "value/estimate": values})

    def schedule(self, step: int) -> dict[str, float]:
        return {}
