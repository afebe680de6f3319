"""The gradient of one loss function, laid out for the optimiser."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from deeprl.interfaces import Batch, Loss, Tensors
from deeprl.runtime.capture import Captured

Objective = Callable[[Batch], Loss]
LARGE = 2**18  # numbers in a parameter. Below this, the cost of a call outweighs that of a copy


class Gradient:
    """The small parameters move into one flat buffer, so that clipping and the optimiser treat them as one.

    Each large one is a flat block of its own, and each of `matrices` a block with a row for each output.
    """

    def __init__(
        self, objective: Objective, parameters: Tensors, model: nn.Module, capture: bool, matrices: set[Tensor]
    ) -> None:
        self.objective, self.parameters, self.matrices = objective, parameters, matrices
        self.small = [one for one in parameters.values() if one.numel() < LARGE and one not in matrices]
        self.apart = [one for one in parameters.values() if one.numel() >= LARGE or one in matrices]
        nothing = next(iter(parameters.values())).new_empty(0)
        flat = torch.cat([nothing, *(_in_memory_order(one.detach(), one) for one in self.small)])
        self.blocks = [flat, *(self._laid_out(one.detach(), one) for one in self.apart)]  # what the optimiser updates
        for name, view in self.by_name(self.blocks).items():
            parameters[name].data = view
        self.modules = [vars(module) for module in model.modules()]
        self.compute = Captured(self.of_tensors, model, capture)

    def __call__(self, batch: Batch) -> tuple[list[Tensor], Tensors]:
        """A gradient for each of `blocks`, and the loss's metrics, with its "errors" if it gave them."""
        return self.split(self.compute(as_tensors(batch)))

    def split(self, outputs: Tensors) -> tuple[list[Tensor], Tensors]:
        return [outputs.pop(str(index)) for index in range(len(self.blocks))], outputs

    def by_name(self, blocks: list[Tensor]) -> Tensors:
        """Views of tensors that are laid out like `blocks`, each in the shape of its parameter."""
        pieces = [*blocks[0].split([one.numel() for one in self.small]), *blocks[1:]]
        piece_of = dict(zip(self.small + self.apart, pieces, strict=True))
        return {name: piece_of[one].as_strided(one.shape, one.stride()) for name, one in self.parameters.items()}

    def of_tensors(self, inputs: Tensors) -> Tensors:
        observations = dict(inputs)
        fields = {name: observations.pop(name) for name in Batch.__slots__[1:] if name in inputs}
        batch = Batch(observations, **fields)
        self._set_training(True)
        try:
            loss = self.objective(batch)
        finally:
            self._set_training(False)
        if loss.rows.shape != batch.actions.shape[:1]:
            raise ValueError(f"a loss has one number for each row, not the shape {tuple(loss.rows.shape)}")
        total = loss.rows.mean() if batch.weights is None else loss.rows @ batch.weights
        parameters = self.small + self.apart
        gradients = torch.autograd.grad(total, parameters, materialize_grads=True)
        pieces = [self._laid_out(gradient, one) for gradient, one in zip(gradients, parameters, strict=True)]
        blocks = [torch.cat(pieces[: len(self.small)] or [total.new_empty(0)]), *pieces[len(self.small) :]]
        errors = {} if loss.errors is None else {"errors": loss.errors}
        outputs = {str(index): block for index, block in enumerate(blocks)} | loss.metrics | errors
        return {name: tensor.detach() for name, tensor in outputs.items()}

    def _laid_out(self, tensor: Tensor, like: Tensor) -> Tensor:
        flat = _in_memory_order(tensor, like)
        return flat.view(len(like), -1) if like in self.matrices else flat

    def _set_training(self, training: bool) -> None:
        """Dropout and batch normalisation train inside a loss, and nowhere else. `Module.train` is far slower."""
        for module in self.modules:
            module["training"] = training


def as_tensors(batch: Batch) -> Tensors:
    fields = {name: getattr(batch, name) for name in Batch.__slots__[1:]}
    return batch.observations | {name: one for name, one in fields.items() if one is not None}


def _in_memory_order(tensor: Tensor, like: Tensor) -> Tensor:
    """Flat, in the order in which `like` lies in memory."""
    if not like.is_contiguous():
        tensor = tensor.permute(sorted(range(like.dim()), key=like.stride, reverse=True))
    return tensor.reshape(-1).contiguous()
