"""The Python interface: `deeprl.train` and `deeprl.load`."""

from __future__ import annotations

import dataclasses
import json
import os
import signal
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from deeprl import config, continuing, user_code
from deeprl.envs.names import FUNCTION
from deeprl.envs.source import Source
from deeprl.errors import UserError
from deeprl.settings import Settings, check, flatten
from deeprl.training.run_folder import Run

if TYPE_CHECKING:
    from deeprl.agent import Agent
    from deeprl.tabular.tables import TabularAgent


def train(*overrides: str, **settings: Any) -> Run:
    """Train as the command does. Settings come as keywords, as dictionaries for a group, or as they are typed:

        deeprl.train("algo.lr=1e-3", algo="ppo", env=make_env, steps=50_000, eval={"episodes": 20})

    On Ctrl-C the run is saved, and the signal then goes on to the caller's handler.
    """
    typed = [config.rewrite(override) for override in overrides]
    values = {}
    for name, value in flatten(settings).items():
        group = name.removesuffix(".name")
        if group in config.GROUPS:
            typed.append(config.rewrite(f"{group}={_name(group, value)}"))
        else:
            values[name] = _plain(name, value)
    composed = config.compose(typed, values)
    run, stopped_by = start(composed, config.typed_names([*typed, *values]))
    if stopped_by is not None:
        signal.raise_signal(stopped_by)
    return run


def load(run: str | os.PathLike[str] | Run, best: bool = False) -> Agent | TabularAgent:
    """The run's last agent, or the one that scored best in evaluation. It acts on the CPU."""
    from deeprl import launch

    return launch.load(run.dir if isinstance(run, Run) else os.fspath(run), best)


def start(composed: Mapping[str, Any], typed: Collection[str]) -> tuple[Run, signal.Signals | None]:
    """Train with composed settings. All that can be checked without torch is checked before its import."""
    resuming = composed.get("resume") is not None
    settings = check(Settings, continuing.resumed(composed, typed) if resuming else composed)
    settings = dataclasses.replace(settings, env=Source(settings.env).settings)
    from deeprl import launch

    return launch.train(settings, more_minutes=resuming and "minutes" in typed)


def _name(group: str, choice: Any) -> str:
    if isinstance(choice, str):
        return choice
    if group == "env" and callable(choice):
        return FUNCTION + user_code.name_of(choice)
    if group == "env":
        raise UserError("env= takes a name, or a function that makes a new environment: env=lambda: MyEnv().")
    raise UserError(
        f'{group}= takes a name. Your own class goes beside it: {group}={{"name": ..., "_target_": MyClass}}.'
    )


def _plain(name: str, value: Any) -> Any:
    """As config.yaml will hold it."""

    def convert(item: Any) -> Any:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if callable(item) and name.endswith(("_target_", "wrappers")):
            return user_code.name_of(item)
        if getattr(item, "ndim", None) == 0:  # a NumPy number
            return item.item()
        raise UserError(
            f"{name} must be a number, text or a list, as it is saved with the run, not {type(item).__name__}. "
            "To give an environment other objects, pass env= a function that makes it."
        )

    return json.loads(json.dumps(value, default=convert))
