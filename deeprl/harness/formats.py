"""Checkpoints of an earlier format, brought up to this one. docs/runs.md lists the formats."""

from typing import Any

import numpy as np

from deeprl.envs.action_log import STEP, WAKE
from deeprl.interfaces import State
from deeprl.runtime import snapshot
from deeprl.settings import migrations

FORMAT = 5


def upgraded(state: State) -> State:
    if "settings" in state:  # under torchrun, only the leader's have them
        state["settings"] = migrations.upgraded(state["settings"])
    if state["format"] < 4:
        _to_format_4(state)
    return state


def _to_format_4(state: State) -> None:
    env, agent, job = state["settings"]["env"], state["agent"], state.get("job", {})
    env["exact_resume"] = env["exact_resume"] and "auto"  # true was the default, and no request to resend actions
    for part in agent.get("spaces", {}).get("parts", ()):
        frame = part["shape"][1:] if agent["spaces"]["stack"] > 1 or len(part["shape"]) == 4 else part["shape"]
        part["channels_last"] = part["kind"] == "image" and len(frame) == 3 and frame[2] < frame[0]
    for owner in job.get("collector", {}), job.get("world", {}):
        if "journal" in owner:
            owner["envs"] = _environments(owner.pop("journal"))
    if "numbers" in job:  # of a deep learner
        job["training"], generators = job.pop("method"), job.pop("generators")
        job["generator"] = generators.pop("minibatches")
        state["globals"] = {"torch": generators.pop("global")} | generators
        modules: dict[str, dict[str, Any]] = {}
        for name, value in job.pop("numbers").items():
            modules.setdefault(name.rpartition(".")[0], {})[name.rpartition(".")[2]] = value
        job["attributes"] = snapshot.of_values({f"learner.{path}".rstrip("."): one for path, one in modules.items()})
        agent["attributes"] = snapshot.of_values(modules)


def _environments(journal: State) -> State:
    active = np.asarray(journal["active"])
    columns = {"actions": journal["actions"], "active": active, "checksums": np.full(len(active), -1)}
    columns = columns | {"kinds": np.where(active.any(1), STEP, WAKE).astype(np.int8)} if len(active) else {}
    log = {"seeded_at": journal["seeded_at"], "time": journal["time"], "columns": columns}
    return {"generations": journal["generations"], "snapshots": [], "failed": False, "log": log}
