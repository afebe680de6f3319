"""Saved settings of an earlier format, brought up to this one's. docs/runs.md lists the formats."""

import copy
from typing import Any

from deeprl.settings.schema import assign, flatten

DEEP = ("replay", "rollouts", "episodes")
ADDED: list[tuple[tuple[str, ...] | None, dict[str, Any]]] = [  # the jobs, or None for all, and their new settings
    (("replay",), {"algo.train_every_doubles": []}),  # format 2
    (("replay", "rollouts"), {"algo.overlap": False}),
    ((*DEEP, "glimpse", "alphago"), {"algo.weight_decay": 0.0}),  # format 3
    (None, {"env.channels": "auto", "env.batched": "auto"}),  # format 4
    (("replay",), {"algo.data_share": 0.25}),
    (("rollouts",), {"algo.target_kl": None, "algo.clone_warm_up": 10, "algo.clone_lr_share": 0.3}),
    (DEEP, {"network.memory": None, "network.memory_size": 128}),
    (DEEP, {"network.actor_inputs": None, "network.critic_inputs": None}),
    (("replay", "rollouts"), {"algo.shift": 0}),  # format 5
]


def upgraded(config: dict[str, Any]) -> dict[str, Any]:
    """Each setting that came later takes the value with which the run goes on as it began."""
    config, present = copy.deepcopy(config), flatten(config)
    for jobs, settings in ADDED:
        for name in settings.keys() - present.keys() if jobs is None or config["algo"].get("job") in jobs else ():
            assign(config, name, copy.copy(settings[name]))
    return config
