"""Capture on a GPU: a function's kernels become one CUDA graph, which a single call launches."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from deeprl.interfaces import Tensors

WARM_UP = 3  # calls as written, in which cuBLAS and cuDNN set up what they could not while capturing
READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
COPIES = (torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default)


class Graph:
    """For inputs of one shape. A call has the function's effects once: warming up is real work, capturing none."""

    def __init__(self, function: Callable[[Tensors], Tensors], device: torch.device) -> None:
        self.function, self.stream, self.calls = function, torch.cuda.Stream(device), 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.repeatable = True

    def __call__(self, inputs: Tensors) -> Tensors:
        self.calls += 1
        if self.calls <= WARM_UP:
            return self._warm_up(inputs)
        if self.graph is None:
            self.inputs = {name: tensor.clone() for name, tensor in inputs.items()}
            self.graph = self._capture()
        for name, tensor in inputs.items():
            self.inputs[name].copy_(tensor)
        self.graph.replay()
        return {name: tensor.clone() for name, tensor in self.outputs.items()}  # the next replay overwrites them

    def _capture(self) -> torch.cuda.CUDAGraph:
        graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # freeing an earlier run's graph in the middle would break this one
        try:
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                self.outputs = self.function(dict(self.inputs))
        finally:
            if collecting:
                gc.enable()
        return graph

    def _warm_up(self, inputs: Tensors) -> Tensors:
        """On the stream that will capture, in step with the usual one."""
        usual = torch.cuda.current_stream(self.stream.device)
        self.stream.wait_stream(usual)
        with torch.cuda.stream(self.stream), _Watch() as watch:
            outputs = self.function(inputs)
        usual.wait_stream(self.stream)
        self.repeatable = not watch.saw_the_host
        return outputs


class _Watch(TorchDispatchMode):
    """Notices what a graph would refuse or leave out: reading a value, and any work on the CPU but a constant."""

    saw_the_host = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import the compiler, for a second

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        tensors = [one for one in tree_leaves((args, kwargs, result)) if isinstance(one, Tensor) and one.numel()]
        on_host, tags = [one for one in tensors if one.is_cpu], set(operation.tags)
        on_device = len(on_host) < len(tensors)
        self.saw_the_host |= bool(
            any(one.dim() for one in on_host)
            or (on_host and not on_device and torch.Tag.nondeterministic_seeded in tags)
            or (on_host and on_device and operation in COPIES)
            or (on_device and (tags & READS_VALUES or operation is torch.ops.aten.lift_fresh.default))
        )
        return result
