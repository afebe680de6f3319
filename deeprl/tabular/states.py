"""Discrete observations, numbered from 0 so that they index a table."""

import math
import re

import numpy as np

from deeprl.errors import UserError
from deeprl.interfaces import Array, Arrays
from deeprl.runtime import limits
from deeprl.spaces import Spaces

BYTES_PER_ENTRY = 80  # of all the tables that a run keeps for one state and action


class States:
    def __init__(self, spaces: Spaces, env: str = "This environment") -> None:
        if any(part.kind != "discrete" for part in spaces.parts):
            raise UserError(
                f"A table needs discrete states, and {env} has continuous observations. "
                "Use algo=dqn or algo=ppo, or an environment such as env=FrozenLake."
            )
        if spaces.actions.kind != "Discrete":
            raise UserError(f"A table needs one Discrete action, and {env} has {spaces.actions.kind}. Use algo=ppo.")
        self.spaces, self.actions = spaces, spaces.actions.outputs
        self.starts = np.array([start for part in spaces.parts for start in part.starts])
        self.sizes = tuple(size for part in spaces.parts for size in part.sizes)
        self.count = math.prod(self.sizes)
        if self.count * self.actions * BYTES_PER_ENTRY > limits.memory():
            raise UserError(f"{env} has {self.count:,} states, too many for a table in this memory. Use algo=dqn.")

    def number(self, observations: Arrays) -> Array:
        """Of each in a batch."""
        columns = [observations[part.name].reshape(-1, len(part.sizes)) for part in self.spaces.parts]
        return np.asarray(np.ravel_multi_index(tuple((np.concatenate(columns, 1) - self.starts).T), self.sizes))

    def digits(self, numbers: Array) -> Array:
        """The observations' numbers, [states, parts]."""
        digits: Array = np.stack(np.unravel_index(numbers, self.sizes), -1) + self.starts
        return digits

    def observations(self, numbers: Array) -> Arrays:
        parts = self.spaces.parts
        columns = np.split(self.digits(numbers), np.cumsum([len(part.sizes) for part in parts])[:-1], axis=1)
        return {part.name: column.reshape(-1, *part.shape) for part, column in zip(parts, columns, strict=True)}

    def labels(self, numbers: Array) -> list[str]:
        """As Python prints an observation: 7, or (14, 10, 0)."""
        return [str(row[0] if len(row) == 1 else tuple(row)) for row in self.digits(numbers).tolist()]

    def parse(self, label: str) -> int | None:
        """The state of a label, as `labels` or a person writes it."""
        text = label.lower().replace("true", "1").replace("false", "0")
        words = re.sub(r"[()\[\],;]", " ", text).split()
        if len(words) != len(self.sizes) or not all(re.fullmatch(r"-?\d{1,15}(\.0+)?", word) for word in words):
            return None
        digits = np.array([int(float(word)) for word in words]) - self.starts
        return (
            int(np.ravel_multi_index(tuple(digits), self.sizes))
            if ((digits >= 0) & (digits < self.sizes)).all()
            else None
        )
