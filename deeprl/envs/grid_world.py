"""The grid world of Sutton and Barto's example 4.1, on any map."""

import re
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
import pydantic

from deeprl.errors import UserError
from deeprl.interfaces import Array
from deeprl.ranges import Count

MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))  # left, down, right and up, as in FrozenLake
SPELLINGS = str.maketrans("FWTX", ".#GH")  # FrozenLake's maps, and other usual letters
COLOURS = {"#": (70, 70, 70), "G": (60, 170, 90), "H": (200, 60, 50), "agent": (40, 100, 220)}
MOST_CELLS = 4_000_000


class GridWorld(gymnasium.Env[Any, Any]):
    """A state is `row * columns + column`. A move into a wall or off the map stays where it is.

    `map` has rows of `.` floor, `#` wall, `S` start, `G` goal and `H` hole, separated by `/` or new lines. Without
    it the grid is `size` x `size`, with goals in two corners. Without an `S`, episodes start anywhere on the floor.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    @pydantic.validate_call
    def __init__(
        self,
        map: str | list[str] | None = None,
        size: Count = 4,
        step_reward: float = -1.0,
        goal_reward: float = 0.0,
        hole_reward: float = -100.0,
        render_mode: str | None = None,
    ) -> None:
        """Entering a goal or a hole ends the episode, and pays its reward on top of the step's."""
        self.render_mode = render_mode
        if map is None:
            _check_size(size * size)
            self.cells = np.full((size, size), ".")
            self.cells[0, 0] = self.cells[-1, -1] = "G"
        else:
            self.cells = _read_map(map if isinstance(map, str) else "/".join(map))
        cells = self.cells.ravel()
        starts = cells == ("S" if "S" in cells else ".")
        if not starts.any():
            raise UserError("The grid has no cell to start from: it needs an S or a '.'.")
        self.initial_state_distrib = starts / starts.sum()
        self.starts = np.flatnonzero(starts)
        self.successors = self._successors()  # [states, actions]
        self.ends = np.isin(cells, ["G", "H", "#"])[self.successors]
        bonus = goal_reward * (cells == "G") + hole_reward * (cells == "H")
        self.rewards = (step_reward + bonus[self.successors]) * np.isin(cells, [".", "S"])[:, None]
        self.observation_space, self.action_space = gymnasium.spaces.Discrete(len(cells)), gymnasium.spaces.Discrete(4)

    def _successors(self) -> Array:
        rows, columns = self.cells.shape
        here = np.arange(rows * columns).reshape(rows, columns)
        walled = np.pad(self.cells == "#", 1, constant_values=True)
        stuck = np.isin(self.cells, ["G", "H", "#"])
        moves = [
            np.where(stuck | walled[1 + down :, 1 + right :][:rows, :columns], here, here + down * columns + right)
            for down, right in MOVES
        ]
        return np.stack(moves, -1).reshape(-1, len(MOVES))

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """As Gymnasium's toy text environments give it."""
        table = zip(self.successors.tolist(), self.rewards.tolist(), self.ends.tolist(), strict=True)
        return {
            state: {action: [(1.0, *outcome)] for action, outcome in enumerate(zip(*row, strict=True))}
            for state, row in enumerate(table)
        }

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = int(self.starts[self.np_random.integers(len(self.starts))])
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        move = self.state, action
        self.state = int(self.successors[move])
        return self.state, float(self.rewards[move]), bool(self.ends[move]), False, {}

    def render(self) -> Any:
        picture = np.full((*self.cells.shape, 3), 235, np.uint8)
        for cell, colour in COLOURS.items():
            picture[self.cells == cell] = colour
        picture.reshape(-1, 3)[self.state] = COLOURS["agent"]
        scale = max(1, 320 // max(self.cells.shape))
        return picture.repeat(scale, 0).repeat(scale, 1)


def _check_size(cells: int) -> None:
    if cells > MOST_CELLS:
        raise UserError(f"A grid may have up to {MOST_CELLS:,} cells, not {cells:,}.")


def _read_map(text: str) -> Array:
    lines = (re.sub(r"[\s'\"\[\]]", "", line) for line in re.split(r"[/,;|\n]|\\n", text))
    rows = [line for line in lines if line]
    if len(rows) == 1 and all(len(word) > 1 for word in text.split()):  # spaces between the rows, not between cells
        rows = text.split()
    _check_size(sum(map(len, rows)))
    for number, row in enumerate(rows, 1):
        if strange := set(row.upper().translate(SPELLINGS)) - set(".#SGH"):
            raise UserError(
                f"Row {number} of the map has '{min(strange)}'. Use . floor, # wall, S start, G goal, H hole."
            )
        if len(row) != len(rows[0]):
            raise UserError(f"Row {number} of the map has {len(row)} cells, and the first has {len(rows[0])}.")
    return np.array([list(row.upper().translate(SPELLINGS)) for row in rows] or [["#"]])
