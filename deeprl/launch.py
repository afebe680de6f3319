"""From settings to a finished run, and from a run folder to its agent."""

import contextlib
import dataclasses
import functools
import json
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deeprl import continuing
from deeprl.build import DeepPlan
from deeprl.errors import UserError
from deeprl.interfaces import State
from deeprl.runtime.hardware import borrowed_torch
from deeprl.settings import Settings, check
from deeprl.training import checkpoints, terminal
from deeprl.training.loop import Loop, stopping_rule
from deeprl.training.run_folder import Run, RunFolder, new_path

if TYPE_CHECKING:
    from deeprl.agent import Agent
    from deeprl.tabular.plan import TabularPlan
    from deeprl.tabular.tables import TabularAgent


def train(settings: Settings, more_minutes: bool) -> tuple[Run, signal.Signals | None]:
    """The run, and the signal that stopped it if one did. `more_minutes`: `minutes` counts from now."""
    plan = _plan(settings)
    settings = plan.settings
    folder = RunFolder(
        settings.run_dir
        or new_path(settings.algo["name"], Path(settings.data).stem if settings.data else settings.env.name)
    )
    config = _as_saved(settings)
    with folder.owned(), borrowed_torch(), contextlib.ExitStack() as stack:
        before = folder.config() if folder.holds_a_run() else {}
        if before:
            continuing.refuse_changes(before, config, folder)
            unlimited = dataclasses.replace(settings, minutes=None) if more_minutes else settings
            if (result := folder.result()) and _is_finished(unlimited, result):
                terminal.say(f"{folder.path} is finished.")
                terminal.summary(folder.path, result, settings.steps)
                return Run(folder.path, result), None
        is_fresh = not any(folder.path.glob("checkpoints/step-*.pt"))
        if is_fresh and folder.result_file.exists():  # starting over would overwrite its episodes and result
            raise UserError(f"{folder.path} cannot continue, as its checkpoints are gone. Choose another run_dir.")
        start_from = _saved(settings.init_from, best=False)["agent"] if settings.init_from and is_fresh else None
        job, hardware = plan.job(before, start_from, stack)
        config |= dataclasses.asdict(hardware)
        terminal.table(job.describe() | {"Hardware": hardware.describe(), "Folder": str(folder.path)})
        loop = Loop(job, settings, config, folder)
        loop.restore(lambda state: continuing.refuse_changes(state["settings"], config, folder))
        if more_minutes and settings.minutes:
            config["minutes"] = settings.minutes + loop.seconds / 60
            loop.settings = dataclasses.replace(settings, minutes=config["minutes"])
        if not is_fresh and any(before[name] != value for name, value in dataclasses.asdict(hardware).items()):
            terminal.say("The device, precision or threads differ from before: the run goes on, but not bit for bit.")
        folder.write_config(config)
        return Run(folder.path, loop.run(hardware.facts())), loop.stop.signal


def _plan(settings: Settings) -> "DeepPlan | TabularPlan":
    if not str(settings.algo.get("job")).startswith("tabular."):
        return DeepPlan(settings)
    from deeprl.tabular.plan import TabularPlan  # with numba, SciPy and matplotlib, which take a second to import

    return TabularPlan(settings, functools.partial(load, best=False))


def _as_saved(settings: Settings) -> dict[str, Any]:
    """Plain values, as they come back from config.yaml."""
    values = dataclasses.asdict(settings) | dict.fromkeys(continuing.NOT_OF_THE_RUN)
    return dict(json.loads(json.dumps(values)))


def _is_finished(settings: Settings, result: Mapping[str, Any]) -> bool:
    if result["stopped_by"] in ("signal", "convergence"):
        return bool(result["stopped_by"] == "convergence")
    return bool(stopping_rule(settings, result["steps"], result["seconds"], result["episodes"], result["train_mean"]))


def _saved(run_dir: str | Path, best: bool) -> State:
    folder = RunFolder(run_dir)
    saved = checkpoints.Checkpoints(folder.path)
    if best and saved.best.exists():
        try:
            return checkpoints.read(saved.best)
        except checkpoints.DamagedError as fault:
            raise UserError(f"{fault} The last agent of {folder.path} may still load.") from None
    state = saved.newest(terminal.say)
    if state is None:
        folder.config()  # says so if it is no run at all
        raise UserError(f"{folder.path} has no checkpoint yet.")
    if best:
        raise UserError(f"{folder.path} has no best agent, as it has not been evaluated. Load its last one.")
    return state


def load(run_dir: str | Path, best: bool) -> "Agent | TabularAgent":
    state = _saved(run_dir, best)
    with borrowed_torch():
        return _plan(check(Settings, state["settings"])).agent(state["agent"])
