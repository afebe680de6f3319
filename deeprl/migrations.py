"""Saved settings of an earlier format, brought up to this one's. docs/runs.md lists the formats."""

from typing import Any


def upgraded(config: dict[str, Any]) -> dict[str, Any]:
    """Each setting that came later takes the value with which the run goes on as it began."""
    in_format_2: dict[str, dict[str, Any]] = {
        "replay": {"train_every_doubles": [], "overlap": False},
        "rollouts": {"overlap": False},
    }
    return config | {"algo": in_format_2.get(config["algo"].get("job"), {}) | config["algo"]}
