"""Deep Q-learning (Mnih et al. 2015): move Q(s, a) towards r + gamma * max Q_target(s', .).

Each later improvement is a setting. In shapes, A counts the actions, and K the quantiles of a return: 1 for plain Q.
"""

import copy
from dataclasses import dataclass

from torch import nn

from deeprl.interfaces import Batch, Loss, Targets, Transitions
from deeprl.networks.q_network import QNetwork
from deeprl.networks.target import Trailing
from deeprl.networks.torsos import Networks
from deeprl.ops.distributions import of_action
from deeprl.ops.losses import huber_loss, quantile_huber_loss
from deeprl.ops.schedules import linear
from deeprl.ranges import Count, Fraction, Natural, NonNegative, Positive


@dataclass(frozen=True)
class Settings:
    """Their meanings and defaults are in conf/algo/dqn.yaml."""

    epsilon_start: Fraction
    epsilon_end: Fraction
    epsilon_steps: Natural
    target_network: bool
    target_period: Count
    target_rate: Fraction
    double: bool
    dueling: bool
    quantiles: Count
    noisy: bool
    munchausen: NonNegative
    temperature: Positive


class DQN(nn.Module):
    def __init__(self, networks: Networks, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.policy = QNetwork(networks, settings.dueling, settings.quantiles, settings.noisy)
        self.target = copy.deepcopy(self.policy).requires_grad_(False) if settings.target_network else self.policy
        self.trailing = Trailing(self.target, self.policy, settings.target_period, settings.target_rate)

    def targets(self, transitions: Transitions) -> Targets:
        next_returns = self.target(transitions.next_observations)  # [B, A, K]
        # Double Q-learning (van Hasselt et al. 2016): one network chooses the action, and the other values it.
        next_q = (self.policy(transitions.next_observations) if self.settings.double else next_returns).mean(2)
        if self.settings.munchausen:  # Vieillard et al. 2020: a soft maximum...
            tau = self.settings.temperature
            next_log_policy = (next_q / tau).log_softmax(1)[..., None]
            next_values = (next_log_policy.exp() * (next_returns - tau * next_log_policy)).sum(1)
        else:
            next_values = of_action(next_returns, next_q.argmax(1))
        return Targets(transitions.rewards[:, None] + transitions.discounts[:, None] * next_values)  # [B, K]

    def loss(self, batch: Batch) -> Loss:
        returns, targets = self.policy(batch.observations), batch.returns
        predicted = of_action(returns, batch.actions)  # [B, K]
        if self.settings.munchausen:  # ...and a bonus for the likelier actions, by the Q-values that are at hand
            tau = self.settings.temperature
            log_policy = of_action((returns.detach().mean(2) / tau).log_softmax(1), batch.actions)
            targets = targets + self.settings.munchausen * (tau * log_policy).clamp(min=-1)[:, None]
        if self.settings.quantiles > 1:
            loss = quantile_huber_loss(predicted, targets)
        else:
            loss = huber_loss(predicted, targets).squeeze(1)
        metrics = {"loss/value": loss, "value/estimate": predicted, "value/target": targets}
        return Loss(loss, metrics, errors=targets - predicted)

    def schedule(self, step: int) -> dict[str, float]:
        settings = self.settings
        self.trailing.schedule(step)
        if settings.noisy:
            self.policy.draw_noise()
            self.target.draw_noise()
        epsilon = linear(step, settings.epsilon_start, settings.epsilon_end, settings.epsilon_steps)
        self.policy.epsilon.fill_(epsilon)
        return {"policy/epsilon": epsilon}

    def targets_fixed_until(self, step: int) -> int:
        settings = self.settings
        if settings.double or settings.noisy or not settings.target_network:
            return step
        return (step // settings.target_period + 1) * settings.target_period
