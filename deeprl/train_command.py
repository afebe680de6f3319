"""`deeprl train`: Hydra's command line, with the arguments rewritten first."""

import sys
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from deeprl import config
from deeprl.errors import UserError

# A run has its own folder, and the terminal is its log. Given here, these hold for any primary config file.
QUIET_HYDRA = ["hydra.run.dir=.", "hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none"]


class _Stop(BaseException):
    """Carries a run's ending past Hydra, which would cut its traceback and go on with a sweep."""


def main(arguments: list[str]) -> int:
    parsed = get_args_parser().parse_intermixed_args(arguments)
    folders = [Path(folder) for folder in (parsed.config_dir, parsed.config_path) if folder]
    overrides = [config.rewrite(one, folders, parsed.multirun) for one in parsed.overrides]
    if parsed.multirun:  # run_dir is then the folder of the whole sweep
        overrides = [one.replace("++run_dir=", "hydra.sweep.dir=", 1) for one in overrides]
    try:
        config.register_resolvers(overrides, {})
    except HydraException as error:
        raise UserError(str(error)) from None
    flags = [argument for argument in arguments if argument not in parsed.overrides]
    if parsed.cfg == "job" or parsed.help:
        flags.append("--resolve")
    failures: list[UserError] = []

    @hydra.main(config_path=str(config.CONF), config_name="train", version_base="1.3")
    def run(composed: DictConfig) -> float | None:
        return _run(composed, failures)

    program, sys.argv = sys.argv, [sys.argv[0], *flags, *QUIET_HYDRA, *overrides]
    try:
        run()
    except _Stop as stop:
        (ending,) = stop.args
        if isinstance(ending, Exception):
            raise ending from ending.__cause__
        return int(128 + ending)
    finally:
        sys.argv = program
    return 1 if failures else 0


def _run(composed: DictConfig, failures: list[UserError]) -> float | None:
    """One job. Its evaluation score goes to Hydra's sweeper."""
    from deeprl import api

    job = HydraConfig.get()
    in_sweep = job.mode == RunMode.MULTIRUN
    try:
        values = _values(composed, job.runtime.choices.get("env"))
        if in_sweep and values["resume"] is None:
            values["run_dir"] = job.runtime.output_dir
        run, stopped_by = api.start(values, config.typed_names(job.overrides.task))
    except Exception as error:
        if not in_sweep:
            raise _Stop(error) from None
        if not isinstance(error, UserError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        failures.append(error)
        return None
    if stopped_by is not None:
        raise _Stop(stopped_by)
    score: float | None = run.result["eval_mean"]
    return score


def _values(composed: DictConfig, env: str | None) -> dict[str, Any]:
    try:
        return config.plain(composed, env)
    except OmegaConfBaseException as error:
        raise UserError(str(error)) from None
