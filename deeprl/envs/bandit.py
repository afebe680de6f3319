"""The k-armed testbed of Sutton and Barto's chapter 2."""

from typing import Any

import gymnasium
import pydantic

from deeprl.ranges import Count, NonNegative


class Bandit(gymnasium.Env[Any, Any]):
    """Each arm's mean is drawn from N(`mean`, 1), and a pull pays it plus N(0, 1). There is one state, and no end.

    With `drift`, each mean takes a normal step of that deviation after every pull.
    """

    @pydantic.validate_call
    def __init__(self, arms: Count = 10, mean: float = 0.0, drift: NonNegative = 0.0) -> None:
        self.arms, self.mean, self.drift = arms, mean, drift
        self.observation_space, self.action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(arms)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.means = self.np_random.normal(self.mean, 1, self.arms)
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        reward = self.np_random.normal(self.means[action])
        self.means += self.np_random.normal(0, self.drift, self.arms)
        return 0, float(reward), False, False, {}
