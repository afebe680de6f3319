"""Arrays onto the device. Frames travel as bytes."""

import torch
from torch import Tensor

from deeprl.interfaces import Array, Arrays, Tensors

CPU = torch.device("cpu")


def to_tensor(array: Array, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor if device == CPU else tensor.to(device)


def to_device(arrays: Arrays, device: torch.device) -> Tensors:
    return {name: to_tensor(array, device) for name, array in arrays.items()}
