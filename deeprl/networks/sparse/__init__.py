"""A faster route through `Network` for training on a CPU, from an image's bytes to the first dense layer's outputs.

It leaves out two kinds of work that oneDNN's kernels do:

- **Repeated windows.** Two frames of one game share their background, so most windows of a row equal those of the row
  before. Their outputs are kept, and their gradients are summed before they are passed back.
- **Zeros.** A ReLU leaves most of a map at 0. A 0 adds nothing to the next layer, and passes no gradient back.

The weights are the plain layers' own, and the results are theirs up to rounding, on any image.
"""

from typing import Any

import torch
from torch import Tensor, nn

from deeprl.networks.inputs import Image, ImageBytes
from deeprl.networks.layers import Convolution, Flatten
from deeprl.networks.torsos import Torso


def suits(model: nn.Module) -> bool:
    """Whether it can take all the images of this model, which must hold none of the user's code."""
    images = [one for one in model.modules() if isinstance(one, Image)]
    branches = [torso.networks[index] for torso, index in _image_branches(model)]
    return bool(images) and all(image.has_bytes for image in images) and all(map(_suits_branch, branches))


def _image_branches(model: nn.Module) -> list[tuple[Torso, int]]:
    torsos = [one for one in model.modules() if isinstance(one, Torso)]
    return [
        (torso, index)
        for torso in torsos
        for index, branch in enumerate(torso.networks)
        if any(isinstance(layer, Flatten) for layer in branch.modules())
    ]


def _suits_branch(network: Any) -> bool:
    convolutions = [layer for layer in network if isinstance(layer, Convolution)]
    if not convolutions or len(network) <= 2 * len(convolutions) + 1:  # they and their ReLUs, `Flatten`, and no more
        return False
    widths = [len(layer.weight) for layer in (*convolutions, network[2 * len(convolutions) + 1])]
    return (
        convolutions[0].in_quads
        and not any(layer.padding[0] for layer in convolutions)
        and not any(width % 16 for width in widths)
    )


def use(model: nn.Module) -> None:
    """From now on. Call it before an optimiser takes the parameters, as it lays some out anew."""
    from deeprl.networks.sparse import passes  # noqa: F401  # it imports numba, and defines the operators

    for torso, index in _image_branches(model):
        torso.branches[index] = _Route(torso.networks[index])
    for image in model.modules():
        if isinstance(image, Image):
            image.gives_bytes = True


class _Route:
    def __init__(self, network: Any) -> None:
        convolutions = [layer for layer in network if isinstance(layer, Convolution)]
        dense, *self.rest = list(network)[2 * len(convolutions) + 1 :]
        dense.weight.data = dense.weight.data.T.contiguous().T  # each input's weights side by side
        self.strides = [layer.stride[0] for layer in convolutions]
        self.parameters = [one for layer in (*convolutions, dense) for one in (layer.weight, layer.bias)]

    def __call__(self, image: ImageBytes) -> Tensor:
        features: Tensor = _Passes.apply(image, self.strides, *self.parameters)
        for layer in self.rest:
            features = layer(features)
        return features


class _Passes(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, image: ImageBytes, strides: list[int], *parameters: Tensor) -> Any:
        context.arguments = *image, parameters, strides
        *context.notes, out = torch.ops.deeprl.sparse_forward(*context.arguments)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return None, None, *torch.ops.deeprl.sparse_backward(*context.arguments, context.notes, *gradients)
