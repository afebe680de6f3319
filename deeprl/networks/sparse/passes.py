"""The two passes as torch operators: they lay the weights out for the kernels, and share the work among threads."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from deeprl.interfaces import Array
from deeprl.networks.sparse import kernels
from deeprl.networks.sparse.kernels import Images, Layer, Work

LEAST_ROWS = 8  # for a thread. Its first row has no other to be compared with, and costs several later ones


def forward(planes: Tensor, gain: float, offset: Tensor, parameters: list[Tensor], strides: list[int]) -> list[Tensor]:
    """The rows of a thread's share, each convolution's log, and the dense layer's outputs.

    The parameters are each layer's weight and bias.
    """
    *convolutions, _, bias = _arrays(parameters)
    dense = _by_inputs(parameters[-2])
    images = _images(planes, gain, offset)
    layers = _layers(planes.shape, convolutions, strides, lambda filters, _: filters.T)
    outputs = [torch.empty(len(planes), len(layer.corners) * len(layer.bias)) for layer in layers]
    outputs.append(torch.empty(len(planes), len(bias)))
    logs, out, share = _arrays(outputs[:-1]), outputs[-1].numpy(), _share(len(planes), LEAST_ROWS)
    out[:] = bias

    def convolve(start: int, stop: int) -> None:
        work = Work.of(images, _maps(logs), max((stop - start) * len(dense), *(one.shape[1] for one in logs)))
        kernels.forward(images, layers, dense, logs, out, work, start, stop)

    _shared(convolve, len(planes), share)
    return [torch.tensor(share), *outputs]


def backward(
    planes: Tensor,
    gain: float,
    offset: Tensor,
    parameters: list[Tensor],
    strides: list[int],
    outputs: list[Tensor],
    d_out: Tensor,
) -> list[Tensor]:
    """The gradient of each parameter, from the other `outputs` of `forward` and the gradient of its last."""
    convolutions, dense = _arrays(parameters[:-2]), _by_inputs(parameters[-2])
    images, logs, d_units = _images(planes, gain, offset), _arrays(outputs[1:]), d_out.contiguous().numpy(force=True)
    layers = _layers(planes.shape, convolutions, strides, _in_pieces)
    d_features, d_dense = np.empty_like(logs[-1]), torch.empty(dense.shape).numpy()
    room = max(16 * (len(planes) + 16), *(one.shape[1] for one in logs))

    def through_dense(start: int, stop: int) -> None:
        work = Work.of(images, logs, room)  # it uses no map
        kernels.dense_backward(logs[-1], dense, d_units, d_features, d_dense, work, 16 * start, 16 * stop)

    def through_convolutions(start: int, stop: int) -> tuple[Array, ...]:
        d_weights = tuple(_aligned(0, layer.weights.shape) for layer in layers)
        d_biases = tuple(np.zeros_like(layer.bias) for layer in layers)
        d_maps, work = _maps(logs), Work.of(images, _maps(logs), room)
        kernels.backward(images, layers, logs, d_features, d_weights, d_biases, d_maps, work, start, stop)
        return d_weights + d_biases

    _shared(through_dense, len(d_dense) // 16, _share(len(d_dense) // 16, 16))
    shares = _shared(through_convolutions, len(planes), int(outputs[0]))
    sums = [functools.reduce(np.add, each) for each in zip(*shares, strict=True)]
    gradients = []
    for depth, (layer, weight) in enumerate(zip(layers, convolutions[::2], strict=True)):
        pieces = sums[depth].reshape(-1, len(weight), layer.piece)
        windows = pieces.swapaxes(0, 1).reshape(len(weight), layer.size, layer.size, -1)
        gradients += [windows.transpose(0, 3, 1, 2) if depth else _as_planes(windows), sums[len(layers) + depth]]
    return [*map(torch.from_numpy, gradients), torch.from_numpy(d_dense).T, d_out.sum(0)]


def _arrays(tensors: Sequence[Tensor]) -> tuple[Array, ...]:
    return tuple([one.numpy(force=True) for one in tensors])


def _maps(logs: Sequence[Array]) -> tuple[Array, ...]:
    """Zeros, for one row."""
    return tuple([_aligned(0, log.shape[1:]) for log in logs])


def _by_inputs(weight: Tensor) -> Array:
    """No copy, if the layer stores it so."""
    return np.ascontiguousarray(weight.numpy(force=True).T)


def _images(planes: Tensor, gain: float, offset: Tensor) -> Images:
    array = planes.contiguous().numpy()
    return Images(array, array.view(np.uint32).reshape(*array.shape[:2], -1), np.float32(gain), offset.numpy())


def _layers(
    shape: Sequence[int], parameters: Sequence[Array], strides: list[int], laid_out: Callable[[Array, int], Array]
) -> tuple[Layer, ...]:
    """`laid_out` puts a matrix [filters, window] in the order in which a pass reads it."""
    layers: list[Layer] = []
    height, width = shape[2] // 4, shape[3] // 4
    for weight, bias, stride in zip(parameters[::2], parameters[1::2], [1, *strides[1:]], strict=True):
        windows = weight.transpose(0, 2, 3, 1) if layers else _as_patches(weight)
        filters, size, _, channels = windows.shape
        corners, piece = _corners(height, width, size, stride), 16 if size * channels % 32 else 32
        weights = laid_out(windows.reshape(filters, -1), piece)
        layers.append(Layer(_aligned(weights, weights.shape), bias, corners.ravel(), size, width, channels, piece))
        height, width = corners.shape
    return tuple(layers)


def _in_pieces(filters: Array, piece: int) -> Array:
    return filters.reshape(len(filters), -1, piece).swapaxes(0, 1)


def _as_patches(filters: Array) -> Array:
    """[F, C, 4 * n, 4 * n] as [F, n, n, 16 * C]. A convolution of stride 4 over planes has stride 1 over patches."""
    count, planes, n = *filters.shape[:2], filters.shape[2] // 4
    return filters.reshape(count, planes, n, 4, n, 4).transpose(0, 2, 4, 1, 3, 5).reshape(count, n, n, -1)


def _as_planes(filters: Array) -> Array:
    count, n = filters.shape[:2]
    return filters.reshape(count, n, n, -1, 4, 4).transpose(0, 3, 1, 4, 2, 5).reshape(count, -1, 4 * n, 4 * n)


def _aligned(values: Array | int, shape: tuple[int, ...]) -> Array:
    """A flat copy in torch's memory, where no vector straddles two cache lines."""
    copy = torch.empty(shape).numpy()
    copy[...] = values
    return copy.ravel()


@functools.cache
def _corners(height: int, width: int, size: int, stride: int) -> Array:
    return np.arange(0, height - size + 1, stride)[:, None] * width + np.arange(0, width - size + 1, stride)


def _share(count: int, least: int) -> int:
    """That of one thread. There are as many threads as torch has."""
    return max(least, -(-count // torch.get_num_threads()))


def _shared[T](work: Callable[[int, int], T], count: int, size: int) -> list[T]:
    """`work(start, stop)` for each share of `range(count)`, side by side."""
    shares = [(start, min(start + size, count)) for start in range(0, count, size)]
    others = [(_pool(max(1, torch.get_num_threads() - 1)).submit(work, *share), share) for share in shares[1:]]
    # This thread does not wait for one that has yet to wake.
    return [work(*shares[0]), *(work(*share) if other.cancel() else other.result() for other, share in others)]


_pool = functools.cache(ThreadPoolExecutor)

# As operators they are seen, and replayed, by a recording.
_ARGUMENTS = "Tensor planes, float gain, Tensor offset, Tensor[] parameters, int[] strides"
_library = torch.library.Library("deeprl", "DEF")
_library.define(f"sparse_forward({_ARGUMENTS}) -> Tensor[]")
_library.define(f"sparse_backward({_ARGUMENTS}, Tensor[] outputs, Tensor d_out) -> Tensor[]")
_library.impl("sparse_forward", forward, "CPU")
_library.impl("sparse_backward", backward, "CPU")
