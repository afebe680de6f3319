"""Hide CartPole's speeds with a wrapper, and give the agent memory instead: python examples/wrappers_and_memory.py"""

from typing import Any

import gymnasium
import numpy as np

import deeprl


class PositionsOnly(gymnasium.ObservationWrapper):
    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation[::2]


def main(steps: int = 200_000) -> Any:
    return deeprl.train(
        algo="ppo", env={"name": "CartPole", "wrappers": [PositionsOnly], "frame_stack": 4}, steps=steps
    )


if __name__ == "__main__":
    main()
