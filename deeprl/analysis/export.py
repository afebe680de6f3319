"""`deeprl export`: the greedy policy as one ONNX file, from the environment's observations to its actions."""

import contextlib
import importlib.util
import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from deeprl.agent import Agent
from deeprl.analysis.trained import Trained
from deeprl.errors import EXTRAS, UserError, missing_extra
from deeprl.interfaces import Arrays
from deeprl.spaces import MASK, Spaces
from deeprl.training.files import replacing

OUTPUT = "action"


@dataclass(frozen=True)
class Exported:
    path: Path
    inputs: dict[str, str]  # the type and shape of each
    outputs: dict[str, str]


class Standalone(nn.Module):
    """`Agent.act` in tensors alone."""

    scale: Tensor
    shift: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.policy, self.actions, self.names = (
            cast(Any, agent.policy),
            agent.spaces.actions,
            list(agent.spaces.zeros()),
        )
        for name, array in zip(("scale", "shift", "low", "high"), self.actions.affine, strict=True):
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32 if self.actions.kind == "Box" else None))

    def forward(self, parts: list[Tensor]) -> Tensor:
        chosen: Tensor = self.policy.distribution(dict(zip(self.names, parts, strict=True))).mode()
        actions = chosen * self.scale + self.shift
        if self.actions.kind == "Box":
            actions = actions.maximum(self.low).minimum(self.high)
            actions = actions if self.actions.dtype.startswith("float") else actions.round().long()
        return actions.reshape(-1, *self.actions.shape)


class Classifier(nn.Module):
    """`GlimpseAgent.act`, with a class given by its place in `classes`."""

    def __init__(self, model: nn.Module, glimpses: int) -> None:
        super().__init__()
        self.model, self.glimpses = model, glimpses

    def forward(self, parts: list[Tensor]) -> Tensor:
        logits: Tensor = self.model(parts[0], torch.zeros(self.glimpses, parts[0].shape[0], 2)).logits
        return logits[-1].argmax(1)


def _standalone(trained: Trained) -> tuple[nn.Module, Arrays]:
    """With an example of each input, by its name."""
    agent, algo = trained.agent, trained.settings.algo
    if isinstance(agent, Agent):
        return Standalone(agent), dict(zip(input_names(agent.spaces), agent.spaces.zeros(2).values(), strict=True))
    if algo["job"] == "alphago":
        raise UserError(
            "A search is no single network, and cannot be exported. deeprl gtp serves it to other programs."
        )
    if algo["job"] != "glimpse":
        raise UserError("A table needs no export: the run's values.csv has the action for each state.")
    if algo["random"]:
        raise UserError("A model that looks at random places is for comparison only, and cannot be exported.")
    return Classifier(agent.policy, algo["glimpses"]), {"image": np.zeros((2, *agent.shape), np.uint8)}


def input_names(spaces: Spaces) -> list[str]:
    """A part goes by its key. Where that would clash, all go by `observation.KEY`."""
    keys = [".".join(map(str, part.path)) or "observation" for part in spaces.parts]
    clash = len({*keys, OUTPUT, MASK}) < len(keys) + 2
    return ([part.name for part in spaces.parts] if clash else keys) + [MASK] * spaces.masked


def export(trained: Trained, path: Path) -> Exported:
    module, inputs = _standalone(trained)
    if path.suffix != ".onnx":
        raise UserError(f"{path} must end in .onnx.")
    if not all(map(importlib.util.find_spec, EXTRAS["export"])):
        raise missing_extra("export", "ONNX")
    import onnxruntime

    examples = [torch.from_numpy(array) for array in inputs.values()]
    with _quiet():
        program = torch.onnx.export(
            module.eval(),
            (examples,),
            input_names=list(inputs),
            output_names=[OUTPUT],
            dynamic_shapes=([{0: "batch"}] * len(examples),),
            dynamo=True,
            optimize=False,  # its rewrites can leave an invalid graph, and a runtime makes its own
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # each would carry a stack trace, with the paths of this machine
        node.ClearField("metadata_props")
    session = onnxruntime.InferenceSession(content := model.SerializeToString(), providers=["CPUExecutionProvider"])
    with replacing(path) as file:
        file.write(content)
    return Exported(path, _signature(session.get_inputs()), _signature(session.get_outputs()))


def _signature(ends: list[Any]) -> dict[str, str]:
    return {end.name: f"{end.type.removeprefix('tensor(')[:-1]} [{', '.join(map(str, end.shape))}]" for end in ends}


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter talks about its own internals."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
