"""Saved settings of an earlier format, brought up to this one's. docs/runs.md lists the formats."""

from typing import Any


def upgraded(config: dict[str, Any]) -> dict[str, Any]:
    """Each setting that came later takes the value with which the run goes on as it began."""
    added = {"train_every_doubles": list[int]()} if config["algo"].get("job") == "replay" else {}  # in format 2
    return config | {"algo": added | config["algo"]}
