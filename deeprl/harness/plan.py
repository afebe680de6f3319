"""A plan turns settings into a job, and a checkpoint into an agent."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import nn

from deeprl.envs.source import Source
from deeprl.errors import UserError
from deeprl.harness import terminal
from deeprl.harness.attributes import attributes_of
from deeprl.harness.job import Evaluator, Job
from deeprl.interfaces import Arrays, State
from deeprl.runtime import hardware
from deeprl.runtime.capture import Capture
from deeprl.runtime.streams import Stream, derive, seed_globals
from deeprl.runtime.team import team
from deeprl.settings.schema import HARDWARE, Settings


class Plan(Protocol):
    """A validated description of a job. Creating one allocates nothing, so bad settings fail fast."""

    settings: Settings

    def code(self) -> list[Any]:
        """The learner's and the network's classes."""

    def job(self, setup: Setup) -> Job: ...
    def agent(self, state: State) -> Any: ...
    def evaluator(self, state: State) -> Evaluator: ...
    def exportable(self, agent: Any) -> tuple[nn.Module, Arrays]:
        """A module from a list of inputs to the action, for ONNX, and an example of each input by its name."""


@dataclass
class Setup:
    """What the harness lends a plan to build its job with."""

    settings: Settings
    stack: contextlib.ExitStack  # closed when the run ends
    before: Mapping[str, Any]  # the run's settings when it last ran
    load_agent: Callable[[str], Any]  # that of another run folder
    saved: State | None = None  # the run's own latest agent, if it is being continued
    source: Source | None = None  # it may hold the first environment, made to choose the tuned settings
    start_from: State | None = None  # the agent of `init_from`
    typed: Collection[str] = ()  # the settings that this command gave
    home: Path = dataclasses.field(default_factory=Path)  # the folder in which it was given
    hardware: hardware.Hardware = hardware.ONE_THREAD
    capture: Capture | None = None

    def load_first_weights(self, policy: nn.Module) -> None:
        if self.start_from is not None:
            load_weights(policy, self.start_from, f"The agent in init_from={self.settings.init_from}")

    def place(
        self,
        model: nn.Module,
        users_code: bool,
        heavy: bool | None = None,
        exact: bool = False,
        near: str | None = None,
        sparse: bool = False,
    ) -> Capture:
        """Chooses the hardware, and moves the model there. A `heavy` model gains from a GPU or more threads.

        An `exact` one takes a lower precision only if the user asks. `near` is the device of the simulator's tensors.
        """
        convolutional = any(isinstance(layer, nn.Conv2d) for layer in model.modules())
        heavy = convolutional or count_parameters(model) > hardware.SMALL_NETWORK if heavy is None else heavy
        asked = {name: getattr(self.settings, name) for name in HARDWARE}
        before = self.before or ({} if near in (None, "cpu") else {"device": near})
        self.hardware = hardware.choose(asked, before, heavy, convolutional and not exact, sparse)
        if self.hardware.is_cuda and team().size > 1:
            self.hardware = dataclasses.replace(self.hardware, device=f"cuda:{team().local_rank}")
        self.hardware.use(self.settings.seed, self.stack)
        model.to(self.hardware.device)
        self.capture = Capture.choose(self.settings.capture, self.hardware.device, users_code)
        self.stack.callback(self.capture.close)
        if (
            users_code
            and not heavy
            and self.settings.capture == "auto"
            and self.hardware.device == "cpu"
            and not self.before
        ):
            terminal.say(
                "Your code runs as written. With capture=true, a network this small learns about twice as fast."
            )
        return self.capture


def seed_weights(seed: int) -> None:
    """Call it before making a model. The first weights must not depend on the number of threads either."""
    torch.set_num_threads(1)
    seed_globals(derive(seed, Stream.NETWORK))


def count_parameters(model: nn.Module) -> int:
    return sum(one.numel() for one in model.parameters() if one.requires_grad)


def load_weights(policy: nn.Module, agent: State, whose: str = "The saved agent") -> None:
    try:
        policy.load_state_dict(agent.get("policy", {}))
    except RuntimeError as error:
        first = str(error).splitlines()[1].strip()[:240]
        raise UserError(f"{whose} does not fit this learner, network and environment. {first}") from None
    if "attributes" in agent:
        attributes_of(policy, "policy").load(agent["attributes"], "cpu")
