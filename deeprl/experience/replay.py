"""Experience replay (Lin 1992): n-step transitions drawn from the store."""

import numpy as np
import torch
from torch import Tensor

from deeprl.experience.store import Store
from deeprl.interfaces import Ends, Transitions
from deeprl.ops.returns import n_step_returns
from deeprl.runtime.transfer import to_device, to_tensor


class Replay:
    def __init__(self, store: Store, n_step: int, gamma: float, device: torch.device) -> None:
        self.store, self.n_step, self.gamma, self.device = store, n_step, gamma, device

    def drawable(self) -> range:
        """The steps whose n successors have been seen."""
        store = self.store
        return range(store.oldest * store.copies, (store.time - self.n_step + 1) * store.copies)

    def uniform(self, count: int, generator: torch.Generator) -> np.ndarray:
        steps = self.drawable()
        return torch.randint(steps.start, steps.stop, (count,), generator=generator).numpy()

    def newest(self, count: int) -> np.ndarray:
        """For learning without replay."""
        return np.resize(self.drawable()[-count:], count)

    def transitions(self, steps: np.ndarray, reward_scale: Tensor | float = 1.0) -> Transitions:
        store, device = self.store, self.device
        windows = steps + np.arange(self.n_step)[:, None] * store.copies  # [n, B]
        rewards, *ends = (
            torch.from_numpy(store.read(column, windows)) for column in (store.rewards, store.terminated, store.ended)
        )
        rewards, discounts, last = n_step_returns(rewards, Ends(*ends), self.gamma)
        return Transitions(
            observations=to_device(store.observations(steps), device),
            actions=to_tensor(store.read(store.actions, steps), device),
            rewards=rewards.to(device) / reward_scale,
            discounts=discounts.to(device),
            next_observations=to_device(store.next_observations(steps + last.numpy() * store.copies), device),
        )
