"""A recording holds tensor operations alone. These checks find the Python that it would freeze or leave out."""

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from deeprl.code_scan import Scan, is_constant, package_of
from deeprl.runtime.hardware import Hardware

PURE_PACKAGES = {
    "builtins",
    "collections",
    "copy",
    "dataclasses",
    "deeprl",
    "inspect",
    "itertools",
    "math",
    "torch",
    "typing",
}
# Each has an effect, or a result, that no tensor operation shows.
IMPURE_NAMES = {"breakpoint", "eval", "exec", "globals", "input", "next", "numpy", "open", "print", "tolist"}
EVERY_MODULES = frozenset(vars(nn.Module()))


def own_modules(model: nn.Module) -> dict[str, nn.Module]:
    """Those whose class the user wrote, by their names in the model."""
    return {name: one for name, one in model.named_modules() if package_of(type(one)) not in ("deeprl", "torch")}


def attributes(module: nn.Module) -> dict[str, Any]:
    """Its plain Python ones."""
    return {name: value for name, value in vars(module).items() if name not in EVERY_MODULES}


def decide(setting: bool | str, hardware: Hardware, model: nn.Module) -> tuple[bool, dict[str, str]]:
    """Whether to capture, and a start-up line if the user's code is why not."""
    if hardware.is_cuda:  # graphs have not been run on a GPU yet, so auto leaves them off
        return setting is True, {}
    if not setting or hardware.device != "cpu":
        return False, {}
    if setting == "auto" and (cause := obstacle(model)):
        return False, {"Capture": f"off, as {cause}. capture=true is faster, if the loss does not depend on that"}
    return True, {}


def obstacle(model: nn.Module) -> str | None:
    """Why a recording of this model could go wrong unnoticed. None if a `Guard` is enough."""
    own = own_modules(model).values()
    scan = Scan(map(type, own))
    if used := sorted(scan.outside - PURE_PACKAGES | scan.names & IMPURE_NAMES):
        return f"your code uses {used[0]}"
    if any(one._forward_hooks or one._forward_pre_hooks or one._backward_hooks for one in model.modules()):
        return "a module has a hook"
    held = [name for module in own for name, value in attributes(module).items() if not _cannot_change(value)]
    return f"self.{held[0]} could change unseen" if held else None


def _cannot_change(value: Any) -> bool:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return value.__dataclass_params__.frozen  # type: ignore[attr-defined,no-any-return]
    return is_constant(value) or isinstance(value, torch.Tensor | torch.dtype | torch.device)


class Guard:
    """Notices when an attribute of the model, or a variable that the user's code reads, is given a new value."""

    def __init__(self, model: nn.Module) -> None:
        own = own_modules(model).values()
        modules = list(model.modules()) if own else []
        self.scopes = [scope for one in modules for scope in (vars(one), one._buffers, one._parameters, one._modules)]
        self.sizes = list(map(len, self.scopes))
        places: list[tuple[Mapping[str, Any], str]] = Scan(map(type, own)).variables
        places += [(scope, name) for scope in self.scopes for name in scope if name not in EVERY_MODULES]
        places += [(vars(model), name) for name in attributes(model)]
        self.owners = [scope for scope, _ in places]
        self.names, self.values = [name for _, name in places], [scope[name] for scope, name in places]

    def holds(self) -> bool:
        return list(map(len, self.scopes)) == self.sizes and all(
            map(operator.is_, map(operator.getitem, self.owners, self.names), self.values)
        )
