"""Putting a saved agent's weights into a network, and checking a network's own."""

from typing import Any

from torch import nn

from deeprl.errors import DivergedError, UserError
from deeprl.interfaces import State


def load_weights(policy: Any, agent: State, whose: str) -> None:
    try:
        policy.load_state_dict(agent.get("policy", {}))
    except RuntimeError as error:
        first = str(error).splitlines()[1].strip()[:240]
        raise UserError(f"{whose} does not fit this learner, network and environment. {first}") from None


def check_finite(model: nn.Module, step: int) -> None:
    if not all(tensor.isfinite().all() for tensor in model.parameters()):
        raise DivergedError("a weight", step)
