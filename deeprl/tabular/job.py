"""The `Job` of the tabular methods. A `Solver` does the learning, and this gives it the loop's shape."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from deeprl.interfaces import Array, Episodes, Evaluation, State, Stateful
from deeprl.tabular import pictures
from deeprl.tabular.tables import Tables
from deeprl.tabular.task import Task


class Solver(Stateful, Protocol):
    has_episodes: bool

    @property
    def steps(self) -> int: ...
    @property
    def finished(self) -> bool: ...
    def start(self) -> list[str]: ...
    def advance(self, until: int) -> Episodes | None: ...
    def metrics(self) -> dict[str, float]: ...
    def evaluate(self, interrupted: Callable[[], bool]) -> Evaluation | None: ...
    def tables(self) -> Tables: ...
    def names(self) -> State:
        """What turns observations into rows, and columns into actions: see `plan.TabularPlan.agent`."""

    def write(self, folder: Path) -> list[str]:
        """Returns the names of the files."""


class TabularJob:
    logs_each_advance, archive = True, None

    def __init__(self, solver: Solver, lines: dict[str, str], close: Callable[[], None]) -> None:
        self.solver, self.lines, self.close = solver, lines, close
        self.has_episodes, self.intact = solver.has_episodes, True
        self.start, self.metrics, self.evaluate = solver.start, solver.metrics, solver.evaluate
        self.state_dict, self.load_state_dict = solver.state_dict, solver.load_state_dict

    @property
    def steps(self) -> int:
        return self.solver.steps

    updates = samples = steps

    @property
    def finished(self) -> bool:
        return self.solver.finished

    def describe(self) -> dict[str, str]:
        return self.lines

    def advance(self, until: int) -> Episodes | None:
        self.intact = False
        episodes = self.solver.advance(until)
        self.intact = True
        return episodes

    def pictures(self) -> dict[str, bytes]:
        return {}

    def agent_state(self) -> State:
        return {"tables": self.solver.tables().state(), **self.solver.names()}

    def finish(self, folder: Path) -> list[str]:
        notes = [f"Wrote {', '.join(self.solver.write(folder))}."]
        if (error := self.solver.metrics().get("value/max_error")) is not None:
            notes.append(f"The values are within {error:.2g} of the exact ones, in every state that can be reached.")
        return notes


def task_names(task: Task) -> State:
    return {"spaces": dataclasses.asdict(task.states.spaces)}


def _is_deterministic(task: Task, policy: Array) -> bool:
    model = task.model
    reached = model.observed[model.reachable(policy[model.observed])] if model else policy.any(1)
    return bool((policy[reached].max(1) == 1).all())


def write_task(folder: Path, task: Task, tables: Tables, is_given: bool) -> list[str]:
    """`is_given`: the policy was evaluated, not learned. Then only a deterministic one has actions to name."""
    rows, first = task.listed(), task.states.spaces.actions.starts[0]
    assert tables.policy is not None
    decided = not is_given or _is_deterministic(task, tables.policy)
    labels, actions = task.states.labels(rows), list(range(first, first + task.states.actions))
    files = tables.write(folder, rows, labels, actions, with_actions=decided)
    if task.is_blackjack:
        figure = pictures.blackjack(tables)
    elif task.cells is not None:
        figure = pictures.grid(tables, task.cells, task.action_names)
    else:
        figure = pictures.bars(labels, tables.values[rows])
    return [*files, pictures.save(figure, folder)]
