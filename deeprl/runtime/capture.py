"""Record a function's tensor operations once, and from then on run them without Python or autograd.

On a small network that overhead is half of the time. The kernels are the same, and so are the results, bit for bit.
TorchScript's interpreter plays the recording: it is ready in milliseconds, where `torch.compile` takes half a minute
and needs a C++ compiler. On a GPU the recording is a CUDA graph: see `graphs.py`.
"""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from deeprl.interfaces import Tensors
from deeprl.runtime.graphs import READS_VALUES, Graph
from deeprl.runtime.guard import Guard

MOST_SHAPES = 16  # recordings of one function; further shapes of input run as written
UNTRACED = torch._C.DispatchKeySet(torch._C._dispatch_key_parse("Tracer"))


class Captured:
    """A function from named tensors to named tensors. What else it reads, such as weights, must change in place.

    A recording freezes Python values. So if the function turns a tensor into one, or the model's `Guard` sees one
    change, it runs as written from then on.
    """

    def __init__(self, function: Callable[[Tensors], Tensors], model: nn.Module, enabled: bool) -> None:
        self.function, self.enabled, self.guard = function, enabled, Guard(model)
        self.recordings: dict[tuple[torch.Size, ...], _Script | Graph] = {}

    def __call__(self, inputs: Tensors) -> Tensors:
        self.enabled = self.enabled and self.guard.holds()
        if not self.enabled:
            return self.function(inputs)
        shapes = tuple([tensor.shape for tensor in inputs.values()])
        if (recording := self.recordings.get(shapes)) is None:
            if len(self.recordings) >= MOST_SHAPES:
                return self.function(inputs)
            device = next(iter(inputs.values())).device
            recording = _Script(self.function) if device.type == "cpu" else Graph(self.function, device)
            self.recordings[shapes] = recording
        outputs = recording(inputs)
        self.enabled = recording.repeatable
        return outputs


class _Script(TorchDispatchMode):
    """Sees each kernel call below autograd, those of the backward pass too. Tensors are known by their identity."""

    def __init__(self, function: Callable[[Tensors], Tensors]) -> None:
        super().__init__()
        self.function, self.repeatable = function, True
        self.inputs: Tensors = {}
        self.calls: list[tuple[Any, Any, Any, Any]] = []
        self.program: Any = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import the compiler, for a second

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operation is torch.ops.aten.lift_fresh.default:  # torch.tensor(...), which each call may change in place
            operation = torch.ops.aten.clone.default
        result = operation(*args, **(kwargs or {}))
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    def __call__(self, inputs: Tensors) -> Tensors:
        if self.program is None:
            return self._assemble(inputs) if self.inputs else self._record(inputs)
        # Left on, TorchScript would fuse kernels after a few calls, and round otherwise than the function.
        optimizing = torch._C._get_graph_executor_optimize(False)
        try:
            with torch._C._AutoDispatchBelowAutograd():
                return dict(zip(self.names, self.program(*inputs.values(), *self.kept), strict=True))
        finally:
            torch._C._set_graph_executor_optimize(optimizing)

    def _record(self, inputs: Tensors) -> Tensors:
        inputs = {name: tensor.detach() for name, tensor in inputs.items()}  # each its own object
        self.calls = []
        with self:
            outputs = self.function(inputs)
        self.inputs, self.outputs = inputs, dict(outputs)
        self.repeatable = not any(READS_VALUES.intersection(operation.tags) for operation, *_ in self.calls)
        return outputs

    def _assemble(self, inputs: Tensors) -> Tensors:
        """Plays it once from Python, for TorchScript to follow."""
        calls, kept = self._changing_calls()
        self.kept, self.names = [tensor.detach() for tensor in kept], list(self.outputs)
        results: list[Tensor] = []

        def run(*tensors: Tensor) -> tuple[Tensor, ...]:
            now = dict(zip([*self.inputs.values(), *kept], tensors, strict=True))
            for operation, args, kwargs, result in calls:
                args, kwargs = tree_map_only(Tensor, now.__getitem__, (args, kwargs))
                fresh = _traceable_call(operation, args, kwargs)
                now.update(zip(tree_leaves(result), tree_leaves(fresh), strict=True))
            results.extend(now[tensor] for tensor in self.outputs.values())
            return tuple(results)

        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.program = torch.jit.trace(run, (*inputs.values(), *self.kept), check_trace=False)
        self.calls, self.inputs, self.outputs = [], {}, {}
        return dict(zip(self.names, results, strict=True))

    def _changing_calls(self) -> tuple[list[tuple[Any, Any, Any, Any]], list[Tensor]]:
        """The calls to repeat, and the lasting tensors that they read. A view of a lasting tensor lasts too."""
        made, calls = set(self.inputs.values()), []
        kept: dict[Tensor, None] = {}
        for call in self.calls:
            operation, args, kwargs, result = call
            read = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
            if not operation.is_view or made.intersection(read):
                calls.append(call)
                kept |= dict.fromkeys(tensor for tensor in read if tensor not in made)
                made.update(leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor))
        return calls, [*kept | dict.fromkeys(tensor for tensor in self.outputs.values() if tensor not in made)]


def _traceable_call(operation: Any, args: Any, kwargs: Any) -> Any:
    if operation is torch.ops.aten.detach.default:
        return args[0]
    if operation._schema.arguments[-1].name != "output_mask":
        return operation(*args, **kwargs)
    # The tracer cannot note a list of flags, so the backward passes that take one are called through Python.
    places, wanted = [place for place, one in enumerate(args) if isinstance(one, Tensor)], args[-1]
    constants = [None if isinstance(one, Tensor) else one for one in args]

    class ThroughPython(torch.autograd.Function):
        @staticmethod
        def forward(_: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
            filled = list(constants)
            for place, tensor in zip(places, tensors, strict=True):
                filled[place] = tensor
            with torch._C._ExcludeDispatchKeyGuard(UNTRACED):
                return tuple(itertools.compress(operation(*filled), wanted))

    gradients = iter(ThroughPython.apply(*(args[place] for place in places)))
    return [next(gradients) if flag else None for flag in wanted]
