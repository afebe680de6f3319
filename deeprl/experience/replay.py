"""Experience replay (Lin 1992): n-step transitions drawn from the store."""

import numpy as np
import torch
from torch import Tensor

from deeprl.experience.states import States
from deeprl.experience.store import Store
from deeprl.interfaces import Ends, Transitions
from deeprl.ops.returns import n_step_returns
from deeprl.runtime.transfer import send, to_tensor


class Replay:
    def __init__(self, store: Store, states: States, n_step: int, gamma: float) -> None:
        self.store, self.states, self.n_step, self.gamma = store, states, n_step, gamma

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
        store, device = self.store, self.states.device
        windows = steps + np.arange(self.n_step)[:, None] * store.copies  # [n, B]
        rewards, *ends = (
            torch.from_numpy(store.read(column, windows)) for column in (store.rewards, store.terminated, store.ended)
        )
        rewards, discounts, last = n_step_returns(rewards, Ends(*ends), self.gamma)
        return Transitions(
            observations=self.states.of(steps),
            actions=to_tensor(store.read(store.actions, steps), device),
            rewards=send(rewards, device) / reward_scale,
            discounts=send(discounts, device),
            next_observations=self.states.after(steps + last.numpy() * store.copies),
        )
