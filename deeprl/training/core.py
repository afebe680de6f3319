"""The parts that every deep learner trains with, and the protocol of the three ways to use them."""

from dataclasses import dataclass, field
from typing import Protocol

import torch

from deeprl.experience.collector import Collector
from deeprl.experience.normalizer import Normalizer
from deeprl.experience.rollout import StoredRollout
from deeprl.experience.store import Store
from deeprl.interfaces import Array, Learner, Stateful, Step
from deeprl.runtime.descent import Descent


@dataclass
class Core:
    collector: Collector
    store: Store
    normalizer: Normalizer
    learner: Learner
    descent: Descent
    generator: torch.Generator  # draws the minibatches
    device: torch.device
    chunk: int  # the most rows to send through a network at once, where there is a choice
    samples: int = 0  # rows that have gone through a gradient
    gauges: dict[str, float | torch.Tensor] = field(default_factory=dict)  # latest values, by TensorBoard tag

    def schedule(self, step: int) -> None:
        self.descent.schedule(step)
        self.gauges.update(self.learner.schedule(step))

    @property
    def reward_scale(self) -> torch.Tensor:
        return self.normalizer.inputs.returns.deviation

    def rollout(self, once: bool = False) -> StoredRollout:
        """All that the store holds. Its rewards count towards their scale first."""
        rollout = StoredRollout(self.store, self.device, self.chunk, self.collector.has_values, once)
        self.normalizer.observe_rewards(self.store.oldest, rollout.rows)
        rollout.rewards /= self.reward_scale
        self.descent.schedule(self.collector.steps - len(rollout.rows))  # so the last update's rate is not 0
        return rollout

    def finish(self, rollout: StoredRollout) -> None:
        """Only now do its states move the normalisation: the policy that learned was the one that acted."""
        self.normalizer.observe_states(self.store.oldest, rollout.rows)
        self.store.forget(before=self.store.time)
        self.gauges.update(self.learner.schedule(self.collector.steps))


class Method(Stateful, Protocol):
    """When to learn, and from which rows."""

    active: Array | None  # the copies to step next; None for all

    def learn(self, step: Step) -> None:
        """Called after each step of the environments."""


class Recipe(Protocol):
    """The settings of a `Method`."""

    def length(self, copies: int, bytes_per_step: int) -> int:
        """How many steps of each copy the store must hold. Refuses what memory cannot."""

    def describe(self, copies: int, bytes_per_step: int) -> str: ...
    def method(self, core: Core) -> Method: ...
