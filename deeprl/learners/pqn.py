"""PQN (Gallici et al. 2024): Q(lambda) on fresh rollouts. Many environments and layer normalisation do the work of
replay and a target network."""

from dataclasses import dataclass

from torch import nn

from deeprl.interfaces import Batch, Loss, Rollout, Targets
from deeprl.networks.q_network import QNetwork
from deeprl.networks.torsos import Networks
from deeprl.ops.distributions import of_action
from deeprl.ops.losses import value_loss
from deeprl.ops.returns import lambda_returns
from deeprl.ops.schedules import linear
from deeprl.ranges import Fraction, Natural


@dataclass(frozen=True)
class Settings:
    """Their meanings and defaults are in conf/algo/pqn.yaml."""

    gamma: Fraction
    q_lambda: Fraction
    epsilon_start: Fraction
    epsilon_end: Fraction
    epsilon_steps: Natural
    dueling: bool


class PQN(nn.Module):
    def __init__(self, networks: Networks, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.policy = QNetwork(networks, settings.dueling)

    def targets(self, rollout: Rollout) -> Targets:
        _, next_values = rollout.values_under(self.policy.value)  # max Q
        return Targets(
            lambda_returns(rollout.rewards, next_values, rollout.ends, self.settings.gamma, self.settings.q_lambda)
        )

    def loss(self, batch: Batch) -> Loss:
        q_values = of_action(self.policy.q_values(batch.observations), batch.actions)
        loss = value_loss(q_values, batch.returns)
        return Loss(loss, metrics={"loss/value": loss, "value/estimate": q_values, "value/target": batch.returns})

    def schedule(self, step: int) -> dict[str, float]:
        epsilon = linear(step, self.settings.epsilon_start, self.settings.epsilon_end, self.settings.epsilon_steps)
        self.policy.epsilon.fill_(epsilon)
        return {"policy/epsilon": epsilon}
