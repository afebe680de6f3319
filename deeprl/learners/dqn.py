"""Deep Q-learning (Mnih et al. 2015): move Q(s, a) towards r + gamma * max Q_target(s', .)."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from deeprl.interfaces import Batch, Loss, Targets, Transitions
from deeprl.networks.q_network import QNetwork
from deeprl.networks.torsos import Networks
from deeprl.ops.distributions import of_action
from deeprl.ops.losses import huber_loss
from deeprl.ops.schedules import linear
from deeprl.ranges import Count, Fraction, Natural


@dataclass(frozen=True)
class Settings:
    """Their meanings and defaults are in conf/algo/dqn.yaml."""

    epsilon_start: Fraction
    epsilon_end: Fraction
    epsilon_steps: Natural
    target_period: Count
    dueling: bool


class DQN(nn.Module):
    target_copies: Tensor

    def __init__(self, networks: Networks, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.policy = QNetwork(networks, settings.dueling)
        self.target = copy.deepcopy(self.policy).requires_grad_(False)
        self.register_buffer("target_copies", torch.tensor(-1))

    def targets(self, transitions: Transitions) -> Targets:
        next_values = self.target.value(transitions.next_observations)
        return Targets(transitions.rewards + transitions.discounts * next_values)

    def loss(self, batch: Batch) -> Loss:
        q_values = of_action(self.policy(batch.observations), batch.actions)
        loss = huber_loss(q_values, batch.returns)
        return Loss(loss, metrics={"loss/value": loss, "value/estimate": q_values, "value/target": batch.returns})

    def schedule(self, step: int) -> dict[str, float]:
        settings = self.settings
        if step // settings.target_period > self.target_copies:
            self.target_copies.fill_(step // settings.target_period)
            self.target.copy_from(self.policy)
        epsilon = linear(step, settings.epsilon_start, settings.epsilon_end, settings.epsilon_steps)
        self.policy.epsilon.fill_(epsilon)
        return {"policy/epsilon": epsilon}

    def targets_fixed_until(self, step: int) -> int:
        return (step // self.settings.target_period + 1) * self.settings.target_period
