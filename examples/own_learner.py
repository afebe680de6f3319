"""Change a loss, and compare it with the original: python examples/own_learner.py

Copying deeprl/learners/dqn.py and editing it works the same way.
"""

from typing import Any

import deeprl
from deeprl.interfaces import Batch, Loss
from deeprl.learners import dqn
from deeprl.networks.torsos import Networks


class CautiousDQN(dqn.DQN):
    """Pulls Q-values down a little, against their overestimation. `caution` becomes the setting algo.caution."""

    def __init__(self, networks: Networks, settings: dqn.Settings, caution: float = 0.01) -> None:
        super().__init__(networks, settings)
        self.caution = caution

    def loss(self, batch: Batch) -> Loss:
        loss = super().loss(batch)
        penalty = self.caution * loss.metrics["value/estimate"].mean(1)
        return Loss(loss.rows + penalty, loss.metrics | {"loss/penalty": penalty}, loss.errors)


def main(steps: int = 50_000, seeds: int = 3) -> Any:
    learners = ["dqn", {"name": "dqn", "_target_": CautiousDQN, "caution": 0.05}]
    runs = [
        deeprl.train(algo=algo, env="CartPole", steps=steps, seed=seed) for algo in learners for seed in range(seeds)
    ]
    print(deeprl.report(runs).scores.text())
    return runs[-1]


if __name__ == "__main__":
    main()
