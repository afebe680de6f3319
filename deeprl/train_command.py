"""`deeprl train`: Hydra's command line, with the arguments rewritten first."""

import contextlib
import sys
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from deeprl import config
from deeprl.errors import UserError
from deeprl.stop_signals import StopRequest
from deeprl.sweeps import planner
from deeprl.sweeps.sweep import Sweep

# A run has its own folder, and the terminal is its log. Given here, these hold for any primary config file.
OUR_HYDRA = [
    *("hydra.run.dir=.", "hydra.sweep.subdir=.", "hydra.output_subdir=null"),
    *("hydra/job_logging=none", "hydra/hydra_logging=none"),
    "++hydra.callbacks.planner._target_=deeprl.sweeps.planner.Planner",
]


class _Stop(BaseException):
    """Carries an exception past Hydra, which would cut its traceback or turn it into a warning."""


class _Task:
    """What Hydra calls for each job, perhaps in another process. It returns the score, for a sweeper."""

    sweep: Sweep | None = None
    status = 0

    def __call__(self, composed: DictConfig) -> float | None:
        job = HydraConfig.get()
        typed = config.typed_names(job.overrides.task)
        try:
            values = _values(composed, job.runtime.choices.get("env"))
            if self.sweep is not None:
                return self.sweep.run(self.sweep.name(planner.texts(job.overrides.task)), values, typed - {"run_dir"})
            from deeprl import api

            _, stopped_by = api.start(values, typed)
        except Exception as error:
            raise _Stop(error) from None
        self.status = 128 + stopped_by if stopped_by else 0
        return None


def main(arguments: list[str]) -> int:
    parsed = get_args_parser().parse_intermixed_args(arguments)
    folders = [Path(folder) for folder in (parsed.config_dir, parsed.config_path) if folder]
    overrides = [config.rewrite(one, folders, parsed.multirun) for one in parsed.overrides]
    config.register_resolvers(overrides, {})
    planner.check_plugins(overrides)
    sweep_dir = f"${{deeprl.folder:${{run_dir}},{planner.default_folder(overrides)}}}"  # it holds all the jobs' folders
    flags = [argument for argument in arguments if argument not in parsed.overrides]
    if parsed.cfg == "job" or parsed.help:
        flags.append("--resolve")
    return _hydra_main([*flags, *OUR_HYDRA, f"hydra.sweep.dir='{sweep_dir}'", *overrides])


def _hydra_main(arguments: list[str]) -> int:
    task, stack = _Task(), contextlib.ExitStack()
    stop = StopRequest(then=lambda: task.sweep.stop() if task.sweep else None)

    def begin(sweep: Sweep) -> None:
        try:
            sweep.begin()
        except UserError as error:
            raise _Stop(error) from None
        task.sweep = sweep
        if not sweep.on_cluster:  # there the jobs go on without this process
            stack.enter_context(stop)

    @hydra.main(config_path=str(config.CONF), config_name="train", version_base="1.3")
    def run(composed: DictConfig) -> float | None:
        return task(composed)

    planner.Planner.then = begin
    program, sys.argv = sys.argv, [sys.argv[0], *arguments]
    try:
        with stack:
            run()
    except _Stop as stopped:
        (error,) = stopped.args
        raise error from error.__cause__
    except SystemExit:  # Hydra has said why
        if task.sweep is None:
            raise
        task.status = 1
    finally:
        sys.argv = program
    if task.sweep is not None and not task.sweep.summarize(cut_short=bool(task.status)):
        return 128 + stop.signal if stop.signal else 1
    return task.status


def _values(composed: DictConfig, env: str | None) -> dict[str, Any]:
    try:
        return config.plain(composed, env)
    except OmegaConfBaseException as error:
        raise UserError(str(error)) from None
